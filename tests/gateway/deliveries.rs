//! Things that other grids send to a resident who is at home or offline.

use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_practice::Kind;
use gridward_wire::{
    xml::Element,
    xmlrpc::{Call, Struct},
};
use uuid::Uuid;

use crate::{
    arrivals::{inventory, suitcase, write},
    support::{BOTH_KINDS, Site, http::request, stock, traveller},
};

const BLOCK: &str = "\n[[rules]]\naddress = \"127.0.0.1\"\nlevel = \"blocked\"\n";

/// The ids of what is called Souvenir in a folder, as the grid itself has it.
async fn souvenirs(site: &Site, owner: Uuid, folder: &str) -> Vec<Uuid> {
    let form = format!("METHOD=GETFOLDERITEMS&PRINCIPAL={owner}&FOLDER={folder}");
    let call = request("POST", &format!("{}xinventory", site.inner));
    let reply =
        Element::parse(call.body("application/x-www-form-urlencoded", form).send().await.text.as_bytes());
    let items = reply.unwrap().child("ITEMS").unwrap().children.clone();
    let souvenirs = items.iter().filter(|item| item.child("Name").unwrap().text == "Souvenir");
    souvenirs.map(|item| item.child("ID").unwrap().text.parse().unwrap()).collect()
}

async fn upload(site: &Site, id: Uuid) -> u16 {
    let asset = format!(
        "<AssetBase><Data>b25l</Data><FullID><Guid>{id}</Guid></FullID><ID>{id}</ID><Name>n</Name><Type>6</Type></AssetBase>"
    );
    request("POST", &site.url("assets/")).body("text/xml", asset).send().await.status
}

fn uploads(site: &Site) -> usize {
    site.grid.requests().iter().filter(|it| it.call().starts_with("POST /assets")).count()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_delivery_lands_in_the_suitcase_with_its_asset_and_changes_nothing_else() {
    for kind in BOTH_KINDS {
        let site = Site::start(kind).await;
        let (owner, gift) = (site.grid.add_resident("Test", "Offline").id, Uuid::new_v4());
        let suitcase = suitcase(&site, owner).await;
        // A gift's asset comes first (`Scene.GiveInventoryItem`).
        assert_eq!((upload(&site, Uuid::max()).await, uploads(&site)), (200, 1));
        assert!(write(&site, "ADDITEM", owner, gift, &suitcase).await);
        let stored = souvenirs(&site, owner, &suitcase).await;
        assert_eq!(stored.len(), 1);

        for (method, item) in [("ADDITEM", gift), ("ADDITEM", stored[0]), ("UPDATEITEM", stored[0])] {
            assert!(!write(&site, method, owner, item, &suitcase).await, "{method}");
        }
        assert!(!write(&site, "ADDITEM", owner, Uuid::new_v4(), &Uuid::max().to_string()).await, "elsewhere");
        let link = format!(
            "METHOD=ADDITEM&Owner={owner}&ID={}&Folder={suitcase}&AssetType=24&AssetID={gift}",
            Uuid::new_v4()
        );
        assert_eq!(inventory(&site, link).await.child("RESULT").unwrap().text, "False");
        assert_eq!(souvenirs(&site, owner, &suitcase).await, stored);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_standalones_hidden_item_is_not_written_over_and_the_offer_still_finds_the_gift() {
    let site = Site::start(Kind::Standalone).await;
    let owner = traveller(&site.grid).await;
    let (owner, gift) = (owner.avatar(), Uuid::new_v4());
    let suitcase = suitcase(&site, owner).await;
    assert!(write(&site, "ADDITEM", owner, gift, &suitcase).await);
    let stored = souvenirs(&site, owner, &suitcase).await[0];
    assert_ne!(stored, gift, "the sender chose the id");

    let bucket = |item: Uuid| STANDARD.encode([&[6], &item.as_bytes()[..]].concat());
    let offer = Struct::default()
        .with("to_agent_id", owner)
        .with("dialog", "BA==")
        .with("binary_bucket", bucket(gift));
    request("POST", &site.url(""))
        .body("text/xml", Call::new("grid_instant_message", offer).to_xml())
        .send()
        .await;
    let passed = site.grid.requests().into_iter().rfind(|it| it.call() == "grid_instant_message").unwrap();
    assert_eq!(Call::parse(&passed.body).unwrap().params.text("binary_bucket"), Some(&*bucket(stored)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_item_that_was_worn_on_an_earlier_trip_is_not_written_over() {
    let (site, far) = (Site::start(Kind::Standalone).await, stock(Kind::Robust));
    let account = site.grid.add_resident("Test", "Changer");
    let mut worn = Vec::new();
    for _ in 0..2 {
        let mut resident = gridward_practice::Traveller::login(site.grid.url(), &account).await.unwrap();
        worn.push(site.grid.whereabouts(account.id).unwrap().attachments[0].item);
        resident.teleport(&far.address("Docks")).await.unwrap();
        assert!(!write(&site, "ADDITEM", account.id, worn[0], &suitcase(&site, account.id).await).await);
        resident.teleport_home().await.unwrap();
        resident.logout().await.unwrap();
        site.grid.dress(&account, 1, 1);
    }
    assert_ne!(worn[0], worn[1]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_blocked_senders_delivery_is_kept_with_its_asset_until_it_is_released() {
    let site = Site::start(Kind::Robust).await;
    let owner = site.grid.add_resident("Test", "Offline").id;
    let real = suitcase(&site, owner).await;
    site.trust(BLOCK).await;
    let told = suitcase(&site, owner).await;
    assert_ne!(told, real);
    assert_eq!((upload(&site, Uuid::max()).await, uploads(&site)), (200, 0));
    assert!(write(&site, "ADDITEM", owner, Uuid::new_v4(), &told).await);
    assert!(souvenirs(&site, owner, &real).await.is_empty());

    let case = site.trips()[0]["id"].as_str().unwrap().to_owned();
    let held = site.run(&["audit", "show", &case]).1["held"].clone();
    assert_eq!((&held[1]["name"], &held[0]["item"]), (&"Souvenir".into(), &Uuid::max().to_string().into()));

    assert_eq!(site.run(&["audit", "release", &held[1]["number"].to_string()]).0, 0);
    assert_eq!((souvenirs(&site, owner, &real).await.len(), uploads(&site)), (1, 1));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_item_that_another_resident_once_wore_is_not_written_over() {
    let (site, far) = (Site::start(Kind::Standalone).await, stock(Kind::Robust));
    let account = site.grid.add_resident("Test", "Changer");
    let mut wearer = gridward_practice::Traveller::login(site.grid.url(), &account).await.unwrap();
    let hat = site.grid.whereabouts(account.id).unwrap().attachments[0].item;
    wearer.teleport(&far.address("Docks")).await.unwrap();
    wearer.teleport_home().await.unwrap();
    wearer.logout().await.unwrap();
    site.grid.dress(&account, 1, 1);

    let mut other = traveller(&site.grid).await;
    other.teleport(&far.address("Docks")).await.unwrap();
    let suitcase = suitcase(&site, other.avatar()).await;
    assert!(!write(&site, "ADDITEM", other.avatar(), hat, &suitcase).await);
    assert!(write(&site, "ADDITEM", other.avatar(), Uuid::new_v4(), &suitcase).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_gift_that_the_record_has_no_room_for_is_held() {
    let site = Site::start(Kind::Robust).await;
    let owner = site.grid.add_resident("Test", "Offline").id;
    let fill = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
                INSERT INTO written_outside SELECT ?, unhex(printf('%032x', n)) FROM numbers";
    rusqlite::Connection::open(site.dir.path().join("gridward.db")).unwrap().execute(fill, [owner]).unwrap();
    assert!(write(&site, "ADDITEM", owner, Uuid::new_v4(), &suitcase(&site, owner).await).await);
    let case = site.trips()[0]["id"].as_str().unwrap().to_owned();
    let held = site.run(&["audit", "show", &case]).1["held"][0]["number"].to_string();
    assert_eq!(site.run(&["audit", "release", &held]).0, 0);
    assert_eq!(souvenirs(&site, owner, &suitcase(&site, owner).await).await.len(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn uploads_that_never_come_use_up_no_quota() {
    let site = Site::start(Kind::Robust).await;
    suitcase(&site, site.grid.add_resident("Test", "Offline").id).await;
    // Together they declare the day's quota, to the byte.
    for _ in 0..16 {
        let head = request("POST", &site.url("assets/")).header("Content-Length", &(64 << 20).to_string());
        assert_eq!(head.hanging_up().try_send().await.map_or(400, |reply| reply.status), 400);
    }
    assert_eq!((upload(&site, Uuid::max()).await, uploads(&site)), (200, 1));
}

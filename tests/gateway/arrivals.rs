//! The checks beside the comparison: who may create agents, end logins and write inventory.

use gridward_practice::{Error, Grid, Kind, Traveller};
use gridward_wire::xml::Element;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{
    BOTH_KINDS, Site,
    http::{request, xmlrpc},
    last_body, named, stock, traveller,
};

/// A resident abroad, and the circuit data that the far grid has of them.
async fn abroad(site: &Site, far: &Grid) -> (Traveller, Value) {
    let mut resident = traveller(&site.grid).await;
    resident.teleport(&site.departure(far, "Plaza")).await.unwrap();
    (resident, last_body(far, "POST /foreignagent"))
}

/// Plays a far simulator that sends `circuit` to our Plaza, and gives the reason that it is told.
async fn create(site: &Site, route: &str, mut circuit: Value) -> String {
    let avatar = circuit["agent_id"].as_str().unwrap().to_owned();
    let found = request("GET", &site.url(&format!("sim/Plaza?agent={avatar}"))).send().await.json();
    let url = format!(
        "{}agent/{avatar}/{}/",
        found["server_uri"].as_str().unwrap(),
        found["trip_id"].as_str().unwrap()
    );
    let versions = ["supported_min", "supported_max", "accepted_min", "accepted_max"];
    let query = versions.map(|key| (format!("simulation_service_{key}"), json!(0.8))).into_iter().collect();
    assert_eq!(request("QUERYACCESS", &url).json(&Value::Object(query)).send().await.json()["success"], true);
    circuit["destination_uuid"] = found["trip_id"].clone();
    circuit["gatekeeper_serveruri"] = json!(site.grid.url().to_string().replace("http:", "https:"));
    let answer = request("POST", &site.url(&format!("{route}/{avatar}/"))).json(&circuit).send().await.json();
    answer["reason"].as_str().unwrap().to_owned()
}

fn with(circuit: &Value, key: &str, value: Value) -> Value {
    let mut changed = circuit.clone();
    changed[key] = value;
    changed
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_home_call_needs_a_login_that_is_known_and_is_that_avatars() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (resident, circuit) = abroad(&site, &far).await;
    let victim = traveller(&site.grid).await;
    site.restart().await;

    let unknown = with(&circuit, "session_id", json!(Uuid::max()));
    assert!(create(&site, "homeagent", unknown).await.contains("no record of this login"));
    let mismatched = with(&circuit, "agent_id", json!(victim.avatar()));
    assert_eq!(create(&site, "homeagent", mismatched).await, "This login belongs to another avatar.");

    let logouts = || {
        site.grid
            .requests()
            .iter()
            .filter(|it| String::from_utf8_lossy(&it.body).contains("logout_agent"))
            .count()
    };
    for (avatar, session, passed) in [
        (victim.avatar(), resident.session(), 0),
        (victim.avatar(), Uuid::max(), 0),
        (resident.avatar(), resident.session(), 1),
    ] {
        xmlrpc(&site.url(""), "logout_agent", &[("userID", &avatar), ("sessionID", &session)]).send().await;
        assert_eq!(logouts(), passed);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_residents_circuit_data_is_ours_to_say() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (_resident, mut circuit) = abroad(&site, &far).await;
    circuit["serviceurls"]["InventoryServerURI"] = json!(far.url());
    circuit["serviceurls"]["Extra"] = json!(far.url());
    circuit["teleport_flags"] = json!("512");
    assert_eq!(create(&site, "homeagent", circuit).await, "Authorized");

    let passed = last_body(&site.grid, "POST /homeagent");
    let urls = format!("{} {}", passed["serviceurls"], passed["service_urls"]);
    assert!(!urls.contains(&far.url().authority()) && urls.contains("InventoryServerURI"), "{urls}");
    assert_eq!(
        (&passed["teleport_flags"], &passed["packed_appearance"]),
        (&json!("1073741856"), &Value::Null)
    );
    assert_eq!(passed["gatekeeper_serveruri"], json!(site.grid.url()), "the scheme is normalised");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_arrival_needs_a_trip_a_visitors_id_and_a_token_that_holds() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut visitor = traveller(&far).await;
    visitor.teleport(&site.grid.address("Docks")).await.unwrap();
    let circuit = last_body(&site.grid, "POST /foreignagent");

    let no_trip = request("POST", &site.url(&format!("foreignagent/{}/", visitor.avatar())))
        .json(&circuit)
        .send()
        .await;
    assert!(no_trip.json()["reason"].as_str().unwrap().contains("belongs to no teleport"));

    let token = |grid: &dyn std::fmt::Display| json!(format!("{grid};{}", Uuid::max()));
    let home = |url: String| json!({ "HomeURI": url });
    for (key, value, cause) in [
        (
            "agent_id",
            json!(site.grid.add_resident("Test", "Local").id),
            "This avatar lives on this grid".to_owned(),
        ),
        ("service_session_id", json!("nonsense"), "sent no readable token".into()),
        (
            "service_session_id",
            token(&"http://old.test:8002/"),
            format!("is for old.test:8002, and this is {}", site.grid.url().authority()),
        ),
        ("service_session_id", token(site.grid.url()), "does not know this token".into()),
        ("client_ip", json!(""), "which address you logged in from".into()),
        ("serviceurls", home(format!("http://{}:1/", site.ip)), "refused the connection".into()),
    ] {
        let reason = create(&site, "foreignagent", with(&circuit, key, value)).await;
        assert!(reason.contains(&cause), "{key}: {reason}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_private_address_is_not_called_unless_the_config_allows_it() {
    let close = |config: String| config.replace("allow_private = [\"127.0.0.0/8\"]", "allow_private = []");
    let (site, far) = (Site::start_with(Kind::Robust, |grid, _| grid, close).await, stock(Kind::Robust));
    let mut visitor = traveller(&far).await;

    let leaving = traveller(&site.grid).await.teleport(&site.departure(&far, "Plaza")).await;
    assert!(!far.requests().iter().any(|it| String::from_utf8_lossy(&it.body).contains("link_region")));
    for trip in [leaving, visitor.teleport(&site.grid.address("Docks")).await] {
        assert!(
            matches!(&trip, Err(Error::TeleportFailed(reason)) if reason.contains("private address")),
            "{trip:?}"
        );
    }
}

pub(crate) async fn inventory(site: &Site, form: String) -> Element {
    let reply =
        request("POST", &site.url("xinventory")).body("application/x-www-form-urlencoded", form).send().await;
    Element::parse(reply.text.as_bytes()).unwrap()
}

pub(crate) async fn write(site: &Site, method: &str, owner: Uuid, item: Uuid, folder: &str) -> bool {
    let form = format!(
        "METHOD={method}&AssetID={}&AssetType=6&Name=Souvenir&Owner={owner}&ID={item}&InvType=6&Folder={folder}&CreatorId={owner}\
         &CreatorData&Description&NextPermissions=0&CurrentPermissions=0&BasePermissions=0&EveryOnePermissions=0\
         &GroupPermissions=0&GroupID={}&GroupOwned=False&SalePrice=0&SaleType=0&Flags=0&CreationDate=1",
        Uuid::max(),
        Uuid::nil()
    );
    inventory(site, form).await.child("RESULT").unwrap().text == "True"
}

pub(crate) async fn suitcase(site: &Site, avatar: Uuid) -> String {
    let root = inventory(site, format!("METHOD=GETROOTFOLDER&PRINCIPAL={avatar}")).await;
    root.child("folder").unwrap().child("ID").unwrap().text.clone()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn another_grid_writes_only_into_the_suitcase_and_changes_it_only_for_someone_abroad() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        let mut resident = traveller(&site.grid).await;
        let (avatar, bought) = (resident.avatar(), Uuid::new_v4());
        let (suitcase, hat) =
            (suitcase(&site, avatar).await, site.grid.whereabouts(avatar).unwrap().attachments[0].item);
        resident.teleport(&site.departure(&far, "Plaza")).await.unwrap();
        assert!(write(&site, "ADDITEM", avatar, bought, &suitcase).await);
        assert!(write(&site, "UPDATEITEM", avatar, bought, &suitcase).await);
        assert!(!write(&site, "ADDITEM", avatar, bought, &suitcase).await, "an add over an existing id");
        assert!(!write(&site, "ADDITEM", avatar, hat, &suitcase).await, "an add over a worn item");
        assert!(!write(&site, "UPDATEITEM", avatar, hat, &suitcase).await, "a claimed folder");

        let trip = site.recorded("departure", "arrived").await;
        let writes = async || {
            let (_, story) = site.run(&["audit", "show", trip["id"].as_str().unwrap()]);
            let records = story["records"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|record| record["kind"] == "inventory_write");
            Some(records.map(|record| record["detail"]["refused"].is_string()).collect::<Vec<_>>())
                .filter(|all| all.len() == 5)
        };
        assert_eq!(
            crate::support::eventually("five records", writes).await,
            [false, false, true, true, true]
        );

        // What was written from outside vouches for nothing.
        far.edit_leavers(move |data| {
            let mut copy = data["attach_objects"][0].clone();
            copy["extra"] = json!(format!("<ExtraFromItemID>{bought}</ExtraFromItemID>"));
            data["attach_objects"][0] = copy;
        });
        resident.teleport_home().await.unwrap();
        assert!(site.grid.whereabouts(avatar).unwrap().attachments.iter().all(|worn| worn.item != bought));
        assert!(!write(&site, "UPDATEITEM", avatar, bought, &suitcase).await, "home again");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_asset_is_taken_only_while_someone_is_abroad_and_never_over_another() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let id = Uuid::new_v4();
    let upload = async |guid: Uuid, data: &str| {
        let asset = format!(
            "<AssetBase><Data>{data}</Data><FullID><Guid>{guid}</Guid></FullID><ID>{id}</ID><Name>n</Name><Type>10</Type></AssetBase>"
        );
        request("POST", &site.url("assets/")).body("text/xml", asset).send().await.status
    };
    let uploads = || site.grid.requests().iter().filter(|it| it.call().starts_with("POST /assets")).count();
    assert_eq!(upload(id, "b25l").await, 403);
    let _resident = abroad(&site, &far).await;
    assert_eq!((upload(Uuid::max(), "b25l").await, uploads()), (400, 0));
    assert_eq!((upload(id, "b25l").await, uploads()), (200, 1));
    assert_eq!((upload(id, "dHdv").await, uploads()), (200, 1));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_large_asset_reaches_the_grid_whole_or_not_at_all() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let _resident = abroad(&site, &far).await;
    let (id, data) = (Uuid::new_v4(), (0..700_000).map(|n| format!("{n:08}")).collect::<String>());
    let asset = |guid: Uuid| {
        format!(
            "<AssetBase><ID>{id}</ID><Data>{data}</Data><FullID><Guid>{guid}</Guid></FullID><Name>n</Name><Type>10</Type></AssetBase>"
        )
    };
    for (guid, status) in [(Uuid::max(), 400), (id, 200)] {
        assert_eq!(
            request("POST", &site.url("assets/")).body("text/xml", asset(guid)).send().await.status,
            status
        );
    }
    let uploads: Vec<_> =
        site.grid.requests().into_iter().filter(|it| it.call().starts_with("POST /assets")).collect();
    assert!(matches!(&uploads[..], [only] if only.body == asset(id).as_bytes()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_grid_once_visited_cannot_move_a_resident_who_is_at_home() {
    let (site, far) = (Site::start(Kind::Standalone).await, stock(Kind::Robust));
    let (mut resident, circuit) = abroad(&site, &far).await;
    resident.teleport_home().await.unwrap();
    site.settled().await;
    assert!(create(&site, "homeagent", circuit.clone()).await.contains("no record that you left"));
    let onward = with(&circuit, "gatekeeper_serveruri", json!(far.url()));
    let answer =
        request("POST", &site.url(&format!("homeagent/{}/", resident.avatar()))).json(&onward).send().await;
    assert!(answer.text.contains("no record that you left"), "{answer:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_login_that_died_abroad_holds_no_door_open_once_its_avatar_is_back() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let account = site.grid.add_resident("Test", "Crashed");
    let mut first = Traveller::login(site.grid.url(), &account).await.unwrap();
    first.teleport(&site.departure(&far, "Plaza")).await.unwrap();
    site.settled().await;
    drop((far, first));
    let _again = Traveller::login(site.grid.url(), &account).await.unwrap();
    assert_eq!(request("POST", &site.url("assets")).body("text/xml", "").send().await.status, 403);
    let (item, suitcase) = (Uuid::new_v4(), suitcase(&site, account.id).await);
    assert!(write(&site, "ADDITEM", account.id, item, &suitcase).await);
    assert!(!write(&site, "UPDATEITEM", account.id, item, &suitcase).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_token_for_a_further_grid_does_not_wipe_the_snapshot() {
    let (site, far, further) = (Site::start(Kind::Robust).await, stock(Kind::Robust), stock(Kind::Robust));
    let (mut resident, circuit) = abroad(&site, &far).await;
    // Past the gateway, as when the home goes on with a call that the gateway has given up on.
    let mut onward = with(&circuit, "gatekeeper_serveruri", json!(further.url()));
    onward["destination_uuid"] = json!(further.region("Docks").unwrap().id);
    request("POST", &format!("{}homeagent/{}/", site.inner, resident.avatar())).json(&onward).send().await;
    assert_eq!(site.recorded("departure", "left").await["to"], json!(further.url()));
    resident.teleport_home().await.unwrap();
    assert_eq!(site.recorded("homecoming", "arrived").await["verdict"], "clean");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn under_an_allow_list_a_resident_can_move_on_from_a_grid_with_a_gateway() {
    let (home, host, allowed) =
        (Site::start(Kind::Robust).await, Site::start(Kind::Robust).await, stock(Kind::Robust));
    let closed = gridward_trust::policy::TEMPLATE.replace("out = \"untrusted\"", "out = \"blocked\"");
    home.set_policy(
        &(closed + &named("host", &host.grid, "trusted") + &named("allowed", &allowed, "trusted")),
    )
    .await;
    let mut resident = traveller(&home.grid).await;
    resident.teleport(&home.departure(&host.grid, "Plaza")).await.unwrap();

    let neighbour = gridward_practice::Builder::on(Kind::Robust, host.ip)
        .unwrap()
        .region(("Docks", 5000, 5000))
        .start()
        .unwrap();
    let unlisted = stock(Kind::Robust);
    for search in [host.departure(&unlisted, "Plaza"), neighbour.address("Docks")] {
        let trip = resident.teleport(&search).await;
        assert!(
            matches!(&trip, Err(Error::TeleportFailed(reason)) if reason.contains("does not allow")),
            "{trip:?}"
        );
    }
    resident.teleport(&host.departure(&allowed, "Plaza")).await.unwrap();
    assert!(allowed.whereabouts(resident.avatar()).is_some());
}

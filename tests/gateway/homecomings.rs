//! Vetted Derez and Rez on whole trips.

use gridward_practice::{Grid, Kind, Options, Traveller};
use serde_json::{Value, json};

use crate::support::{BOTH_KINDS, Site, last_body, named, stock, traveller};
use crate::{arrivals::suitcase, outfits::names_in};

const OUTFIT: [&str; 2] = ["Hat", "Counter HUD"];

async fn abroad(site: &Site, far: &Grid) -> Traveller {
    let mut resident = traveller(&site.grid).await;
    resident.teleport(&site.departure(far, "Plaza")).await.unwrap();
    resident
}

fn wearing(grid: &Grid, traveller: &Traveller) -> Vec<String> {
    grid.whereabouts(traveller.avatar()).unwrap().wearing().into_iter().map(str::to_owned).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_planted_attachment_is_held_back_kept_whole_and_can_be_released() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        let mut resident = abroad(&site, &far).await;
        far.plant_on_leavers("Gift");
        resident.teleport_home().await.unwrap();
        assert_eq!(wearing(&site.grid, &resident), OUTFIT);
        assert!(resident.hear("Gift").await.unwrap().contains("'Gift': held"));

        let trip = site.recorded("homecoming", "arrived").await;
        assert_eq!(trip["verdict"], "suspicious");
        let (_, story) = site.run(&["audit", "show", trip["id"].as_str().unwrap()]);
        assert_eq!(story["held"][0]["name"], "Gift");

        let (number, owner) = (story["held"][0]["number"].to_string(), resident.avatar());
        for _ in 0..2 {
            assert_eq!(site.run(&["audit", "release", &number]).0, 0);
        }
        assert_eq!(names_in(&site, owner, &suitcase(&site, owner).await).await, ["Gift"]);
        assert!(resident.hear("released").await.unwrap().contains("My Suitcase"));
        let (_, story) = site.run(&["audit", "show", trip["id"].as_str().unwrap()]);
        assert!(story["held"][0]["released"].is_string());
        assert_eq!(
            story["records"].as_array().unwrap().iter().filter(|it| it["kind"] == "release").count(),
            1
        );
        assert_eq!(site.run(&["audit", "verify"]).0, 0);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_grids_mode_decides_between_holding_reporting_and_not_looking() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    far.plant_on_leavers("Gift");
    for (mode, worn, verdict) in
        [("restore", 2, json!("suspicious")), ("report", 3, json!("suspicious")), ("off", 3, Value::Null)]
    {
        site.trust(&format!("{}vetting = \"{mode}\"\n", named("far", &far, "untrusted"))).await;
        let mut resident = abroad(&site, &far).await;
        resident.teleport_home().await.unwrap();
        assert_eq!(
            (wearing(&site.grid, &resident).len(), &site.trips()[0]["verdict"]),
            (worn, &verdict),
            "{mode}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn lost_script_state_is_put_back_even_after_a_kill_in_between() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = abroad(&site, &far).await;
    let outfit = far.whereabouts(resident.avatar()).unwrap().attachments;
    assert!(outfit[1].scripts[0].state.is_some());
    site.settled().await;
    site.restart().await;
    far.strip_state_from_leavers();
    resident.teleport_home().await.unwrap();
    assert_eq!(site.grid.whereabouts(resident.avatar()).unwrap().attachments, outfit);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_homecoming_is_judged_by_the_least_trusted_grid_visited() {
    let (site, shady, trusted) = (Site::start(Kind::Robust).await, stock(Kind::Robust), stock(Kind::Robust));
    site.trust(&format!("{}vetting = \"off\"\n", named("good", &trusted, "trusted"))).await;
    let mut resident = abroad(&site, &shady).await;
    shady.plant_on_leavers("Gift");
    resident.teleport(&trusted.address("Docks")).await.unwrap();
    assert_eq!(wearing(&trusted, &resident).len(), 3);
    resident.teleport_home().await.unwrap();
    assert_eq!(wearing(&site.grid, &resident), OUTFIT);
    assert_eq!(site.recorded("homecoming", "arrived").await["from"], trusted.url().to_string());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn each_login_of_an_avatar_has_its_own_snapshot_and_a_logout_ends_it() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (account, away) = (site.grid.add_resident("Test", "Twice"), site.departure(&far, "Plaza"));
    let mut first = Traveller::login(site.grid.url(), &account).await.unwrap();
    first.teleport(&away).await.unwrap();

    // While the first is abroad, a second login leaves in other clothes, by LLSD for a change.
    site.grid.dress(&account, 5, 2);
    let options = Options { llsd_login: true, ..Options::default() };
    let (other, mut second) =
        (stock(Kind::Robust), Traveller::login_with(site.grid.url(), &account, options).await.unwrap());
    second.teleport(&site.departure(&other, "Plaza")).await.unwrap();
    first.teleport_home().await.unwrap();
    assert_eq!(
        (wearing(&site.grid, &first), &site.trips()[0]["verdict"]),
        (OUTFIT.map(String::from).to_vec(), &json!("clean"))
    );
    first.teleport(&away).await.unwrap();
    first.logout().await.unwrap();

    second.teleport_home().await.unwrap();
    assert_eq!((wearing(&site.grid, &second).len(), &site.trips()[0]["verdict"]), (5, &json!("clean")));
    let database = rusqlite::Connection::open(site.dir.path().join("gridward.db")).unwrap();
    let snapshots =
        || database.query_row("SELECT count(*) FROM snapshots", [], |row| row.get::<_, i64>(0)).unwrap();
    crate::support::eventually("the snapshots to go", async || (snapshots() == 0).then_some(())).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn avatar_data_that_is_unreadable_or_someone_elses_is_refused_before_the_viewer_moves() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = abroad(&site, &far).await;
    for (key, value) in [
        ("agent_uuid", json!(uuid::Uuid::max())),
        ("session_uuid", json!(uuid::Uuid::max())),
        ("attach_objects", json!(7)),
    ] {
        far.edit_leavers(move |avatar| avatar[key] = value.clone());
        resident.teleport_home().await.unwrap_err();
        assert_eq!(wearing(&far, &resident), OUTFIT, "{key}");
    }
    assert!(!site.grid.requests().iter().any(|it| it.method == "PUT"));

    // The region and the callback are the trip's to say.
    let plaza = site.grid.region("Plaza").unwrap().id;
    let (docks, inner) = (site.grid.region("Docks").unwrap().id, site.inner.clone());
    far.edit_leavers(move |avatar| {
        avatar["destination_uuid"] = json!(docks);
        avatar["cb_uri"] = json!(format!("{inner}assets/{docks}"));
    });
    resident.teleport_home().await.unwrap();
    assert_eq!(last_body(&site.grid, "PUT /agent")["destination_uuid"], json!(plaza));
    assert!(!site.grid.requests().iter().any(|it| it.method == "DELETE" && it.path.starts_with("/assets")));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_visitor_is_held_to_the_limits_and_what_they_wear_is_recorded_both_ways() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust("[levels.untrusted]\nmax_scripts = 0\n").await;
    let mut visitor = traveller(&far).await;
    visitor.teleport(&site.grid.address("Docks")).await.unwrap();
    assert_eq!(wearing(&site.grid, &visitor), ["Hat"]);
    visitor.teleport(&site.departure(&far, "Plaza")).await.unwrap();

    for (direction, worn) in [("arrival", "Counter HUD"), ("departure", "Hat")] {
        let trip = site.recorded(direction, "arrived").await;
        let (_, story) = site.run(&["audit", "show", trip["id"].as_str().unwrap()]);
        let manifest =
            story["records"].as_array().unwrap().iter().find(|record| record["kind"] == "manifest").unwrap();
        assert!(manifest.to_string().contains(worn), "{manifest}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_login_secret_or_cookie_reaches_the_log_or_the_database() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = abroad(&site, &far).await;
    far.plant_on_leavers("Gift");
    let seed = resident.teleport_home().await.unwrap().remove(0).seed;
    site.settled().await;
    let circuit = last_body(&far, "POST /foreignagent");
    let files = ["log", "gridward.db", "gridward.db-wal"]
        .map(|name| std::fs::read(site.dir.path().join(name)).unwrap());
    let written = String::from_utf8_lossy(&files.concat()).into_owned();
    assert!(written.contains("Gift"));
    for secret in
        [seed.split('/').nth(4), circuit["session_id"].as_str(), circuit["secure_session_id"].as_str()]
    {
        assert!(!written.contains(secret.unwrap()), "{secret:?}");
    }
}

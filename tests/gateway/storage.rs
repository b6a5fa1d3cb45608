//! A database that is stalled, gone or damaged, and a key that is.

use std::fs;

use gridward_practice::Kind;

use crate::support::{Site, eventually, http::request, stock, traveller};

async fn problem(site: &Site, text: &str) {
    eventually(text, async || {
        let (status, report) = site.run(&["status"]);
        (status == 1 && report["problems"].to_string().contains(text)).then_some(())
    })
    .await;
}

/// A stopped gateway with a round trip on record.
async fn used() -> Site {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    resident.teleport(&far.address("Docks")).await.unwrap();
    resident.teleport_home().await.unwrap();
    eventually("the head", async || site.dir.path().join("audit-head").exists().then_some(())).await;
    site.kill();
    site
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn while_the_database_is_locked_people_log_in_and_come_home_and_that_is_written_afterwards() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    resident.teleport(&far.address("Docks")).await.unwrap();
    site.settled().await;
    let lock = rusqlite::Connection::open(site.dir.path().join("gridward.db")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();

    let mut newcomer = traveller(&site.grid).await;
    far.plant_on_leavers("Gift");
    resident.teleport_home().await.unwrap();
    assert_eq!(site.grid.whereabouts(resident.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
    problem(&site, "busy").await;
    assert_eq!(request("GET", &site.admin_url("ready")).send().await.status, 503);

    drop(lock);
    assert_eq!(site.recorded("homecoming", "arrived").await["verdict"], "suspicious");
    newcomer.teleport(&far.address("Docks")).await.unwrap();
    assert_eq!((site.run(&["status"]).0, site.run(&["audit", "verify"]).0), (0, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_deleted_database_is_reported_until_its_loss_is_accepted() {
    let mut site = used().await;
    for name in ["gridward.db", "gridward.db-wal", "gridward.db-shm"] {
        fs::remove_file(site.dir.path().join(name)).unwrap();
    }
    site.restart().await;
    problem(&site, "has lost it").await;
    eventually("the log to say so", async || site.log().contains("has lost it").then_some(())).await;
    assert_eq!(site.run(&["audit", "verify"]).0, 1);
    assert_eq!(site.run(&["audit", "accept-loss"]).1["accepted"], true);
    assert_eq!((site.run(&["status"]).0, site.run(&["audit", "verify"]).0), (0, 0));

    fs::remove_file(site.dir.path().join("gridward.db")).unwrap();
    problem(&site, "deleted or emptied while the gateway served").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_damaged_page_is_found_and_even_a_file_of_garbage_stops_no_login() {
    let mut site = used().await;
    let path = site.dir.path().join("gridward.db");
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = 'consents'";
    let page: u32 = rusqlite::Connection::open(&path).unwrap().query_row(root, [], |row| row.get(0)).unwrap();
    for damaged in [(page as usize - 1) * 4096, 0] {
        let mut bytes = fs::read(&path).unwrap();
        bytes[damaged..damaged + 4096].fill(0xa5);
        fs::write(&path, bytes).unwrap();
        site.restart().await;
        problem(&site, "damaged").await;
        traveller(&site.grid).await;
        site.kill();
        _ = fs::remove_file(site.dir.path().join("gridward.db-wal"));
    }
}

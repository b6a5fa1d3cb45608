//! A gateway on PostgreSQL, as its operator gets it there and looks after it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../store/src/tests/scratch.rs"]
mod scratch;
#[path = "support/mod.rs"]
mod support;

use std::{fs, net::TcpListener, path::Path, process::Command};

use gridward_practice::Kind;
use tempfile::TempDir;

use crate::{
    scratch::Scratch,
    support::{Site, gridward, route, stock, traveller},
};

/// Puts `database` into the config, in place of any that is there.
fn set_database(dir: &Path, url: &str) {
    let path = dir.join("gridward.toml");
    let mut config: toml::Table = fs::read_to_string(&path).unwrap().parse().unwrap();
    config.insert("database".into(), url.into());
    fs::write(path, config.to_string()).unwrap();
}

fn initialised() -> TempDir {
    let dir = TempDir::new().unwrap();
    let init = ["init", "--public-url=http://home.example:8002", "--upstream=http://127.0.0.1:8012"];
    assert_eq!(gridward(dir.path(), &init).0, 0);
    dir
}

#[track_caller]
fn assert_refused(dir: &Path, command: &[&str], cause: &str) -> String {
    let (status, said) = gridward(dir, command);
    let error = said["error"].as_str().unwrap_or_default();
    assert!(status == 2 && error.contains(cause), "{command:?}: {status} {said}");
    error.to_owned()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_resident_leaves_on_sqlite_and_is_vetted_home_on_postgres_and_again_after_a_restore() {
    let (first, second, backup) = (Scratch::new(), Scratch::new(), TempDir::new().unwrap());
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Standalone));
    let (mut resident, away) = (traveller(&site.grid).await, site.departure(&far, "Plaza"));
    let dir = &site.dir.path().to_owned();
    resident.teleport(&away).await.unwrap();
    site.recorded("departure", "arrived").await;

    assert_refused(dir, &["move-database"], "first name the new database");
    set_database(dir, &first.url);
    assert_refused(dir, &["move-database"], "stop the gateway first");
    site.kill();
    assert_refused(dir, &["serve"], "run `gridward move-database`");
    let (status, moved) = site.run(&["move-database"]);
    assert_eq!((status, &moved["rows"]["snapshots"]), (0, &1.into()), "{moved}");
    assert_refused(dir, &["move-database"], "there is no");

    site.restart().await;
    assert_eq!(route(&resident.teleport_home().await.unwrap()), ["Transit", "Plaza"]);
    assert_eq!(site.recorded("homecoming", "arrived").await["verdict"], "clean");
    resident.teleport(&away).await.unwrap();
    site.settled().await;
    let copy = backup.path().join("monday");
    assert_eq!(site.run(&["backup", copy.to_str().unwrap()]).0, 0);
    assert!(!dir.join("gridward.db").exists());
    assert_eq!(first.sql("SELECT count(*) FROM trips"), ["3"]);

    site.kill();
    drop(first);
    set_database(&copy, &second.url);
    assert_eq!(gridward(&copy, &["move-database"]).0, 0);
    set_database(dir, &second.url);
    site.restart().await;
    resident.teleport_home().await.unwrap();
    site.settled().await;
    let trips = site.trips();
    assert_eq!((trips.len(), &trips[0]["verdict"]), (4, &"clean".into()));
    assert!(site.run(&["who"]).1.to_string().contains(&resident.avatar().to_string()));
    assert_eq!(site.run(&["audit", "erase", &resident.avatar().to_string()]).1["erased"]["trips"], 4);
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
}

#[test]
fn with_the_server_down_every_command_says_so_and_none_falls_back_to_a_file() {
    let (dir, elsewhere) = (initialised(), TempDir::new().unwrap());
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || server.incoming().for_each(drop));
    set_database(dir.path(), &format!("postgresql://ada:secret@{address}/grid"));
    let backup = ["backup", elsewhere.path().to_str().unwrap()];
    for command in [&["audit", "list"][..], &["audit", "verify"], &["who"], &["kick", "1"], &backup] {
        let error = assert_refused(dir.path(), command, "cannot be reached");
        assert!(error.contains(&format!("\"grid\" at {address}")) && !error.contains("secret"), "{error}");
    }
    assert!(!dir.path().join("gridward.db").exists());
}

#[test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
fn the_password_may_come_from_the_environment() {
    let (dir, server) = (initialised(), Scratch::new());
    let config: tokio_postgres::Config = server.url.parse().unwrap();
    let password = config.get_password().expect("the test server has a password");
    let (_, place) = server.url.split_once('@').unwrap();
    set_database(dir.path(), &format!("postgresql://{}@{place}", config.get_user().unwrap()));
    assert_refused(dir.path(), &["who"], "password");

    let mut who = Command::new(env!("CARGO_BIN_EXE_gridward"));
    who.arg("who").env("GRIDWARD_DIR", dir.path());
    who.env("GRIDWARD_DATABASE_PASSWORD", str::from_utf8(password).unwrap());
    assert!(who.output().unwrap().status.success());
}

/// A stopped gateway that has moved to `server` with one departure, and who made that.
async fn moved_to(server: &Scratch) -> (Site, String) {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    resident.teleport(&site.departure(&far, "Plaza")).await.unwrap();
    site.recorded("departure", "arrived").await;
    site.kill();
    set_database(site.dir.path(), &server.url);
    assert_eq!(site.run(&["move-database"]).0, 0);
    (site, resident.avatar().to_string())
}

fn holds(file: &Path, text: &str) -> bool {
    String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_backup_acts_on_its_own_file_until_it_is_restored() {
    let (server, backups) = (Scratch::new(), TempDir::new().unwrap());
    let ((site, avatar), backup) = (moved_to(&server).await, backups.path().join("monday"));
    let file = backup.join("gridward.db");
    assert_eq!(site.run(&["backup", backup.to_str().unwrap()]).0, 0);
    assert!(holds(&file, &avatar));

    assert_eq!(gridward(&backup, &["audit", "erase", &avatar]).1["erased"]["trips"], 1);
    assert!(!holds(&file, &avatar));
    assert_eq!(site.trips().len(), 1);
    assert_eq!(gridward(&backup, &["audit", "verify"]).0, 0);
    for command in [&["serve"][..], &["kick", &avatar]] {
        assert_refused(&backup, command, "run `gridward move-database`");
    }

    fs::write(&file, "garbage ".repeat(1000)).unwrap();
    let (status, found) = gridward(&backup, &["audit", "verify"]);
    assert_eq!((status, &found["intact"]), (1, &false.into()), "{found}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn an_erasure_reaches_the_file_that_a_move_left_or_names_it() {
    let server = Scratch::new();
    let (site, avatar) = moved_to(&server).await;
    let [first, second] = [1, 2].map(|n| site.dir.path().join(format!("gridward.db.moved-{n}")));
    let (erase, before) = (["audit", "erase", &avatar], fs::read(&first).unwrap());
    assert!(holds(&first, &avatar));
    assert_eq!(site.run(&erase).1["erased"]["trips"], 1);
    assert!(!holds(&first, &avatar));

    fs::write(&second, before).unwrap();
    assert_ne!(site.run(&erase).1["erased"]["other"], 0, "it may not say that nothing is kept");
    assert!(!holds(&second, &avatar));

    fs::write(&second, avatar.repeat(100)).unwrap();
    assert_refused(site.dir.path(), &erase, "gridward.db.moved-2 may still hold this person");
}

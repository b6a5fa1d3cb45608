//! A gateway whose files are changed, broken or lost says so, and goes on serving.

use std::fs;

use gridward_practice::{Kind, Listener};
use tempfile::TempDir;

use crate::{
    arrivals::{suitcase, write},
    support::{Site, http::request, traveller},
};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_half_written_policy_does_not_stop_a_start_or_lift_a_ban() {
    let mut site = Site::start(Kind::Robust).await;
    site.trust("\n[[rules]]\naddress = \"127.0.0.1\"\nlevel = \"blocked\"\n").await;
    site.kill();
    fs::write(site.dir.path().join("policy.toml"), "version = 1\n[[rul").unwrap();
    site.restart().await;
    traveller(&site.grid).await;
    assert_eq!(request("GET", &site.url("get_grid_stats")).send().await.status, 403);
    assert!(site.run(&["status"]).1["problems"].to_string().contains("not in force"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_lost_key_is_shown_and_fails_a_backup() {
    let (site, elsewhere) = (Site::start(Kind::Robust).await, TempDir::new().unwrap());
    fs::remove_file(site.dir.path().join("keys/cookie.key")).unwrap();
    assert!(site.run(&["status"]).1["problems"].to_string().contains("cookie.key"));
    assert_eq!(site.run(&["backup", elsewhere.path().join("copy").to_str().unwrap()]).0, 2);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_hangup_or_a_change_of_mode_reloads() {
    use std::{os::unix::fs::PermissionsExt, process::Command};
    let site = Site::start(Kind::Robust).await;
    let hang_up = || Command::new("kill").args(["-HUP", &site.pid().to_string()]).status().unwrap();
    site.reloading("the certificate", hang_up).await;
    let key = site.dir.path().join("keys/identity.key");
    site.reloading("the certificate", || fs::set_permissions(key, PermissionsExt::from_mode(0o400)).unwrap())
        .await;
    assert_eq!(site.run(&["status"]).0, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_refused_path_is_named_with_the_line_that_would_allow_it() {
    let site = Site::start(Kind::Robust).await;
    for path in ["wifi/a", "wifi/b", "Accounts"] {
        assert_eq!(request("GET", &site.url(path)).send().await.status, 404);
    }
    let line = "Refused /wifi (2). To allow it, add \"/wifi\" to extra_routes.";
    assert_eq!(
        site.run(&["status"]).1["unrouted"],
        serde_json::json!([line, "Refused /Accounts (1), which begins like a private service."])
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_private_ports_password_goes_to_that_port_alone() {
    let mut site = Site::start(Kind::Robust).await;
    fs::write(site.dir.path().join("keys/private-port.login"), "\u{feff}regions:secret\r\n").unwrap();
    site.restart().await;
    let (before, owner) = (site.grid.requests().len(), site.grid.add_resident("Test", "Offline").id);
    assert!(write(&site, "ADDITEM", owner, uuid::Uuid::max(), &suitcase(&site, owner).await).await);
    let calls = site.grid.requests().split_off(before);
    assert!(calls.iter().any(|call| call.listener == Listener::Private));
    for call in calls {
        let expected = (call.listener == Listener::Private).then_some("Basic cmVnaW9uczpzZWNyZXQ=");
        assert_eq!(call.headers.get("authorization").map(|value| value.to_str().unwrap()), expected);
    }
}

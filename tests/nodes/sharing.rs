//! The policy and the keys, on both nodes.

use std::{fs, thread};

use gridward_certs::Identity;
use gridward_practice::Kind;
use serde_json::json;

use crate::{
    pair::{Node, Pair},
    support::{eventually, http::request, named, stock, traveller},
    trips::{look_up, query},
};

async fn has(node: &Node, file: &str, part: &str) {
    eventually(&format!("{part} in {file}"), async || node.read(file).contains(part).then_some(())).await;
}

/// Waits until a lookup for someone from `home` gets this status.
async fn answers(node: &Node, home: &str, status: u16) {
    let path = format!("sim/Docks?agent={}&home={home}", crate::trips::AVATAR);
    eventually("the policy", async || (node.call("GET", &path).send().await.status == status).then_some(()))
        .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_block_by_command_console_or_hand_refuses_on_the_other_node() {
    let (pair, far) = (Pair::start(Kind::Robust).await, stock(Kind::Robust));
    let (Pair { a, b, .. }, home) = (&pair, far.url().to_string());
    pair.only(b);
    assert_eq!(a.run(&["trust", "set", &home, "blocked", "--message", "Closed for repairs."]).0, 0);
    answers(b, &home, 403).await;
    let mut visitor = traveller(&far).await;
    let refusal = visitor.teleport(&pair.grid.address("Docks")).await.unwrap_err().to_string();
    assert!(refusal.contains("Closed for repairs."), "{refusal}");
    assert_eq!(b.run(&["trust", "undo"]).0, 0);
    answers(a, &home, 200).await;

    let edit = request("POST", &format!("http://{}:8007/api/policy/edit", b.ip))
        .header("Authorization", &format!("Bearer {}", a.read("keys/admin.token").trim()))
        .json(&json!({ "who": "spam.example:8002", "level": "blocked" }));
    assert_eq!(edit.send().await.status, 200);
    answers(a, "spam.example:8002", 403).await;

    a.write("policy.toml", &(a.read("policy.toml") + &named("far", &far, "blocked")));
    answers(b, &home, 403).await;
    answers(b, "spam.example:8002", 403).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn edits_made_at_once_on_both_nodes_are_all_kept() {
    let pair = Pair::start(Kind::Robust).await;
    let hosts = |node: &Node| {
        (0..6).map(|number| format!("n{number}.of-{}.example", node.ip.to_bits())).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        for (node, host) in [&pair.a, &pair.b]
            .into_iter()
            .flat_map(|node| hosts(node).into_iter().map(move |host| (node, host)))
        {
            scope.spawn(move || assert_eq!(node.run(&["trust", "set", &host, "blocked"]).0, 0));
        }
    });
    for host in [hosts(&pair.a), hosts(&pair.b)].concat() {
        has(&pair.a, "policy.toml", &host).await;
        has(&pair.b, "policy.toml", &host).await;
    }
    assert_eq!([&pair.a, &pair.b].map(|node| node.run(&["status"]).0), [0, 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_broken_edit_spreads_nowhere_and_is_kept_when_a_good_one_overtakes_it() {
    let Pair { a, b, .. } = &Pair::start(Kind::Robust).await;
    let (good, token) = (a.read("policy.toml"), a.read("keys/admin.token"));
    a.write("policy.toml", &format!("{good}[grids.half"));
    a.logs("the other nodes do not get policy.toml").await;
    a.reports("is not in force").await;
    assert_eq!((b.read("policy.toml"), b.run(&["status"]).0), (good, 0));

    assert_eq!(b.run(&["trust", "set", "spam.example:8002", "blocked"]).0, 0);
    answers(a, "spam.example:8002", 403).await;
    a.reports("policy.toml.displaced").await;
    assert!(a.read("policy.toml.displaced").ends_with("[grids.half"));

    fs::remove_file(b.path("keys/admin.token")).unwrap();
    has(b, "keys/admin.token", &token).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn cookies_are_good_at_both_nodes_all_through_a_rotation() {
    let Pair { a, b, .. } = &Pair::start(Kind::Robust).await;
    // A cookie begins with the id of its key.
    let key =
        |found: &serde_json::Value| String::from_iter(found["cookie"].as_str().unwrap().chars().take(5));
    let before = look_up(a).send().await.json();
    assert_eq!(a.run(&["keys", "rotate-cookies"]).0, 0);
    eventually("both to use the new key", async || {
        let mut rotated = true;
        for (issuer, other) in [(a, b), (b, a)] {
            let found = look_up(issuer).send().await.json();
            assert_eq!(query(other, &found).send().await.json()["success"], true);
            rotated &= key(&found) != key(&before);
        }
        rotated.then_some(())
    })
    .await;
    assert_eq!(query(b, &before).send().await.json()["success"], true);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_node_that_does_not_fit_is_told_why() {
    let mut pair = Pair::start(Kind::Robust).await;
    let Pair { a, b, balancer, .. } = &mut pair;
    b.kill();
    let (config, key) = (b.read("gridward.toml"), b.read("keys/node.key"));
    let refuses = |cause: &str| {
        let (status, said) = b.run(&["serve"]);
        assert!(status == 2 && said.to_string().contains(cause), "{cause} is not in {said}");
    };
    fs::remove_file(b.path("keys/node.key")).unwrap();
    refuses("this grid has nodes already");
    b.write("keys/node.key", &Identity::generate().unwrap().to_pem());
    refuses("keys/node.key does not open");
    b.write("keys/node.key", &key);
    let host = |ip| format!("transit_host = \"{ip}");
    for (from, to, cause) in [
        (host(b.ip), host(a.ip), "give this one its own node.transit_host"),
        (host(b.ip), host(b.ip) + ":8005", "no scheme and no port"),
        ("transit = [".into(), format!("transit = [\"{}:8009\", ", b.ip), "every node needs as many"),
        (":8004".into(), ":8009".into(), "every node needs the same"),
        (format!("{}:8008", b.ip), "0.0.0.0:8008".into(), "write its own address"),
        (format!("\"{balancer}\""), "\"127.0.0.0/8\"".into(), "from which this gateway calls itself"),
        ("database = ".into(), "# ".into(), "needs a PostgreSQL URL"),
    ] {
        b.write("gridward.toml", &config.replace(&from, &to));
        refuses(cause);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn an_edit_in_a_backup_reaches_no_node() {
    let pair = Pair::start(Kind::Robust).await;
    let (backups, revisions) =
        (tempfile::tempdir().unwrap(), "SELECT revision FROM shared_files ORDER BY name");
    let backup = backups.path().join("monday");
    assert_eq!(pair.a.run(&["backup", backup.to_str().unwrap()]).0, 0);
    let before = pair.database.sql(revisions);
    assert_eq!(
        crate::support::gridward(&backup, &["trust", "set", "http://rough.example:8002", "blocked"]).0,
        0
    );
    assert!(fs::read_to_string(backup.join("policy.toml")).unwrap().contains("rough.example"));
    assert_eq!(pair.database.sql(revisions), before);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn an_erasure_names_a_moved_file_on_another_node() {
    let pair = Pair::start(Kind::Robust).await;
    pair.a.write("gridward.db.moved-1", "");
    let reported = "SELECT 1 FROM nodes WHERE report LIKE '%moved-1%'";
    eventually("the beat", async || pair.database.sql(reported).pop()).await;
    let erase = ["audit", "erase", &crate::trips::AVATAR.to_string()];
    let (status, said) = pair.b.run(&erase);
    assert!(
        status == 2 && said.to_string().contains(&format!("moved-1 on the node {}", pair.a.ip)),
        "{said}"
    );
    assert_eq!(pair.a.run(&erase).0, 0);
}

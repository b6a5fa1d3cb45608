//! A node, or the database, goes away.

use std::sync::{Arc, Once};

use gridward_practice::{Error, Fault, Kind};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::{
    pair::{Node, Pair, signal},
    scratch::on_server,
    support::{eventually, route, stock, traveller},
    trips::{holder, look_up, query},
};

const LOST: &str = "The gateway that held this teleport has stopped. Please try again.";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_killed_node_costs_only_its_own_trips_and_comes_back() {
    let (mut pair, far) = (Pair::start(Kind::Robust).await, stock(Kind::Robust));
    let (status, doctor) = pair.b.run(&["doctor"]);
    assert!(status == 0 && doctor.to_string().contains("In touch with every node"), "{doctor}");
    assert_eq!(pair.b.run(&["status"]).1["nodes"]["serving"].as_array().unwrap().len(), 2);
    let mut resident = traveller(&pair.grid).await;
    pair.only_on("departures", &pair.a);
    assert_eq!(holder(&resident.teleport(&pair.departure(&far, "Plaza")).await.unwrap()), pair.a.ip);
    let (doomed, spared) = (look_up(&pair.a).send().await.json(), look_up(&pair.b).send().await.json());

    pair.a.kill();
    assert_eq!(query(&pair.b, &doomed).send().await.json()["reason"], LOST);
    assert_eq!(query(&pair.b, &spared).send().await.json()["success"], true);
    far.plant_on_leavers("Gift");
    assert_eq!(holder(&resident.teleport_home().await.unwrap()), pair.b.ip);
    assert!(resident.hear("Gift").await.unwrap().contains("'Gift': held"));
    pair.b.reports("has fallen silent").await;
    assert_eq!(pair.b.run(&["trust", "set", "spam.example:8002", "blocked"]).0, 0);

    pair.a.start().await;
    assert!(pair.a.read("policy.toml").contains("spam.example"));
    pair.finds(&pair.a, "UP").await;
    assert_eq!(holder(&resident.teleport(&pair.departure(&far, "Plaza")).await.unwrap()), pair.a.ip);
    assert_eq!([pair.b.run(&["status"]).0, pair.a.run(&["audit", "verify"]).0], [0, 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_traveller_whose_node_dies_in_mid_trip_stays_and_leaves_by_the_other() {
    let (pair, far) = (Pair::start(Kind::Robust).await, stock(Kind::Robust));
    let (mut resident, search) = (traveller(&pair.grid).await, pair.departure(&far, "Docks"));
    pair.only_on("departures", &pair.a);
    // The agent has been created abroad, and the avatar is about to be sent.
    let (pid, once) = (pair.a.pid(), Once::new());
    pair.grid.edit_leavers(move |_| once.call_once(|| signal(pid, "KILL")));
    let failure = resident.teleport(&search).await.unwrap_err();
    assert!(matches!(failure, Error::TeleportFailed(_)), "{failure}");
    assert!(pair.grid.whereabouts(resident.avatar()).is_some());

    pair.only(&pair.b);
    let hops = resident.teleport(&search).await.unwrap();
    assert_eq!((holder(&hops), route(&hops)), (pair.b.ip.into(), vec!["Transit", "Docks"]));
    assert_eq!(far.whereabouts(resident.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
    resident.teleport_home().await.unwrap();
    assert_eq!(pair.b.run(&["audit", "verify"]).0, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_node_that_dies_while_another_has_the_viewer_leaves_the_source_no_copy() {
    let (mut pair, far) = (Pair::start(Kind::Robust).await, stock(Kind::Robust));
    let (mut resident, search) = (traveller(&pair.grid).await, pair.departure(&far, "Docks"));
    // The trip is b's, and its calls go by way of a.
    pair.only(&pair.a);
    pair.only_on("departures", &pair.b);
    far.set_fault("Docks", Fault::HangPut).unwrap();
    let trip = tokio::spawn(async move { (resident.teleport(&search).await, resident) });
    eventually("the second hop", async || far.requests().iter().any(|it| it.method == "PUT").then_some(()))
        .await;
    pair.only(&pair.b);
    pair.a.kill();
    drop(far);
    let (hops, resident) = trip.await.unwrap();
    assert_eq!(route(&hops.unwrap()), ["Transit", "Plaza"], "the source did not take the avatar back");
    assert_eq!(pair.grid.whereabouts(resident.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_call_for_a_node_that_has_frozen_is_refused_and_not_left_waiting() {
    let Pair { a, b, .. } = &Pair::start(Kind::Robust).await;
    let found = look_up(a).send().await.json();
    assert_eq!(query(b, &found).send().await.json()["success"], true);
    a.signal("STOP");
    assert_eq!(query(b, &found).send().await.json()["reason"], LOST);
    b.reports("has fallen silent").await;
    a.signal("CONT");
    eventually("its return", async || {
        (query(b, &found).send().await.json()["success"] == true).then_some(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_stopping_node_fails_its_check_finishes_its_trip_and_is_not_missed() {
    let (mut pair, far) = (Pair::start(Kind::Robust).await, stock(Kind::Robust));
    pair.only(&pair.b);
    pair.only_on("departures", &pair.a);
    let (mut resident, search) = (traveller(&pair.grid).await, pair.departure(&far, "Docks"));
    // Keeps the trip open for a while.
    pair.grid.edit_leavers(|_| {
        tokio::task::block_in_place(|| std::thread::sleep(std::time::Duration::from_secs(3)))
    });
    let stop = async {
        eventually("the trip", async || {
            far.requests().iter().any(|it| it.call().starts_with("POST /foreignagent")).then_some(())
        })
        .await;
        pair.a.signal("TERM");
        let check = async || (pair.a.call("GET", "healthz").send().await.status == 503).then_some(());
        eventually("the check to fail", check).await;
    };
    let (hops, ()) = tokio::join!(resident.teleport(&search), stop);
    assert_eq!(holder(&hops.unwrap()), pair.a.ip);
    eventually("it to end", async || pair.a.has_ended().then_some(())).await;
    let is_alone = || pair.b.run(&["status"]).1["nodes"]["serving"].as_array().unwrap().len() == 1;
    eventually("it to be struck off", async || is_alone().then_some(())).await;
    assert_eq!(pair.b.run(&["status"]).0, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn without_the_database_nodes_refuse_edits_and_still_pass_logins_until_it_is_back() {
    let (pair, far) = (Pair::start(Kind::Robust).await, stock(Kind::Robust));
    let policy = pair.a.read("policy.toml");
    let name = &pair.database.name;
    on_server(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false"));
    on_server(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"));
    pair.finds(&pair.a, "DOWN").await;
    let (status, said) = pair.a.run(&["trust", "set", "spam.example:8002", "blocked"]);
    assert!(status == 2 && said.to_string().contains("nothing was changed"), "{said}");
    assert_eq!(pair.a.read("policy.toml"), policy);
    pair.finds(&pair.b, "DOWN").await;
    let mut resident = traveller(&pair.grid).await;

    on_server(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true"));
    pair.finds(&pair.a, "UP").await;
    pair.finds(&pair.b, "UP").await;
    traveller(&far).await.teleport(&pair.grid.address("Docks")).await.unwrap();
    resident.teleport(&pair.departure(&far, "Docks")).await.unwrap();
    resident.teleport_home().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn the_webhook_hears_of_each_thing_once_and_from_whichever_node_is_left() {
    let (listener, heard) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(String::new())));
    let webhook = format!("[webhook]\nurl = \"http://{}/\"\nrefusals = 1\n", listener.local_addr().unwrap());
    let all = heard.clone();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut call = Vec::new();
            while !call.ends_with(b"}}") && stream.read_buf(&mut call).await.unwrap() > 0 {}
            all.lock().push_str(&String::from_utf8_lossy(&call));
            let _ = stream.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").await;
        }
    });
    let mut pair = Pair::start_with(Kind::Robust, &webhook).await;
    assert_eq!(pair.b.run(&["trust", "set", "*.spam.example", "blocked"]).0, 0);
    let alerts = |host: &str| heard.lock().matches(&format!("\"grid\":\"http://{host}.spam.example")).count();
    let refuse = async |node: &Node, host: &str| {
        let path = format!("sim/Docks?agent={}&home={host}.spam.example:8002", crate::trips::AVATAR);
        eventually("a refusal", async || (node.call("GET", &path).send().await.status == 403).then_some(()))
            .await;
    };
    for host in ["first", "second"] {
        refuse(&pair.b, host).await;
        eventually("an alert", async || (alerts(host) > 0).then_some(())).await;
    }
    // The last alert before a change of leader may come twice, until the leader's next beat.
    let noted = "SELECT 1 FROM nodes WHERE alerted >= (SELECT max(seq) FROM records)";
    eventually("the beat", async || pair.database.sql(noted).pop()).await;
    pair.a.kill();
    refuse(&pair.b, "third").await;
    eventually("an alert", async || (alerts("third") > 0).then_some(())).await;
    assert_eq!(["first", "second", "third"].map(alerts), [1; 3]);
}

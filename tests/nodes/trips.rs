//! Trips whose calls reach both nodes.

use gridward_practice::{Grid, Hop, Kind, Options, Traveller};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    pair::{Node, Pair},
    support::{
        BOTH_KINDS, Site, eventually,
        http::{Request, xmlrpc},
        last_body, route, stock, traveller,
    },
};

pub(crate) const AVATAR: Uuid = Uuid::from_u128(7);

pub(crate) fn holder(hops: &[Hop]) -> std::net::IpAddr {
    assert_eq!(route(hops)[0], "Transit");
    hops[0].address.ip()
}

/// A `QUERYACCESS` to `node`, under the cookie that a lookup has `found`.
pub(crate) fn query(node: &Node, found: &Value) -> Request {
    let [cookie, trip] = ["cookie", "trip_id"].map(|name| found[name].as_str().unwrap());
    let body = json!({ "position": "<1, 2, 3>", "simulation_service_supported_min": 0.3,
        "simulation_service_supported_max": 0.8, "simulation_service_accepted_min": 0.3,
        "simulation_service_accepted_max": 0.8 });
    node.call("QUERYACCESS", &format!("t/{cookie}/agent/{AVATAR}/{trip}/")).json(&body)
}

pub(crate) fn look_up(node: &Node) -> Request {
    node.call("GET", &format!("sim/Docks?agent={AVATAR}"))
}

/// Each trip on record as its direction and outcome, oldest first, once none is open.
pub(crate) async fn records(node: &Node) -> Vec<String> {
    eventually("trips to end", async || {
        let trips = node.run(&["audit", "list"]).1["trips"].as_array().unwrap().clone();
        let words =
            |trip: &Value| ["direction", "outcome"].map(|it| trip[it].as_str().unwrap_or("")).join(" ");
        trips.iter().all(|trip| trip["outcome"] != "open").then(|| trips.iter().rev().map(words).collect())
    })
    .await
}

fn wearing(grid: &Grid, traveller: &Traveller) -> Vec<String> {
    grid.whereabouts(traveller.avatar()).unwrap().wearing().into_iter().map(str::to_owned).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_resident_leaves_by_one_node_and_is_vetted_coming_home_by_the_other() {
    for kind in BOTH_KINDS {
        let (pair, far) = (Pair::start(kind).await, stock(Kind::Robust));
        let Pair { a, b, grid, .. } = &pair;
        pair.only(a);
        let mut resident = traveller(grid).await;
        assert_eq!(holder(&resident.teleport(&pair.departure(&far, "Plaza")).await.unwrap()), a.ip);
        let is_abroad = || b.run(&["who"]).1["travellers"][0]["abroad_at"] == json!(far.url());
        eventually("the other node's directory", async || is_abroad().then_some(())).await;

        pair.only(b);
        far.plant_on_leavers("Gift");
        assert_eq!(holder(&resident.teleport_home().await.unwrap()), b.ip);
        assert_eq!(wearing(grid, &resident), ["Hat", "Counter HUD"]);
        assert!(resident.hear("Gift").await.unwrap().contains("'Gift': held"));
        assert_eq!(records(a).await, ["departure arrived", "homecoming arrived"]);
        assert_eq!(a.run(&["audit", "list"]).1["trips"][0]["verdict"], "suspicious");
        assert_eq!(a.run(&["kick", &resident.avatar().to_string()]).1["was_present"], true);
        assert_eq!(a.run(&["status"]).1["problems"], serde_json::json!([]), "the command ousted the node");
        traveller(&far).await.teleport(&grid.address("Docks")).await.unwrap();
        assert_eq!(b.run(&["audit", "verify"]).0, 0);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn trips_arrive_and_are_recorded_once_when_the_balancer_deals_out_their_calls() {
    for kind in BOTH_KINDS {
        let (pair, far) = (Pair::start(kind).await, stock(kind));
        let (mut resident, mut visitor) = (traveller(&pair.grid).await, traveller(&far).await);
        let (mut expected, mut phantoms) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            let out = resident.teleport(&pair.departure(&far, "Plaza")).await.unwrap();
            let back = resident.teleport_home().await.unwrap();
            assert_eq!([route(&out), route(&back)], [["Transit", "Plaza"]; 2]);
            phantoms.extend([out[0].address.port(), back[0].address.port()]);
            expected.extend(["departure arrived", "homecoming arrived"]);
        }
        assert!(phantoms.windows(2).all(|pair| pair[0] != pair[1]), "slots must alternate: {phantoms:?}");
        visitor.teleport(&pair.grid.address("Plaza")).await.unwrap();
        resident.teleport(&far.address("Docks")).await.unwrap();
        expected.extend(["arrival arrived", "departure arrived"]);
        assert_eq!(records(&pair.b).await, expected);
        assert_eq!(wearing(&far, &resident), ["Hat", "Counter HUD"]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_trip_stays_with_the_node_that_offered_it_though_every_later_call_reaches_the_other() {
    let (pair, far) = (Pair::start(Kind::Robust).await, stock(Kind::Robust));
    let Pair { a, b, ip, .. } = &pair;
    let mut resident = traveller(&pair.grid).await;
    // The departures port stays with the one, and the public port goes to the other.
    pair.only(b);
    pair.only_on("departures", a);
    assert_eq!(holder(&resident.teleport(&pair.departure(&far, "Plaza")).await.unwrap()), a.ip);
    assert_eq!(records(b).await, ["departure arrived"]);

    // A link is known to the node that did not make it.
    let link = xmlrpc(&b.url(""), "link_region", &[("region_name", &"Docks")]).send().await.xmlrpc();
    let asked: [(_, &dyn ToString); 3] =
        [("region_uuid", &link.id("uuid").unwrap()), ("agent_id", &AVATAR), ("agent_home_uri", far.url())];
    let region = xmlrpc(&a.url(""), "get_region", &asked).from(*ip).send().await.xmlrpc();
    assert_eq!(region.text("hostname"), Some(&*a.ip.to_string()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_cookie_spent_at_one_node_is_spent_at_both() {
    let (pair, far) = (Pair::start(Kind::Robust).await, stock(Kind::Robust));
    let mut visitor = traveller(&far).await;
    let transit = visitor.teleport(&pair.grid.address("Docks")).await.unwrap().remove(0);
    let cookie = transit.seed.split('/').nth(4).unwrap();
    let (circuit, avatar) = (last_body(&far, "POST /homeagent"), visitor.avatar());
    for node in [&pair.a, &pair.b] {
        for replay in [
            node.call("QUERYACCESS", &format!("t/{cookie}/agent/{avatar}/{}/", transit.id)).json(&json!({})),
            node.call("POST", &format!("foreignagent/{avatar}/")).json(&circuit),
            node.call("PUT", &format!("t/{cookie}/agent/{avatar}/")).json(&json!({})),
        ] {
            let answer = replay.send().await.text;
            assert!(answer.contains("already been used"), "{answer}");
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_failed_second_hop_is_rescued() {
    let (pair, far) = (Pair::start(Kind::Robust).await, stock(Kind::Robust));
    far.set_fault("Docks", gridward_practice::Fault::FailPut).unwrap();
    let mut resident = traveller(&pair.grid).await;
    let _ = resident.teleport(&pair.departure(&far, "Docks")).await;
    let is_back = async || records(&pair.a).await.contains(&"departure returned".to_owned()).then_some(());
    eventually("the rescue", is_back).await;
    assert_eq!(wearing(&pair.grid, &resident), ["Hat", "Counter HUD"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_login_straight_to_another_grid_is_known_to_be_abroad() {
    let pair = Pair::start(Kind::Robust).await;
    let far = Site::start(Kind::Robust).await;
    let start = format!("uri:Docks@{}&128&128&30", far.grid.url().authority());
    let (resident, options) =
        (pair.grid.add_resident("Test", "Early"), Options { start, ..Options::default() });
    // The far grid's question reaches the one while the login is passing through the other.
    pair.only(&pair.b);
    let mut resident =
        Traveller::login_with(&pair.a.url("").parse().unwrap(), &resident, options).await.unwrap();
    assert_eq!(route(&resident.teleport_home().await.unwrap()), ["Transit", "Plaza"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_grids_arrivals_are_counted_across_nodes() {
    let (pair, far) = (Pair::start(Kind::Robust).await, stock(Kind::Robust));
    let Pair { a, b, grid, .. } = &pair;
    a.write("policy.toml", &(a.read("policy.toml") + "[levels.untrusted]\narrivals_per_minute = 1\n"));
    a.logs("reloaded the policy").await;
    b.logs("reloaded the policy").await;
    pair.only(a);
    traveller(&far).await.teleport(&grid.address("Docks")).await.unwrap();
    pair.only(b);
    let refusal = traveller(&far).await.teleport(&grid.address("Docks")).await.unwrap_err().to_string();
    assert!(refusal.contains("Too many visitors"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn an_ogp_agent_is_one_and_the_same_through_either_node() {
    let pair = Pair::start(Kind::Robust).await;
    let (Pair { a, b, grid, .. }, far) =
        (&pair, Site::start_with(Kind::Robust, |grid, _| grid.with_ogp(), |it| it).await);
    grid.add_resident("Test", "Agent");
    let params: [(_, &dyn ToString); 4] =
        [("first", &"Test"), ("last", &"Agent"), ("passwd", &"any"), ("mac", &"x")];
    let login = xmlrpc(&a.url(""), "login_to_simulator", &params).send().await.xmlrpc();
    let proof = Value::from_iter(login.members().map(|(name, _)| (name, login.text(name))));
    let post = async |node: &Node, url: &Value, body: Value| {
        let path = url.as_str().unwrap().trim_start_matches(&grid.url().to_string());
        node.call("POST", path).json(&body).send().await.json()
    };
    let seed = post(a, &json!("ogp/login"), proof.clone()).await["agent_seed_capability"].clone();
    assert_eq!(post(b, &json!("ogp/login"), proof).await["agent_seed_capability"], seed);
    let granted = post(b, &seed, json!({ "capabilities": ["rez_avatar/place"] })).await;
    for (node, grid, region) in [(b, grid, "Docks"), (a, &far.grid, "Plaza"), (b, grid, "Plaza")] {
        let wish = json!({ "public_region_seed_capability": format!("{}ogp/region/{region}", grid.url()) });
        let placed = post(node, &granted["capabilities"]["rez_avatar/place"], wish).await;
        assert_eq!(placed["region_name"], region, "{placed}");
    }
}

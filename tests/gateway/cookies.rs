//! Cookies, used by hand.

use std::time::{Duration, SystemTime};

use gridward_practice::Kind;
use gridward_trust::cookie::{Claims, Keyring};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{Site, http::request, last_body, stock, traveller};

const AVATAR: Uuid = Uuid::from_u128(7);
const HOME: &str = "http://home.test:8002/";

struct Cookie {
    text: String,
    region: String,
}

async fn look_up(site: &Site) -> Cookie {
    let found =
        request("GET", &site.url(&format!("sim/Docks?agent={AVATAR}&home={HOME}"))).send().await.json();
    Cookie {
        text: found["cookie"].as_str().unwrap().into(),
        region: found["trip_id"].as_str().unwrap().into(),
    }
}

/// The refusal's reason, or "yes".
async fn query(site: &Site, cookie: &str, avatar: Uuid, region: &str, home: &str) -> String {
    let body = json!({ "agent_home_uri": home, "position": "<1, 2, 3>", "simulation_service_supported_min": 0.3,
        "simulation_service_supported_max": 0.8, "simulation_service_accepted_min": 0.3, "simulation_service_accepted_max": 0.8 });
    verdict(
        request("QUERYACCESS", &site.url(&format!("t/{cookie}/agent/{avatar}/{region}/")))
            .json(&body)
            .send()
            .await
            .json(),
    )
}

fn verdict(answer: Value) -> String {
    if answer["success"] == true { "yes".into() } else { answer["reason"].as_str().unwrap().into() }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn each_misuse_has_its_own_reason_before_and_after_a_restart() {
    let (mut site, other) = (Site::start(Kind::Robust).await, Site::start(Kind::Robust).await);
    let (Cookie { text, region }, foreign) = (look_up(&site).await, look_up(&other).await);
    let mut altered = text.clone().into_bytes();
    altered[30] = if altered[30] == b'A' { b'B' } else { b'A' };
    let altered = String::from_utf8(altered).unwrap();
    let keys: Keyring =
        std::fs::read_to_string(site.dir.path().join("keys/cookie.key")).unwrap().parse().unwrap();
    let expires = SystemTime::now() - Duration::from_secs(2);
    let expired = keys.issue(&Claims { expires, ..keys.open(&text, site.grid.url()).unwrap() });
    let plaza = site.grid.region("Plaza").unwrap().id.to_string();

    for _ in ["before", "after"] {
        for (cookie, avatar, region, home, expected) in [
            (&text, AVATAR, &region, HOME, "yes"),
            (&altered, AVATAR, &region, HOME, "has been altered"),
            (&expired, AVATAR, &region, HOME, "has expired"),
            (&text, Uuid::max(), &region, HOME, "for another avatar"),
            (&text, AVATAR, &plaza, HOME, "for another region"),
            (&text, AVATAR, &region, "http://elsewhere.test/", "belongs to another grid"),
            (&foreign.text, AVATAR, &foreign.region, HOME, "belongs to another grid"),
        ] {
            let answer = query(&site, cookie, avatar, region, home).await;
            assert!(answer.contains(expected), "expected {expected:?}, got {answer:?}");
        }
        site.restart().await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_spent_cookie_stays_spent_on_every_route_after_a_kill() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut visitor = traveller(&far).await;
    let transit = visitor.teleport(&site.grid.address("Docks")).await.unwrap().remove(0);
    let cookie = transit.seed.split('/').nth(4).unwrap();
    let (circuit, avatar) = (last_body(&far, "POST /homeagent"), visitor.avatar());

    for _ in ["before", "after"] {
        let asked = query(&site, cookie, avatar, &transit.id.to_string(), &far.url().to_string()).await;
        let created =
            request("POST", &site.url(&format!("foreignagent/{avatar}/"))).json(&circuit).send().await;
        let put =
            request("PUT", &site.url(&format!("t/{cookie}/agent/{avatar}/"))).json(&json!({})).send().await;
        for answer in [asked, verdict(created.json()), put.text] {
            assert!(answer.contains("already been used"), "{answer}");
        }
        assert_eq!(put.status, 403);
        site.restart().await;
    }
    assert_eq!(site.recorded("arrival", "arrived").await["id"], transit.id.to_string());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_repeated_creation_gets_the_same_answer_and_another_does_not() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut visitor = traveller(&far).await;
    // A trip elsewhere gives the circuit data with which to play a source that sends no PUT.
    let elsewhere = stock(Kind::Robust);
    visitor.teleport(&elsewhere.address("Docks")).await.unwrap();
    let mut circuit = last_body(&far, "POST /homeagent");
    circuit["gatekeeper_serveruri"] = json!(site.grid.url());
    let url = site.url(&format!("sim/Plaza?agent={}&home={}", visitor.avatar(), far.url()));
    let found = request("GET", &url).send().await.json();
    let (cookie, region) = (found["cookie"].as_str().unwrap(), found["trip_id"].as_str().unwrap());
    assert_eq!(query(&site, cookie, visitor.avatar(), region, &far.url().to_string()).await, "yes");
    circuit["destination_uuid"] = region.into();

    let creations =
        || site.grid.requests().iter().filter(|it| it.call().starts_with("POST /foreignagent")).count();
    let create = async |circuit: &Value| {
        verdict(
            request("POST", &format!("{}homeagent/{}/", far.url(), visitor.avatar()))
                .json(circuit)
                .send()
                .await
                .json(),
        )
    };
    assert_eq!(create(&circuit).await, "yes");
    let before = creations();
    assert_eq!((create(&circuit).await.as_str(), creations()), ("yes", before));
    circuit["caps_path"] = Uuid::max().to_string().into();
    assert!(create(&circuit).await.contains("already been used"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_cookie_survives_a_key_rotation() {
    let site = Site::start(Kind::Robust).await;
    let old = look_up(&site).await;
    assert_eq!(site.reloading("the cookie key", || site.run(&["keys", "rotate-cookies"])).await.0, 0);
    let new = look_up(&site).await;
    assert_ne!(old.text.get(..5), new.text.get(..5), "the key id comes first");
    for Cookie { text, region } in [old, new] {
        assert_eq!(query(&site, &text, AVATAR, &region, HOME).await, "yes");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_departures_cookie_is_no_use_to_its_viewer() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    let transit = resident.teleport(&site.departure(&far, "Plaza")).await.unwrap().remove(0);
    let (path, _) = transit.seed.split_once("CAPS/").unwrap();
    let put = request("PUT", &format!("{path}agent/{}/", resident.avatar())).json(&json!({})).send().await;
    assert_eq!((put.status, put.text.trim()), (403, "Only this grid's own simulators may make this call."));
}

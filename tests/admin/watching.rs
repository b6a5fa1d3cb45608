//! Metrics, readiness and the webhook.

use std::convert::Infallible;

use http_body_util::{BodyExt, Empty};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use ring::hmac;
use tokio::{net::TcpListener, sync::mpsc};

use super::*;

#[tokio::test]
async fn metrics_count_trips_findings_and_refusals_and_name_no_grid() {
    let site = Site::start(Kind::Robust).await;
    assert!(get(&site, "metrics").await.text.contains(r#"gridward_vettings_total{verdict="suspicious"} 0"#));
    let (far, _traveller, trip) = tampered_trip(&site).await;
    site.trust(&support::named("far", &far, "blocked")).await;
    support::traveller(&far).await.teleport(&site.grid.address("Docks")).await.unwrap_err();
    site.settled().await;
    let metrics = get(&site, "metrics").await.text;
    for line in [
        r#"gridward_trips_total{direction="departure",outcome="arrived"} 1"#,
        r#"gridward_trips_total{direction="homecoming",outcome="arrived"} 1"#,
        r#"gridward_vettings_total{verdict="suspicious"} 1"#,
        r#"gridward_refusals_total{code="policy"} 1"#,
        "gridward_objects_held_total 1",
        "gridward_trips_under_way 0",
        "gridward_policy_in_force 1",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    assert!(!metrics.contains(far.url().host()));
    assert!(site.log().contains(&format!("trip={}", trip["id"].as_str().unwrap())));
}

#[tokio::test]
async fn the_overview_names_a_call_that_has_no_route() {
    let site = Site::start(Kind::Robust).await;
    support::http::request("GET", &site.url("wifi")).send().await;
    assert!(get(&site, "").await.text.contains("Refused /wifi (1)"));
}

#[tokio::test]
async fn a_gateway_whose_grid_does_not_answer_is_healthy_but_not_ready() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let upstream = format!("upstream = \"http://{}/\"\n# ", silent.local_addr().unwrap());
    let site =
        Site::start_with(Kind::Robust, |grid, _| grid, |config| config.replace("upstream = ", &upstream))
            .await;
    let (health, ready, overview) = tokio::join!(get(&site, "health"), get(&site, "ready"), get(&site, ""));
    assert_eq!((health.status, ready.status, &ready.json()["error"]), (200, 503, &"grid-down".into()));
    assert!(overview.text.contains("The grid behind this gateway did not answer in time."), "{overview:?}");
}

#[tokio::test]
async fn the_webhook_hears_of_tampering_and_repeated_refusals_even_after_a_failure() {
    let (url, mut alerts) = receiver().await;
    let webhook = format!("\n[webhook]\nurl = \"{url}\"\nsecret = \"hush\"\nrefusals = 2\n");
    let site = Site::start_with(Kind::Robust, |grid, _| grid, |config| config + &webhook).await;
    let mut next = async || {
        let (signature, body) = support::eventually("an alert", async || alerts.try_recv().ok()).await;
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"hush"), &body);
        assert_eq!(signature, format!("sha256={}", hex::encode(tag)));
        serde_json::from_slice::<Value>(&body).unwrap()
    };
    let (far, _traveller, trip) = tampered_trip(&site).await;
    let alert = next().await;
    assert_eq!((&alert["event"], &alert["detail"]["trip"]), (&"suspicious".into(), &trip["id"]));
    assert_eq!(alert["detail"]["findings"][0]["after"], "Free Gift");
    for _ in REFUSALS {
        assert_eq!(next().await, alert);
    }

    site.trust(&support::named("far", &far, "blocked")).await;
    for _ in 0..2 {
        support::traveller(&far).await.teleport(&site.grid.address("Docks")).await.unwrap_err();
    }
    let alert = next().await;
    assert_eq!((&alert["event"], &alert["grid"]), (&"refusals".into(), &far.url().to_string().into()));
}

#[tokio::test]
async fn a_webhooks_certificate_is_checked_although_those_of_grids_are_not() {
    let receiver = Site::start(Kind::Robust).await;
    let webhook = format!("[webhook]\nurl = \"https://{}/hook\"\n", receiver.grid.url().authority());
    let configure = |config| format!("accept_any_certificate = true\n{config}{webhook}");
    let site = Site::start_with(Kind::Robust, |grid, _| grid, configure).await;
    tampered_trip(&site).await;
    let lost = async || site.log().lines().find(|line| line.contains("an alert is lost")).map(str::to_owned);
    assert!(support::eventually("the last attempt", lost).await.contains("failed the TLS handshake"));
}

/// More than an alert has attempts. Being put off must not count as one.
const REFUSALS: [u16; 4] = [429, 429, 429, 500];

/// A server that hands over each signature and body, and answers the first few with [`REFUSALS`].
async fn receiver() -> (String, mpsc::UnboundedReceiver<(String, Bytes)>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, (heard, alerts)) =
        (format!("http://{}/hook?key=1", listener.local_addr().unwrap()), mpsc::unbounded_channel());
    tokio::spawn(async move {
        for status in REFUSALS.into_iter().chain(std::iter::repeat(204)) {
            let answer = service_fn(|request: http::Request<Incoming>| async {
                assert_eq!(request.uri(), "/hook?key=1");
                let signature = request.headers()["gridward-signature"].to_str().unwrap().to_owned();
                heard.send((signature, request.into_body().collect().await.unwrap().to_bytes())).unwrap();
                Ok::<_, Infallible>(
                    http::Response::builder().status(status).body(Empty::<Bytes>::new()).unwrap(),
                )
            });
            let stream = TokioIo::new(listener.accept().await.unwrap().0);
            http1::Builder::new().keep_alive(false).serve_connection(stream, answer).await.unwrap();
        }
    });
    (url, alerts)
}

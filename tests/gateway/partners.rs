//! TLS on the public port: the operator's certificate, and partners known by key.

use std::{fs, sync::Arc};

use gridward_certs::{Identity, Pin, partner_client, stranger_client};
use gridward_practice::{Error, Kind};
use serde_json::json;
use uuid::Uuid;

use crate::support::{
    Site,
    http::{connect, request},
    last_body, named, stock, traveller,
};

/// The key that `site` shows to a stranger.
async fn shown_key(site: &Site) -> Pin {
    let connector = tokio_rustls::TlsConnector::from(Arc::new(stranger_client(false).unwrap()));
    let stream = connect(site.grid.url(), [127, 0, 0, 1].into()).await;
    let stream = connector.connect("grid.test".try_into().unwrap(), stream).await.unwrap();
    Pin::of_certificate(&stream.get_ref().1.peer_certificates().unwrap()[0]).unwrap()
}

fn calling(caller: &Site, callee: &Site) -> rustls::ClientConfig {
    let key = fs::read_to_string(caller.dir.path().join("keys/identity.key")).unwrap();
    partner_client(
        &Identity::from_pem(&key).unwrap().certificate("x").unwrap(),
        vec![callee.key().parse().unwrap()],
    )
    .unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_operators_certificate_serves_strangers_and_is_reloaded() {
    let folder = tempfile::tempdir().unwrap();
    let (chain, key) = (folder.path().join("chain.pem"), folder.path().join("key.pem"));
    let renew = || {
        let issued = rcgen::generate_simple_self_signed(["grid.test".into()]).unwrap();
        fs::write(&chain, issued.cert.pem().replace('\n', "\r\n")).unwrap();
        fs::write(&key, issued.signing_key.serialize_pem()).unwrap();
        Pin::of_certificate(issued.cert.der()).unwrap()
    };
    let first = renew();
    let tls = format!("[tls]\ncertificate = {chain:?}\nkey = {key:?}\n");
    let site = Site::start_with(Kind::Robust, |grid, _| grid, |config| config + &tls).await;
    assert_eq!(shown_key(&site).await, first);
    let info = || request("GET", &site.url("get_grid_info"));
    assert_eq!(info().tls(stranger_client(false).unwrap()).send().await.text, info().send().await.text);
    assert_eq!(
        info().tls(calling(&site, &site)).send().await.status,
        200,
        "partners still see the identity key"
    );

    let second = site.reloading("the certificate", renew).await;
    assert_eq!(shown_key(&site).await, second);
    fs::write(&key, "half a key").unwrap();
    crate::support::eventually("a complaint", async || {
        site.log().contains("keeping the certificate").then_some(())
    })
    .await;
    assert_eq!(shown_key(&site).await, second);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_partner_is_looked_up_by_rest_and_an_impostor_is_not_believed() {
    let (home, far) = (Site::start(Kind::Robust).await, Site::start(Kind::Robust).await);
    let address = far.grid.address("Docks");
    assert_eq!(home.run(&["lookup", &address]).1["via"], "xmlrpc");
    home.pair(&far).await;
    let (status, found) = home.run(&["lookup", &address]);
    assert_eq!((status, &found["via"], &found["x"]), (0, &json!("rest"), &json!(512_000)));

    home.trust(&far.as_partner().replace(&far.key(), &home.key())).await;
    let Err(Error::TeleportFailed(reason)) =
        traveller(&home.grid).await.teleport(&home.departure(&far.grid, "Docks")).await
    else {
        panic!("the trip was not refused");
    };
    assert!(reason.contains(&format!("it showed the key {}", far.key())), "{reason}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_partners_cookie_works_only_over_that_partners_connection() {
    let (home, far) = (Site::start(Kind::Robust).await, Site::start(Kind::Robust).await);
    home.pair(&far).await;
    let avatar = Uuid::max();
    let found = request("GET", &far.url(&format!("sim/Docks?agent={avatar}")))
        .tls(calling(&home, &far))
        .send()
        .await
        .json();
    let url = format!(
        "{}agent/{avatar}/{}/",
        found["server_uri"].as_str().unwrap(),
        found["trip_id"].as_str().unwrap()
    );
    let query = || request("QUERYACCESS", &url).json(&json!({ "my_version": "SIMULATION/0.3" }));
    let other_grid = json!("This teleport's cookie belongs to another grid.");

    assert_eq!(query().send().await.json()["reason"], other_grid);
    assert_eq!(query().tls(calling(&far, &far)).send().await.json()["reason"], other_grid);
    assert_ne!(query().tls(calling(&home, &far)).send().await.json()["reason"], other_grid);
    far.trust("").await;
    assert_eq!(query().tls(calling(&home, &far)).send().await.json()["reason"], other_grid, "revoked");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_partner_confirms_only_its_own_avatar_login_and_token() {
    let (home, far) = (Site::start(Kind::Robust).await, Site::start(Kind::Robust).await);
    home.pair(&far).await;
    let mut resident = traveller(&home.grid).await;
    resident.teleport(&home.departure(&far.grid, "Docks")).await.unwrap();
    let token = &last_body(&far.grid, "POST /foreignagent")["service_session_id"];
    let good = json!({ "avatar": resident.avatar(), "session": resident.session(), "token": token });
    let confirm = |body| request("POST", &home.url("federation/confirm")).json(body);

    assert_eq!(confirm(&good).tls(calling(&far, &home)).send().await.status, 200);
    assert_eq!(confirm(&good).send().await.json()["error"], "not-a-partner");
    let other_token = format!("{};{}", far.grid.url(), Uuid::max());
    for (key, value) in
        [("avatar", json!(Uuid::max())), ("session", json!(Uuid::max())), ("token", json!(&other_token))]
    {
        let mut bad = good.clone();
        bad[key] = value;
        let reply = request("POST", &home.url("federation/confirm"))
            .json(&bad)
            .tls(calling(&far, &home))
            .send()
            .await;
        assert_eq!(reply.status, 403, "{key}");
    }

    // A gateway that is no longer a partner here is held to the same facts.
    home.trust("").await;
    assert_eq!(confirm(&good).tls(calling(&far, &home)).send().await.status, 200);
    for (key, value) in [("avatar", json!(Uuid::max())), ("token", json!(other_token))] {
        let mut bad = good.clone();
        bad[key] = value;
        let reply = request("POST", &home.url("federation/confirm")).json(&bad).tls(calling(&far, &home));
        assert_eq!(reply.send().await.status, 403, "{key}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_partners_resident_is_never_admitted_on_the_stock_check_alone() {
    // This grid would pass the stock check, but has no gateway to hold the partner's key.
    let (site, claimed) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust(&format!("{}keys = [\"{}\"]\n", named("claimed", &claimed, "partner"), site.key())).await;
    let trip = traveller(&claimed).await.teleport(&site.grid.address("Docks")).await;
    assert!(
        matches!(&trip, Err(Error::TeleportFailed(reason)) if reason.contains("TLS handshake")),
        "{trip:?}"
    );
    assert!(!site.grid.requests().iter().any(|it| it.call().starts_with("POST /foreignagent")));
}

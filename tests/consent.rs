//! A first-time visitor agrees on a web page.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod support;

use std::fs;

use gridward_practice::{Error, Kind, Traveller};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use support::{BOTH_KINDS, Site, http, stock, traveller};
use uuid::Uuid;

const ASKING: &str = "[levels.untrusted]\nconsent = true\n";

#[tokio::test]
async fn one_click_admits_that_avatar_for_good_and_a_preview_does_not() {
    for kind in BOTH_KINDS {
        let (mut site, far) = (Site::start(kind).await, stock(kind));
        site.trust(ASKING).await;
        let mut visitor = traveller(&far).await;
        let link = link(&site, &mut visitor).await;
        assert!(site.grid.whereabouts(visitor.avatar()).is_none());
        let record = site.recorded("arrival", "refused").await;
        assert_eq!(record["code"], "consent-needed");
        assert!(!(record.to_string() + &site.log()).contains(link.rsplit('/').next().unwrap()));

        for method in ["HEAD", "GET"] {
            assert_eq!(http::request(method, &link).send().await.status, 200);
        }
        self::link(&site, &mut visitor).await;

        site.restart().await;
        assert!(http::request("POST", &link).send().await.text.contains("has agreed"));
        site.restart().await;
        visitor.teleport(&site.grid.address("Docks")).await.unwrap();
        self::link(&site, &mut traveller(&far).await).await;
    }
}

#[tokio::test]
async fn a_link_holds_for_one_avatar_of_one_grid() {
    let (site, far, other) = (Site::start(Kind::Robust).await, stock(Kind::Robust), stock(Kind::Robust));
    site.trust(ASKING).await;
    let mut visitor = traveller(&far).await;
    let link = link(&site, &mut visitor).await;
    let moved = link.replace(&far.url().authority(), &other.url().authority());
    for altered in [&moved, link.get(..link.len() - 4).unwrap(), &site.url("consent/")] {
        let reply = http::request("POST", altered).send().await;
        assert_eq!(reply.status, 404);
        assert!(reply.text.contains("Try the teleport again"));
    }
    self::link(&site, &mut visitor).await;

    http::request("POST", &link).send().await;
    let namesake = other.add_resident_as(visitor.avatar(), "Same", "Id");
    self::link(&site, &mut Traveller::login(other.url(), &namesake).await.unwrap()).await;
}

#[tokio::test]
async fn only_a_visitor_whose_home_vouches_gets_a_link() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust(ASKING).await;
    let avatar = Uuid::new_v4();
    let sighting = site.url(&format!("sim/Docks?agent={avatar}&home={}", far.url()));
    let sighting = http::request("GET", &sighting).send().await.json();
    let circuit = json!({
        "agent_id": avatar, "session_id": Uuid::new_v4(), "circuit_code": "1", "caps_path": "caps",
        "destination_uuid": sighting["trip_id"], "serviceurls": { "HomeURI": far.url() },
        "service_session_id": format!("{};{}", site.grid.url(), Uuid::new_v4()), "client_ip": "127.0.0.1",
    });
    let access = format!("{}agent/{avatar}/{}/", text(&sighting["server_uri"]), text(&sighting["trip_id"]));
    let query = gridward_wire::agent::AccessQuery::new(far.url(), [128.0; 3]).to_json();
    let asked = http::request("QUERYACCESS", &access).body("application/json", query).send().await;
    assert_eq!(asked.json()["success"], true, "{asked:?}");
    let reply =
        http::request("POST", &site.url(&format!("foreignagent/{avatar}/"))).json(&circuit).send().await;
    assert!(text(&reply.json()["reason"]).ends_with("does not know this token."), "{reply:?}");
}

#[tokio::test]
async fn names_and_terms_stay_text() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust(ASKING).await;
    fs::write(site.dir.path().join("consent.txt"), "\u{feff}No <b>griefing</b>.\r\nBe kind.\r\n").unwrap();
    let resident = far.add_resident("<script>alert(1)</script>", "\"><img>\u{202e}");
    let link = link(&site, &mut Traveller::login(far.url(), &resident).await.unwrap()).await;
    let page = http::request("GET", &link).send().await;
    assert!(
        page.text.contains("&lt;script&gt;alert(1)") && page.text.contains("&lt;img&gt;\\u{202e}"),
        "{page:?}"
    );
    assert!(page.text.contains("<blockquote>No &lt;b&gt;griefing"));
    assert!(!page.text.contains("<script") && !page.text.contains("<img"));
    assert!(page.head.contains("default-src 'none'") && page.head.contains("no-referrer"));
}

#[tokio::test]
async fn an_agreement_is_on_record_with_the_hash_and_new_terms_are_asked_again() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust(ASKING).await;
    let (mut visitor, mut hashes) = (traveller(&far).await, Vec::<String>::new());
    for terms in ["Be kind.\n", "Be very kind.\n"] {
        fs::write(site.dir.path().join("consent.txt"), terms).unwrap();
        let link = link(&site, &mut visitor).await;
        for old in &hashes {
            let late = http::request("POST", &format!("{link}?terms={old}")).send().await;
            assert!(late.status == 409 && late.text.contains("Be very kind."), "{late:?}");
        }
        let hash = format!("sha256:{}", hex::encode(digest(&SHA256, terms.as_bytes())));
        assert!(http::request("GET", &link).send().await.text.contains(&format!("action=\"?terms={hash}\"")));
        for _ in 0..2 {
            assert_eq!(http::request("POST", &format!("{link}?terms={hash}")).send().await.status, 200);
        }
        hashes.push(hash);
        visitor.teleport(&site.grid.address("Docks")).await.unwrap();
        visitor.teleport_home().await.unwrap();
    }
    let log = support::command(site.dir.path(), &["audit", "export", "--log"]).output().unwrap().stdout;
    let entries = serde_json::Deserializer::from_slice(&log)
        .into_iter::<Value>()
        .map(|line| line.unwrap()["entry"].clone());
    let agreements =
        entries.filter(|entry| entry["kind"] == "consent" && entry["avatar"] == json!(visitor.avatar()));
    assert_eq!(Vec::from_iter(agreements.map(|entry| entry["detail"]["terms"].clone())), hashes);
}

#[tokio::test]
async fn terms_that_cannot_be_shown_are_found_by_check_and_shut_out_only_newcomers() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust(ASKING).await;
    let mut regular = traveller(&far).await;
    http::request("POST", &link(&site, &mut regular).await).send().await;
    assert_eq!(site.run(&["check"]).0, 0);

    fs::write(site.dir.path().join("consent.txt"), b"Gr\xfc\xdfe").unwrap();
    let (status, report) = site.run(&["check"]);
    assert!(status == 1 && text(&report["problems"][0]).contains("consent.txt is not UTF-8"), "{report}");
    assert_eq!(
        http::request("POST", &link(&site, &mut traveller(&far).await).await).send().await.status,
        503
    );
    regular.teleport(&site.grid.address("Docks")).await.unwrap();
}

#[tokio::test]
async fn a_link_whose_key_is_gone_says_so() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust(ASKING).await;
    let link = link(&site, &mut traveller(&far).await).await;
    for _ in 0..3 {
        site.run(&["keys", "rotate-cookies"]);
    }
    site.restart().await;
    assert!(http::request("GET", &link).send().await.text.contains("has changed its keys"));
}

/// The link in the refusal that `visitor` must get.
async fn link(site: &Site, visitor: &mut Traveller) -> String {
    match visitor.teleport(&site.grid.address("Docks")).await {
        Err(Error::TeleportFailed(reason)) if reason.contains("agree to its terms") => {
            reason.rsplit(' ').next().unwrap().to_owned()
        }
        other => panic!("not asked for consent: {other:?}"),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

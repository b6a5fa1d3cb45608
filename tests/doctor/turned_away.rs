//! Residents to whom a stock grid says "Unable to verify identity".

use gridward_practice::{Builder, Error, Grid, Kind};
use gridward_wire::GridUrl;
use serde_json::{Value, json};

use crate::{
    configure,
    meddler::{Port, Seen, answer},
    support::{BOTH_KINDS, Site, address, http, stock, traveller},
};

#[tokio::test(flavor = "multi_thread")]
async fn a_grid_that_is_called_by_an_old_name_gives_its_new_one() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        let old = Port::new().before(far.url(), |_| None).authority();
        let search = site.run(&["link", &format!("{old}:Docks")]).1["search"].as_str().unwrap().to_owned();
        let cause = format!("you went to {old}, but that grid calls itself {}", far.url().authority());
        assert!(reason(&site, &search).await.contains(&cause));
        assert!(site.recorded("departure", "refused").await["reason"].as_str().unwrap().contains(&cause));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cause_follows_from_what_our_grid_was_asked() {
    let mut site = Site::start(Kind::Robust).await;
    for (asks, cause) in [
        (Asks::Nothing, "never asked your home grid. It cannot reach"),
        (Asks::Rightly, "which confirmed you"),
        (Asks::Wrongly, "a token that it did not issue"),
    ] {
        let far = refusing(site.grid.url(), asks);
        // By its plain address first, which no link leads through transit yet.
        for search in [far.address("Docks"), site.departure(&far, "Docks")] {
            let reason = reason(&site, &search).await;
            assert!(reason.contains("Unable to verify identity: ") && reason.contains(cause), "{reason}");
        }
    }
    let failing =
        Port::new().before(&site.inner, |seen| seen.body.contains("verify_agent").then(|| answer(500, "")));
    configure(&site, |text| text.replace(&site.inner.to_string(), &failing.to_string()));
    site.restart().await;
    let far = refusing(site.grid.url(), Asks::Rightly);
    assert!(reason(&site, &site.departure(&far, "Docks")).await.contains("which did not answer"));
}

#[derive(Clone, Copy, PartialEq)]
enum Asks {
    Nothing,
    Rightly,
    Wrongly,
}

/// A grid that refuses every visitor in stock's words, having first asked their `home` or not.
fn refusing(home: &GridUrl, asks: Asks) -> Grid {
    let (port, builder) = (Port::new(), Builder::on(Kind::Robust, address()).unwrap());
    let (url, inner, home) = (port.url.clone(), builder.inner_url().clone(), home.to_string());
    port.serve(move |seen: Seen| {
        let (inner, home) = (inner.clone(), home.clone());
        async move {
            if !seen.path.starts_with("/foreignagent") {
                return seen.pass(&inner).await;
            }
            let circuit: Value = serde_json::from_str(&seen.body).unwrap();
            let [session, token] =
                ["session_id", "service_session_id"].map(|key| circuit[key].as_str().unwrap());
            let token = if asks == Asks::Wrongly { "another" } else { token };
            if asks != Asks::Nothing {
                let call = http::xmlrpc(&home, "verify_agent", &[("sessionID", &session), ("token", &token)]);
                call.send().await;
            }
            answer(200, json!({ "success": false, "reason": "Unable to verify identity" }).to_string())
        }
    });
    builder.public_url(url).region(("Docks", 2000, 2000)).start().unwrap()
}

async fn reason(site: &Site, search: &str) -> String {
    match traveller(&site.grid).await.teleport(search).await {
        Err(Error::TeleportFailed(reason)) => reason,
        other => panic!("not a refusal: {other:?}"),
    }
}

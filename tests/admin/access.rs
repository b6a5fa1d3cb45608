//! Who gets in, and to what.

use std::fs;

use serde_json::json;

use super::*;

const PAGES: [&str; 8] = ["", "live", "quarantine", "trips", "trips.csv", "trust", "log", "no-such-page"];

async fn sign_in(site: &Site, token: &str) -> String {
    let reply = request("GET", &site.admin_url(&format!("signin?token={token}"))).send().await;
    assert_eq!((reply.status, between(&reply.head, "location: ", "\r")), (303, "/"));
    assert!(reply.head.contains("; HttpOnly; SameSite=Lax") && !reply.head.contains(token), "{}", reply.head);
    between(&reply.head, "set-cookie: ", ";").to_owned()
}

fn block(request: Request) -> Request {
    request.body("application/x-www-form-urlencoded", "who=spam.example&level=blocked")
}

#[tokio::test]
async fn without_a_token_there_is_only_health() {
    let site = Site::start(Kind::Robust).await;
    for path in PAGES.iter().chain(&["api/trips", "api/status", "api/openapi.json", "metrics"]) {
        let url = site.admin_url(path);
        for asked in [request("GET", &url), request("GET", &url).header("Authorization", "Bearer wrong")] {
            let reply = asked.send().await;
            assert!(
                reply.status == 401 && reply.head.contains("www-authenticate: Bearer"),
                "{path}: {reply:?}"
            );
        }
    }
    assert_eq!(block(request("POST", &site.admin_url("trust/change"))).send().await.status, 401);
    for path in ["health", "ready"] {
        assert_eq!(request("GET", &site.admin_url(path)).send().await.text, "ok\n");
    }
    let wrong = request("GET", &site.admin_url("signin?token=wrong")).send().await;
    assert!(wrong.status == 303 && !wrong.head.contains("set-cookie"), "{wrong:?}");
}

#[tokio::test]
async fn a_wrong_token_is_called_wrong_and_counted_however_it_is_shown() {
    let site = Site::start(Kind::Robust).await;
    let link = request("GET", &site.admin_url("signin?token=stale")).send().await;
    let next = between(&link.head, "location: /", "\r");
    let page = request("GET", &site.admin_url(next)).send().await.text;
    assert!(page.contains("token is not one of this gateway") && !next.contains("stale"), "{page}");
    request("GET", &site.admin_url("api/trips")).header("Authorization", "Bearer stale").send().await;
    let metrics = get(&site, "metrics").await.text;
    assert!(metrics.contains("gridward_refusals_total{code=\"admin-token\"} 2\n"), "{metrics}");
}

#[tokio::test]
async fn a_session_ends_at_sign_out_or_when_its_token_is_replaced() {
    let site = Site::start(Kind::Robust).await;
    let status = async |method, path, cookie: &str| {
        request(method, &site.admin_url(path))
            .header("Cookie", &format!("other=é; {cookie}"))
            .send()
            .await
            .status
    };
    let (first, second) =
        (sign_in(&site, &site.admin_token()).await, sign_in(&site, &site.admin_token()).await);
    assert_eq!([status("GET", "trips", &first).await, status("POST", "signout", &first).await], [200, 303]);
    assert_eq!([status("GET", "trips", &first).await, status("GET", "trips", &second).await], [401, 200]);

    fs::write(site.dir.path().join("keys/admin.token"), "\u{feff}a-new-token-as-notepad-saves-it\r\n")
        .unwrap();
    assert_eq!(status("GET", "trips", &second).await, 401);
    sign_in(&site, "a-new-token-as-notepad-saves-it").await;
}

#[tokio::test]
async fn no_session_outlives_a_second_sign_in_or_a_token_that_was_changed_back() {
    let site = Site::start(Kind::Robust).await;
    let (token, file) = (site.admin_token(), site.dir.path().join("keys/admin.token"));
    let with = |method, path: &str, cookie: &str| {
        request(method, &site.admin_url(path)).header("Cookie", cookie).send()
    };
    let first = sign_in(&site, &token).await;
    let again = with("GET", &format!("signin?token={token}"), &first).await;
    let second = between(&again.head, "set-cookie: ", ";");
    for _ in 0..2 {
        with("POST", "signout", second).await;
    }
    assert_eq!([with("GET", "", &first).await.status, with("GET", "", second).await.status], [401; 2]);
    assert_eq!(get(&site, "log").await.text.matches(">sign out<").count(), 1);

    let third = sign_in(&site, &token).await;
    for text in ["another-token-for-a-while", &token] {
        fs::write(&file, text).unwrap();
    }
    assert_eq!(with("GET", "", &third).await.status, 401);
}

#[tokio::test]
async fn an_ended_session_says_that_nothing_was_done_and_signing_in_leads_back() {
    let mut site = Site::start(Kind::Robust).await;
    let (cookie, before) = (sign_in(&site, &site.admin_token()).await, policy(&site));
    site.restart().await;
    let preview = "trust/change?who=spam.example";
    let post =
        block(request("POST", &site.admin_url("trust/change"))).header("Referer", &site.admin_url(preview));
    for (asked, words) in [
        (post, "Your session has ended, so nothing was done."),
        (request("GET", &site.admin_url(preview)), "Your session has ended."),
    ] {
        let page = asked.header("Cookie", &cookie).send().await.text;
        assert!(page.contains(words), "{page}");
        let next = between(&page, "name=\"next\" value=\"", "\"");
        let entered = submit(&site, "signin", &[("token", &site.admin_token()), ("next", next)]).await;
        assert_eq!(between(&entered.head, "location: /", "\r"), preview);
    }
    assert_eq!(policy(&site), before);
}

#[tokio::test]
async fn an_auditor_reads_everything_and_changes_nothing() {
    let site = Site::start(Kind::Robust).await;
    let (_far, traveller, trip) = tampered_trip(&site).await;
    let (before, avatar) = (policy(&site), traveller.avatar());
    let token = fs::read_to_string(site.dir.path().join("keys/auditor.token")).unwrap();
    let auditor = |method, path: &str| {
        request(method, &site.admin_url(path)).header("Authorization", &format!("Bearer {}", token.trim()))
    };
    let page = auditor("GET", &format!("trips/{}", trip["id"].as_str().unwrap())).send().await;
    assert!(page.text.contains("Free Gift") && !page.text.contains("Block grid"), "{page:?}");
    assert_eq!(auditor("GET", "api/trips").send().await.json()["trips"][0]["id"], trip["id"]);

    let (erase, api_erase) = (format!("avatars/{avatar}/erase"), format!("api/avatars/{avatar}/erase"));
    for path in [
        "trust/change",
        "trust/undo",
        "trust/import",
        "trust/partners/invite",
        "trust/partners/accept",
        "doctor",
        &format!("avatars/{avatar}/kick"),
        "quarantine/1/release",
        "quarantine/1/dismiss",
        &erase,
    ] {
        assert_eq!(block(auditor("POST", path)).send().await.status, 403, "{path}");
    }
    for path in [
        "api/policy/edit",
        "api/policy/undo",
        "api/quarantine/1/release",
        "api/quarantine/1/dismiss",
        &api_erase,
    ] {
        let reply = auditor("POST", path).json(&json!({ "who": "default", "level": "blocked" })).send().await;
        assert_eq!(reply.status, 403, "{path}");
    }
    assert_eq!((policy(&site), site.trips().len()), (before, 2));
}

#[tokio::test]
async fn another_site_cannot_use_a_signed_in_browser() {
    let site = Site::start(Kind::Robust).await;
    let (cookie, before) = (sign_in(&site, &site.admin_token()).await, policy(&site));
    let post = |name, value: &str| {
        block(request("POST", &site.admin_url("trust/change")))
            .header("Cookie", &cookie)
            .header(name, value)
            .send()
    };
    for (name, value) in [
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
        ("Origin", "http://other.example"),
        ("Origin", &format!("http://{}:8002", site.ip)),
        ("Origin", "null"),
    ] {
        assert_eq!(post(name, value).await.status, 403, "{name}: {value}");
    }
    assert_eq!(policy(&site), before);
    assert_eq!(post("Origin", &format!("http://{}:8007", site.ip)).await.status, 303);
    assert_ne!(policy(&site), before);
}

#[tokio::test]
async fn a_strangers_name_for_this_machine_is_refused() {
    let site = Site::start(Kind::Robust).await;
    for (host, status) in [
        ("rebound.example:8007", 403),
        ("localhost.rebound.example", 403),
        ("localhost:9", 200),
        ("[::1]:9", 200),
    ] {
        for path in ["api/trips", "signin"] {
            assert_eq!(admin(&site, "GET", path).header("Host", host).send().await.status, status, "{host}");
        }
    }
}

#[tokio::test]
async fn every_answer_carries_the_strict_policy() {
    let site = Site::start(Kind::Robust).await;
    for path in PAGES {
        let head = get(&site, path).await.head;
        let policy = between(&head, "content-security-policy: ", "\r");
        assert!(
            policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"),
            "{path}"
        );
        assert!(!policy.contains("unsafe") && head.contains("cache-control: no-store"), "{path}");
    }
}

//! Invites, key rotation, revocation and followed lists, between real gateways.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod support;

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, SystemTime},
};

use gridward_certs::Identity;
use gridward_practice::Kind;
use gridward_trust::{
    lists,
    policy::{Policy, TEMPLATE},
};
use serde_json::{Value, json};
use support::{Site, eventually, gridward, http, route, traveller};
use tempfile::TempDir;

#[tokio::test(flavor = "multi_thread")]
async fn a_code_makes_partners_of_both_and_one_undo_takes_it_back() {
    let (alpha, beta) = tokio::join!(Site::start(Kind::Robust), Site::start(Kind::Standalone));
    link(&alpha, &beta).await;
    for (site, other) in [(&alpha, &beta), (&beta, &alpha)] {
        let entry = entry(site, other);
        assert_eq!((&entry["in"], &entry["out"]), (&json!("partner"), &json!("partner")));
        assert_eq!(entry["keys"], json!([other.key()]));
        assert_eq!(entry["aliases"], json!([]));
    }
    let mut resident = traveller(&alpha.grid).await;
    let hops = resident.teleport(&beta.grid.address("Plaza")).await.unwrap();
    assert_eq!(route(&hops), ["Transit", "Plaza"]);
    assert!(beta.grid.whereabouts(resident.avatar()).is_some());

    for site in [&alpha, &beta] {
        assert_eq!(site.run(&["trust", "undo"]).0, 0);
        assert_eq!(policy(site), TEMPLATE);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_code_works_as_it_is_pasted() {
    let (alpha, beta) = two().await;
    let pieces = || {
        let code = invite(&alpha, &[]);
        Vec::from_iter(code.as_bytes().chunks(25).map(|piece| String::from_utf8(piece.into()).unwrap()))
    };
    assert_eq!(beta.run(&["trust", "accept", &pieces().join(" \r\n")]).0, 0);
    let words = pieces();
    assert_eq!(
        beta.run(&Vec::from_iter(["trust", "accept"].into_iter().chain(words.iter().map(|w| &**w)))).0,
        0
    );

    let mut accept = Command::new(env!("CARGO_BIN_EXE_gridward"));
    accept.args(["trust", "accept", "--dir"]).arg(beta.dir.path());
    let mut child = accept.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut terminal = child.stdin.take().unwrap();
    writeln!(terminal, "{}", pieces().join("\n> ")).unwrap();
    assert!(child.wait().unwrap().success());

    let (status, said) = beta.run(&["trust", "accept", &pieces()[..3].concat()]);
    assert_eq!((status, &said["error"]), (2, &json!("the code is cut short or mistyped; paste all of it")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_code_is_good_once_and_for_a_while() {
    let ((mut alpha, beta), gamma) = tokio::join!(two(), Site::start(Kind::Standalone));
    let code = invite(&alpha, &[]);
    assert!(refused(&alpha, &alpha, &code).contains("cannot be its own partner"));
    alpha.restart().await;
    let outcomes = std::thread::scope(|scope| {
        let dirs = [beta.dir.path(), gamma.dir.path()];
        let racers = dirs.map(|dir| scope.spawn(|| gridward(dir, &["trust", "accept", &code]).0));
        racers.map(|racer| racer.join().unwrap())
    });
    assert!(matches!(outcomes, [0, 1] | [1, 0]), "{outcomes:?}");
    assert!(refused(&beta, &alpha, &code).contains("has been used or has expired"));

    let code = invite(&alpha, &["--minutes", "1"]);
    let mut files = fs::read_dir(alpha.dir.path().join("keys")).unwrap().map(|entry| entry.unwrap().path());
    let path = files.find(|path| path.extension().unwrap() == "invite").unwrap();
    let mut stored: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    stored["expires"] = json!(stored["expires"].as_i64().unwrap() - 60_000);
    fs::write(path, stored.to_string()).unwrap();
    assert!(refused(&beta, &alpha, &code).contains("has been used or has expired"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_leaves_the_code_good() {
    let (alpha, mut beta) = two().await;
    let code = invite(&alpha, &["friends"]);
    beta.kill();
    let reason = refused(&beta, &alpha, &code);
    assert!(reason.contains("must be serving") && reason.contains("refused the connection"), "{reason}");
    beta.restart().await;
    assert_eq!(beta.run(&["trust", "accept", &code, "--as", "no good"]).0, 2);
    assert_eq!(beta.run(&["trust", "accept", &code, "--as", "hosts"]).1["nickname"], "hosts");
    assert_eq!(entry(&alpha, &beta)["nickname"], "friends");
    assert_eq!(alpha.run(&["trust", "invite", "no good"]).0, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_code_gives_nobody_another_grids_url() {
    let ((alpha, beta), impostor) = tokio::join!(two(), Site::start(Kind::Standalone));
    let claim = |old: &str, new: &str| {
        let path = impostor.dir.path().join("gridward.toml");
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
    };
    let [own, claimed] = [&impostor, &beta].map(|site| format!("public_url = \"{}\"", site.grid.url()));
    claim(&own, &claimed);
    assert!(refused(&impostor, &alpha, &invite(&alpha, &[])).contains("not the pinned one"));
    assert!(refused(&alpha, &impostor, &invite(&impostor, &[])).contains("not the pinned one"));

    claim(&claimed, &own);
    claim("aliases = []", &format!("aliases = [\"{}\"]", beta.grid.url()));
    let mut impostor = impostor;
    impostor.restart().await;
    let (_, paired) = alpha.run(&["trust", "accept", &invite(&impostor, &[])]);
    assert!(paired["notes"][0].as_str().unwrap().contains("is not taken as an alias"), "{paired}");
    assert_eq!(entry(&alpha, &impostor)["aliases"], json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_policy_says_of_a_grid_gives_way_only_to_an_invite_that_names_it() {
    let ((alpha, beta), gamma) = tokio::join!(two(), Site::start(Kind::Standalone));
    let (url, other_key) = (beta.grid.url(), Identity::generate().unwrap().pin());
    let as_beta = format!("[grids.beta]\nurl = \"{url}\"\n");
    let as_gamma = format!("[grids.gamma]\nurl = \"{}\"\nlevel = \"trusted\"\n", gamma.grid.url());
    for (entries, cause) in [
        (format!("{as_gamma}aliases = [\"{url}\"]"), "an alias of another grid"),
        (format!("{as_gamma}keys = [\"{}\"]", beta.key()), "pinned for another URL"),
        (format!("[[rules]]\nhost = \"{}\"\nout = \"blocked\"", beta.ip), "is blocked"),
        (format!("{as_beta}level = \"blocked\""), "is blocked"),
        (format!("{as_beta}level = \"partner\"\nkeys = [\"{other_key}\"]"), "known by another key"),
    ] {
        alpha.trust(&entries).await;
        assert!(refused(&beta, &alpha, &invite(&alpha, &[])).contains(cause), "{entries}");
        assert!(refused(&alpha, &beta, &invite(&beta, &[])).contains(cause), "{entries}");
    }
    let by_url = invite(&alpha, &["--url", &url.to_string()]);
    let by_name = invite(&alpha, &["beta"]);
    for code in [&by_url, &by_name] {
        assert!(refused(&gamma, &alpha, code).contains("for another grid"));
    }
    assert_eq!(beta.run(&["trust", "accept", &by_name]).0, 0);
    assert_eq!(entry(&alpha, &beta)["keys"], json!([beta.key()]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_default_does_not_stop_an_invite_and_nicknames_do_not_clash() {
    let ((alpha, beta), gamma) = tokio::join!(two(), Site::start(Kind::Standalone));
    assert_eq!(alpha.run(&["trust", "set", "default", "blocked"]).0, 0);
    link(&alpha, &beta).await;
    link(&alpha, &gamma).await;
    assert_eq!([&beta, &gamma].map(|site| entry(&alpha, site)["nickname"].clone()), ["partner", "partner-2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partner_follows_a_rotation_and_drops_the_old_key() {
    let (alpha, beta) = two().await;
    link(&alpha, &beta).await;
    let old = identity(alpha.dir.path());
    assert_eq!(alpha.run(&["keys", "rotate"]).0, 0);
    linked(&alpha, &beta).await;
    assert_eq!(entry(&beta, &alpha)["keys"], json!([alpha.key()]));
    assert!(!knows(&beta, &old).await);
    eventually("the new key to be in use", async || (beta.run(&["doctor", "partner"]).0 == 0).then_some(()))
        .await;
    traveller(&alpha.grid).await.teleport(&alpha.departure(&beta.grid, "Docks")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn partners_that_rotated_while_apart_find_each_other_again() {
    let (mut alpha, mut beta) = two().await;
    link(&alpha, &beta).await;
    beta.kill();
    for _ in 0..2 {
        alpha.reloading("the certificate", || alpha.run(&["keys", "rotate"])).await;
    }
    assert_eq!(beta.run(&["keys", "rotate"]).0, 0);
    alpha.restart().await;
    beta.restart().await;
    linked(&alpha, &beta).await;
    assert_eq!(entry(&beta, &alpha)["keys"], json!([alpha.key()]));
    assert_eq!(entry(&alpha, &beta)["keys"], json!([beta.key()]));
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_log_signed_before_a_rotation_still_verifies() {
    let mut site = Site::start(Kind::Standalone).await;
    site.trust("# A change, which is put on record.\n").await;
    assert!(Command::new("kill").arg(site.pid().to_string()).status().unwrap().success());
    assert!(site.ended().await);
    for _ in 0..2 {
        assert_eq!(site.run(&["keys", "rotate"]).0, 0);
    }
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
    fs::remove_file(site.dir.path().join("keys/retired.pins")).unwrap();
    assert_eq!(site.run(&["audit", "verify"]).0, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_of_a_key_cannot_move_the_pin() {
    let (alpha, beta) = two().await;
    link(&alpha, &beta).await;
    let copy = TempDir::new().unwrap();
    fs::create_dir(copy.path().join("keys")).unwrap();
    fs::copy(alpha.dir.path().join("keys/identity.key"), copy.path().join("keys/identity.key")).unwrap();
    assert_eq!(gridward(copy.path(), &["keys", "rotate"]).0, 0);

    let chain = fs::read(copy.path().join("keys/succession.json")).unwrap();
    let reply =
        http::request("POST", &beta.url("federation/keys")).body("application/json", chain).send().await;
    assert!(reply.text.contains("not the pinned one"), "{reply:?}");
    assert_eq!(entry(&beta, &alpha)["keys"], json!([alpha.key()]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoked_partner_is_out_at_once_and_cannot_rotate_back_in() {
    for revoke in [&["trust", "remove", "partner"][..], &["trust", "set", "partner", "blocked"]] {
        let (alpha, beta) = two().await;
        link(&alpha, &beta).await;
        assert_eq!(get(&alpha, &identity(beta.dir.path()), "list").await.status, 200);
        alpha.reloading("the policy", || alpha.run(revoke)).await;
        assert_eq!(get(&alpha, &identity(beta.dir.path()), "list").await.json()["error"], "not-a-partner");

        beta.reloading("the certificate", || beta.run(&["keys", "rotate"])).await;
        let chain = http::request("GET", &beta.url("federation/keys")).send().await.json();
        let reply = http::request("POST", &alpha.url("federation/keys")).json(&chain).send().await;
        assert_eq!(reply.json(), json!({ "followed": false }));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn travel_goes_on_both_ways_when_one_side_ends_the_partnership() {
    for end in [&["trust", "remove", "partner"][..], &["trust", "set", "partner", "untrusted"]] {
        let (alpha, beta) = two().await;
        link(&alpha, &beta).await;
        alpha.reloading("the policy", || alpha.run(end)).await;
        for (home, far) in [(&alpha, &beta), (&beta, &alpha)] {
            let mut resident = support::traveller(&home.grid).await;
            resident.teleport(&home.departure(&far.grid, "Docks")).await.unwrap();
            assert!(far.grid.whereabouts(resident.avatar()).is_some());
            resident.teleport_home().await.unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn naming_a_grid_that_is_blocked_by_url_makes_it_a_partner() {
    let (alpha, beta) = two().await;
    set(&beta, &[&alpha.grid.url().to_string(), "blocked"]).await;
    let code = invite(&alpha, &[]);
    assert!(refused(&beta, &alpha, &code).contains("is blocked"));
    let (status, paired) = beta.run(&["trust", "accept", &code, "--as", "alpha"]);
    assert!(status == 0 && paired["notes"][0].as_str().unwrap().contains("was blocked"), "{paired}");
    assert_eq!(beta.run(&["trust", "explain", "--from", "alpha"]).1["level"], "partner");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partner_and_its_list_come_back_when_a_block_ends() {
    let (alpha, beta) = two().await;
    link(&alpha, &beta).await;
    set(&beta, &["spam.test", "blocked", "--publish"]).await;
    set(&alpha, &["partner", "blocked", "--expires", "3s", "--follow"]).await;
    eventually("the list", async || {
        (alpha.run(&["trust", "explain", "--from", "spam.test"]).0 == 1).then_some(())
    })
    .await;
    assert!(knows(&alpha, &identity(beta.dir.path())).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_withdrawn_invite_is_no_longer_listed_or_good() {
    let (alpha, beta) = two().await;
    let code = invite(&alpha, &["friends"]);
    let open = alpha.run(&["trust", "invites"]).1["invites"][0].clone();
    assert_eq!(open["nickname"], "friends");
    assert_eq!(
        alpha.run(&["trust", "invites", "--withdraw", open["id"].as_str().unwrap()]).1["invites"],
        json!([])
    );
    assert!(refused(&beta, &alpha, &code).contains("has been used or has expired"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_is_fetched_when_followed_and_taken_back_when_not() {
    let ((alpha, beta), gamma) = tokio::join!(two(), Site::start(Kind::Standalone));
    link(&alpha, &beta).await;
    link(&beta, &gamma).await;
    set(&gamma, &["*.spam.example", "blocked", "--publish", "--note", "a private note"]).await;
    set(&beta, &["partner-2", "--publish", "--follow"]).await;
    let verdict = |site: &Site| site.run(&["trust", "explain", "--from", "hg.spam.example:8002"]);
    eventually("beta to follow", async || (verdict(&beta).0 == 1).then_some(())).await;

    set(&alpha, &["partner", "--follow", "2"]).await;
    let refusal =
        eventually("alpha to follow", async || Some(verdict(&alpha)).filter(|said| said.0 == 1)).await;
    assert_eq!(refusal.1["chain"], json!(["partner", gamma.grid.url().authority()]));
    let ask = alpha.url(&format!("sim/Docks?agent={}&home=hg.spam.example:8002", uuid::Uuid::new_v4()));
    let status = async || http::request("GET", &ask).send().await.status;
    eventually("the gateway to refuse", async || (status().await == 403).then_some(())).await;
    assert!(!fs::read_to_string(alpha.dir.path().join("lists/partner.json")).unwrap().contains("private"));
    assert_eq!(http::request("GET", &beta.url("federation/list")).send().await.status, 403);

    set(&alpha, &["partner", "--follow", "0"]).await;
    assert_eq!(verdict(&alpha).0, 0);
    eventually("the gateway to admit", async || (status().await == 200).then_some(())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_open_invite_does_not_overrule_a_followed_list() {
    let ((alpha, beta), gamma) = tokio::join!(two(), Site::start(Kind::Standalone));
    let rough = gamma.grid.url().to_string();
    link(&alpha, &beta).await;
    set(&beta, &[&rough, "blocked", "--publish"]).await;
    set(&alpha, &["partner", "--follow"]).await;
    let is_blocked = || alpha.run(&["trust", "explain", "--from", &rough]).0 == 1;
    eventually("alpha to follow", async || is_blocked().then_some(())).await;
    assert!(refused(&gamma, &alpha, &invite(&alpha, &[])).contains("is blocked"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_newer_list_is_never_replaced_by_an_older() {
    let (mut alpha, beta) = two().await;
    link(&alpha, &beta).await;
    let blocking =
        format!("{TEMPLATE}[[rules]]\nhost = \"spam.example\"\nlevel = \"blocked\"\npublish = true");
    let (path, key) = (alpha.dir.path().join("lists/partner.json"), identity(beta.dir.path()));
    let hold = |issued| {
        let policy = Policy::parse(&blocking).unwrap();
        let list =
            lists::publish(&policy, beta.grid.url(), &[], issued, key.public_key(), |text| key.sign(text));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, list.unwrap()).unwrap();
    };
    let is_blocked = |site: &Site| site.run(&["trust", "explain", "--from", "spam.example:8002"]).0 == 1;

    hold(SystemTime::now() + Duration::from_secs(600));
    set(&alpha, &["partner", "--follow"]).await;
    eventually("the fetch", async || alpha.log().contains("older than the one that is held").then_some(()))
        .await;
    assert!(is_blocked(&alpha));

    hold(SystemTime::now() - Duration::from_secs(600));
    alpha.restart().await;
    eventually("the newer list", async || (!is_blocked(&alpha)).then_some(())).await;
}

async fn two() -> (Site, Site) {
    tokio::join!(Site::start(Kind::Standalone), Site::start(Kind::Standalone))
}

fn invite(site: &Site, arguments: &[&str]) -> String {
    site.run(&[&["trust", "invite"], arguments].concat()).1["code"].as_str().unwrap().to_owned()
}

async fn link(inviter: &Site, guest: &Site) {
    let (status, said) = guest.run(&["trust", "accept", &invite(inviter, &[])]);
    assert_eq!(status, 0, "{said}");
    linked(inviter, guest).await;
}

/// Waits until each running gateway takes the other's present key for a partner's.
async fn linked(a: &Site, b: &Site) {
    for (site, other) in [(a, b), (b, a)] {
        let key = identity(other.dir.path());
        eventually("the partnership", async || knows(site, &key).await.then_some(())).await;
    }
}

/// Why `guest` cannot accept. Neither policy may have changed.
fn refused(guest: &Site, inviter: &Site, code: &str) -> String {
    let before = [guest, inviter].map(policy);
    let (status, said) = guest.run(&["trust", "accept", code]);
    assert_eq!((status, [guest, inviter].map(policy)), (1, before), "{said}");
    said["reason"].as_str().unwrap().to_owned()
}

async fn set(site: &Site, arguments: &[&str]) {
    let (status, said) =
        site.reloading("the policy", || site.run(&[&["trust", "set"], arguments].concat())).await;
    assert_eq!(status, 0, "{said}");
}

async fn knows(site: &Site, key: &Identity) -> bool {
    let reply =
        http::request("GET", &site.url("federation/hello")).tls(as_holder(site, key)).try_send().await;
    reply.is_ok_and(|reply| reply.json()["partner"] == true)
}

async fn get(site: &Site, key: &Identity, route: &str) -> http::Reply {
    http::request("GET", &site.url(&format!("federation/{route}"))).tls(as_holder(site, key)).send().await
}

fn as_holder(site: &Site, key: &Identity) -> rustls::ClientConfig {
    let pins = vec![identity(site.dir.path()).pin()];
    gridward_certs::partner_client(&key.certificate("caller.test").unwrap(), pins).unwrap()
}

fn identity(dir: &Path) -> Identity {
    Identity::from_pem(&fs::read_to_string(dir.join("keys/identity.key")).unwrap()).unwrap()
}

fn policy(site: &Site) -> String {
    fs::read_to_string(site.dir.path().join("policy.toml")).unwrap()
}

fn entry(site: &Site, other: &Site) -> Value {
    let grids = site.run(&["trust", "list"]).1["grids"].as_array().unwrap().clone();
    grids.into_iter().find(|grid| grid["url"] == json!(other.grid.url())).unwrap()
}

//! Who a caller is taken to be, behind a balancer and another node.

use gridward_certs::{Identity, partner_client};
use gridward_practice::Kind;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    pair::{Node, Pair},
    support::{
        Site, address, eventually,
        http::{connect, request},
        route, traveller,
    },
    trips::{AVATAR, look_up, query},
};

fn showing(key: &str, server: &str) -> rustls::ClientConfig {
    let [key, server] = [key, server].map(|pem| Identity::from_pem(pem).unwrap());
    partner_client(&key.certificate("x").unwrap(), vec![server.pin()]).unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn only_a_listed_balancer_can_name_the_caller_and_it_must() {
    let pair = Pair::start(Kind::Robust).await;
    let (outsider, direct) = (address(), format!("{}:8002", pair.a.ip).parse().unwrap());
    let hello = async |server, from, header: &str| {
        let (mut stream, mut reply) = (connect(server, from).await, String::new());
        let call = format!("{header}GET /federation/hello HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n");
        stream.write_all(call.as_bytes()).await.unwrap();
        let _ = stream.read_to_string(&mut reply).await;
        reply
    };
    let (header, named) =
        (format!("PROXY TCP4 {0} {0} 1 1\r\n", pair.ip), |ip| format!("\"your_ip\":\"{ip}\""));
    assert!(hello(pair.grid.url(), outsider, "").await.contains(&named(outsider)));
    assert!(hello(&direct, outsider, "").await.contains(&named(outsider)));
    assert!(hello(&direct, pair.balancer, &header).await.contains(&named(pair.ip)));
    assert!(hello(&direct, outsider, &header).await.starts_with("HTTP/1.1 400"));
    assert!(hello(pair.grid.url(), outsider, &header).await.starts_with("HTTP/1.1 400"));
    assert_eq!(hello(&direct, pair.balancer, "").await, "");
    pair.a.logs("a balancer must begin with a PROXY header").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_call_that_is_passed_on_keeps_its_address_and_no_outsider_can_name_another() {
    let pair = Pair::start(Kind::Robust).await;
    let (Pair { a, b, ip, .. }, banned) = (&pair, address());
    assert_eq!(a.run(&["trust", "set", &banned.to_string(), "blocked"]).0, 0);
    eventually("the ban", async || (look_up(a).from(banned).send().await.status == 403).then_some(())).await;
    let (found, claim) = (look_up(a).send().await.json(), format!("public {ip}"));
    assert_eq!(query(b, &found).send().await.json()["success"], true);
    for node in [a, b] {
        let refused = query(node, &found).header("Gridward-Caller", &claim).from(banned).send().await;
        assert_eq!(refused.json()["success"], false);
    }

    let (node_key, identity) = (a.read("keys/node.key"), a.read("keys/identity.key"));
    let call = || {
        request("GET", &format!("http://{}:8008/federation/hello", a.ip)).header("Gridward-Caller", &claim)
    };
    assert_eq!(call().send().await.status, 403);
    assert_eq!(call().tls(showing(&identity, &node_key)).send().await.status, 403);
    assert_eq!(call().tls(showing(&node_key, &node_key)).send().await.json()["your_ip"], json!(ip));

    let word = || request("POST", &format!("http://{}:8008/", a.ip)).tls(showing(&node_key, &node_key));
    for (call, status) in [
        (word().body("application/json", "{\"cut"), 400),
        (word().body("application/json", "[".repeat(1 << 20)), 400),
        (word().header("Content-Length", "3000000"), 413),
        (word().header("Gridward-Caller", "public nowhere"), 400),
        (word().header("Content-Length", "-1"), 400),
    ] {
        assert_eq!(call.send().await.status, status);
    }

    // A call that has been passed on once goes no further.
    let found = look_up(b).send().await.json();
    let url = format!(
        "http://{}:8008/t/{}/agent/{AVATAR}/{AVATAR}/release",
        a.ip,
        found["cookie"].as_str().unwrap()
    );
    b.signal("STOP");
    let reply = request("DELETE", &url).header("Gridward-Caller", &claim).tls(showing(&node_key, &node_key));
    assert!(reply.send().await.text.contains("belongs to no teleport"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_partner_invited_at_one_node_is_known_by_its_key_at_both_even_after_a_rotation() {
    let pair = Pair::start(Kind::Robust).await;
    let (Pair { a, b, .. }, partner) = (&pair, Site::start(Kind::Robust).await);
    let code = a.run(&["trust", "invite"]).1["code"].as_str().unwrap().to_owned();
    let has_invite = || {
        let mut keys = std::fs::read_dir(b.dir.path().join("keys")).unwrap().flatten();
        keys.any(|file| file.file_name().to_string_lossy().ends_with(".invite"))
    };
    eventually("the invite to reach the other node", async || has_invite().then_some(())).await;
    pair.only(b);
    let (status, said) = partner.run(&["trust", "accept", &code]);
    assert_eq!(status, 0, "{said}");
    pair.only(a);
    assert_eq!(partner.run(&["trust", "accept", &code]).0, 1, "a code is good once");

    let key = b.run(&["keys", "rotate"]).1["key"].as_str().unwrap().to_owned();
    eventually("the partner to follow", async || {
        partner.run(&["trust", "list"]).1.to_string().contains(&key).then_some(())
    })
    .await;
    let theirs = std::fs::read_to_string(partner.dir.path().join("keys/identity.key")).unwrap();
    let tls = || showing(&theirs, &b.read("keys/identity.key"));
    let knows = async |node: &Node| {
        let hello = node.call("GET", "federation/hello").tls(tls()).try_send().await.ok()?;
        (hello.json()["partner"] == true).then_some(())
    };
    eventually("the partnership", async || knows(a).await.and(knows(b).await)).await;

    // Its file has the new key a moment before its gateway does.
    eventually("the partner's gateway to know the new key", async || {
        let call = crate::support::http::request("GET", &partner.url("federation/hello"));
        let hello = call.tls(showing(&b.read("keys/identity.key"), &theirs)).try_send().await.ok()?;
        (hello.json()["partner"] == true).then_some(())
    })
    .await;

    // Such a cookie is good only with the partner's key, which the first node must vouch for.
    let found = look_up(a).tls(tls()).send().await.json();
    assert_eq!(query(b, &found).tls(tls()).send().await.json()["success"], true);
    let claim = format!("public {} {}", partner.ip, partner.key());
    let forged = query(b, &found).header("Gridward-Caller", &claim).send().await.json();
    assert_eq!(forged["reason"], "This teleport's cookie belongs to another grid.");

    let mut resident = traveller(&pair.grid).await;
    pair.only_on("public", b);
    let hops = resident.teleport(&pair.departure(&partner.grid, "Plaza")).await.unwrap();
    assert_eq!(route(&hops), ["Transit", "Plaza"]);
    assert_eq!(a.run(&["audit", "verify"]).0, 0);
}

//! Broken requests get a 4xx, and the grid never sees them.

use gridward_practice::Kind;
use gridward_wire::gzip;

use crate::support::{Site, http::request, stock, traveller};

const ID: &str = "22222222-2222-4222-8222-222222222222";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_parsed_route_refuses_every_kind_of_broken_body() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let cookie =
        request("GET", &site.url(&format!("sim/Docks?agent={ID}"))).send().await.json()["cookie"].clone();
    let trip = format!("t/{}/agent/{ID}/{ID}/", cookie.as_str().unwrap());
    let routes = [
        ("POST", site.url(""), "text/xml"),
        ("POST", site.url(""), "application/llsd+xml"),
        ("POST", site.url(""), "application/json-rpc"),
        ("POST", site.url(&format!("homeagent/{ID}/")), "application/json"),
        ("POST", site.url(&format!("foreignagent/{ID}/")), "application/json"),
        ("QUERYACCESS", site.url(&trip), "application/json"),
        ("POST", site.url("federation/confirm"), "application/json"),
        ("POST", site.departures_url(), "text/xml"),
        ("POST", format!("{}foreignagent/{ID}/", site.departures_url()), "application/json"),
    ];
    let plain: [Vec<u8>; 8] = [
        Vec::new(),
        b"{\"agent_id\":\"2222".into(),
        b"<methodCall><methodName>get_region</methodName><params><par".into(),
        [b"{\"a\":".as_slice(), &[b'['; 15_000]].concat(),
        b"<llsd><array>".repeat(1000),
        b"{\"position\":[],\"position\":1}".into(),
        b"[\"wrong\"]".into(),
        vec![0xff; 100],
    ];
    let bomb = gzip::deflate(&vec![b' '; 4 << 20]);
    let before = site.grid.requests().len();
    for (method, url, content_type) in &routes {
        let bodies = plain.iter().map(|body| request(method, url).body(content_type, body.clone()));
        let zipped = [&bomb[..], &bomb[..100], b"not gzip"]
            .map(|body| request(method, url).header("X-Content-Encoding", "gzip").body(content_type, body));
        // Refused on its word: the body never comes.
        let oversized =
            request(method, url).header("Content-Type", content_type).header("Content-Length", "2000000000");
        for (number, broken) in bodies.chain(zipped).chain([oversized]).enumerate() {
            let reply = broken.from(site.ip).send().await;
            assert!(matches!(reply.status, 400 | 413), "{method} {url} {content_type} #{number}: {reply:?}");
        }
    }
    for (method, params) in [
        ("get_region", "region_uuid"),
        ("get_home_region", "userID"),
        ("logout_agent", "userID"),
        ("verify_agent", "sessionID"),
    ] {
        let reply =
            crate::support::http::xmlrpc(&site.url(""), method, &[(params, &"not an id")]).send().await;
        assert_eq!(reply.status, 400, "{method}");
    }
    let twice = request("POST", &site.url("xinventory"))
        .body("text/plain", "METHOD=GETITEM&METHOD=ADDITEM")
        .send()
        .await;
    assert_eq!(twice.status, 400);
    assert_eq!(site.grid.requests().len(), before);

    traveller(&far).await.teleport(&site.grid.address("Docks")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn idle_connections_from_one_address_do_not_keep_a_traveller_out() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut idle = Vec::new();
    for _ in 0..400 {
        idle.push(crate::support::http::connect(site.grid.url(), [127, 0, 0, 9].into()).await);
    }
    traveller(&far).await.teleport(&site.grid.address("Docks")).await.unwrap();
}

//! Broken requests get a 4xx, and the grid never sees them. `cargo bench -- faults` runs the same
//! table at full size, and measures it.

mod damage;
mod range;
mod routes;

use std::time::Instant;

use gridward_practice::Kind;
use gridward_wire::gzip;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use self::{damage::Damage, range::Range, routes::Place};
use crate::support::{
    Site,
    http::{Request, connect, request, xmlrpc},
    traveller,
};

const LISTENERS: [Place; 5] =
    [Place::Public, Place::PublicTls, Place::Departures, Place::Sealed, Place::Admin];
const FILL_BYTES: usize = 128 << 10;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_route_refuses_every_kind_of_broken_body() {
    let range = Range::open().await;
    let mut faults = Vec::new();
    for route in routes::all() {
        for (name, damage) in damage::ALL.iter().filter(|(_, damage)| damage.applies_to(&route)) {
            let (call, _visitor) = range.aim(&route).await;
            let allowed: &[u16] = match damage {
                Damage::DeclaresTooMuch | Damage::ChunksTooMuch => &[413],
                // To the sign-in form, anything is a wrong token.
                _ if route.place == Place::Admin => &[400, 401, 413],
                _ => &[400, 413, 422],
            };
            let fault = misjudged(&range, damage.inflict(call, &route, FILL_BYTES), allowed, true).await;
            faults.extend(fault.map(|fault| format!("{name} to {route}: {fault}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    traveller(&range.far).await.teleport(&range.wired.site.grid.address("Docks")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_listener_refuses_every_kind_of_broken_head() {
    let range = Range::open().await;
    let long = "a".repeat(200 << 10);
    for place in LISTENERS {
        let url = range.listener(place) + "helo";
        let get = || range.call(place, "GET", &url);
        for (name, call) in [
            ("no method", range.call(place, "\x01\x02", &url)),
            ("a space in the method", range.call(place, "GET GET", &url)),
            ("a long method", range.call(place, &long, &url)),
            ("a long header", get().header("Cookie", &long)),
            ("many headers", (0..500).fold(get(), |call, _| call.header("a", "b"))),
            ("a control character", get().header("a", "\0")),
            ("a negative length", get().header("Content-Length", "-1")),
            ("an endless length", get().header("Content-Length", &"9".repeat(30))),
            ("two lengths", get().header("Content-Length", "0").header("Content-Length", "1")),
            ("an unknown coding", get().header("Transfer-Encoding", "gzip")),
        ] {
            assert_eq!(misjudged(&range, call, &[400, 431], false).await, None, "{name} to {place:?}");
        }
        let mut stream = connect(&range.listener(place).parse().unwrap(), [127, 0, 0, 1].into()).await;
        stream.write_all(b"\x16\x03\x01\x00\x08not TLS!").await.unwrap();
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer).await;
        assert!(
            matches!(answer[..], [] | [0x15, ..]),
            "{place:?} answered {answer:?}, which is no TLS alert"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn broken_paths_queries_and_parameters_are_refused() {
    let range = Range::open().await;
    for (place, method, path) in [
        (Place::Public, "GET", "sim/%ff"),
        (Place::Public, "GET", "sim/Docks?agent=7"),
        (Place::Public, "GET", "sim/Docks?home=%00"),
        (Place::Public, "GET", "ogp/region/%ff"),
        (Place::Public, "POST", "ogp/request/%ff"),
        (Place::Public, "POST", "ogp/cap/7"),
        (Place::Public, "GET", "consent/%ff"),
        (Place::Public, "POST", "consent/home.test:8002/AAAA"),
        (Place::Public, "POST", "travel/%ff?always=perhaps"),
        (Place::Public, "GET", "travel?address=%00"),
        (Place::Public, "PUT", "t/AAAA/agent/7/"),
        (Place::Public, "POST", "t/%ff/CE/7"),
        (Place::Operator, "GET", "api/trips?limit=-1"),
        (Place::Operator, "GET", "api/trips/%ff"),
        (Place::Operator, "POST", "api/quarantine/99999999999999999999/release"),
    ] {
        let call = range.call(place, method, &(range.listener(place) + path));
        assert_eq!(misjudged(&range, call, &[400, 403, 404], true).await, None, "{method} {path}");
    }
    for (method, name) in [
        ("get_region", "region_uuid"),
        ("get_home_region", "userID"),
        ("logout_agent", "userID"),
        ("verify_agent", "sessionID"),
    ] {
        let call = xmlrpc(&range.listener(Place::Public), method, &[(name, &"not an id")]);
        assert_eq!(misjudged(&range, call, &[400], true).await, None, "{method}");
    }
}

/// Or the tests above could not fail.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_request_that_is_passed_on_is_seen() {
    let (range, began) = (Range::open().await, Instant::now());
    range.call(Place::Public, "GET", &range.wired.site.url("helo")).send().await;
    assert_eq!(range.forwarded(began), ["GET /helo", "marked-as-broken"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_small_body_cannot_become_a_large_tree() {
    let site = Site::start(Kind::Robust).await;
    let wide = format!("<llsd><array>{}</array></llsd>", "<undef/>".repeat(120_000));
    let call = request("POST", &site.url("")).header("Content-Encoding", "gzip");
    let reply = call.body("application/llsd+xml", gzip::deflate(wide.as_bytes())).send().await;
    assert!(reply.status == 400 && reply.text.contains("more than 100000 tags"), "{reply:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_caller_who_listens_only_after_sending_everything_still_hears_why() {
    let (site, body) = (Site::start(Kind::Robust).await, vec![b' '; 32 << 20]);
    let mut stream = connect(site.grid.url(), [127, 0, 0, 1].into()).await;
    let head = format!("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), &body].concat()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains("larger than the 1048576 bytes that this route takes"), "{reply}");
}

/// What is wrong with how `call` is treated, if anything. Only a broken head gets no reason.
async fn misjudged(range: &Range, call: Request, allowed: &[u16], has_reason: bool) -> Option<String> {
    let began = Instant::now();
    let reply = match call.try_send().await {
        Ok(reply) => reply,
        Err(error) => return Some(format!("no reply: {error}")),
    };
    let forwarded = range.forwarded(began);
    let is_right = allowed.contains(&reply.status) && reply.text.is_empty() != has_reason;
    (!is_right || !forwarded.is_empty())
        .then(|| format!("{} {:.200}, forwarding {forwarded:?}", reply.status, reply.text))
}

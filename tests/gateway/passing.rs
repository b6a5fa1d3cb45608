//! The public listener as a proxy, and the REST lookup.

use std::net::Ipv4Addr;

use gridward_practice::{Kind, Listener};
use gridward_wire::llsd::Llsd;
use serde_json::json;
use tokio::net::UdpSocket;

use crate::support::{
    Site,
    http::{message, request, xmlrpc},
    named, stock, traveller,
};

const AVATAR: &str = "22222222-2222-4222-8222-222222222222";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn exactly_one_forwarding_header_reaches_the_grid() {
    let site = Site::start(Kind::Robust).await;
    let reply = request("GET", &site.url("get_grid_info?x=%41"))
        .from(Ipv4Addr::new(127, 0, 0, 9))
        .header("X-Forwarded-For", "203.0.113.1")
        .header("x-forwarded-for", "203.0.113.2")
        .header("Forwarded", "for=203.0.113.3")
        .header("Host", "x/agent/1/?")
        .header("X-Empty", "")
        .header("X-Kept", "yes")
        .send()
        .await;
    assert_eq!(reply.status, 200);
    let seen = site.grid.requests().pop().unwrap();
    assert_eq!(seen.path, "/get_grid_info?x=%41");
    assert_eq!(seen.headers["host"], site.grid.url().authority(), "OpenSimulator routes by this too");
    assert_eq!(seen.headers.get_all("x-forwarded-for").iter().collect::<Vec<_>>(), ["127.0.0.9"]);
    assert_eq!(
        ["forwarded", "x-empty", "x-kept"].map(|name| seen.headers.contains_key(name)),
        [false, false, true]
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn private_routes_never_reach_the_grid() {
    let site = Site::start(Kind::Standalone).await;
    let before = site.grid.requests().len();
    for path in [
        "agent/ID/",
        "/agent/ID/",
        "%61gent/ID/",
        "assets/../agent/ID/",
        "object/ID/",
        "presence",
        "CAPS/ID0000/",
    ] {
        let url = site.url(&path.replace("ID", AVATAR));
        // Only a GET without a body is offered to the express lane.
        assert_eq!(request("GET", &url).send().await.status, 404, "{path}");
        for method in ["GET", "POST", "PUT", "DELETE", "QUERYACCESS"] {
            let reply = request(method, &url).json(&json!({})).send().await;
            assert!((400..500).contains(&reply.status), "{method} {path}: {reply:?}");
        }
    }
    assert_eq!(xmlrpc(&site.url(""), "admin_shutdown", &[]).send().await.status, 404);
    assert_eq!(site.grid.requests().len(), before);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_chunked_body_is_passed_on_with_a_length() {
    let site = Site::start(Kind::Robust).await;
    let chunks = "f\r\n<ArrayOfString>\r\n10\r\n</ArrayOfString>\r\n0\r\n\r\n";
    request("POST", &site.url("get_assets_exist"))
        .header("Transfer-Encoding", "chunked")
        .raw(chunks)
        .send()
        .await;
    let seen = site.grid.requests().pop().unwrap();
    assert_eq!((seen.headers["content-length"].to_str().unwrap(), seen.body.len()), ("31", 31));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn other_implementations_members_are_passed_on() {
    let site = Site::start(Kind::Robust).await;
    for signature in ["one", "two"] {
        let link = xmlrpc(&site.url(""), "link_region", &[("region_name", &"Docks"), ("tg_sig", &signature)])
            .send()
            .await;
        assert!(link.xmlrpc().is_true("result"));
        assert!(String::from_utf8_lossy(&site.grid.requests().pop().unwrap().body).contains(signature));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_burst_of_map_searches_is_one_call_to_the_grid() {
    let site = Site::start(Kind::Robust).await;
    let searches = (0..20).map(|_| xmlrpc(&site.url(""), "link_region", &[("region_name", &"Docks")]).send());
    for reply in searches.collect::<tokio::task::JoinSet<_>>().join_all().await {
        assert!(reply.xmlrpc().is_true("result"));
    }
    let calls = site.grid.requests().iter().filter(|it| it.listener == Listener::Public).count();
    // Two if the machine is so slow that the first answer has gone stale.
    assert!((1..=2).contains(&calls), "{calls} calls");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_blocked_grids_messages_and_friendship_calls_stay_out() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let resident = traveller(&site.grid).await;
    site.trust(&named("far", &far, "blocked")).await;
    let blocked = format!("A.B @{}", far.url().authority());
    let delivered = async |name: &str, from| {
        message(site.grid.url(), resident.avatar(), name, "hello")
            .from(from)
            .send()
            .await
            .xmlrpc()
            .is_true("success")
    };
    assert!(delivered("A.B @other.test:8002", Ipv4Addr::LOCALHOST).await);
    assert!(!delivered(&blocked, Ipv4Addr::LOCALHOST).await);
    let std::net::IpAddr::V4(its_host) = far.url().ip().unwrap() else { panic!() };
    crate::support::eventually("its host to be known", async || {
        (!delivered("A B", its_host).await).then_some(())
    })
    .await;

    let offer = format!("METHOD=friendship_offered&FromID={AVATAR}&FromName={blocked}");
    let reply =
        request("POST", &site.url("hgfriends")).body("application/x-www-form-urlencoded", offer).send().await;
    assert_eq!(reply.status, 403);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn assets_are_exported_by_level() {
    let site = Site::start(Kind::Robust).await;
    let fetch = || request("GET", &site.url(&format!("assets/{AVATAR}")));
    assert_eq!(fetch().send().await.status, 404);
    site.trust("[levels.untrusted]\nexport_assets = false\n").await;
    assert_eq!((fetch().send().await.status, fetch().from(site.ip).send().await.status), (403, 404));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_rest_lookup_answers_in_json_or_llsd_and_stores_nothing() {
    let site = Site::start(Kind::Robust).await;
    let url = site.url(&format!("sim/Docks?agent={AVATAR}&home=http%3A%2F%2Fhome.test%3A8002%2F"));
    let stored =
        || ["gridward.db", "gridward.db-wal"].map(|name| std::fs::read(site.dir.path().join(name)).unwrap());
    site.settled().await;
    let before = stored();

    let found = request("GET", &url).send().await.json();
    let docks = site.grid.region("Docks").unwrap();
    let expected = json!({ "region_id": docks.id, "name": "Docks", "x": 512_000, "y": 512_000, "size_x": 256, "size_y": 256 });
    assert!(expected.as_object().unwrap().iter().all(|(key, value)| found[key] == *value), "{found}");
    assert!(found["map_image"].as_str().unwrap().contains("regionImage"));
    assert_eq!(found["sim_host"], site.ip.to_string());

    let llsd = request("GET", &url).header("Accept", "application/llsd+xml").send().await;
    let llsd = Llsd::parse(llsd.text.as_bytes()).unwrap();
    assert_eq!((llsd.get("region_id"), llsd.get("x")), (&Llsd::Uuid(docks.id), &Llsd::Integer(512_000)));
    assert_ne!(llsd.get("cookie").text(), found["cookie"].as_str());
    assert!(stored() == before, "the lookups wrote to the database");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_rest_lookup_gives_a_reason_for_each_refusal() {
    let site = Site::start(Kind::Robust).await;
    site.trust("[[rules]]\nhost = \"*.bad.test\"\nlevel = \"blocked\"\nmessage = \"Not today.\"\n").await;
    for (path, status, error, reason) in [
        ("sim/Nowhere".to_owned(), 404, "unknown-region", "has no such region"),
        (format!("sim/Nowhere?agent={AVATAR}&home=a.bad.test"), 403, "policy", "Not today."),
        ("sim/Docks?agent=me".to_owned(), 400, "malformed", "agent is not a UUID"),
    ] {
        let reply = request("GET", &site.url(&path)).send().await;
        assert_eq!((reply.status, reply.json()["error"].as_str()), (status, Some(error)));
        assert!(reply.json()["reason"].as_str().unwrap().contains(reason), "{reply:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_unknown_udp_sender_gets_no_reply() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let knock =
        "400000000100ffff000381783b19df45310fb5bc43ada318b5538fb07ff322222222222242228222222222222222";
    for (datagram, port) in
        [knock, "400000001100010000000000", "c0"].iter().flat_map(|it| [(it, 8005), (it, 8006)])
    {
        socket.send_to(&hex::decode(datagram).unwrap(), (site.ip, port)).await.unwrap();
    }
    // Two trips use both ports after those datagrams, so any reply would have come by now.
    let mut resident = traveller(&site.grid).await;
    resident.teleport(&site.departure(&far, "Plaza")).await.unwrap();
    resident.teleport_home().await.unwrap();
    assert_eq!(socket.try_recv(&mut [0; 64]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_flood_of_refusals_is_counted_and_not_written_one_by_one() {
    let site = Site::start(Kind::Robust).await;
    site.trust("[[rules]]\nhost = \"*.bad.test\"\nlevel = \"blocked\"\n").await;
    for _ in 0..100 {
        assert_eq!(
            request("GET", &site.url(&format!("sim/Docks?agent={AVATAR}&home=a.bad.test")))
                .send()
                .await
                .status,
            403
        );
    }
    site.recorded("arrival", "refused").await;
    assert!(site.trips().len() <= 40, "20 a minute, and the minute may have turned");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_signature_goes_on_only_with_the_id_that_it_was_made_for() {
    let site = Site::start(Kind::Robust).await;
    let find = async |grid: &str| {
        xmlrpc(grid, "link_region", &[("region_name", &"Docks")]).send().await.xmlrpc().id("uuid").unwrap()
    };
    for (id, is_kept) in [(find(&site.url("")).await, false), (find(&site.inner.to_string()).await, true)] {
        xmlrpc(&site.url(""), "get_region", &[("region_uuid", &id), ("tg_sig", &"signed")]).send().await;
        let passed = site.grid.requests().into_iter().rfind(|it| it.call() == "get_region").unwrap();
        assert_eq!(String::from_utf8_lossy(&passed.body).contains("signed"), is_kept);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_listed_method_passes_and_what_is_refused_is_named() {
    let list = |config: String| config.replace("extra_methods = []", "extra_methods = [\"listed\"]");
    let site = Site::start_with(Kind::Robust, |grid, _| grid, list).await;
    for (method, is_passed) in [("listed", true), ("unlisted", false)] {
        xmlrpc(&site.url(""), method, &[]).send().await;
        assert_eq!(site.grid.requests().iter().any(|it| it.call() == method), is_passed);
    }
    for path in ["caf%C3%A9", "GridStatus"] {
        request("GET", &site.url(path)).send().await;
    }
    let (doctor, log) = (site.run(&["doctor"]).1.to_string().replace('\\', ""), site.log());
    for line in [
        "add \"unlisted\" to extra_methods",
        "add \"/caf%C3%A9\" to extra_routes",
        "/GridStatus (1), which begins",
    ] {
        assert!(doctor.contains(line) && log.contains(line), "{line} is not in {doctor}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn transit_ports_can_be_advertised_on_another_host() {
    let site = Site::start_with(
        Kind::Robust,
        |grid, _| grid,
        |config| format!("transit.host = \"udp.example\"\n{config}"),
    )
    .await;
    let resident = site.grid.add_resident("Test", "Away").id;
    let answer = xmlrpc(&site.url(""), "get_home_region", &[("userID", &resident)]).send().await.xmlrpc();
    assert_eq!(answer.text("hostname"), Some("udp.example"));
}

//! Strangers who take all that they can get, and real use that only looks like it.

use std::{
    net::{Ipv4Addr, UdpSocket},
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use gridward_practice::{Grid, Kind, Traveller};
use gridward_wire::{
    agent::Login,
    lludp::{Message, Packet},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    task::JoinSet,
};
use uuid::Uuid;

use crate::support::{
    Site, address, eventually,
    http::{connect, request},
    route, stock, traveller,
    wired::Wired,
};

async fn round_trip(resident: &mut Traveller, site: &Site, far: &Grid) {
    assert_eq!(route(&resident.teleport(&site.departure(far, "Plaza")).await.unwrap()), ["Transit", "Plaza"]);
    assert_eq!(route(&resident.teleport_home().await.unwrap()), ["Transit", "Plaza"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn thousands_of_idle_and_slow_connections_reach_no_grid_and_keep_no_traveller_out() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (wired, far) = (Wired::start().await, stock(Kind::Robust));
    let site = &wired.site;
    let slow = |path| {
        format!("POST /{path} HTTP/1.1\r\nHost: x\r\nX-Test: slow-sender\r\nContent-Length: 999\r\n\r\n<")
    };
    let openings = [String::new(), "GET /hel".into(), "\x16\x03".into(), slow(""), slow("get_assets_exist")];
    let mut crowd = Vec::new();
    for listener in [site.url(""), site.departures_url(), site.admin_url(""), wired.sealed_url("")] {
        let (listener, from) = (listener.parse().unwrap(), address());
        for opening in openings.iter().cycle().take(750) {
            let mut stream = connect(&listener, from).await;
            stream.write_all(opening.as_bytes()).await.unwrap();
            crowd.push(stream);
        }
    }
    round_trip(&mut traveller(&site.grid).await, site, &far).await;
    assert_eq!(site.run(&["status"]).0, 0);
    assert_eq!((wired.robust.heard("slow-sender"), wired.simulator.heard("slow-sender")), (0, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_udp_flood_gets_no_answer_and_keeps_no_traveller_out() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    // All that a grid once visited would know, but for the circuit code.
    let guess = Login { avatar: resident.avatar(), session: resident.session(), code: 0 };
    let message = Message::UseCircuitCode(guess);
    let knock = Packet { sequence: 1, reliable: true, resent: false, acks: Vec::new(), message }.encode();
    let datagrams = [
        Vec::new(),
        knock[..20].into(),
        [&[0x80, 0, 0, 0, 1, 0][..], &[0, 0xff].repeat(600)].concat(),
        vec![0x10, 0, 0, 0, 1, 0, 0xff],
        vec![0xff; 9000],
        knock,
    ];
    let (socket, ip) = (UdpSocket::bind((address(), 0)).unwrap(), site.ip);
    let (flooding, ended) = mpsc::channel::<()>();
    let flood = std::thread::spawn(move || {
        while ended.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
            for datagram in datagrams.iter().chain(&datagrams) {
                socket.send_to(datagram, (ip, 8005)).and(socket.send_to(datagram, (ip, 8006))).unwrap();
            }
        }
        socket
    });
    for _ in 0..3 {
        round_trip(&mut resident, &site, &far).await;
        assert!([8005, 8006].contains(&resident.hops()[0].address.port()));
    }
    drop(flooding);
    let socket = flood.join().unwrap();
    socket.set_nonblocking(true).unwrap();
    assert_eq!(socket.recv(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn strangers_who_use_up_their_memory_keep_out_neither_a_login_nor_a_large_outfit() {
    let (wired, far) = (Wired::start().await, stock(Kind::Robust));
    let site = &wired.site;
    // Each comma may become a value, and is counted as one until the grid has answered.
    let hog = |commas| {
        let form = format!("METHOD=getfriendperms&a={}", ",".repeat(commas));
        request("POST", &site.url("hgfriends")).body("application/x-www-form-urlencoded", form).send()
    };
    wired.robust.hold("POST /hgfriends");
    let mut hogs = JoinSet::new();
    for commas in [90_000, 4000] {
        loop {
            assert!(hogs.len() < 100, "nothing was refused");
            hogs.spawn(hog(commas));
            let refusal =
                eventually("a form to be passed on or refused", async || match hogs.try_join_next() {
                    None => (wired.robust.heard("POST /hgfriends") == hogs.len()).then_some(None),
                    refusal => Some(refusal),
                });
            let Some(refusal) = refusal.await.map(Result::unwrap) else { continue };
            assert!(refusal.status == 503 && refusal.text.contains("too busy"), "{refusal:?}");
            break;
        }
    }

    let account = site.grid.add_resident("Test", "Overdressed");
    site.grid.dress(&account, 20, 50);
    round_trip(&mut Traveller::login(site.grid.url(), &account).await.unwrap(), site, &far).await;

    wired.robust.hold(None);
    let statuses: Vec<_> = hogs.join_all().await.iter().map(|reply| reply.status).collect();
    assert!(statuses.contains(&hog(90_000).await.status) && !statuses.contains(&503), "{statuses:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn by_default_a_simulator_fetches_thousands_of_assets_and_sends_a_crowd_of_visitors() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (asset, simulator) = (Uuid::new_v4(), address());
    let upload = format!("<AssetBase><Data>b25l</Data><ID>{asset}</ID><Type>10</Type></AssetBase>");
    let stored =
        request("POST", &format!("{}assets/", site.grid.private_url().unwrap())).body("text/xml", upload);
    assert_eq!(stored.send().await.status, 200);
    let fetches = (0..32).map(|_| fetch_repeatedly(site.grid.url().clone(), simulator, asset, 100));
    fetches.collect::<JoinSet<_>>().join_all().await;

    let mut crowd = JoinSet::new();
    for _ in 0..40 {
        let (mut visitor, docks) = (traveller(&far).await, site.grid.address("Docks"));
        crowd.spawn(async move { visitor.teleport(&docks).await.unwrap() });
    }
    assert!(crowd.join_all().await.iter().all(|hops| route(hops) == ["Transit", "Docks"]));
}

/// Over one connection.
async fn fetch_repeatedly(grid: gridward_wire::GridUrl, from: Ipv4Addr, asset: Uuid, times: usize) {
    let mut stream = BufReader::new(connect(&grid, from).await);
    for _ in 0..times {
        stream
            .write_all(format!("GET /assets/{asset} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes())
            .await
            .unwrap();
        let mut head = String::new();
        while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        let length =
            head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        stream.read_exact(&mut vec![0; length.unwrap()]).await.unwrap();
    }
}

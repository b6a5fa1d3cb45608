//! Resident memory with a crowd in transit. `GRIDWARD_AVATARS` sets its size.
//!
//! Each avatar is a resident on the way out, with the circuit data and the avatar data of a trip
//! recorded between real grids. Its snapshot is on disk, its source's PUT is still open, its viewer
//! stands in the phantom, and its second `TeleportFinish` waits to be fetched. The gateway's clock
//! runs slow, so that the first is still there when the last comes, however slow the machine.

use std::{
    convert::Infallible,
    net::Ipv4Addr,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use gridward_practice::Kind;
use gridward_wire::{
    GridUrl,
    agent::{AccessQuery, Login},
    gzip,
    lludp::{Message, Packet},
};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream, UdpSocket},
    task::JoinSet,
    time::timeout,
};
use uuid::Uuid;

use crate::{
    megabytes, setting,
    support::{
        Site, address,
        clock::serve_with_faketime,
        http::{connect, request, xmlrpc},
        stock,
    },
};

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../practice/tests/recorded/round-trip.jsonl");
const AT_ONCE: usize = 16;

pub(crate) async fn run() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (avatars, far) = (setting("GRIDWARD_AVATARS", 10_000), stock(Kind::Robust));
    let home = TcpListener::bind((address(), 0)).await.unwrap();
    let upstream = format!("upstream = \"{}\" # ", home.local_addr().unwrap());
    let home = tokio::spawn(agree_to_everything(home));
    let to_home = |config: String| config.replace("\nupstream = ", &format!("\n{upstream}"));
    let mut site = Site::start_with(Kind::Robust, |grid, _| grid, to_home).await;
    let mut serve = serve_with_faketime(&site);
    serve.env("FAKETIME", "+1h x0.02").env("FAKETIME_DONT_FAKE_MONOTONIC", "0");
    site.restart_as(serve).await;

    let source = Arc::new(Source::new(&site, &site.departure(&far, "Docks")).await);
    let (before, began) = (megabytes(&site, "VmRSS"), Instant::now());
    let send_off = move |source: Arc<Source>, first: usize| async move {
        let mut puts = Vec::new();
        for number in (first..avatars).step_by(AT_ONCE) {
            puts.push(source.send_off(number).await);
        }
        puts
    };
    let puts =
        (0..AT_ONCE).map(|first| send_off(source.clone(), first)).collect::<JoinSet<_>>().join_all().await;

    let (after, peak) = (megabytes(&site, "VmRSS"), megabytes(&site, "VmHWM"));
    let status = request("GET", &site.admin_url("api/status")).from(site.ip);
    let status = status.header("Authorization", &format!("Bearer {}", site.admin_token())).send().await;
    assert_eq!(status.json()["trips_under_way"], avatars);
    assert!(puts.iter().flatten().all(|put| put.try_read(&mut [0]).is_err()), "a PUT has been answered");
    println!(
        "{avatars} avatars of {:.1} KB in transit, after {:.0?}: {after:.1} MB (peak {peak:.1}), {:.1} KB each",
        source.avatar.len() as f64 / 1e3,
        began.elapsed(),
        (after - before) * 1e3 / avatars as f64,
    );
    home.abort();
}

/// Plays the simulator and the viewers.
struct Source {
    ip: Ipv4Addr,
    viewers: Ipv4Addr,
    home: GridUrl,
    departures: String,
    link: Uuid,
    circuit: Value,
    avatar: String,
}

impl Source {
    async fn new(site: &Site, search: &str) -> Self {
        let recording = std::fs::read_to_string(RECORDING).unwrap();
        let recorded = |call: &str| {
            let mut calls = recording.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            let found = calls.find(|it| it["request"]["line"].as_str().unwrap().starts_with(call)).unwrap();
            found["request"]["body"].as_str().unwrap().replace("http://alpha.test:8002/", &site.url(""))
        };
        let (departures, gridward_wire::Address { grid, region, .. }) =
            (site.departures_url(), search.parse().unwrap());
        let link = xmlrpc(&grid.to_string(), "link_region", &[("region_name", &region.unwrap())]);
        let link = link.by_way_of(&departures).from(site.ip).send().await;
        Self {
            ip: site.ip,
            viewers: address(),
            home: site.grid.url().clone(),
            departures,
            link: link.xmlrpc().id("uuid").unwrap(),
            circuit: serde_json::from_str(&recorded("POST /homeagent/")).unwrap(),
            avatar: recorded("PUT /agent/"),
        }
    }

    /// Brings one more avatar into transit, and gives the connection of its PUT.
    async fn send_off(&self, number: usize) -> TcpStream {
        let login @ Login { avatar, session, code } =
            Login { avatar: Uuid::new_v4(), session: Uuid::new_v4(), code: 7 };
        let lookup = xmlrpc(
            &self.departures,
            "get_region",
            &[("region_uuid", &self.link), ("agent_id", &avatar), ("agent_home_uri", &self.home)],
        );
        let phantom = lookup.from(self.ip).send().await.xmlrpc();
        let (trip, region) = (phantom.text("server_uri").unwrap(), phantom.id("uuid").unwrap());

        let mut circuit = self.circuit.clone();
        let mut data = self.avatar.clone();
        for (key, value) in [("agent_id", avatar), ("session_id", session), ("destination_uuid", region)] {
            data = data.replace(circuit[key].as_str().unwrap(), &value.to_string());
            circuit[key] = json!(value);
        }
        (circuit["circuit_code"], circuit["gatekeeper_serveruri"]) =
            (json!(code.to_string()), json!(self.departures));
        let query = AccessQuery::new(&self.home, [128.0; 3]).to_json();
        for call in [
            request("QUERYACCESS", &format!("{trip}agent/{avatar}/{region}/"))
                .body("application/json", query),
            request("POST", &format!("{}homeagent/{avatar}/", self.home)).json(&circuit),
        ] {
            let answer = call.from(self.ip).send().await.json();
            assert_eq!(answer["success"], true, "{answer}");
        }

        let (body, mut put) = (gzip::deflate(data.as_bytes()), connect(&self.home, self.ip).await);
        let head = format!(
            "PUT {}agent/{avatar}/ HTTP/1.1\r\nHost: x\r\nX-Content-Encoding: gzip\r\nContent-Length: {}\r\n\r\n",
            GridUrl::split(trip).unwrap().1,
            body.len()
        );
        put.write_all(&[head.as_bytes(), &body].concat()).await.unwrap();
        let viewer = UdpSocket::bind((self.viewers, 10_000 + number as u16)).await.unwrap();
        viewer.connect((self.ip, phantom.parsed::<u16>("internal_port").unwrap())).await.unwrap();
        timeout(Duration::from_secs(60), enter(&viewer, login)).await.unwrap();
        put
    }
}

/// Returns once the phantom has let the viewer in.
async fn enter(viewer: &UdpSocket, login: Login) {
    let mut sequence = 0;
    let mut send = |message| {
        sequence += 1;
        let datagram =
            Packet { sequence, reliable: false, resent: false, acks: Vec::new(), message }.encode();
        async move { viewer.send(&datagram).await.unwrap() }
    };
    send(Message::UseCircuitCode(login)).await;
    send(Message::CompleteAgentMovement(login)).await;
    let mut datagram = [0; 1500];
    loop {
        let length = viewer.recv(&mut datagram).await.unwrap();
        let packet = Packet::decode(&datagram[..length]).unwrap();
        send(Message::PacketAck(vec![packet.sequence])).await;
        if let Message::AgentMovementComplete { .. } = packet.message {
            return;
        }
    }
}

/// Stands in for the home grid, which is asked only to create each agent.
async fn agree_to_everything(listener: TcpListener) {
    // As an async closure, this crashes incremental builds in Rust 1.95.
    let agree = |request: http::Request<Incoming>| async {
        let _ = request.into_body().collect().await;
        Ok::<_, Infallible>(http::Response::new(Full::new(Bytes::from_static(br#"{"success":true}"#))))
    };
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(agree)));
    }
}

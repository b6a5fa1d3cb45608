//! The set-up of `docs/nodes.md`, with a practice grid and a database of its own.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
    path::PathBuf,
    process::{Child, Command},
};

use gridward_practice::{Grid, Kind};
use serde_json::Value;
use tempfile::TempDir;

use crate::scratch::Scratch;
use crate::support::{
    address, builder, command, eventually, gridward,
    http::{Request, request},
};

const MANUAL: &str = include_str!("../../docs/nodes.md");

pub(crate) struct Pair {
    pub(crate) a: Node,
    pub(crate) b: Node,
    pub(crate) grid: Grid,
    /// The grid's own host, and its public address.
    pub(crate) ip: Ipv4Addr,
    /// What the balancer calls from.
    pub(crate) balancer: Ipv4Addr,
    _haproxy: Process,
    pub(crate) database: Scratch,
}

pub(crate) struct Node {
    pub(crate) ip: Ipv4Addr,
    pub(crate) dir: TempDir,
    name: &'static str,
    /// A further port of the balancer, which leads to this node alone.
    door: String,
    process: Option<Process>,
}

struct Process(Child);

impl Pair {
    pub(crate) async fn start(kind: Kind) -> Self {
        Self::start_with(kind, "").await
    }

    /// `more` ends each node's config.
    pub(crate) async fn start_with(kind: Kind, more: &str) -> Self {
        let (database, ip, balancer) = (Scratch::new(), address(), address());
        let builder = builder(kind, ip).public_url(format!("{ip}:8002").parse().unwrap()).with_ogp();
        let (mut a, mut b) = (Node::new("a", ip, 8011), Node::new("b", ip, 8012));
        let mut init = vec![format!("--public-url={ip}:8002"), format!("--upstream={}", builder.inner_url())];
        init.extend(builder.private_url().map(|private| format!("--private-url={private}")));
        assert_eq!(a.run(&Vec::from_iter(["init"].into_iter().chain(init.iter().map(|it| &**it)))).0, 0);
        let (drafted, url) = (a.read("gridward.toml"), &database.url);
        for node @ Node { ip: own, .. } in [&a, &b] {
            let drafted = drafted.replace("0.0.0.0:", &format!("{own}:"));
            let drafted = drafted.replace("= \"127.0.0.1:800", &format!("= \"{own}:800"));
            let config = format!(
                "database = \"{url}\"\nbalancers = [\"{balancer}\"]\nown_addresses = [\"{ip}\"]\n{drafted}\n\
                 [node]\nlisten = \"{own}:8008\"\ntransit_host = \"{own}\"\n{more}"
            );
            node.write("gridward.toml", &config);
        }
        let grid = builder.start().unwrap();
        grid.set_hook(format!("{ip}:8004").parse().ok());
        a.start().await;
        fs::create_dir(b.path("keys")).unwrap();
        b.write("keys/node.key", &a.read("keys/node.key").replace('\n', "\r\n"));
        b.start().await;
        let _haproxy = haproxy(&a, &b, ip, balancer);
        let pair = Self { a, b, grid, ip, balancer, _haproxy, database };
        eventually("the balancer", async || TcpStream::connect((ip, 8013)).ok()).await;
        pair
    }

    /// Has the balancer send every call to `node`, those on open connections too.
    pub(crate) fn only(&self, node: &Node) {
        self.only_on("public", node);
        self.only_on("departures", node);
    }

    pub(crate) fn only_on(&self, port: &str, node: &Node) {
        let (name, other) = (node.name, if node.name == "a" { "b" } else { "a" });
        let said = self.command(&format!(
            "set weight {port}/{name} 1; set weight {port}/{other} 0; shutdown sessions server {port}/{other}"
        ));
        assert_eq!(said.trim(), "");
    }

    /// Waits until the balancer's check finds `node` so.
    pub(crate) async fn finds(&self, node: &Node, state: &str) {
        let is_it = |line: &str| {
            line.starts_with(&format!("public,{},", node.name)) && line.split(',').nth(17) == Some(state)
        };
        eventually(state, async || self.command("show stat").lines().any(is_it).then_some(())).await;
    }

    pub(crate) fn departure(&self, far: &Grid, region: &str) -> String {
        self.a.run(&["link", &far.address(region)]).1["search"].as_str().unwrap().to_owned()
    }

    fn command(&self, line: &str) -> String {
        let (mut stream, mut said) = (TcpStream::connect((self.ip, 8013)).unwrap(), String::new());
        stream.write_all(format!("{line}\n").as_bytes()).unwrap();
        stream.read_to_string(&mut said).unwrap();
        said
    }
}

impl Node {
    fn new(name: &'static str, public: Ipv4Addr, port: u16) -> Self {
        Self {
            ip: address(),
            dir: TempDir::new().unwrap(),
            name,
            door: format!("{public}:{port}"),
            process: None,
        }
    }

    pub(crate) async fn start(&mut self) {
        self.kill();
        let log = File::create(self.path("log")).unwrap();
        self.process = Some(Process(command(self.dir.path(), &["serve"]).stderr(log).spawn().unwrap()));
        eventually("the node to serve", async || {
            assert!(!self.has_ended(), "the node exited: {}", self.read("log"));
            self.read("log").contains("serving").then_some(())
        })
        .await;
    }

    pub(crate) fn kill(&mut self) {
        self.process = None;
    }

    pub(crate) fn signal(&self, name: &str) {
        signal(self.pid(), name);
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().0.id()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.process.as_mut().unwrap().0.try_wait().unwrap().is_some()
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> (i32, Value) {
        gridward(self.dir.path(), arguments)
    }

    /// A public call through the balancer to this node. `path` has no slash before it.
    pub(crate) fn call(&self, method: &str, path: &str) -> Request {
        request(method, &self.url(path))
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.door)
    }

    pub(crate) async fn logs(&self, words: &str) {
        eventually(words, async || self.read("log").contains(words).then_some(())).await;
    }

    pub(crate) async fn reports(&self, problem: &str) {
        eventually(problem, async || {
            self.run(&["status"]).1["problems"].to_string().contains(problem).then_some(())
        })
        .await;
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }
}

pub(crate) fn signal(pid: u32, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success());
}

/// The manual's lines, with this test's addresses.
fn haproxy(a: &Node, b: &Node, public: Ipv4Addr, source: Ipv4Addr) -> Process {
    let lines = MANUAL.split_once("```haproxy\n").unwrap().1.split_once("```").unwrap().0;
    let addresses = [("192.0.2.1", public), ("10.0.0.2", source), ("10.0.0.11", a.ip), ("10.0.0.12", b.ip)];
    let lines =
        addresses.iter().fold(lines.to_owned(), |lines, (from, to)| lines.replace(from, &to.to_string()));
    let mut config =
        format!("global\n maxconn 200\n nbthread 1\n stats socket ipv4@{public}:8013 level admin\n{lines}");
    for Node { name, door, ip, .. } in [a, b] {
        config += &format!("listen only-{name}\n bind {door}\n server {name} {ip}:8002 no-check\n");
    }
    a.write("haproxy.cfg", &config);
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default());
    let started = Command::new("haproxy")
        .env("PATH", path)
        .args(["-q", "-db", "-f"])
        .arg(a.path("haproxy.cfg"))
        .spawn();
    Process(started.unwrap_or_else(|error| panic!("these tests need haproxy: {error}")))
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the log of node {}\n{}", self.name, self.read("log"));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

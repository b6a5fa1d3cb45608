//! The real binary, serving in front of a practice grid.
//!
//! Every grid has a loopback address of its own and calls from it, so that fixed ports never
//! clash and "our own simulators" means something. Travellers and gateways call from 127.0.0.1.
//!
//! Running a command blocks, so tests need a worker thread on which the grids go on answering.
#![allow(dead_code, reason = "each test binary uses its own part")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

pub(crate) mod cable;
pub(crate) mod clock;
pub(crate) mod http;
pub(crate) mod wired;

use std::{
    fs::{self, File},
    net::Ipv4Addr,
    path::Path,
    process::{Child, Command},
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

use gridward_practice::{Builder, Grid, Hop, Kind, Options, Traveller};
use gridward_trust::policy::TEMPLATE;
use gridward_wire::GridUrl;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const BOTH_KINDS: [Kind; 2] = [Kind::Robust, Kind::Standalone];
/// The line by which a site sends every trip through transit. Most tests are about that way.
pub(crate) const ALWAYS: &str = "transit.always = true";
const PATIENCE: Duration = Duration::from_secs(60);

/// A practice grid behind a gateway. Every grid has Plaza at 1000,1000, and Docks elsewhere.
pub(crate) struct Site {
    pub(crate) grid: Grid,
    pub(crate) ip: Ipv4Addr,
    pub(crate) dir: TempDir,
    /// Where OpenSimulator itself would listen.
    pub(crate) inner: GridUrl,
    child: Option<Child>,
}

/// A practice grid with no gateway.
pub(crate) fn stock(kind: Kind) -> Grid {
    builder(kind, address()).start().unwrap()
}

/// A new resident of `grid`, logged in at its Plaza.
pub(crate) async fn traveller(grid: &Grid) -> Traveller {
    traveller_with(grid, Options::default()).await
}

pub(crate) async fn traveller_with(grid: &Grid, options: Options) -> Traveller {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let resident = grid.add_resident("Test", &format!("Traveller{}", COUNT.fetch_add(1, Ordering::Relaxed)));
    Traveller::login_with(grid.url(), &resident, options).await.unwrap()
}

pub(crate) fn route(hops: &[Hop]) -> Vec<&str> {
    // A transit region takes the source's name, and stands in the rows that no real region has.
    hops.iter().map(|hop| if hop.handle as u32 / 256 <= 16 { "Transit" } else { &hop.region }).collect()
}

/// A policy entry that names `grid`.
pub(crate) fn named(nickname: &str, grid: &Grid, level: &str) -> String {
    format!("\n[grids.{nickname}]\nurl = \"{}\"\nlevel = \"{level}\"\n", grid.url())
}

/// Runs the binary with `--json`, and gives its exit status and what it printed.
pub(crate) fn gridward(dir: &Path, arguments: &[&str]) -> (i32, Value) {
    let output = command(dir, arguments).arg("--json").output().unwrap();
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap_or(Value::Null))
}

/// Waits for `probe` to give something.
pub(crate) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

impl Site {
    pub(crate) async fn start(kind: Kind) -> Self {
        Self::start_with(kind, |builder, _| builder, |config| config).await
    }

    /// `grid` may change the practice grid, and `config` the text that `init` wrote.
    pub(crate) async fn start_with(
        kind: Kind,
        grid: impl FnOnce(Builder, Ipv4Addr) -> Builder,
        config: impl FnOnce(String) -> String,
    ) -> Self {
        let (ip, dir) = (address(), TempDir::new().unwrap());
        let url: GridUrl = format!("{ip}:8002").parse().unwrap();
        let builder = grid(builder(kind, ip).public_url(url.clone()), ip);
        let inner = builder.inner_url().clone();
        let mut init = vec!["init".to_owned(), format!("--public-url={url}"), format!("--upstream={inner}")];
        init.extend(builder.private_url().map(|private| format!("--private-url={private}")));
        assert_eq!(gridward(dir.path(), &init.iter().map(String::as_str).collect::<Vec<_>>()).0, 0);

        let path = dir.path().join("gridward.toml");
        let text = fs::read_to_string(&path).unwrap().replace("0.0.0.0:", &format!("{ip}:"));
        let text = text.replace("= \"127.0.0.1:800", &format!("= \"{ip}:800"));
        fs::write(path, config(format!("own_addresses = [\"{ip}\"]\n{ALWAYS}\n{text}"))).unwrap();
        assert_eq!(gridward(dir.path(), &["init"]).0, 0);
        let mut site = Self { grid: builder.start().unwrap(), ip, dir, inner, child: None };
        site.grid.set_hook(site.departures_url().parse().ok());
        site.restart().await;
        site
    }

    /// Kills the gateway if it runs, with no warning, and starts it again.
    pub(crate) async fn restart(&mut self) {
        self.restart_as(command(self.dir.path(), &["serve"])).await;
    }

    pub(crate) async fn restart_as(&mut self, mut serve: Command) {
        self.kill();
        let log = File::create(self.dir.path().join("log")).unwrap();
        self.child = Some(serve.stderr(log).spawn().unwrap());
        eventually("the gateway to serve", async || {
            let exited = self.child.as_mut().unwrap().try_wait().unwrap().is_some();
            assert!(!exited, "the gateway exited: {}", self.log());
            self.log().contains("serving").then_some(())
        })
        .await;
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    /// Waits for the gateway to end by itself, and says whether it ended well.
    pub(crate) async fn ended(&mut self) -> bool {
        eventually("the gateway to end", async || self.child.as_mut().unwrap().try_wait().unwrap())
            .await
            .success()
    }

    /// Sets the policy to `init`'s with `entries` after it.
    pub(crate) async fn trust(&self, entries: &str) {
        self.set_policy(&format!("{TEMPLATE}{entries}")).await;
    }

    pub(crate) async fn set_policy(&self, text: &str) {
        self.reloading("the policy", || fs::write(self.dir.path().join("policy.toml"), text).unwrap()).await;
    }

    /// Makes a change on disk, and waits until the gateway has taken it up.
    pub(crate) async fn reloading<T>(&self, what: &str, change: impl FnOnce() -> T) -> T {
        let reloads = || self.log().matches(&format!("reloaded {what}")).count();
        let before = reloads();
        let result = change();
        eventually(&format!("a reload of {what}"), async || (reloads() > before).then_some(())).await;
        result
    }

    /// Makes two sites partners, under the nickname "partner".
    pub(crate) async fn pair(&self, other: &Self) {
        let (ours, theirs) = (other.as_partner(), self.as_partner());
        tokio::join!(self.trust(&ours), other.trust(&theirs));
    }

    pub(crate) fn as_partner(&self) -> String {
        format!("{}keys = [\"{}\"]\n", named("partner", &self.grid, "partner"), self.key())
    }

    pub(crate) fn key(&self) -> String {
        self.run(&["keys"]).1["key"].as_str().unwrap().to_owned()
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> (i32, Value) {
        gridward(self.dir.path(), arguments)
    }

    /// The map search that `gridward link` gives for `region` of `grid`.
    pub(crate) fn departure(&self, grid: &Grid, region: &str) -> String {
        self.run(&["link", &grid.address(region)]).1["search"].as_str().unwrap().to_owned()
    }

    /// A URL on the public listener; `path` has no slash before it.
    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.grid.url())
    }

    pub(crate) fn departures_url(&self) -> String {
        format!("http://{}:8004/", self.ip)
    }

    pub(crate) fn admin_url(&self, path: &str) -> String {
        format!("http://{}:8007/{path}", self.ip)
    }

    pub(crate) fn admin_token(&self) -> String {
        fs::read_to_string(self.dir.path().join("keys/admin.token")).unwrap().trim().to_owned()
    }

    /// The newest trip with this direction and outcome, once `audit list` shows one.
    pub(crate) async fn recorded(&self, direction: &str, outcome: &str) -> Value {
        eventually(&format!("a record of {direction} {outcome}"), async || {
            self.trips().into_iter().find(|trip| trip["direction"] == direction && trip["outcome"] == outcome)
        })
        .await
    }

    pub(crate) fn trips(&self) -> Vec<Value> {
        self.run(&["audit", "list"]).1["trips"].as_array().unwrap().clone()
    }

    /// Waits until no trip is under way.
    pub(crate) async fn settled(&self) {
        eventually("trips to end", async || (self.run(&["status"]).1["trips_under_way"] == 0).then_some(()))
            .await;
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the log of {}\n{}", self.ip, self.log());
        }
    }
}

pub(crate) fn command(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gridward"));
    command.args(arguments).arg("--dir").arg(dir);
    command
}

pub(crate) fn builder(kind: Kind, ip: Ipv4Addr) -> Builder {
    Builder::on(kind, ip)
        .unwrap()
        .source_address(ip)
        .region(("Plaza", 1000, 1000))
        .region(("Docks", 2000, 2000))
}

/// A loopback address that no other test has, in this process or in another.
pub(crate) fn address() -> Ipv4Addr {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let (block, number) = (std::process::id() % 8000 + 1, TAKEN.fetch_add(1, Ordering::Relaxed) + 1);
    Ipv4Addr::from_bits(127 << 24 | block << 11 | number)
}

/// The JSON body of the last call to `grid` whose method and path start like `call`.
pub(crate) fn last_body(grid: &Grid, call: &str) -> Value {
    let request = grid.requests().into_iter().rfind(|request| request.call().starts_with(call));
    serde_json::from_slice(&request.unwrap_or_else(|| panic!("no {call}")).body).unwrap()
}

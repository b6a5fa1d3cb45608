//! The express lane, held against the full path in front of a grid that answers by script.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use gridward_practice::Kind;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::sleep,
};

use crate::support::{
    Site, address,
    clock::serve_with_faketime,
    eventually,
    http::{connect, request},
};

const ASSET: &str = "assets/22222222-2222-4222-8222-222222222222";
const LARGE_BYTES: usize = 3 << 20;
/// After this long, OpenSimulator hangs up on a request that it has not answered.
const OPENSIM_PATIENCE: Duration = Duration::from_secs(180);
/// Of the gateway's clock, where a test would otherwise take minutes.
const CLOCK_SPEED: u32 = 20;

/// Lets the grid do what it does on an idle connection.
static AFTERWARDS: Semaphore = Semaphore::const_new(0);

/// Each head that the grid has read, with the number of its connection.
type Heard = Arc<Mutex<Vec<(usize, String)>>>;

/// None has a date, so a reply that has one came by the full path.
fn script(name: &str) -> String {
    let reply = match name {
        "plain" | "then-closes" | "then-speaks" => {
            "200 OK\r\nContent-Length: 5\r\nX-Kept: a\r\nKeep-Alive:timeout=30\r\nConnection: Keep-Alive\r\n\r\nhello"
        }
        "missing" => "404 NotFound\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
        "large" => &format!("200 OK\r\nContent-Length: {LARGE_BYTES}\r\n\r\n{}", "a".repeat(LARGE_BYTES)),
        "moved" => "302 Found\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n",
        "unchanged" => "304 Not Modified\r\nContent-Length: 5\r\n\r\n",
        "chunked" => "200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
        "endless" => "200 OK\r\nConnection: close\r\n\r\nhello",
        "two-lengths" => "200 OK\r\nContent-Length: 5\r\nContent-Length: 4\r\n\r\nhello",
        "signed-length" => "200 OK\r\nContent-Length: +5\r\n\r\nhello",
        "surplus" => "200 OK\r\nContent-Length: 2\r\n\r\nhiHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n!",
        "short" => "200 OK\r\nContent-Length: 9\r\nConnection: close\r\n\r\nhello",
        "silence" | "stuck" => return String::new(),
        _ => "nonsense\r\n\r\n",
    };
    format!("HTTP/1.1 {reply}")
}

async fn start() -> (Site, Heard) {
    let (grid, heard) = (TcpListener::bind((address(), 0)).await.unwrap(), Heard::default());
    let (upstream, all) = (format!("\nupstream = \"{}\" # ", grid.local_addr().unwrap()), heard.clone());
    tokio::spawn(async move {
        for number in 0.. {
            tokio::spawn(answer(BufReader::new(grid.accept().await.unwrap().0), number, all.clone()));
        }
    });
    let to_script = |config: String| config.replace("\nupstream = ", &upstream);
    (Site::start_with(Kind::Robust, |grid, _| grid, to_script).await, heard)
}

async fn answer(mut stream: BufReader<TcpStream>, number: usize, heard: Heard) -> Option<()> {
    loop {
        let head = read_head(&mut stream).await?;
        let name = head.split(' ').nth(1)?.split_once('?')?.1.to_owned();
        let reply = script(&name);
        heard.lock().push((number, head));
        stream.write_all(reply.as_bytes()).await.ok()?;
        (!reply.contains("Connection: close")).then_some(())?;
        if name == "stuck" {
            sleep(OPENSIM_PATIENCE / CLOCK_SPEED).await;
            return None;
        }
        if name.starts_with("then-") {
            AFTERWARDS.acquire().await.ok()?.forget();
            match name.as_str() {
                "then-closes" => stream.shutdown().await.ok()?,
                _ => stream.write_all(script("missing").as_bytes()).await.ok()?,
            }
            heard.lock().push((number, "done".into()));
        }
    }
}

async fn read_head(stream: &mut BufReader<TcpStream>) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
    }
    Some(head)
}

/// A head's lines in order, but for those that tell the two ways apart.
fn lines(head: &str, but_for: &str) -> Vec<String> {
    let lines = head.lines().map(|line| line.to_lowercase().replace("notfound", "not found"));
    let mut lines = Vec::from_iter(lines.filter(|line| !line.starts_with(but_for)));
    lines.sort();
    lines
}

/// A connection that stays open.
struct Caller(BufReader<TcpStream>);

impl Caller {
    async fn new(site: &Site) -> Self {
        Self(BufReader::new(connect(site.grid.url(), Ipv4Addr::LOCALHOST).await))
    }

    async fn say(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// The status, whether it came by the lane, and the length of the body.
    async fn hear(&mut self) -> (u16, bool, usize) {
        let head = read_head(&mut self.0).await.unwrap();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.0.read_exact(&mut body).await.unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), !head.contains("date:"), body.len())
    }

    async fn ask(&mut self, text: &str) -> (u16, bool, usize) {
        self.say(text).await;
        self.hear().await
    }
}

fn get(name: &str) -> String {
    format!("GET /{ASSET}?{name} HTTP/1.1\r\nHost: x\r\n\r\n")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn grid_and_caller_hear_the_same_by_either_way() {
    let (site, heard) = start().await;
    let by_lane = ["plain", "missing", "large"];
    let others = ["moved", "unchanged", "chunked", "endless", "two-lengths", "signed-length", "surplus", "?"];
    for name in by_lane.into_iter().chain(others) {
        let call = || {
            let headers = ["X-Forwarded-For", "FORWARDED", "Remote_Addr", "Proxy-X", "TE", "Host", "X-Kept"];
            let call = request("GET", &site.url(&format!("{ASSET}?{name}"))).header("X-Empty", "");
            headers.into_iter().fold(call, |call, header| call.header(header, "203.0.113.1"))
        };
        let (plain, plain_heard) = (call().send().await, heard.lock().pop().unwrap().1);
        let (full, full_heard) =
            (call().header("Content-Length", "0").send().await, heard.lock().pop().unwrap().1);
        assert_eq!(
            [plain.head.contains("date:"), full.head.contains("date:")],
            [others.contains(&name), true]
        );
        assert_eq!(lines(&plain_heard, "content-length"), lines(&full_heard, "content-length"), "{name}");
        assert_eq!(lines(&plain.head, "date"), lines(&full.head, "date"), "{name}");
        assert!(plain.text == full.text, "{name}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn callers_share_a_connection_to_the_grid_until_the_grid_closes_it() {
    let (site, heard) = start().await;
    let (mut one, mut other) = (Caller::new(&site).await, Caller::new(&site).await);
    assert_eq!(one.ask(&get("plain")).await, (200, true, 5));
    assert_eq!(other.ask(&get("large")).await, (200, true, LARGE_BYTES));
    assert_eq!(one.ask(&get("missing")).await, (404, true, 0));
    assert_eq!(one.ask(&get("plain")).await, (200, true, 5));
    assert_eq!(Vec::from_iter(heard.lock().iter().map(|(number, _)| *number)), [0, 0, 0, 1]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_request_is_lost_or_slipped_past_when_the_lane_steps_aside() {
    let (site, heard) = start().await;
    let (plain, private) = (get("plain"), "GET /accounts?plain HTTP/1.1\r\n\r\n");
    let with = |header: &str| plain.replace("Host: x", header);
    for (text, statuses) in [
        (plain.repeat(2), &[200, 200][..]),
        (plain.clone() + private, &[200, 404]),
        (with(&format!("Content-Length: {}", private.len())) + private, &[413]),
        (with(&format!("X-Long: {}", "a".repeat(2000))), &[200]),
        (with("Connection: upgrade"), &[200]),
        (get("moved"), &[302]),
    ] {
        let mut caller = Caller::new(&site).await;
        assert_eq!(caller.ask(&plain).await, (200, true, 5));
        caller.say(&text).await;
        for status in statuses {
            assert!(matches!(caller.hear().await, (heard, false, _) if heard == *status), "{text}");
        }
    }
    assert!(heard.lock().iter().all(|(_, head)| head.starts_with("GET /assets/")));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_reply_that_the_grid_cuts_short_ends_the_callers_connection() {
    let (site, _) = start().await;
    let (mut caller, mut reply) = (Caller::new(&site).await, String::new());
    caller.say(&get("short")).await;
    caller.0.read_to_string(&mut reply).await.unwrap();
    assert_eq!(reply, "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhello");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_new_policy_reaches_an_open_connection() {
    let (site, _) = start().await;
    let mut caller = Caller::new(&site).await;
    assert_eq!(caller.ask(&get("plain")).await, (200, true, 5));
    site.trust("[levels.untrusted]\nexport_assets = false\n").await;
    assert_eq!(caller.ask(&get("plain")).await.0, 403);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_connection_on_which_the_grid_has_stirred_while_idle_serves_nobody_again() {
    let (site, heard) = start().await;
    let mut caller = Caller::new(&site).await;
    for name in ["then-closes", "then-speaks"] {
        assert_eq!(caller.ask(&get(name)).await, (200, true, 5));
        AFTERWARDS.add_permits(1);
        eventually(name, async || heard.lock().pop_if(|(_, last)| last == "done")).await;
        // By its answer to this, the gateway has taken in all that came before.
        request("GET", &site.url("accounts")).send().await;
    }
    assert_eq!(caller.ask(&get("plain")).await, (200, true, 5));
    assert_eq!(Vec::from_iter(heard.lock().iter().map(|(number, _)| *number)), [0, 1, 2]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_large_reply_passes_whole_over_tls() {
    let (site, _) = start().await;
    let call = request("GET", &site.url(&format!("{ASSET}?large")));
    let reply = call.tls(gridward_certs::stranger_client(false).unwrap()).send().await;
    assert_eq!((reply.head.contains("date:"), reply.text.len()), (false, LARGE_BYTES));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs libfaketime"]
async fn a_grid_that_never_answers_is_asked_once_and_then_given_up() {
    let (mut site, heard) = start().await;
    let mut serve = serve_with_faketime(&site);
    serve.env("FAKETIME", format!("+0 x{CLOCK_SPEED}")).env("FAKETIME_DONT_FAKE_MONOTONIC", "0");
    site.restart_as(serve).await;
    let ask = async |name: &str| {
        let reply = request("GET", &site.url(&format!("{ASSET}?{name}"))).send().await;
        assert!(reply.status == 502 && reply.text.contains("did not answer in time"), "{name}: {reply:?}");
        assert_eq!(heard.lock().iter().filter(|(_, head)| head.contains(name)).count(), 1, "{name}");
    };
    tokio::join!(ask("silence"), ask("stuck"));
    let metrics = request("GET", &site.admin_url("metrics")).from(site.ip);
    let metrics =
        metrics.header("Authorization", &format!("Bearer {}", site.admin_token())).send().await.text;
    assert!(metrics.contains("gridward_refusals_total{code=\"grid-down\"} 2\n"), "{metrics}");
}

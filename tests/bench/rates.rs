//! Requests a second, beside nginx with two workers. wrk makes the load, over 32 connections.

use std::{
    fs,
    path::Path,
    process::{Child, Command},
};

use gridward_practice::Kind;
use gridward_wire::{
    GridUrl,
    xmlrpc::{Call, Struct},
};
use uuid::Uuid;

use crate::{
    megabytes, setting,
    support::{Site, address, eventually, http::request, traveller},
};

const SMALL: &str = "assets/00000000-0000-4000-8000-000000000001";
const LARGE: &str = "assets/00000000-0000-4000-8000-000000000002";
const LOOKUP: &str = "sim/Docks?agent=22222222-2222-4222-8222-222222222222&home=http://home.test:8002/";
/// Runs of each, taken in turn. Many short ones share a host's ups and downs best.
const ROUNDS: usize = 31;
const ROUND_SECONDS: f64 = 1.0;

pub(crate) async fn run() {
    let (ip, folder) = (address(), tempfile::tempdir().unwrap());
    let root = folder.path();
    let origin: GridUrl = format!("{ip}:8080").parse().unwrap();
    // A stranger's fetches, so that the policy is asked about each.
    let to_origin = |config: String| {
        let lines = config.lines().map(|line| {
            if line.starts_with("upstream") { format!("upstream = \"{origin}\"") } else { line.into() }
        });
        lines.collect::<Vec<_>>().join("\n")
    };
    let (mut proxy, site) = (Site::start(Kind::Robust).await, Site::start(Kind::Robust).await);
    // Only a traveller's inventory may be read.
    let mut resident = traveller(&proxy.grid).await;
    resident.teleport(&site.grid.address("Docks")).await.unwrap();
    let config = proxy.dir.path().join("gridward.toml");
    fs::write(&config, to_origin(fs::read_to_string(&config).unwrap())).unwrap();
    proxy.restart().await;

    fs::create_dir(root.join("assets")).unwrap();
    fs::write(root.join(SMALL), [b'a'; 2048]).unwrap();
    fs::write(root.join(LARGE), vec![b'a'; 100_000_000]).unwrap();
    fs::write(root.join("lookup"), request("GET", &site.url(LOOKUP)).send().await.text).unwrap();
    let issued = rcgen::generate_simple_self_signed(["grid.test".into()]).unwrap();
    fs::write(root.join("tls.pem"), issued.cert.pem() + &issued.signing_key.serialize_pem()).unwrap();
    let answer = Struct::default().with("result", "True").to_response();
    let origin = format!(
        "server {{ listen {ip}:8080; root .; client_body_buffer_size 64k;
             location = / {{ return 200 '{answer}'; }} location = /xinventory {{ return 200 '{answer}'; }} }}"
    );
    let _origin = Nginx::start(root, "origin", 1, &origin).await;
    let front = format!(
        "upstream origin {{ server {ip}:8080; keepalive 64; }}
         server {{ listen {ip}:8081; client_body_buffer_size 64k; location / {{ proxy_pass http://origin; proxy_http_version 1.1;
             proxy_set_header Connection \"\"; proxy_set_header X-Forwarded-For $remote_addr; }} }}
         server {{ listen {ip}:8443 ssl; ssl_protocols TLSv1.3; ssl_certificate tls.pem; ssl_certificate_key tls.pem; root .; }}"
    );
    let _front = Nginx::start(root, "front", 2, &front).await;

    let both = |work, path, script: String| {
        fs::write(root.join("wrk.lua"), script).unwrap();
        compare(work, &proxy.url(path), &format!("http://{ip}:8081/{path}"), Some(&root.join("wrk.lua")));
    };
    let post = |kind, body| {
        format!("wrk.method = 'POST' wrk.headers['Content-Type'] = '{kind}' wrk.body = [[{body}]]")
    };
    let (avatar, id) = (resident.avatar(), Uuid::max());
    let about = Struct::default().with("userID", avatar).with("targetUserID", id);
    let friends = (0..200).fold(about.clone(), |all, n| {
        all.with(&format!("friend_{n}"), format!("{id};{};A Friend;1a2b3c4d", site.grid.url()))
    });
    let read = format!("METHOD=GETFOLDERCONTENT&PRINCIPAL={avatar}&FOLDER={id}");
    both("2 KB assets passed on", SMALL, String::new());
    both("a small XML-RPC call", "", post("text/xml", Call::new("get_uui", about).to_xml()));
    both(
        "a status for 200 friends",
        "",
        post("text/xml", Call::new("status_notification", friends).to_xml()),
    );
    both("an inventory read", "xinventory", post("application/x-www-form-urlencoded", read));
    both("a new connection for each asset", SMALL, "wrk.headers['Connection'] = 'close'".into());
    let before = megabytes(&proxy, "VmHWM");
    let length = request("GET", &proxy.url(LARGE)).send().await.text.len();
    println!(
        "an asset of {length} bytes: peak memory {before:.1} MB before, {:.1} MB after",
        megabytes(&proxy, "VmHWM")
    );

    let lookup = site.url(LOOKUP).replace("http://1", "https://1");
    compare("lookups over TLS", &lookup, &format!("https://{ip}:8443/lookup"), None);
    let (before, mut done) = (megabytes(&site, "VmRSS"), 0.0);
    while done < 1e6 {
        done += wrk(&lookup, None).rate * ROUND_SECONDS;
    }
    println!("{done:.0} more lookups: {before:.1} MB before, {:.1} MB after", megabytes(&site, "VmRSS"));
}

struct Run {
    rate: f64,
    p99_ms: f64,
}

fn compare(work: &str, ours: &str, theirs: &str, script: Option<&Path>) {
    let count = setting("GRIDWARD_ROUNDS", ROUNDS);
    let rounds: Vec<_> = (0..count).map(|_| [wrk(ours, script), wrk(theirs, script)]).collect();
    let quartiles = |figure: &dyn Fn(&[Run; 2]) -> f64| {
        let mut figures: Vec<_> = rounds.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarter| figures[quarter * count / 4])
    };
    let [ours, theirs] = [0, 1].map(|side| {
        let (rate, p99) = (quartiles(&|runs| runs[side].rate)[1], quartiles(&|runs| runs[side].p99_ms)[1]);
        format!("{rate:.0} a second (p99 {p99:.2} ms)")
    });
    let [low, ratio, high] = quartiles(&|[ours, theirs]| ours.rate / theirs.rate);
    println!("{work}: {ours}, nginx {theirs}: {ratio:.2} times (quartiles {low:.2} and {high:.2})");
}

fn wrk(url: &str, script: Option<&Path>) -> Run {
    let duration = format!("-d{ROUND_SECONDS}s");
    let mut wrk = Command::new("wrk");
    wrk.args(script.iter().flat_map(|script| [Path::new("-s"), script]));
    let output = wrk.args(["-t1", "-c32", &duration, "--latency", url]).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let after = |label| report.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap().trim();
    let in_ms = |(unit, ms): (&str, f64)| Some(after("99%").strip_suffix(unit)?.parse::<f64>().ok()? * ms);
    let p99_ms = [("us", 1e-3), ("ms", 1.0), ("s", 1e3)].into_iter().find_map(in_ms).unwrap();
    Run { rate: after("Requests/sec:").parse().unwrap(), p99_ms }
}

struct Nginx(Child);

impl Nginx {
    async fn start(root: &Path, name: &str, workers: u32, servers: &str) -> Self {
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {name}-{kind};"));
        let config = format!(
            "daemon off; user {}; worker_processes {workers}; pid {name}.pid; events {{}}
             http {{ access_log off; keepalive_requests 1000000; {} {servers} }}",
            std::env::var("USER").unwrap_or("root".into()),
            temporary.concat(),
        );
        fs::write(root.join(name), config).unwrap();
        let nginx = Self(
            Command::new("nginx").arg("-p").arg(root).args(["-e", "stderr", "-c", name]).spawn().unwrap(),
        );
        eventually("nginx to start", async || root.join(format!("{name}.pid")).exists().then_some(())).await;
        nginx
    }
}

impl Drop for Nginx {
    /// By a signal that lets it stop its workers.
    fn drop(&mut self) {
        let _ = Command::new("kill").arg(self.0.id().to_string()).status();
        let _ = self.0.wait();
    }
}

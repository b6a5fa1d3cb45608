//! Faults of the machine itself: a clock that jumps, and a disk that is really full.
#![cfg(target_os = "linux")]

use std::{fs, path::PathBuf, process::Command};

use gridward_practice::Kind;
use gridward_wire::agent::AccessQuery;

use crate::{
    failures::refusal,
    support::{
        Site, clock::serve_with_faketime, eventually, http::request, route, stock, traveller, wired::Wired,
    },
};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs libfaketime"]
async fn a_jump_of_the_clock_either_way_costs_only_the_cookies_not_yet_used() {
    let (Wired { mut site, simulator, robust: _robust }, far) = (Wired::start().await, stock(Kind::Robust));
    let mut serve = serve_with_faketime(&site);
    let (clock, draft) = (site.dir.path().join("clock"), site.dir.path().join("clock.new"));
    let set_clock = |offset| fs::write(&draft, offset).and_then(|()| fs::rename(&draft, &clock)).unwrap();
    set_clock("+0");
    serve
        .env("FAKETIME_TIMESTAMP_FILE", &clock)
        .envs(["FAKETIME_NO_CACHE", "DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|key| (key, "1")));
    site.restart_as(serve).await;

    let (mut resident, away) = (traveller(&site.grid).await, site.departure(&far, "Plaza"));
    let avatar = resident.avatar();
    let query = async |path: &str, region: &str| {
        let query = AccessQuery::new(site.grid.url(), [128.0; 3]).to_json();
        let call = request("QUERYACCESS", &format!("{path}agent/{avatar}/{region}/"));
        call.body("application/json", query).send().await.text
    };
    for (offset, is_undone) in [("+3h", false), ("+0", true), ("-3h", false), ("+0", true)] {
        resident.teleport(&away).await.unwrap();
        let unused = request("GET", &site.url(&format!("sim/Docks?agent={avatar}"))).send().await.json();

        // In the middle of the homecoming.
        simulator.forget();
        simulator.hold("PUT ");
        let jump = async {
            eventually("the second hop", async || (simulator.heard("PUT /agent") > 0).then_some(())).await;
            set_clock(offset);
            simulator.hold(None);
        };
        let (hops, ()) = tokio::join!(resident.teleport_home(), jump);
        assert_eq!(route(&hops.unwrap()), ["Transit", "Plaza"], "{offset}");
        let answer = query(unused["server_uri"].as_str().unwrap(), unused["trip_id"].as_str().unwrap()).await;
        assert!(answer.contains("has expired"), "{offset}: {answer}");

        // Back at its own time, a cookie from before both jumps is fresh again, but still spent.
        if !is_undone {
            let transit = resident.hops().remove(0);
            set_clock("+0");
            let answer = query(transit.seed.split_once("CAPS/").unwrap().0, &transit.id.to_string()).await;
            assert!(answer.contains("already been used"), "{offset}: {answer}");
            set_clock(offset);
        }
    }
    site.settled().await;
    assert_eq!(site.trips().iter().filter(|trip| trip["outcome"] == "arrived").count(), 8);
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs user namespaces"]
async fn on_a_full_disk_only_residents_coming_home_get_through_until_there_is_room() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (away, dir) = (site.departure(&far, "Plaza"), site.dir.path().to_owned());
    // Its log is on a full disk from the start.
    let mut serve = private(
        r#"cd "$1"; mount -t tmpfs -o size=8m none "$1"; cp -R . "$1"; echo serving >&2
           exec "$0" serve --dir "$1" 2>/dev/full"#,
    );
    serve.arg(env!("CARGO_BIN_EXE_gridward")).arg(&dir);
    site.restart_as(serve).await;
    eventually("the gateway", async || (site.run(&["status"]).0 == 0).then_some(())).await;
    let disk = PathBuf::from(format!("/proc/{}/root{}", site.pid(), dir.display()));

    let (mut abroad, mut at_home, mut visitor) =
        (traveller(&site.grid).await, traveller(&site.grid).await, traveller(&far).await);
    abroad.teleport(&away).await.unwrap();
    site.settled().await;
    let filled = fs::write(disk.join("filler"), vec![0; 8 << 20]);
    assert_eq!(filled.unwrap_err().kind(), std::io::ErrorKind::StorageFull);

    for trip in [at_home.teleport(&away).await, visitor.teleport(&site.grid.address("Docks")).await] {
        let reason = refusal(trip);
        assert!(reason.contains("the disk that holds the database is full"), "{reason}");
    }
    far.plant_on_leavers("Gift");
    abroad.teleport_home().await.unwrap();
    assert_eq!(site.grid.whereabouts(abroad.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
    let mut newcomer = traveller(&site.grid).await;
    let (status, report) = site.run(&["status"]);
    assert!(status == 1 && report["problems"].to_string().contains("is full"), "{report}");
    assert_eq!(request("GET", &site.admin_url("ready")).send().await.status, 503);

    fs::remove_file(disk.join("filler")).unwrap();
    for resident in [&mut at_home, &mut newcomer, &mut abroad] {
        assert_eq!(route(&resident.teleport(&away).await.unwrap()), ["Transit", "Plaza"]);
    }
    // Open files outlive the mount, and are at rest once the gateway is.
    let names = ["gridward.db", "gridward.db-wal"];
    let files = names.map(|name| fs::File::open(disk.join(name)).unwrap());
    site.kill();
    let _ = fs::remove_file(dir.join("gridward.db-shm"));
    for (name, mut file) in names.into_iter().zip(files) {
        std::io::copy(&mut file, &mut fs::File::create(dir.join(name)).unwrap()).unwrap();
    }
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
    let arrived =
        |trip: &&serde_json::Value| trip["direction"] == "departure" && trip["outcome"] == "arrived";
    assert_eq!(site.trips().iter().filter(arrived).count(), 4);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs libfaketime"]
async fn starts_with_the_date_400_days_ahead_remove_nothing() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    resident.teleport(&site.departure(&far, "Plaza")).await.unwrap();
    site.recorded("departure", "arrived").await;

    let db = rusqlite::Connection::open(site.dir.path().join("gridward.db")).unwrap();
    for _ in 0..2 {
        let mut serve = serve_with_faketime(&site);
        serve.env("FAKETIME", "+400d").envs(["DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|key| (key, "1")));
        site.kill();
        // A sweep ends by answering this request for a scrub.
        db.execute("INSERT INTO scrub_due VALUES (1)", []).unwrap();
        site.restart_as(serve).await;
        let is_swept = || !db.prepare("SELECT 1 FROM scrub_due").unwrap().exists([]).unwrap();
        eventually("the sweep", async || is_swept().then_some(())).await;
        assert_eq!(site.trips().len(), 1);
        assert!(site.log().contains("if the date is wrong"), "{}", site.log());
    }
    site.restart().await;
    resident.teleport_home().await.unwrap();
    assert_eq!(site.recorded("homecoming", "arrived").await["verdict"], "clean");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs user namespaces"]
async fn a_gateway_starts_on_a_full_disk_lets_people_in_and_home_and_stops_when_told() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut abroad = traveller(&site.grid).await;
    abroad.teleport(&far.address("Docks")).await.unwrap();
    site.settled().await;
    let mut serve = private(
        r#"cd "$1"; mount -t tmpfs -o size=8m none "$1"; cp -R . "$1"; cat /dev/zero >"$1/filler" || true
           exec "$0" serve --dir "$1""#,
    );
    serve.arg(env!("CARGO_BIN_EXE_gridward")).arg(site.dir.path());
    site.restart_as(serve).await;

    traveller(&site.grid).await;
    abroad.teleport_home().await.unwrap();
    assert!(site.run(&["status"]).1["problems"].to_string().contains("is full"));
    Command::new("kill").arg(site.pid().to_string()).status().unwrap();
    assert!(site.ended().await && !site.log().contains("stopping with trips under way"));
}

/// Runs a script with mounts that only it sees, and that go with it.
fn private(script: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-ec", script]);
    command
}

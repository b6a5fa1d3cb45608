//! Logins and trips while a large database is cleared out. Set `GRIDWARD_TRIPS` for another size, and
//! `GRIDWARD_TEST_POSTGRES` to move the database there first.

#[path = "../../store/src/tests/scratch.rs"]
#[allow(dead_code, reason = "the store's tests use the rest")]
mod scratch;

use std::{
    fs,
    process::Stdio,
    time::{Duration, Instant, SystemTime},
};

use gridward_practice::{Kind, Options, Resident, Traveller};
use gridward_trust::audit::{self, Direction, Entry, Head, Outcome, Timestamp};
use rusqlite::{Connection, params};
use uuid::Uuid;

use self::scratch::{Scratch, VARIABLE};
use crate::{
    setting,
    support::{Site, command, stock},
    trips::quantile,
};

const DAY: Duration = Duration::from_hours(24);
const AVATARS: usize = 5000;
const RECORDS_A_TRIP: usize = 5;
/// The oldest trips are past the limit: one in this many, or about a week's.
const ONE_IN: usize = 50;
const QUIET: Duration = Duration::from_secs(20);
/// Between one visit and the next, so that the load leaves the machine some room.
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) async fn run() {
    let stored = setting("GRIDWARD_TRIPS", 1_000_000);
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (path, file) = (site.dir.path().join("gridward.toml"), site.dir.path().join("gridward.db"));
    let mut load = Load {
        resident: site.grid.add_resident("Test", "Commuter"),
        away: site.departure(&far, "Docks"),
        trips: 0,
    };
    site.kill();
    fill(&mut Connection::open(&file).unwrap(), stored);
    println!("{stored} trips, {} MB", fs::metadata(&file).unwrap().len() / 1_000_000);

    let mut config: toml::Table = fs::read_to_string(&path).unwrap().parse().unwrap();
    let server = std::env::var_os(VARIABLE).map(|_| Scratch::new());
    if let Some(server) = &server {
        config.insert("database".into(), server.url.clone().into());
        fs::write(&path, config.to_string()).unwrap();
        let (status, moved) = site.run(&["move-database"]);
        assert_eq!(status, 0, "{moved}");
        fs::remove_file(moved["kept_as"].as_str().unwrap()).unwrap();
        server.sql("VACUUM");
    }
    let number = |sql: &str| -> i64 {
        match &server {
            Some(server) => server.sql(sql)[0].parse().unwrap(),
            None => Connection::open(&file).unwrap().query_row(sql, [], |row| row.get(0)).unwrap(),
        }
    };
    let mut keep = async |site: &mut Site, days: i64| {
        config.insert("audit".into(), toml::toml! { keep_days = days }.into());
        fs::write(&path, config.to_string()).unwrap();
        site.restart().await;
    };

    keep(&mut site, 0).await;
    load.quietly(&site, "quiet, before").await;
    site.settled().await;
    keep(&mut site, 365).await;
    let last_due = (stored / ONE_IN * RECORDS_A_TRIP) as i64;
    let is_swept = || {
        number("SELECT min(seq) FROM records") == last_due && number("SELECT count(*) FROM scrub_due") == 0
    };
    load.until(&site, &format!("retention of {} trips", stored / ONE_IN), is_swept).await;

    let mut erase = command(site.dir.path(), &["audit", "erase", &avatar(7).to_string()]);
    let mut erase = erase.stdout(Stdio::inherit()).spawn().unwrap();
    load.until(&site, "erasure", || erase.try_wait().unwrap().is_some()).await;
    assert!(erase.wait().unwrap().success());
    load.quietly(&site, "quiet, after").await;

    site.settled().await;
    let recorded = number(&format!(
        "SELECT count(*) FROM trips WHERE number > {} AND outcome = 'arrived'
             AND (direction = 'departure' OR verdict = 'clean')",
        stored * RECORDS_A_TRIP
    ));
    println!(
        "{recorded} of {} trips on record; problems: {}",
        load.trips,
        site.run(&["status"]).1["problems"]
    );
    println!("the log is intact: {}", site.run(&["audit", "verify"]).1["intact"]);
}

/// One resident, who logs in, leaves, comes home and logs out, again and again.
struct Load {
    resident: Resident,
    away: String,
    trips: usize,
}

impl Load {
    async fn quietly(&mut self, site: &Site, label: &str) {
        let began = Instant::now();
        self.until(site, label, || began.elapsed() > QUIET).await;
    }

    async fn until(&mut self, site: &Site, label: &str, mut is_over: impl FnMut() -> bool) {
        let (began, mut asked, mut logins, mut trips) =
            (Instant::now(), Instant::now(), Vec::new(), Vec::new());
        loop {
            let (options, start) = (Options { settle: Duration::ZERO, ..Options::default() }, Instant::now());
            let mut traveller =
                Traveller::login_with(site.grid.url(), &self.resident, options).await.unwrap();
            logins.push(start.elapsed());
            for search in [&self.away, &site.grid.address("Plaza")] {
                let start = Instant::now();
                traveller.teleport(search).await.unwrap();
                trips.push(start.elapsed());
                while traveller.open_circuits().len() > 1 {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
            traveller.logout().await.unwrap();
            tokio::time::sleep(PAUSE).await;
            if asked.elapsed() > Duration::from_secs(1) {
                if is_over() {
                    break;
                }
                asked = Instant::now();
            }
        }
        self.trips += trips.len();
        println!("{label}, {:.0?}:", began.elapsed());
        for (name, mut times) in [("logins", logins), ("trips", trips)] {
            let [median, p99] = [0.5, 0.99].map(|share| quantile(&mut times, share));
            let slowest = times.last().unwrap();
            println!("  {} {name}: median {median:.1?}, p99 {p99:.1?}, slowest {slowest:.1?}", times.len());
        }
    }
}

fn avatar(number: usize) -> Uuid {
    Uuid::from_u64_pair((number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15), 1)
}

/// Writes a log that verifies, of visits from 40 grids.
fn fill(db: &mut Connection, trips: usize) {
    const HOME: &str = "home.example:8002";
    db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000")
        .unwrap();
    let (tx, now, mut head) = (db.transaction().unwrap(), SystemTime::now(), Head::default());
    let mut add_record = tx.prepare("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)").unwrap();
    let sql = "INSERT INTO trips VALUES (?1, ?2, ?3, ?3, ?4, ?5, 'http://' || ?6, 'arrival', 'http://' || ?6,
                   'http://' || ?7, 'Plaza', 'arrived', 'clean', 'default', NULL, NULL, ?6, ?6, ?7, NULL)";
    let mut add_trip = tx.prepare(sql).unwrap();
    for n in 0..trips {
        let age = (DAY * 360).mul_f64((trips - n) as f64 / trips as f64);
        let at = Timestamp::from(now - age - if n < trips / ONE_IN { DAY * 30 } else { DAY });
        let (trip, avatar) = (Uuid::new_v4(), avatar(n % AVATARS));
        let (name, grid) = (format!("Traveller {}", n % AVATARS), format!("g{}.example:8002", n % 40));
        add_trip.execute(params![head.seq as i64 + 1, trip, at.millis(), avatar, name, grid, HOME]).unwrap();
        let entry = |kind| Entry { kind, trip: Some(trip), ..Entry::default() };
        let entries: [Entry; RECORDS_A_TRIP] = [
            Entry {
                avatar: Some(avatar),
                name: Some(name),
                home: Some(format!("http://{grid}")),
                direction: Some(Direction::Arrival),
                from: Some(format!("http://{grid}")),
                to: Some(format!("http://{HOME}")),
                region: Some("Plaza".into()),
                rule: Some("default".into()),
                ..entry(audit::Kind::Admission)
            },
            entry(audit::Kind::Step),
            Entry { verdict: Some("clean".into()), ..entry(audit::Kind::Vetting) },
            entry(audit::Kind::Step),
            Entry { outcome: Some(Outcome::Arrived), ..entry(audit::Kind::End) },
        ];
        for mut entry in entries {
            let record = head.append(at, trip.into_bytes(), &mut entry);
            let content = record.content.unwrap();
            let row = params![
                record.seq as i64,
                at.millis(),
                trip,
                record.digest,
                record.hash,
                content.salt,
                content.entry
            ];
            add_record.execute(row).unwrap();
        }
    }
    drop((add_record, add_trip));
    tx.commit().unwrap();
}

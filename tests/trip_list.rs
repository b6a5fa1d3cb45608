//! How long the console's pages take over a million records: `cargo bench -p gridward --bench trip_list`.
//!
//! Each time is of one whole request to the real binary, from connecting to the page's last byte.
#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

mod support;

use std::time::{Instant, SystemTime};

use gridward_practice::Kind;
use support::{Site, http::request};

/// Five records each.
const TRIPS: i64 = 200_000;
const RUNS: usize = 11;

/// A trip a minute up to now, by 5,000 avatars from 40 grids. The rows go in directly, so their hashes
/// make no chain; no page reads those.
const FILL: &str = "
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?1),
visits AS (SELECT n, ?2 - (?1 - n) * 60000 AS at, 'g' || (n % 40) || '.example:8002' AS grid FROM numbers)
INSERT INTO trips
SELECT 1000 + n * 5, randomblob(16), at, at + 900, unhex(printf('%032x', n % 5000)), 'Traveller ' || (n % 5000),
       'http://' || grid, 'arrival', 'http://' || grid, 'http://home.example:8002/', 'Plaza',
       iif(n % 13 = 0, 'refused', 'arrived'), iif(n % 101 = 0, 'suspicious', 'clean'), 'default', NULL, NULL,
       grid, grid, 'home.example:8002', NULL
FROM visits";
const FILL_RECORDS: &str = r#"
INSERT INTO records
SELECT number + column1, began + column1, id, zeroblob(32), zeroblob(32), zeroblob(16),
       '{"kind":"step","name":"' || name || '","from":"' || origin || '","detail":{"step":"delivering"}}'
FROM trips CROSS JOIN (VALUES (0), (1), (2), (3), (4))"#;

#[tokio::main]
async fn main() {
    let mut site = Site::start(Kind::Robust).await;
    site.kill();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let db = rusqlite::Connection::open(site.dir.path().join("gridward.db")).unwrap();
    db.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -200000").unwrap();
    let trips = db.execute(FILL, [TRIPS, now]).unwrap();
    println!("{} records, {trips} trips", db.execute(FILL_RECORDS, []).unwrap());
    drop(db);
    site.restart().await;

    println!("{:32}{:>6}{:>12}{:>12}", "page", "trips", "median", "slowest");
    for (label, path) in [
        ("newest", "trips"),
        ("a page halfway back", &format!("trips?after={}-0", now - trips as i64 * 30_000)),
        ("one avatar", "trips?avatar=00000000-0000-0000-0000-000000000007"),
        ("one grid", "trips?grid=g3.example:8002"),
        ("one grid, suspicious", "trips?grid=g3.example:8002&verdict=suspicious"),
        ("refused", "trips?outcome=refused"),
        ("a common name", "trips?avatar=traveller+12"),
        ("a name that nobody has", "trips?avatar=nobody"),
        ("a direction that nobody took", "trips?direction=departure"),
        ("overview of a week", "?span=week"),
    ] {
        let (mut times, mut shown) = (Vec::new(), 0);
        for _ in 0..RUNS {
            let asked = request("GET", &site.admin_url(path))
                .header("Authorization", &format!("Bearer {}", site.admin_token()));
            let began = Instant::now();
            let reply = asked.send().await;
            times.push(began.elapsed().as_secs_f64() * 1000.0);
            assert_eq!(reply.status, 200, "{reply:?}");
            shown = reply.text.matches("href=\"/trips/").count();
        }
        times.sort_by(f64::total_cmp);
        println!("{label:32}{shown:6}{:9.1} ms{:9.1} ms", times[RUNS / 2], times[RUNS - 1]);
    }
}

//! The store's figures. It lives among the tests because the store is private to the binary:
//! `cargo test --release -p gridward --bin gridward store_figures -- --ignored --nocapture`

use std::time::Instant;

use tokio::task::JoinSet;

use super::*;

/// Five records each: a million in all.
const TRIPS: u64 = 200_000;
const TRAVELLERS_AT_ONCE: u64 = 64;

#[tokio::test]
#[ignore = "a benchmark"]
async fn store_figures() {
    let store = Fixture::on(Engine::Sqlite);
    let started = Instant::now();
    let mut travellers = JoinSet::new();
    for first in 0..TRAVELLERS_AT_ONCE {
        let store = store.store.clone();
        travellers.spawn(async move {
            for n in (first..TRIPS).step_by(TRAVELLERS_AT_ONCE as usize) {
                travel(&store, n).await;
            }
        });
    }
    travellers.join_all().await;
    println!("{:.0} trips a second", TRIPS as f64 / started.elapsed().as_secs_f64());
    println!("{} MB", fs::metadata(store.site.dir.path().join(FILE_NAME)).unwrap().len() >> 20);

    let any = TripFilter::default;
    for (label, filter) in [
        ("newest", any()),
        ("one avatar", TripFilter { avatar: Some(id(7)), ..any() }),
        ("busiest grid", TripFilter { grid: vec![grid("home")], ..any() }),
        (
            "one grid, suspicious",
            TripFilter { grid: vec![grid("g3")], verdict: Some("suspicious".into()), ..any() },
        ),
        ("oldest day", TripFilter { until: Some(day(1).into()), ..any() }),
        ("a name that nobody has", TripFilter { name: Some("nobody".into()), ..any() }),
        (
            "that name, busiest grid",
            TripFilter { name: Some("nobody".into()), grid: vec![grid("home")], ..any() },
        ),
    ] {
        timed(label, store.trips(filter, None, 50)).await.unwrap();
    }
    assert!(timed("verify", store.check()).await.intact);
    timed("erase", store.erase(day(200), id(7))).await.unwrap();
}

/// Three commits, each of which waits for the disk.
async fn travel(store: &Store, n: u64) {
    let (trip, avatar, now) = (Uuid::new_v4(), id((n % 5000).into()), day(0) + Duration::from_secs(n * 60));
    let mut records =
        visit(trip, avatar, &format!("Traveller {}", n % 5000), &format!("g{}", n % 40)).into_iter();
    let step = Entry { trip: Some(trip), ..Entry::default() };
    let verdict = Some(if n.is_multiple_of(101) { "suspicious" } else { "clean" }.into());
    let snapshot = Change::Snapshot { session: trip, trip, avatar_data: vec![7; 8192].into() };

    store
        .commit(now, records.next().into_iter().chain([Change::Spend { trip, expires: now }]).collect())
        .await
        .unwrap();
    store.note(now, step.clone());
    store.commit(now, records.next().into_iter().chain([snapshot]).collect()).await.unwrap();
    store.note(now, Entry { verdict, ..step });
    store.commit(now, records.chain([Change::Logout { session: trip }]).collect()).await.unwrap();
}

async fn timed<T>(label: &str, work: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let result = work.await;
    println!("{label}: {:.1?}", started.elapsed());
    result
}

//! Housekeeping beside other work.

use std::{pin::pin, sync::mpsc};

use gridward_datadir::config::Retention;
use tokio::{sync::oneshot, task::JoinSet};

use super::{durability::departure, forgetting::everything_about, *};

on_both_databases! {
    commits_get_in_between_the_steps_of_retention_and_the_log_verifies_after_each,
    retention_that_was_cut_short_is_finished_by_the_next_sweep,
    an_erasure_beside_a_writer_that_never_rests_loses_nothing_else,
    a_long_read_holds_up_an_erasure_and_no_commit,
    an_erasure_goes_on_when_its_caller_has_gone,
    a_record_that_a_trip_gets_during_its_removal_is_signed_for,
}

/// The trips' records are interleaved, so every step leaves some of a removed trip's for later.
async fn old_trips(engine: Engine, trips: u128) -> Fixture {
    let store = Fixture::on(engine);
    let visits = Vec::from_iter((0..trips).map(|n| visit(id(n), BEN, "Ben", "beta")));
    let in_turn = |crowd: &[Vec<Change>]| {
        Vec::from_iter((0..3).flat_map(|n| crowd.iter().map(move |it| it[n].clone())))
    };
    store.apply(visits.chunks(20).flat_map(in_turn)).await;
    store
}

async fn first_record(store: &Store) -> i64 {
    store.report(|db| db.one("SELECT min(seq) FROM records", (), |row| row.get(0))).await.unwrap()
}

async fn commits_get_in_between_the_steps_of_retention_and_the_log_verifies_after_each(engine: Engine) {
    // More than one read finds.
    let (store, retention) = (old_trips(engine, 3400).await, Retention::default());
    let travel = async {
        let mut midway = 0;
        while first_record(&store).await < 10_200 {
            store.commit(day(400), visit(Uuid::new_v4(), ADA, "Ada", "beta")).await.unwrap();
            if midway < 3 && (2..10_200).contains(&first_record(&store).await) {
                assert_eq!(store.check().await.faults, []);
                midway += 1;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        midway
    };
    let (swept, midway) = tokio::join!(store.sweep(day(400), &retention), travel);
    assert_eq!((swept, midway > 0), (Ok(()), true));
    assert_eq!(store.check().await.faults, []);
    assert!(!store.holds(BEN).await);
}

async fn retention_that_was_cut_short_is_finished_by_the_next_sweep(engine: Engine) {
    let (store, retention) = (old_trips(engine, 1000).await, Retention::default());
    tokio::select! {
        _ = store.sweep(day(400), &retention) => panic!("it took one step"),
        () = async { while first_record(&store).await == 1 {} } => {}
    }
    let store = store.restart();
    let found = store.check().await;
    assert!(found.intact && found.first < 3000, "{found:?}");

    store.sweep(day(400), &retention).await.unwrap();
    let found = store.check().await;
    assert_eq!((found.faults, found.first), (vec![], 3000));
    assert!(!store.holds(BEN).await);
}

async fn an_erasure_beside_a_writer_that_never_rests_loses_nothing_else(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply((0..30).flat_map(|_| everything_about(BEN, "benword"))).await;
    let (stop, stopped) = tokio::sync::watch::channel(false);
    let mut travellers = JoinSet::new();
    for (store, stopped) in vec![(store.store.clone(), stopped); 4] {
        travellers.spawn(async move {
            let mut trips = Vec::new();
            while !*stopped.borrow() {
                let trip = Uuid::new_v4();
                store.commit(day(0), departure(trip)).await.unwrap();
                assert_eq!(store.snapshot(trip).await.unwrap().unwrap(), trip.as_bytes().repeat(500));
                store.commit(day(0), vec![Change::Logout { session: trip }]).await.unwrap();
                trips.push(trip);
            }
            trips
        });
    }
    assert_eq!(store.beside().erase(day(0), BEN).await.unwrap().trips, 30);
    stop.send(true).unwrap();

    let trips = travellers.join_all().await.concat();
    let found = store.check().await;
    assert_eq!((found.faults, found.records), (vec![], 121 + 3 * trips.len() as u64));
    let snapshots = store.report(|db| db.exists("SELECT 1 FROM snapshots", ())).await;
    assert_eq!(snapshots, Ok(false), "a logout takes its snapshot with it");
    assert!(!store.holds("benword").await && !store.holds(BEN).await);
}

async fn a_long_read_holds_up_an_erasure_and_no_commit(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply(everything_about(BEN, "benword")).await;
    let ((end, ended), (begun, has_begun)) = (mpsc::channel::<()>(), oneshot::channel());
    let read = store.report(move |db| {
        db.exists("SELECT 1 FROM records", ())?;
        _ = (begun.send(()), ended.recv());
        Ok(())
    });
    let erase = async {
        has_begun.await.unwrap();
        let mut erasure = pin!(store.erase(day(0), BEN));
        let travel = async {
            while !store.report(|db| db.exists("SELECT 1 FROM scrub_due", ())).await.unwrap() {}
            for n in 0..20 {
                store.apply(departure(id(n))).await;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::select! {
            early = &mut erasure => panic!("ended while a reader could see the person: {early:?}"),
            () = travel => drop(end),
        }
        erasure.await.unwrap()
    };
    let (read, erased) = tokio::join!(read, erase);
    assert_eq!((read, erased.trips), (Ok(()), 1));
    assert!(!store.holds("benword").await);
}

async fn an_erasure_goes_on_when_its_caller_has_gone(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply(everything_about(BEN, "benword")).await;
    assert_eq!(futures_util::FutureExt::now_or_never(store.erase(day(0), BEN)), None);
    let gone = async { while store.agreed_terms(BEN, grid("benword")).await.unwrap().is_some() {} };
    tokio::time::timeout(Duration::from_secs(30), gone).await.unwrap();
    assert_eq!(store.check().await.removed, 4);
}

async fn a_record_that_a_trip_gets_during_its_removal_is_signed_for(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply(visit(id(1), BEN, "Ben", "beta")).await;
    let mut plan = removal::Plan::new(Kind::Erasure, day(0).into(), store.site.key.clone());
    let mut plan = store.report(move |db| plan.add_trip(db, id(1)).map(|()| plan)).await.unwrap();
    store.apply([Change::Record(Entry { trip: Some(id(1)), ..Entry::default() })]).await;
    let remove = move |db: &Transaction, trip| plan.sign(db).and_then(|()| plan.remove_trip(db, trip, 0));
    assert_eq!(store.in_steps(vec![id(1)], remove).await, Ok(4));
    assert_eq!(store.check().await.faults, []);
}

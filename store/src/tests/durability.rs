//! Crowds, crashes and full disks.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::mpsc,
};

use tokio::task::{JoinSet, yield_now};

use super::*;
use crate::{sql::Connection, writer::MAX_QUEUED};

on_both_databases! {
    a_failing_commit_takes_no_other_in_its_group_with_it,
    two_writers_make_one_chain_and_spend_each_cookie_once,
    two_writers_never_give_out_one_id_or_link_number_twice,
    several_may_create_the_database_at_once,
    a_note_is_written_with_nothing_after_it_and_keeps_its_place_before_a_commit,
    closing_the_store_writes_the_notes_that_are_queued,
    a_backup_taken_under_load_restores_to_a_whole_log,
    killing_the_writer_loses_nothing_acknowledged,
}

/// Where [`writes_until_killed`] writes.
const VICTIM_DIR: &str = "GRIDWARD_TEST_VICTIM_DIR";
const VICTIM_URL: &str = "GRIDWARD_TEST_VICTIM_URL";

/// A departure, with all that must survive it. One id serves as trip and session.
pub(super) fn departure(trip: Uuid) -> Vec<Change> {
    let mut changes = visit(trip, ADA, "Ada", "home");
    changes.push(Change::Spend { trip, expires: day(0) });
    changes.push(Change::Snapshot { session: trip, trip, avatar_data: trip.as_bytes().repeat(500).into() });
    changes
}

/// Holds the writer until the result is dropped, so that what is queued meanwhile shares a group.
async fn stall(store: &Store) -> mpsc::Sender<()> {
    let ((resume, resumed), (stalled, has_stalled)) = (mpsc::channel(), tokio::sync::oneshot::channel());
    let store = store.clone();
    let hold = move |_: &mut Connection| Ok((stalled.send(()), resumed.recv()));
    tokio::spawn(async move { store.0.writer.alone(hold).await });
    has_stalled.await.unwrap();
    resume
}

async fn commit_as_one_group(store: &Store, commits: Vec<Vec<Change>>) -> Vec<Result<(), StoreError>> {
    let stalled = stall(store).await;
    let mut tasks = Vec::new();
    for changes in commits {
        let store = store.clone();
        tasks.push(tokio::spawn(async move { store.commit(day(0), changes).await }));
        yield_now().await;
    }
    drop(stalled);
    let mut results = Vec::new();
    for task in tasks {
        results.push(task.await.unwrap());
    }
    results
}

async fn limit_pages(store: &Store, more: i64) {
    let limit = move |db: &mut Connection| {
        let Connection::Sqlite(db) = db else { unreachable!() };
        let pages: i64 = db.pragma_query_value(None, "page_count", |row| row.get(0))?;
        Ok(db.pragma_update(None, "max_page_count", pages + more)?)
    };
    store.0.writer.alone(limit).await.unwrap();
}

async fn a_failing_commit_takes_no_other_in_its_group_with_it(engine: Engine) {
    let store = Fixture::on(engine);
    let mismatch = [departure(id(2)), vec![login(SESSION, ADA), login(SESSION, BEN)]].concat();
    let group = vec![departure(id(1)), mismatch, departure(id(1)), departure(id(3))];
    let results = commit_as_one_group(&store, group).await;

    assert_eq!(results, [Ok(()), Err(StoreError::LoginMismatch), Err(StoreError::AlreadySpent), Ok(())]);
    assert!(!store.is_spent(id(2)).await.unwrap());
    let found = store.check().await;
    assert_eq!((found.intact, found.records), (true, 6));
}

async fn two_writers_make_one_chain_and_spend_each_cookie_once(engine: Engine) {
    let store = Fixture::on(engine);
    let mut tasks = JoinSet::new();
    for writer in [store.store.clone(), store.beside()] {
        tasks.spawn(async move {
            let mut spent = 0;
            for n in 0..40 {
                match writer.commit(day(0), departure(id(n))).await {
                    Ok(()) => spent += 1,
                    Err(error) => assert_eq!(error, StoreError::AlreadySpent),
                }
            }
            spent
        });
    }
    assert_eq!(tasks.join_all().await.iter().sum::<u32>(), 40);
    let found = store.check().await;
    assert_eq!((found.intact, found.records), (true, 120));
}

async fn two_writers_never_give_out_one_id_or_link_number_twice(engine: Engine) {
    let store = Fixture::on(engine);
    let mut tasks = JoinSet::new();
    for (first, writer) in [(0, store.store.clone()), (20, store.beside())] {
        tasks.spawn(async move {
            for n in first..first + 20 {
                writer.commit(day(0), vec![login(id(n), id(n))]).await.unwrap();
                writer
                    .save_link(Link { id: id(n), grid: grid("beta"), region: id(n), name: String::new() })
                    .await
                    .unwrap();
            }
        });
    }
    tasks.join_all().await;
    assert!(store.stays().await.unwrap().iter().map(|stay| stay.id).eq(1..=40));
    assert!(store.links().await.unwrap().iter().map(|(number, _)| *number).eq(1..=40));
}

async fn several_may_create_the_database_at_once(engine: Engine) {
    let site = Site::on(engine);
    std::thread::scope(|scope| {
        let openers: Vec<_> = (0..6).map(|_| scope.spawn(|| site.try_open().err())).collect();
        openers.into_iter().for_each(|opener| assert_eq!(opener.join().unwrap(), None));
    });
    assert!(site.open().check().await.intact);
}

async fn a_note_is_written_with_nothing_after_it_and_keeps_its_place_before_a_commit(engine: Engine) {
    let store = Fixture::on(engine);
    let other = store.beside();
    // The second finds the writer asleep.
    for written in 1..=2 {
        store.note(day(0), Entry::default());
        let arrival = async {
            while other.last_seq().await.unwrap() < written {
                tokio::time::sleep(MAX_NOTE_DELAY / 10).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), arrival).await.unwrap();
        tokio::time::sleep(MAX_NOTE_DELAY * 2).await;
    }
    store.note(day(0), Entry::default());
    store.apply(departure(id(1))).await;
    assert_eq!(other.story(id(1)).await.unwrap().unwrap().records[0].seq, 4);
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;

    let store = Fixture::on(Engine::Sqlite);
    store.apply(departure(id(1))).await;
    let mode = |file: fs::DirEntry| file.metadata().unwrap().permissions().mode() & 0o777;
    let modes: Vec<_> = fs::read_dir(store.site.dir.path()).unwrap().flatten().map(mode).collect();
    assert_eq!(modes, [0o600; 3]);
}

#[tokio::test]
async fn a_full_disk_is_named_loses_nothing_acknowledged_and_passes() {
    let store = Fixture::on(Engine::Sqlite);
    limit_pages(&store, 20).await;
    let huge = Change::Snapshot { session: SESSION, trip: id(2), avatar_data: vec![7; 1 << 20].into() };
    let results =
        commit_as_one_group(&store, vec![departure(id(1)), vec![huge.clone()], departure(id(3))]).await;
    assert_eq!(results, [Ok(()), Err(StoreError::DiskFull), Ok(())]);

    store.note(day(0), Entry { detail: "x".repeat(1 << 20).into(), ..Entry::default() });
    store.flush().await.unwrap();
    assert_eq!((store.lost_notes(), store.fault()), (0, Some(StoreError::DiskFull)));
    assert!(store.is_spent(id(1)).await.unwrap());

    limit_pages(&store, 10_000).await;
    store.apply([huge]).await;
    let found = store.check().await;
    assert_eq!((found.intact, found.records, store.fault()), (true, 7, None));
}

#[tokio::test]
async fn a_flood_of_notes_is_counted_and_leaves_room_for_a_trip() {
    let store = Fixture::on(Engine::Sqlite);
    let stalled = stall(&store).await;
    (0..MAX_QUEUED).for_each(|_| store.note(day(0), Entry::default()));
    assert_eq!(store.lost_notes(), MAX_QUEUED as u64 / 4);

    let (trip, ()) = tokio::join!(biased; store.commit(day(0), departure(id(1))), async { drop(stalled) });
    assert_eq!(trip, Ok(()));
}

async fn closing_the_store_writes_the_notes_that_are_queued(engine: Engine) {
    let store = Fixture::on(engine);
    (0..100).for_each(|_| store.note(day(0), Entry::default()));
    assert_eq!(store.restart().check().await.records, 100);
}

async fn a_backup_taken_under_load_restores_to_a_whole_log(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply(departure(id(0))).await;
    let (writer, copy) = (store.store.clone(), TempDir::new().unwrap());
    let load = async {
        for n in 1..50 {
            writer.commit(day(0), departure(id(n))).await.unwrap();
        }
    };
    let (backup, ()) = tokio::join!(store.backup(copy.path()), load);
    backup.unwrap();
    assert!(store.backup(copy.path()).await.is_err(), "a backup is never overwritten");

    let restored = Site { key: store.close().key, dir: copy, server: None }.open();
    assert_eq!(restored.commit(day(1), departure(id(0))).await, Err(StoreError::AlreadySpent));
    assert!(restored.snapshot(id(0)).await.unwrap().is_some());
    restored.apply(departure(id(99))).await;
    assert!(restored.check().await.intact);
}

/// Set `GRIDWARD_KILLS` for a longer run.
async fn killing_the_writer_loses_nothing_acknowledged(engine: Engine) {
    let site = Site::on(engine);
    let kills: usize = env::var("GRIDWARD_KILLS").map_or(8, |kills| kills.parse().unwrap());
    let mut acknowledged = Vec::new();
    for round in 0..kills {
        let mut victim = Command::new(env::current_exe().unwrap())
            .args(["writes_until_killed", "--ignored", "--nocapture"])
            .env(VICTIM_DIR, site.dir.path())
            .envs(site.server.as_ref().map(|server| (VICTIM_URL, &server.url)))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(victim.stdout.take().unwrap()).lines();
        let mut trips = lines.filter_map(|line| line.unwrap().parse::<Uuid>().ok());
        acknowledged.extend(trips.by_ref().take(1 + round * 7 % 30));
        std::thread::sleep(Duration::from_micros(round as u64 * 1777 % 5000));
        victim.kill().unwrap();
        victim.wait().unwrap();
        acknowledged.extend(trips);
    }

    let store = site.open();
    assert!(acknowledged.len() >= kills);
    for trip in acknowledged {
        assert_eq!(store.commit(day(0), departure(trip)).await, Err(StoreError::AlreadySpent));
        assert_eq!(store.snapshot(trip).await.unwrap().unwrap(), trip.as_bytes().repeat(500));
        assert_eq!(store.story(trip).await.unwrap().unwrap().records.len(), 3);
    }
    assert_eq!(store.check().await.faults, []);
}

#[tokio::test]
#[ignore = "the process that the test above kills"]
async fn writes_until_killed() {
    let Some(dir) = env::var_os(VICTIM_DIR) else { return };
    let store = Store::open(dir.as_ref(), env::var(VICTIM_URL).ok().map(Into::into).as_ref()).unwrap();
    let mut tasks = JoinSet::new();
    for store in vec![store; 8] {
        tasks.spawn(async move {
            loop {
                let trip = Uuid::new_v4();
                store.commit(day(0), departure(trip)).await.unwrap();
                println!("{trip}");
            }
        });
    }
    tasks.join_next().await;
}

#[tokio::test]
async fn what_waits_for_the_database_guards_at_once_and_outlasts_a_restart() {
    let store = Fixture::on(Engine::Sqlite);
    limit_pages(&store, 20).await;
    let held = Change::Record(Entry { detail: "x".repeat(1 << 20).into(), ..Entry::default() });
    let changes = vec![Change::WrittenOutside { avatar: ADA, asset: id(1) }, held];
    assert_eq!(store.commit_or_keep(day(0), changes).await, Ok(()));
    assert_eq!(store.is_written_outside(ADA, id(2), id(1)).await, Ok(true));
    store.save_unwritten().await.unwrap();

    let next = store.beside();
    next.resume_unwritten().unwrap();
    next.flush().await.unwrap();
    assert_eq!(store.beside().is_written_outside(ADA, id(2), id(1)).await, Ok(true));
    assert_eq!(store.check().await.records, 1);
}

#[tokio::test]
async fn the_writers_death_is_told() {
    let store = Fixture::on(Engine::Sqlite);
    assert!(futures_util::FutureExt::now_or_never(store.store.clone().until_writer_ends()).is_none());
    assert!(store.0.writer.alone::<()>(|_| panic!("on purpose")).await.is_err());
    tokio::time::timeout(Duration::from_secs(60), store.store.clone().until_writer_ends()).await.unwrap();
}

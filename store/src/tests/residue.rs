//! What is left in SQLite's files after a removal, and how much of them it touches.

use std::env;

use gridward_datadir::config::Retention;
use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};

use super::*;

const PEOPLE: usize = 8;
const PAGE_BYTES: usize = 4096;

/// Each person's id and word begin with this, so one pass over the files finds them all.
const MARK: &[u8; 4] = b"~#~#";

fn word(person: usize) -> String {
    format!("~#~#{person}")
}

fn avatar(person: usize) -> Uuid {
    Uuid::from_slice(format!("{}abcdefghijk", word(person)).as_bytes()).unwrap()
}

/// The people of whom the files hold a word or an id.
fn traces(store: &Fixture) -> [bool; PEOPLE] {
    let (mut found, mark_in_hex) = ([false; PEOPLE], hex::encode(MARK));
    for file in fs::read_dir(&store.site.dir).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        for mark in [str::from_utf8(MARK).unwrap(), &format!("{mark_in_hex}-3")] {
            let digits =
                text.split(mark).skip(1).filter_map(|rest| rest.chars().next()?.to_digit(PEOPLE as u32));
            digits.for_each(|person| found[person as usize] = true);
        }
    }
    found
}

/// Rows of all sizes that are added, grown and deleted, so that pages split, merge and are reused.
fn random_changes(random: &mut TestRng, person: usize) -> Vec<Change> {
    let mut below = |bound: u64| random.next_u64() % bound;
    let (avatar, trip) = (avatar(person), Uuid::from_u64_pair(below(u64::MAX), 1));
    let session = Uuid::from_u64_pair(below(4), person as u64);
    let longest = [4, 40, 300, 3000][below(4) as usize];
    let text = word(person).repeat(1 + below(longest) as usize);
    match below(8) {
        0 => vec![Change::Logout { session }],
        1 => vec![Change::Home { session }],
        2 => vec![
            Change::Login { session, avatar, name: text.clone() },
            Change::Snapshot { session, trip, avatar_data: text.into() },
        ],
        3 => vec![quarantine(trip, avatar, &text)],
        4 => {
            (0..below(60)).map(|_| Change::WrittenOutside { avatar, asset: id(below(9999).into()) }).collect()
        }
        _ => {
            let step = Entry { trip: Some(trip), reason: Some(text.clone()), ..Entry::default() };
            let mut changes = visit(trip, avatar, &text, &format!("g{}", below(5)));
            changes.push(Change::Record(step));
            changes
        }
    }
}

/// Set `GRIDWARD_SEEDS` for a longer run.
#[tokio::test]
async fn whatever_the_workload_a_removed_person_is_in_no_byte_of_the_files() {
    for seed in 0..env::var("GRIDWARD_SEEDS").map_or(12, |seeds| seeds.parse::<u32>().unwrap()) {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(8));
        let store = Fixture::on(Engine::Sqlite);
        // One person goes in each round, and the rest go on.
        for gone in 0..PEOPLE - 2 {
            for _ in 0..4 {
                let mut changes = Vec::new();
                for person in (gone..PEOPLE).cycle().take(40) {
                    changes.extend(random_changes(&mut random, person));
                }
                store.apply(changes).await;
            }
            store.erase(day(0), avatar(gone)).await.unwrap();
            assert_eq!(traces(&store), std::array::from_fn(|person| person > gone), "seed {seed}");
        }
        // Only these have no limit.
        store.sql("PRAGMA secure_delete = ON; DELETE FROM written_outside; DELETE FROM stays");
        store.sweep(day(400), &Retention::default()).await.unwrap();
        assert_eq!(traces(&store), [false; PEOPLE], "seed {seed}");
        assert_eq!(store.check().await.faults, []);
    }
}

#[tokio::test]
async fn a_small_removal_changes_few_pages_of_a_large_file() {
    let store = Fixture::on(Engine::Sqlite);
    store.apply([visit(id(1), BEN, "Ben", "beta"), vec![login(SESSION, BEN)]].concat()).await;
    let visits = (0..3000).flat_map(|n| visit(Uuid::new_v4(), id(n + 1), "Someone", "beta"));
    store.commit(day(300), visits.collect()).await.unwrap();
    let file = || {
        store.sql("PRAGMA wal_checkpoint(TRUNCATE)");
        fs::read(store.site.dir.path().join(FILE_NAME)).unwrap()
    };
    let before = file();

    store.sweep(day(366), &Retention::default()).await.unwrap();
    assert_eq!((store.login(SESSION).await.unwrap(), store.check().await.first), (None, 3));
    assert_eq!(store.erase(day(366), id(7)).await.unwrap().trips, 1);
    let after = file();
    let changed = before.chunks(PAGE_BYTES).zip(after.chunks(PAGE_BYTES)).filter(|(old, new)| old != new);
    let (changed, all) = (changed.count(), before.len() / PAGE_BYTES);
    assert!(changed * 20 < all, "{changed} of {all} pages");
}

mod bench;
mod durability;
mod forgetting;
mod searching;
mod state;
mod tampering;
mod versions;

use std::{
    fs,
    ops::Deref,
    sync::Arc,
    time::{Duration, SystemTime},
};

use gridward_certs::Identity;
use gridward_trust::audit::{Direction, Entry, Kind, Outcome, Verification};
use gridward_wire::GridUrl;
use rusqlite::Connection;
use tempfile::TempDir;
use uuid::Uuid;

use super::*;

const ADA: Uuid = Uuid::from_u128(0xada0_1111_2222_4333_8444_5555_6666_7777);
const BEN: Uuid = Uuid::from_u128(0xbe40_1111_2222_4333_8444_5555_6666_7777);
const SESSION: Uuid = Uuid::from_u128(0x5e55_9999_8888_4777_8666_5555_4444_3333);

/// A store in a directory of its own.
struct Fixture {
    store: Store,
    key: Arc<Identity>,
    dir: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let (dir, key) = (TempDir::new().unwrap(), Arc::new(Identity::generate().unwrap()));
        Self { store: Store::open_with(dir.path(), key.clone()).unwrap(), key, dir }
    }

    /// A second store on the same file, as a command would open.
    fn beside(&self) -> Store {
        Store::open_with(self.dir.path(), self.key.clone()).unwrap()
    }

    fn restart(self) -> Self {
        let Self { store, key, dir } = self;
        drop(store);
        Self { store: Store::open_with(dir.path(), key.clone()).unwrap(), key, dir }
    }

    /// The file, as someone with an SQLite shell has it.
    fn shell(&self) -> Connection {
        Connection::open(self.dir.path().join(FILE_NAME)).unwrap()
    }

    async fn apply(&self, changes: impl IntoIterator<Item = Change>) {
        self.commit(day(0), changes.into_iter().collect()).await.unwrap();
    }

    async fn check(&self) -> Verification {
        self.verify(verifier(vec![self.key.pin()])).await.unwrap()
    }

    /// Searches every byte of the database and its side files.
    fn files_hold(&self, needle: impl AsRef<[u8]>) -> bool {
        let needle = needle.as_ref();
        let mut files =
            fs::read_dir(self.dir.path()).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
        files.any(|bytes| bytes.windows(needle.len()).any(|window| window == needle))
    }
}

impl Deref for Fixture {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

/// Noon, `n` days after 1 March 2026.
fn day(n: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_772_366_400) + Duration::from_hours(24 * n)
}

fn id(n: u128) -> Uuid {
    Uuid::from_u128(n)
}

fn grid(name: &str) -> GridUrl {
    format!("http://{name}.example:8002/").parse().unwrap()
}

fn login(session: Uuid, avatar: Uuid) -> Change {
    Change::Login { session, avatar, name: String::new() }
}

fn quarantine(trip: Uuid, avatar: Uuid, object: &str) -> Change {
    Change::Quarantine {
        trip,
        avatar,
        item: id(77),
        name: "Hat".into(),
        reason: "planted".into(),
        object: object.into(),
    }
}

/// The three records of a visit from `from`. Only the first says who it was.
fn visit(trip: Uuid, avatar: Uuid, name: &str, from: &str) -> Vec<Change> {
    let entry = |kind| Entry { kind, trip: Some(trip), ..Entry::default() };
    let admission = Entry {
        avatar: Some(avatar),
        name: Some(name.into()),
        direction: Some(Direction::Arrival),
        from: Some(grid(from).to_string()),
        to: Some(grid("home").to_string()),
        ..entry(Kind::Admission)
    };
    let vetting = Entry { verdict: Some("clean".into()), ..entry(Kind::Vetting) };
    let end = Entry { outcome: Some(Outcome::Arrived), ..entry(Kind::End) };
    [admission, vetting, end].map(Change::Record).into()
}

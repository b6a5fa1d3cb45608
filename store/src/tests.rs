/// Runs each of these `async fn(Engine)` as two tests.
macro_rules! on_both_databases {
    ($($test:ident,)*) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test(super::Engine::Sqlite).await;
            }
        )*}

        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
            async fn $test() {
                super::$test(super::Engine::Postgres).await;
            }
        )*}
    };
}

mod clock;
mod durability;
mod forgetting;
mod moving;
mod relay;
mod residue;
mod rewriting;
mod scratch;
mod searching;
mod server;
mod state;
mod steps;
mod tampering;
mod versions;

use std::{
    fs,
    ops::Deref,
    sync::Arc,
    time::{Duration, SystemTime},
};

use gridward_certs::Identity;
use gridward_datadir::config::Retention;
use gridward_trust::audit::{Direction, Entry, Kind, Outcome, Verification};
use gridward_wire::GridUrl;
use rusqlite::Connection;
use tempfile::TempDir;
use uuid::Uuid;

use self::scratch::Scratch;
use super::*;

const ADA: Uuid = Uuid::from_u128(0xada0_1111_2222_4333_8444_5555_6666_7777);
const BEN: Uuid = Uuid::from_u128(0xbe40_1111_2222_4333_8444_5555_6666_7777);
const SESSION: Uuid = Uuid::from_u128(0x5e55_9999_8888_4777_8666_5555_4444_3333);

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Sqlite,
    Postgres,
}

/// A store in a directory of its own, and a database of its own.
struct Fixture {
    store: Store,
    site: Site,
}

/// What is left of a store that is closed.
struct Site {
    key: Arc<Identity>,
    dir: TempDir,
    server: Option<Scratch>,
}

impl Site {
    fn on(engine: Engine) -> Self {
        let (key, dir) = (Arc::new(Identity::generate().unwrap()), TempDir::new().unwrap());
        Self { key, dir, server: (engine == Engine::Postgres).then(Scratch::new) }
    }

    fn url(&self) -> Option<DatabaseUrl> {
        self.server.as_ref().map(|server| server.url.clone().into())
    }

    fn try_open(&self) -> Result<Store, StoreError> {
        Store::open_with(self.dir.path(), self.url().as_ref(), self.key.clone())
    }

    fn open(self) -> Fixture {
        Fixture { store: self.try_open().unwrap(), site: self }
    }
}

impl Fixture {
    fn on(engine: Engine) -> Self {
        Site::on(engine).open()
    }

    /// A second store on the same database, as a command or another node would open.
    fn beside(&self) -> Store {
        self.site.try_open().unwrap()
    }

    fn close(self) -> Site {
        self.site
    }

    fn restart(self) -> Self {
        self.close().open()
    }

    /// Runs statements behind the store's back.
    fn sql(&self, sql: &str) {
        match &self.site.server {
            Some(server) => drop(server.sql(sql)),
            None => self.shell().execute_batch(sql).unwrap(),
        }
    }

    fn either<T>(&self, sqlite: T, postgres: T) -> T {
        if self.site.server.is_none() { sqlite } else { postgres }
    }

    /// The file, as someone with an SQLite shell has it.
    fn shell(&self) -> Connection {
        Connection::open(self.site.dir.path().join(FILE_NAME)).unwrap()
    }

    async fn apply(&self, changes: impl IntoIterator<Item = Change>) {
        self.commit(day(0), changes.into_iter().collect()).await.unwrap();
    }

    /// A sweep on a date that is believed.
    async fn sweep(&self, now: SystemTime, retention: &Retention) -> Result<(), StoreError> {
        self.store.sweep(now, now, retention).await
    }

    async fn check(&self) -> Verification {
        self.verify(verifier(vec![self.site.key.pin()])).await.unwrap()
    }

    /// Searches every byte of SQLite's files, or of PostgreSQL's rows.
    async fn holds(&self, needle: impl AsRef<[u8]>) -> bool {
        let (needle, rows) = (needle.as_ref(), TempDir::new().unwrap());
        if self.site.server.is_some() {
            self.backup(rows.path()).await.unwrap();
        }
        let files = fs::read_dir(self.either(&self.site.dir, &rows)).unwrap();
        let mut files = files.map(|file| fs::read(file.unwrap().path()).unwrap());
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

//! Everything that outlives the process: logins, snapshots, spent cookies and the audit log.
//!
//! It is one SQLite file, or a PostgreSQL database that several gateways share. One thread in each
//! process writes, committing together whatever has queued up, which spreads the cost of a sync and
//! puts the log in order at once. Commands and other nodes may use the database while the
//! gateway serves. No SQL leaves this crate.
#![expect(missing_docs, reason = "only the gateway uses this crate, and a plain name gets no comment")]

mod backup;
mod change;
mod clock;
mod coverage;
mod directory;
mod erase;
mod error;
mod health;
mod items;
mod links;
mod log;
mod logins;
mod memory;
mod moved;
mod nodes;
mod overview;
mod quarantine;
mod quarantine_list;
mod readers;
mod removal;
mod retire;
mod schema;
mod scrub;
mod search;
mod short_ids;
mod signing;
mod sql;
mod steps;
mod sweep;
mod transfer;
mod travellers;
mod trips;
mod unwritten;
mod verify;
mod writer;

#[cfg(test)]
mod tests;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant, SystemTime},
};

use futures_util::future::BoxFuture;
use gridward_datadir::config::DatabaseUrl;
use gridward_trust::audit::Entry;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use uuid::Uuid;

pub use self::{
    change::Change,
    coverage::Coverage,
    directory::{Field, Stay},
    erase::Erased,
    error::StoreError,
    health::HEAD_FILE,
    items::Unchecked,
    links::Link,
    log::Event,
    logins::Login,
    nodes::{NodeRow, SharedFiles},
    overview::{Period, Traffic},
    quarantine::{HELD_ASSET, Held},
    quarantine_list::{Fate, FormerHold, Waiting},
    search::{Cursor, MAX_COUNTED_MATCHES, Page, TripFilter},
    signing::verifier,
    sql::sqlite::FILE_NAME,
    transfer::move_to_postgres,
    trips::Story,
};
use self::{
    memory::Memory,
    readers::Readers,
    signing::{GatewayKey, Signer},
    sql::{Place, Transaction, postgres::Server},
    writer::{MAX_NOTE_DELAY, Writer},
};

/// Reads that a traveller is waiting for.
const MAX_LOOKUPS: usize = 4;
/// Reads that an operator is waiting for. They can be long, so they have connections of their own.
const MAX_REPORTS: usize = 3;
/// The short reads of housekeeping: one for the sweep, and one for an erasure.
const MAX_CHORES: usize = 2;
/// How long a traveller who will go on anyway waits for their record.
const SHORT_WAIT: Duration = Duration::from_secs(2);
/// Travellers whose inventories are being read at one time.
const MAX_LATELY_ABROAD: usize = 1024;

/// A handle on the database. Dropping the last one writes what is queued and closes the file.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    /// The gateway's directory.
    dir: PathBuf,
    place: Place,
    signer: Arc<dyn Signer>,
    lookups: Readers,
    reports: Readers,
    chores: Readers,
    writer: Writer,
    memory: Memory,
    /// Whether each avatar was abroad, and at which generation and time that was read.
    lately_abroad: Cache<Uuid, (u64, Instant, bool)>,
    /// The first damage that was found.
    damage: Mutex<Option<StoreError>>,
    /// Of the file that was opened.
    file_id: Option<u64>,
}

impl Store {
    /// Opens the gateway's database, which is the file in `dir` unless it has a `url`, and creates
    /// whatever it lacks.
    pub fn open(dir: &Path, url: Option<&DatabaseUrl>) -> Result<Self, StoreError> {
        Self::open_with(dir, url, Arc::new(GatewayKey { dir: dir.to_owned() }))
    }

    /// The same for a gateway that must serve logins although its database fails. The store goes on
    /// trying to open it.
    pub fn open_or_keep_trying(dir: &Path, url: Option<&DatabaseUrl>) -> Result<Self, StoreError> {
        let place = place(dir, url)?;
        let opened = match apart(|| place.open()) {
            Err(error) if !error.is_outage() => return Err(error),
            opened => opened,
        };
        let memory = Memory::new();
        // Without them, those who are abroad now could not come home in an outage.
        let failure = opened.as_ref().err().cloned();
        _ = apart(|| {
            let mut db = match (failure, &place) {
                (Some(_), Place::Sqlite(file)) => sql::Connection::Sqlite(sql::sqlite::peek(file)?),
                (Some(error), _) => return Err(error),
                _ => place.connect()?,
            };
            let db = db.read()?;
            logins::remember_abroad(&db, &memory).and_then(|()| items::remember_unchecked(&db, &memory))
        });
        Self::assemble(dir, place, opened, memory, Arc::new(GatewayKey { dir: dir.to_owned() }))
    }

    fn open_with(dir: &Path, url: Option<&DatabaseUrl>, signer: Arc<dyn Signer>) -> Result<Self, StoreError> {
        Self::open_at(dir, place(dir, url)?, signer)
    }

    fn open_at(dir: &Path, place: Place, signer: Arc<dyn Signer>) -> Result<Self, StoreError> {
        let db = apart(|| place.open())?;
        Self::assemble(dir, place, Ok(db), Memory::new(), signer)
    }

    fn assemble(
        dir: &Path,
        place: Place,
        opened: Result<sql::Connection, StoreError>,
        memory: Memory,
        signer: Arc<dyn Signer>,
    ) -> Result<Self, StoreError> {
        Ok(Self(Arc::new(Shared {
            dir: dir.to_owned(),
            writer: Writer::spawn(place.clone(), opened)?,
            chores: Readers::new(&place, MAX_CHORES),
            lookups: Readers::new(&place, MAX_LOOKUPS),
            reports: Readers::new(&place, MAX_REPORTS),
            lately_abroad: Cache::new(MAX_LATELY_ABROAD),
            damage: Mutex::default(),
            file_id: health::file_id(&place),
            memory,
            signer,
            place,
        })))
    }

    /// Makes all of the changes, in order, or none. They are on disk when this returns `Ok`.
    pub fn commit(&self, now: SystemTime, changes: Vec<Change>) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async move {
            let moves = Vec::from_iter(changes.iter().filter(|change| change.moves_a_login()).cloned());
            let dressed = changes.iter().find_map(Change::may_dress);
            self.0.writer.commit(now.into(), changes, false)?.await.map_err(|_| writer::stopped())??;
            if let Some(avatar) = dressed {
                // Read, and so remembered for a login during an outage.
                _ = self.unchecked_items(avatar).await;
            }
            moves.iter().for_each(|change| self.0.memory.apply(change));
            Ok(())
        })
    }

    /// The same for what must go on although the database fails, such as a homecoming. The changes
    /// then wait in memory, and this returns `Ok` after at most a short wait.
    pub fn commit_or_keep(
        &self,
        now: SystemTime,
        changes: Vec<Change>,
    ) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async move {
            let guards = changes
                .iter()
                .filter(|change| matches!(change, Change::Spend { .. } | Change::WrittenOutside { .. }));
            let guards = Vec::from_iter(guards.cloned());
            changes.iter().for_each(|change| self.0.memory.apply(change));
            let answer = self.0.writer.commit(now.into(), changes, true)?;
            let wait = if self.0.writer.state.has_fault() { MAX_NOTE_DELAY } else { SHORT_WAIT };
            match tokio::time::timeout(wait, answer).await {
                Ok(Ok(result)) if result.as_ref().err().is_none_or(|error| !error.is_outage()) => {
                    return result;
                }
                _ => guards.iter().for_each(|change| self.0.memory.guard(change)),
            }
            Ok(())
        })
    }

    /// Why the database cannot be written, if it cannot.
    pub fn fault(&self) -> Option<StoreError> {
        self.0.writer.state.fault.lock().clone()
    }

    /// Queues one record without waiting. It is written with the next commit, or after
    /// [`MAX_NOTE_DELAY`]. It waits out an outage too; one that cannot is counted in [`Self::lost_notes`].
    pub fn note(&self, now: SystemTime, entry: Entry) {
        self.0.writer.note(now.into(), entry);
    }

    /// Waits until everything queued so far is on disk or has failed.
    pub async fn flush(&self) -> Result<(), StoreError> {
        self.0.writer.alone(|_| Ok(())).await
    }

    /// How many notes could not be written since the store was opened.
    pub fn lost_notes(&self) -> u64 {
        self.0.writer.state.lost.load(Relaxed)
    }

    /// A read for an operator. It sees this process's notes, unless the writer is held up.
    async fn report<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Transaction) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.await_notes().await;
        self.0.reports.read(|db| db.allow_long_statements().and_then(|()| query(db))).await
    }

    fn await_notes(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if !self.0.writer.is_idle() {
                drop(tokio::time::timeout(MAX_NOTE_DELAY, self.flush()).await);
            }
        })
    }
}

/// Whether `dir` holds a database of its own. If its config names PostgreSQL all the same, it is a
/// backup or is about to be moved, and what is done in it must not reach that server.
pub fn has_file(dir: &Path) -> std::io::Result<bool> {
    dir.join(FILE_NAME).try_exists()
}

/// What to say before an error of [`Store::open`].
pub fn cannot_open(dir: &Path, url: Option<&DatabaseUrl>) -> String {
    format!(
        "cannot open {}",
        url.map_or_else(|| dir.join(FILE_NAME).display().to_string(), DatabaseUrl::to_string)
    )
}

fn place(dir: &Path, url: Option<&DatabaseUrl>) -> Result<Place, StoreError> {
    match url {
        Some(url) => transfer::ensure_nothing_is_left_behind(dir).and_then(|()| postgres(dir, url)),
        None => Ok(Place::Sqlite(dir.join(FILE_NAME))),
    }
}

fn postgres(dir: &Path, url: &DatabaseUrl) -> Result<Place, StoreError> {
    let server = Server::new(url, dir).map_err(|error| StoreError::Other(format!("{error:#}")))?;
    Ok(Place::Postgres(server.into()))
}

/// Waits for `work` on another thread, since a connection cannot be used on an async one.
fn apart<T: Send>(work: impl FnOnce() -> Result<T, StoreError> + Send) -> Result<T, StoreError> {
    fn run(work: Box<dyn FnOnce() + Send + '_>) -> std::io::Result<()> {
        thread::scope(|scope| {
            let worker = thread::Builder::new().spawn_scoped(scope, work)?;
            worker.join().map_err(|panic| std::panic::resume_unwind(panic))
        })
    }
    let mut result = Err(StoreError::Busy);
    run(Box::new(|| result = work()))?;
    result
}

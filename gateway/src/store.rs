//! Everything that outlives the process: logins, snapshots, spent cookies and the audit log.
//!
//! It is one SQLite file, or a PostgreSQL database that several gateways share. One thread in each
//! process writes, committing together whatever has queued up, which spreads the cost of a sync and
//! puts the log in order at once. Nothing is cached, so commands and other nodes may use the
//! database while the gateway serves. No SQL leaves this module.

mod backup;
mod change;
mod clock;
mod coverage;
mod directory;
mod erase;
mod error;
mod items;
mod links;
mod log;
mod logins;
mod moved;
mod nodes;
mod overview;
mod quarantine;
mod readers;
mod removal;
mod retire;
mod schema;
mod scrub;
mod short_ids;
mod signing;
mod sql;
mod steps;
mod sweep;
mod transfer;
mod travellers;
mod trips;
mod verify;
mod writer;

#[cfg(test)]
mod tests;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::SystemTime,
};

use gridward_trust::audit::Entry;

#[allow(unused_imports, reason = "some are only ever reached as the result of a method")]
pub(crate) use self::{
    change::Change,
    coverage::Coverage,
    directory::{Field, Stay},
    erase::Erased,
    error::StoreError,
    items::Unchecked,
    links::Link,
    log::Event,
    logins::Login,
    nodes::{NodeRow, SharedFiles},
    overview::{Period, Traffic},
    quarantine::{HELD_ASSET, Held},
    signing::verifier,
    sql::sqlite::FILE_NAME,
    transfer::move_to_postgres,
    trips::{Cursor, Page, Story, TripFilter},
};
use self::{
    readers::Readers,
    signing::{GatewayKey, Signer},
    sql::{Place, Transaction, postgres::Server},
    writer::{MAX_NOTE_DELAY, Writer},
};
use crate::datadir::config::DatabaseUrl;

/// Reads that a traveller is waiting for.
const MAX_LOOKUPS: usize = 4;
/// Reads that an operator is waiting for. They can be long, so they have connections of their own.
const MAX_REPORTS: usize = 3;
/// The short reads of housekeeping: one for the sweep, and one for an erasure.
const MAX_CHORES: usize = 2;

/// A handle on the database. Dropping the last one writes what is queued and closes the file.
#[derive(Clone)]
pub(crate) struct Store(Arc<Shared>);

struct Shared {
    /// The gateway's directory.
    dir: PathBuf,
    place: Place,
    signer: Arc<dyn Signer>,
    lookups: Readers,
    reports: Readers,
    chores: Readers,
    writer: Writer,
}

impl Store {
    /// Opens the gateway's database, which is the file in `dir` unless it has a `url`, and creates
    /// whatever it lacks.
    pub(crate) fn open(dir: &Path, url: Option<&DatabaseUrl>) -> Result<Self, StoreError> {
        Self::open_with(dir, url, Arc::new(GatewayKey { dir: dir.to_owned() }))
    }

    fn open_with(dir: &Path, url: Option<&DatabaseUrl>, signer: Arc<dyn Signer>) -> Result<Self, StoreError> {
        let place = match url {
            Some(url) => transfer::ensure_nothing_is_left_behind(dir).and_then(|()| postgres(dir, url))?,
            None => Place::Sqlite(dir.join(FILE_NAME)),
        };
        Self::open_at(dir, place, signer)
    }

    fn open_at(dir: &Path, place: Place, signer: Arc<dyn Signer>) -> Result<Self, StoreError> {
        Ok(Self(Arc::new(Shared {
            dir: dir.to_owned(),
            writer: Writer::spawn(apart(|| place.open())?)?,
            chores: Readers::new(&place, MAX_CHORES),
            lookups: Readers::new(&place, MAX_LOOKUPS),
            reports: Readers::new(&place, MAX_REPORTS),
            signer,
            place,
        })))
    }

    /// Makes all of the changes, in order, or none. They are on disk when this returns `Ok`.
    pub(crate) async fn commit(&self, now: SystemTime, changes: Vec<Change>) -> Result<(), StoreError> {
        self.0.writer.commit(now.into(), changes).await
    }

    /// Queues one record without waiting. It is written with the next commit, or after
    /// [`MAX_NOTE_DELAY`]. A failure is logged, and counted in [`Self::lost_notes`].
    pub(crate) fn note(&self, now: SystemTime, entry: Entry) {
        self.0.writer.note(now.into(), entry);
    }

    /// Waits until everything queued so far is on disk or has failed.
    pub(crate) async fn flush(&self) -> Result<(), StoreError> {
        self.0.writer.alone(|_| Ok(())).await
    }

    /// How many notes could not be written since the store was opened.
    pub(crate) fn lost_notes(&self) -> u64 {
        self.0.writer.lost_notes()
    }

    /// A read for an operator. It sees this process's notes, unless the writer is held up.
    async fn report<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Transaction) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        if !self.0.writer.is_idle() {
            drop(tokio::time::timeout(MAX_NOTE_DELAY, self.flush()).await);
        }
        self.0.reports.read(|db| db.allow_long_statements().and_then(|()| query(db))).await
    }
}

/// Whether `dir` holds a database of its own. If its config names PostgreSQL all the same, it is a
/// backup or is about to be moved, and what is done in it must not reach that server.
pub(crate) fn has_file(dir: &Path) -> std::io::Result<bool> {
    dir.join(FILE_NAME).try_exists()
}

/// What to say before an error of [`Store::open`].
pub(crate) fn cannot_open(dir: &Path, url: Option<&DatabaseUrl>) -> String {
    format!(
        "cannot open {}",
        url.map_or_else(|| dir.join(FILE_NAME).display().to_string(), DatabaseUrl::to_string)
    )
}

fn postgres(dir: &Path, url: &DatabaseUrl) -> Result<Place, StoreError> {
    let server = Server::new(url, dir).map_err(|error| StoreError::Other(format!("{error:#}")))?;
    Ok(Place::Postgres(server.into()))
}

/// Waits for `work` on another thread, since a connection cannot be used on an async one.
fn apart<T: Send>(work: impl FnOnce() -> Result<T, StoreError> + Send) -> Result<T, StoreError> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, work)?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

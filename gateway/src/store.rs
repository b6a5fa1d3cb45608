//! Everything that outlives the process: logins, snapshots, spent cookies and the audit log.
//!
//! It is one SQLite file. One thread writes it, committing together whatever has queued up, which
//! spreads the cost of a sync and puts the log in order at once. Nothing is cached, so commands
//! may use the file while the gateway serves. No SQL leaves this module.

mod backup;
mod change;
mod database;
mod directory;
mod error;
mod forget;
mod links;
mod log;
mod logins;
mod overview;
mod quarantine;
mod readers;
mod signing;
mod sweep;
#[cfg(test)]
mod tests;
mod travellers;
mod trips;
mod verify;
mod writer;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use gridward_trust::audit::Entry;

#[allow(unused_imports, reason = "some are only ever reached as the result of a method")]
pub(crate) use self::{
    change::Change,
    database::FILE_NAME,
    directory::{Field, Stay},
    error::StoreError,
    forget::Erased,
    links::Link,
    log::Event,
    logins::Login,
    overview::{Period, Traffic},
    quarantine::{Held, Released},
    signing::verifier,
    sweep::Retention,
    trips::{Cursor, Page, Story, TripFilter},
};
use self::{
    readers::Readers,
    signing::{GatewayKey, Signer},
    writer::Writer,
};

/// Reads that a traveller is waiting for.
const MAX_LOOKUPS: usize = 4;
/// Reads that an operator is waiting for. They can be long, so they have connections of their own.
const MAX_REPORTS: usize = 3;

/// A handle on the database. Dropping the last one writes what is queued and closes the file.
#[derive(Clone)]
pub(crate) struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    signer: Arc<dyn Signer>,
    lookups: Readers,
    reports: Readers,
    writer: Writer,
}

impl Store {
    /// Opens the database in a gateway's directory, creating it if there is none.
    pub(crate) fn open(dir: &Path) -> Result<Self, StoreError> {
        Self::open_with(dir, Arc::new(GatewayKey { dir: dir.to_owned() }))
    }

    fn open_with(dir: &Path, signer: Arc<dyn Signer>) -> Result<Self, StoreError> {
        let path = dir.join(FILE_NAME);
        Ok(Self(Arc::new(Shared {
            writer: Writer::spawn(database::open(&path)?)?,
            lookups: Readers::new(&path, MAX_LOOKUPS),
            reports: Readers::new(&path, MAX_REPORTS),
            signer,
            path,
        })))
    }

    /// Makes all of the changes, in order, or none. They are on disk when this returns `Ok`.
    pub(crate) async fn commit(&self, now: SystemTime, changes: Vec<Change>) -> Result<(), StoreError> {
        self.0.writer.commit(now.into(), changes).await
    }

    /// Queues one record without waiting. A failure is logged, and counted in [`Self::lost_notes`].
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
}

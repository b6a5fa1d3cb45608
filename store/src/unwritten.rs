//! Carries the commits that wait for the database over a restart, in a file beside it.
//!
//! The file holds session ids, so only the gateway's user can read it, and it goes at the next start.

use std::fs;

use gridward_datadir::files;
use gridward_trust::audit::Timestamp;

use super::{Change, Store, StoreError};

const FILE_NAME: &str = "gridward.db-unwritten";

impl Store {
    /// For a gateway that stops.
    pub async fn save_unwritten(&self) -> anyhow::Result<()> {
        match self.0.writer.give_up().await? {
            commits if commits.is_empty() => Ok(()),
            commits => files::write_private(&self.0.dir.join(FILE_NAME), &serde_json::to_vec(&commits)?),
        }
    }

    /// Whoever is in the file would be written back after their erasure.
    pub(super) fn ensure_none_unwritten(&self) -> Result<(), StoreError> {
        let path = self.0.dir.join(FILE_NAME);
        if !path.exists() {
            return Ok(());
        }
        Err(StoreError::Other(format!(
            "{} may hold this person: start the gateway, and erase again",
            path.display()
        )))
    }

    /// For a gateway that starts.
    pub fn resume_unwritten(&self) -> anyhow::Result<()> {
        let path = self.0.dir.join(FILE_NAME);
        if !path.exists() {
            return Ok(());
        }
        for (at, changes) in serde_json::from_slice::<Vec<(Timestamp, Vec<Change>)>>(&fs::read(&path)?)? {
            for change in &changes {
                self.0.memory.apply(change);
                self.0.memory.guard(change);
            }
            drop(self.0.writer.commit(at, changes, true)?);
        }
        Ok(fs::remove_file(path)?)
    }
}

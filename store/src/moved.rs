//! The SQLite files that `move-database` leaves behind. An erasure reaches them too.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use gridward_net::task;
use gridward_trust::audit::Timestamp;
use gridward_wire::text::printable;
use serde::Deserialize;
use uuid::Uuid;

use super::{FILE_NAME, Store, StoreError, sql::Place};

const SUFFIX: &str = ".moved-";

/// The part of a node's report that names its moved files.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Report {
    moved_files: Vec<PathBuf>,
}

pub(super) fn path(dir: &Path, number: u32) -> PathBuf {
    dir.join(format!("{FILE_NAME}{SUFFIX}{number}"))
}

/// Those in a gateway's directory, by their full paths.
fn files_in(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir.canonicalize()?)? {
        let entry = entry?;
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix(FILE_NAME)?.strip_prefix(SUFFIX));
        if number.is_some_and(|number| number.parse::<u32>().is_ok()) {
            files.push(entry.path());
        }
    }
    Ok(files)
}

impl Store {
    pub fn moved_files(&self) -> io::Result<Vec<PathBuf>> {
        files_in(&self.0.dir)
    }

    /// Counts what it removed. It fails, and names the file, if one cannot be changed or is on
    /// another node.
    pub(super) async fn erase_in_moved_files(
        &self,
        now: Timestamp,
        avatar: Uuid,
    ) -> Result<usize, StoreError> {
        let (files, mut count) = (self.moved_files()?, 0);
        for file in &files {
            let erase = async {
                let (dir, place, signer) =
                    (self.0.dir.clone(), Place::Sqlite(file.clone()), self.0.signer.clone());
                // Opening the file of an earlier version takes a while.
                let opening = task::blocking(move || Self::open_at(&dir, place, signer));
                opening.await??.erase_here(now, avatar).await
            };
            let erased = erase.await.map_err(|error| {
                StoreError::Other(format!("{} may still hold this person: {error}", file.display()))
            })?;
            count += erased.records + erased.other;
        }
        // A backup lists the nodes too, but what they hold is not part of it.
        let Place::Postgres(_) = self.0.place else { return Ok(count) };
        for node in self.nodes().await? {
            let Report { moved_files } = serde_json::from_str(&node.report).unwrap_or_default();
            if let Some(file) = moved_files.iter().find(|file| !files.contains(file)) {
                return Err(StoreError::Other(printable(&format!(
                    "{} on the node {} may still hold this person: erase them on that node, or delete the file",
                    file.display(),
                    node.address
                ))));
            }
        }
        Ok(count)
    }
}

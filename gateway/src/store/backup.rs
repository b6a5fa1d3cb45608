//! A consistent copy of the database, taken while it is in use.

use std::{fs::OpenOptions, path::Path};

use super::{FILE_NAME, Store, StoreError, database};

impl Store {
    /// Writes the database as it stands into the directory `dest`, which must not hold one.
    /// Free pages are left out, and trips go on meanwhile.
    pub(crate) async fn backup(&self, dest: &Path) -> Result<(), StoreError> {
        let (source, copy) = (self.0.path.clone(), std::path::absolute(dest.join(FILE_NAME))?);
        let work = move || {
            let name =
                copy.to_str().ok_or_else(|| StoreError::Other(format!("{} is not UTF-8", copy.display())))?;
            database::create_private(&copy).map_err(|error| database::cannot_create(&copy, error))?;
            // On a connection of its own, as this cannot run inside a transaction.
            database::connect(&source)?.execute("VACUUM INTO ?", [name])?;
            Ok(OpenOptions::new().write(true).open(&copy)?.sync_all()?)
        };
        let copying = tokio::task::spawn_blocking(work);
        copying.await.map_err(|error| StoreError::Other(format!("the backup stopped: {error}")))?
    }
}

//! A consistent copy of the database, taken while it is in use.

use std::{fs::OpenOptions, path::Path};

use gridward_net::task;

use super::{
    FILE_NAME, Store, StoreError,
    sql::{Connection, sqlite},
    transfer,
};

impl Store {
    /// Writes the database as it stands into the directory `dest`, which must not hold one.
    /// The copy is an SQLite file, whichever the database is. Free pages are left out, and trips go on
    /// meanwhile.
    pub async fn backup(&self, dest: &Path) -> Result<(), StoreError> {
        let (source, copy) = (self.0.place.clone(), std::path::absolute(dest.join(FILE_NAME))?);
        let work = move || {
            sqlite::create_private(&copy).map_err(|error| sqlite::cannot_create(&copy, error))?;
            match source.connect()? {
                Connection::Sqlite(db) => {
                    let name = copy
                        .to_str()
                        .ok_or_else(|| StoreError::Other(format!("{} is not UTF-8", copy.display())))?;
                    db.execute("VACUUM INTO ?", [name])?;
                }
                mut server @ Connection::Postgres(_) => {
                    // Not in write-ahead mode, where every page would be written twice.
                    let file = sqlite::connect(&copy)?;
                    sqlite::migrate(&file)?;
                    let mut file = Connection::Sqlite(file);
                    let to = file.write()?;
                    transfer::copy(&server.read()?, &to)?;
                    to.commit()?;
                }
            }
            Ok(OpenOptions::new().write(true).open(&copy)?.sync_all()?)
        };
        task::blocking(work).await?
    }
}

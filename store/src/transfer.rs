//! Copies everything from one kind of database to the other.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use gridward_datadir::config::DatabaseUrl;
use gridward_trust::audit::Verification;

use super::{
    FILE_NAME, StoreError, apart, moved, schema,
    schema::Table,
    signing::{GatewayKey, Signer, verifier},
    sql::{Connection, Transaction, Value, sqlite},
    verify::verify,
};

/// How long a command that has the file open is given to finish.
const MAX_WAIT_FOR_FILE: Duration = Duration::from_secs(1);

/// What a move did.
#[derive(Debug)]
pub struct Moved {
    /// By table. Both databases have been counted.
    pub rows: BTreeMap<String, i64>,
    /// The log's state, which is the same in both.
    pub log: Verification,
    /// What the file is called now.
    pub kept_as: PathBuf,
}

/// Copies the file in `dir` into an empty database, checks the copy, and only then commits it.
pub fn move_to_postgres(dir: &Path, url: &DatabaseUrl) -> Result<Moved, StoreError> {
    move_with(dir, url, &GatewayKey { dir: dir.to_owned() })
}

pub(super) fn move_with(dir: &Path, url: &DatabaseUrl, signer: &dyn Signer) -> Result<Moved, StoreError> {
    let (file, pins) = (dir.join(FILE_NAME), signer.pins()?);
    if !file.try_exists()? {
        return Err(StoreError::Other(format!("there is no {} to move", file.display())));
    }
    let (rows, log) = apart(|| {
        let (mut source, mut target) = (open_alone(&file)?, super::postgres(dir, url)?.open()?);
        // Asked twice: here to refuse at once, and below where nobody can write in between.
        ensure_empty(&target.read()?)?;
        let from = source.read()?;
        let (rows, log) = (count(&from)?, verify(&from, verifier(pins.clone()))?);

        let to = target.write()?;
        ensure_empty(&to)?;
        copy(&from, &to)?;
        // Until then the planner takes the tables for empty.
        rows.keys().try_for_each(|table| to.execute(&format!("ANALYZE {table}"), ()).map(drop))?;
        if count(&to)? != rows || verify(&to, verifier(pins))? != log {
            return Err(StoreError::Damaged(
                "its copy does not match it; see `gridward audit verify`".into(),
            ));
        }
        to.commit().map(|()| (rows, log))
    })?;
    // Left under its name, it would pass for the live database, here and in a backup.
    let mut names = (1..).map(|n| moved::path(dir, n));
    let kept_as = names.find(|name| !name.exists()).filter(|name| fs::rename(&file, name).is_ok());
    Ok(Moved { rows, log, kept_as: kept_as.unwrap_or(file) })
}

/// A file that was never moved has spent cookies and snapshots that the server lacks. Or it is a
/// backup, whose config still names the live server.
pub(super) fn ensure_nothing_is_left_behind(dir: &Path) -> Result<(), StoreError> {
    if super::has_file(dir)? {
        return Err(StoreError::Other(format!(
            "{} has not been moved into it: run `gridward move-database` to fill an empty database from \
             that file, or take the file away to use the database as it is",
            dir.join(FILE_NAME).display()
        )));
    }
    Ok(())
}

/// Streams every table into a database whose own are empty.
pub(super) fn copy(from: &Transaction, to: &Transaction) -> Result<(), StoreError> {
    from.allow_long_statements()?;
    to.allow_long_statements()?;
    for Table { name, columns } in schema::tables()? {
        let select = format!("SELECT {} FROM {name}", columns.join(", "));
        let fill = |take: &mut dyn FnMut(&[Value]) -> Result<(), StoreError>| {
            from.each(&select, (), |row| {
                take(&(0..columns.len()).map(|column| row.value(column)).collect::<Result<Vec<_>, _>>()?)
            })
        };
        match to {
            Transaction::Postgres(session) => session.load(&name, fill)?,
            Transaction::Sqlite(_) => {
                let insert = format!("INSERT INTO {name} VALUES ({})", vec!["?"; columns.len()].join(", "));
                fill(&mut |row| to.execute(&insert, row).map(drop))?;
            }
        }
    }
    carry_quarantine_number(from, to)
}

/// A number is never used again, even if its object is gone.
fn carry_quarantine_number(from: &Transaction, to: &Transaction) -> Result<(), StoreError> {
    let sql = from.either(
        "SELECT seq FROM sqlite_sequence WHERE name = 'quarantine'",
        "SELECT last_value FROM quarantine_number_seq WHERE is_called",
    );
    let Some(last) = from.first(sql, (), |row| row.get::<i64>(0))?.filter(|last| *last > 0) else {
        return Ok(());
    };
    match to {
        Transaction::Postgres(_) => to.execute("SELECT setval('quarantine_number_seq', ?)", [last])?,
        Transaction::Sqlite(_) => {
            to.execute("DELETE FROM sqlite_sequence WHERE name = 'quarantine'", ())?;
            to.execute("INSERT INTO sqlite_sequence VALUES ('quarantine', ?)", [last])?
        }
    };
    Ok(())
}

/// Fails while anyone else has the file open, and keeps everyone else out afterwards.
fn open_alone(file: &Path) -> Result<Connection, StoreError> {
    let db = sqlite::open(file)?;
    db.busy_timeout(MAX_WAIT_FOR_FILE)?;
    match db.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT").map_err(Into::into) {
        Ok(()) => Ok(Connection::Sqlite(db)),
        Err(StoreError::Busy) => {
            Err(StoreError::Other(format!("{} is in use: stop the gateway first", file.display())))
        }
        Err(error) => Err(error),
    }
}

fn ensure_empty(db: &Transaction) -> Result<(), StoreError> {
    first_table_in_use(db)?.map_or(Ok(()), |table| {
        Err(StoreError::Other(format!(
            "it is not empty (its table {table} has rows), and a move never merges"
        )))
    })
}

fn first_table_in_use(db: &Transaction) -> Result<Option<String>, StoreError> {
    for Table { name, .. } in schema::tables()? {
        if db.exists(&format!("SELECT 1 FROM {name} LIMIT 1"), ())? {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

fn count(db: &Transaction) -> Result<BTreeMap<String, i64>, StoreError> {
    let count = |Table { name, .. }| {
        db.one(&format!("SELECT count(*) FROM {name}"), (), |row| row.get(0)).map(|rows| (name, rows))
    };
    schema::tables()?.into_iter().map(count).collect()
}

//! Opens the file and brings its schema up to date.

use std::{fs::OpenOptions, io, path::Path, thread, time::Duration};

use gridward_trust::audit::Timestamp;
use rusqlite::{Connection, OpenFlags, Row, Transaction, TransactionBehavior};

use super::StoreError;

/// The database's name in a gateway's directory.
pub(crate) const FILE_NAME: &str = "gridward.db";

/// The schema version is how many of these have been run.
pub(super) const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];

/// How long a write waits for its turn. A simulator gives an agent call thirty seconds.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(10);
/// SQLite's own back-off reaches 100 ms, and would seldom find the gaps in a busy gateway's writes.
const RETRY_EVERY: Duration = Duration::from_millis(1);

/// Opens the connection that writes.
pub(super) fn open(path: &Path) -> Result<Connection, StoreError> {
    match create_private(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(cannot_create(path, error)),
        _ => {}
    }
    let mut db = connect(path)?;
    let is_current = pending(&db)?.is_empty();
    // Two processes that meet on a new file are told "busy" here without SQLite's usual wait.
    for attempt in 0.. {
        match db.pragma_update(None, "journal_mode", "WAL").map_err(StoreError::from) {
            Err(StoreError::Busy) if wait(attempt) => {}
            result => {
                result?;
                break;
            }
        }
    }
    db.execute_batch(
        "PRAGMA cache_size = -4096;
         PRAGMA wal_autocheckpoint = 4096;
         PRAGMA journal_size_limit = 33554432;",
    )?;
    if !is_current {
        let tx = begin(&mut db)?;
        pending(&tx)?.iter().try_for_each(|migration| tx.execute_batch(migration))?;
        tx.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
        tx.commit()?;
    }
    Ok(db)
}

/// Opens one more connection to a file that exists.
pub(super) fn connect(path: &Path) -> Result<Connection, StoreError> {
    // An absolute path is never taken for a URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    db.busy_handler(Some(wait))?;
    db.set_prepared_statement_cache_capacity(48);
    db.execute_batch(
        "PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = FAST;
         PRAGMA cache_size = -512;",
    )?;
    Ok(db)
}

/// Takes the write lock first: a transaction that asks for it midway cannot wait for it.
pub(super) fn begin(db: &mut Connection) -> Result<Transaction<'_>, StoreError> {
    Ok(db.transaction_with_behavior(TransactionBehavior::Immediate)?)
}

/// Makes an empty file for its owner alone. SQLite gives its side files the same mode.
///
/// It must not open a file that exists: closing that would drop this process's locks on it.
pub(super) fn create_private(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path).map(drop)
}

pub(super) fn cannot_create(path: &Path, error: io::Error) -> StoreError {
    io::Error::new(error.kind(), format!("cannot create {}: {error}", path.display())).into()
}

/// Reads a column that holds a time.
pub(super) fn time(row: &Row, column: usize) -> rusqlite::Result<Timestamp> {
    row.get(column).map(Timestamp::from_millis)
}

fn pending(db: &Connection) -> Result<&'static [&'static str], StoreError> {
    let found: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let pending = usize::try_from(found).ok().and_then(|done| MIGRATIONS.get(done..));
    pending.ok_or(StoreError::NewerSchema { found, known: MIGRATIONS.len() as i64 })
}

fn wait(attempts: i32) -> bool {
    thread::sleep(RETRY_EVERY);
    RETRY_EVERY * attempts.unsigned_abs() < MAX_WAIT
}

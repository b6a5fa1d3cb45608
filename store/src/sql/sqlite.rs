//! SQLite: one file in the gateway's directory.

use std::{fs::OpenOptions, io, path::Path, thread, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rusqlite::{
    Connection, ErrorCode, OpenFlags, ToSql, ffi, params_from_iter,
    types::{Assign, ValueRef},
};

use super::{MAX_WAIT, Row, StoreError, Transaction, Value, Visitor};
use crate::{
    schema,
    schema::{MIGRATIONS, Migration},
};

/// The database's name in a gateway's directory.
pub const FILE_NAME: &str = "gridward.db";

/// SQLite's own back-off reaches 100 ms, and would seldom find the gaps in a busy gateway's writes.
const RETRY_EVERY: Duration = Duration::from_millis(1);
/// More than the writer has, so that housekeeping does not push out those of a trip.
const MAX_STATEMENTS: usize = 128;
/// How long emptying the write-ahead log waits for readers. Nobody can write meanwhile.
const MAX_READER_WAIT: Duration = Duration::from_millis(5);
/// The last schema version under which freed pages kept their bytes.
const LAST_UNZEROED_VERSION: i64 = 2;

/// Opens the connection that writes.
pub(crate) fn open(path: &Path) -> Result<Connection, StoreError> {
    match create_private(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(cannot_create(path, error)),
        Err(_) => {}
        // Root may run a command before the service's first start.
        Ok(_) => path.parent().into_iter().for_each(|dir| gridward_datadir::files::hand_over(path, dir)),
    }
    let db = connect(path)?;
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
    // Deleted rows may lie anywhere in such a file, and no erasure would find them.
    if (1..=LAST_UNZEROED_VERSION).contains(&version(&db)?) {
        db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    if !is_current {
        migrate(&db)?;
    }
    Ok(db)
}

/// Opens one more connection to a file that exists.
///
/// With `secure_delete`, SQLite zeroes what it deletes, and the copies that it leaves when it
/// rebalances a tree. Not every version does the second, so `tests/residue.rs` checks the bundled one.
pub(crate) fn connect(path: &Path) -> Result<Connection, StoreError> {
    // An absolute path is never taken for a URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    db.busy_handler(Some(wait))?;
    db.set_prepared_statement_cache_capacity(MAX_STATEMENTS);
    db.execute_batch(
        "PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON;
         PRAGMA cache_size = -512;",
    )?;
    Ok(db)
}

/// Reads a file beside which there is no room for a write-ahead log. Nothing may write to it meanwhile.
pub(crate) fn peek(path: &Path) -> Result<Connection, StoreError> {
    let name = std::path::absolute(path)?.display().to_string().replace('\\', "/");
    let uri = format!("file:{}?immutable=1", utf8_percent_encode(&name, NON_ALPHANUMERIC));
    Ok(Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?)
}

pub(crate) fn migrate(db: &Connection) -> Result<(), StoreError> {
    let tx = write(db)?;
    pending(db)?.iter().try_for_each(|migration| db.execute_batch(migration.sqlite))?;
    db.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
    tx.commit()
}

pub(super) fn read(db: &Connection) -> Result<Transaction<'_>, StoreError> {
    execute(db, "BEGIN", &[]).map(|_| Transaction::Sqlite(db))
}

/// Takes the write lock first: a transaction that asks for it midway cannot wait for it.
pub(super) fn write(db: &Connection) -> Result<Transaction<'_>, StoreError> {
    execute(db, "BEGIN IMMEDIATE", &[]).map(|_| Transaction::Sqlite(db))
}

pub(super) fn roll_back(db: &Connection) {
    if !db.is_autocommit() {
        drop(execute(db, "ROLLBACK", &[]));
    }
}

pub(super) fn execute(db: &Connection, sql: &str, values: &[Value]) -> Result<usize, StoreError> {
    Ok(db.prepare_cached(sql)?.execute(params_from_iter(values))?)
}

pub(super) fn scan(db: &Connection, sql: &str, values: &[Value], visit: Visitor) -> Result<(), StoreError> {
    let mut statement = db.prepare_cached(sql)?;
    let mut rows = statement.query(params_from_iter(values))?;
    while let Some(row) = rows.next()?
        && visit(&Row::Sqlite(row))?.is_continue()
    {}
    Ok(())
}

/// Copies the write-ahead log into the file, as far as readers allow. It holds up nobody.
pub(crate) fn checkpoint(db: &Connection) -> Result<(), StoreError> {
    Ok(db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?)
}

/// Empties the write-ahead log, which holds pages as they were before a deletion. False if a reader
/// or a writer is in the way.
pub(crate) fn empty_log(db: &mut Connection) -> Result<bool, StoreError> {
    // The first leaves little for the second, which keeps writers out.
    checkpoint(db)?;
    db.busy_handler(Some(|attempts| wait_up_to(MAX_READER_WAIT, attempts)))?;
    let is_blocked = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    db.busy_handler(Some(wait))?;
    Ok(!is_blocked?)
}

/// Makes an empty file for its owner alone. SQLite gives its side files the same mode.
///
/// It must not open a file that exists: closing that would drop this process's locks on it.
pub(crate) fn create_private(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path).map(drop)
}

pub(crate) fn cannot_create(path: &Path, error: io::Error) -> StoreError {
    io::Error::new(error.kind(), format!("cannot create {}: {error}", path.display())).into()
}

fn pending(db: &Connection) -> Result<&'static [Migration], StoreError> {
    schema::after(version(db)?)
}

fn version(db: &Connection) -> Result<i64, StoreError> {
    Ok(db.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

fn wait(attempts: i32) -> bool {
    wait_up_to(MAX_WAIT, attempts)
}

fn wait_up_to(bound: Duration, attempts: i32) -> bool {
    thread::sleep(RETRY_EVERY);
    RETRY_EVERY * attempts.unsigned_abs() < bound
}

impl ToSql for Value<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(slot)
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{
            FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType, Utf8Error,
        };
        match &error {
            rusqlite::Error::SqliteFailure(failure, _) => match failure.code {
                ErrorCode::DiskFull => Self::DiskFull,
                // SQLite's word for having no room to grow the index of its write-ahead log.
                _ if failure.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE => Self::DiskFull,
                ErrorCode::SystemIoFailure => Self::Unavailable(error.to_string()),
                ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => Self::Busy,
                ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase => Self::Damaged(error.to_string()),
                _ => Self::Other(format!("database: {error}")),
            },
            FromSqlConversionFailure(..)
            | IntegralValueOutOfRange(..)
            | InvalidColumnType(..)
            | Utf8Error(..) => Self::Damaged(error.to_string()),
            _ => Self::Other(format!("database: {error}")),
        }
    }
}

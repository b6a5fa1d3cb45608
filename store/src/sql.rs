//! The one way to either database: connections, transactions, parameters and rows.
//!
//! Statements are written once, in the SQL that SQLite and PostgreSQL share, with `?` or `?1` for
//! a parameter. On both, one transaction writes at a time, whichever process it is in, so a write
//! may rely on whatever it has read.

pub(super) mod postgres;
pub(super) mod sqlite;
mod value;

use std::{ops::ControlFlow, path::PathBuf, sync::Arc, time::Duration};

pub(super) use self::value::{Param, Params, Row, Value};
use super::StoreError;

/// How long a write waits for its turn. A simulator gives an agent call thirty seconds.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(10);

/// Where the data is.
#[derive(Clone)]
pub(super) enum Place {
    Sqlite(PathBuf),
    Postgres(Arc<postgres::Server>),
}

/// Every call on it blocks, so only `Readers::glance` uses it on an async thread.
pub(super) enum Connection {
    Sqlite(rusqlite::Connection),
    Postgres(Box<postgres::Connection>),
}

/// Rolled back, unless it is committed.
pub(super) enum Transaction<'a> {
    Sqlite(&'a rusqlite::Connection),
    Postgres(&'a postgres::Session),
}

/// Takes one row, and says whether it wants the next.
type Visitor<'a> = &'a mut dyn FnMut(&Row) -> Result<ControlFlow<()>, StoreError>;

impl Place {
    /// Opens the connection that writes, and creates or updates the schema.
    pub(super) fn open(&self) -> Result<Connection, StoreError> {
        match self {
            Self::Sqlite(path) => sqlite::open(path).map(Connection::Sqlite),
            Self::Postgres(server) => postgres::open(server).map(|db| Connection::Postgres(db.into())),
        }
    }

    /// Opens one more connection.
    pub(super) fn connect(&self) -> Result<Connection, StoreError> {
        match self {
            Self::Sqlite(path) => sqlite::connect(path).map(Connection::Sqlite),
            Self::Postgres(server) => Ok(Connection::Postgres(postgres::Connection::to(server).into())),
        }
    }
}

impl Connection {
    /// Sees the database as it stands at one moment.
    pub(super) fn read(&mut self) -> Result<Transaction<'_>, StoreError> {
        match self {
            Self::Sqlite(db) => sqlite::read(db),
            Self::Postgres(db) => db.read(),
        }
    }

    /// Waits until nobody else writes.
    pub(super) fn write(&mut self) -> Result<Transaction<'_>, StoreError> {
        match self {
            Self::Sqlite(db) => sqlite::write(db),
            Self::Postgres(db) => db.write(),
        }
    }

    /// Waits for nobody else, where the database allows that. The caller sees to its own locks.
    pub(super) fn write_aside(&mut self) -> Result<Transaction<'_>, StoreError> {
        match self {
            Self::Sqlite(db) => sqlite::write(db),
            Self::Postgres(db) => db.write_aside(),
        }
    }
}

impl Transaction<'_> {
    /// Runs a statement, and counts the rows that it changed.
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize, StoreError> {
        params.with_values(|values| match self {
            Self::Sqlite(db) => sqlite::execute(db, sql, values),
            Self::Postgres(db) => db.execute(sql, values),
        })
    }

    pub(super) fn exists(&self, sql: &str, params: impl Params) -> Result<bool, StoreError> {
        Ok(self.first(sql, params, |_| Ok(()))?.is_some())
    }

    /// The first row, if there is one.
    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        let mut first = None;
        self.scan(sql, params, &mut |row| {
            first = Some(read(row)?);
            Ok(ControlFlow::Break(()))
        })?;
        Ok(first)
    }

    /// The row of a query that always has one.
    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.first(sql, params, read)?.ok_or_else(|| StoreError::Damaged("a row is missing".into()))
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        let mut all = Vec::new();
        self.each(sql, params, |row| read(row).map(|item| all.push(item)))?;
        Ok(all)
    }

    /// Holds one row at a time. Like every reader of rows, `visit` must not use this transaction.
    pub(super) fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.scan(sql, params, &mut |row| visit(row).map(ControlFlow::Continue))
    }

    /// As [`Self::each`], for a visitor that may stop early.
    pub(super) fn scan(&self, sql: &str, params: impl Params, visit: Visitor) -> Result<(), StoreError> {
        params.with_values(|values| match self {
            Self::Sqlite(db) => sqlite::scan(db, sql, values, visit),
            Self::Postgres(db) => db.scan(sql, values, visit),
        })
    }

    /// For the few things that the two databases say differently.
    pub(super) fn either<T>(&self, sqlite: T, postgres: T) -> T {
        match self {
            Self::Sqlite(_) => sqlite,
            Self::Postgres(_) => postgres,
        }
    }

    /// Lifts the bound on one statement's time, for work that goes through whole tables.
    pub(super) fn allow_long_statements(&self) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(db) => db.allow_long_statements(),
        }
    }

    /// On `Ok`, the changes are on disk.
    pub(super) fn commit(self) -> Result<(), StoreError> {
        match &self {
            Self::Sqlite(db) => sqlite::execute(db, "COMMIT", &[]).map(drop),
            Self::Postgres(db) => db.commit(),
        }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        match self {
            Self::Sqlite(db) => sqlite::roll_back(db),
            Self::Postgres(db) => db.roll_back(),
        }
    }
}

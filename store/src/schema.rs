//! The tables, in both dialects.

use rusqlite::Connection;

use super::StoreError;

/// The schema's version is how many of these have been run. A released one is never edited: a
/// change is two new files and one more line here.
///
/// Both files must make the same tables, with the same columns in the same order. Verifying,
/// backing up and moving then cover them with no further code.
pub(super) const MIGRATIONS: &[Migration] = &[
    Migration {
        sqlite: include_str!("schema/1-sqlite.sql"),
        postgres: include_str!("schema/1-postgres.sql"),
    },
    Migration {
        sqlite: include_str!("schema/2-sqlite.sql"),
        postgres: include_str!("schema/2-postgres.sql"),
    },
    Migration {
        sqlite: include_str!("schema/3-sqlite.sql"),
        postgres: include_str!("schema/3-postgres.sql"),
    },
    Migration {
        sqlite: include_str!("schema/4-sqlite.sql"),
        postgres: include_str!("schema/4-postgres.sql"),
    },
];

pub(super) struct Migration {
    pub(super) sqlite: &'static str,
    pub(super) postgres: &'static str,
}

pub(super) struct Table {
    pub(super) name: String,
    pub(super) columns: Vec<String>,
}

/// What a database of this version still needs.
pub(super) fn after(version: i64) -> Result<&'static [Migration], StoreError> {
    let pending = usize::try_from(version).ok().and_then(|done| MIGRATIONS.get(done..));
    pending.ok_or(StoreError::NewerSchema { found: version, known: MIGRATIONS.len() as i64 })
}

/// Every table, each after those that it refers to.
pub(super) fn tables() -> Result<Vec<Table>, StoreError> {
    let model = model()?;
    let names = |sql: &str, of: &str| -> rusqlite::Result<Vec<String>> {
        model.prepare(sql)?.query_map([of], |row| row.get(0))?.collect()
    };
    let sql = "SELECT name FROM sqlite_schema WHERE type = ? AND name NOT GLOB 'sqlite_*' ORDER BY rowid";
    let with_columns = |name: String| {
        Ok(Table { columns: names("SELECT name FROM pragma_table_info(?) ORDER BY cid", &name)?, name })
    };
    names(sql, "table")?.into_iter().map(with_columns).collect()
}

/// An empty database, in memory.
pub(super) fn model() -> Result<Connection, StoreError> {
    let model = Connection::open_in_memory()?;
    MIGRATIONS.iter().try_for_each(|migration| model.execute_batch(migration.sqlite))?;
    Ok(model)
}

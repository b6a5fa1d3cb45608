//! What is kept about an avatar, whichever login it uses.

use std::collections::HashSet;

use gridward_trust::audit::Timestamp;
use gridward_wire::GridUrl;
use rusqlite::{Connection, OptionalExtension};
use uuid::Uuid;

use super::{Store, StoreError};

/// Items of one avatar written by other grids. None is ever dropped, since it would then vouch
/// for an attachment; past this, the write is refused.
pub(super) const MAX_WRITTEN_OUTSIDE: i64 = 100_000;

/// A visitor's home can make up avatars. Past this the oldest consent is forgotten, and asked again.
pub(super) const MAX_CONSENTS: i64 = 100_000;

impl Store {
    /// Those of `items` that another grid has written.
    pub(crate) async fn written_outside(
        &self,
        avatar: Uuid,
        items: Vec<Uuid>,
    ) -> Result<HashSet<Uuid>, StoreError> {
        let read = move |db: &Connection| {
            let mut query =
                db.prepare_cached("SELECT 1 FROM written_outside WHERE avatar = ? AND item = ?")?;
            let mut written = HashSet::new();
            for item in items {
                if query.exists([avatar, item])? {
                    written.insert(item);
                }
            }
            Ok(written)
        };
        self.0.lookups.read(read).await
    }

    /// Where to forward this avatar's messages.
    pub(crate) async fn relay(&self, avatar: Uuid) -> Result<Option<GridUrl>, StoreError> {
        let read = move |db: &Connection| {
            let mut query = db.prepare_cached("SELECT grid FROM relays WHERE avatar = ?")?;
            let grid: Option<String> = query.query_row([avatar], |row| row.get(0)).optional()?;
            Ok(grid.map(|grid| grid.parse()).transpose()?)
        };
        self.0.lookups.read(read).await
    }

    /// Whether this avatar is vetted whatever the policy says: by its own choice, or because it has
    /// been to more grids since leaving home than are remembered.
    pub(crate) async fn always_vet(&self, avatar: Uuid) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM always_vet WHERE avatar = ?1
                   UNION ALL SELECT 1 FROM logins WHERE avatar = ?1 AND overflowed";
        self.0.lookups.read(move |db| Ok(db.prepare_cached(sql)?.exists([avatar])?)).await
    }

    pub(crate) async fn has_consented(&self, avatar: Uuid, home: GridUrl) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM consents WHERE avatar = ? AND home = ?";
        self.0.lookups.read(move |db| Ok(db.prepare_cached(sql)?.exists((avatar, home.authority()))?)).await
    }
}

pub(super) fn mark_written(db: &Connection, avatar: Uuid, item: Uuid) -> Result<(), StoreError> {
    let mut insert =
        db.prepare_cached("INSERT OR IGNORE INTO written_outside (avatar, item) VALUES (?, ?)")?;
    let mut excess = db.prepare_cached("SELECT 1 FROM written_outside WHERE avatar = ? LIMIT 1 OFFSET ?")?;
    if insert.execute([avatar, item])? > 0 && excess.exists((avatar, MAX_WRITTEN_OUTSIDE))? {
        return Err(StoreError::TableFull("items written from outside for this avatar"));
    }
    Ok(())
}

pub(super) fn set_relay(
    db: &Connection,
    at: Timestamp,
    avatar: Uuid,
    grid: &GridUrl,
) -> Result<(), StoreError> {
    let mut upsert = db.prepare_cached("REPLACE INTO relays (avatar, grid, seen) VALUES (?, ?, ?)")?;
    upsert.execute((avatar, grid.to_string(), at.millis()))?;
    Ok(())
}

pub(super) fn set_always_vet(db: &Connection, avatar: Uuid, on: bool) -> Result<(), StoreError> {
    let sql = if on {
        "REPLACE INTO always_vet (avatar) VALUES (?)"
    } else {
        "DELETE FROM always_vet WHERE avatar = ?"
    };
    db.execute(sql, [avatar])?;
    Ok(())
}

pub(super) fn consent(
    db: &Connection,
    at: Timestamp,
    avatar: Uuid,
    home: &GridUrl,
) -> Result<(), StoreError> {
    let sql = "INSERT OR IGNORE INTO consents (avatar, home, given) VALUES (?, ?, ?)";
    db.execute(sql, (avatar, home.authority(), at.millis()))?;
    let trim =
        "DELETE FROM consents WHERE (avatar, home) IN (SELECT avatar, home FROM consents ORDER BY given
                LIMIT max(0, (SELECT count(*) FROM consents) - ?))";
    db.execute(trim, [MAX_CONSENTS])?;
    Ok(())
}

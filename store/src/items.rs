//! What other grids have written to residents' inventories, and which scripts residents have chosen.

use gridward_trust::vetting::Scripts;
use uuid::Uuid;

use super::{
    Store, StoreError,
    memory::Memory,
    sql::{Row, Transaction},
};

/// Assets of one avatar written by other grids. None is ever dropped, since it would then vouch
/// for an attachment; past this, the write is refused.
pub(super) const MAX_WRITTEN_OUTSIDE: i64 = 100_000;
/// On one journey. A change of outfit writes some 40 links.
const MAX_UNCHECKED: i64 = 2000;

/// An item that another grid wrote, and that could dress its owner at the next login.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Unchecked {
    pub item: Uuid,
    /// The asset that it had before this journey, if that was replaced.
    pub was: Option<Uuid>,
    /// Whether the home grid may rez it at a login, with no link in Current Outfit.
    pub is_worn: bool,
}

impl Store {
    /// Whether another grid wrote `asset` into an item. Schema 2 noted the item in its place.
    pub async fn is_written_outside(
        &self,
        avatar: Uuid,
        item: Uuid,
        asset: Uuid,
    ) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM written_outside WHERE avatar = ? AND item IN (?, ?)";
        let is_waiting = self.0.memory.written_outside.lock().contains(&(avatar, asset));
        Ok(is_waiting || self.0.lookups.read(move |db| db.exists(sql, [avatar, item, asset])).await?)
    }

    pub async fn chosen_scripts(&self, avatar: Uuid, item: Uuid) -> Result<Scripts, StoreError> {
        let sql = "SELECT scripts FROM chosen_scripts WHERE avatar = ? AND item = ?";
        let read = move |db: &Transaction| db.first(sql, [avatar, item], |row| row.get::<Vec<u8>>(0));
        let bytes = self.0.lookups.read(read).await?.unwrap_or_default();
        Ok(bytes.as_chunks().0.iter().copied().map(Uuid::from_bytes).collect())
    }

    /// Whether another grid may know `item` as one that a resident has worn. A standalone hides items
    /// outside the Suitcase, but these are the only such ids that a far grid knows.
    pub async fn is_known_abroad(&self, avatar: Uuid, item: Uuid) -> bool {
        let sql = "SELECT 1 FROM chosen_scripts WHERE item = ?";
        self.0.lookups.read(move |db| db.exists(sql, [item])).await == Ok(true)
            || self.has_travelled(avatar, item).await == Ok(true)
    }

    pub async fn unchecked_items(&self, avatar: Uuid) -> Result<Vec<Unchecked>, StoreError> {
        let sql =
            "SELECT item, was, is_worn FROM unchecked_items WHERE avatar = ? ORDER BY is_worn DESC, item";
        let found = self.0.lookups.glance(move |db| db.all(sql, [avatar], read_unchecked)).await;
        let remembered = &self.0.memory.unchecked;
        match &found {
            Ok(due) if due.is_empty() => _ = remembered.remove(&avatar),
            Ok(due) => remembered.insert(avatar, due.clone()),
            Err(_) => return remembered.get(&avatar).map_or(found, Ok),
        }
        found
    }
}

pub(super) fn remember_unchecked(db: &Transaction, memory: &Memory) -> Result<(), StoreError> {
    db.each("SELECT item, was, is_worn, avatar FROM unchecked_items ORDER BY is_worn DESC", (), |row| {
        let avatar = row.get(3)?;
        let mut due = memory.unchecked.get(&avatar).unwrap_or_default();
        due.push(read_unchecked(row)?);
        memory.unchecked.insert(avatar, due);
        Ok(())
    })
}

fn read_unchecked(row: &Row) -> Result<Unchecked, StoreError> {
    Ok(Unchecked { item: row.get(0)?, was: row.get(1)?, is_worn: row.get::<i64>(2)? != 0 })
}

/// Whether the mark is new.
pub(super) fn mark_written(db: &Transaction, avatar: Uuid, asset: Uuid) -> Result<bool, StoreError> {
    let insert = "INSERT INTO written_outside (avatar, item) VALUES (?, ?) ON CONFLICT DO NOTHING";
    Ok(db.execute(insert, [avatar, asset])? > 0)
}

pub(super) fn mark_written_within_bound(
    db: &Transaction,
    avatar: Uuid,
    asset: Uuid,
) -> Result<(), StoreError> {
    let excess = "SELECT 1 FROM written_outside WHERE avatar = ? LIMIT 1 OFFSET ?";
    if mark_written(db, avatar, asset)? && db.exists(excess, (avatar, MAX_WRITTEN_OUTSIDE))? {
        return Err(StoreError::TableFull("items written from outside for this avatar"));
    }
    Ok(())
}

pub(super) fn choose(
    db: &Transaction,
    avatar: Uuid,
    item: Uuid,
    scripts: &Scripts,
) -> Result<(), StoreError> {
    let sql = "INSERT INTO chosen_scripts (avatar, item, scripts) VALUES (?, ?, ?) ON CONFLICT (avatar, item)
        DO UPDATE SET scripts = excluded.scripts WHERE chosen_scripts.scripts <> excluded.scripts";
    let bytes = Vec::from_iter(scripts.iter().flat_map(|script| script.into_bytes()));
    db.execute(sql, (avatar, item, &bytes[..])).map(drop)
}

pub(super) fn mark_worn(db: &Transaction, avatar: Uuid, item: Uuid) -> Result<(), StoreError> {
    let sql = "INSERT INTO chosen_scripts (avatar, item, scripts) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
    db.execute(sql, (avatar, item, &[0_u8; 0][..])).map(drop)
}

pub(super) fn mark_unchecked(db: &Transaction, avatar: Uuid, it: Unchecked) -> Result<(), StoreError> {
    let insert = "INSERT INTO unchecked_items (avatar, item, was, is_worn) VALUES (?, ?, ?, ?)
        ON CONFLICT (avatar, item) DO UPDATE SET was = excluded.was, is_worn = excluded.is_worn
        WHERE unchecked_items.was IS NULL";
    db.execute(insert, (avatar, it.item, it.was, i64::from(it.is_worn)))?;
    match db
        .exists("SELECT 1 FROM unchecked_items WHERE avatar = ? LIMIT 1 OFFSET ?", (avatar, MAX_UNCHECKED))?
    {
        true => Err(StoreError::TableFull("changes to one outfit on one journey")),
        false => Ok(()),
    }
}

pub(super) fn mark_checked(db: &Transaction, avatar: Uuid, item: Uuid) -> Result<(), StoreError> {
    db.execute("DELETE FROM unchecked_items WHERE avatar = ? AND item = ?", [avatar, item]).map(drop)
}

//! Does housekeeping in short steps, so that logins and trips get the writer in between.

use std::time::{Duration, Instant};

use rusqlite::types::Value as Key;
use tokio::time::sleep;

use super::{
    Store, StoreError,
    sql::{Connection, Param, Transaction, sqlite},
};

/// A step takes on no further item after this long. Its commit comes on top.
const MAX_STEP: Duration = Duration::from_millis(1);
/// After a step, housekeeping rests for this many times as long as the step took.
const REST_FACTOR: u32 = 3;
/// A step that took long has waited for something else, and needs no more rest than this.
const MAX_REST: Duration = Duration::from_millis(100);
/// Rows that are found with one read, and then removed.
pub(super) const MAX_FOUND: i64 = 10_000;

impl Store {
    /// Runs `work` on each item in turn, a few to a transaction, and adds up what it counts. An error
    /// leaves the earlier steps done, so each item must leave the database consistent.
    pub(super) async fn in_steps<T: Send + 'static>(
        &self,
        items: Vec<T>,
        mut work: impl FnMut(&Transaction, T) -> Result<usize, StoreError> + Send + 'static,
    ) -> Result<usize, StoreError> {
        let (mut items, mut count) = (items.into_iter(), 0);
        while items.len() > 0 {
            let step = move |db: &mut Connection| {
                let tx = db.write()?;
                let began = Instant::now();
                for item in items.by_ref() {
                    count += work(&tx, item)?;
                    if began.elapsed() > MAX_STEP {
                        break;
                    }
                }
                tx.commit().map(|()| (items, work, count))
            };
            let began = Instant::now();
            (items, work, count) = self.0.writer.alone(step).await?;
            // Left to the writer, what the steps have piled up would be copied while trips wait.
            let copy_log = |db: &mut Connection| match db {
                Connection::Sqlite(db) => sqlite::checkpoint(db),
                Connection::Postgres(_) => Ok(()),
            };
            self.0.chores.lend(copy_log).await?;
            rest(began).await;
        }
        Ok(count)
    }

    /// A short read for housekeeping, with a rest after it.
    pub(super) async fn read_step<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Transaction) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let began = Instant::now();
        let found = self.0.chores.read(query).await?;
        rest(began).await;
        Ok(found)
    }

    /// Deletes the rows that meet `condition`, in which `?1` is `value`, and counts them. A reader
    /// finds them, so the writer touches no others. `key` tells those rows apart.
    pub(super) async fn delete_in_steps(
        &self,
        (table, key): (&str, &str),
        condition: &str,
        value: impl Param + Copy + Send + 'static,
        after_each: fn(&Transaction) -> Result<(), StoreError>,
    ) -> Result<usize, StoreError> {
        let mut deleted = 0;
        loop {
            let find = format!("SELECT {key} FROM {table} WHERE {condition} LIMIT ?2");
            let keys: Vec<Key> =
                self.read_step(move |db| db.all(&find, (value, MAX_FOUND), |row| row.get(0))).await?;
            let (found, delete) =
                (keys.len(), format!("DELETE FROM {table} WHERE {condition} AND {key} = ?2"));
            let work = move |db: &Transaction, key| {
                let deleted = db.execute(&delete, (value, key))?;
                after_each(db).map(|()| deleted)
            };
            let count = self.in_steps(keys, work).await?;
            deleted += count;
            if count == 0 || (found as i64) < MAX_FOUND {
                return Ok(deleted);
            }
        }
    }
}

/// Leaves the database and the processor to others after a step that started at `began`.
pub(super) async fn rest(began: Instant) {
    sleep((began.elapsed() * REST_FACTOR).min(MAX_REST)).await;
}

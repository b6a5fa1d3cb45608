//! Objects that vetting held back.

use std::time::SystemTime;

use gridward_trust::audit::{Entry, Kind, Timestamp};
use ring::digest::{SHA256, digest};
use rusqlite::{Connection, OptionalExtension, Row};
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::{
    Store, StoreError,
    database::{self, time},
    log::Log,
    trips,
};

/// Released objects that a homecoming considers, latest first. An avatar wears at most 38.
const MAX_RELEASED_READ: i64 = 256;

pub(super) const HELD_COLUMNS: &str =
    "number, held, released, trip, avatar, item, name, reason, length(object)";

/// A quarantined object, without its bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Held {
    /// What the operator calls it by. Never reused.
    pub(crate) number: i64,
    pub(crate) held: Timestamp,
    pub(crate) released: Option<Timestamp>,
    pub(crate) trip: Uuid,
    pub(crate) avatar: Uuid,
    pub(crate) item: Uuid,
    pub(crate) name: String,
    pub(crate) reason: String,
    pub(crate) bytes: i64,
}

/// A quarantined object that the operator has cleared.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Released {
    pub(crate) item: Uuid,
    pub(crate) object: Vec<u8>,
}

impl Store {
    /// What this avatar may wear home although vetting would hold it.
    pub(crate) async fn released(&self, avatar: Uuid) -> Result<Vec<Released>, StoreError> {
        let read = move |db: &Connection| {
            let mut query = db.prepare_cached(
                "SELECT item, object FROM quarantine WHERE avatar = ? AND released IS NOT NULL
                 ORDER BY released DESC LIMIT ?",
            )?;
            let read_row = |row: &Row| Ok(Released { item: row.get(0)?, object: row.get(1)? });
            query.query_and_then((avatar, MAX_RELEASED_READ), read_row)?.collect()
        };
        self.0.lookups.read(read).await
    }

    /// One quarantined object, whole.
    pub(crate) async fn held(&self, number: i64) -> Result<Option<(Held, Vec<u8>)>, StoreError> {
        self.0.reports.read(move |db| find(db, number)).await
    }

    /// Clears an object and records that, unless it was cleared before. `None` if there is none.
    pub(crate) async fn release(&self, now: SystemTime, number: i64) -> Result<Option<Held>, StoreError> {
        self.0.writer.alone(move |db| release(db, now.into(), number)).await
    }
}

/// Takes the time, trip, avatar, item, name, reason and object.
pub(super) fn hold(
    db: &Connection,
    row: (i64, Uuid, Uuid, Uuid, &str, &str, &[u8]),
) -> Result<(), StoreError> {
    let sql = "INSERT INTO quarantine (held, trip, avatar, item, name, reason, object) VALUES (?, ?, ?, ?, ?, ?, ?)";
    db.prepare_cached(sql)?.execute(row)?;
    Ok(())
}

pub(super) fn of_trip(db: &Connection, trip: Uuid) -> Result<Vec<Held>, StoreError> {
    let mut query =
        db.prepare_cached(&format!("SELECT {HELD_COLUMNS} FROM quarantine WHERE trip = ? ORDER BY number"))?;
    Ok(query.query_map([trip], read_held)?.collect::<Result<_, _>>()?)
}

fn release(db: &mut Connection, at: Timestamp, number: i64) -> Result<Option<Held>, StoreError> {
    let tx = database::begin(db)?;
    let Some((mut held, object)) = find(&tx, number)? else { return Ok(None) };
    if held.released.is_none() {
        held.released = Some(at);
        tx.execute("UPDATE quarantine SET released = ? WHERE number = ?", (at.millis(), number))?;
        let sha256 = hex::encode(digest(&SHA256, &object));
        let mut entry = Entry {
            kind: Kind::Release,
            // A record would bring back a trip that retention has removed.
            trip: trips::find(&tx, held.trip)?.map(|trip| trip.id),
            avatar: Some(held.avatar),
            detail: json!({ "number": number, "item": held.item, "name": held.name, "sha256": sha256 }),
            ..Entry::default()
        };
        Log::open(&tx)?.append(at, &mut entry)?;
    }
    tx.commit()?;
    Ok(Some(held))
}

fn find(db: &Connection, number: i64) -> Result<Option<(Held, Vec<u8>)>, StoreError> {
    let sql = format!("SELECT {HELD_COLUMNS}, object FROM quarantine WHERE number = ?");
    Ok(db.query_row(&sql, [number], |row| Ok((read_held(row)?, row.get(9)?))).optional()?)
}

pub(super) fn read_held(row: &Row) -> rusqlite::Result<Held> {
    Ok(Held {
        number: row.get(0)?,
        held: time(row, 1)?,
        released: row.get::<_, Option<i64>>(2)?.map(Timestamp::from_millis),
        trip: row.get(3)?,
        avatar: row.get(4)?,
        item: row.get(5)?,
        name: row.get(6)?,
        reason: row.get(7)?,
        bytes: row.get(8)?,
    })
}

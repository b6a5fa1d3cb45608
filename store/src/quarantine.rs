//! Objects that vetting held back.

use std::time::SystemTime;

use gridward_trust::audit::{Entry, Kind, Timestamp};
use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::{
    Store, StoreError,
    log::Log,
    sql::{Connection, Row, Transaction},
    trips,
};

/// The reason given for a held asset, by which it is told from the delivery that it is for.
pub const HELD_ASSET: &str = "An asset that came with a delivery.";

pub(super) const HELD_COLUMNS: &str =
    "number, held, released, trip, avatar, item, name, reason, length(object)";

/// A quarantined object, without its bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Held {
    /// What the operator calls it by. Never reused.
    pub number: i64,
    pub held: Timestamp,
    pub released: Option<Timestamp>,
    pub trip: Uuid,
    pub avatar: Uuid,
    pub item: Uuid,
    pub name: String,
    pub reason: String,
    pub bytes: i64,
}

impl Store {
    /// One quarantined object, whole.
    pub async fn held(&self, number: i64) -> Result<Option<(Held, Vec<u8>)>, StoreError> {
        self.report(move |db| find(db, number)).await
    }

    /// Clears an object and records that, unless it was cleared before. `None` if there is none.
    pub async fn release(&self, now: SystemTime, number: i64) -> Result<Option<Held>, StoreError> {
        self.0.writer.alone(move |db| release(db, now.into(), number)).await
    }
}

/// Takes the time, trip, avatar, item, name, reason and object.
pub(super) fn hold(
    db: &Transaction,
    row: (Timestamp, Uuid, Uuid, Uuid, &str, &str, &[u8]),
) -> Result<(), StoreError> {
    let sql = "INSERT INTO quarantine (held, trip, avatar, item, name, reason, object) VALUES (?, ?, ?, ?, ?, ?, ?)";
    db.execute(sql, row)?;
    Ok(())
}

pub(super) fn of_trip(db: &Transaction, trip: Uuid) -> Result<Vec<Held>, StoreError> {
    db.all(
        &format!("SELECT {HELD_COLUMNS} FROM quarantine WHERE trip = ? ORDER BY number"),
        [trip],
        read_held,
    )
}

fn release(db: &mut Connection, at: Timestamp, number: i64) -> Result<Option<Held>, StoreError> {
    let tx = db.write()?;
    let Some((mut held, object)) = find(&tx, number)? else { return Ok(None) };
    if held.released.is_none() {
        held.released = Some(at);
        tx.execute("UPDATE quarantine SET released = ? WHERE number = ?", (at, number))?;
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

fn find(db: &Transaction, number: i64) -> Result<Option<(Held, Vec<u8>)>, StoreError> {
    let sql = format!("SELECT {HELD_COLUMNS}, object FROM quarantine WHERE number = ?");
    db.first(&sql, [number], |row| Ok((read_held(row)?, row.get(9)?)))
}

pub(super) fn read_held(row: &Row) -> Result<Held, StoreError> {
    Ok(Held {
        number: row.get(0)?,
        held: row.time(1)?,
        released: row.get::<Option<i64>>(2)?.map(Timestamp::from_millis),
        trip: row.get(3)?,
        avatar: row.get(4)?,
        item: row.get(5)?,
        name: row.get(6)?,
        reason: row.get(7)?,
        bytes: row.get(8)?,
    })
}

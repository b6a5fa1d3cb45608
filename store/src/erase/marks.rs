//! Keeps an erased person erased. A trip that was under way goes on writing, and a resident who was
//! abroad will try to come home, so their trips and logins are marked. A mark names no one.

use std::time::Duration;

use gridward_trust::audit::Timestamp;
use uuid::Uuid;

use crate::{
    Change, Store, StoreError,
    logins::{Session, hashed},
    sql::Transaction,
};

/// Longer than a login lasts.
pub(crate) const LIFETIME: Duration = Duration::from_hours(7 * 24);

impl Store {
    /// Whether this login was abroad when its resident was erased.
    pub async fn was_erased(&self, session: Uuid) -> Result<bool, StoreError> {
        self.0.lookups.glance(move |db| is_marked(db, key_of(hashed(session)))).await
    }
}

/// Whether these changes belong to a trip that has been erased.
pub(crate) fn cover(db: &Transaction, changes: &[Change]) -> Result<bool, StoreError> {
    let trip = changes.iter().find_map(Change::recorded_trip);
    trip.map_or(Ok(false), |trip| is_marked(db, trip))
}

/// Held deliveries are filed under an id that is used again, and have no direction. They get no mark.
pub(super) fn mark_trip(db: &Transaction, now: Timestamp, trip: Uuid) -> Result<usize, StoreError> {
    let sql = "INSERT INTO erased (key, at) SELECT id, CAST(? AS BIGINT) FROM trips
               WHERE id = ? AND direction IS NOT NULL AND (outcome = 'open' OR updated >= ?) ON CONFLICT DO NOTHING";
    db.execute(sql, (now, trip, now.minus(LIFETIME)))
}

pub(super) fn mark_logins(db: &Transaction, now: Timestamp, avatar: Uuid) -> Result<usize, StoreError> {
    let abroad = "SELECT session FROM logins WHERE avatar = ? AND abroad_at IS NOT NULL";
    let insert = "INSERT INTO erased (key, at) VALUES (?, ?) ON CONFLICT DO NOTHING";
    let sessions = db.all(abroad, [avatar], |row| row.get(0))?;
    sessions.into_iter().map(|session| db.execute(insert, (key_of(session), now))).sum()
}

fn is_marked(db: &Transaction, key: Uuid) -> Result<bool, StoreError> {
    db.exists("SELECT 1 FROM erased WHERE key = ?", [key])
}

fn key_of(session: Session) -> Uuid {
    Uuid::from_bytes(session.first_chunk().copied().unwrap_or_default())
}

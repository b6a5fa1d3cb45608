//! Housekeeping: how long things are kept.

use std::time::{Duration, SystemTime};

use gridward_trust::audit::{Entry, Kind, Outcome, Timestamp};
use rusqlite::Connection;
use serde::Deserialize;
use uuid::Uuid;

use super::{Store, StoreError, database, forget, log::Log};

const DAY: Duration = Duration::from_hours(24);
/// How long a cookie is remembered past its expiry, in case the clock is set back.
const SPENT_GRACE: Duration = DAY;
/// An open trip with no record for this long was cut off. A trip takes seconds.
const ABANDONED_AFTER: Duration = Duration::from_mins(10);

/// The `[audit]` table of gridward.toml. Each limit is in days, and 0 is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retention {
    /// Records and trips.
    pub(crate) keep_days: u32,
    /// Quarantined objects, from when they were held or released.
    pub(crate) quarantine_days: u32,
    /// Logins that never logged out, with their snapshots, from when they last crossed.
    pub(crate) login_days: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self { keep_days: 365, quarantine_days: 90, login_days: 30 }
    }
}

impl Store {
    /// Closes abandoned trips and removes what is past its limit. Call it every few minutes.
    pub(crate) async fn sweep(&self, now: SystemTime, retention: &Retention) -> Result<(), StoreError> {
        let (now, retention) = (Timestamp::from(now), *retention);
        self.0.writer.alone(move |db| expire(db, now, retention)).await?;
        if retention.keep_days > 0 {
            self.retire(now, cutoff(now, retention.keep_days)).await?;
        }
        self.0.writer.alone(|db| forget::scrub_if_due(db)).await
    }
}

/// Limits move at midnight, so that the file is rewritten once a day at most.
fn cutoff(now: Timestamp, days: u32) -> Timestamp {
    if days == 0 { Timestamp::default() } else { now.minus(DAY * days).midnight() }
}

fn expire(db: &mut Connection, now: Timestamp, retention: Retention) -> Result<(), StoreError> {
    let [logins, objects] =
        [retention.login_days, retention.quarantine_days].map(|days| cutoff(now, days).millis());
    let tx = database::begin(db)?;
    close_abandoned(&tx, now)?;
    tx.execute("DELETE FROM spent WHERE expires < ?", [now.minus(SPENT_GRACE).millis()])?;
    let expired = tx.execute("DELETE FROM logins WHERE seen < ?", [logins])?
        + tx.execute("DELETE FROM relays WHERE seen < ?", [logins])?
        + tx.execute("DELETE FROM quarantine WHERE coalesce(released, held) < ?", [objects])?;
    if expired > 0 {
        forget::require_scrub(&tx)?;
    }
    Ok(tx.commit()?)
}

fn close_abandoned(db: &Connection, now: Timestamp) -> Result<(), StoreError> {
    let mut open = db.prepare("SELECT id FROM trips WHERE outcome = 'open' AND updated < ?")?;
    let abandoned: Vec<Uuid> =
        open.query_map([now.minus(ABANDONED_AFTER).millis()], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut log = Log::open(db)?;
    abandoned.into_iter().try_for_each(|trip| {
        let mut end = Entry {
            kind: Kind::End,
            trip: Some(trip),
            outcome: Some(Outcome::Failed),
            code: Some("abandoned".into()),
            reason: Some("No end was recorded; the gateway may have stopped during the trip.".into()),
            ..Entry::default()
        };
        log.append(now, &mut end)
    })
}

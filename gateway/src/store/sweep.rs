//! Housekeeping: how long things are kept.

use std::time::{Duration, SystemTime};

use gridward_trust::audit::{Entry, Kind, Outcome, Timestamp};
use serde::Deserialize;
use uuid::Uuid;

use super::{
    Store, StoreError, forget,
    log::Log,
    sql::{Connection, Transaction},
};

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
        self.scrub_if_due().await
    }
}

/// Limits move at midnight, so that the file is rewritten once a day at most.
fn cutoff(now: Timestamp, days: u32) -> Timestamp {
    if days == 0 { Timestamp::default() } else { now.minus(DAY * days).midnight() }
}

fn expire(db: &mut Connection, now: Timestamp, retention: Retention) -> Result<(), StoreError> {
    let [logins, objects] = [retention.login_days, retention.quarantine_days].map(|days| cutoff(now, days));
    let tx = db.write()?;
    close_abandoned(&tx, now)?;
    tx.execute("DELETE FROM spent WHERE expires < ?", [now.minus(SPENT_GRACE)])?;
    let expired = tx.execute("DELETE FROM logins WHERE seen < ?", [logins])?
        + tx.execute("DELETE FROM relays WHERE seen < ?", [logins])?
        + tx.execute("DELETE FROM quarantine WHERE coalesce(released, held) < ?", [objects])?;
    if expired > 0 {
        forget::scrub_expired(&tx)?;
    }
    tx.commit()
}

fn close_abandoned(db: &Transaction, now: Timestamp) -> Result<(), StoreError> {
    let open = "SELECT id FROM trips WHERE outcome = 'open' AND updated < ? ORDER BY began";
    let abandoned: Vec<Uuid> = db.all(open, [now.minus(ABANDONED_AFTER)], |row| row.get(0))?;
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

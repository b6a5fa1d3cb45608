//! Housekeeping: how long things are kept.

use std::time::{Duration, SystemTime};

use gridward_datadir::config::Retention;
use gridward_trust::audit::{Entry, Kind, Outcome, Timestamp};
use uuid::Uuid;

use super::{Store, StoreError, erase::marks, log::Log, scrub, sql::Transaction, steps::MAX_FOUND};

const DAY: Duration = Duration::from_hours(24);
/// How long a cookie is remembered past its expiry, in case the clock is set back.
const SPENT_GRACE: Duration = DAY;
/// An open trip with no record for this long was cut off. A trip takes seconds.
const ABANDONED_AFTER: Duration = Duration::from_mins(10);
const ABANDONED: &str = "outcome = 'open' AND updated < ?";

impl Store {
    /// Closes abandoned trips, and removes what is past its limit at the date `believed`. Call it every
    /// few minutes. It may take long, but holds the writer only for short steps.
    pub async fn sweep(
        &self,
        now: SystemTime,
        believed: SystemTime,
        retention: &Retention,
    ) -> Result<(), StoreError> {
        let [now, believed] = [now, believed].map(Timestamp::from);
        let [records, logins, objects] =
            [retention.keep_days, retention.login_days, retention.quarantine_days]
                .map(|days| cutoff(believed, days));

        let open = format!("SELECT id FROM trips WHERE {ABANDONED} ORDER BY began LIMIT ?");
        let find =
            move |db: &Transaction| db.all(&open, (now.minus(ABANDONED_AFTER), MAX_FOUND), |row| row.get(0));
        self.in_steps(self.report(find).await?, move |db, trip| close_abandoned(db, now, trip)).await?;

        // Spent cookies and the marks of erasures name no one, so they need no scrub.
        self.delete_in_steps(("spent", "trip"), "expires < ?1", believed.minus(SPENT_GRACE), |_| Ok(()))
            .await?;
        self.delete_in_steps(("erased", "key"), "at < ?1", believed.minus(marks::LIFETIME), |_| Ok(()))
            .await?;
        self.delete_in_steps(("logins", "session"), "seen < ?1", logins, scrub::after_expiry).await?;
        self.expire_held(now, objects).await?;
        if retention.keep_days > 0 {
            self.retire(now, records).await?;
        }
        self.scrub_if_due().await
    }
}

/// Limits move at midnight, so that the log gets one signed removal a day, and not one a minute.
fn cutoff(now: Timestamp, days: u32) -> Timestamp {
    if days == 0 { Timestamp::default() } else { now.minus(DAY * days).midnight() }
}

fn close_abandoned(db: &Transaction, now: Timestamp, trip: Uuid) -> Result<usize, StoreError> {
    // It may have ended since it was found, or another node may have closed it.
    if !db.exists(
        &format!("SELECT 1 FROM trips WHERE {ABANDONED} AND id = ?"),
        (now.minus(ABANDONED_AFTER), trip),
    )? {
        return Ok(0);
    }
    let mut end = Entry {
        kind: Kind::End,
        trip: Some(trip),
        outcome: Some(Outcome::Failed),
        code: Some("abandoned".into()),
        reason: Some("No end was recorded; the gateway may have stopped during the trip.".into()),
        ..Entry::default()
    };
    Log::open(db)?.append(now, &mut end).map(|()| 1)
}

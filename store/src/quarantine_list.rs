//! What waits in quarantine, and how an object leaves it: dismissed, or past its time. Either way its
//! trip keeps a record that it was held.

use std::time::SystemTime;

use gridward_trust::audit::{Entry, Kind, Timestamp, Trip};
use serde::{Deserialize, Serialize};

use super::{
    Held, Store, StoreError, Story,
    log::Log,
    quarantine::{HELD_ASSET, HELD_COLUMNS, read_held},
    scrub,
    sql::{Connection, Transaction},
    steps::MAX_FOUND,
    trips,
};

const STEP: &str = "left-quarantine";
const DUE: &str = "coalesce(released, held) < ?";

/// An object that has not been released, and its trip unless retention has removed that.
#[derive(Debug, Serialize)]
pub struct Waiting {
    pub held: Held,
    pub trip: Option<Trip>,
}

/// An object that was in quarantine once. It is the detail of a step in its trip.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormerHold {
    step: String,
    pub fate: Fate,
    pub number: i64,
    pub name: String,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Dismissed,
    /// Nobody decided within `quarantine_days`.
    Expired,
    /// It was released, and the copy in quarantine has expired since.
    Released,
}

impl Store {
    /// The latest objects below the number `before`, and how many wait in all. A delivery's assets
    /// are left out unless asked for.
    pub async fn waiting(
        &self,
        with_assets: bool,
        before: Option<i64>,
        limit: u32,
    ) -> Result<(Vec<Waiting>, u32), StoreError> {
        let read = move |db: &Transaction| {
            let rows = "FROM quarantine WHERE released IS NULL AND reason IS DISTINCT FROM ?";
            let skipped = (!with_assets).then_some(HELD_ASSET);
            let sql = format!("SELECT {HELD_COLUMNS} {rows} AND number < ? ORDER BY number DESC LIMIT ?");
            let page = db.all(&sql, (skipped, before.unwrap_or(i64::MAX), limit), read_held)?;
            let with_trip = |held: Held| Ok(Waiting { trip: trips::find(db, held.trip)?, held });
            let page = page.into_iter().map(with_trip).collect::<Result<_, StoreError>>()?;
            Ok((page, db.one(&format!("SELECT count(*) {rows}"), [skipped], |row| row.get(0))?))
        };
        self.report(read).await
    }

    /// Deletes an object that has not been released. `None` if there is no such object.
    pub async fn dismiss(&self, now: SystemTime, number: i64) -> Result<Option<Held>, StoreError> {
        let dismiss = move |db: &mut Connection| {
            let tx = db.write()?;
            let sql = format!("SELECT {HELD_COLUMNS} FROM quarantine WHERE number = ? AND released IS NULL");
            let held = tx.first(&sql, [number], read_held)?;
            held.iter().try_for_each(|held| remove(&tx, now.into(), held, Fate::Dismissed))?;
            tx.commit().map(|()| held)
        };
        self.0.writer.alone(dismiss).await
    }

    /// Deletes what was held, or released, before `cutoff`.
    pub(super) async fn expire_held(&self, now: Timestamp, cutoff: Timestamp) -> Result<(), StoreError> {
        let expire = move |db: &Transaction, number: i64| {
            // It may have been released since it was found, or another node may have come first.
            let sql = format!("SELECT {HELD_COLUMNS} FROM quarantine WHERE {DUE} AND number = ?");
            let Some(held) = db.first(&sql, (cutoff, number), read_held)? else { return Ok(0) };
            remove(db, now, &held, held.released.map_or(Fate::Expired, |_| Fate::Released)).map(|()| 1)
        };
        loop {
            let sql = format!("SELECT number FROM quarantine WHERE {DUE} LIMIT ?");
            let due = self.read_step(move |db| db.all(&sql, (cutoff, MAX_FOUND), |row| row.get(0))).await?;
            if (self.in_steps(due, expire).await? as i64) < MAX_FOUND {
                return Ok(());
            }
        }
    }
}

impl Story {
    /// What this trip left in quarantine that is no longer there, and when it went.
    pub fn former_holds(&self) -> impl Iterator<Item = (Timestamp, FormerHold)> {
        self.records.iter().filter_map(|event| Some((event.at, FormerHold::of(&event.entry)?)))
    }
}

impl FormerHold {
    pub fn of(entry: &Entry) -> Option<Self> {
        Self::deserialize(&entry.detail).ok().filter(|former| former.step == STEP)
    }
}

impl Fate {
    pub fn words(self) -> &'static str {
        match self {
            Self::Dismissed => "dismissed",
            Self::Expired => "aged out",
            Self::Released => "released",
        }
    }
}

fn remove(db: &Transaction, at: Timestamp, held: &Held, fate: Fate) -> Result<(), StoreError> {
    db.execute("DELETE FROM quarantine WHERE number = ?", [held.number])?;
    scrub::after_expiry(db)?;
    // A record would bring back a trip that retention has removed.
    if trips::find(db, held.trip)?.is_none() {
        return Ok(());
    }
    let Held { number, name, reason, .. } = held.clone();
    let detail = serde_json::to_value(FormerHold { step: STEP.into(), fate, number, name, reason })?;
    let (trip, avatar) = (Some(held.trip), Some(held.avatar));
    Log::open(db)?.append(at, &mut Entry { kind: Kind::Step, trip, avatar, detail, ..Entry::default() })
}

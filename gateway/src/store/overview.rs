//! Reads that sum the log up, for the console and the webhook.

use std::time::Duration;

use gridward_trust::audit::{Timestamp, Trip};
use rusqlite::{Connection, Row};

use super::{Event, Held, Store, StoreError, log, quarantine, trips};

/// The latest trips that traffic is counted over.
const MAX_COUNTED_TRIPS: i64 = 50_000;
/// No index finds records by what they say, so a read looks at this many and says where it stopped.
const MAX_SCANNED_RECORDS: i64 = 100_000;
const MAX_ALARM_RECORDS: i64 = 1000;

/// The trips that began in one stretch of time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Period {
    pub(crate) trips: u32,
    pub(crate) refused: u32,
    pub(crate) failed: u32,
    pub(crate) suspicious: u32,
}

/// The trips between our grid and one other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Traffic {
    /// As `host:port`.
    pub(crate) grid: String,
    pub(crate) counts: Period,
}

const COUNTS: &str = "count(*), sum(outcome = 'refused'), sum(outcome IN ('failed', 'returned')), \
                      sum(verdict IS 'suspicious')";

impl Store {
    /// `count` periods of the length `each`, from `since` on.
    pub(crate) async fn periods(
        &self,
        since: Timestamp,
        each: Duration,
        count: usize,
    ) -> Result<Vec<Period>, StoreError> {
        let read = move |db: &Connection| {
            let sql = format!("SELECT {COUNTS} FROM trips WHERE began >= ?1 AND began < ?1 + ?2");
            let (mut query, each) = (db.prepare_cached(&sql)?, each.as_millis() as i64);
            let starts = (0..count as i64).map(|n| since.millis() + n * each);
            starts.map(|start| Ok(query.query_row([start, each], read_period)?)).collect()
        };
        self.0.reports.read(read).await
    }

    /// Each far grid's trips since `since`: those with most crossings first, since anyone can be refused.
    pub(crate) async fn traffic(&self, since: Timestamp) -> Result<Vec<Traffic>, StoreError> {
        let read = move |db: &Connection| {
            let mut query = db.prepare_cached(&format!(
                "SELECT {COUNTS}, grid FROM (
                     SELECT outcome, verdict, coalesce(iif(direction = 'departure', target_key, origin_key), home_key) grid
                     FROM trips WHERE began >= ? ORDER BY began DESC LIMIT ?
                 ) WHERE grid IS NOT NULL GROUP BY grid ORDER BY sum(outcome != 'refused') DESC, 1 DESC, grid"
            ))?;
            let read_row = |row: &Row| Ok(Traffic { counts: read_period(row)?, grid: row.get(4)? });
            query.query_and_then([since.millis(), MAX_COUNTED_TRIPS], read_row)?.collect()
        };
        self.0.reports.read(read).await
    }

    /// The latest objects in quarantine that have not been released.
    pub(crate) async fn waiting(&self, limit: u32) -> Result<Vec<Held>, StoreError> {
        let columns = quarantine::HELD_COLUMNS;
        let sql =
            format!("SELECT {columns} FROM quarantine WHERE released IS NULL ORDER BY number DESC LIMIT ?");
        let read = move |db: &Connection| {
            Ok(db
                .prepare_cached(&sql)?
                .query_map([limit], quarantine::read_held)?
                .collect::<Result<_, _>>()?)
        };
        self.0.reports.read(read).await
    }

    /// Records that belong to no trip, newest first, and the `before` that goes on from them.
    pub(crate) async fn notes(
        &self,
        before: Option<i64>,
        limit: usize,
    ) -> Result<(Vec<Event>, Option<i64>), StoreError> {
        let read = move |db: &Connection| {
            let end = before.unwrap_or(i64::MAX).clamp(0, last_seq(db)? + 1);
            let start = end - MAX_SCANNED_RECORDS;
            let mut query = db.prepare_cached(
                "SELECT seq, at, entry FROM records WHERE seq >= ? AND seq < ? AND trip IS NULL AND entry IS NOT NULL
                 ORDER BY seq DESC LIMIT ?",
            )?;
            let events = query.query_and_then([start, end, limit as i64], log::read_event)?;
            let events: Vec<_> = events.collect::<Result<_, _>>()?;
            let next =
                events.last().filter(|_| events.len() == limit).map_or(start, |last| last.seq.cast_signed());
            let has_more = db.prepare_cached("SELECT 1 FROM records WHERE seq < ?")?.exists([next])?;
            Ok((events, has_more.then_some(next)))
        };
        self.0.reports.read(read).await
    }

    pub(crate) async fn last_seq(&self) -> Result<i64, StoreError> {
        self.0.reports.read(last_seq).await
    }

    /// Among the next records past `seq`, those that may be refusals or suspicious, each with its
    /// trip; and the last record that was looked at.
    pub(crate) async fn alarms_after(
        &self,
        seq: i64,
    ) -> Result<(Vec<(Event, Option<Trip>)>, i64), StoreError> {
        let read = move |db: &Connection| {
            let end = last_seq(db)?.min(seq + MAX_ALARM_RECORDS);
            let mut query = db.prepare_cached(
                r#"SELECT seq, at, entry FROM records WHERE seq > ? AND seq <= ?
                   AND (instr(entry, '"kind":"refusal"') OR instr(entry, '"verdict":"suspicious"')) ORDER BY seq"#,
            )?;
            let with_trip = |row: &Row| {
                let event = log::read_event(row)?;
                let trip = event.entry.trip.map(|trip| trips::find(db, trip)).transpose()?;
                Ok::<_, StoreError>((event, trip.flatten()))
            };
            Ok((query.query_and_then([seq, end], with_trip)?.collect::<Result<_, _>>()?, end))
        };
        self.0.reports.read(read).await
    }
}

fn last_seq(db: &Connection) -> Result<i64, StoreError> {
    Ok(db.query_row("SELECT coalesce(max(seq), 0) FROM records", [], |row| row.get(0))?)
}

fn read_period(row: &Row) -> rusqlite::Result<Period> {
    let count = |column| row.get::<_, Option<u32>>(column).map(Option::unwrap_or_default);
    Ok(Period { trips: count(0)?, refused: count(1)?, failed: count(2)?, suspicious: count(3)? })
}

//! Reads that sum the log up, for the console and the webhook.

use std::time::Duration;

use gridward_trust::audit::{Timestamp, Trip};

use super::{
    Event, Store, StoreError, log,
    sql::{Row, Transaction},
    trips,
};

/// The latest trips that traffic is counted over.
const MAX_COUNTED_TRIPS: i64 = 50_000;
/// No index finds records by what they say, so a read looks at this many and says where it stopped.
const MAX_SCANNED_RECORDS: i64 = 100_000;
const MAX_ALARM_RECORDS: i64 = 1000;

/// The trips that began in one stretch of time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Period {
    pub trips: u32,
    pub refused: u32,
    pub failed: u32,
    pub suspicious: u32,
}

/// The trips between our grid and one other that passed through the same grids.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Traffic {
    /// As `host:port`.
    pub grid: String,
    /// URLs, for a journey through several.
    pub visited: Vec<String>,
    pub counts: Period,
}

const COUNTS: &str = "count(*), count(*) FILTER (WHERE outcome = 'refused'),
                      count(*) FILTER (WHERE outcome IN ('failed', 'returned')),
                      count(*) FILTER (WHERE verdict = 'suspicious')";

impl Store {
    /// `count` periods of the length `each`, from `since` on.
    pub async fn periods(
        &self,
        since: Timestamp,
        each: Duration,
        count: usize,
    ) -> Result<Vec<Period>, StoreError> {
        let read = move |db: &Transaction| {
            let sql = format!("SELECT {COUNTS} FROM trips WHERE began >= ? AND began < ?");
            let each = each.as_millis() as i64;
            let starts = (0..count as i64).map(|n| since.millis() + n * each);
            starts.map(|start| db.one(&sql, [start, start + each], read_period)).collect()
        };
        self.report(read).await
    }

    /// Each far grid's trips since `since`: those with most crossings first, since anyone can be refused.
    pub async fn traffic(&self, since: Timestamp) -> Result<Vec<Traffic>, StoreError> {
        let sql = format!(
            "SELECT {COUNTS}, grid, visited FROM (
                 SELECT outcome, verdict, visited,
                     coalesce(CASE direction WHEN 'departure' THEN target_key ELSE origin_key END, home_key) AS grid
                 FROM trips WHERE began >= ? ORDER BY began DESC, number DESC LIMIT ?
             ) AS latest WHERE grid IS NOT NULL
             GROUP BY grid, visited ORDER BY count(*) FILTER (WHERE outcome != 'refused') DESC, 1 DESC, grid");
        let read_row = |row: &Row| {
            Ok(Traffic {
                counts: read_period(row)?,
                grid: row.get(4)?,
                visited: trips::read_visited(row, 5)?,
            })
        };
        self.report(move |db| db.all(&sql, (since, MAX_COUNTED_TRIPS), read_row)).await
    }

    /// Records that belong to no trip, newest first, and the `before` that goes on from them.
    pub async fn notes(
        &self,
        before: Option<i64>,
        limit: usize,
    ) -> Result<(Vec<Event>, Option<i64>), StoreError> {
        let read = move |db: &Transaction| {
            let end = before.unwrap_or(i64::MAX).clamp(0, last_seq(db)? + 1);
            let start = end - MAX_SCANNED_RECORDS;
            let sql = "SELECT seq, at, entry FROM records
                       WHERE seq >= ? AND seq < ? AND trip IS NULL AND entry IS NOT NULL ORDER BY seq DESC LIMIT ?";
            let events = db.all(sql, [start, end, limit as i64], log::read_event)?;
            let next =
                events.last().filter(|_| events.len() == limit).map_or(start, |last| last.seq.cast_signed());
            let has_more = db.exists("SELECT 1 FROM records WHERE seq < ? LIMIT 1", [next])?;
            Ok((events, has_more.then_some(next)))
        };
        self.report(read).await
    }

    pub async fn last_seq(&self) -> Result<i64, StoreError> {
        self.report(last_seq).await
    }

    /// Among the next records past `seq`, those that may be refusals, suspicious or for a region to wake, each with its
    /// trip; and the last record that was looked at.
    pub async fn alarms_after(&self, seq: i64) -> Result<(Vec<(Event, Option<Trip>)>, i64), StoreError> {
        let read = move |db: &Transaction| {
            let end = last_seq(db)?.min(seq + MAX_ALARM_RECORDS);
            let find = db.either("instr", "strpos");
            let sql = format!(
                r#"SELECT seq, at, entry FROM records WHERE seq > ? AND seq <= ?
                   AND {find}(entry, '"kind":"refusal"') + {find}(entry, '"verdict":"suspicious"')
                       + {find}(entry, '"step":"wake"') > 0 ORDER BY seq"#
            );
            let events = db.all(&sql, [seq, end], log::read_event)?;
            let with_trip = |event: Event| {
                let trip = event.entry.trip.map(|trip| trips::find(db, trip)).transpose()?;
                Ok::<_, StoreError>((event, trip.flatten()))
            };
            Ok((events.into_iter().map(with_trip).collect::<Result<_, _>>()?, end))
        };
        self.report(read).await
    }
}

fn last_seq(db: &Transaction) -> Result<i64, StoreError> {
    db.one("SELECT coalesce(max(seq), 0) FROM records", (), |row| row.get(0))
}

fn read_period(row: &Row) -> Result<Period, StoreError> {
    Ok(Period { trips: row.get(0)?, refused: row.get(1)?, failed: row.get(2)?, suspicious: row.get(3)? })
}

//! One summary row for each trip, and searches over them.

use std::{fmt, str::FromStr};

use gridward_trust::audit::{Direction, Entry, Outcome, Timestamp, Trip};
use gridward_wire::{GridUrl, Malformed};
use rusqlite::{Connection, Row, params_from_iter, types::Value};
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::{Event, Held, Store, StoreError, database::time, log, quarantine};

/// Trips on one page.
const MAX_PAGE: usize = 10_000;
/// Records of one trip that are read at once. A long shopping trip writes some hundreds.
const MAX_EVENTS: i64 = 10_000;

/// The columns of [`row`], in order. [`read_trip`] takes the first sixteen.
pub(super) const COLUMNS: &str = "number, id, began, updated, avatar, name, home, direction, origin, target, \
                                  region, outcome, verdict, rule, code, reason, home_key, origin_key, target_key";

/// Which trips are wanted. Every condition that is set must hold.
#[derive(Debug, Clone, Default)]
pub(crate) struct TripFilter {
    pub(crate) avatar: Option<Uuid>,
    /// Part of the traveller's name, in any ASCII case.
    pub(crate) name: Option<String>,
    /// The grid left, the grid entered, or the traveller's home.
    pub(crate) grid: Option<GridUrl>,
    /// Begun at or after.
    pub(crate) since: Option<Timestamp>,
    /// Begun before.
    pub(crate) until: Option<Timestamp>,
    pub(crate) verdict: Option<String>,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) direction: Option<Direction>,
}

/// Some trips, newest first.
#[derive(Debug, Serialize)]
pub(crate) struct Page {
    pub(crate) trips: Vec<Trip>,
    /// Where the next page starts, if there is one.
    pub(crate) next: Option<Cursor>,
}

/// A place in the list, which stays put while new trips are added.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cursor {
    began: i64,
    number: i64,
}

/// Everything about one trip.
#[derive(Debug, Serialize)]
pub(crate) struct Story {
    pub(crate) trip: Trip,
    pub(crate) records: Vec<Event>,
    /// Whether the trip has more records than are given here.
    pub(crate) truncated: bool,
    pub(crate) held: Vec<Held>,
}

impl Store {
    /// Up to `limit` of the trips that match, starting past `after`.
    pub(crate) async fn trips(
        &self,
        filter: TripFilter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, StoreError> {
        self.0.reports.read(move |db| search(db, &filter, after, limit.clamp(1, MAX_PAGE))).await
    }

    pub(crate) async fn story(&self, id: Uuid) -> Result<Option<Story>, StoreError> {
        let read = move |db: &Connection| {
            let Some(trip) = find(db, id)? else { return Ok(None) };
            let mut records = log::events_of(db, id, MAX_EVENTS + 1)?;
            let truncated = records.len() as i64 > MAX_EVENTS && records.pop().is_some();
            Ok(Some(Story { trip, records, truncated, held: quarantine::of_trip(db, id)? }))
        };
        self.0.reports.read(read).await
    }

    /// The first two trips whose ids lie from `low` to `high`: enough to tell whether the start of
    /// an id names just one.
    pub(crate) async fn trips_between(&self, low: Uuid, high: Uuid) -> Result<Vec<Uuid>, StoreError> {
        let read = move |db: &Connection| {
            let mut query = db.prepare("SELECT id FROM trips WHERE id BETWEEN ? AND ? LIMIT 2")?;
            query.query_and_then([low, high], |row| Ok(row.get(0)?))?.collect()
        };
        self.0.reports.read(read).await
    }
}

/// Brings a trip's row up to date with its record `seq`.
pub(super) fn fold(
    db: &Connection,
    id: Uuid,
    seq: i64,
    at: Timestamp,
    entry: &Entry,
) -> Result<(), StoreError> {
    let known = find_numbered(db, id)?;
    let (number, mut trip) = known.clone().unwrap_or_else(|| (seq, Trip::new(id, at)));
    trip.fold(at, entry);
    // Most records change nothing but the time, which no index holds.
    if known.is_some_and(|(_, before)| trip == Trip { updated: at, ..before }) {
        db.prepare_cached("UPDATE trips SET updated = ? WHERE number = ?")?.execute((at.millis(), number))?;
    } else {
        let sql = format!("REPLACE INTO trips ({COLUMNS}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)");
        db.prepare_cached(&sql)?.execute(params_from_iter(row(number, trip)))?;
    }
    Ok(())
}

pub(super) fn find(db: &Connection, id: Uuid) -> Result<Option<Trip>, StoreError> {
    Ok(find_numbered(db, id)?.map(|(_, trip)| trip))
}

/// A trip as it is stored.
pub(super) fn row(number: i64, trip: Trip) -> [Value; 19] {
    let [home_key, origin_key, target_key] = [&trip.home, &trip.from, &trip.to]
        .map(|url| Some(GridUrl::split(url.as_ref()?.trim()).ok()?.0.authority()));
    [
        number.into(),
        trip.id.into(),
        trip.began.millis().into(),
        trip.updated.millis().into(),
        trip.avatar.into(),
        trip.name.into(),
        trip.home.into(),
        trip.direction.map(|direction| direction.to_string()).into(),
        trip.from.into(),
        trip.to.into(),
        trip.region.into(),
        trip.outcome.to_string().into(),
        trip.verdict.into(),
        trip.rule.into(),
        trip.code.into(),
        trip.reason.into(),
        home_key.into(),
        origin_key.into(),
        target_key.into(),
    ]
}

fn find_numbered(db: &Connection, id: Uuid) -> Result<Option<(i64, Trip)>, StoreError> {
    let mut query = db.prepare_cached(&format!("SELECT {COLUMNS} FROM trips WHERE id = ?"))?;
    query.query_and_then([id], read_trip)?.next().transpose()
}

fn search(
    db: &Connection,
    filter: &TripFilter,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Page, StoreError> {
    let mut values = Vec::new();
    let mut bind = |value: Value| {
        values.push(value);
        format!("?{}", values.len())
    };
    let until = filter.until.map(|until| Cursor { began: until.millis(), number: 0 });
    let end = [after, until].into_iter().flatten().map(|end| (end.began, end.number)).min();
    let (began, number) = end.unwrap_or((i64::MAX, 0));
    let mut conditions = format!("(began, number) < ({}, {})", bind(began.into()), bind(number.into()));
    for (test, value) in [
        ("began >=", Value::from(filter.since.map(Timestamp::millis))),
        ("avatar =", filter.avatar.into()),
        ("verdict =", filter.verdict.clone().into()),
        ("outcome =", filter.outcome.map(|outcome| outcome.to_string()).into()),
        ("direction =", filter.direction.map(|direction| direction.to_string()).into()),
    ] {
        if value != Value::Null {
            conditions += &format!(" AND {test} {}", bind(value));
        }
    }
    if let Some(name) = &filter.name {
        let literal = name.replace('!', "!!").replace('%', "!%").replace('_', "!_");
        conditions += &format!(" AND name LIKE {} ESCAPE '!'", bind(format!("%{literal}%").into()));
    }

    // Each of these walks one index from the newest trip back, and SQLite merges them as it goes.
    let walk = |index: &str, grid: &str| {
        format!("SELECT began, number FROM trips INDEXED BY trips_by_{index} WHERE {conditions} {grid}")
    };
    let walks = match (filter.grid.as_ref().map(|grid| bind(grid.authority().into())), narrow_index(filter)) {
        (Some(grid), Some(index)) => {
            walk(index, &format!("AND {grid} IN (home_key, origin_key, target_key)"))
        }
        (Some(grid), None) => ["home", "origin", "target"]
            .map(|end| walk(end, &format!("AND {end}_key = {grid}")))
            .join(" UNION "),
        (None, index) => walk(index.unwrap_or("time"), ""),
    };
    let sql = format!(
        "SELECT {COLUMNS} FROM trips WHERE number IN (SELECT number FROM ({walks} ORDER BY 1 DESC, 2 DESC LIMIT {}))
         ORDER BY began DESC, number DESC",
        limit + 1
    );
    let mut found: Vec<_> =
        db.prepare(&sql)?.query_and_then(params_from_iter(values), read_trip)?.collect::<Result<_, _>>()?;
    let has_more = found.len() > limit;
    found.truncate(limit);
    let next = found.last().filter(|_| has_more);
    let next = next.map(|(number, trip)| Cursor { began: trip.began.millis(), number: *number });
    Ok(Page { trips: found.into_iter().map(|(_, trip)| trip).collect(), next })
}

/// An index that does better for this filter than a grid's. Most trips are clean and arrive.
fn narrow_index(filter: &TripFilter) -> Option<&'static str> {
    if filter.avatar.is_some() {
        Some("avatar")
    } else if filter.verdict.as_ref().is_some_and(|verdict| verdict != "clean") {
        Some("verdict")
    } else if filter.outcome.is_some_and(|outcome| outcome != Outcome::Arrived) {
        Some("outcome")
    } else {
        // Only this index holds names, so a trip that does not match costs no read of its row.
        filter.name.as_ref().map(|_| "time")
    }
}

fn read_trip(row: &Row) -> Result<(i64, Trip), StoreError> {
    let trip = Trip {
        id: row.get(1)?,
        began: time(row, 2)?,
        updated: time(row, 3)?,
        avatar: row.get(4)?,
        name: row.get(5)?,
        home: row.get(6)?,
        direction: row.get::<_, Option<String>>(7)?.map(|word| word.parse()).transpose()?,
        from: row.get(8)?,
        to: row.get(9)?,
        region: row.get(10)?,
        outcome: row.get::<_, String>(11)?.parse()?,
        verdict: row.get(12)?,
        rule: row.get(13)?,
        code: row.get(14)?,
        reason: row.get(15)?,
    };
    Ok((row.get(0)?, trip))
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.began, self.number)
    }
}

impl FromStr for Cursor {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let read = |(began, number): (&str, &str)| {
            Some(Self { began: began.parse().ok()?, number: number.parse().ok()? })
        };
        text.split_once('-')
            .and_then(read)
            .ok_or_else(|| Malformed::new("this is not the mark that ends a page"))
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

//! One summary row for each trip, and searches over them.

use std::{fmt, str::FromStr, sync::LazyLock};

use gridward_trust::audit::{Direction, Entry, Outcome, Timestamp, Trip};
use gridward_wire::{GridUrl, Malformed};
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::{
    Event, Held, Store, StoreError, log, quarantine,
    sql::{Param, Row, Transaction, Value},
};

/// Trips on one page.
const MAX_PAGE: usize = 10_000;
/// Records of one trip that are read at once. A long shopping trip writes some hundreds.
const MAX_EVENTS: i64 = 10_000;

/// Longer than any name that a record keeps, and shorter than SQLite allows a pattern.
const MAX_SEARCH_CHARS: usize = 8192;

/// The columns of [`with_row`], in order. [`read_trip`] takes the first sixteen.
pub(super) const COLUMNS: &str = "number, id, began, updated, avatar, name, home, direction, origin, target, \
                                  region, outcome, verdict, rule, code, reason, home_key, origin_key, target_key";

static FIND: LazyLock<String> = LazyLock::new(|| format!("SELECT {COLUMNS} FROM trips WHERE id = ?"));
static INSERT: LazyLock<String> =
    LazyLock::new(|| format!("INSERT INTO trips ({COLUMNS}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)"));
/// All but the first three, which never change.
const UPDATE: &str = "
    UPDATE trips SET updated = ?4, avatar = ?5, name = ?6, home = ?7, direction = ?8, origin = ?9, target = ?10,
        region = ?11, outcome = ?12, verdict = ?13, rule = ?14, code = ?15, reason = ?16,
        home_key = ?17, origin_key = ?18, target_key = ?19
    WHERE number = ?1 AND id = ?2 AND began = ?3";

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
        self.report(move |db| search(db, &filter, after, limit.clamp(1, MAX_PAGE))).await
    }

    pub(crate) async fn story(&self, id: Uuid) -> Result<Option<Story>, StoreError> {
        let read = move |db: &Transaction| {
            let Some(trip) = find(db, id)? else { return Ok(None) };
            let mut records = log::events_of(db, id, MAX_EVENTS + 1)?;
            let truncated = records.len() as i64 > MAX_EVENTS && records.pop().is_some();
            Ok(Some(Story { trip, records, truncated, held: quarantine::of_trip(db, id)? }))
        };
        self.report(read).await
    }

    /// The first two trips whose ids lie from `low` to `high`: enough to tell whether the start of
    /// an id names just one.
    pub(crate) async fn trips_between(&self, low: Uuid, high: Uuid) -> Result<Vec<Uuid>, StoreError> {
        let sql = "SELECT id FROM trips WHERE id BETWEEN ? AND ? ORDER BY id LIMIT 2";
        self.report(move |db| db.all(sql, [low, high], |row| row.get(0))).await
    }
}

/// Brings a trip's row up to date with its record `seq`.
pub(super) fn fold(
    db: &Transaction,
    id: Uuid,
    seq: i64,
    at: Timestamp,
    entry: &Entry,
) -> Result<(), StoreError> {
    let known = find_numbered(db, id)?;
    let (number, mut trip) = known.clone().unwrap_or_else(|| (seq, Trip::new(id, at)));
    trip.fold(at, entry);
    let Some((_, before)) = known else {
        return with_row(number, &trip, |row| db.execute(&INSERT, row)).map(drop);
    };
    // Every index that holds a column that is set gets written, whether or not its value changes.

    if trip == (Trip { updated: at, ..before.clone() }) {
        db.execute("UPDATE trips SET updated = ? WHERE number = ?", (at, number)).map(drop)
    } else if trip == (Trip { updated: at, outcome: trip.outcome, verdict: trip.verdict.clone(), ..before }) {
        let sql = "UPDATE trips SET updated = ?, outcome = ?, verdict = ? WHERE number = ?";
        db.execute(sql, (at, trip.outcome.to_string(), &trip.verdict, number)).map(drop)
    } else {
        with_row(number, &trip, |row| db.execute(UPDATE, row)).map(drop)
    }
}

pub(super) fn find(db: &Transaction, id: Uuid) -> Result<Option<Trip>, StoreError> {
    Ok(find_numbered(db, id)?.map(|(_, trip)| trip))
}

/// Shows `run` a trip as it is stored.
pub(super) fn with_row<T>(number: i64, trip: &Trip, run: impl FnOnce(&[Value]) -> T) -> T {
    let [home_key, origin_key, target_key] = [&trip.home, &trip.from, &trip.to]
        .map(|url| Some(GridUrl::split(url.as_ref()?.trim()).ok()?.0.authority()));
    run(&[
        number.value(),
        trip.id.value(),
        trip.began.value(),
        trip.updated.value(),
        trip.avatar.value(),
        trip.name.value(),
        trip.home.value(),
        trip.direction.map(|direction| direction.to_string()).value(),
        trip.from.value(),
        trip.to.value(),
        trip.region.value(),
        trip.outcome.to_string().value(),
        trip.verdict.value(),
        trip.rule.value(),
        trip.code.value(),
        trip.reason.value(),
        home_key.value(),
        origin_key.value(),
        target_key.value(),
    ])
}

fn find_numbered(db: &Transaction, id: Uuid) -> Result<Option<(i64, Trip)>, StoreError> {
    db.first(&FIND, [id], read_trip)
}

fn search(
    db: &Transaction,
    filter: &TripFilter,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Page, StoreError> {
    const NEWEST: &str = "ORDER BY 1 DESC, 2 DESC LIMIT ?3";
    let until = filter.until.map(|until| Cursor { began: until.millis(), number: 0 });
    let end = [after, until].into_iter().flatten().map(|end| (end.began, end.number)).min();
    let (began, number) = end.unwrap_or((i64::MAX, 0));
    let outcome = filter.outcome.map(|outcome| outcome.to_string());
    let direction = filter.direction.map(|direction| direction.to_string());
    let (name, grid) = (filter.name.as_deref().map(containing), filter.grid.as_ref().map(GridUrl::authority));

    let mut values = vec![began.value(), number.value(), Value::Integer(limit as i64 + 1)];
    let mut bind = |value| {
        values.push(value);
        format!("?{}", values.len())
    };
    let mut conditions = "(began, number) < (?1, ?2)".to_owned();
    for (test, value) in [
        ("began >=", filter.since.value()),
        ("avatar =", filter.avatar.value()),
        ("verdict =", filter.verdict.value()),
        ("outcome =", outcome.value()),
        ("direction =", direction.value()),
    ] {
        if value != Value::Null {
            conditions += &format!(" AND {test} {}", bind(value));
        }
    }
    if name.is_some() {
        conditions += &format!(" AND name {} {} ESCAPE '!'", db.either("LIKE", "ILIKE"), bind(name.value()));
    }

    // Each of these walks one index from the newest trip back. SQLite is told which, and merges them as
    // it goes; PostgreSQL chooses well, but must be told where each may stop.
    let walk =
        |index: &str, grid: &str| {
            db.either(
    format!("SELECT began, number FROM trips INDEXED BY trips_by_{index} WHERE {conditions} {grid}"),
    format!("SELECT * FROM (SELECT began, number FROM trips WHERE {conditions} {grid} {NEWEST}) AS walk"),
)
        };
    let walks = match (grid.as_ref().map(|grid| bind(grid.value())), narrow_index(filter)) {
        (Some(grid), Some(index)) => {
            walk(index, &format!("AND {grid} IN (home_key, origin_key, target_key)"))
        }
        (Some(grid), None) => ["home", "origin", "target"]
            .map(|end| walk(end, &format!("AND {end}_key = {grid}")))
            .join(" UNION "),
        (None, index) => walk(index.unwrap_or("time"), ""),
    };
    let sql = format!(
        "SELECT {COLUMNS} FROM trips WHERE number IN (SELECT number FROM ({walks} {NEWEST}) AS page)
         ORDER BY began DESC, number DESC"
    );
    let mut found = db.all(&sql, values.as_slice(), read_trip)?;
    let has_more = found.len() > limit;
    found.truncate(limit);
    let next = found.last().filter(|_| has_more);
    let next = next.map(|(number, trip)| Cursor { began: trip.began.millis(), number: *number });
    Ok(Page { trips: found.into_iter().map(|(_, trip)| trip).collect(), next })
}

/// The pattern that finds `text` anywhere, whatever is in it.
fn containing(text: &str) -> String {
    let text: String = text.chars().take(MAX_SEARCH_CHARS).collect();
    format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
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
        began: row.time(2)?,
        updated: row.time(3)?,
        avatar: row.get(4)?,
        name: row.get(5)?,
        home: row.get(6)?,
        direction: row.get::<Option<String>>(7)?.map(|word| word.parse()).transpose()?,
        from: row.get(8)?,
        to: row.get(9)?,
        region: row.get(10)?,
        outcome: row.get::<String>(11)?.parse()?,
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

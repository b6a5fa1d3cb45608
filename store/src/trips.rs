//! One summary row for each trip.

use std::sync::LazyLock;

use gridward_trust::audit::{Entry, Kind, Timestamp, Trip};
use gridward_wire::GridUrl;
use serde::Serialize;
use uuid::Uuid;

use super::{
    Event, Held, Store, StoreError, log, quarantine,
    sql::{Param, Row, Transaction, Value},
};

/// Records of one trip that are read at once. A long shopping trip writes some hundreds.
const MAX_EVENTS: i64 = 10_000;

/// The columns of [`with_row`], in order.
pub(super) const COLUMNS: &str = "number, id, began, updated, avatar, name, home, direction, origin, target, \
                                  region, outcome, verdict, rule, code, reason, home_key, origin_key, target_key, visited";

static FIND: LazyLock<String> = LazyLock::new(|| format!("SELECT {COLUMNS} FROM trips WHERE id = ?"));
static INSERT: LazyLock<String> = LazyLock::new(|| {
    format!("INSERT INTO trips ({COLUMNS}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)")
});
/// All but the first three, which never change.
const UPDATE: &str = "
    UPDATE trips SET updated = ?4, avatar = ?5, name = ?6, home = ?7, direction = ?8, origin = ?9, target = ?10,
        region = ?11, outcome = ?12, verdict = ?13, rule = ?14, code = ?15, reason = ?16,
        home_key = ?17, origin_key = ?18, target_key = ?19, visited = ?20
    WHERE number = ?1 AND id = ?2 AND began = ?3";

/// Everything about one trip.
#[derive(Debug, Serialize)]
pub struct Story {
    pub trip: Trip,
    pub records: Vec<Event>,
    /// Whether the trip has more records than are given here.
    pub truncated: bool,
    pub held: Vec<Held>,
}

impl Store {
    pub async fn story(&self, id: Uuid) -> Result<Option<Story>, StoreError> {
        let read = move |db: &Transaction| {
            let Some(trip) = find(db, id)? else { return Ok(None) };
            let mut records = log::events_of(db, id, MAX_EVENTS + 1)?;
            let truncated = records.len() as i64 > MAX_EVENTS && records.pop().is_some();
            Ok(Some(Story { trip, records, truncated, held: quarantine::of_trip(db, id)? }))
        };
        self.report(read).await
    }

    /// The name under which someone from `home` was last seen.
    pub async fn name_of(&self, avatar: Uuid, home: GridUrl) -> Result<Option<String>, StoreError> {
        let sql = "SELECT name FROM trips WHERE avatar = ? AND home_key = ? AND name IS NOT NULL
                   ORDER BY began DESC LIMIT 1";
        self.0.lookups.read(move |db| db.first(sql, (avatar, home.authority()), |row| row.get(0))).await
    }
}

/// A trip by OGP is vetted twice, and the second check sees only what the first has cleared. Its
/// verdict stays in its detail, and does not become the trip's.
pub(super) fn keep_suspicion(db: &Transaction, entry: &mut Entry) -> Result<(), StoreError> {
    let sql = "SELECT 1 FROM trips WHERE id = ? AND verdict = 'suspicious'";
    if entry.kind == Kind::Vetting
        && entry.verdict.as_deref() != Some("suspicious")
        && db.exists(sql, [entry.trip])?
    {
        entry.verdict = None;
    }
    Ok(())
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
    let visited = (!trip.visited.is_empty()).then(|| trip.visited.join(" "));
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
        visited.value(),
    ])
}

fn find_numbered(db: &Transaction, id: Uuid) -> Result<Option<(i64, Trip)>, StoreError> {
    db.first(&FIND, [id], read_trip)
}

/// The column `visited`.
pub(super) fn read_visited(row: &Row, column: usize) -> Result<Vec<String>, StoreError> {
    Ok(row
        .get::<Option<String>>(column)?
        .iter()
        .flat_map(|urls| urls.split(' '))
        .map(str::to_owned)
        .collect())
}

pub(super) fn read_trip(row: &Row) -> Result<(i64, Trip), StoreError> {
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
        visited: read_visited(row, 19)?,
    };
    Ok((row.get(0)?, trip))
}

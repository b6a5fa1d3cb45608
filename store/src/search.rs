//! Searches over the trips.

use std::{collections::BTreeSet, fmt, str::FromStr};

use gridward_trust::audit::{Direction, Outcome, Timestamp, Trip};
use gridward_wire::{GridUrl, Malformed};
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::{
    Store, StoreError,
    sql::{Param, Transaction, Value},
    trips::{COLUMNS, read_trip},
};

/// Trips on one page.
const MAX_PAGE: usize = 10_000;
/// Counting stops here.
pub const MAX_COUNTED_MATCHES: usize = 10_000;
/// Longer than any name that a record keeps. Its pattern is shorter than SQLite allows.
const MAX_SEARCH_CHARS: usize = 2100;
/// Each of a grid's URLs takes four walks through an index. With more URLs, one walk reads every trip.
const MAX_WALKED_URLS: usize = 16;

/// Which trips are wanted. Every condition that is set must hold.
#[derive(Debug, Clone, Default)]
pub struct TripFilter {
    pub avatar: Option<Uuid>,
    /// Part of the traveller's name, in any case.
    pub name: Option<String>,
    /// Where the trip's id or the avatar's lies, first to last. With a `name`, either one will do.
    pub ids: Option<[Uuid; 2]>,
    /// Every URL of one grid, which was left, entered or passed through, or is the traveller's home.
    pub grid: Vec<GridUrl>,
    /// Begun at or after.
    pub since: Option<Timestamp>,
    /// Begun before.
    pub until: Option<Timestamp>,
    pub verdict: Option<String>,
    pub outcome: Option<Outcome>,
    pub direction: Option<Direction>,
}

/// Some trips, newest first.
#[derive(Debug, Serialize)]
pub struct Page {
    pub trips: Vec<Trip>,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
}

/// A place in the list, which stays put while new trips are added.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cursor {
    began: i64,
    number: i64,
}

impl Store {
    /// Up to `limit` of the trips that match, starting past `after`.
    pub async fn trips(
        &self,
        filter: TripFilter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, StoreError> {
        self.report(move |db| page(db, &filter, after, limit.clamp(1, MAX_PAGE))).await
    }

    /// How many trips match, up to [`MAX_COUNTED_MATCHES`].
    pub async fn count_trips(&self, filter: TripFilter) -> Result<usize, StoreError> {
        let count = move |db: &Transaction| {
            let (matches, values) = newest(db, &filter, None, MAX_COUNTED_MATCHES);
            db.one(&format!("SELECT count(*) FROM ({matches}) AS matches"), values.as_slice(), |row| {
                row.get::<u32>(0)
            })
        };
        Ok(self.report(count).await? as usize)
    }

    /// The first two trips whose ids lie from `low` to `high`: enough to tell whether the start of
    /// an id names just one.
    pub async fn trips_between(&self, low: Uuid, high: Uuid) -> Result<Vec<Uuid>, StoreError> {
        let sql = "SELECT id FROM trips WHERE id BETWEEN ? AND ? ORDER BY id LIMIT 2";
        self.report(move |db| db.all(sql, [low, high], |row| row.get(0))).await
    }
}

fn page(
    db: &Transaction,
    filter: &TripFilter,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Page, StoreError> {
    let (matches, values) = newest(db, filter, after, limit + 1);
    let sql = format!(
        "SELECT {COLUMNS} FROM trips WHERE number IN (SELECT number FROM ({matches}) AS page)
         ORDER BY began DESC, number DESC"
    );
    let mut found = db.all(&sql, values.as_slice(), read_trip)?;
    let has_more = found.len() > limit;
    found.truncate(limit);
    let next = found.last().filter(|_| has_more);
    let next = next.map(|(number, trip)| Cursor { began: trip.began.millis(), number: *number });
    Ok(Page { trips: found.into_iter().map(|(_, trip)| trip).collect(), next })
}

/// The query for `began` and `number` of the newest `limit` matches, and its parameters.
fn newest<'a>(
    db: &Transaction,
    filter: &'a TripFilter,
    after: Option<Cursor>,
    limit: usize,
) -> (String, Vec<Value<'a>>) {
    const NEWEST: &str = "ORDER BY 1 DESC, 2 DESC LIMIT ?3";
    let until = filter.until.map(|until| Cursor { began: until.millis(), number: 0 });
    let end = [after, until].into_iter().flatten().map(|end| (end.began, end.number)).min();
    let (began, number) = end.unwrap_or((i64::MAX, 0));
    let text = |text: String| Value::Text(text.into());

    let mut values = Vec::from([began, number, limit as i64].map(Value::Integer));
    let mut bind = |value| {
        values.push(value);
        format!("?{}", values.len())
    };
    let mut conditions = "(began, number) < (?1, ?2)".to_owned();
    for (test, value) in [
        ("began >=", filter.since.value()),
        ("avatar =", filter.avatar.value()),
        ("verdict =", filter.verdict.value()),
        ("outcome =", filter.outcome.map_or(Value::Null, |outcome| text(outcome.to_string()))),
        ("direction =", filter.direction.map_or(Value::Null, |direction| text(direction.to_string()))),
    ] {
        if value != Value::Null {
            conditions += &format!(" AND {test} {}", bind(value));
        }
    }
    let by_name = filter.name.as_deref().map(|name| name_test(db, name, |pattern| bind(text(pattern))));
    let by_id = filter.ids.as_ref().map(|ids| {
        let [low, high] = ids.each_ref().map(|id| bind(id.value()));
        let within = ["id", "avatar"]
            .map(|id| format!("SELECT number FROM trips WHERE {id} BETWEEN {low} AND {high}"));
        format!("number IN ({})", within.join(" UNION "))
    });
    let who = Vec::from_iter(by_name.into_iter().chain(by_id));
    if !who.is_empty() {
        conditions += &format!(" AND ({})", who.join(" OR "));
    }

    // Each way in which a trip can touch the grid, with the index that finds those trips.
    let mut ways = Vec::new();
    for url in &filter.grid {
        let (key, find) = (bind(text(url.authority())), db.either("instr", "strpos"));
        ways.extend(["home", "origin", "target"].map(|end| (end, format!("{end}_key = {key}"))));
        let part = bind(text(format!("//{}/", url.authority())));
        ways.push(("journey", format!("visited IS NOT NULL AND {find}(visited, {part}) > 0")));
    }
    // Each of these walks one index from the newest trip back. SQLite is told which, and merges them as
    // it goes; PostgreSQL chooses well, but must be told where each may stop.
    let walk = |index: &str, grid: &str| {
        let rows = format!("WHERE {conditions} AND ({grid})");
        db.either(
            format!("SELECT began, number FROM trips INDEXED BY trips_by_{index} {rows}"),
            format!("SELECT * FROM (SELECT began, number FROM trips {rows} {NEWEST}) AS walk"),
        )
    };
    let walks = match narrow_index(filter) {
        index if ways.is_empty() => walk(index.unwrap_or("time"), "TRUE"),
        Some(index) => walk(index, &Vec::from_iter(ways.into_iter().map(|(_, test)| test)).join(" OR ")),
        None => Vec::from_iter(ways.iter().map(|(index, test)| walk(index, test))).join(" UNION "),
    };
    (format!("{walks} {NEWEST}"), values)
}

/// The condition that a name holds `part`, in any case. `bind` takes the pattern.
fn name_test(db: &Transaction, part: &str, bind: impl FnOnce(String) -> String) -> String {
    let part = part.chars().take(MAX_SEARCH_CHARS).collect::<String>().replace('\0', "\u{fffd}");
    if part.is_ascii() {
        let pattern = format!("%{}%", part.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        return format!("name {} {} ESCAPE '!'", db.either("LIKE", "ILIKE"), bind(pattern));
    }
    // Both databases know only ASCII's cases here, so each letter is given in all of its own.
    let any_case = String::from_iter(part.chars().map(|c| match c {
        '*' | '?' | '[' => db.either(format!("[{c}]"), format!("\\{c}")),
        _ if c.is_ascii_punctuation() => db.either(c.into(), format!("\\{c}")),
        _ => format!("[{}]", String::from_iter(cases(c))),
    }));
    format!("name {} {}", db.either("GLOB", "~"), bind(db.either(format!("*{any_case}*"), any_case)))
}

/// A letter, and the single letters that differ from it only in case.
fn cases(c: char) -> BTreeSet<char> {
    /// Greek's final sigma and Turkish's two kinds of i, which Unicode maps only one way.
    const FAMILIES: [&str; 2] = ["Σσς", "Iiİı"];
    let family = FAMILIES.into_iter().filter(|family| family.contains(c)).flat_map(str::chars);
    let upper = c.to_uppercase().filter(|_| c.to_uppercase().len() == 1);
    family.chain(upper).chain(c.to_lowercase().take(1)).chain([c]).collect()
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
        (filter.name.is_some() || filter.grid.len() > MAX_WALKED_URLS).then_some("time")
    }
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

//! Takes things out of the log, on the record, and then out of the files.

use std::{collections::BTreeSet, sync::Arc, time::SystemTime};

use gridward_trust::audit::{Entry, Kind, Removal, Timestamp};
use rusqlite::{Connection, OptionalExtension, Params};
use serde::Serialize;
use uuid::Uuid;

use super::{
    Store, StoreError, database,
    log::Log,
    signing::{Signer, verifier},
};

/// What erasing one person removed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Erased {
    pub(crate) records: usize,
    pub(crate) trips: usize,
    /// Logins, snapshots, quarantined objects, choices and the like.
    pub(crate) other: usize,
    /// Other people's records that mention the avatar's id, as an object's creator for one. They
    /// are kept, or a visitor could have others' trips erased by choosing an id that occurs in them.
    pub(crate) mentions_kept: usize,
}

/// What a removal needs. Holding one proves that the log was checked first.
struct Warrant {
    at: Timestamp,
    faults: u64,
    signer: Arc<dyn Signer>,
}

impl Store {
    /// Removes all that is kept about one avatar. On `Ok` it is gone from the files too. An error
    /// may leave that last step undone; calling again, or the next sweep, completes it.
    pub(crate) async fn erase(&self, now: SystemTime, avatar: Uuid) -> Result<Erased, StoreError> {
        if avatar.is_nil() {
            return Err(StoreError::Other(
                "the id of all zeros stands for nobody, and cannot be erased".into(),
            ));
        }
        let warrant = self.warrant(now.into()).await?;
        let work = move |db: &mut Connection| {
            let tx = database::begin(db)?;
            let erased = erase(&tx, avatar, &warrant)?;
            tx.commit()?;
            scrub_if_due(db)?;
            Ok(erased)
        };
        self.0.writer.alone(work).await
    }

    /// Removes the oldest records, as far as they are from before `cutoff`, and every trip that began
    /// among them. The caller scrubs.
    pub(super) async fn retire(&self, now: Timestamp, cutoff: Timestamp) -> Result<(), StoreError> {
        let due = self.0.reports.read(move |db| last_due(db, now, cutoff)).await?;
        let Some(last) = due else { return Ok(()) };
        let warrant = self.warrant(now).await?;
        let work = move |db: &mut Connection| {
            let tx = database::begin(db)?;
            retire(&tx, last, &warrant)?;
            Ok(tx.commit()?)
        };
        self.0.writer.alone(work).await
    }

    /// A fault does not stop a removal, which may be a legal duty. The removal records it instead.
    async fn warrant(&self, at: Timestamp) -> Result<Warrant, StoreError> {
        let signer = self.0.signer.clone();
        let faults = self.verify(verifier(signer.pins()?)).await?.present_faults();
        Ok(Warrant { at, faults, signer })
    }
}

fn last_due(db: &Connection, now: Timestamp, cutoff: Timestamp) -> Result<Option<i64>, StoreError> {
    // Only a record from within the limit ends the run. One stamped by a clock that was far ahead
    // would otherwise stop retention for years.
    let sql = "SELECT seq FROM records WHERE at BETWEEN ? AND ? ORDER BY seq LIMIT 1";
    let kept: Option<i64> =
        db.query_row(sql, [cutoff.millis(), now.millis()], |row| row.get(0)).optional()?;
    let sql =
        "SELECT seq FROM records WHERE seq < ? AND at < ? AND entry IS NOT NULL ORDER BY seq DESC LIMIT 1";
    Ok(db.query_row(sql, [kept.unwrap_or(i64::MAX), cutoff.millis()], |row| row.get(0)).optional()?)
}

fn retire(db: &Connection, last: i64, warrant: &Warrant) -> Result<(), StoreError> {
    let sql = "SELECT seq FROM trips JOIN records ON trip = id WHERE number <= ?1 AND seq > ?1";
    let stragglers = numbers(db, sql, [last])?;
    db.execute("DELETE FROM trips WHERE number <= ?", [last])?;
    db.execute("DELETE FROM checkpoints WHERE seq < ?", [last])?;
    // The last one stays, emptied, for the next to link to.
    db.execute("DELETE FROM records WHERE seq < ?", [last])?;
    stragglers.iter().chain([&last]).try_for_each(|&seq| empty(db, seq))?;
    let runs = [(1, last)].into_iter().chain(stragglers.iter().map(|&seq| (seq, seq)));
    account_for(db, Kind::Retention, runs, warrant)
}

/// Asks for a scrub, in the transaction that deletes, so that a crash cannot skip it.
pub(super) fn require_scrub(db: &Connection) -> Result<(), StoreError> {
    db.execute("INSERT INTO scrub_due (seq) SELECT coalesce(max(seq), 0) + 1 FROM scrub_due", [])?;
    Ok(())
}

/// Rewrites the file and empties the write-ahead log.
///
/// Nothing less will do: even with `secure_delete`, SQLite leaves copies of rows in the unused
/// part of a page when it rebalances a tree.
pub(super) fn scrub_if_due(db: &Connection) -> Result<(), StoreError> {
    let due: Option<i64> = db.query_row("SELECT max(seq) FROM scrub_due", [], |row| row.get(0))?;
    let Some(due) = due else { return Ok(()) };
    db.execute_batch("VACUUM")?;
    let is_blocked: bool = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    if is_blocked {
        return Err(StoreError::Busy);
    }
    db.execute("DELETE FROM scrub_due WHERE seq <= ?", [due])?;
    Ok(())
}

fn erase(db: &Connection, avatar: Uuid, warrant: &Warrant) -> Result<Erased, StoreError> {
    let mut erased = Erased::default();
    let (mut records, mut trips, mut others) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    // Erasure is rare, and rewrites the file anyway, so it reads the log rather than cost every trip an index.
    let mut mentions = db.prepare(
        "SELECT seq, entry, (SELECT avatar FROM trips WHERE id = trip) FROM records WHERE entry LIKE '%' || ? || '%'",
    )?;
    let mut rows = mentions.query([avatar.to_string()])?;
    while let Some(row) = rows.next()? {
        let (seq, text, traveller): (i64, String, Option<Uuid>) = row.try_into()?;
        let entry: Entry = serde_json::from_str(&text).unwrap_or_default();
        if entry.avatar.or(traveller).is_some_and(|subject| subject != avatar) {
            others.push(seq);
        } else {
            records.insert(seq);
            trips.extend(entry.trip);
        }
    }
    for trip in trips {
        records.extend(numbers(db, "SELECT seq FROM records WHERE trip = ?", [trip])?);
        erased.trips += db.execute("DELETE FROM trips WHERE id = ?", [trip])?;
        erased.other += db.execute("DELETE FROM snapshots WHERE trip = ?", [trip])?;
    }
    for table in ["logins", "quarantine", "written_outside", "relays", "always_vet", "consents", "stays"] {
        erased.other += db.execute(&format!("DELETE FROM {table} WHERE avatar = ?"), [avatar])?;
    }
    erased.records = records.len();
    erased.mentions_kept = others.iter().filter(|seq| !records.contains(seq)).count();
    if erased.records + erased.other > 0 {
        records.iter().try_for_each(|&seq| empty(db, seq))?;
        account_for(db, Kind::Erasure, records.iter().map(|&seq| (seq, seq)), warrant)?;
    }
    // Even with nothing left to delete: rows deleted in the ordinary way, at a logout say, linger too.
    require_scrub(db)?;
    Ok(erased)
}

/// Puts a signed removal on the log. It names no one.
fn account_for(
    db: &Connection,
    kind: Kind,
    runs: impl Iterator<Item = (i64, i64)>,
    warrant: &Warrant,
) -> Result<(), StoreError> {
    let &Warrant { at, faults, ref signer } = warrant;
    let mut log = Log::open(db)?;
    let runs = runs.map(|(first, last)| (first.cast_unsigned(), last.cast_unsigned()));
    let removal = Removal::sign(log.head(), runs, faults, |message| signer.sign(message))?;
    log.append(at, &mut Entry { kind, detail: serde_json::to_value(removal)?, ..Entry::default() })?;
    log.checkpoint(at, &**signer)?;
    require_scrub(db)
}

fn empty(db: &Connection, seq: i64) -> Result<(), StoreError> {
    db.prepare_cached("UPDATE records SET trip = NULL, salt = NULL, entry = NULL WHERE seq = ?")?
        .execute([seq])?;
    Ok(())
}

fn numbers(db: &Connection, sql: &str, params: impl Params) -> Result<BTreeSet<i64>, StoreError> {
    db.prepare_cached(sql)?.query_and_then(params, |row| Ok(row.get(0)?))?.collect()
}

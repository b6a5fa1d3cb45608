//! Takes things out of the log, on the record, and then out of the files.

use std::{collections::BTreeSet, sync::Arc, time::SystemTime};

use gridward_trust::audit::{Entry, Kind, Removal, Timestamp};
use serde::Serialize;
use uuid::Uuid;

use super::{
    Store, StoreError,
    log::Log,
    signing::{Signer, verifier},
    sql::{Connection, Params, Place, Transaction},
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
            let tx = db.write()?;
            tx.allow_long_statements()?;
            let erased = erase(&tx, avatar, &warrant)?;
            tx.commit().map(|()| erased)
        };
        let erased = self.0.writer.alone(work).await?;
        self.scrub_if_due().await.map(|()| erased)
    }

    /// Removes the oldest records, as far as they are from before `cutoff`, and every trip that began
    /// among them. The caller scrubs.
    pub(super) async fn retire(&self, now: Timestamp, cutoff: Timestamp) -> Result<(), StoreError> {
        let due = self.report(move |db| last_due(db, now, cutoff)).await?;
        let Some(last) = due else { return Ok(()) };
        let warrant = self.warrant(now).await?;
        let work = move |db: &mut Connection| {
            let tx = db.write()?;
            tx.allow_long_statements()?;
            retire(&tx, last, &warrant)?;
            tx.commit()
        };
        self.0.writer.alone(work).await
    }

    /// Takes what was deleted out of the files too, if that has been asked for.
    pub(super) async fn scrub_if_due(&self) -> Result<(), StoreError> {
        match self.0.place {
            // Commits wait for a rewrite either way, and in the queue they do so without polling.
            Place::Sqlite(_) => self.0.writer.alone(scrub_if_due).await,
            Place::Postgres(_) => self.0.reports.lend(scrub_if_due).await,
        }
    }

    /// A fault does not stop a removal, which may be a legal duty. The removal records it instead.
    async fn warrant(&self, at: Timestamp) -> Result<Warrant, StoreError> {
        let signer = self.0.signer.clone();
        let faults = self.verify(verifier(signer.pins()?)).await?.present_faults();
        Ok(Warrant { at, faults, signer })
    }
}

fn last_due(db: &Transaction, now: Timestamp, cutoff: Timestamp) -> Result<Option<i64>, StoreError> {
    // Only a record from within the limit ends the run. One stamped by a clock that was far ahead
    // would otherwise stop retention for years.
    let sql = "SELECT seq FROM records WHERE at BETWEEN ? AND ? ORDER BY seq LIMIT 1";
    let kept: Option<i64> = db.first(sql, [cutoff, now], |row| row.get(0))?;
    let sql =
        "SELECT seq FROM records WHERE seq < ? AND at < ? AND entry IS NOT NULL ORDER BY seq DESC LIMIT 1";
    db.first(sql, (kept.unwrap_or(i64::MAX), cutoff), |row| row.get(0))
}

fn retire(db: &Transaction, last: i64, warrant: &Warrant) -> Result<(), StoreError> {
    // Another node may have come first.
    if !db.exists("SELECT 1 FROM records WHERE seq = ? AND entry IS NOT NULL", [last])? {
        return Ok(());
    }
    let sql = "SELECT seq FROM trips JOIN records ON trip = id WHERE number <= ?1 AND seq > ?1 ORDER BY seq";
    let stragglers = numbers(db, sql, [last])?;
    db.execute("DELETE FROM trips WHERE number <= ?", [last])?;
    db.execute("DELETE FROM checkpoints WHERE seq < ?", [last])?;
    // The last one stays, emptied, for the next to link to.
    db.execute("DELETE FROM records WHERE seq < ?", [last])?;
    stragglers.iter().chain([&last]).try_for_each(|&seq| empty(db, seq))?;
    let runs = [(1, last)].into_iter().chain(stragglers.iter().map(|&seq| (seq, seq)));
    account_for(db, Kind::Retention, runs, warrant)?;
    scrub_expired(db)
}

/// PostgreSQL reuses the room by itself, and a daily rewrite would hold up every node.
pub(super) fn scrub_expired(db: &Transaction) -> Result<(), StoreError> {
    if db.either(true, false) { require_scrub(db) } else { Ok(()) }
}

/// Asks for a scrub, in the transaction that deletes, so that a crash cannot skip it.
fn require_scrub(db: &Transaction) -> Result<(), StoreError> {
    db.execute("INSERT INTO scrub_due (seq) SELECT coalesce(max(seq), 0) + 1 FROM scrub_due", ())?;
    Ok(())
}

fn scrub_if_due(db: &mut Connection) -> Result<(), StoreError> {
    let due: Option<i64> = db.read()?.one("SELECT max(seq) FROM scrub_due", (), |row| row.get(0))?;
    let Some(due) = due else { return Ok(()) };
    db.rewrite()?;
    let tx = db.write()?;
    tx.execute("DELETE FROM scrub_due WHERE seq <= ?", [due])?;
    tx.commit()
}

fn erase(db: &Transaction, avatar: Uuid, warrant: &Warrant) -> Result<Erased, StoreError> {
    let mut erased = Erased::default();
    let (mut records, mut trips, mut others) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    // Erasure is rare, and rewrites the file anyway, so it reads the log rather than cost every trip an index.
    let mentions = format!(
        "SELECT seq, entry, (SELECT avatar FROM trips WHERE id = trip) FROM records WHERE entry {} ?",
        db.either("LIKE", "ILIKE")
    );
    db.each(&mentions, [format!("%{avatar}%")], |row| {
        let (seq, text, traveller): (i64, String, Option<Uuid>) = (row.get(0)?, row.get(1)?, row.get(2)?);
        let entry: Entry = serde_json::from_str(&text).unwrap_or_default();
        if entry.avatar.or(traveller).is_some_and(|subject| subject != avatar) {
            others.push(seq);
        } else {
            records.insert(seq);
            trips.extend(entry.trip);
        }
        Ok(())
    })?;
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
    db: &Transaction,
    kind: Kind,
    runs: impl Iterator<Item = (i64, i64)>,
    warrant: &Warrant,
) -> Result<(), StoreError> {
    let &Warrant { at, faults, ref signer } = warrant;
    let mut log = Log::open(db)?;
    let runs = runs.map(|(first, last)| (first.cast_unsigned(), last.cast_unsigned()));
    let removal = Removal::sign(log.head(), runs, faults, |message| signer.sign(message))?;
    log.append(at, &mut Entry { kind, detail: serde_json::to_value(removal)?, ..Entry::default() })?;
    log.checkpoint(at, &**signer).map(drop)
}

fn empty(db: &Transaction, seq: i64) -> Result<(), StoreError> {
    db.execute("UPDATE records SET trip = NULL, salt = NULL, entry = NULL WHERE seq = ?", [seq])?;
    Ok(())
}

fn numbers(db: &Transaction, sql: &str, params: impl Params) -> Result<Vec<i64>, StoreError> {
    db.all(sql, params, |row| row.get(0))
}

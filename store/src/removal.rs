//! What retention and erasure share: each checks the records that it takes, and signs for them.
//!
//! A removed record can no longer be checked, so a fault in it goes into the signed removal. It does
//! not stop the removal, which may be a legal duty. Faults elsewhere stay for `audit verify` to find.

use std::{collections::BTreeSet, sync::Arc};

use gridward_trust::audit::{Entry, Kind, Removal, Timestamp, Trip};
use uuid::Uuid;

use super::{
    StoreError, log,
    log::{Log, SELECT_RECORDS},
    signing::Signer,
    sql::{Row, Transaction},
    trips, verify,
};

/// The records that are to go. A reader fills it, and the writer signs it before the first one goes.
pub(super) struct Plan {
    kind: Kind,
    at: Timestamp,
    signer: Arc<dyn Signer>,
    /// Every record up to this one goes.
    pub(super) through: Option<i64>,
    /// Those that go besides.
    records: BTreeSet<i64>,
    pub(super) faults: u64,
    is_signed: bool,
}

impl Plan {
    pub(super) fn new(kind: Kind, at: Timestamp, signer: Arc<dyn Signer>) -> Self {
        Self { kind, at, signer, through: None, records: BTreeSet::new(), faults: 0, is_signed: false }
    }

    /// Adds a trip's records, and checks them and its summary.
    pub(super) fn add_trip(&mut self, db: &Transaction, id: Uuid) -> Result<(), StoreError> {
        let (mut folded, mut is_sound) = (None, true);
        db.each(&format!("{SELECT_RECORDS} WHERE trip = ? ORDER BY seq"), [id], |row| {
            let (seq, at) = (row.get(0)?, row.time(1)?);
            self.add(seq);
            match sound_entry(row) {
                Some(entry) => folded.get_or_insert_with(|| (seq, Trip::new(id, at))).1.fold(at, &entry),
                None => is_sound = false,
            }
            Ok(())
        })?;
        let summary = format!("SELECT {} FROM trips WHERE id = ?", trips::COLUMNS);
        let matches = db.first(&summary, [id], |row| {
            Ok(folded.as_ref().is_some_and(|(number, trip)| verify::is_stored_as(row, 0, *number, trip)))
        })?;
        // With neither records nor a summary, the trip has been removed already.
        self.faults += u64::from(!is_sound || !matches.unwrap_or(folded.is_none()));
        Ok(())
    }

    /// Adds one record and checks it. False if it has been emptied already.
    pub(super) fn add_record(&mut self, db: &Transaction, seq: i64) -> Result<bool, StoreError> {
        let sql = format!("{SELECT_RECORDS} WHERE seq = ? AND entry IS NOT NULL");
        let found = db.first(&sql, [seq], |row| {
            self.add(seq);
            self.faults += u64::from(sound_entry(row).is_none());
            Ok(())
        })?;
        Ok(found.is_some())
    }

    /// Puts the removal on the log, once. It names no one.
    pub(super) fn sign(&mut self, db: &Transaction) -> Result<(), StoreError> {
        if self.is_signed {
            return Ok(());
        }
        let mut log = Log::open(db)?;
        let runs = self.through.map(|last| (1, last)).into_iter();
        let runs = runs.chain(self.records.iter().map(|&seq| (seq, seq)));
        let runs = runs.map(|(first, last)| (first.cast_unsigned(), last.cast_unsigned()));
        let removal = Removal::sign(log.head(), runs, self.faults, |message| self.signer.sign(message))?;
        let mut entry = Entry { kind: self.kind, detail: serde_json::to_value(removal)?, ..Entry::default() };
        log.append(self.at, &mut entry)?;
        log.checkpoint(self.at, &*self.signer)?;
        self.is_signed = true;
        Ok(())
    }

    /// Deletes a trip's summary, and empties its records after number `after`. It counts those.
    pub(super) fn remove_trip(
        &mut self,
        db: &Transaction,
        id: Uuid,
        after: i64,
    ) -> Result<usize, StoreError> {
        let records: Vec<i64> =
            db.all("SELECT seq FROM records WHERE trip = ? AND seq > ?", (id, after), |row| row.get(0))?;
        if !records.iter().all(|&seq| self.covers(seq)) {
            // The trip has had a record since the plan was made.
            let mut late = Self::new(self.kind, self.at, self.signer.clone());
            late.add_trip(db, id)?;
            late.sign(db)?;
        }
        db.execute("DELETE FROM trips WHERE id = ?", [id])?;
        records.into_iter().map(|seq| empty(db, seq)).sum()
    }

    fn add(&mut self, seq: i64) {
        if !self.covers(seq) {
            self.records.insert(seq);
        }
    }

    pub(super) fn covers(&self, seq: i64) -> bool {
        self.through.is_some_and(|last| seq <= last) || self.records.contains(&seq)
    }
}

/// Takes the content out of a record, and counts it unless that was done before.
pub(super) fn empty(db: &Transaction, seq: i64) -> Result<usize, StoreError> {
    db.execute("DELETE FROM mentions WHERE seq = ? AND avatar != ?", (seq, Uuid::nil()))?;
    let sql = "UPDATE records SET trip = NULL, salt = NULL, entry = NULL WHERE seq = ? AND entry IS NOT NULL";
    db.execute(sql, [seq])
}

/// A record's entry, if that is unchanged and is filed under its own trip.
fn sound_entry(row: &Row) -> Option<Entry> {
    log::read_record(row).ok()?.entry().filter(|entry| row.get(6) == Ok(entry.trip))
}

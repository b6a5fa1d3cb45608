//! Retention: removes the oldest records, and every trip that began among them.

use gridward_certs::Pin;
use gridward_trust::audit::{Kind, Timestamp};
use uuid::Uuid;

use super::{
    Store, StoreError, log, log::SELECT_RECORDS, removal, removal::Plan, scrub, signing::verifier,
    sql::Transaction, steps::MAX_FOUND,
};

/// Records that go together, which is about three trips.
const RECORDS_AT_ONCE: usize = 16;

impl Store {
    /// Removes the start of the log, as far as it is from before `cutoff`. The caller scrubs.
    pub(super) async fn retire(&self, now: Timestamp, cutoff: Timestamp) -> Result<(), StoreError> {
        let Some(last) = self.report(move |db| last_due(db, now, cutoff)).await? else { return Ok(()) };
        let mut first = i64::MIN;
        loop {
            let (plan, pins) =
                (Plan::new(Kind::Retention, now, self.0.signer.clone()), self.0.signer.pins()?);
            let (mut plan, records) = self.read_step(move |db| check(db, plan, pins, [first, last])).await?;
            let ends = records.chunks(RECORDS_AT_ONCE).filter_map(|chunk| chunk.last().copied());
            let stretches = ends.map(|end| [std::mem::replace(&mut first, end), end]).collect();
            self.in_steps(stretches, move |db, stretch| remove(db, &mut plan, stretch)).await?;
            if first == last || (records.len() as i64) < MAX_FOUND {
                return Ok(());
            }
        }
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

/// Plans the removal of the first records in `range`, and gives their numbers. The chain vouches for
/// their dates, so a record that was backdated to get it removed is a fault.
fn check(
    db: &Transaction,
    mut plan: Plan,
    pins: Vec<Pin>,
    [first, last]: [i64; 2],
) -> Result<(Plan, Vec<i64>), StoreError> {
    let sql = "SELECT seq FROM records WHERE seq BETWEEN ? AND ? ORDER BY seq LIMIT ?";
    let records: Vec<i64> = db.all(sql, [first, last, MAX_FOUND], |row| row.get(0))?;
    plan.through = records.last().copied();
    let Some(through) = plan.through else { return Ok((plan, records)) };

    let mut verifier = verifier(pins);
    let mut check_chain = || {
        let signed = log::checkpoints(db)?;
        signed.iter().filter(|it| it.seq.cast_signed() <= through).for_each(|it| verifier.checkpoint(it));
        db.each(
            &format!("{SELECT_RECORDS} WHERE seq BETWEEN ? AND ? ORDER BY seq"),
            [first, through],
            |row| log::read_record(row).map(|record| drop(verifier.record(&record))),
        )
    };
    match check_chain() {
        Err(StoreError::Damaged(_)) => plan.faults += 1,
        result => result?,
    }
    plan.faults += verifier.present_faults();
    trips_begun(db, [first, through])?.into_iter().try_for_each(|trip| plan.add_trip(db, trip))?;
    Ok((plan, records))
}

/// Moves the start of the log from `first` to `end`. That record stays, emptied, for the next to
/// link to, so the log verifies after every step.
fn remove(db: &Transaction, plan: &mut Plan, [first, end]: [i64; 2]) -> Result<usize, StoreError> {
    // Another node may have come first.
    let left =
        "SELECT 1 FROM records WHERE seq BETWEEN ?1 AND ?2 AND (seq < ?2 OR entry IS NOT NULL) LIMIT 1";
    if !db.exists(left, [first, end])? {
        return Ok(0);
    }
    plan.sign(db)?;
    for trip in trips_begun(db, [first, end])? {
        plan.remove_trip(db, trip, end)?;
    }
    db.execute("DELETE FROM checkpoints WHERE seq < ?", [end])?;
    scrub::after_expiry(db)?;
    Ok(db.execute("DELETE FROM records WHERE seq >= ? AND seq < ?", [first, end])? + removal::empty(db, end)?)
}

fn trips_begun(db: &Transaction, range: [i64; 2]) -> Result<Vec<Uuid>, StoreError> {
    db.all("SELECT id FROM trips WHERE number BETWEEN ? AND ?", range, |row| row.get(0))
}

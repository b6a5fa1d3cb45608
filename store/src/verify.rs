//! Checks the log, and everything through which an operator sees it.
//!
//! A sound chain is not enough. Lists are read from the trip summaries and timelines through an
//! index, so an edit to either could hide a trip while every hash held.

use gridward_trust::audit::{Fault, Trip, Verification, Verifier};
use gridward_wire::text::printable;
use uuid::Uuid;

use super::{
    Store, StoreError, log, schema,
    sql::{
        Row, Transaction,
        postgres::rewrite::{MIRROR, MIRROR_EVENTS},
    },
    trips,
};

impl Store {
    /// Checks the log against its own checkpoints, and any that `verifier` has been given from
    /// somewhere safer. Damage is a fault in the result, not an error.
    pub async fn verify(&self, mut verifier: Verifier) -> Result<Verification, StoreError> {
        self.loss().await.ok().flatten().into_iter().for_each(|loss| verifier.fault(storage(loss)));
        self.report(move |db| verify(db, verifier)).await
    }
}

pub(super) fn verify(db: &Transaction, mut verifier: Verifier) -> Result<Verification, StoreError> {
    // Queries mean nothing against another schema, and might not even run.
    if !db.either::<fn(&Transaction) -> _>(is_sqlite_schema_ours, is_postgres_schema_ours)(db)? {
        verifier.fault(storage("tables, indexes or triggers were added, changed or removed"));
        return Ok(verifier.finish());
    }
    for check in [check_file, check_chain, check_summaries] {
        match check(db, &mut verifier) {
            Err(damage @ StoreError::Damaged(_)) => verifier.fault(storage(damage)),
            result => result?,
        }
    }
    Ok(verifier.finish())
}

/// SQLite's own check, which compares every index with its table. PostgreSQL's is for superusers,
/// but so is making an index lie.
fn check_file(db: &Transaction, verifier: &mut Verifier) -> Result<(), StoreError> {
    let Transaction::Sqlite(_) = db else { return Ok(()) };
    for finding in db.all("PRAGMA integrity_check(10)", (), |row| row.get::<String>(0))? {
        if finding != "ok" {
            verifier.fault(storage(StoreError::Damaged(finding)));
        }
    }
    Ok(())
}

fn check_chain(db: &Transaction, verifier: &mut Verifier) -> Result<(), StoreError> {
    log::checkpoints(db)?.iter().for_each(|checkpoint| verifier.checkpoint(checkpoint));
    db.each(&format!("{} ORDER BY seq", log::SELECT_RECORDS), (), |row| {
        let record = log::read_record(row)?;
        let entry = verifier.record(&record);
        let is_reported = entry.is_none() && record.content.is_some();
        if !is_reported && row.get::<Option<Uuid>>(6)? != entry.and_then(|entry| entry.trip) {
            verifier.fault(storage(format_args!(
                "record {} is filed under another trip than its own",
                record.seq
            )));
        }
        Ok(())
    })
}

/// Folds each trip again, one at a time, and compares every column.
fn check_summaries(db: &Transaction, verifier: &mut Verifier) -> Result<(), StoreError> {
    let mut differs = |id: Uuid| {
        verifier.fault(storage(format_args!("the summary of trip {id} is not what its records say")))
    };
    // One pass, in which a trip's summary comes with its last record.
    let sql = format!(
        "SELECT seq, at, entry, trip, seq = (SELECT max(seq) FROM records WHERE trip = this.trip), {}
         FROM records AS this LEFT JOIN trips ON id = trip WHERE trip IS NOT NULL ORDER BY trip, seq",
        trips::COLUMNS
    );
    let mut folding = None;
    db.each(&sql, (), |row| {
        let (event, id, is_last) = (log::read_event(row)?, row.get(3)?, row.get(4)?);
        let (number, mut trip) =
            folding.take().unwrap_or_else(|| (event.seq.cast_signed(), Trip::new(id, event.at)));
        trip.fold(event.at, &event.entry);
        match is_last {
            false => folding = Some((number, trip)),
            true if is_stored_as(row, 5, number, &trip) => {}
            true => differs(id),
        }
        Ok(())
    })?;
    let invented =
        "SELECT id FROM trips WHERE NOT EXISTS (SELECT 1 FROM records WHERE trip = id) ORDER BY id";
    db.each(invented, (), |row| row.get(0).map(&mut differs))
}

pub(super) fn is_stored_as(row: &Row, first_column: usize, number: i64, trip: &Trip) -> bool {
    trips::with_row(number, trip, |expected| {
        (first_column..).zip(expected).all(|(column, value)| row.value(column).as_ref() == Ok(value))
    })
}

fn is_sqlite_schema_ours(db: &Transaction) -> Result<bool, StoreError> {
    let sql = "SELECT sql FROM sqlite_schema
               WHERE sql IS NOT NULL AND NOT (type = 'table' AND name GLOB 'sqlite_*') ORDER BY name";
    // Spacing is left out: a Windows checkout ends the schema's lines differently.
    let unspaced = |row: &Row| Ok(row.get::<String>(0)?.split_whitespace().collect::<String>());
    Ok(db.all(sql, (), unspaced)? == Transaction::Sqlite(&schema::model()?).all(sql, (), unspaced)?)
}

/// Each table must be a plain one with our columns, and have nothing that could hide or change a
/// row. The trigger of a rewrite only copies rows. Other tables and indexes are the operator's own affair.
fn is_postgres_schema_ours(db: &Transaction) -> Result<bool, StoreError> {
    let sql = "SELECT attname FROM pg_class AS this JOIN pg_attribute ON attrelid = this.oid
               WHERE this.oid = to_regclass(?::text) AND attnum > 0 AND NOT attisdropped
                   AND relkind = 'r' AND relpersistence = 'p' AND NOT relrowsecurity
                   AND NOT EXISTS (SELECT 1 FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
                       WHERE tgrelid = this.oid AND NOT tgisinternal AND (tgtype, prosrc) != (?::bigint, ?::text))
                   AND NOT EXISTS (SELECT 1 FROM pg_rewrite WHERE ev_class = this.oid)
                   AND NOT EXISTS (SELECT 1 FROM pg_inherits WHERE inhparent = this.oid)
               ORDER BY attnum";
    for table in schema::tables()? {
        if db.all(sql, (&table.name, MIRROR_EVENTS, MIRROR), |row| row.get::<String>(0))? != table.columns {
            return Ok(false);
        }
    }
    Ok(true)
}

fn storage(message: impl std::fmt::Display) -> Fault {
    Fault::Storage(printable(&message.to_string()))
}

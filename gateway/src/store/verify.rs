//! Checks the log, and everything through which an operator sees it.
//!
//! A sound chain is not enough. Lists are read from the trip summaries and timelines through an
//! index, so an edit to either could hide a trip while every hash held.

use gridward_trust::audit::{Fault, Trip, Verification, Verifier};
use gridward_wire::text::printable;
use rusqlite::{Connection, OptionalExtension, types::Value};
use uuid::Uuid;

use super::{Store, StoreError, database::MIGRATIONS, log, trips};

impl Store {
    /// Checks the log against its own checkpoints, and any that `verifier` has been given from
    /// somewhere safer. Damage is a fault in the result, not an error.
    pub(crate) async fn verify(&self, mut verifier: Verifier) -> Result<Verification, StoreError> {
        let verify = move |db: &Connection| {
            // Queries mean nothing against another schema, and might not even run.
            if schema(db)? != expected_schema()? {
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
        };
        self.0.reports.read(verify).await
    }
}

/// SQLite's own check, which compares every index with its table.
fn check_file(db: &Connection, verifier: &mut Verifier) -> Result<(), StoreError> {
    for finding in db.prepare("PRAGMA integrity_check(10)")?.query_map([], |row| row.get(0))? {
        let finding: String = finding?;
        if finding != "ok" {
            verifier.fault(storage(StoreError::Damaged(finding)));
        }
    }
    Ok(())
}

fn check_chain(db: &Connection, verifier: &mut Verifier) -> Result<(), StoreError> {
    log::checkpoints(db)?.iter().for_each(|checkpoint| verifier.checkpoint(checkpoint));
    let mut query = db.prepare(log::SELECT_RECORDS)?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let record = log::read_record(row)?;
        let entry = verifier.record(&record);
        let is_reported = entry.is_none() && record.content.is_some();
        if !is_reported && row.get::<_, Option<Uuid>>(6)? != entry.and_then(|entry| entry.trip) {
            verifier.fault(storage(format_args!(
                "record {} is filed under another trip than its own",
                record.seq
            )));
        }
    }
    Ok(())
}

/// Folds each trip again, one at a time, and compares every column.
fn check_summaries(db: &Connection, verifier: &mut Verifier) -> Result<(), StoreError> {
    let mut stored = db.prepare(&format!("SELECT {} FROM trips WHERE id = ?", trips::COLUMNS))?;
    let mut events = db.prepare("SELECT seq, at, entry FROM records WHERE trip = ? ORDER BY seq")?;
    let mut ids =
        db.prepare("SELECT trip FROM records WHERE trip IS NOT NULL UNION SELECT id FROM trips ORDER BY 1")?;
    for id in ids.query_map([], |row| row.get(0))? {
        let id: Uuid = id?;
        let mut folded = None;
        for event in events.query_and_then([id], log::read_event)? {
            let event = event?;
            let (_, trip) = folded.get_or_insert_with(|| (event.seq.cast_signed(), Trip::new(id, event.at)));
            trip.fold(event.at, &event.entry);
        }
        let expected = folded.map(|(number, trip)| trips::row(number, trip).to_vec());
        let columns = stored.column_count();
        let found: Option<Vec<Value>> =
            stored.query_row([id], |row| (0..columns).map(|column| row.get(column)).collect()).optional()?;
        if found != expected {
            verifier.fault(storage(format_args!("the summary of trip {id} is not what its records say")));
        }
    }
    Ok(())
}

fn expected_schema() -> Result<Vec<String>, StoreError> {
    let fresh = Connection::open_in_memory()?;
    MIGRATIONS.iter().try_for_each(|migration| fresh.execute_batch(migration))?;
    schema(&fresh)
}

/// Spacing is left out: a Windows checkout ends the schema's lines differently.
fn schema(db: &Connection) -> Result<Vec<String>, StoreError> {
    let mut query = db.prepare(
        "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL AND NOT (type = 'table' AND name GLOB 'sqlite_*')
         ORDER BY name",
    )?;
    query.query_and_then([], |row| Ok(row.get::<_, String>(0)?.split_whitespace().collect()))?.collect()
}

fn storage(message: impl std::fmt::Display) -> Fault {
    Fault::Storage(printable(&message.to_string()))
}

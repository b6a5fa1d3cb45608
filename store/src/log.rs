//! Appends to the audit log, signs it, and reads it out.

use std::{io, ops::ControlFlow, time::SystemTime};

use gridward_trust::audit::{Checkpoint, Content, Entry, Head, Record, Signature, Timestamp, export::Line};
use ring::rand::{SystemRandom, generate};
use serde::Serialize;
use uuid::Uuid;

use super::{
    Store, StoreError,
    signing::Signer,
    sql::{Connection, Row, Transaction},
    trips,
};

/// The trip comes last, after the columns that [`read_record`] takes.
pub(super) const SELECT_RECORDS: &str = "SELECT seq, at, digest, hash, salt, entry, trip FROM records";

const SELECT_CHECKPOINTS: &str = "SELECT seq, hash, at, key, signature FROM checkpoints";

/// A record, as a timeline shows it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Event {
    pub seq: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub entry: Entry,
}

impl Store {
    /// Signs the log as it stands, unless it is signed already. `None` while it is empty.
    pub async fn checkpoint(&self, now: SystemTime) -> Result<Option<Checkpoint>, StoreError> {
        let signer = self.0.signer.clone();
        let sign = move |db: &mut Connection| {
            let tx = db.write()?;
            let checkpoint = Log::open(&tx)?.checkpoint(now.into(), &*signer)?;
            tx.commit()?;
            Ok(checkpoint)
        };
        self.0.writer.alone(sign).await
    }

    /// Has `write` put every checkpoint and then every record to `out`, on a thread where it may block.
    /// The inner error is its own.
    pub async fn export_log<W: Send + 'static>(
        &self,
        mut out: W,
        write: fn(&mut W, Line) -> io::Result<()>,
    ) -> Result<io::Result<W>, StoreError> {
        let export = move |db: &Transaction| {
            let mut written =
                checkpoints(db)?.into_iter().try_for_each(|signed| write(&mut out, Line::Checkpoint(signed)));
            if written.is_ok() {
                db.scan(&format!("{SELECT_RECORDS} ORDER BY seq"), (), &mut |row| {
                    written = write(&mut out, Line::Record(read_record(row)?));
                    Ok(if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
                })?;
            }
            Ok(written.map(|()| out))
        };
        self.report(export).await
    }
}

/// The end of the log, inside a write transaction. Other processes append too, so it is read anew
/// for each.
pub(super) struct Log<'a> {
    db: &'a Transaction<'a>,
    head: Head,
}

impl<'a> Log<'a> {
    pub(super) fn open(db: &'a Transaction<'a>) -> Result<Self, StoreError> {
        let last = "SELECT seq, hash FROM records ORDER BY seq DESC LIMIT 1";
        let head = db.first(last, (), |row| Ok(Head { seq: seq(row, 0)?, hash: row.get(1)? }))?;
        Ok(Self { db, head: head.unwrap_or_default() })
    }

    pub(super) fn head(&self) -> Head {
        self.head
    }

    pub(super) fn append(&mut self, at: Timestamp, entry: &mut Entry) -> Result<(), StoreError> {
        let salt =
            generate(&SystemRandom::new()).map_err(|_| StoreError::Other("no random numbers".into()))?;
        let salt = salt.expose();
        let Record { seq, digest, hash, content, .. } = self.head.append(at, salt, entry);
        let (seq, text) = (seq.cast_signed(), content.map(|content| content.entry));
        let sql =
            "INSERT INTO records (seq, at, trip, digest, hash, salt, entry) VALUES (?, ?, ?, ?, ?, ?, ?)";
        self.db.execute(sql, (seq, at, entry.trip, digest, hash, salt, text))?;
        for avatar in entry.mentions() {
            self.db.execute("INSERT INTO mentions (avatar, seq) VALUES (?, ?)", (avatar, seq))?;
        }
        entry.trip.map_or(Ok(()), |trip| trips::fold(self.db, trip, seq, at, entry))
    }

    pub(super) fn checkpoint(
        &self,
        at: Timestamp,
        signer: &dyn Signer,
    ) -> Result<Option<Checkpoint>, StoreError> {
        let (db, seq, hash) = (self.db, self.head.seq.cast_signed(), self.head.hash);
        let sql = format!("{SELECT_CHECKPOINTS} WHERE seq = ? AND hash = ?");
        let existing = db.first(&sql, (seq, hash), read_checkpoint)?;
        if existing.is_some() || seq == 0 {
            return Ok(existing);
        }
        let checkpoint = Checkpoint::sign(self.head, at, |message| signer.sign(message))?;
        // One a day is enough to say roughly where a rewrite began. One that no longer matches its
        // record is evidence, and stays.
        db.execute(
            "DELETE FROM checkpoints WHERE at >= ? AND hash = (SELECT hash FROM records WHERE seq = checkpoints.seq)",
            [at.midnight()],
        )?;
        db.execute(
            "INSERT INTO checkpoints (seq, hash, at, key, signature) VALUES (?, ?, ?, ?, ?)",
            (seq, hash, at, &checkpoint.signature.key, &checkpoint.signature.value),
        )?;
        Ok(Some(checkpoint))
    }
}

pub(super) fn checkpoints(db: &Transaction) -> Result<Vec<Checkpoint>, StoreError> {
    db.all(&format!("{SELECT_CHECKPOINTS} ORDER BY seq"), (), read_checkpoint)
}

/// A trip's first `most` records.
pub(super) fn events_of(db: &Transaction, trip: Uuid, most: i64) -> Result<Vec<Event>, StoreError> {
    db.all("SELECT seq, at, entry FROM records WHERE trip = ? ORDER BY seq LIMIT ?", (trip, most), read_event)
}

/// Takes `seq, at, entry`.
pub(super) fn read_event(row: &Row) -> Result<Event, StoreError> {
    Ok(Event { seq: seq(row, 0)?, at: row.time(1)?, entry: serde_json::from_str(&row.get::<String>(2)?)? })
}

pub(super) fn read_record(row: &Row) -> Result<Record, StoreError> {
    let content = match row.get::<Option<String>>(5)? {
        Some(entry) => Some(Content { salt: row.get(4)?, entry }),
        None => None,
    };
    Ok(Record { seq: seq(row, 0)?, at: row.time(1)?, digest: row.get(2)?, hash: row.get(3)?, content })
}

pub(super) fn seq(row: &Row, column: usize) -> Result<u64, StoreError> {
    row.get(column).map(i64::cast_unsigned)
}

fn read_checkpoint(row: &Row) -> Result<Checkpoint, StoreError> {
    let signature = Signature { key: row.get(3)?, value: row.get(4)? };
    Ok(Checkpoint { seq: seq(row, 0)?, hash: row.get(1)?, at: row.time(2)?, signature })
}

//! Notices that the database is full, damaged or gone.
//!
//! A new log would verify, so the end of the log is also noted in a file outside the database.

use std::{fs, io, path::PathBuf, sync::atomic::Ordering::Relaxed, time::Duration};

use gridward_datadir::files;

use super::{
    Store, StoreError,
    log::Log,
    schema,
    sql::{Place, Transaction},
    steps::MAX_FOUND,
};

/// Holds the number and hash of a recent record.
pub const HEAD_FILE: &str = "audit-head";
/// Less than one snapshot of a full outfit may need.
const MIN_FREE_BYTES: u64 = 4 << 20;
/// While records are being written, the head is noted this often.
const NOTE_HEAD_EVERY: Duration = Duration::from_secs(5);
const ACCEPT: &str =
    "Restore a backup. If that is older, or there is none, run `gridward audit accept-loss`.";

impl Store {
    /// Whether a trip could be recorded now.
    pub async fn check_writable(&self) -> Result<(), StoreError> {
        if matches!(self.0.place, Place::Sqlite(_))
            && fs4::available_space(&self.0.dir).is_ok_and(|free| free < MIN_FREE_BYTES)
        {
            return Err(StoreError::DiskFull);
        }
        if self.0.file_id.is_some_and(|opened| file_id(&self.0.place) != Some(opened)) {
            let text = "its file was deleted or emptied while the gateway served".into();
            self.0.damage.lock().get_or_insert(StoreError::Damaged(text));
        }
        self.0.damage.lock().clone().or(self.fault()).map_or(Ok(()), Err)?;
        self.is_spent(uuid::Uuid::nil()).await.map(drop)
    }

    /// What needs the operator's attention, in sentences.
    pub async fn problems(&self) -> Vec<String> {
        let lost = self.lost_notes();
        let problems = [
            self.check_writable().await.err().map(|error| match error {
                StoreError::Damaged(_) => format!("Stop the gateway and restore a backup: {error}."),
                _ => format!("Only logins and homecomings work, and their records wait in memory: {error}."),
            }),
            self.loss().await.ok().flatten(),
            (lost > 0).then(|| format!("{lost} audit records could not be written; see the log.")),
        ];
        problems.into_iter().flatten().collect()
    }

    /// Returns if the thread that writes has died, after which nothing can be recorded.
    pub async fn until_writer_ends(self) {
        self.0.writer.state.ended.notified().await;
        tracing::error!("{}", super::writer::stopped());
    }

    /// Commits that wait in memory for the database.
    pub fn waiting_commits(&self) -> u64 {
        self.0.writer.state.waiting.load(Relaxed)
    }

    /// Says so if the log lacks a record that it once had.
    pub async fn loss(&self) -> Result<Option<String>, StoreError> {
        let file = self.head_file();
        self.0.lookups.read(move |db| loss(db, file)).await
    }

    /// Takes the log as it now stands for the whole of it.
    pub fn forget_head(&self) -> Result<(), StoreError> {
        Ok(fs::remove_file(self.head_file())?)
    }

    /// Keeps the head file up to date. Only the gateway that serves does this.
    pub async fn follow_head(self) {
        loop {
            if self.note_head().await {
                tokio::time::sleep(NOTE_HEAD_EVERY).await;
            }
            self.0.writer.state.written.notified().await;
        }
    }

    /// Whether it was noted. It stays as it is while it shows a loss.
    pub async fn note_head(&self) -> bool {
        let file = self.head_file();
        let note = move |db: &Transaction| {
            let head = Log::open(db)?.head();
            let text = format!("{} {}\n", head.seq, hex::encode(head.hash));
            Ok(head.seq > 0
                && loss(db, file.clone())?.is_none()
                && files::write_private(&file, text.as_bytes()).is_ok())
        };
        self.0.chores.read(note).await == Ok(true)
    }

    /// Reads SQLite's tables, in short steps. PostgreSQL checks its own as it reads them.
    pub async fn look_for_damage(&self) {
        let Place::Sqlite(_) = self.0.place else { return };
        for schema::Table { name, .. } in schema::tables().unwrap_or_default() {
            let mut next = Ok(Some(i64::MIN));
            while let Ok(Some(from)) = next {
                let name = name.clone();
                next = self.read_step(move |db| check_table(db, &name, from)).await;
            }
            if let Err(error @ StoreError::Damaged(_)) = next {
                *self.0.damage.lock() = Some(error);
            }
        }
    }

    fn head_file(&self) -> PathBuf {
        self.0.dir.join(HEAD_FILE)
    }
}

/// Says where the check goes on. The two long tables are only read through, since SQLite's own check
/// of them would be one read of minutes.
fn check_table(db: &Transaction, name: &str, from: i64) -> Result<Option<i64>, StoreError> {
    if let Some((_, column)) =
        [("records", "entry"), ("trips", "reason")].into_iter().find(|(long, _)| *long == name)
    {
        let rows =
            format!("SELECT rowid AS row, {column} FROM {name} WHERE rowid > ? ORDER BY rowid LIMIT ?");
        let sql = format!("SELECT max(row), sum(length({column})) FROM ({rows})");
        return db.one(&sql, [from, MAX_FOUND], |row| row.get(0));
    }
    let finding: String = db.one(&format!("PRAGMA quick_check({name})"), (), |row| row.get(0))?;
    if finding == "ok" { Ok(None) } else { Err(StoreError::Damaged(format!("in the table {name}"))) }
}

/// Tells SQLite's file from one that has taken its name. An empty file has none.
pub(super) fn file_id(place: &Place) -> Option<u64> {
    let Place::Sqlite(path) = place else { return None };
    let _file = fs::metadata(path).ok().filter(|file| file.len() > 0)?;
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::ino(&_file));
    // Windows lets nobody delete or replace a file that is open.
    #[cfg(not(unix))]
    Some(0)
}

fn loss(db: &Transaction, file: PathBuf) -> Result<Option<String>, StoreError> {
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    let Some((Ok(seq), hash)) = text.trim().split_once(' ').map(|(seq, hash)| (seq.parse::<i64>(), hash))
    else {
        return Ok(None);
    };
    // Retention leaves no record at or before this one.
    let sql = "SELECT seq, hash FROM records WHERE seq <= ? ORDER BY seq DESC LIMIT 1";
    let is_there = match db.first(sql, [seq], |row| Ok((row.get::<i64>(0)?, row.get::<Vec<u8>>(1)?)))? {
        Some(found) => (found.0, &*hex::encode(found.1)) == (seq, hash),
        None => db.exists("SELECT 1 FROM records LIMIT 1", ())?,
    };
    Ok((!is_there).then(|| {
        format!("The audit log once reached record {seq}, and has lost it: the database was deleted, emptied or replaced. {ACCEPT}")
    }))
}

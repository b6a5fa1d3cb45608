//! Takes what was deleted out of the files too.
//!
//! SQLite zeroes a row as it deletes it, so only its write-ahead log is left to empty. PostgreSQL
//! overwrites nothing, so its tables are copied to new files. A row in `scrub_due` asks for a scrub,
//! and stays until one has been done, so that a crash cannot skip it.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::{
    Store, StoreError,
    sql::{Connection, Transaction, postgres::rewrite, sqlite},
    steps::rest,
};

/// How long a scrub waits for a long read, such as a backup, to end.
const MAX_BLOCKED: Duration = Duration::from_mins(1);
const RETRY_EVERY: Duration = Duration::from_millis(100);

/// What one step of a scrub did.
pub(super) enum Progress {
    Done,
    Advanced,
    /// Another connection is in the way.
    Blocked,
}

impl Store {
    pub(super) async fn scrub_if_due(&self) -> Result<(), StoreError> {
        let is_due = self.0.chores.read(|db| db.exists("SELECT 1 FROM scrub_due LIMIT 1", ())).await?;
        if is_due { self.scrub().await } else { Ok(()) }
    }

    /// Several processes may do this at once.
    pub(super) async fn scrub(&self) -> Result<(), StoreError> {
        let mut advanced = Instant::now();
        loop {
            let began = Instant::now();
            match self.0.chores.lend(step).await? {
                Progress::Done => return Ok(()),
                Progress::Advanced => {
                    rest(began).await;
                    advanced = Instant::now();
                }
                Progress::Blocked if advanced.elapsed() > MAX_BLOCKED => return Err(StoreError::Busy),
                Progress::Blocked => sleep(RETRY_EVERY).await,
            }
        }
    }
}

/// Asks for a scrub. One that is under way does not answer for it.
pub(super) fn require(db: &Transaction) -> Result<(), StoreError> {
    db.execute("INSERT INTO scrub_due (seq) SELECT coalesce(max(seq), 0) + 1 FROM scrub_due", ())?;
    db.execute("DELETE FROM scrub_due WHERE seq < (SELECT max(seq) FROM scrub_due)", ()).map(drop)
}

/// Asks for a scrub on SQLite. PostgreSQL reuses the room by itself, and a daily copy would cost far
/// more than what it removes.
pub(super) fn after_expiry(db: &Transaction) -> Result<(), StoreError> {
    if db.either(true, false) { require(db) } else { Ok(()) }
}

fn step(db: &mut Connection) -> Result<Progress, StoreError> {
    let due: Option<i64> = db.read()?.one("SELECT max(seq) FROM scrub_due", (), |row| row.get(0))?;
    let is_empty = match db {
        Connection::Postgres(server) => return rewrite::step(server),
        Connection::Sqlite(file) => sqlite::empty_log(file)?,
    };
    if !is_empty {
        return Ok(Progress::Blocked);
    }
    let tx = db.write()?;
    tx.execute("DELETE FROM scrub_due WHERE seq <= ?", [due])?;
    tx.commit().map(|()| Progress::Done)
}

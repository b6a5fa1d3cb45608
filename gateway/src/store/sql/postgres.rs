//! PostgreSQL: a server that several gateways share.

mod server;
mod session;
mod tls;
mod types;

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

pub(crate) use self::server::{DatabaseUrl, hide_passwords};
pub(super) use self::types::column;
pub(in crate::store) use self::{server::Server, session::Session};
use super::{MAX_WAIT, StoreError, Transaction};
use crate::store::schema::{self, MIGRATIONS, Migration, Table};

/// Every write holds this lock to its end, and so sees all that was written before it. The number
/// spells "gridward".
const TAKE_TURN: &str = "SELECT pg_advisory_xact_lock(x'6772696477617264'::bigint)";

/// How long a rewrite waits for a table. Trips queue behind it meanwhile.
const MAX_TABLE_WAIT: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(20);

/// Connects when first used, and again whenever the server has gone away in between.
pub(in crate::store) struct Connection {
    server: Arc<Server>,
    session: Option<Session>,
}

/// Connects, and brings the schema up to date.
pub(super) fn open(server: &Arc<Server>) -> Result<Connection, StoreError> {
    let mut db = Connection::to(server);
    if pending(&db.read()?)?.is_empty() {
        return Ok(db);
    }
    let session = db.take_turn()?;
    let tx = Transaction::Postgres(session);
    tx.allow_long_statements()?;
    // Another node may have done it while this one waited.
    for migration in pending(&tx)? {
        session.batch(migration.postgres)?;
    }
    tx.execute("UPDATE gridward_schema SET version = ?", [MIGRATIONS.len() as i64])?;
    tx.commit()?;
    Ok(db)
}

impl Connection {
    pub(super) fn to(server: &Arc<Server>) -> Self {
        Self { server: server.clone(), session: None }
    }

    pub(super) fn read(&mut self) -> Result<Transaction<'_>, StoreError> {
        self.begin("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY").map(Transaction::Postgres)
    }

    pub(super) fn write(&mut self) -> Result<Transaction<'_>, StoreError> {
        self.take_turn().map(Transaction::Postgres)
    }

    pub(super) fn write_aside(&mut self) -> Result<Transaction<'_>, StoreError> {
        self.begin("BEGIN ISOLATION LEVEL READ COMMITTED").map(Transaction::Postgres)
    }

    /// Gives every table new files, which takes a lock on each in turn.
    pub(super) fn rewrite(&mut self) -> Result<(), StoreError> {
        self.outwait_older_transactions()?;
        // It cannot run in a transaction, so it has a session of its own to change the settings of.
        let session = Session::connect(&self.server)?;
        session.set_bounds_for_maintenance(MAX_TABLE_WAIT)?;
        for Table { name, .. } in schema::tables()? {
            let before = self.file_of(&name)?;
            // The planner's statistics hold samples of the rows, so they are taken again too.
            session.batch(&format!("VACUUM (FULL, ANALYZE) {name}"))?;
            // To someone who may not do it, the server gives only a warning.
            if self.file_of(&name)? == before {
                return Err(StoreError::Other(format!("only the owner of the table {name} can rewrite it")));
            }
        }
        Ok(())
    }

    fn file_of(&mut self, table: &str) -> Result<i64, StoreError> {
        self.read()?.one("SELECT pg_relation_filenode(?::text)::bigint", [table], |row| row.get(0))
    }

    /// A rewrite keeps deleted rows for as long as any transaction might still see them.
    fn outwait_older_transactions(&mut self) -> Result<(), StoreError> {
        let sql = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text";
        let now: String = self.read()?.one(sql, (), |row| row.get(0))?;
        let older = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
                     AND usesysid IS NOT NULL AND age(backend_xmin) > age(?::text::xid8::xid)";
        let deadline = Instant::now() + MAX_WAIT;
        while self.read()?.exists(older, [&now])? {
            if Instant::now() > deadline {
                return Err(StoreError::Busy);
            }
            thread::sleep(POLL_EVERY);
        }
        Ok(())
    }

    fn take_turn(&mut self) -> Result<&Session, StoreError> {
        // Any stricter level would fix what the transaction sees before it has waited.
        let session = self.begin("BEGIN ISOLATION LEVEL READ COMMITTED")?;
        session.execute(TAKE_TURN, &[]).inspect_err(|_| session.roll_back())?;
        Ok(session)
    }

    /// Nothing has been done yet, so this is the one place where trying again is safe.
    fn begin(&mut self, sql: &str) -> Result<&Session, StoreError> {
        let session = match self.session.take().filter(|session| session.begin(sql).is_ok()) {
            Some(session) => session,
            None => Session::connect(&self.server).and_then(|fresh| fresh.begin(sql).map(|()| fresh))?,
        };
        Ok(self.session.insert(session))
    }
}

fn pending(tx: &Transaction) -> Result<&'static [Migration], StoreError> {
    // Read from the catalogue itself: a lookup by name may be answered from before the wait.
    let is_ours =
        "SELECT 1 FROM pg_tables WHERE tablename = 'gridward_schema' AND schemaname = current_schema()";
    if !tx.exists(is_ours, ())? {
        return schema::after(0);
    }
    schema::after(tx.one("SELECT version FROM gridward_schema", (), |row| row.get(0))?)
}

//! PostgreSQL: a server that several gateways share.

mod server;
mod session;
mod tls;
mod types;

pub(crate) mod rewrite;

use std::sync::Arc;

pub(super) use self::types::column;
pub(crate) use self::{server::Server, session::Session};
use super::{StoreError, Transaction};
use crate::{
    schema,
    schema::{MIGRATIONS, Migration},
};

/// Every write holds this lock to its end, and so sees all that was written before it. The number
/// spells "gridward".
const TAKE_TURN: &str = "SELECT pg_advisory_xact_lock(x'6772696477617264'::bigint)";

/// Connects when first used, and again whenever the server has gone away in between.
pub(crate) struct Connection {
    server: Arc<Server>,
    session: Option<Session>,
    /// The writer's connection tries a server that has just been silent, and no other does.
    insists: bool,
}

/// Connects, and brings the schema up to date.
pub(super) fn open(server: &Arc<Server>) -> Result<Connection, StoreError> {
    let mut db = Connection { insists: true, ..Connection::to(server) };
    if pending(&db.read()?)?.is_empty() {
        return Ok(db);
    }
    let session = db.take_turn()?;
    let tx = Transaction::Postgres(session);
    tx.allow_long_statements()?;
    // A copy that a rewrite has begun would not get the new columns. The rewrite starts again later.
    session.batch(rewrite::ABANDON)?;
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
        Self { server: server.clone(), session: None, insists: false }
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

    fn take_turn(&mut self) -> Result<&Session, StoreError> {
        // Any stricter level would fix what the transaction sees before it has waited.
        let session = self.begin("BEGIN ISOLATION LEVEL READ COMMITTED")?;
        session.execute(TAKE_TURN, &[]).inspect_err(|_| session.roll_back())?;
        Ok(session)
    }

    /// Nothing has been done yet, so this is the one place where trying again is safe.
    fn begin(&mut self, sql: &str) -> Result<&Session, StoreError> {
        if !self.insists && self.server.was_silent() {
            return Err(session::silent());
        }
        let session = match self.session.take().filter(|session| session.begin(sql).is_ok()) {
            Some(session) => session,
            None => Session::connect(&self.server).and_then(|fresh| fresh.begin(sql).map(|()| fresh))?,
        };
        self.server.note_silence(false);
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

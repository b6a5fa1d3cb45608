//! Gives tables new files, without the bytes of deleted rows, while they stay in use.
//!
//! `VACUUM FULL` would lock each table for as long as it copies. Here one table at a time is copied in
//! short steps, a trigger keeps the copy up to date, and then the copy takes the table's place. The
//! state is in the database, so any process can do the next step, also after a crash.

use std::time::{Duration, Instant};

use super::{Connection, Session, TAKE_TURN};
use crate::{StoreError, schema, scrub::Progress, sql::Transaction};

/// Drops a rewrite's copy, trigger and state.
pub(super) const ABANDON: &str = "DROP SCHEMA IF EXISTS gridward_rewrite CASCADE";
/// The trigger's function. Its argument is the columns of the primary key.
pub(crate) const MIRROR: &str = "BEGIN
    IF TG_OP != 'INSERT' THEN
        EXECUTE format('DELETE FROM gridward_rewrite.%I WHERE (%s) = (SELECT %2$s FROM (SELECT ($1).*) AS gone)',
                       TG_TABLE_NAME, TG_ARGV[0]) USING OLD;
    END IF;
    IF TG_OP != 'DELETE' THEN
        EXECUTE format('INSERT INTO gridward_rewrite.%I SELECT ($1).*', TG_TABLE_NAME) USING NEW;
    END IF;
    RETURN NULL;
END";
/// `AFTER INSERT OR UPDATE OR DELETE FOR EACH ROW`, as `pg_trigger.tgtype` has it.
pub(crate) const MIRROR_EVENTS: i64 = 0b11101;

/// Tables that say nothing of any person, and are left as they are.
const IMPERSONAL: [&str; 8] =
    ["checkpoints", "clock", "links", "nodes", "scrub_due", "shared_files", "short_ids", "spent"];
/// One process does a step at a time. The number spells "gw-scrub".
const LOCK_REWRITE: &str = "SELECT pg_advisory_xact_lock(x'67772d7363727562'::bigint)";
/// A step copies as many rows as fit in about this time, and no more than the bound.
const COPY_TIME: Duration = Duration::from_millis(20);
const MAX_ROWS_AT_ONCE: i64 = 4096;
/// Even on a slow server, the copy must gain on a table that grows.
const MIN_ROWS_AT_ONCE: i64 = 32;
/// How long a step waits for a table's readers. Trips queue behind it meanwhile.
const MAX_TABLE_WAIT: Duration = Duration::from_millis(10);

/// Does the next step, if a scrub is due.
pub(crate) fn step(db: &mut Connection) -> Result<Progress, StoreError> {
    let session = db.begin("BEGIN ISOLATION LEVEL READ COMMITTED")?;
    let tx = Transaction::Postgres(session);
    match advance(session, &tx) {
        Ok(progress) => tx.commit().map(|()| progress),
        Err(StoreError::Busy) => Ok(Progress::Blocked),
        Err(error) => Err(error),
    }
}

fn advance(session: &Session, tx: &Transaction) -> Result<Progress, StoreError> {
    tx.execute(LOCK_REWRITE, ())?;
    if !tx.exists("SELECT 1 FROM pg_namespace WHERE nspname = 'gridward_rewrite'", ())? {
        return start(session, tx);
    }
    // Another gateway may keep its tables in another schema of this database.
    if !tx.exists("SELECT 1 FROM gridward_rewrite.due WHERE home = current_schema()", ())? {
        return Ok(Progress::Blocked);
    }
    let next = "SELECT name, stage, batch FROM gridward_rewrite.plan ORDER BY place LIMIT 1";
    let next: Option<(String, String, i64)> =
        tx.first(next, (), |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
    let Some((table, stage, batch)) = next else {
        tx.execute(TAKE_TURN, ())?;
        tx.execute("DELETE FROM scrub_due WHERE seq <= (SELECT seq FROM gridward_rewrite.due)", ())?;
        return session.batch(ABANDON).map(|()| Progress::Advanced);
    };
    let call = |function: &str| tx.execute(&format!("SELECT gridward_rewrite.{function}(?)"), [&table]);
    let lock_for_change = |tables: &str| {
        // This lock holds up no trip, and makes autovacuum give way, which takes a second.
        session.batch(&format!("LOCK TABLE {tables} IN SHARE UPDATE EXCLUSIVE MODE"))?;
        tx.execute(TAKE_TURN, ())?;
        session.batch(&format!("SET LOCAL lock_timeout = {}", MAX_TABLE_WAIT.as_millis()))
    };
    match stage.as_str() {
        "new" => {
            call("create_copy")?;
            lock_for_change(&table)?;
            call("start_mirror")?;
        }
        "mirrored" => {
            // A step that a crash loses is done again, so trips need not wait for its sync.
            session.batch("SET LOCAL synchronous_commit = off")?;
            let began = Instant::now();
            call("copy_rows")?;
            let batch = if began.elapsed() < COPY_TIME { batch + batch / 4 + 1 } else { batch / 2 };
            let sql = "UPDATE gridward_rewrite.plan SET batch = ? WHERE name = ?";
            tx.execute(sql, (batch.clamp(MIN_ROWS_AT_ONCE, MAX_ROWS_AT_ONCE), &table))?;
        }
        "copied" => {
            tx.allow_long_statements()?;
            call("compare")?;
        }
        "compared" => {
            // A transaction from before the copy was whole would miss rows in it.
            let older = "SELECT 1 FROM pg_stat_activity, gridward_rewrite.plan
                         WHERE name = ? AND datname = current_database() AND usesysid IS NOT NULL
                             AND pid != pg_backend_pid() AND age(backend_xmin) > age(whole_since::xid)";
            if tx.exists(older, [&table])? {
                return Ok(Progress::Blocked);
            }
            lock_for_change(&format!("{table}, gridward_rewrite.{table}"))?;
            call("swap")?;
        }
        _ => {
            lock_for_change(&format!("{table}, gridward_rewrite.{table}"))?;
            session.batch(ABANDON)?;
            tracing::warn!(table, "the copy of a table differs from it; the rewrite starts again");
            return Ok(Progress::Blocked);
        }
    }
    Ok(Progress::Advanced)
}

fn start(session: &Session, tx: &Transaction) -> Result<Progress, StoreError> {
    if !tx.exists("SELECT 1 FROM scrub_due LIMIT 1", ())? {
        return Ok(Progress::Done);
    }
    let mut tables = schema::tables()?;
    tables.retain(|table| !IMPERSONAL.contains(&table.name.as_str()));
    let owned = "SELECT 1 FROM pg_class WHERE oid = to_regclass(?::text) AND pg_has_role(relowner, 'USAGE')";
    for schema::Table { name, .. } in &tables {
        if !tx.exists(owned, [name])? {
            return Err(StoreError::Other(format!("only the owner of the table {name} can rewrite it")));
        }
    }
    session.batch(include_str!("rewrite.sql"))?;
    session.batch(&format!(
        "CREATE FUNCTION gridward_rewrite.mirror() RETURNS trigger LANGUAGE plpgsql
         SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body${MIRROR}$body$"
    ))?;
    for (place, table) in (0_i64..).zip(tables) {
        tx.execute("INSERT INTO gridward_rewrite.plan (place, name) VALUES (?, ?)", (place, table.name))?;
    }
    Ok(Progress::Advanced)
}

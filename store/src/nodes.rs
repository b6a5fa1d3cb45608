//! The list of nodes, and the files that they share.
//!
//! Neither waits its turn with the log: a long write there must not make a node look lost, and a
//! long edit of the policy must not hold up trips.

use std::{collections::BTreeMap, path::Path};

use gridward_datadir::config::DatabaseUrl;

use super::{Store, StoreError, apart, sql::Transaction, transfer};

/// Each calls all the others a few times for every trip.
const MAX_NODES: u8 = 32;
/// The number spells "gw-files".
const LOCK_FILES: &str = "SELECT pg_advisory_xact_lock(x'67772d66696c6573'::bigint)";

/// See `schema/2-sqlite.sql`.
#[derive(Debug, Clone)]
pub struct NodeRow {
    pub number: u8,
    pub address: String,
    pub since: i64,
    pub seen: i64,
    pub alerted: i64,
    pub report: String,
}

/// The shared files, while nobody else can change them.
pub struct SharedFiles<'a>(Transaction<'a>);

impl Store {
    pub async fn nodes(&self) -> Result<Vec<NodeRow>, StoreError> {
        self.0.lookups.read(nodes).await
    }

    /// Gives a node its number, which is the one that it had if it is still listed. Nodes last seen
    /// before `retired` are struck off.
    pub async fn enrol_node(
        &self,
        address: String,
        report: String,
        now: i64,
        retired: i64,
    ) -> Result<NodeRow, StoreError> {
        self.0
            .writer
            .alone(move |db| {
                let tx = db.write()?;
                tx.execute("DELETE FROM nodes WHERE seen < ?", [retired])?;
                let rows = nodes(&tx)?;
                let free = (1..=MAX_NODES).find(|number| rows.iter().all(|row| row.number != *number));
                let number = rows.iter().find(|row| row.address == address).map(|row| row.number).or(free);
                let number = number.ok_or(StoreError::TableFull("nodes"))?;
                let since = rows.iter().map(|row| row.since.saturating_add(1)).fold(now, i64::max);
                let row = NodeRow { number, address, since, seen: now, alerted: 0, report };
                tx.execute("DELETE FROM nodes WHERE address = ?", [&row.address])?;
                renew(&tx, &row)?;
                tx.commit().map(|()| row)
            })
            .await
    }

    /// Writes a node's row, unless another has taken its place, and reads them all.
    pub async fn renew_node(&self, row: NodeRow) -> Result<Vec<NodeRow>, StoreError> {
        self.0
            .lookups
            .lend(move |db| {
                let tx = db.write_aside()?;
                let rows = renew(&tx, &row).and_then(|()| nodes(&tx))?;
                tx.commit().map(|()| rows)
            })
            .await
    }

    pub async fn remove_node(&self, row: NodeRow) -> Result<(), StoreError> {
        self.0
            .lookups
            .lend(move |db| {
                let tx = db.write_aside()?;
                tx.execute("DELETE FROM nodes WHERE address = ? AND since = ?", (row.address, row.since))?;
                tx.commit()
            })
            .await
    }

    /// Each shared file's revision.
    pub async fn shared_files(&self) -> Result<BTreeMap<String, i64>, StoreError> {
        self.0.lookups.read(index).await
    }
}

impl SharedFiles<'_> {
    /// Waits for the lock, and runs `work` on a thread and a connection of its own. Blocks.
    pub fn lock<T: Send>(
        dir: &Path,
        url: &DatabaseUrl,
        work: impl FnOnce(SharedFiles) -> T + Send,
    ) -> Result<T, StoreError> {
        // A shared file would make the database look as if it were in use.
        transfer::ensure_nothing_is_left_behind(dir)?;
        apart(|| {
            let mut db = super::postgres(dir, url)?.open()?;
            let tx = db.write_aside()?;
            tx.execute(LOCK_FILES, ())?;
            // The largest policy takes longer to edit than a transaction may usually pause.
            tx.allow_long_statements()?;
            Ok(work(SharedFiles(tx)))
        })
    }

    /// Each file's revision.
    pub fn index(&self) -> Result<BTreeMap<String, i64>, StoreError> {
        index(&self.0)
    }

    pub fn get(&self, name: &str) -> Result<Vec<u8>, StoreError> {
        self.0.one("SELECT sealed FROM shared_files WHERE name = ?", [name], |row| row.get(0))
    }

    pub fn put(&self, name: &str, revision: i64, sealed: Vec<u8>) -> Result<(), StoreError> {
        let sql = "INSERT INTO shared_files VALUES (?1, ?2, ?3)
                   ON CONFLICT (name) DO UPDATE SET revision = ?2, sealed = ?3";
        self.0.execute(sql, (name, revision, sealed)).map(drop)
    }

    pub fn remove(&self, name: &str) -> Result<(), StoreError> {
        self.0.execute("DELETE FROM shared_files WHERE name = ?", [name]).map(drop)
    }

    pub fn commit(self) -> Result<(), StoreError> {
        self.0.commit()
    }
}

/// A row that has been struck off is put back, and one from a restored backup is brought up to date.
fn renew(tx: &Transaction, row: &NodeRow) -> Result<(), StoreError> {
    let values = (u32::from(row.number), &row.address, row.since, row.seen, row.alerted, &row.report);
    let update = "UPDATE nodes SET since = ?3, seen = ?4, alerted = ?5, report = ?6
                  WHERE number = ?1 AND address = ?2 AND since <= ?3";
    if tx.execute(update, values)? == 0 {
        tx.execute("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", values)?;
    }
    Ok(())
}

fn nodes(db: &Transaction) -> Result<Vec<NodeRow>, StoreError> {
    db.all("SELECT number, address, since, seen, alerted, report FROM nodes", (), |row| {
        Ok(NodeRow {
            number: row.get(0)?,
            address: row.get(1)?,
            since: row.get(2)?,
            seen: row.get(3)?,
            alerted: row.get(4)?,
            report: row.get(5)?,
        })
    })
}

fn index(db: &Transaction) -> Result<BTreeMap<String, i64>, StoreError> {
    let rows = db.all("SELECT name, revision FROM shared_files", (), |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(BTreeMap::from_iter(rows))
}

//! Who is where: an entry for each login that is on the grid, or abroad from it.

use std::time::SystemTime;

use gridward_trust::audit::Timestamp;
use gridward_wire::GridUrl;
use serde::Serialize;
use uuid::Uuid;

use super::{
    Store, StoreError, logins,
    logins::{Session, hashed},
    short_ids::Issued,
    sql::{Params, Row, Transaction},
};

/// Another grid chooses its residents' names. A stock one allows 64 bytes for each half.
const MAX_NAME_CHARS: usize = 256;

/// One traveller's entry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Stay {
    pub id: u32,
    pub avatar: Uuid,
    /// As the avatar's home gave it.
    pub avatar_name: String,
    /// A visitor's home; `None` for a resident.
    pub home: Option<GridUrl>,
    /// The grid that a resident is visiting; `None` for someone here.
    pub abroad_at: Option<GridUrl>,
    /// Where the last trip ended. Moves within a grid do not pass through the gateway.
    pub region: Option<String>,
    pub since: Timestamp,
    /// The last sign of life.
    pub seen: Timestamp,
    /// The three that the holder may set.
    pub name: String,
    pub description: String,
    pub address: String,
}

/// What the holder of an id may set.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub enum Field {
    Name,
    Description,
    Address,
}

impl Store {
    pub async fn stays(&self) -> Result<Vec<Stay>, StoreError> {
        self.report(|db| select(db, "ORDER BY id", ())).await
    }

    pub async fn stay(&self, id: u32) -> Result<Option<Stay>, StoreError> {
        self.0.lookups.read(move |db| Ok(select(db, "WHERE id = ?", [id])?.pop())).await
    }

    pub async fn stay_of(&self, session: Uuid) -> Result<Option<Stay>, StoreError> {
        self.0.lookups.read(move |db| Ok(select(db, "WHERE session = ?", [hashed(session)])?.pop())).await
    }

    /// Notes a sign of life for the ids in `present`, and ends the stays last seen before `cutoff`.
    pub async fn expire_stays(
        &self,
        now: SystemTime,
        present: Vec<u32>,
        cutoff: SystemTime,
    ) -> Result<(), StoreError> {
        let [now, cutoff] = [now, cutoff].map(Timestamp::from);
        let seen = "UPDATE stays SET seen = ?1 WHERE id = ?2 AND seen < ?1";
        self.in_steps(present, move |db, id| db.execute(seen, (now, id))).await?;
        self.delete_in_steps(("stays", "id"), "seen < ?1", cutoff, |_| Ok(())).await?;
        // This also finds the ids of people who were erased.
        let unheld = "freed IS NULL AND NOT EXISTS (SELECT 1 FROM stays WHERE id = short_ids.id)";
        let find = format!("SELECT id FROM short_ids WHERE {unheld}");
        let free = format!("UPDATE short_ids SET freed = ? WHERE id = ? AND {unheld}");
        let ids: Vec<u32> = self.read_step(move |db| db.all(&find, (), |row| row.get(0))).await?;
        self.in_steps(ids, move |db, id| db.execute(&free, (now, id))).await.map(drop)
    }
}

/// Notes a sign of life, and brings a resident's entry into line with its login.
pub(super) fn follow(db: &Transaction, at: Timestamp, session: Session) -> Result<(), StoreError> {
    let sql = "SELECT avatar, name, abroad_at FROM logins WHERE session = ? AND avatar IS NOT NULL";
    let login: Option<(Uuid, String, Option<String>)> =
        db.first(sql, [session], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
    if let Some((avatar, name, _)) = &login {
        admit(db, at, session, *avatar, name, None)?;
    }
    let sql = "UPDATE stays SET seen = ?1, abroad_at = ?2,
                   region = CASE WHEN abroad_at IS NOT DISTINCT FROM ?2 THEN region END
               WHERE session = ?3";
    db.execute(sql, (at, login.and_then(|(.., grid)| grid), session))?;
    Ok(())
}

pub(super) fn arrive(
    db: &Transaction,
    at: Timestamp,
    session: Session,
    visitor: Option<&(Uuid, String, GridUrl)>,
    region: &str,
) -> Result<(), StoreError> {
    if let Some((avatar, name, home)) = visitor {
        admit(db, at, session, *avatar, name, Some(home.to_string()))?;
    }
    follow(db, at, session)?;
    let sql = "UPDATE stays SET region = nullif(?, '') WHERE session = ?";
    db.execute(sql, (shortened(region), session))?;
    Ok(())
}

pub(super) fn describe(
    db: &Transaction,
    at: Timestamp,
    session: Session,
    field: Field,
    value: &str,
) -> Result<(), StoreError> {
    let sql = match field {
        Field::Name => "UPDATE stays SET name = ?, seen = ? WHERE session = ?",
        Field::Description => "UPDATE stays SET description = ?, seen = ? WHERE session = ?",
        Field::Address => "UPDATE stays SET address = ?, seen = ? WHERE session = ?",
    };
    db.execute(sql, (value, at, session))?;
    Ok(())
}

pub(super) fn leave(db: &Transaction, at: Timestamp, session: Session) -> Result<(), StoreError> {
    let sql = "UPDATE short_ids SET freed = ? WHERE id = (SELECT id FROM stays WHERE session = ?)";
    db.execute(sql, (at, session))?;
    db.execute("DELETE FROM stays WHERE session = ?", [session])?;
    Ok(())
}

/// Ends every stay and every login of an avatar.
pub(super) fn kick(db: &Transaction, at: Timestamp, avatar: Uuid) -> Result<(), StoreError> {
    let sql =
        "SELECT session FROM stays WHERE avatar = ?1 UNION SELECT session FROM logins WHERE avatar = ?1";
    sessions(db, sql, [avatar])?.into_iter().try_for_each(|session| {
        leave(db, at, session)?;
        logins::log_out(db, session)
    })
}

/// Gives a login an id, unless it has one. A full directory holds up no login and no trip.
fn admit(
    db: &Transaction,
    at: Timestamp,
    session: Session,
    avatar: Uuid,
    name: &str,
    home: Option<String>,
) -> Result<(), StoreError> {
    if db.exists("SELECT 1 FROM stays WHERE session = ?", [session])? {
        return Ok(());
    }
    // An avatar that logs in again has left a ghost.
    for ghost in sessions(
        db,
        "SELECT session FROM stays WHERE avatar = ? AND home IS NOT DISTINCT FROM ?",
        (avatar, &home),
    )? {
        leave(db, at, ghost)?;
    }
    let Some(id) = issued(db)?.next(at) else { return Ok(()) };
    db.execute("INSERT INTO short_ids (id) VALUES (?) ON CONFLICT (id) DO UPDATE SET freed = NULL", [id])?;
    let insert = "INSERT INTO stays (id, session, avatar, home, since, seen, avatar_name)
                  VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6)";
    db.execute(insert, (id, session, avatar, home, at, shortened(name)))?;
    Ok(())
}

fn issued(db: &Transaction) -> Result<Issued, StoreError> {
    let free = "SELECT id, freed FROM short_ids WHERE freed IS NOT NULL ORDER BY freed, id LIMIT 1";
    Ok(Issued {
        highest: db.one("SELECT coalesce(max(id), 0) FROM short_ids", (), |row| row.get(0))?,
        longest_free: db.first(free, (), |row| Ok((row.get(0)?, row.time(1)?)))?,
    })
}

fn shortened(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARS).collect()
}

fn sessions(db: &Transaction, sql: &str, params: impl Params) -> Result<Vec<Session>, StoreError> {
    db.all(sql, params, |row| row.get(0))
}

fn select(db: &Transaction, which: &str, params: impl Params) -> Result<Vec<Stay>, StoreError> {
    let sql = format!(
        "SELECT id, avatar, avatar_name, home, abroad_at, region, since, seen,
                coalesce(name, avatar_name), description, address
         FROM stays {which}"
    );
    db.all(&sql, params, read_stay)
}

fn read_stay(row: &Row) -> Result<Stay, StoreError> {
    let grid = |column| -> Result<_, StoreError> {
        Ok(row.get::<Option<String>>(column)?.map(|url| url.parse()).transpose()?)
    };
    Ok(Stay {
        id: row.get(0)?,
        avatar: row.get(1)?,
        avatar_name: row.get(2)?,
        home: grid(3)?,
        abroad_at: grid(4)?,
        region: row.get(5)?,
        since: row.time(6)?,
        seen: row.time(7)?,
        name: row.get(8)?,
        description: row.get(9)?,
        address: row.get(10)?,
    })
}

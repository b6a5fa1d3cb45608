//! Residents' logins: whose each is, where it has been, and what it wore out.

use std::{
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use bytes::Bytes;
use gridward_trust::audit::Timestamp;
use gridward_wire::GridUrl;
use ring::digest::{SHA256, digest};
use uuid::Uuid;

use super::{
    Store, StoreError,
    memory::{MAX_LOGINS, Memory},
    sql::{Param, Row, Transaction},
};

/// Grids remembered between leaving home and coming back.
pub(super) const MAX_VISITED: usize = 256;
/// Stands in the visited list for every grid past the bound. Nobody can own this name (RFC 2606).
pub(super) const UNKNOWN_GRID: &str = "http://too-many-grids.invalid:80/";
/// Logins of one avatar that are read at once. Viewers that crash leave them behind.
const MAX_LOGINS_READ: i64 = 256;

const FRESH: Duration = Duration::from_millis(20);

const SELECT_LOGIN: &str = "
    SELECT avatar, name, abroad_at, visited, coalesce(snapshots.trip, logins.trip), session
    FROM logins LEFT JOIN snapshots USING (session)";

/// What is known of one login.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Login {
    pub avatar: Uuid,
    pub name: String,

    pub abroad_at: Option<GridUrl>,
    /// Every grid since leaving home, in the order first seen.
    pub visited: Vec<GridUrl>,
    /// The snapshot's trip, or else the latest departure.
    pub trip: Option<Uuid>,
}

/// What is stored in place of a session id.
pub(super) type Session = [u8; 32];

impl Store {
    /// While the database fails, this process's own memory of the login counts.
    pub async fn login(&self, session: Uuid) -> Result<Option<Login>, StoreError> {
        let (session, remembered) = (hashed(session), &self.0.memory.logins);
        if let Some(login) = self.fault().and_then(|_| remembered.get(&session)) {
            return Ok(Some(login));
        }
        let sql = format!("{SELECT_LOGIN} WHERE session = ? AND avatar IS NOT NULL");
        let found = self.0.lookups.glance(move |db| db.first(&sql, [session], read_login)).await;
        match &found {
            Ok(Some(login)) => remembered.insert(session, login.clone()),
            Ok(None) if self.0.writer.is_idle() => _ = remembered.remove(&session),
            Ok(None) => {}
            Err(_) => return remembered.get(&session).map_or(found, |login| Ok(Some(login))),
        }
        found
    }

    /// The most recently seen comes first. The others may have ended without our hearing of it.
    pub async fn logins_of(&self, avatar: Uuid) -> Result<Vec<Login>, StoreError> {
        let sql = format!("{SELECT_LOGIN} WHERE avatar = ? ORDER BY seen DESC, session LIMIT ?");
        self.0.lookups.read(move |db| db.all(&sql, (avatar, MAX_LOGINS_READ), read_login)).await
    }

    /// The avatar's latest login, if it is abroad.
    pub async fn abroad(&self, avatar: Uuid) -> Result<Option<Login>, StoreError> {
        let sql = format!("{SELECT_LOGIN} WHERE avatar = ? ORDER BY seen DESC, session LIMIT 1");
        let latest = self.0.lookups.glance(move |db| db.first(&sql, [avatar], read_login)).await?;
        Ok(latest.filter(|login| login.abroad_at.is_some()))
    }

    /// The same as yes or no, for calls that come by the hundred. Another process's write counts
    /// within a moment. If the database fails, this process's memory does.
    pub async fn is_abroad(&self, avatar: Uuid) -> bool {
        let (now, generation) = (Instant::now(), self.0.writer.state.generation.load(Relaxed));
        match self.0.lately_abroad.get(&avatar) {
            Some((read_in, at, is_abroad)) if read_in == generation && now < at + FRESH => {
                return is_abroad;
            }
            _ => {}
        }
        let is_abroad =
            self.abroad(avatar).await.map_or_else(|_| self.0.memory.is_abroad(avatar), |it| it.is_some());
        self.0.lately_abroad.insert(avatar, (generation, now, is_abroad));
        is_abroad
    }

    /// The avatars whose latest login is abroad, the last to leave first.
    pub async fn all_abroad(&self, limit: u32) -> Result<Vec<Uuid>, StoreError> {
        let sql = "SELECT avatar FROM logins AS this WHERE abroad_at IS NOT NULL AND avatar IS NOT NULL
                   AND NOT EXISTS (SELECT 1 FROM logins WHERE avatar = this.avatar AND seen > this.seen)
                   ORDER BY seen DESC LIMIT ?";
        self.0.lookups.read(move |db| db.all(sql, [limit], |row| row.get(0))).await
    }

    /// Whether any avatar's latest login is abroad.
    pub async fn anyone_abroad(&self) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM logins AS this WHERE abroad_at IS NOT NULL
                   AND NOT EXISTS (SELECT 1 FROM logins WHERE avatar = this.avatar AND seen > this.seen)
                   LIMIT 1";
        self.0.lookups.read(|db| db.exists(sql, ())).await
    }

    pub async fn snapshot(&self, session: Uuid) -> Result<Option<Bytes>, StoreError> {
        self.read_snapshot("SELECT avatar_data FROM snapshots WHERE session = ?", hashed(session)).await
    }

    /// The snapshot that `trip` took, for a caller that knows a login but not its session id.
    pub async fn snapshot_on(&self, trip: Uuid) -> Result<Option<Bytes>, StoreError> {
        self.read_snapshot("SELECT avatar_data FROM snapshots WHERE trip = ?", trip).await
    }

    async fn read_snapshot(
        &self,
        sql: &'static str,
        key: impl Param + Send + 'static,
    ) -> Result<Option<Bytes>, StoreError> {
        self.0
            .lookups
            .read(move |db| db.first(sql, [key], |row| row.get::<Vec<u8>>(0).map(Bytes::from)))
            .await
    }
}

pub(super) fn remember_abroad(db: &Transaction, memory: &Memory) -> Result<(), StoreError> {
    let sql = format!(
        "{SELECT_LOGIN} WHERE abroad_at IS NOT NULL AND avatar IS NOT NULL ORDER BY seen DESC LIMIT ?"
    );
    db.each(&sql, [MAX_LOGINS as i64], |row| {
        memory.logins.insert(row.get(5)?, read_login(row)?);
        Ok(())
    })
}

pub(super) fn learn(
    db: &Transaction,
    at: Timestamp,
    session: Session,
    avatar: Uuid,
    name: &str,
) -> Result<(), StoreError> {
    let upsert = "INSERT INTO logins (session, seen, avatar, name) VALUES (?1, ?2, ?3, ?4)
                  ON CONFLICT (session) DO UPDATE SET
                      seen = ?2, avatar = ?3, name = coalesce(nullif(logins.name, ''), ?4)
                  WHERE logins.avatar IS NULL OR logins.avatar = ?3";
    match db.execute(upsert, (session, at, avatar, name))? {
        0 => Err(StoreError::LoginMismatch),
        _ => Ok(()),
    }
}

pub(super) fn go_abroad(
    db: &Transaction,
    at: Timestamp,
    session: Session,
    grid: &GridUrl,
    trip: Option<Uuid>,
) -> Result<(), StoreError> {
    touch(db, at, session)?;
    let visited: String =
        db.one("SELECT visited FROM logins WHERE session = ?", [session], |row| row.get(0))?;
    let mut visited: Vec<GridUrl> = serde_json::from_str(&visited)?;
    if !visited.contains(grid) && visited.len() <= MAX_VISITED {
        visited.push(if visited.len() < MAX_VISITED { grid.clone() } else { UNKNOWN_GRID.parse()? });
    }
    // A policy may trust grids that it does not know, so the stand-in is not enough: an overflow
    // also turns `always_vet` on, until the login is home.
    let overflowed = visited.len() > MAX_VISITED;
    let update = "UPDATE logins SET abroad_at = ?, visited = ?, overflowed = ?, trip = coalesce(?, trip) WHERE session = ?";
    db.execute(update, (grid.to_string(), serde_json::to_string(&visited)?, overflowed, trip, session))?;
    Ok(())
}

pub(super) fn come_home(db: &Transaction, at: Timestamp, session: Session) -> Result<(), StoreError> {
    db.execute("DELETE FROM snapshots WHERE session = ?", [session])?;
    let update = "UPDATE logins SET seen = ?, abroad_at = NULL, visited = '[]', overflowed = 0, trip = NULL WHERE session = ?";
    db.execute(update, (at, session))?;
    Ok(())
}

pub(super) fn log_out(db: &Transaction, session: Session) -> Result<(), StoreError> {
    db.execute("DELETE FROM logins WHERE session = ?", [session])?;
    Ok(())
}

pub(super) fn keep_snapshot(
    db: &Transaction,
    at: Timestamp,
    session: Session,
    trip: Uuid,
    avatar_data: &[u8],
) -> Result<(), StoreError> {
    touch(db, at, session)?;
    let upsert = "INSERT INTO snapshots (session, trip, avatar_data) VALUES (?, ?, ?)
                  ON CONFLICT (session) DO UPDATE SET trip = excluded.trip, avatar_data = excluded.avatar_data";
    db.execute(upsert, (session, trip, avatar_data))?;
    Ok(())
}

/// Makes a row for a login that has not been learned yet, so that the order of learning is free.
fn touch(db: &Transaction, at: Timestamp, session: Session) -> Result<(), StoreError> {
    let sql =
        "INSERT INTO logins (session, seen) VALUES (?1, ?2) ON CONFLICT (session) DO UPDATE SET seen = ?2";
    db.execute(sql, (session, at))?;
    Ok(())
}

fn read_login(row: &Row) -> Result<Login, StoreError> {
    Ok(Login {
        avatar: row.get(0)?,
        name: row.get(1)?,

        abroad_at: row.get::<Option<String>>(2)?.map(|grid| grid.parse()).transpose()?,
        visited: serde_json::from_str(&row.get::<String>(3)?)?,
        trip: row.get(4)?,
    })
}

pub(super) fn hashed(session: Uuid) -> Session {
    let mut hash = [0; 32];
    hash.copy_from_slice(digest(&SHA256, session.as_bytes()).as_ref());
    hash
}

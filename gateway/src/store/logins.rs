//! Residents' logins: whose each is, where it has been, and what it wore out.

use bytes::Bytes;
use gridward_trust::audit::Timestamp;
use gridward_wire::GridUrl;
use ring::digest::{SHA256, digest};
use rusqlite::{Connection, OptionalExtension, Row};
use uuid::Uuid;

use super::{Store, StoreError};

/// Grids remembered between leaving home and coming back.
pub(super) const MAX_VISITED: usize = 256;
/// Stands in the visited list for every grid past the bound. Nobody can own this name (RFC 2606).
pub(super) const UNKNOWN_GRID: &str = "http://too-many-grids.invalid:80/";
/// Logins of one avatar that are read at once. Viewers that crash leave them behind.
const MAX_LOGINS_READ: i64 = 256;

const SELECT_LOGIN: &str = "
    SELECT avatar, name, abroad_at, visited, coalesce(snapshots.trip, logins.trip)
    FROM logins LEFT JOIN snapshots USING (session)";

/// What is known of one login.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Login {
    pub(crate) avatar: Uuid,
    pub(crate) name: String,

    pub(crate) abroad_at: Option<GridUrl>,
    /// Every grid since leaving home, in the order first seen.
    pub(crate) visited: Vec<GridUrl>,
    /// The snapshot's trip, or else the latest departure.
    pub(crate) trip: Option<Uuid>,
}

/// What is stored in place of a session id.
pub(super) type Session = [u8; 32];

impl Store {
    pub(crate) async fn login(&self, session: Uuid) -> Result<Option<Login>, StoreError> {
        let sql = format!("{SELECT_LOGIN} WHERE session = ? AND avatar IS NOT NULL");
        let read = move |db: &Connection| {
            db.prepare_cached(&sql)?.query_and_then([hashed(session)], read_login)?.next().transpose()
        };
        self.0.lookups.read(read).await
    }

    /// The most recently seen comes first. The others may have ended without our hearing of it.
    pub(crate) async fn logins_of(&self, avatar: Uuid) -> Result<Vec<Login>, StoreError> {
        let sql = format!("{SELECT_LOGIN} WHERE avatar = ? ORDER BY seen DESC LIMIT ?");
        let read = move |db: &Connection| {
            db.prepare_cached(&sql)?.query_and_then((avatar, MAX_LOGINS_READ), read_login)?.collect()
        };
        self.0.lookups.read(read).await
    }

    /// Whether any avatar's latest login is abroad.
    pub(crate) async fn anyone_abroad(&self) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM logins AS this WHERE abroad_at IS NOT NULL
                   AND NOT EXISTS (SELECT 1 FROM logins WHERE avatar = this.avatar AND seen > this.seen)";
        self.0.lookups.read(|db| Ok(db.prepare_cached(sql)?.exists([])?)).await
    }

    pub(crate) async fn snapshot(&self, session: Uuid) -> Result<Option<Bytes>, StoreError> {
        self.read_snapshot("SELECT avatar_data FROM snapshots WHERE session = ?", hashed(session)).await
    }

    /// The snapshot that `trip` took, for a caller that knows a login but not its session id.
    pub(crate) async fn snapshot_on(&self, trip: Uuid) -> Result<Option<Bytes>, StoreError> {
        self.read_snapshot("SELECT avatar_data FROM snapshots WHERE trip = ?", trip).await
    }

    async fn read_snapshot(
        &self,
        sql: &'static str,
        key: impl rusqlite::ToSql + Send + 'static,
    ) -> Result<Option<Bytes>, StoreError> {
        let read = move |db: &Connection| {
            let data: Option<Vec<u8>> =
                db.prepare_cached(sql)?.query_row([key], |row| row.get(0)).optional()?;
            Ok(data.map(Bytes::from))
        };
        self.0.lookups.read(read).await
    }
}

pub(super) fn learn(
    db: &Connection,
    at: Timestamp,
    session: Session,
    avatar: Uuid,
    name: &str,
) -> Result<(), StoreError> {
    let mut upsert = db.prepare_cached(
        "INSERT INTO logins (session, seen, avatar, name) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET
             seen = ?2, avatar = ?3, name = iif(name = '', ?4, name)
         WHERE avatar IS NULL OR avatar = ?3",
    )?;
    match upsert.execute((session, at.millis(), avatar, name))? {
        0 => Err(StoreError::LoginMismatch),
        _ => Ok(()),
    }
}

pub(super) fn go_abroad(
    db: &Connection,
    at: Timestamp,
    session: Session,
    grid: &GridUrl,
    trip: Option<Uuid>,
) -> Result<(), StoreError> {
    touch(db, at, session)?;
    let mut query = db.prepare_cached("SELECT visited FROM logins WHERE session = ?")?;
    let mut visited: Vec<GridUrl> =
        serde_json::from_str(&query.query_row([session], |row| row.get::<_, String>(0))?)?;
    if !visited.contains(grid) && visited.len() <= MAX_VISITED {
        visited.push(if visited.len() < MAX_VISITED { grid.clone() } else { UNKNOWN_GRID.parse()? });
    }
    // A policy may trust grids that it does not know, so the stand-in is not enough: an overflow
    // also turns `always_vet` on, until the login is home.
    let overflowed = visited.len() > MAX_VISITED;
    let mut update = db.prepare_cached(
        "UPDATE logins SET abroad_at = ?, visited = ?, overflowed = ?, trip = coalesce(?, trip) WHERE session = ?",
    )?;
    update.execute((grid.to_string(), serde_json::to_string(&visited)?, overflowed, trip, session))?;
    Ok(())
}

pub(super) fn come_home(db: &Connection, at: Timestamp, session: Session) -> Result<(), StoreError> {
    end_relay(db, session)?;
    db.prepare_cached("DELETE FROM snapshots WHERE session = ?")?.execute([session])?;
    let mut update = db.prepare_cached(
        "UPDATE logins SET seen = ?, abroad_at = NULL, visited = '[]', overflowed = 0, trip = NULL WHERE session = ?",
    )?;
    update.execute((at.millis(), session))?;
    Ok(())
}

pub(super) fn log_out(db: &Connection, session: Session) -> Result<(), StoreError> {
    end_relay(db, session)?;
    db.prepare_cached("DELETE FROM logins WHERE session = ?")?.execute([session])?;
    Ok(())
}

pub(super) fn keep_snapshot(
    db: &Connection,
    at: Timestamp,
    session: Session,
    trip: Uuid,
    avatar_data: &[u8],
) -> Result<(), StoreError> {
    touch(db, at, session)?;
    let mut upsert =
        db.prepare_cached("REPLACE INTO snapshots (session, trip, avatar_data) VALUES (?, ?, ?)")?;
    upsert.execute((session, trip, avatar_data))?;
    Ok(())
}

/// Makes a row for a login that has not been learned yet, so that the order of learning is free.
fn touch(db: &Connection, at: Timestamp, session: Session) -> Result<(), StoreError> {
    let sql = "INSERT INTO logins (session, seen) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET seen = ?2";
    db.prepare_cached(sql)?.execute((session, at.millis()))?;
    Ok(())
}

fn end_relay(db: &Connection, session: Session) -> Result<(), StoreError> {
    let mut delete = db.prepare_cached(
        "DELETE FROM relays WHERE avatar = (SELECT avatar FROM logins WHERE session = ?1) AND NOT EXISTS
             (SELECT 1 FROM logins WHERE avatar = relays.avatar AND abroad_at IS NOT NULL AND session != ?1)",
    )?;
    delete.execute([session])?;
    Ok(())
}

fn read_login(row: &Row) -> Result<Login, StoreError> {
    Ok(Login {
        avatar: row.get(0)?,
        name: row.get(1)?,

        abroad_at: row.get::<_, Option<String>>(2)?.map(|grid| grid.parse()).transpose()?,
        visited: serde_json::from_str(&row.get::<_, String>(3)?)?,
        trip: row.get(4)?,
    })
}

pub(super) fn hashed(session: Uuid) -> Session {
    let mut hash = [0; 32];
    hash.copy_from_slice(digest(&SHA256, session.as_bytes()).as_ref());
    hash
}

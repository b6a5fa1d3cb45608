//! What is kept about an avatar, whichever login it uses.

use gridward_trust::audit::Timestamp;
use gridward_wire::GridUrl;
use uuid::Uuid;

use super::{Store, StoreError, sql::Transaction};

/// A visitor's home can make up avatars. Past this the oldest consent is forgotten, and asked again.
pub(super) const MAX_CONSENTS: i64 = 100_000;

/// A trip's records are some 10 KB, and they are searched for each item that is added abroad.
const MAX_TRIPS_SEARCHED: i64 = 500;

impl Store {
    /// Whether a record of the avatar's latest trips names `item`, so that another grid may know its id.
    pub(super) async fn has_travelled(&self, avatar: Uuid, item: Uuid) -> Result<bool, StoreError> {
        let read = move |db: &Transaction| {
            let find = db.either("instr", "strpos");
            let sql = format!(
                r#"SELECT 1 FROM (SELECT id FROM trips WHERE avatar = ? ORDER BY began DESC LIMIT ?) AS latest
                   JOIN records ON trip = id WHERE {find}(entry, ?) > 0 AND {find}(entry, '"kind":"inventory_write"') = 0 LIMIT 1"#
            );
            db.exists(&sql, (avatar, MAX_TRIPS_SEARCHED, item.to_string()))
        };
        self.0.lookups.read(read).await
    }

    /// Whether this avatar is vetted whatever the policy says: by its own choice, or because it has
    /// been to more grids since leaving home than are remembered.
    pub async fn always_vet(&self, avatar: Uuid) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM always_vet WHERE avatar = ?1
                   UNION ALL SELECT 1 FROM logins WHERE avatar = ?1 AND overflowed = 1";
        self.0.lookups.glance(move |db| db.exists(sql, [avatar])).await
    }

    /// The hash of the terms that this visitor last agreed to, as [`super::Change::Consent`] gave it.
    pub async fn agreed_terms(&self, avatar: Uuid, home: GridUrl) -> Result<Option<String>, StoreError> {
        let sql = "SELECT terms FROM consents WHERE avatar = ? AND home = ?";
        self.0.lookups.read(move |db| db.first(sql, (avatar, home.authority()), |row| row.get(0))).await
    }
}

pub(super) fn set_always_vet(db: &Transaction, avatar: Uuid, on: bool) -> Result<(), StoreError> {
    let sql = if on {
        "INSERT INTO always_vet (avatar) VALUES (?) ON CONFLICT DO NOTHING"
    } else {
        "DELETE FROM always_vet WHERE avatar = ?"
    };
    db.execute(sql, [avatar])?;
    Ok(())
}

pub(super) fn consent(
    db: &Transaction,
    at: Timestamp,
    avatar: Uuid,
    home: &GridUrl,
    terms: &str,
) -> Result<(), StoreError> {
    let sql = "INSERT INTO consents (avatar, home, given, terms) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT (avatar, home) DO UPDATE SET given = ?3, terms = ?4";
    db.execute(sql, (avatar, home.authority(), at, terms))?;
    let excess = db.one("SELECT count(*) FROM consents", (), |row| row.get::<i64>(0))? - MAX_CONSENTS;
    if excess > 0 {
        let trim = "DELETE FROM consents WHERE (avatar, home) IN
                        (SELECT avatar, home FROM consents ORDER BY given, avatar, home LIMIT ?)";
        db.execute(trim, [excess])?;
    }
    Ok(())
}

//! What a commit is made of.

use std::time::SystemTime;

use bytes::Bytes;
use gridward_trust::{
    audit::{Entry, Timestamp},
    vetting::Scripts,
};
use gridward_wire::GridUrl;
use uuid::Uuid;

use super::{
    Store, StoreError, directory,
    directory::Field,
    erase::marks,
    items::{self, Unchecked},
    log::Log,
    logins,
    logins::hashed,
    quarantine,
    sql::Transaction,
    travellers, trips,
};

/// One part of a commit. It has no `Debug`, because session ids are login secrets.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[expect(clippy::large_enum_variant, reason = "the large variant is the common one")]
pub enum Change {
    /// Adds to the audit log.
    Record(Entry),
    /// Uses up a trip's cookie, or fails the commit with [`StoreError::AlreadySpent`].
    Spend { trip: Uuid, expires: SystemTime },
    /// Learns a login, or fills in what is not yet known of it. What is known stays: another
    /// avatar fails the commit with [`StoreError::LoginMismatch`].
    Login { session: Uuid, avatar: Uuid, name: String },
    /// Forgets a login and its snapshot.
    Logout { session: Uuid },
    /// Says where a login now is, and adds that to the grids visited. The trip of a record in the
    /// same commit becomes its latest departure.
    Abroad { session: Uuid, grid: GridUrl },
    /// Clears a login's place, grids visited and snapshot.
    Home { session: Uuid },
    /// Keeps what a login wore out, in place of any earlier snapshot.
    Snapshot { session: Uuid, trip: Uuid, avatar_data: Bytes },
    /// Keeps an object that vetting held back.
    Quarantine { trip: Uuid, avatar: Uuid, item: Uuid, name: String, reason: String, object: Vec<u8> },
    /// Notes that another grid has put `asset` into one of the avatar's items.
    WrittenOutside { avatar: Uuid, asset: Uuid },
    /// The same for an asset that the operator releases, which no bound refuses.
    Released { avatar: Uuid, asset: Uuid },
    /// Notes the scripts that the avatar has chosen to have in an item.
    Chosen { avatar: Uuid, item: Uuid, scripts: Scripts },
    /// Notes that a login may put an item on, so that no other grid adds one under its id.
    Worn { avatar: Uuid, item: Uuid },
    /// Has an item checked when the journey ends.
    Unchecked { avatar: Uuid, unchecked: Unchecked },
    /// Notes that it has been.
    Checked { avatar: Uuid, item: Uuid },
    /// A traveller's own choice to have every trip vetted.
    AlwaysVet { avatar: Uuid, on: bool },
    /// A visitor has accepted the terms with this hash, which is empty if the grid has none of its own.
    Consent { avatar: Uuid, home: GridUrl, terms: String },
    /// Lists someone as having entered a region. A visitor comes with avatar, name and home.
    Arrive { session: Uuid, visitor: Option<(Uuid, String, GridUrl)>, region: String },
    /// A sign of life. It gives a resident who has no entry in the directory a new one.
    Seen { session: Uuid },
    /// Sets a field of a directory entry.
    Describe { session: Uuid, field: Field, value: String },
    /// Takes someone out of the directory.
    Leave { session: Uuid },
    /// Forgets all of an avatar's logins and directory entries.
    Kick { avatar: Uuid },
}

impl Change {
    pub(super) fn spent_trip(&self) -> Option<Uuid> {
        if let Self::Spend { trip, .. } = self { Some(*trip) } else { None }
    }

    pub(super) fn may_dress(&self) -> Option<Uuid> {
        if let Self::Unchecked { avatar, .. } = self { Some(*avatar) } else { None }
    }

    pub(super) fn moves_a_login(&self) -> bool {
        matches!(
            self,
            Self::Login { .. }
                | Self::Logout { .. }
                | Self::Abroad { .. }
                | Self::Home { .. }
                | Self::Kick { .. }
        )
    }

    pub(super) fn recorded_trip(&self) -> Option<Uuid> {
        if let Self::Record(entry) = self { entry.trip } else { None }
    }
}

impl Store {
    /// Whether this trip's cookie has been used.
    pub async fn is_spent(&self, trip: Uuid) -> Result<bool, StoreError> {
        Ok(self.0.memory.spent.contains_key(&trip)
            || self.0.lookups.glance(move |db| is_spent(db, trip)).await?)
    }
}

pub(super) fn spends_twice(db: &Transaction, changes: &[Change]) -> Result<bool, StoreError> {
    let mut spending = Vec::new();
    for trip in changes.iter().filter_map(Change::spent_trip) {
        if spending.contains(&trip) || is_spent(db, trip)? {
            return Ok(true);
        }
        spending.push(trip);
    }
    Ok(false)
}

pub(super) fn apply(
    db: &Transaction,
    log: &mut Log,
    at: Timestamp,
    changes: &mut [Change],
) -> Result<(), StoreError> {
    let recorded_trip = changes.iter().find_map(Change::recorded_trip);
    let is_erased = marks::cover(db, changes)?;
    // An erased trip leaves nothing but what guards others: a spent cookie, and a distrusted item.
    let guards = |change: &Change| {
        matches!(
            change,
            Change::Spend { .. }
                | Change::WrittenOutside { .. }
                | Change::Released { .. }
                | Change::Unchecked { .. }
        )
    };
    changes.iter_mut().filter(|change| !is_erased || guards(change)).try_for_each(|change| match change {
        Change::Record(entry) => trips::keep_suspicion(db, entry).and_then(|()| log.append(at, entry)),
        Change::Spend { trip, expires } => spend(db, *trip, (*expires).into()),
        Change::Login { session, avatar, name } => {
            logins::learn(db, at, hashed(*session), *avatar, name)?;
            directory::follow(db, at, hashed(*session))
        }
        Change::Logout { session } => {
            logins::log_out(db, hashed(*session))?;
            directory::leave(db, at, hashed(*session))
        }
        Change::Abroad { session, grid } => {
            logins::go_abroad(db, at, hashed(*session), grid, recorded_trip)?;
            directory::follow(db, at, hashed(*session))
        }
        Change::Home { session } => {
            logins::come_home(db, at, hashed(*session))?;
            directory::follow(db, at, hashed(*session))
        }
        Change::Snapshot { session, trip, avatar_data } => {
            logins::keep_snapshot(db, at, hashed(*session), *trip, avatar_data)
        }
        Change::Quarantine { trip, avatar, item, name, reason, object } => {
            quarantine::hold(db, (at, *trip, *avatar, *item, name, reason, object))
        }
        Change::WrittenOutside { avatar, asset } => items::mark_written_within_bound(db, *avatar, *asset),
        Change::Released { avatar, asset } => items::mark_written(db, *avatar, *asset).map(drop),
        Change::Chosen { avatar, item, scripts } => items::choose(db, *avatar, *item, scripts),
        Change::Unchecked { avatar, unchecked } => items::mark_unchecked(db, *avatar, *unchecked),
        Change::Worn { avatar, item } => items::mark_worn(db, *avatar, *item),
        Change::Checked { avatar, item } => items::mark_checked(db, *avatar, *item),
        Change::AlwaysVet { avatar, on } => travellers::set_always_vet(db, *avatar, *on),
        Change::Consent { avatar, home, terms } => travellers::consent(db, at, *avatar, home, terms),
        Change::Arrive { session, visitor, region } => {
            directory::arrive(db, at, hashed(*session), visitor.as_ref(), region)
        }
        Change::Seen { session } => directory::follow(db, at, hashed(*session)),
        Change::Describe { session, field, value } => {
            directory::describe(db, at, hashed(*session), *field, value)
        }
        Change::Leave { session } => directory::leave(db, at, hashed(*session)),
        Change::Kick { avatar } => directory::kick(db, at, *avatar),
    })
}

fn is_spent(db: &Transaction, trip: Uuid) -> Result<bool, StoreError> {
    db.exists("SELECT 1 FROM spent WHERE trip = ?", [trip])
}

fn spend(db: &Transaction, trip: Uuid, expires: Timestamp) -> Result<(), StoreError> {
    db.execute("INSERT INTO spent (trip, expires) VALUES (?, ?)", (trip, expires))?;
    Ok(())
}

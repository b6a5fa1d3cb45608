//! What this process knows without the database: enough to let its residents come home in an outage.

use std::collections::HashSet;

use gridward_wire::GridUrl;
use parking_lot::Mutex;
use quick_cache::{UnitWeighter, sync::Cache};
use uuid::Uuid;

use super::{
    Change, Login, Unchecked,
    logins::{MAX_VISITED, Session, hashed},
};

/// More than a large grid has online. The least used make way.
pub(super) const MAX_LOGINS: usize = 20_000;
/// Homecomings within a cookie's life.
const MAX_SPENT: usize = 20_000;

pub(super) struct Memory {
    pub(super) logins: Cache<Session, Login>,
    /// The cookies of trips that went on before they were on record.
    pub(super) spent: Cache<Uuid, ()>,
    /// The avatars and assets of other grids' writes that did. The backlog's bound holds for these too.
    pub(super) written_outside: Mutex<HashSet<(Uuid, Uuid)>>,
    /// Each resident's items that are due for a check, as last read.
    pub(super) unchecked: Cache<Uuid, Vec<Unchecked>>,
}

impl Memory {
    pub(super) fn new() -> Self {
        Self {
            logins: Cache::with_weighter(256, MAX_LOGINS as u64, UnitWeighter),
            spent: Cache::with_weighter(256, MAX_SPENT as u64, UnitWeighter),
            written_outside: Mutex::default(),
            unchecked: Cache::with_weighter(256, MAX_LOGINS as u64, UnitWeighter),
        }
    }

    /// Does to the logins here what `change` does to those in the database.
    pub(super) fn apply(&self, change: &Change) {
        match change {
            Change::Login { session, avatar, name } if !self.logins.contains_key(&hashed(*session)) => {
                let (avatar, name, visited) = (*avatar, name.clone(), Vec::new());
                self.logins
                    .insert(hashed(*session), Login { avatar, name, abroad_at: None, visited, trip: None });
            }
            Change::Abroad { session, grid } => self.place(*session, Some(grid)),
            Change::Home { session } => self.place(*session, None),
            Change::Logout { session } => _ = self.logins.remove(&hashed(*session)),
            Change::Kick { avatar } => self.forget(*avatar),
            _ => {}
        }
    }

    /// Notes what guards others in a `change` that may not be in the database yet.
    pub(super) fn guard(&self, change: &Change) {
        match *change {
            Change::Spend { trip, .. } => self.spent.insert(trip, ()),
            Change::WrittenOutside { avatar, asset } => {
                _ = self.written_outside.lock().insert((avatar, asset))
            }
            _ => {}
        }
    }

    pub(super) fn is_abroad(&self, avatar: Uuid) -> bool {
        self.logins.iter().any(|(_, login)| login.avatar == avatar && login.abroad_at.is_some())
    }

    pub(super) fn forget(&self, avatar: Uuid) {
        self.logins.retain(|_, login| login.avatar != avatar);
    }

    fn place(&self, session: Uuid, abroad_at: Option<&GridUrl>) {
        let Some(mut login) = self.logins.get(&hashed(session)) else { return };
        match abroad_at {
            Some(grid) if login.visited.contains(grid) || login.visited.len() > MAX_VISITED => {}
            Some(grid) => login.visited.push(grid.clone()),
            None => login.visited.clear(),
        }
        self.logins.insert(hashed(session), Login { abroad_at: abroad_at.cloned(), ..login });
    }
}

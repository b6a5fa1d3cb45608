//! What is known of the `/homeagent/` calls that send residents abroad.

use std::collections::{HashMap, hash_map::Entry};

use gridward_wire::GridUrl;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use uuid::Uuid;

/// Logins in each of the two memories below.
const MAX_REMEMBERED: usize = 4096;

pub(super) struct HomeCalls {
    /// By session. Bounded by the calls in flight.
    open: Mutex<HashMap<Uuid, Open>>,
    /// Logins straight to another grid, whose reply has not yet passed through us.
    pub(super) early: Cache<Uuid, GridUrl>,
    /// Logins that a far grid has admitted and never seen arrive.
    pub(super) unfinished: Cache<(Uuid, GridUrl), ()>,
}

#[derive(Default)]
struct Open {
    /// They overlap when a caller tries again.
    calls: usize,
    token: Option<String>,
}

/// A call that is out.
pub(super) struct HomeCall<'a>(&'a HomeCalls, Uuid);

impl HomeCalls {
    pub(super) fn new() -> Self {
        Self {
            open: Mutex::default(),
            early: super::cache(MAX_REMEMBERED),
            unfinished: super::cache(MAX_REMEMBERED),
        }
    }

    pub(super) fn begin(&self, session: Uuid) -> HomeCall<'_> {
        self.open.lock().entry(session).or_default().calls += 1;
        HomeCall(self, session)
    }

    /// Notes a token that the home has just confirmed. False if no call of ours led to it.
    pub(super) fn verified(&self, session: Uuid, token: &str) -> bool {
        self.open.lock().get_mut(&session).map(|open| open.token = Some(token.to_owned())).is_some()
    }
}

impl HomeCall<'_> {
    /// The token that the home made for this call, once the far grid has asked about it.
    pub(super) fn token(&self) -> Option<String> {
        self.0.open.lock().get(&self.1)?.token.clone()
    }
}

impl Drop for HomeCall<'_> {
    fn drop(&mut self) {
        if let Entry::Occupied(mut open) = self.0.open.lock().entry(self.1) {
            open.get_mut().calls -= 1;
            if open.get().calls == 0 {
                open.remove();
            }
        }
    }
}

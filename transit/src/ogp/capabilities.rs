//! Unguessable tokens that stand for something until they are spent or expire.

use std::collections::HashMap;
use std::time::Duration;
use std::time::Instant;

use uuid::Uuid;

/// An agent holds about ten.
const MAX_CAPABILITIES: usize = 200_000;
const PRUNE_EVERY: Duration = Duration::from_mins(1);

/// What a capability is for. Each purpose has one at a time, so asking again cannot fill the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Purpose {
    /// A session or a trip.
    pub holder: Uuid,
    /// The resource.
    pub name: &'static str,
    /// One with a lifetime that its holder chose is kept apart from the usual one.
    pub brief: bool,
}

/// The live capabilities, each of which stands for a `T`.
pub struct Capabilities<T> {
    by_token: HashMap<Uuid, Held<T>>,
    tokens: HashMap<Purpose, Uuid>,
    pruned: Option<Instant>,
}

/// One capability, taken out of the table.
pub struct Held<T> {
    token: Uuid,
    purpose: Purpose,
    expires: Instant,
    value: T,
}

impl Purpose {
    /// One with the usual lifetime.
    pub fn new(holder: Uuid, name: &'static str) -> Self {
        Self { holder, name, brief: false }
    }
}

impl<T: Clone> Capabilities<T> {
    /// The purpose's live token, renewed, or else `fresh`. `None` when the table is full.
    pub fn grant(
        &mut self,
        fresh: Uuid,
        purpose: Purpose,
        value: T,
        now: Instant,
        lifetime: Duration,
    ) -> Option<Uuid> {
        self.prune(now);
        let live = self.revoke(purpose).filter(|held| now < held.expires);
        if self.by_token.len() >= MAX_CAPABILITIES {
            return None;
        }
        let token = live.map_or(fresh, |held| held.token);
        self.put_back(Held { token, purpose, expires: now + lifetime, value });
        Some(token)
    }

    /// What a live token stands for.
    pub fn get(&self, token: Uuid, now: Instant) -> Option<T> {
        self.by_token.get(&token).filter(|held| now < held.expires).map(|held| held.value.clone())
    }

    /// Uses a one-shot capability. Of two that race for it, one gets it.
    pub fn spend(&mut self, token: Uuid, now: Instant) -> Option<Held<T>> {
        self.revoke(self.by_token.get(&token)?.purpose).filter(|held| now < held.expires)
    }

    /// Undoes [`Self::spend`]. The capability expires when it would have.
    pub fn put_back(&mut self, held: Held<T>) {
        self.revoke(held.purpose);
        self.tokens.insert(held.purpose, held.token);
        self.by_token.insert(held.token, held);
    }

    /// Ends the capability that has this purpose.
    pub fn revoke(&mut self, purpose: Purpose) -> Option<Held<T>> {
        self.by_token.remove(&self.tokens.remove(&purpose)?)
    }

    fn prune(&mut self, now: Instant) {
        if self.pruned.is_none_or(|pruned| now >= pruned + PRUNE_EVERY) {
            self.by_token.retain(|_, held| now < held.expires);
            self.tokens.retain(|_, token| self.by_token.contains_key(token));
            self.pruned = Some(now);
        }
    }
}

impl<T> Default for Capabilities<T> {
    fn default() -> Self {
        Self { by_token: HashMap::new(), tokens: HashMap::new(), pruned: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIFE: Duration = Duration::from_secs(30);

    fn grant(table: &mut Capabilities<()>, holder: u128, now: Instant) -> Option<Uuid> {
        table.grant(Uuid::new_v4(), Purpose::new(Uuid::from_u128(holder), "rez"), (), now, LIFE)
    }

    #[test]
    fn a_capability_is_spent_once_unless_it_is_put_back() {
        let (mut table, now) = (Capabilities::default(), Instant::now());
        let token = grant(&mut table, 1, now).unwrap();
        let held = table.spend(token, now).unwrap();
        assert!(table.spend(token, now).is_none() && table.get(token, now).is_none());
        table.put_back(held);
        assert!(table.get(token, now).is_some() && table.spend(token, now + LIFE).is_none());
    }

    #[test]
    fn asking_again_renews_a_live_token_and_never_revives_an_expired_one() {
        let (mut table, now) = (Capabilities::default(), Instant::now());
        let token = grant(&mut table, 1, now).unwrap();
        assert_eq!(grant(&mut table, 1, now + LIFE / 2), Some(token));
        assert!(table.get(token, now + LIFE).is_some());
        assert_ne!(grant(&mut table, 1, now + LIFE / 2 + LIFE), Some(token));
        assert!(table.get(token, now).is_none());
    }

    #[test]
    fn a_full_table_refuses_until_something_expires() {
        let (mut table, now) = (Capabilities::default(), Instant::now());
        assert!((1..=MAX_CAPABILITIES as u128).all(|holder| grant(&mut table, holder, now).is_some()));
        assert!(grant(&mut table, 0, now).is_none() && grant(&mut table, 1, now).is_some());
        assert!(grant(&mut table, 0, now + PRUNE_EVERY).is_some());
    }
}

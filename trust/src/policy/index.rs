//! Finds the few rules that can match a crossing, without looking at the rest.

use std::{collections::BTreeSet, hash::BuildHasher, time::SystemTime};

use foldhash::HashMap;
use ipnet::IpNet;
use uuid::Uuid;

use super::{
    Condition, Rule, Way,
    condition::{Facts, Test, domains},
};
use crate::Level;

/// Rules, each filed under its most telling condition.
#[derive(Debug, Clone, Default)]
pub(super) struct Rules {
    all: Vec<Rule>,
    filed: Shelves,
    /// The rules that admit someone, filed again by the grid that they name.
    admitting: Shelves,
    /// The prefix lengths in use, for IPv4 and for IPv6.
    prefixes: [BTreeSet<u8>; 2],
    uses_user_levels: bool,
}

/// Only a key's hash is kept: whatever is found is matched in full, so a collision does no harm.
#[derive(Debug, Clone, Default)]
struct Shelves(HashMap<u64, Vec<usize>>);

/// The most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key<'a> {
    Avatar(Uuid),
    Machine(&'a str),
    Nickname(&'a str),
    Host(&'a str),
    Address(IpNet),
    Domain(&'a str),
    Region(&'a str),
    /// Patterns and user levels, which are tried one by one.
    Any,
}

impl Rules {
    pub(super) fn new(all: Vec<Rule>) -> Self {
        let mut rules = Self::default();
        rules.filed.0.reserve(all.len());
        for (place, rule) in all.iter().enumerate() {
            let key = rule.conditions().iter().map(Key::of).min().unwrap_or(Key::Any);
            rules.filed.put(key, place);
            if let Key::Address(range) = key {
                let [v4, v6] = &mut rules.prefixes;
                if range.addr().is_ipv4() { v4 } else { v6 }.insert(range.prefix_len());
            }
            if rule.level(Way::In).max(rule.level(Way::Out)) > Some(Level::Blocked) {
                let grid = rule.conditions().iter().find(|test| test.grid_precision().is_some());
                rules.admitting.put(grid.map_or(Key::Any, Key::of), place);
            }
            rules.uses_user_levels |=
                rule.conditions().iter().any(|test| matches!(test.0, Test::UserLevel(_)));
        }
        Self { all, ..rules }
    }

    pub(super) fn all(&self) -> &[Rule] {
        &self.all
    }

    pub(super) fn uses_user_levels(&self) -> bool {
        self.uses_user_levels
    }

    /// The rules that match, in the order of the file.
    pub(super) fn matching(&self, facts: &Facts, now: SystemTime) -> Vec<&Rule> {
        let [v4, v6] = &self.prefixes;
        let ranges = facts.addresses().flat_map(|address| {
            let prefixes = if address.is_ipv4() { v4 } else { v6 };
            prefixes.iter().filter_map(move |&prefix| Some(IpNet::new(address, prefix).ok()?.trunc()))
        });
        let keys = grid_keys(facts)
            .chain(ranges.map(Key::Address))
            .chain(facts.crossing.avatar.map(Key::Avatar))
            .chain([&facts.mac, &facts.id0].into_iter().flatten().map(|digest| Key::Machine(digest)))
            .chain(facts.region.as_deref().map(Key::Region));
        let mut places = Vec::new();
        keys.for_each(|key| places.extend_from_slice(self.filed.get(key)));
        places.sort_unstable();
        places.dedup();
        places
            .iter()
            .filter_map(|&place| self.all.get(place))
            .filter(|rule| rule.matches(facts, now))
            .collect()
    }

    /// Whether a rule that `admits` may come to match, once more is known.
    pub(super) fn awaits(&self, facts: &Facts, now: SystemTime, admits: impl Fn(&Rule) -> bool) -> bool {
        let awaited = |place: &usize| {
            self.all.get(*place).is_some_and(|rule| {
                rule.level(facts.crossing.way) > Some(Level::Blocked)
                    && admits(rule)
                    && rule.may_yet_match(facts, now)
            })
        };
        match facts.crossing.grid {
            Some(_) => grid_keys(facts).flat_map(|key| self.admitting.get(key)).any(awaited),
            None => self.admitting.0.values().flatten().any(awaited),
        }
    }
}

fn grid_keys<'a>(facts: &'a Facts) -> impl Iterator<Item = Key<'a>> {
    let hosts =
        facts.urls().flat_map(|url| domains(url.host()).map(Key::Domain).chain([Key::Host(url.host())]));
    hosts.chain(facts.nickname.as_deref().map(Key::Nickname)).chain([Key::Any])
}

impl Shelves {
    fn put(&mut self, key: Key, place: usize) {
        let hash = self.0.hasher().hash_one(key);
        self.0.entry(hash).or_default().push(place);
    }

    fn get(&self, key: Key) -> &[usize] {
        self.0.get(&self.0.hasher().hash_one(key)).map_or(&[], Vec::as_slice)
    }
}

impl<'a> Key<'a> {
    fn of(condition: &'a Condition) -> Self {
        match &condition.0 {
            Test::Avatar(id) => Self::Avatar(*id),
            Test::Mac(digest) | Test::Id0(digest) => Self::Machine(digest),
            Test::Named(nickname) => Self::Nickname(nickname),
            Test::Url(url) => Self::Host(url.host()),
            Test::Host(host) => Self::Host(host),
            Test::Address(range) => Self::Address(*range),
            Test::Domain(domain) => Self::Domain(domain),
            Test::Region(region) => Self::Region(region),
            Test::Viewer(_) | Test::ViewerExcept(_) | Test::UserLevel(_) => Self::Any,
        }
    }
}

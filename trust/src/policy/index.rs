//! Finds the few rules that can match a crossing, without looking at the rest.

use std::{hash::BuildHasher, net::IpAddr, time::SystemTime};

use foldhash::HashMap;
use ipnet::IpNet;
use regex::{RegexSet, RegexSetBuilder};
use smallvec::SmallVec;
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
    ranges: Ranges,
    /// Every viewer pattern, to rule them all out in one pass. `None` if together they are too large.
    viewers: Option<RegexSet>,
    uses_user_levels: bool,
}

/// Only a key's hash is kept: whatever is found is matched in full, so a collision does no harm.
#[derive(Debug, Clone, Default)]
struct Shelves(HashMap<u64, SmallVec<[usize; 2]>>);

/// Address ranges in order. Two ranges are nested or apart, so those that hold an address form one chain.
#[derive(Debug, Clone, Default)]
struct Ranges {
    starts: Vec<IpAddr>,
    /// Each range, with the place of the next wider one around it.
    nested: Vec<(IpNet, Option<usize>)>,
}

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
    Viewer,
    /// The few rules that are always tried.
    Any,
}

impl Rules {
    pub(super) fn new(all: Vec<Rule>) -> Self {
        let mut rules = Self::default();
        rules.filed.0.reserve(all.len());
        let (mut ranges, mut patterns) = (Vec::new(), Vec::new());
        for (place, rule) in all.iter().enumerate() {
            let key = rule.conditions().iter().map(Key::of).min().unwrap_or(Key::Any);
            rules.filed.put(key, place);
            for condition in rule.conditions() {
                match &condition.0 {
                    Test::Address(range) => ranges.push(*range),
                    Test::Viewer(_) => patterns.push(condition.to_string()),
                    Test::UserLevel(_) => rules.uses_user_levels = true,
                    _ => {}
                }
            }
            if rule.layers().any(|it| it.level(Way::In).max(it.level(Way::Out)) > Some(Level::Blocked)) {
                let grid = rule.conditions().iter().find(|test| test.grid_precision().is_some());
                rules.admitting.put(grid.map_or(Key::Any, Key::of), place);
            }
        }
        let viewers = RegexSetBuilder::new(patterns).case_insensitive(true).build().ok();
        Self { all, ranges: Ranges::new(ranges), viewers, ..rules }
    }

    pub(super) fn all(&self) -> &[Rule] {
        &self.all
    }

    pub(super) fn uses_user_levels(&self) -> bool {
        self.uses_user_levels
    }

    /// The rules that match, in the order of the file.
    pub(super) fn matching(&self, facts: &Facts, now: SystemTime) -> Vec<&Rule> {
        if self.all.is_empty() {
            return Vec::new();
        }
        let may_match = |viewer: &&str| self.viewers.as_ref().is_none_or(|viewers| viewers.is_match(viewer));
        let keys = grid_keys(facts)
            .chain(facts.addresses().flat_map(|address| self.ranges.around(address)).map(Key::Address))
            .chain(facts.crossing.viewer.filter(may_match).map(|_| Key::Viewer))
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
                rule.level_at(facts.crossing.way, now) > Some(Level::Blocked)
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

impl Ranges {
    fn new(mut ranges: Vec<IpNet>) -> Self {
        ranges.sort_unstable_by_key(|range| (range.network(), range.prefix_len()));
        ranges.dedup();
        let mut all = Self::default();
        for range in ranges {
            let wider = all.chain(all.nested.len().checked_sub(1)).find(|(_, wider)| wider.contains(&range));
            all.nested.push((range, wider.map(|(place, _)| place)));
            all.starts.push(range.network());
        }
        all
    }

    fn around(&self, address: IpAddr) -> impl Iterator<Item = IpNet> {
        let last = self.starts.partition_point(|start| *start <= address).checked_sub(1);
        self.chain(last).map(|(_, range)| range).filter(move |range| range.contains(&address))
    }

    /// The range at `place`, then each wider one around it.
    fn chain(&self, mut place: Option<usize>) -> impl Iterator<Item = (usize, IpNet)> {
        std::iter::from_fn(move || {
            let here = place?;
            let (range, wider) = *self.nested.get(here)?;
            place = wider;
            Some((here, range))
        })
    }
}

impl Shelves {
    fn put(&mut self, key: Key, place: usize) {
        let hash = self.0.hasher().hash_one(key);
        self.0.entry(hash).or_default().push(place);
    }

    fn get(&self, key: Key) -> &[usize] {
        self.0.get(&self.0.hasher().hash_one(key)).map_or(&[], SmallVec::as_slice)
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
            Test::Viewer(_) => Self::Viewer,
            Test::ViewerExcept(_) | Test::UserLevel(_) => Self::Any,
        }
    }
}

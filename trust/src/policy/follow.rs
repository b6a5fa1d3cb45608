//! Turns the lists of followed partners into rules, ranked below all local ones.

use std::{
    cmp::Reverse,
    collections::HashSet,
    time::{Duration, SystemTime},
};

use gridward_wire::Malformed;

use super::{Crossing, Grid, Policy, Rule, Way, index::Rules, rule::Origin};
use crate::{
    Level,
    lists::{Bundle, Entry, Signed},
};

/// A list, and how we came to it.
struct Voice<'a> {
    partner: &'a Grid,
    bundle: &'a Bundle,
    signed: &'a Signed,
    chain: Vec<String>,
    /// When the first link of the chain runs out.
    expires: SystemTime,
    /// The ways for which every link vouches.
    ways: Vec<Way>,
}

impl Policy {
    /// The partners whose lists are followed.
    pub fn followed(&self, now: SystemTime) -> impl Iterator<Item = &Grid> {
        self.partners(now).filter(|grid| grid.follow > 0)
    }

    /// This policy with what followed lists say, in place of anything that they said before.
    ///
    /// `held` gives the document that we hold from a partner. Those that cannot be used are left out,
    /// and returned with the partner's nickname and the cause.
    pub fn with_lists(
        mut self,
        now: SystemTime,
        mut held: impl FnMut(&Grid) -> Result<Bundle, Malformed>,
    ) -> (Self, Vec<(String, Malformed)>) {
        let mut unused = Vec::new();
        let mut bundles = Vec::new();
        for partner in self.followed(now) {
            match held(partner).and_then(|bundle| bundle.check(partner, now).map(|()| bundle)) {
                Ok(bundle) => bundles.push((partner.clone(), bundle)),
                Err(cause) => unused.push((partner.nickname.clone(), cause)),
            }
        }

        let mut voices: Vec<_> =
            bundles.iter().map(|(partner, bundle)| Voice::of(partner, bundle, now)).collect();
        let mut heard: HashSet<_> = voices.iter().map(Voice::id).collect();
        self.hearsay = Rules::default();
        // Step by step, so that a grid which a nearer list blocks has no voice.
        while !voices.is_empty() {
            let said = voices.iter().flat_map(Voice::rules);
            self.hearsay = Rules::new(self.hearsay.all().iter().cloned().chain(said).collect());
            let further = voices.iter().flat_map(|voice| voice.further(&self, now));
            voices = further.filter(|voice| heard.insert(voice.id())).collect();
        }
        (self, unused)
    }
}

impl<'a> Voice<'a> {
    fn of(partner: &'a Grid, bundle: &'a Bundle, now: SystemTime) -> Self {
        let signed = bundle.own();
        let present = Way::BOTH.map(|way| partner.rule.timeline(way, now).into_iter().next());
        let ends =
            present.into_iter().flatten().filter(|it| it.level == Level::Partner).filter_map(|it| it.until);
        let end = ends.min().unwrap_or(now + crate::lists::LIFETIME * 2);
        Self {
            partner,
            bundle,
            signed,
            chain: vec![partner.nickname.clone()],
            expires: earlier(end, Some(signed.list.expires)),
            ways: [Way::In, Way::Out].into_iter().filter(|way| partner.is_partner_for(*way, now)).collect(),
        }
    }

    fn id(&self) -> (&'a str, &'a str) {
        (&self.partner.nickname, &self.signed.pin)
    }

    /// An entry that cannot be read is passed over: it may be of a kind from a later release.
    fn rules(&self) -> Vec<Rule> {
        let rules = self.signed.list.entries.iter().filter_map(|entry| {
            let mut rule = Rule::default();
            match (&entry.grid, &entry.host) {
                (Some(url), None) => rule.set("grid", &url.to_string()).ok()?,
                (None, Some(host)) => rule.set("host", host).ok()?,
                _ => return None,
            }
            for &way in &self.ways {
                rule.give(way, level(entry, way).map(|level| level.min(self.partner.vouches_as())));
            }
            rule.expires = Some(earlier(self.expires, entry.expires));
            rule.origin = Origin::List(self.chain.clone());
            Some(rule)
        });
        // A decision compares all the rules that match, so of repeats only the longest-lived is kept.
        let (mut rules, mut seen) = (Vec::from_iter(rules), HashSet::new());
        rules.sort_by_key(|rule| Reverse(rule.expires));
        rules.retain(|rule| {
            seen.insert((rule.conditions().to_vec(), rule.level(Way::In), rule.level(Way::Out)))
        });
        rules
    }

    /// The lists of the partners that this one vouches for.
    fn further(&self, policy: &Policy, now: SystemTime) -> Vec<Self> {
        if self.chain.len() >= usize::from(self.partner.follow) {
            return Vec::new();
        }
        let next = |entry: &Entry| {
            let signed = self.bundle.list_of(entry, now)?;
            let grid = entry.grid.as_ref();
            let is_open = |&way: &Way| {
                level(entry, way) == Some(Level::Partner)
                    && policy.standing(Crossing { grid, ..Crossing::new(way) }, now).level > Level::Blocked
            };
            Some(Self {
                signed,
                chain: self.chain.iter().cloned().chain([grid?.authority()]).collect(),
                expires: earlier(earlier(self.expires, entry.expires), Some(signed.list.expires)),
                ways: self.ways.iter().copied().filter(is_open).collect(),
                ..*self
            })
        };
        self.signed.list.entries.iter().filter_map(next).filter(|voice| !voice.ways.is_empty()).collect()
    }
}

fn level(entry: &Entry, way: Way) -> Option<Level> {
    match way {
        Way::In => entry.inbound,
        Way::Out => entry.outbound,
    }
}

fn earlier(moment: SystemTime, seconds: Option<u64>) -> SystemTime {
    let other = seconds.and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
    other.map_or(moment, |other| other.min(moment))
}

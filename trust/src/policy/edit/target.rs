//! Finds what an edit is about, and what stands in its way.

use std::time::SystemTime;

use gridward_wire::text::printable;

use super::{Target, rule_with};
use crate::{
    Level,
    policy::{
        Condition, Crossing, Grid, Policy, Rule, Way,
        condition::{Facts, Test},
        readable,
    },
};

impl Policy {
    /// Spells a nickname as the file does, and turns a named grid's URL into its nickname.
    pub(super) fn resolve(&self, target: &Target) -> Target {
        let grid = match target {
            Target::Default => None,
            Target::Grid(nickname) => self.grid_named(nickname),
            Target::Rule(conditions) => self.named_by(conditions),
        };
        grid.map_or(target.clone(), |grid| Target::Grid(grid.nickname.clone()))
    }

    pub(super) fn named_by(&self, conditions: &[Condition]) -> Option<&Grid> {
        match conditions {
            [Condition(Test::Url(url))] => self.grid_at(url),
            [Condition(Test::Named(nickname))] => self.grid_named(nickname),
            _ => None,
        }
    }

    /// The places of the `[[rules]]` that are about just `target`.
    pub(super) fn places_of(&self, target: &Target) -> Vec<usize> {
        match target {
            Target::Default => Vec::new(),
            Target::Grid(nickname) => self.places(|rule| {
                self.named_by(rule.conditions()).is_some_and(|grid| grid.nickname == *nickname)
            }),
            Target::Rule(conditions) => {
                let wanted = rule_with(conditions);
                self.places(|rule| rule.conditions() == wanted.conditions())
            }
        }
    }

    pub(super) fn places(&self, is_wanted: impl Fn(&Rule) -> bool) -> Vec<usize> {
        self.rules().iter().enumerate().filter(|(_, rule)| is_wanted(rule)).map(|(place, _)| place).collect()
    }

    fn rules_for<'a>(&'a self, target: &Target) -> impl Iterator<Item = &'a Rule> + use<'a> {
        let own = match target {
            Target::Default => Some(&self.default),
            Target::Grid(nickname) => self.grid_named(nickname).map(Grid::rule),
            Target::Rule(_) => None,
        };
        own.into_iter().chain(self.places_of(target).into_iter().filter_map(|place| self.rules().get(place)))
    }

    /// The entry that an edit of `target` would change.
    pub fn rule_for(&self, target: &Target) -> Option<&Rule> {
        self.rules_for(&self.resolve(target)).next()
    }

    /// What holds after each of a rule's end dates.
    pub(super) fn afterwards(&self, rule: &Rule, now: SystemTime) -> Vec<String> {
        let grid = match rule.conditions() {
            [Condition(Test::Url(url))] => Some(url.clone()),
            [Condition(Test::Named(nickname))] => self.grid_named(nickname).map(|grid| grid.url.clone()),
            [Condition(Test::Host(host) | Test::Domain(host))] => self.ports_of(host).pop(),
            _ => None,
        };
        let [inward, outward] = Way::BOTH.map(|way| {
            let ends = rule.timeline(way, now).into_iter().filter_map(|period| period.until);
            Vec::from_iter(ends.map(|end| {
                let crossing = Crossing { grid: grid.as_ref(), ..Crossing::new(way) };
                let standing = grid.as_ref().map(|_| self.standing(crossing, end));
                let holds = match (standing, rule.level_at(way, end)) {
                    (Some(it), _) if it.rule.conditions() == rule.conditions() => it.level.to_string(),
                    (Some(it), _) => format!("{}, by {}", it.level, it.rule),
                    (None, Some(level)) => level.to_string(),
                    (None, None) => format!(
                        "left to the other rules, or else {} by the default",
                        self.default_level(way, end)
                    ),
                };
                (end, holds)
            }))
        });
        let line = |way: String| {
            move |(end, holds): &(SystemTime, String)| {
                format!("from {}{way}, {rule} is {holds}", readable(*end))
            }
        };
        if inward == outward {
            return inward.iter().map(line(String::new())).collect();
        }
        let ways = Way::BOTH.into_iter().zip([&inward, &outward]);
        ways.flat_map(|(way, ends)| ends.iter().map(line(format!(", {}", way.words())))).collect()
    }

    /// The ways in which a rule just set may not do what its author expects.
    pub(super) fn caveats(&self, rule: &Rule, now: SystemTime) -> Vec<String> {
        let mut caveats = Vec::new();
        if !rule.is_live(now) {
            caveats.push("it has expired already".to_owned());
        }
        if self.observe_only
            && Way::BOTH.into_iter().any(|way| rule.level_at(way, now) == Some(Level::Blocked))
        {
            caveats.push("the policy is observe-only, so this refuses nobody".to_owned());
        }
        let keys = || rule.conditions().iter().map(Condition::key);
        if rule.level_at(Way::In, now) > Some(Level::Blocked)
            && keys().any(|key| ["avatar", "mac", "id0", "viewer"].contains(&key))
            && !keys().any(|key| ["grid", "host", "address"].contains(&key))
        {
            caveats.push("any grid can claim this of a visitor; name the visitor's grid too".to_owned());
        }
        if let [Condition(Test::Url(url))] = rule.conditions()
            && [80, 443].contains(&url.port())
        {
            caveats.push(format!(
                "this is for ports 80 and 443; the bare host {} is for every port",
                url.host()
            ));
        }
        let blocked =
            |way: &Way| rule.level_at(*way, now) == Some(Level::Blocked) && !rule.conditions().is_empty();
        for other in self.rules.all().iter().filter(|other| other.is_live(now) && other.refines(rule)) {
            let grid = other.conditions().iter().find_map(|condition| match &condition.0 {
                Test::Url(url) => Some(url),
                Test::Named(nickname) => self.grid_named(nickname).map(Grid::url),
                _ => None,
            });
            let facts = Facts::new(
                Crossing { grid, ..Crossing::new(Way::In) },
                grid.and_then(|url| self.grid_at(url)),
            );
            let overlaps = |own: &Condition| {
                other.conditions().contains(own) || own.holds(&facts) == Some(true) || own.key() == "address"
            };
            if Way::BOTH
                .into_iter()
                .filter(blocked)
                .any(|way| other.level_at(way, now) > Some(Level::Blocked))
                && rule.conditions().iter().all(overlaps)
            {
                caveats.push(format!("a narrower rule still admits {}", other.summary()));
            }
        }
        caveats.iter().map(|caveat| printable(caveat)).collect()
    }
}

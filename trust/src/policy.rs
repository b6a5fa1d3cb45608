//! Who may come in and go out, and on what terms.
//!
//! One principle orders the rules. Of those that match a crossing, each that a narrower one refines is
//! set aside, and the lowest level among the rest holds. Followed lists speak only when no rule
//! matches, and the default only when they are silent too.

mod condition;
mod decide;
mod difference;
mod edit;
mod error;
mod explain;
mod follow;
mod grid;
mod index;
mod parse;
mod rule;
mod verdict;

use std::{collections::HashMap, time::SystemTime};

use gridward_wire::GridUrl;

pub use condition::Condition;
pub use edit::{Edit, EditError, Edited, Target};
pub use error::{Fault, PolicyError};
pub use explain::{Explanation, Untried};
pub use grid::Grid;
pub use rule::{Period, Rule, moment, readable};
pub use verdict::{Admission, Crossing, Denial, Way};

use crate::{Level, Limits, Mode};

/// The policy of a new gateway: strangers are admitted as untrusted, both ways.
pub const TEMPLATE: &str = include_str!("policy/template.toml");

/// A policy file, checked and indexed.
#[derive(Debug, Clone)]
pub struct Policy {
    observe_only: bool,
    /// The rule with no conditions. It has a level for each way.
    default: Rule,
    /// The default for arrivals before an import closed it.
    default_was_in: Option<Level>,
    untrusted: Terms,
    trusted: Terms,
    partner: Terms,
    grids: Vec<Grid>,
    /// Places in `grids`, by [`grid::identity`] of each URL and alias.
    grid_by_url: HashMap<GridUrl, usize>,
    rules: index::Rules,
    /// What followed lists say.
    hearsay: index::Rules,
}

/// What a level brings with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Terms {
    /// What is done with avatar data that has been on such a grid.
    pub vetting: Mode,
    /// The most that a visitor may wear in.
    pub limits: Limits,
    /// The most arrivals from one grid in a minute.
    pub arrivals_per_minute: Option<u32>,
    /// Whether such a grid may fetch our assets.
    pub export_assets: bool,
    /// Whether such a grid may ask where a resident is.
    pub locate_residents: bool,
    /// Whether a first-time visitor must agree before coming in.
    pub consent: bool,
}

impl Policy {
    /// Reads the text of a policy file.
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        parse::policy(text)
    }

    /// Whether refusals are only recorded.
    pub fn observe_only(&self) -> bool {
        self.observe_only
    }

    /// Whether any rule needs a resident's user level, which costs a call to the grid.
    pub fn uses_user_levels(&self) -> bool {
        self.rules.uses_user_levels()
    }

    /// The level of a grid that no rule or followed list speaks of.
    pub fn default_level(&self, way: Way, now: SystemTime) -> Level {
        self.default.level_at(way, now).unwrap_or(Level::Blocked)
    }

    /// `[default]`, as a rule with no conditions.
    pub fn default_rule(&self) -> &Rule {
        &self.default
    }

    /// When a named grid's level next changes by itself, which may begin or end a partnership.
    pub fn next_grid_change(&self, now: SystemTime) -> Option<SystemTime> {
        let ends = self.grids.iter().flat_map(|grid| grid.rule.layers()).filter_map(|layer| layer.expires);
        ends.filter(|end| *end > now).min()
    }

    /// The terms of a level. Whoever is dealt with although blocked is dealt with as untrusted.
    pub fn terms(&self, level: Level) -> &Terms {
        match level {
            Level::Blocked | Level::Untrusted => &self.untrusted,
            Level::Trusted => &self.trusted,
            Level::Partner => &self.partner,
        }
    }

    /// The `[[rules]]`, in the order of the file.
    pub fn rules(&self) -> &[Rule] {
        // The index holds the rule of each named grid first.
        self.rules.all().get(self.grids.len()..).unwrap_or_default()
    }

    /// The `[grids]`, in the order of the file.
    pub fn grids(&self) -> &[Grid] {
        &self.grids
    }

    /// The grid with this nickname, in any letter case.
    pub fn grid_named(&self, nickname: &str) -> Option<&Grid> {
        self.grids.iter().find(|grid| grid.nickname().eq_ignore_ascii_case(nickname))
    }

    /// The named grid with this URL or alias.
    pub fn grid_at(&self, url: &GridUrl) -> Option<&Grid> {
        self.grids.get(*self.grid_by_url.get(&*grid::identity(url))?)
    }

    /// The grids that are partners, in either direction.
    pub fn partners(&self, now: SystemTime) -> impl Iterator<Item = &Grid> {
        self.grids.iter().filter(move |grid| grid.is_partner(now))
    }

    /// The partner with this URL or alias.
    pub fn partner_at(&self, url: &GridUrl, now: SystemTime) -> Option<&Grid> {
        self.grid_at(url).filter(|grid| grid.is_partner(now))
    }

    /// The partner that holds the key with this pin.
    pub fn partner_with_key(&self, pin: &str, now: SystemTime) -> Option<&Grid> {
        self.partners(now).find(|grid| grid.keys().iter().any(|key| key == pin))
    }
}

impl Terms {
    fn vetted(vetting: Mode) -> Self {
        Self {
            vetting,
            limits: Limits::default(),
            arrivals_per_minute: None,
            export_assets: true,
            locate_residents: true,
            consent: false,
        }
    }
}

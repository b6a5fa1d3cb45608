//! The decisions.

use std::{collections::HashMap, net::IpAddr, time::SystemTime};

use gridward_wire::GridUrl;
use uuid::Uuid;

use super::{
    Admission, Crossing, Denial, Policy, Rule, Terms, Way,
    condition::{Facts, Test},
    rule::Origin,
};
use crate::{Level, Limits, Mode};

const NEEDS_CONSENT: &str = "This grid asks first-time visitors to agree to its terms.";
const BY_A_BLOCKED_GRID: &str =
    "This grid admits nobody from the grid you are on. Go home, and try from there.";
const NO_CONTACT: &str = "This grid does not take messages or other calls from you or your grid.";

/// How the rules see one grid in one crossing.
pub(super) struct Standing<'a> {
    pub(super) facts: Facts<'a>,
    /// The local rules that match or, failing those, the entries of followed lists.
    pub(super) matching: Vec<&'a Rule>,
    pub(super) rule: &'a Rule,
    pub(super) level: Level,
}

impl Policy {
    /// Admits or refuses a crossing.
    pub fn decide(&self, crossing: &Crossing, now: SystemTime) -> Result<Admission, Denial> {
        let verdict = self.judge(crossing, now);
        if !self.observe_only {
            return verdict;
        }
        let admission = verdict.unwrap_or_else(|denial| {
            let waived = Admission::unruled(denial.rule.clone());
            Admission { would_refuse: Some(denial), ..waived }
        });
        let vetting = admission.vetting.min(Mode::Report);
        Ok(Admission { vetting, limits: Limits::default(), arrivals_per_minute: None, ..admission })
    }

    /// How to vet a resident who has been to these grids: as the strictest of them asks.
    pub fn vetting_after(&self, visited: &[GridUrl], now: SystemTime) -> Mode {
        let modes = visited.iter().map(|grid| {
            self.vetting(&self.standing(Crossing { grid: Some(grid), ..Crossing::new(Way::Out) }, now), now)
        });
        let strictest = modes.max().unwrap_or(Mode::Restore);
        if self.observe_only { strictest.min(Mode::Report) } else { strictest }
    }

    /// Whether this caller may fetch our assets.
    pub fn exports_assets(&self, grid: Option<&GridUrl>, address: IpAddr, now: SystemTime) -> bool {
        self.observe_only || self.caller_terms(grid, address, now).is_some_and(|terms| terms.export_assets)
    }

    /// Whether this caller may ask where a resident is. Under a closed default it must be known.
    pub fn may_locate(&self, grid: Option<&GridUrl>, address: IpAddr, now: SystemTime) -> bool {
        self.observe_only
            || self.may_describe(grid, address, now) && self.caller_level(grid, address, now) > Level::Blocked
    }

    /// Whether this caller may ask for a resident's name and age, as a profile does.
    pub fn may_describe(&self, grid: Option<&GridUrl>, address: IpAddr, now: SystemTime) -> bool {
        self.observe_only || self.caller_terms(grid, address, now).is_some_and(|terms| terms.locate_residents)
    }

    /// Every grid that a rule names by its URL or its host, those with a nickname first.
    pub fn grid_urls(&self) -> impl Iterator<Item = GridUrl> {
        let conditions = self.rules().iter().chain(self.hearsay.all()).flat_map(Rule::conditions);
        self.grids().iter().flat_map(|grid| grid.urls().cloned()).chain(conditions.filter_map(
            |it| match &it.0 {
                Test::Url(url) => Some(url.clone()),
                Test::Host(host) | Test::Domain(host) => GridUrl::new(host, 80, false).ok(),
                _ => None,
            },
        ))
    }

    /// The grid that each address stands for. One that several grids share stands for none of them,
    /// unless they are one grid or all blocked: a neighbour gains nothing by it, and loses nothing.
    pub fn grids_by_address<'a>(
        &self,
        places: impl Iterator<Item = (IpAddr, &'a GridUrl)>,
        now: SystemTime,
    ) -> HashMap<IpAddr, GridUrl> {
        let mut sharing: HashMap<_, Vec<_>> = HashMap::new();
        for (address, url) in places {
            sharing.entry(address).or_default().push(self.grid_at(url).map_or(url, |named| named.url()));
        }
        let is_blocked = |grid: &&GridUrl| {
            self.standing(Crossing { grid: Some(grid), ..Crossing::new(Way::In) }, now).level
                == Level::Blocked
        };
        let choose = |(address, urls): (_, Vec<&GridUrl>)| {
            let first = *urls.first()?;
            (urls.iter().all(|url| *url == first) || urls.iter().all(is_blocked))
                .then(|| (address, first.clone()))
        };
        sharing.into_iter().filter_map(choose).collect()
    }

    /// Whether a message or a friendship call is let in. In observe-only mode each one is.
    pub fn may_contact(
        &self,
        grid: Option<&GridUrl>,
        avatar: Option<Uuid>,
        address: IpAddr,
        now: SystemTime,
    ) -> Result<(), Denial> {
        self.contact_denial(grid, avatar, address, now).filter(|_| !self.observe_only).map_or(Ok(()), Err)
    }

    /// The refusal of [`Self::may_contact`], even where observe-only mode waives it.
    pub fn contact_denial(
        &self,
        grid: Option<&GridUrl>,
        avatar: Option<Uuid>,
        address: IpAddr,
        now: SystemTime,
    ) -> Option<Denial> {
        let addresses = &[address];
        let standing = self.standing(Crossing { grid, avatar, addresses, ..Crossing::new(Way::In) }, now);
        standing.bars_caller().then(|| Denial::new(standing.rule.name(), NO_CONTACT))
    }

    /// The verdict before observe-only mode has its say.
    fn judge(&self, crossing: &Crossing, now: SystemTime) -> Result<Admission, Denial> {
        if crossing.way == Way::In && crossing.resident {
            return Ok(self.homecoming(crossing, now));
        }
        let home = self.standing(*crossing, now);
        let via = self.via_standing(crossing, now);
        if home.level == Level::Blocked && self.is_final(&home, now) {
            return Err(Denial::new(home.rule.name(), home.rule.refusal(crossing.way, crossing.grid, now)));
        }
        // A closed default keeps out a grid's residents, not everyone who has passed through it.
        if let Some(via) = via.as_ref().filter(|via| via.is_blocked_by_name() && self.is_final(via, now)) {
            return Err(Denial::new(via.rule.name(), BY_A_BLOCKED_GRID));
        }
        if home.level == Level::Blocked {
            return Ok(Admission::unruled("undecided".to_owned()));
        }
        if self.lacks_consent(&home, now) {
            let rule = format!("levels.{}.consent", home.level);
            return Err(Denial { needs_consent: true, ..Denial::new(rule, NEEDS_CONSENT) });
        }

        // What the visitor wears has been in the hands of both grids.
        let last = via.as_ref().unwrap_or(&home);
        let level = home.level.min(last.level).max(Level::Untrusted);
        let terms = Some(self.terms(level)).filter(|_| crossing.way == Way::In);
        Ok(Admission {
            level,
            rule: home.rule.name(),
            vetting: self.vetting(&home, now).max(self.vetting(last, now)),
            limits: terms.map(|terms| terms.limits).unwrap_or_default(),
            arrivals_per_minute: terms.and_then(|terms| terms.arrivals_per_minute),
            would_refuse: None,
        })
    }

    pub(super) fn standing<'a>(&'a self, crossing: Crossing<'a>, now: SystemTime) -> Standing<'a> {
        let facts = Facts::new(crossing, crossing.grid.and_then(|url| self.grid_at(url)));
        let mut matching = self.rules.matching(&facts, now);
        if matching.is_empty() {
            matching = self.hearsay.matching(&facts, now);
        }
        // One list is no exception to another: among lists the nearest speaks.
        let steps = |rule: &Rule| if let Origin::List(chain) = &rule.origin { chain.len() } else { 0 };
        let stands = |rule: &&Rule| refinement(rule, &matching).is_none();
        let ranked = matching.iter().copied().filter(stands);
        let rule = ranked
            .min_by_key(|rule| (steps(rule), rule.level_at(crossing.way, now)))
            .unwrap_or(&self.default);
        let level = match rule.level_at(crossing.way, now).unwrap_or(Level::Blocked) {
            Level::Partner if !facts.named.is_some_and(|grid| grid.is_partner_for(crossing.way, now)) => {
                Level::Trusted
            }
            level => level,
        };
        Standing { facts, matching, rule, level }
    }

    /// The standing of the grid that a visitor is leaving, unless that is their home.
    pub(super) fn via_standing<'a>(
        &'a self,
        crossing: &Crossing<'a>,
        now: SystemTime,
    ) -> Option<Standing<'a>> {
        let via = crossing.via.filter(|via| crossing.way == Way::In && crossing.grid != Some(via))?;
        Some(self.standing(Crossing { grid: Some(via), ..*crossing }, now))
    }

    /// Whether a block stands whatever else is learned.
    fn is_final(&self, blocked: &Standing, now: SystemTime) -> bool {
        let Standing { facts, matching, .. } = blocked;
        if facts.crossing.complete {
            return true;
        }
        let may_be_resident = facts.crossing.way == Way::In && facts.crossing.avatar.is_none();
        let is_local = matches!(blocked.rule.origin, Origin::Grid(_) | Origin::Line(_));
        if facts.crossing.grid.is_none() && (may_be_resident || !is_local) {
            return false;
        }
        if !is_local {
            return !self.rules.awaits(facts, now, |_| true);
        }
        matching.iter().any(|block| {
            block.level_at(facts.crossing.way, now) == Some(Level::Blocked)
                && refinement(block, matching).is_none()
                && !self.rules.awaits(facts, now, |rule| rule.refines(block))
        })
    }

    fn lacks_consent(&self, home: &Standing, now: SystemTime) -> bool {
        let crossing = &home.facts.crossing;
        let asks = |level| self.terms(level).consent;
        let settled = || {
            crossing.avatar.is_some()
                && crossing.grid.is_some()
                && !self.rules.awaits(&home.facts, now, |rule| !rule.level_at(Way::In, now).is_some_and(asks))
        };
        crossing.way == Way::In && !crossing.consented && asks(home.level) && (crossing.complete || settled())
    }

    fn homecoming(&self, crossing: &Crossing, now: SystemTime) -> Admission {
        let left = self.standing(Crossing { grid: crossing.via, ..Crossing::new(Way::Out) }, now);
        Admission {
            level: left.level.max(Level::Untrusted),
            vetting: if crossing.via.is_some() { self.vetting(&left, now) } else { Mode::Restore },
            ..Admission::unruled("resident".to_owned())
        }
    }

    fn vetting(&self, standing: &Standing, now: SystemTime) -> Mode {
        if standing.level == Level::Blocked {
            return Mode::Restore;
        }
        let own = standing.facts.named.filter(|grid| grid.rule.is_live(now)).and_then(|grid| grid.vetting);
        // A list lets a grid in. Only `vouches_as` lets it also lower the vetting below a stranger's.
        let is_hearsay = matches!(&standing.rule.origin, Origin::List(chain)
            if chain.first().and_then(|partner| self.grid_named(partner)?.vouches_as).is_none());
        let strangers = self.default_level(standing.facts.crossing.way, now).max(Level::Untrusted);
        let floor = if is_hearsay { self.terms(strangers).vetting } else { Mode::Off };
        own.unwrap_or(self.terms(standing.level).vetting.max(floor))
    }

    /// The higher of a caller's two levels.
    fn caller_level(&self, grid: Option<&GridUrl>, address: IpAddr, now: SystemTime) -> Level {
        let level =
            |way| self.standing(Crossing { grid, addresses: &[address], ..Crossing::new(way) }, now).level;
        level(Way::In).max(level(Way::Out))
    }

    /// The terms for a call that belongs to no one trip: those of the lower way that is open.
    fn caller_terms(&self, grid: Option<&GridUrl>, address: IpAddr, now: SystemTime) -> Option<&Terms> {
        let addresses = &[address];
        let open = [Way::In, Way::Out].into_iter().filter_map(|way| {
            let standing = self.standing(Crossing { grid, addresses, ..Crossing::new(way) }, now);
            (!standing.bars_caller()).then_some(standing.level)
        });
        open.min().map(|level| self.terms(level))
    }
}

/// The rule among `matching` that sets `rule` aside.
pub(super) fn refinement<'a>(rule: &Rule, matching: &[&'a Rule]) -> Option<&'a Rule> {
    let same_author = |other: &Rule| !matches!(rule.origin, Origin::List(_)) || other.origin == rule.origin;
    matching.iter().copied().find(|other| other.refines(rule) && same_author(other))
}

impl Standing<'_> {
    fn is_blocked_by_name(&self) -> bool {
        self.level == Level::Blocked && self.rule.origin != Origin::Default
    }

    /// A closed default cannot bar a call that names no grid: it may come from one that is admitted.
    fn bars_caller(&self) -> bool {
        self.is_blocked_by_name() || (self.level == Level::Blocked && self.facts.crossing.grid.is_some())
    }
}

impl Admission {
    /// An admission that no rule gave.
    fn unruled(rule: String) -> Self {
        Self {
            level: Level::Untrusted,
            rule,
            vetting: Mode::Restore,
            limits: Limits::default(),
            arrivals_per_minute: None,
            would_refuse: None,
        }
    }
}

impl Denial {
    fn new(rule: String, message: impl Into<String>) -> Self {
        Self { rule, message: message.into(), needs_consent: false }
    }
}

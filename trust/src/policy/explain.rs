//! A decision, step by step, for the operator.

use std::time::SystemTime;

use gridward_wire::{GridUrl, text::printable};

use super::{
    Admission, Condition, Crossing, Denial, Policy, Rule, Way,
    condition::Test,
    decide::{Standing, refinement},
    rule::{Origin, readable},
};
use crate::Level;

/// Why a crossing is admitted or refused. It shows private notes, so it is not for travellers.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Explanation {
    /// What [`Policy::decide`] answers.
    pub verdict: Result<Admission, Denial>,
    /// One printable sentence for each thing that was weighed.
    pub steps: Vec<String>,
    /// When a followed list decided: the partner, then each grid that the one before vouched for.
    pub chain: Vec<String>,
    /// The entry of the policy file that decided, if one did.
    pub rule: Option<Rule>,
}

/// The rules that could change a verdict, but ask for a fact that was not given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Untried {
    /// The fact: one of [`Condition::KEYS`], with `viewer` for both kinds of pattern.
    pub key: &'static str,
    /// Each as a printable line.
    pub rules: Vec<String>,
}

impl Policy {
    /// Decides, and says how.
    pub fn explain(&self, crossing: &Crossing, now: SystemTime) -> Explanation {
        let verdict = self.decide(crossing, now);
        if crossing.way == Way::In && crossing.resident {
            let steps = vec!["Residents can always come home.".to_owned()];
            return Explanation { verdict, steps, chain: Vec::new(), rule: None };
        }
        let home = self.standing(*crossing, now);
        let mut steps = self.steps(&home, now);
        if let (Some(url), Some(via)) = (crossing.via, self.via_standing(crossing, now)) {
            steps.push(format!("The grid being left, {url}, is {} ({}).", via.level, via.rule.name()));
        }
        match &verdict {
            Err(denial) if denial.needs_consent() => {
                steps.push(format!("Visitors who are {} must give consent first.", home.level));
            }
            Ok(admission) if admission.would_refuse().is_some() => {
                steps.push("The policy is observe-only, so the refusal is only recorded.".to_owned());
            }
            _ => {}
        }
        let chain = if let Origin::List(chain) = &home.rule.origin { chain.clone() } else { Vec::new() };
        let denial = verdict.as_ref().map_or_else(Some, Admission::would_refuse);
        let via = self.via_standing(crossing, now).map(|via| via.rule);
        let rule =
            via.filter(|via| home.level != Level::Blocked && denial.is_some_and(|it| it.rule == via.name()));
        let rule =
            Some(rule.unwrap_or(home.rule)).filter(|rule| !matches!(rule.origin, Origin::List(_))).cloned();
        Explanation { verdict, steps: steps.iter().map(|step| printable(step)).collect(), chain, rule }
    }

    /// What [`Self::explain`] could not try: rules that would lower an admission, or lift a block.
    pub fn untried(&self, crossing: &Crossing, now: SystemTime) -> Vec<Untried> {
        let Standing { facts, level, rule: deciding, .. } = self.standing(*crossing, now);
        let matters = |rule: &&Rule| match rule.level_at(crossing.way, now) {
            Some(other) if level == Level::Blocked => {
                other > level && (rule.refines(deciding) || matches!(deciding.origin, Origin::List(_)))
            }
            other => other.is_some_and(|other| other < level),
        };
        // The gateway knows no user level of a visitor, and here all addresses are given at once.
        let never_holds = |test: &Condition| match test.0 {
            Test::UserLevel(_) => !crossing.resident,
            Test::Address(_) => !crossing.addresses.is_empty() && test.holds(&facts).is_none(),
            _ => false,
        };
        let mut untried = Vec::<Untried>::new();
        for rule in self.rules().iter().filter(matters).filter(|rule| rule.may_yet_match(&facts, now)) {
            if rule.conditions().iter().any(never_holds) {
                continue;
            }
            for test in rule.conditions().iter().filter(|test| test.holds(&facts).is_none()) {
                let (key, line) =
                    (test.key().trim_end_matches("_except"), format!("{rule}: {}", rule.levels_from(now)));
                match untried.iter_mut().find(|known| known.key == key) {
                    Some(known) => known.rules.push(line),
                    None => untried.push(Untried { key, rules: vec![line] }),
                }
            }
        }
        untried
    }

    /// A URL for each port of `host` that the policy names, and last one that stands for all other ports.
    pub fn ports_of(&self, host: &str) -> Vec<GridUrl> {
        const USUAL_PORT: u16 = 8002;
        let conditions = self.rules().iter().chain(self.hearsay.all()).flat_map(Rule::conditions);
        let ruled = conditions.filter_map(|test| if let Test::Url(url) = &test.0 { Some(url) } else { None });
        let named = self.grids.iter().flat_map(|grid| grid.urls()).chain(ruled);
        let mut urls = Vec::from_iter(named.filter(|url| url.host() == host).cloned());
        urls.sort_by_key(GridUrl::port);
        urls.dedup_by_key(|url| url.port());
        let other = (USUAL_PORT..=u16::MAX).find(|port| urls.iter().all(|url| url.port() != *port));
        urls.extend(other.and_then(|port| GridUrl::new(host, port, false).ok()));
        urls
    }

    fn steps(&self, standing: &Standing, now: SystemTime) -> Vec<String> {
        let way = standing.facts.crossing.way;
        let mut steps = Vec::new();
        if let (Some(url), Some(grid)) = (standing.facts.crossing.grid, standing.facts.named) {
            steps.push(format!("{url} is the grid {}.", grid.nickname()));
        }
        for rule in self.rules.matching(&standing.facts, SystemTime::UNIX_EPOCH) {
            let last = rule.timeline(way, SystemTime::UNIX_EPOCH).pop().and_then(|period| period.until);
            if let Some(expired) = last.filter(|end| *end <= now) {
                let said = describe(rule, way, SystemTime::UNIX_EPOCH);
                steps.push(format!("{said}: expired {}.", readable(expired)));
            }
        }
        for &rule in &standing.matching {
            let outcome = match refinement(rule, &standing.matching) {
                _ if std::ptr::eq(rule, standing.rule) => "this decides".to_owned(),
                Some(narrower) => format!("set aside by the narrower {}", narrower.name()),
                None if standing.level == Level::Blocked
                    && rule.level_at(way, now) != Some(Level::Blocked) =>
                {
                    format!("does not lift the block on {}", standing.rule)
                }
                None => format!("gives way to {}", standing.rule.name()),
            };
            steps.push(format!("{}: {outcome}.", describe(rule, way, now)));
        }
        match standing.rule.origin {
            Origin::Default => {
                steps.push(format!("No rule matches, so the default holds: {}.", standing.level))
            }
            Origin::List(_) => {}
            _ => steps.extend(
                self.hearsay
                    .matching(&standing.facts, now)
                    .iter()
                    .map(|rule| format!("{}: local rules win.", describe(rule, way, now))),
            ),
        }
        steps
    }
}

fn describe(rule: &Rule, way: Way, now: SystemTime) -> String {
    let level = rule.level_at(way, now).unwrap_or(Level::Blocked);
    let end = rule.timeline(way, now).first().and_then(|period| period.until);
    let is_told = now > SystemTime::UNIX_EPOCH && !matches!(rule.origin, Origin::List(_));
    let until = end.filter(|_| is_told).map(|end| format!(" until {}", readable(end))).unwrap_or_default();
    let attributes = rule.attributes().into_iter().filter(|(key, _)| ["note", "source"].contains(key));
    let remarks: String = attributes.map(|(key, value)| format!("; {key}: {value}")).collect();
    format!("{} says {level}{until} ({rule}{remarks})", rule.name())
}

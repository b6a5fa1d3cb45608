//! A decision, step by step, for the operator.

use std::time::SystemTime;

use gridward_wire::text::printable;

use super::{
    Admission, Crossing, Denial, Policy, Rule, Way,
    decide::{Standing, refinement},
    rule::{Origin, moment_text},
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
}

impl Policy {
    /// Decides, and says how.
    pub fn explain(&self, crossing: &Crossing, now: SystemTime) -> Explanation {
        let verdict = self.decide(crossing, now);
        if crossing.way == Way::In && crossing.resident {
            let steps = vec!["Residents can always come home.".to_owned()];
            return Explanation { verdict, steps, chain: Vec::new() };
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
        Explanation { verdict, steps: steps.iter().map(|step| printable(step)).collect(), chain }
    }

    fn steps(&self, standing: &Standing, now: SystemTime) -> Vec<String> {
        let way = standing.facts.crossing.way;
        let mut steps = Vec::new();
        if let (Some(url), Some(grid)) = (standing.facts.crossing.grid, standing.facts.named) {
            steps.push(format!("{url} is the grid {}.", grid.nickname()));
        }
        for rule in self.rules.matching(&standing.facts, SystemTime::UNIX_EPOCH) {
            if let Some(expired) = rule.expires.filter(|_| !rule.is_live(now)) {
                steps.push(format!("{}: expired {}.", describe(rule, way), moment_text(expired)));
            }
        }
        for &rule in &standing.matching {
            let outcome = match refinement(rule, &standing.matching) {
                _ if std::ptr::eq(rule, standing.rule) => "this decides".to_owned(),
                Some(narrower) => format!("set aside by the narrower {}", narrower.name()),
                None if standing.level == Level::Blocked && rule.level(way) != Some(Level::Blocked) => {
                    format!("does not lift the block on {}", standing.rule)
                }
                None => format!("gives way to {}", standing.rule.name()),
            };
            steps.push(format!("{}: {outcome}.", describe(rule, way)));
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
                    .map(|rule| format!("{}: local rules win.", describe(rule, way))),
            ),
        }
        steps
    }
}

fn describe(rule: &Rule, way: Way) -> String {
    let level = rule.level(way).unwrap_or(Level::Blocked);
    let attributes = rule.attributes().into_iter().filter(|(key, _)| ["note", "source"].contains(key));
    let remarks: String = attributes.map(|(key, value)| format!("; {key}: {value}")).collect();
    format!("{} says {level} ({rule}{remarks})", rule.name())
}

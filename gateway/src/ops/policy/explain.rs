//! Asks the policy about one crossing.

use std::{net::IpAddr, time::SystemTime};

use anyhow::{Context, Result};
use gridward_datadir::policy_file::Loaded;
use gridward_trust::{
    Level, Limits, Mode,
    policy::{Condition, Crossing, Policy, Rule, Untried, Way},
};
use gridward_wire::{Address, GridUrl};
use serde::Serialize;

use crate::ops::{
    Operator,
    people::{Client, Person},
    replay,
};

/// For each fact that is missing. A ban list has thousands.
const MAX_UNTRIED_NAMED: usize = 3;

#[derive(Default)]
pub(crate) struct Question {
    /// A resident going to `grid`, and not a visitor from it.
    pub(crate) is_leaving: bool,
    /// A URL or a nickname, like `via`; or a host, which stands for every port.
    pub(crate) grid: String,
    pub(crate) via: Option<String>,
    /// As [`Operator::find_person`] takes it.
    pub(crate) avatar: Option<String>,
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) viewer: Option<String>,
    pub(crate) mac: Option<String>,
    pub(crate) id0: Option<String>,
    pub(crate) region: Option<String>,
    pub(crate) user_level: Option<i32>,
    /// `None` takes it as given, and says so where it matters.
    pub(crate) consented: Option<bool>,
}

#[derive(Serialize)]
pub(crate) struct Answer {
    #[serde(skip)]
    pub(crate) headline: String,
    pub(crate) admitted: bool,
    level: Level,
    rule: String,
    /// The rule itself, if it is in the policy file.
    #[serde(skip)]
    pub(crate) entry: Option<Rule>,
    vetting: Option<Mode>,
    message: Option<String>,
    would_refuse: bool,
    /// The facts that were not given, and could change the answer.
    pub(crate) untried: Vec<&'static str>,
    pub(crate) steps: Vec<String>,
    chain: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Operator {
    /// Facts that are not given are taken from the avatar's last arrival.
    pub(crate) async fn explain(&self, question: Question) -> Result<Answer> {
        let person = match &question.avatar {
            Some(who) => Some(self.find_person(who).await?),
            None => None,
        };
        let dir = self.dir.clone();
        self.on_policy(move |_, now| question.answer(person.as_ref(), &super::load(&dir, now)?, now)).await
    }
}

impl Question {
    fn answer(&self, person: Option<&Person>, loaded: &Loaded, now: SystemTime) -> Result<Answer> {
        let (Loaded { policy, warnings }, is_leaving) = (loaded, self.is_leaving);
        let (grids, region) = places(policy, &self.grid)?;
        let vias = self.via.as_deref().map(|via| places(policy, via)).transpose()?.unwrap_or_default().0;
        let last = person.filter(|_| !is_leaving).map(|person| person.client.clone()).unwrap_or_default();
        let last_address = Vec::from_iter(last.address.iter().filter_map(|address| address.parse().ok()));
        let known = Crossing {
            way: if is_leaving { Way::Out } else { Way::In },
            grid: None,
            via: None,
            avatar: person.map(|person| person.avatar),
            addresses: if self.addresses.is_empty() { &last_address } else { &self.addresses },
            viewer: self.viewer.as_deref().or(last.viewer.as_deref()),
            mac: self.mac.as_deref().or(last.mac.as_deref()),
            id0: self.id0.as_deref().or(last.id0.as_deref()),
            region: self.region.as_deref().or(region.as_deref().filter(|_| is_leaving)),
            user_level: is_leaving.then_some(self.user_level.unwrap_or(0)),
            resident: is_leaving,
            consented: self.consented.unwrap_or(true),
            complete: true,
        };
        // Where a host's ports differ, the answer is that for the lowest.
        let level = |crossing: &Crossing| replay::level(policy, *crossing, now);
        let at = |grid| {
            let direct = Crossing { grid: Some(grid), ..known };
            vias.iter().map(|via| Crossing { via: Some(via), ..direct }).min_by_key(level).unwrap_or(direct)
        };
        let ports = Vec::from_iter(grids.iter().map(at));
        let crossing =
            *ports.iter().min_by_key(|crossing| level(crossing)).context("that host has no port")?;
        let mut explanation = policy.explain(&crossing, now);
        let (mut steps, mut untried) = (Vec::from_iter(self.taken_from(&last)), Vec::new());
        steps.append(&mut explanation.steps);

        let differs = ports.iter().any(|other| level(other) != level(&crossing));
        let name = match crossing.grid {
            Some(grid) if !differs && is_host(policy, &self.grid) => grid.host().to_owned(),
            grid => grid.map(GridUrl::to_string).unwrap_or_default(),
        };
        if differs {
            let each = ports.iter().enumerate().map(|(place, other)| {
                let port = other
                    .grid
                    .filter(|_| place + 1 < ports.len())
                    .map(|grid| format!("port {}", grid.port()));
                format!("{} is {}", port.unwrap_or("any other port".to_owned()), level(other))
            });
            steps.push(format!("No port was given, and it matters: {}.", Vec::from_iter(each).join(", ")));
            untried.push("port");
        }
        // The record has the client's address, but not the calling host's.
        let addresses = if explanation.verdict.is_ok() { &self.addresses[..] } else { crossing.addresses };
        let user_level = self.user_level.filter(|_| is_leaving);
        let lowest = ports.iter().filter(|other| level(other) == level(&crossing));
        let missing =
            lowest.flat_map(|port| policy.untried(&Crossing { addresses, user_level, ..*port }, now));
        for Untried { key, rules } in missing.filter(|_| !policy.observe_only()) {
            if untried.contains(&key) {
                continue;
            }
            let more = (rules.len() > MAX_UNTRIED_NAMED)
                .then(|| format!("and {} more", rules.len() - MAX_UNTRIED_NAMED));
            let named = Vec::from_iter(rules.into_iter().take(MAX_UNTRIED_NAMED).chain(more)).join("; ");
            steps.push(format!("Not tried, since the {key} is not known: {named}."));
            untried.push(key);
        }
        if self.consented.is_none()
            && policy
                .decide(&Crossing { consented: false, ..crossing }, now)
                .is_err_and(|it| it.needs_consent())
        {
            steps.push("A first-time visitor is refused until they agree to this grid's terms.".to_owned());
            untried.push("consent");
        }

        let trip = if is_leaving { format!("A trip to {name}") } else { format!("A visitor from {name}") };
        let (headline, level, rule, vetting, denial) = match &explanation.verdict {
            Ok(admission) => {
                if admission.limits() != Limits::default() || admission.arrivals_per_minute().is_some() {
                    steps.push(format!("The limits of {} grids apply too.", admission.level()));
                    untried.push("limits");
                }
                let (level, vetting) = (admission.level(), admission.vetting());
                let headline = match untried.is_empty() {
                    true => format!("{trip} is admitted as {level} (vetting: {vetting})."),
                    false => format!(
                        "{trip} may be admitted as {level} (vetting: {vetting}). It depends on: {}.",
                        untried.join(", ")
                    ),
                };
                (headline, level, admission.rule(), Some(vetting), admission.would_refuse())
            }
            Err(denial) => {
                let headline = format!("{trip} is refused, and told: {}", denial.message());
                (headline, Level::Blocked, denial.rule(), None, Some(denial))
            }
        };
        let admitted = explanation.verdict.is_ok();
        Ok(Answer {
            headline,
            admitted,
            level,
            rule: rule.to_owned(),
            entry: explanation.rule,
            vetting,
            message: denial.map(|denial| denial.message().to_owned()),
            would_refuse: admitted && denial.is_some(),
            untried,
            steps,
            chain: explanation.chain,
            warnings: warnings.clone(),
        })
    }

    /// The step that says which facts come from the record.
    fn taken_from(&self, last: &Client) -> Option<String> {
        let facts = [
            ("address", &last.address, self.addresses.is_empty()),
            ("viewer", &last.viewer, self.viewer.is_none()),
            ("mac", &last.mac, self.mac.is_none()),
            ("id0", &last.id0, self.id0.is_none()),
        ];
        let taken = facts.into_iter().filter_map(|(key, value, is_missing)| {
            Some(format!("{key} {}", gridward_wire::text::printable(value.as_ref().filter(|_| is_missing)?)))
        });
        let taken = Vec::from_iter(taken);
        (!taken.is_empty()).then(|| format!("From the avatar's last arrival: {}.", taken.join(", ")))
    }
}

/// As [`place`], but a host gives a URL for each port that the policy could tell apart.
fn places(policy: &Policy, text: &str) -> Result<(Vec<GridUrl>, Option<String>)> {
    if is_host(policy, text) {
        return Ok((policy.ports_of(GridUrl::new(text.trim_end_matches('/'), 80, false)?.host()), None));
    }
    place(policy, text).map(|(grid, region)| (vec![grid], region))
}

fn is_host(policy: &Policy, text: &str) -> bool {
    policy.grid_named(text).is_none()
        && text.contains('.')
        && !text.starts_with('*')
        && Condition::parse("host", text.trim_end_matches('/')).is_ok()
}

/// The grid, and the region if a whole Hypergrid address was given.
pub(crate) fn place(policy: &Policy, text: &str) -> Result<(GridUrl, Option<String>)> {
    if let Some(grid) = policy.grid_named(text) {
        return Ok((grid.url().clone(), None));
    }
    anyhow::ensure!(text.contains(['.', ':']), "no grid is called {text:?}: give its URL");
    if let Ok(url) = text.parse() {
        return Ok((url, None));
    }
    let address: Address = text.parse()?;
    Ok((address.grid, address.region))
}

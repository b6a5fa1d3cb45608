//! Asks the policy about one crossing.

use std::{net::IpAddr, time::SystemTime};

use anyhow::Result;
use gridward_trust::{
    Level, Mode,
    policy::{Crossing, Policy, Way},
};
use gridward_wire::{Address, GridUrl};
use serde::Serialize;
use uuid::Uuid;

use crate::datadir::policy_file::Loaded;

#[derive(Default)]
pub(crate) struct Question {
    /// A resident going to `grid`, and not a visitor from it.
    pub(crate) is_leaving: bool,
    /// A URL or a nickname, like `via`.
    pub(crate) grid: String,
    pub(crate) via: Option<String>,
    pub(crate) avatar: Option<Uuid>,
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) viewer: Option<String>,
    pub(crate) mac: Option<String>,
    pub(crate) id0: Option<String>,
    pub(crate) region: Option<String>,
    pub(crate) user_level: i32,
    pub(crate) consented: bool,
}

#[derive(Serialize)]
pub(crate) struct Answer {
    #[serde(skip)]
    pub(crate) headline: String,
    pub(crate) admitted: bool,
    level: Level,
    rule: String,
    vetting: Option<Mode>,
    message: Option<String>,
    would_refuse: bool,
    pub(crate) steps: Vec<String>,
    chain: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Question {
    pub(crate) fn answer(&self, Loaded { policy, warnings }: &Loaded, now: SystemTime) -> Result<Answer> {
        let ((grid, region), is_leaving) = (place(policy, &self.grid)?, self.is_leaving);
        let via = self.via.as_deref().map(|via| place(policy, via)).transpose()?;
        let crossing = Crossing {
            way: if is_leaving { Way::Out } else { Way::In },
            grid: Some(&grid),
            via: via.as_ref().map(|(via, _)| via),
            avatar: self.avatar,
            addresses: &self.addresses,
            viewer: self.viewer.as_deref(),
            mac: self.mac.as_deref(),
            id0: self.id0.as_deref(),
            region: self.region.as_deref().or(region.as_deref().filter(|_| is_leaving)),
            user_level: is_leaving.then_some(self.user_level),
            resident: is_leaving,
            consented: self.consented,
            complete: true,
        };
        let explanation = policy.explain(&crossing, now);
        let trip = if is_leaving { format!("A trip to {grid}") } else { format!("A visitor from {grid}") };
        let (headline, level, rule, vetting, denial) = match &explanation.verdict {
            Ok(admission) => {
                let (level, vetting) = (admission.level(), admission.vetting());
                let headline = format!("{trip} is admitted as {level} (vetting: {vetting}).");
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
            vetting,
            message: denial.map(|denial| denial.message().to_owned()),
            would_refuse: admitted && denial.is_some(),
            steps: explanation.steps,
            chain: explanation.chain,
            warnings: warnings.clone(),
        })
    }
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

//! `trust explain`.

use std::{net::IpAddr, process::ExitCode, time::SystemTime};

use anyhow::Result;
use gridward_trust::policy::{Crossing, Policy, Way};
use gridward_wire::{Address, GridUrl};
use serde_json::json;
use uuid::Uuid;

use super::Report;
use crate::policy_file::Loaded;

#[derive(Default, clap::Args)]
#[command(group = clap::ArgGroup::new("way").required(true))]
pub(crate) struct Explain {
    /// A visitor's home grid: a URL or a nickname
    #[arg(long, group = "way", value_name = "GRID")]
    pub(crate) from: Option<String>,
    /// A resident's destination: a URL or a nickname
    #[arg(long, group = "way", value_name = "GRID")]
    pub(crate) to: Option<String>,
    /// The grid that the visitor is leaving, if it is not their home
    #[arg(long, value_name = "GRID", conflicts_with = "to")]
    pub(crate) via: Option<String>,
    /// The traveller's id
    #[arg(long, value_name = "UUID")]
    pub(crate) avatar: Option<Uuid>,
    /// The client's or the calling host's address; may be repeated
    #[arg(long, value_name = "IP")]
    pub(crate) address: Vec<IpAddr>,
    /// The viewer's name and version
    #[arg(long)]
    pub(crate) viewer: Option<String>,
    /// The digest of the client's network card
    #[arg(long)]
    pub(crate) mac: Option<String>,
    /// The digest of the client's disk
    #[arg(long)]
    pub(crate) id0: Option<String>,
    /// The target region
    #[arg(long)]
    pub(crate) region: Option<String>,
    /// The resident's user level
    #[arg(long, default_value_t = 0, allow_negative_numbers = true, conflicts_with = "from")]
    pub(crate) user_level: i32,
    /// The visitor has given consent
    #[arg(long, conflicts_with = "to")]
    pub(crate) consented: bool,
}

impl Explain {
    pub(crate) fn run(&self, Loaded { policy, warnings }: &Loaded, now: SystemTime) -> Result<Report> {
        let way = if self.from.is_some() { Way::In } else { Way::Out };
        let (grid, region) = place(policy, self.from.as_deref().or(self.to.as_deref()).unwrap_or_default())?;
        let via = self.via.as_deref().map(|via| place(policy, via)).transpose()?;
        let is_leaving = way == Way::Out;
        let crossing = Crossing {
            grid: Some(&grid),
            via: via.as_ref().map(|(via, _)| via),
            avatar: self.avatar,
            addresses: &self.address,
            viewer: self.viewer.as_deref(),
            mac: self.mac.as_deref(),
            id0: self.id0.as_deref(),
            region: self.region.as_deref().or(region.as_deref().filter(|_| is_leaving)),
            user_level: is_leaving.then_some(self.user_level),
            resident: is_leaving,
            consented: self.consented,
            complete: true,
            ..Crossing::new(way)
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
                (headline, gridward_trust::Level::Blocked, denial.rule(), None, Some(denial))
            }
        };
        let admitted = explanation.verdict.is_ok();
        let json = json!({
            "admitted": admitted,
            "level": level,
            "rule": rule,
            "vetting": vetting,
            "message": denial.map(|denial| denial.message()),
            "would_refuse": admitted && denial.is_some(),
            "steps": explanation.steps,
            "chain": explanation.chain,
            "warnings": warnings,
        });
        let steps = explanation.steps.iter().map(|step| format!("  {step}"));
        let notes = warnings.iter().map(|warning| format!("note: {warning}"));
        let status = if admitted { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        Ok(Report { status, ..Report::new([headline].into_iter().chain(steps).chain(notes), json) })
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

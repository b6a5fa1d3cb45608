//! The options that choose trips.

use std::{path::Path, time::SystemTime};

use gridward_trust::{
    audit::{Direction, Outcome, Timestamp},
    vetting,
};
use gridward_wire::GridUrl;
use uuid::Uuid;

use crate::{datadir::policy_file::PolicyFile, ops::search, store::TripFilter};

#[derive(clap::Args)]
#[command(next_help_heading = "Which trips")]
pub(super) struct Filter {
    /// An avatar's id, or part of a name
    #[arg(long, value_name = "ID|NAME")]
    avatar: Option<String>,
    /// A grid that was left or entered, or is the traveller's home
    #[arg(long, value_name = "NICKNAME|HOST:PORT")]
    grid: Option<String>,
    /// Begun at or after: 2026-03-01, 2026-03-01T14:30:00Z, or a span ago such as 30m, 12h or 7d
    #[arg(long, value_name = "TIME", value_parser = search::moment)]
    since: Option<Timestamp>,
    /// Begun before
    #[arg(long, value_name = "TIME", value_parser = search::moment)]
    until: Option<Timestamp>,
    /// What vetting found
    #[arg(long)]
    verdict: Option<Verdict>,
    /// open, arrived, left, refused, failed or returned
    #[arg(long)]
    outcome: Option<Outcome>,
    /// arrival, homecoming or departure
    #[arg(long)]
    direction: Option<Direction>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Verdict {
    Clean,
    Suspicious,
    #[value(alias = "no baseline")]
    NoBaseline,
}

impl Filter {
    pub(super) fn resolve(self, dir: &Path) -> anyhow::Result<TripFilter> {
        let Self { avatar, grid, since, until, verdict, outcome, direction } = self;
        let grid = grid.map(|text| find_grid(text.trim(), dir)).transpose()?;
        let who = avatar.as_deref().map(str::trim);
        let avatar = who.and_then(|who| Uuid::try_parse(who).ok());
        let name = who.filter(|_| avatar.is_none()).map(str::to_owned);
        let verdict = verdict.map(|verdict| match verdict {
            Verdict::Clean => vetting::Verdict::Clean.to_string(),
            Verdict::Suspicious => vetting::Verdict::Suspicious.to_string(),
            Verdict::NoBaseline => vetting::Verdict::NoBaseline.to_string(),
        });
        Ok(TripFilter { avatar, name, grid, since, until, verdict, outcome, direction })
    }
}

fn find_grid(text: &str, dir: &Path) -> anyhow::Result<GridUrl> {
    if !text.contains(':')
        && let Some(grid) = PolicyFile::in_dir(dir).load(SystemTime::now())?.policy.grid_named(text)
    {
        return Ok(grid.url().clone());
    }
    Ok(text.parse()?)
}

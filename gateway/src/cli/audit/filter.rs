//! The options that choose trips.

use gridward_store::TripFilter;
use gridward_trust::{
    audit::{Direction, Outcome, Timestamp},
    vetting,
};

use crate::ops::{Operator, search, trips::Query};

#[derive(clap::Args)]
#[command(next_help_heading = "Which trips")]
pub(super) struct Filter {
    /// Part of a name, or an avatar's or a trip's id, or its first four or more digits
    #[arg(long, value_name = "ID|NAME")]
    avatar: Option<String>,
    /// A grid that was left, entered or passed through, or is the traveller's home
    #[arg(long, value_name = "NICKNAME|HOST:PORT")]
    grid: Option<String>,
    /// Begun at or after: 2026-03-01, "2026-03-01 14:30" (UTC), or a span ago such as 30m, 12h or 7d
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
    pub(super) async fn resolve(self, operator: &Operator) -> anyhow::Result<TripFilter> {
        let Self { avatar: who, grid, since, until, verdict, outcome, direction } = self;
        let verdict = verdict.map(|verdict| match verdict {
            Verdict::Clean => vetting::Verdict::Clean.to_string(),
            Verdict::Suspicious => vetting::Verdict::Suspicious.to_string(),
            Verdict::NoBaseline => vetting::Verdict::NoBaseline.to_string(),
        });
        operator.trip_filter(Query { who, grid, since, until, verdict, outcome, direction }).await
    }
}

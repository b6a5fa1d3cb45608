//! The options that choose trips.

use std::time::{Duration, SystemTime};

use gridward_trust::audit::{Direction, Outcome, Timestamp};
use gridward_wire::{GridUrl, Malformed};
use uuid::Uuid;

use crate::store::TripFilter;

const UNITS: [(char, Duration); 3] =
    [('m', Duration::from_mins(1)), ('h', Duration::from_hours(1)), ('d', Duration::from_hours(24))];

#[derive(clap::Args)]
#[command(next_help_heading = "Which trips")]
pub(super) struct Filter {
    /// An avatar's id, or part of a name
    #[arg(long, value_name = "ID|NAME")]
    avatar: Option<String>,
    /// A grid that was left or entered, or is the traveller's home
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) grid: Option<GridUrl>,
    /// Begun at or after: 2026-03-01, 2026-03-01T14:30:00Z, or a span ago such as 30m, 12h or 7d
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Begun before
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// What vetting found
    #[arg(long)]
    verdict: Option<Verdict>,
    /// open, arrived, refused, failed or returned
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

impl From<Filter> for TripFilter {
    fn from(Filter { avatar, grid, since, until, verdict, outcome, direction }: Filter) -> Self {
        use gridward_trust::vetting::Verdict::{Clean, NoBaseline, Suspicious};
        let who = avatar.as_deref().map(str::trim);
        let avatar = who.and_then(|who| Uuid::try_parse(who).ok());
        let name = who.filter(|_| avatar.is_none()).map(str::to_owned);
        let verdict = verdict.map(|verdict| match verdict {
            Verdict::Clean => Clean.to_string(),
            Verdict::Suspicious => Suspicious.to_string(),
            Verdict::NoBaseline => NoBaseline.to_string(),
        });
        Self { avatar, name, grid, since, until, verdict, outcome, direction }
    }
}

fn time(text: &str) -> Result<Timestamp, Malformed> {
    let ago =
        UNITS.iter().find_map(|&(suffix, unit)| unit.checked_mul(text.strip_suffix(suffix)?.parse().ok()?));
    ago.map_or_else(|| text.parse(), |ago| Ok(Timestamp::from(SystemTime::now()).minus(ago)))
}

//! `audit list`.

use std::{fmt::Display, io::Write, path::Path};

use anstyle::{AnsiColor, Style};
use gridward_store::Cursor;
use gridward_trust::{
    audit::{Outcome, Trip},
    policy::Policy,
};
use gridward_wire::{GridUrl, text::printable};

use super::{filter::Filter, print_json};
use crate::ops::{Operator, trips::sources};

const HEADINGS: [&str; 8] =
    ["TRIP", "BEGAN (UTC)", "TRAVELLER", "DIRECTION", "OTHER GRID", "OUTCOME", "VERDICT", "REASON"];
/// One long name must not push every row's outcome off the screen. `audit show` cuts nothing.
const MAX_CELL_CHARS: usize = 60;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Trips on one page
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
    /// Go on from the mark that ended the page before
    #[arg(long, value_name = "MARK")]
    after: Option<Cursor>,
    #[command(flatten)]
    filter: Filter,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<()> {
    let operator = Operator::at_command_line(dir);
    let filter = args.filter.resolve(&operator).await?;
    // Said back, because a host without a port is taken as port 80.
    let with_grid = filter.grid.first().map(|grid| format!(" with {}", grid.authority()));
    let found = operator.find_trips(filter, args.after, args.limit.into()).await?;
    if json {
        return print_json(&found);
    }
    let (page, policy) = (&found.page, operator.policy_at_hand());
    let mut out = anstream::stdout().lock();
    if page.trips.is_empty() {
        return Ok(writeln!(out, "No trips{} were found.", with_grid.unwrap_or_default())?);
    }
    let styles = std::iter::once(Style::new().bold()).chain(page.trips.iter().map(style));
    for (line, style) in
        crate::cli::table(HEADINGS, page.trips.iter().map(|trip| cells(policy.as_deref(), trip)))
            .iter()
            .zip(styles)
    {
        writeln!(out, "{style}{line}{style:#}")?;
    }
    let more = page.next.map(|next| format!(" There are more: add --after {next}"));
    Ok(writeln!(out, "\n{}.{}", found.count(), more.unwrap_or_default())?)
}

fn cells(policy: Option<&Policy>, trip: &Trip) -> [String; 8] {
    let grids = Vec::from_iter(sources(policy, trip).iter().map(GridUrl::authority));
    [
        format!("{:08x}", trip.id.as_fields().0),
        format!("{:.19}", trip.began).replace('T', " "),
        cell(trip.name.clone().or(trip.avatar.map(String::from))),
        cell(trip.direction),
        cell((!grids.is_empty()).then(|| grids.join(", "))),
        trip.outcome.to_string(),
        cell(trip.verdict.as_ref()),
        trip.reason.as_ref().map(|reason| cell(Some(reason))).unwrap_or_default(),
    ]
}

pub(super) fn cell(value: Option<impl Display>) -> String {
    let mut text = value.map_or_else(|| "-".into(), |value| printable(&value.to_string()));
    if let Some((end, _)) = text.char_indices().nth(MAX_CELL_CHARS) {
        text.replace_range(end.., "…");
    }
    text
}

fn style(trip: &Trip) -> Style {
    match trip.outcome {
        _ if trip.verdict.as_deref() == Some("suspicious") => AnsiColor::Red.on_default(),
        Outcome::Open | Outcome::Arrived | Outcome::Left => Style::new(),
        _ => AnsiColor::Yellow.on_default(),
    }
}

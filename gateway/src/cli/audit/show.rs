//! `audit show`.

use std::io::{self, Write};

use anyhow::{Context, bail};
use gridward_store::{Event, FormerHold, Held, Store, Story};
use gridward_trust::{
    audit::{Kind, Trip, export::json_line},
    vetting::Report,
};
use gridward_wire::text::printable;
use serde::Deserialize;
use uuid::Uuid;

use super::{print_json, quarantine::WHAT_NEXT};
use crate::{
    cli::vet::print_report,
    ops::{story, trips::ids_starting},
};

/// Where the timeline's third column starts.
const INDENT: usize = 30;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The trip's id, or its first few digits
    trip: String,
}

pub(super) async fn run(args: Args, store: &Store, json: bool) -> anyhow::Result<()> {
    let id = find(store, args.trip.trim()).await?;
    let story = store.story(id).await?.context("that trip has just been removed")?;
    if json {
        return print_json(&story);
    }
    let mut out = anstream::stdout().lock();
    print_summary(&mut out, &story.trip)?;
    if !story.trip.visited.is_empty() && story.trip.verdict.as_deref() == Some("suspicious") {
        writeln!(out, "Any of the grids visited could have made the change.")?;
    }
    writeln!(out, "\nTimeline")?;
    for event in &story.records {
        print_event(&mut out, &story, event)?;
    }
    if story.truncated {
        writeln!(out, "  There is more: `gridward audit export --log` has all of it.")?;
    }
    let former = Vec::from_iter(story.former_holds());
    if !story.held.is_empty() || !former.is_empty() {
        writeln!(out, "\nQuarantine")?;
    }
    story.held.iter().try_for_each(|held| print_held(&mut out, held))?;
    for (at, FormerHold { fate, number, name, reason, .. }) in former {
        let (name, reason) = (printable(&name), printable(&reason));
        writeln!(out, "{number:6}  '{name}' ({}; deleted {at}): {reason}", fate.words())?;
    }
    if !story.held.is_empty() {
        writeln!(out, "\n{WHAT_NEXT}")?;
    }
    Ok(())
}

async fn find(store: &Store, start: &str) -> anyhow::Result<Uuid> {
    let shown = printable(start);
    let Some([low, high]) = ids_starting(start) else {
        bail!("'{shown}' is not a trip's id; `gridward audit list` gives them");
    };
    match store.trips_between(low, high).await?.as_slice() {
        [id] => Ok(*id),
        [] => bail!("there is no trip {shown}"),
        _ => bail!("more than one trip starts with '{shown}'; `gridward audit list --json` gives whole ids"),
    }
}

fn print_summary(out: &mut impl Write, trip: &Trip) -> io::Result<()> {
    for (label, value) in [
        ("Trip", Some(trip.id.to_string())),
        ("Began", Some(trip.began.to_string())),
        ("Traveller", trip.name.clone()),
        ("Avatar", trip.avatar.map(String::from)),
        ("Home", trip.home.clone()),
        ("Direction", trip.direction.map(|direction| direction.to_string())),
        ("From", trip.from.clone()),
        ("Visited", (!trip.visited.is_empty()).then(|| trip.visited.join(", "))),
        ("To", trip.to.clone()),
        ("Region", trip.region.clone()),
        ("Rule", trip.rule.clone()),
        ("Outcome", Some(trip.outcome.to_string())),
        ("Verdict", trip.verdict.clone()),
        ("Reason", trip.reason.clone()),
    ] {
        if let Some(value) = value {
            writeln!(out, "{label:10} {}", printable(&value))?;
        }
    }
    Ok(())
}

fn print_event(
    out: &mut impl Write,
    story: &Story,
    event @ Event { at, entry, .. }: &Event,
) -> io::Result<()> {
    let seconds = (at.millis() - story.trip.began.millis()) as f64 / 1000.0;
    let outcome = entry.outcome.filter(|_| entry.kind == Kind::End).map(|outcome| outcome.to_string());
    let rule = entry.rule.as_ref().map(|rule| format!("rule: {rule}"));
    let verdict = story::second_check(story, event).or(entry.verdict.clone());
    let said = [&outcome, &verdict, &entry.reason.clone().or(entry.code.clone()), &rule];
    let said: Vec<_> = said.into_iter().flatten().map(|text| printable(text)).collect();
    let kind = entry.kind.to_string().replace('_', " ");
    writeln!(out, "{}", format!("{seconds:+10.3} s  {kind:16}{}", said.join("; ")).trim_end())?;

    match Report::deserialize(&entry.detail) {
        Ok(report) if report.findings.is_empty() => Ok(()),
        Ok(report) => {
            writeln!(out)?;
            print_report(out, &report, true)?;
            writeln!(out)
        }
        Err(_) if entry.detail.is_null() => Ok(()),
        Err(_) => writeln!(out, "{:INDENT$}{}", "", printable(&json_line(&entry.detail))),
    }
}

fn print_held(out: &mut impl Write, held: &Held) -> io::Result<()> {
    let released = held.released.map(|at| format!(" (released {at})")).unwrap_or_default();
    writeln!(out, "{:6}  '{}'{released}: {}", held.number, printable(&held.name), printable(&held.reason))
}

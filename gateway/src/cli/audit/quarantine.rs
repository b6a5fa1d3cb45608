//! `audit quarantine` and `audit dismiss`.

use std::{io::Write, path::Path};

use gridward_store::Waiting;
use gridward_wire::text::{count, printable};
use serde_json::json;

use super::{list::cell, print_json};
use crate::ops::Operator;

const HEADINGS: [&str; 6] = ["NUMBER", "HELD (UTC)", "OBJECT", "OWNER", "TRIP", "REASON"];
pub(super) const WHAT_NEXT: &str = "See one with `gridward audit export --held NUMBER`. \
    Then `gridward audit release NUMBER`, or `gridward audit dismiss NUMBER`.";

pub(super) async fn list(before: Option<i64>, dir: &Path, json: bool) -> anyhow::Result<()> {
    let listed = Operator::at_command_line(dir).quarantine(before).await?;
    if json {
        return print_json(&listed);
    }
    let mut out = anstream::stdout().lock();
    if listed.total == 0 {
        return Ok(writeln!(out, "Nothing waits in quarantine.")?);
    }
    for line in crate::cli::table(HEADINGS, listed.waiting.iter().map(cells)) {
        writeln!(out, "{line}")?;
    }
    let more = listed.next.map(|next| format!(" There are more: add --before {next}"));
    Ok(writeln!(
        out,
        "\n{} in quarantine.{}\n{WHAT_NEXT}",
        count(listed.total, "object"),
        more.unwrap_or_default()
    )?)
}

pub(super) async fn dismiss(number: i64, dir: &Path, json: bool) -> anyhow::Result<()> {
    let held = Operator::at_command_line(dir).dismiss(number).await?;
    if json {
        return print_json(&json!({ "dismissed": held }));
    }
    Ok(writeln!(anstream::stdout(), "Dismissed '{}'. The gateway's copy is deleted.", printable(&held.name))?)
}

fn cells(Waiting { held, trip }: &Waiting) -> [String; 6] {
    [
        held.number.to_string(),
        format!("{:.19}", held.held).replace('T', " "),
        cell(Some(&held.name)),
        cell(trip.as_ref().and_then(|trip| trip.name.clone()).or(Some(held.avatar.into()))),
        cell(trip.as_ref().map(|trip| format!("{:08x}", trip.id.as_fields().0))),
        cell(Some(&held.reason)),
    ]
}

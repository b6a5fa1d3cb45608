//! The pieces that pages share. Text from other grids goes through [`said`].

use std::{fmt::Display, time::SystemTime};

use gridward_trust::{
    Level,
    audit::{Direction, Outcome, Timestamp, Trip},
    policy::Policy,
};
use gridward_wire::{GridUrl, text::printable};
use maud::{Markup, html};

use crate::ops::trips::sources;

/// The most lines of one list that a page shows.
const MAX_LINES: usize = 40;

/// Someone else's words: escaped, bounded, and unable to turn the text around them.
pub(super) fn said(text: &str) -> Markup {
    html! { bdi { (printable(text)) } }
}

/// A command's message, which may have several lines and start in lower case.
pub(super) fn sentences(text: &str) -> Markup {
    html! { @for line in text.lines() { p.sentence { (quoted(line)) } } }
}

/// One line of a command's, with what it puts in backticks set as code.
pub(super) fn quoted(line: &str) -> Markup {
    let line = printable(line);
    let is_paired = line.matches('`').count().is_multiple_of(2);
    let parts = line.split(|c| is_paired && c == '`').zip([false, true].into_iter().cycle());
    html! { @for (part, is_code) in parts { @if is_code { code { (part) } } @else { (part) } } }
}

pub(super) fn heading(title: &str, lead: &str) -> Markup {
    html! { header.title { div { h1 { (title) } @if !lead.is_empty() { p { (lead) } } } } }
}

/// `tone` is `good`, `warn`, `bad` or `info`, here and below.
pub(super) fn notice(tone: &str, content: Markup) -> Markup {
    html! { div class={ "notice " (tone) } role=(if tone == "bad" { "alert" } else { "status" }) { (content) } }
}

pub(super) fn badge(tone: &str, word: impl Display) -> Markup {
    html! { span class={ "badge " (tone) } { (word) } }
}

pub(super) fn level(level: Level) -> Markup {
    badge(&level.to_string(), level)
}

pub(super) fn empty(title: &str, hint: &str) -> Markup {
    html! { div.empty { b { (title) } p { (hint) } } }
}

pub(super) fn lines(lines: &[String]) -> Markup {
    html! {
        ul.lines {
            @for line in lines.iter().take(MAX_LINES) { li.sentence { (quoted(line)) } }
            @if lines.len() > MAX_LINES { li.muted { "and " (lines.len() - MAX_LINES) " more" } }
        }
    }
}

pub(super) fn field(label: &str, name: &str, value: Option<impl Display>, example: &str) -> Markup {
    html! {
        label { span { (label) } input name=(name) value=[value] placeholder=(example) autocomplete="off" spellcheck="false"; }
    }
}

/// `options` pairs each value with its words.
pub(super) fn choice(
    label: &str,
    name: &str,
    chosen: Option<impl Display>,
    options: &[(&str, &str)],
) -> Markup {
    let chosen = chosen.map(|chosen| chosen.to_string()).unwrap_or_default();
    html! {
        label {
            span { (label) }
            select name=(name) { @for (value, words) in options { option value=(value) selected[*value == chosen] { (words) } } }
        }
    }
}

pub(super) fn link(path: &str, query: &[(&str, &str)]) -> String {
    let pairs = query.iter().filter(|(_, value)| !value.is_empty());
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

pub(super) fn moment(at: Timestamp) -> String {
    format!("{at:.19} UTC").replacen('T', " ", 1)
}

pub(super) fn ago(at: Timestamp) -> Markup {
    let words = match (Timestamp::from(SystemTime::now()).millis() - at.millis()) / 60_000 {
        0 => "just now".into(),
        minutes @ 1..60 => format!("{minutes} min ago"),
        minutes @ 60..1440 => format!("{} h ago", minutes / 60),
        _ => format!("{at:.16}").replace('T', " "),
    };
    html! { time datetime=(at) title=(moment(at)) { (words) } }
}

/// A grid by its nickname, or else by host and port.
pub(super) fn grid_name(policy: &Policy, url: &str) -> String {
    let named =
        |grid: GridUrl| policy.grid_at(&grid).map_or(grid.authority(), |known| known.nickname().into());
    url.parse().map_or_else(|_| printable(url), named)
}

/// The grid at the other end of a trip.
pub(super) fn far_grid(trip: &Trip) -> Option<&str> {
    trip.far_grid()
}

/// Such as "Home from beta, after gamma".
pub(super) fn crossing(policy: &Policy, trip: &Trip) -> Markup {
    let far = trip.far_grid().map_or("an unnamed grid".into(), |url| grid_name(policy, url));
    let others = sources(Some(policy), trip).into_iter().map(|url| grid_name(policy, &url.to_string()));
    let others = Vec::from_iter(others.filter(|name| *name != far));
    html! {
        span.muted { (heading_of(trip)) " " } (said(&far))
        @if !others.is_empty() { span.muted { ", after " } (said(&others.join(", "))) }
    }
}

/// A refusal can come before the name is known.
pub(super) fn traveller(trip: &Trip) -> String {
    let by_id = || trip.avatar.map(|avatar| format!("Avatar {:08x}", avatar.as_fields().0));
    let name = trip.name.as_deref().filter(|name| !name.trim().is_empty()).map(printable);
    name.or_else(by_id).unwrap_or("Unknown traveller".into())
}

pub(super) fn heading_of(trip: &Trip) -> &'static str {
    match trip.direction {
        Some(Direction::Arrival) => "Arrival from",
        Some(Direction::Homecoming) => "Home from",
        Some(Direction::Departure) => "Departure to",
        None => "Trip with",
    }
}

pub(super) fn outcome(outcome: Outcome) -> Markup {
    match outcome {
        Outcome::Open => badge("info", "open"),
        Outcome::Arrived => badge("good", outcome),
        Outcome::Left => badge("", outcome),
        _ => badge("warn", outcome),
    }
}

pub(super) fn verdict(verdict: Option<&str>) -> Markup {
    match verdict {
        Some("suspicious") => badge("bad", "suspicious"),
        Some(verdict) => badge("", printable(verdict)),
        None => html! {},
    }
}

pub(super) fn trip_table<'a>(policy: &Policy, trips: impl IntoIterator<Item = &'a Trip>) -> Markup {
    html! {
        table.rows.trips {
            thead { tr { th { "Traveller" } th { "Crossing" } th { "Result" } th.end { "When" } } }
            tbody {
                @for trip in trips {
                    tr {
                        td { a.whole href={ "/trips/" (trip.id) } { (said(&traveller(trip))) } }
                        td {
                            (crossing(policy, trip))
                            @if let Some(why) = trip.reason.as_ref().or(trip.region.as_ref()) { small.clip { (said(why)) } }
                        }
                        td { (outcome(trip.outcome)) " " (verdict(trip.verdict.as_deref())) }
                        td.end.muted { (ago(trip.began)) }
                    }
                }
            }
        }
    }
}

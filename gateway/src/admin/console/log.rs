//! The records that belong to no trip: changes, sign-ins, and refusals that came before any trip began.

use axum::extract::Query;
use gridward_trust::audit::{Entry, Kind};
use maud::{Markup, html};
use serde_json::Value;

use super::{
    Page, User, frame,
    parts::{ago, badge, empty, heading, moment, said},
};
use crate::admin::forms::Older;

const PAGE: usize = 50;

pub(super) async fn page(user: User, Query(Older { before }): Query<Older>) -> Page {
    let (events, next) = user.admin.store.notes(before, PAGE).await?;
    let content = html! {
        (heading("Log", "What is on record apart from trips: changes, sign-ins, agreements to the terms, and refusals that began no trip."))
        section.card.flush aria-label="Records" {
            @if events.is_empty() { (empty("Nothing here", "Every change made in this console is listed on this page.")) } @else {
                table.rows.log {
                    thead { tr { th { "Record" } th { "What happened" } th.end { "When" } } }
                    tbody {
                        @for event in &events {
                            @let tone = match event.entry.kind { Kind::Refusal | Kind::Flood => "warn", Kind::Operator => "info", _ => "" };
                            tr {
                                td { (badge(tone, event.entry.kind.to_string().replace('_', " "))) }
                                td { (describe(&event.entry)) }
                                td.end.muted { (ago(event.at)) }
                            }
                        }
                    }
                }
            }
            @if before.is_some() || next.is_some() {
                footer {
                    @if before.is_some() { a.button href="/log" { "Newest" } }
                    @if let Some(next) = next { a.button rel="next" href={ "/log?before=" (next) } { "Older" } }
                }
            }
        }
    };
    Ok(frame(&user, "/log", "Log", content))
}

pub(crate) fn describe(entry: &Entry) -> Markup {
    let title = match (entry.kind, &entry.reason, &entry.code) {
        // A kick's reason is what the avatar was told, which does not say what was done.
        (Kind::Operator, Some(reason), Some(code)) => format!("{}: {reason}", code.replace('-', " ")),
        (_, Some(reason), _) => reason.clone(),
        (_, _, Some(code)) => code.replace('-', " "),
        (Kind::PolicyChange, ..) => "The policy was loaded".into(),
        (Kind::Consent, ..) => "A visitor agreed to the terms".into(),
        (Kind::Flood, ..) => "Refusals that were only counted".into(),
        (Kind::Erasure, ..) => "One person's records were erased".into(),
        (Kind::Retention, ..) => "Old records were removed".into(),
        (kind, ..) => kind.to_string().replace('_', " "),
    };
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let is_removal = matches!(entry.kind, Kind::Erasure | Kind::Retention);
    let details = entry.detail.as_object().filter(|_| !is_removal).into_iter().flatten();
    let details = details
        .filter(|(key, value)| !["changes", "copy_of"].contains(&key.as_str()) && !value.is_null())
        .map(|(key, value)| format!("{key}: {}", plain(value)));
    let who = entry.name.clone().or(entry.avatar.map(String::from));
    let about =
        Vec::from_iter([who, entry.from.clone().or(entry.home.clone())].into_iter().flatten().chain(details));
    let first_written = entry.detail.pointer("/copy_of/at").and_then(|at| at.as_str()?.parse().ok());
    html! {
        div.sentence { (gridward_wire::text::printable(&title)) }
        @for change in entry.detail.get("changes").and_then(Value::as_array).into_iter().flatten() { small { (said(&plain(change))) } }
        @if !about.is_empty() { small { (said(&about.join(" · "))) } }
        @if let Some(at) = first_written { small { "This happened on " (moment(at)) ". The record was written again for an erasure." } }
    }
}

//! Searching the trips, and taking the result away.

use axum::{
    body::{Body, Bytes},
    extract::{Query, RawQuery},
    response::{IntoResponse, Redirect, Response},
};
use gridward_net::task;
use gridward_store::TripFilter;
use gridward_trust::audit::{
    Trip,
    export::{BYTE_ORDER_MARK, TRIP_COLUMNS, json_line, trip_cells},
};
use http::header;
use http_body_util::channel::Channel;
use maud::{Markup, html};

use super::{
    Problem, User, frame, parts,
    parts::{choice, empty, field, notice},
};
use crate::admin::forms::Search;

/// Trips in memory at once during an export.
const EXPORT_PAGE: usize = 1000;

pub(super) async fn page(
    user: User,
    Query(search): Query<Search>,
    RawQuery(query): RawQuery,
) -> Result<Response, Problem> {
    let (operator, policy) = (user.ops(), user.admin.policy.load_full());
    let found = match search.filter(&operator).await {
        // The log and the webhook name trips by id, and there is one box to paste it in.
        Ok(TripFilter { ids: Some([id, _]), name: None, .. }) => {
            return Ok(Redirect::to(&format!("/trips/{id}")).into_response());
        }
        Ok(filter) => Ok(operator.find_trips(filter, search.after, search.limit()).await?),
        Err(problem) => Err(problem),
    };
    let terms = form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes());
    let terms: Vec<_> = terms.filter(|(key, value)| key != "after" && !value.is_empty()).collect();
    let terms = form_urlencoded::Serializer::new(String::new()).extend_pairs(terms).finish();

    let content = html! {
        (parts::heading("Trips", "Every crossing on record, newest first."))
        (form(&search, !terms.is_empty()))
        @match &found {
            Err(problem) => (notice("bad", parts::sentences(&problem.reason))),
            Ok(found) => section.card.flush aria-label="Results" {
                @let page = &found.page;
                @if !page.trips.is_empty() {
                    header { h2 #matches { (found.count()) } }
                    (parts::trip_table(&policy, &page.trips))
                } @else if terms.is_empty() {
                    (empty("No trips yet", "A teleport to or from another grid is listed here as soon as it begins."))
                } @else {
                    (empty("No trip matches", "Try fewer filters. A grid is a nickname, or a host with its port. \
                        Someone who was refused before their grid gave a name is found by that grid."))
                }
                @if search.after.is_some() || page.next.is_some() {
                    footer {
                        @if search.after.is_some() { a.button href={ "/trips?" (terms) } { "Newest" } }
                        @if let Some(next) = page.next { a.button rel="next" href={ "/trips?after=" (next) "&" (terms) } { "Older" } }
                    }
                }
            },
        }
    };
    let status = found.err().map(|problem| problem.status).unwrap_or_default();
    Ok((status, frame(&user, "/trips", "Trips", content)).into_response())
}

pub(super) async fn csv(user: User, Query(search): Query<Search>) -> Result<impl IntoResponse, Problem> {
    let body = export(&user, &search, |trips, is_first| {
        let mut table = csv::Writer::from_writer(Vec::from(if is_first { BYTE_ORDER_MARK } else { "" }));
        if is_first {
            table.write_record(TRIP_COLUMNS)?;
        }
        trips.iter().try_for_each(|trip| table.write_record(trip_cells(trip)))?;
        Ok(table.into_inner()?)
    })
    .await?;
    Ok((download("text/csv; charset=utf-8"), body))
}

pub(super) async fn json_lines(
    user: User,
    Query(search): Query<Search>,
) -> Result<impl IntoResponse, Problem> {
    let body = export(&user, &search, |trips, _| {
        Ok(String::from_iter(trips.iter().map(|trip| json_line(trip) + "\n")).into())
    })
    .await?;
    Ok((download("application/jsonl"), body))
}

pub(super) fn download(content_type: &'static str) -> [(header::HeaderName, &'static str); 2] {
    [(header::CONTENT_TYPE, content_type), (header::CONTENT_DISPOSITION, "attachment")]
}

/// Streams every match. A failure breaks the connection, so that a part cannot pass for the whole.
async fn export(
    user: &User,
    search: &Search,
    encode: fn(&[Trip], bool) -> anyhow::Result<Vec<u8>>,
) -> Result<Body, Problem> {
    let (store, filter) = (user.admin.store.clone(), search.filter(&user.ops()).await?);
    let (mut sender, body) = Channel::<Bytes, anyhow::Error>::new(1);
    task::spawn(async move {
        let mut after = None;
        let sent = async {
            loop {
                let page = store.trips(filter.clone(), after, EXPORT_PAGE).await?;
                sender.send_data(encode(&page.trips, after.is_none())?.into()).await?;
                after = page.next;
                if after.is_none() {
                    return Ok(());
                }
            }
        };
        if let Err(error) = sent.await {
            sender.abort(error);
        }
    });
    Ok(Body::new(body))
}

fn form(search: &Search, is_filtered: bool) -> Markup {
    let directions =
        [("", "Any"), ("arrival", "Arrival"), ("homecoming", "Homecoming"), ("departure", "Departure")];
    let verdicts =
        [("", "Any"), ("suspicious", "Suspicious"), ("clean", "Clean"), ("no baseline", "No baseline")];
    let outcomes = [
        ("", "Any"),
        ("arrived", "Arrived"),
        ("refused", "Refused"),
        ("failed", "Failed"),
        ("returned", "Returned"),
        ("left", "Left"),
        ("open", "Open"),
    ];
    html! {
        form.card.fields role="search" action="/trips" {
            (field("Traveller or trip", "avatar", search.avatar.as_ref(), "Name, or start of an id"))
            (field("Grid", "grid", search.grid.as_ref(), "Nickname or host:port"))
            (choice("Vetting", "verdict", search.verdict.as_ref(), &verdicts))
            (choice("Outcome", "outcome", search.outcome, &outcomes))
            (choice("Direction", "direction", search.direction, &directions))
            (field("From (UTC)", "since", search.since.as_ref(), "2026-03-01 14:30, or 7d"))
            (field("Before (UTC)", "until", search.until.as_ref(), "2026-03-01 14:30, or 7d"))
            // The exports send this same form, so they hold what is typed, searched for or not.
            div.actions.across {
                button.primary { "Search" }
                @if is_filtered { a.button href="/trips" { "Clear" } }
                button.aside formaction="/trips.csv" { "Export CSV" }
                button formaction="/trips.jsonl" { "Export JSON Lines" }
            }
        }
    }
}

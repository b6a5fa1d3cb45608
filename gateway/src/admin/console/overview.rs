//! The first page: how things stand, and what needs attention.

use std::{
    cmp::Reverse,
    collections::HashMap,
    time::{Duration, SystemTime},
};

use axum::extract::Query;
use gridward_store::{Period, Traffic, TripFilter, Waiting};
use gridward_trust::{
    Level,
    audit::{Outcome, Timestamp},
    policy::{Crossing, Policy, Way},
};
use gridward_wire::{GridUrl, text::count};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Page, User, charts,
    charts::Neighbour,
    frame, parts,
    parts::{ago, badge, empty, link, said},
};
use crate::ops::{replay, status, trips::distinct};

const LATEST_TRIPS: usize = 6;
const MAX_OPEN_TRIPS: usize = 50;
/// Of each sort of thing that needs attention.
const MAX_ITEMS: usize = 4;
const MANY_REFUSALS: u32 = 5;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Span {
    Hour,
    #[default]
    Day,
    Week,
}

#[derive(Deserialize)]
pub(super) struct View {
    #[serde(default)]
    span: Span,
}

pub(super) async fn page(user: User, Query(View { span }): Query<View>) -> Page {
    let (admin, now) = (&user.admin, SystemTime::now());
    let (each, bars, words) = match span {
        Span::Hour => (Duration::from_mins(2), 30, "the last hour"),
        Span::Day => (Duration::from_hours(1), 24, "the last 24 hours"),
        Span::Week => (Duration::from_hours(6), 28, "the last 7 days"),
    };
    let (latest, step) = (Timestamp::from(now).millis(), each.as_millis() as i64);
    let since = Timestamp::from_millis(latest - latest % step).minus(each * (bars - 1));
    let (status, periods, traffic) = tokio::join!(
        admin.monitor.status(),
        admin.store.periods(since, each, bars as usize),
        admin.store.traffic(since)
    );
    let (periods, policy) = (periods?, admin.policy.load_full());
    let mut traffic = by_grid(&policy, traffic?);
    traffic.retain(|(grid, _)| !admin.config.is_us(grid));
    let waiting = admin.store.waiting(false, None, MAX_ITEMS as u32).await?;
    let attention = attention(&policy, &status, &waiting, &traffic, since);
    let sum = |part: fn(&Period) -> u32| periods.iter().map(part).sum::<u32>();
    let trips = |key, value| link("/trips", &[(key, value), ("since", &since.to_string())]);

    let content = html! {
        header.title {
            div {
                h1 { "Overview" }
                p #health data-current {
                    @if status.problems.is_empty() { (badge("good", "healthy")) } @else { (badge("bad", "unwell")) }
                    " Gridward " (status.version) " in front of " (status.public_url.authority()) ". "
                    span #snapshots { (status.snapshots) }
                }
            }
            nav.switch aria-label="Period" {
                @for (option, word, name) in [(Span::Hour, "hour", "Hour"), (Span::Day, "day", "Day"), (Span::Week, "week", "Week")] {
                    a href={ "/?span=" (word) } aria-current=[(option == span).then_some("true")] { (name) }
                }
            }
        }
        div #stale .notice.warn role="status" hidden {}
        div.figures #figures data-current {
            (figure("Trips", "", sum(|period| period.trips), &trips("outcome", "")))
            (figure("Refused", "warn", sum(|period| period.refused), &trips("outcome", "refused")))
            (figure("Suspicious", "bad", sum(|period| period.suspicious), &trips("verdict", "suspicious")))
            (figure("Other grids", "", traffic.len() as u32, "/trust"))
        }
        div.pair {
            section.card.picture #picture data-current {
                h2 { "Who you exchange travellers with" }
                (charts::network(&status.public_url.authority(), &neighbours(&policy, &traffic, now)))
            }
            section.card #attention data-current {
                h2 { "Needs attention" }
                @if attention.is_empty() {
                    (empty("Nothing needs you", "Faults, suspicious trips, held objects and repeated refusals appear here."))
                } @else {
                    ul.items { @for item in attention { (item) } }
                }
            }
        }
        section.card #history data-current { h2 { "Crossings in " (words) } (charts::history(&periods, since, each)) }
        section.card.flush {
            header { h2 { "As it happens" } a href="/trips" { "All trips" } }
            div #live data-current { (live(user.clone()).await?) }
        }
        // Scanners cause these too, so they are not among what needs attention.
        @if !status.unrouted.is_empty() {
            section.card #unrouted { h2 { "Calls that have no route" } @for line in &status.unrouted { p { (said(line)) } } }
        }
    };
    Ok(frame(&user, "/", "Overview", content))
}

/// The trips under way and then the latest, which the page's script asks for again and again.
pub(super) async fn live(user: User) -> Page {
    let admin = &user.admin;
    let open = TripFilter { outcome: Some(Outcome::Open), ..TripFilter::default() };
    let mut trips = admin.store.trips(open, None, MAX_OPEN_TRIPS).await?.trips;
    // A trip that a crash cut short stays open on record.
    let elsewhere =
        admin.monitor.travel.cluster.nodes().map(|nodes| nodes.roster.trips_elsewhere()).unwrap_or_default();
    let is_elsewhere = |[.., node]: [u8; 16]| elsewhere.get(&node).is_some_and(|trips| *trips > 0);
    trips.retain(|trip| admin.monitor.travel.trips.contains(trip.id) || is_elsewhere(trip.id.into_bytes()));
    let mut latest = admin.store.trips(TripFilter::default(), None, LATEST_TRIPS).await?.trips;
    latest.retain(|trip| trips.iter().all(|open| open.id != trip.id));
    Ok(html! {
        p.pulse { (count(admin.monitor.travel.trips.len() + elsewhere.values().sum::<usize>(), "trip")) " under way"
            @if admin.monitor.travel.cluster.nodes().is_some() { " on " (count(elsewhere.len() + 1, "node")) }
        }
        @if trips.is_empty() && latest.is_empty() {
            (empty("Nobody has crossed yet", "A teleport to or from another grid shows here within seconds."))
        } @else {
            (parts::trip_table(&admin.policy.load(), trips.iter().chain(&latest)))
        }
    })
}

fn figure(label: &str, tone: &str, number: u32, href: &str) -> Markup {
    html! { a.card.figure href=(href) { span { (label) } b class=[(number > 0).then_some(tone)] { (number) } } }
}

/// One count for each grid, whatever URLs it goes by. A journey counts for every grid on it.
fn by_grid(policy: &Policy, traffic: Vec<Traffic>) -> Vec<(GridUrl, Period)> {
    let mut grids = HashMap::<GridUrl, Period>::new();
    for Traffic { grid, visited, counts } in traffic {
        for grid in distinct(Some(policy), visited.iter().chain([&grid]).map(String::as_str)) {
            let sum = grids.entry(grid).or_default();
            sum.trips += counts.trips;
            sum.refused += counts.refused;
            sum.failed += counts.failed;
            sum.suspicious += counts.suspicious;
        }
    }
    let mut grids = Vec::from_iter(grids);
    // Anyone can be refused, so crossings count first.
    grids.sort_by_cached_key(|(grid, sum)| (Reverse((sum.trips - sum.refused, sum.trips)), grid.authority()));
    grids
}

/// The grids with traffic, busiest first, and then the policy's other named grids.
fn neighbours(policy: &Policy, traffic: &[(GridUrl, Period)], now: SystemTime) -> Vec<Neighbour> {
    let mut grids = Vec::from_iter(traffic.iter().map(|(grid, counts)| (grid.clone(), counts.trips)));
    let quiet = policy.grids().iter().filter(|named| !grids.iter().any(|(url, _)| named.answers_to(url)));
    grids.extend(Vec::from_iter(quiet.map(|named| (named.url().clone(), 0))));
    let neighbour = |(url, trips): (GridUrl, u32)| {
        let level = |way| replay::level(policy, Crossing { grid: Some(&url), ..Crossing::new(way) }, now);
        Neighbour {
            name: parts::grid_name(policy, &url.to_string()),
            level: Level::min(level(Way::In), level(Way::Out)),
            href: link("/trips", &[("grid", &url.authority())]),
            trips,
        }
    };
    grids.into_iter().map(neighbour).collect()
}

fn attention(
    policy: &Policy,
    status: &status::Status,
    (waiting, total): &(Vec<Waiting>, u32),
    traffic: &[(GridUrl, Period)],
    since: Timestamp,
) -> Vec<Markup> {
    let item = |tone: &str, href: String, what: Markup, more: Markup| {
        html! { li class=(tone) { a.whole href=(href) { (what) } small { (more) } } }
    };
    let mut items = Vec::from_iter(
        status
            .problems
            .iter()
            .map(|problem| item("bad", "/doctor".into(), html! { "A fault" }, said(problem))),
    );
    items.extend(status.snapshots.unhooked.iter().map(|simulator| {
        item("warn", "/doctor".into(), html! { "A simulator lacks the hook" }, said(&simulator.to_string()))
    }));
    if policy.observe_only() {
        let more = html! { "Nobody is refused; refusals are only recorded." };
        items.push(item("warn", "/trust".into(), html! { "The policy is observe-only" }, more));
    }
    items.extend(waiting.iter().map(|Waiting { held, trip }| {
        let what = html! { "“" (said(&held.name)) "” is in quarantine" };
        let href = trip.as_ref().map_or("/quarantine".into(), |trip| format!("/trips/{}", trip.id));
        item("bad", href, what, html! { (said(&held.reason)) " · " (ago(held.held)) })
    }));
    if let more @ 1.. = total.saturating_sub(MAX_ITEMS as u32) {
        let what = html! { (count(more, "more object")) " in quarantine" };
        items.push(item("bad", "/quarantine".into(), what, html! { "To release or dismiss" }));
    }
    let mut list = |tone, noun, (key, value), least, part: fn(&Period) -> u32| {
        let mut grids = Vec::from_iter(traffic.iter().filter(|(_, counts)| part(counts) >= least));
        grids.sort_by_key(|(_, counts)| Reverse(part(counts)));
        items.extend(grids.into_iter().take(MAX_ITEMS).map(|(grid, counts)| {
            let grid = grid.authority();
            let href = link("/trips", &[("grid", &grid), (key, value), ("since", &since.to_string())]);
            let what =
                html! { (count(part(counts), noun)) " with " (said(&parts::grid_name(policy, &grid))) };
            item(tone, href, what, html! { "Out of " (count(counts.trips, "trip")) " in this period" })
        }));
    };
    list("bad", "suspicious trip", ("verdict", "suspicious"), 1, |counts| counts.suspicious);
    list("warn", "refusal", ("outcome", "refused"), MANY_REFUSALS, |counts| counts.refused);
    list("warn", "broken trip", ("outcome", ""), 1, |counts| counts.failed);
    items
}

//! `/travel/<token>`: what vetting found on one trip, for whoever was sent the link.

use std::time::{Duration, SystemTime};

use gridward_datadir::keys;
use gridward_net::{Caller, Response};
use gridward_store::{Change, Fate, Story};
use gridward_trust::{
    audit::{Direction, Entry, Kind, Timestamp},
    vetting::{Class, Finding, Report},
};
use gridward_wire::{GridUrl, text::printable};
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use crate::{
    ops::trips::distinct,
    refusal::Refusal,
    routes::page,
    trip::{Travel, outfit, report_link},
};

const LINK_LIFETIME: Duration = Duration::from_hours(30 * 24);
/// By one link. Every use of the switch is put on its trip's record, which must not grow without end.
const MAX_SWITCHES_OFF: usize = 20;
const SWITCHED_ON: &str = "traveller-switched-vetting-on";
const SWITCHED_OFF: &str = "traveller-switched-vetting-off";
/// `switch` is the traveller's new choice, from a POST: chat programs fetch every link that they see.
pub(super) async fn page(
    travel: &Travel,
    caller: &Caller,
    token: &str,
    switch: Option<bool>,
) -> Result<Response, Refusal> {
    let now = SystemTime::now();
    let link = report_link::open(travel, token);
    let story = match link {
        Some((trip, _)) => travel.store.story(trip).await?,
        None => None,
    };
    let story = match story.filter(|story| story.trip.began > Timestamp::from(now).minus(LINK_LIFETIME)) {
        Some(story) if matches!(link, Some((_, true))) => story,
        story => return Ok(dead_link(travel, story)),
    };
    // A visitor's id is whatever their grid claims, so only a resident has the choice.
    let resident = story.trip.avatar.filter(|_| story.trip.direction == Some(Direction::Homecoming));
    let mut choice = html! {};
    if let Some(avatar) = resident {
        let is_on = travel.store.always_vet(avatar).await?;
        let is_stuck = is_on && times_switched_off(&story) >= MAX_SWITCHES_OFF;
        if let Some(on) = switch.filter(|on| *on != is_on && !is_stuck) {
            let detail =
                json!({ "step": if on { SWITCHED_ON } else { SWITCHED_OFF }, "address": caller.address });
            let (trip, kind) = (Some(story.trip.id), Kind::Step);
            let entry = Entry { kind, trip, avatar: Some(avatar), detail, ..Entry::default() };
            travel.store.commit(now, vec![Change::AlwaysVet { avatar, on }, Change::Record(entry)]).await?;
        }
        choice = switch_form(is_on, is_stuck);
    }
    if switch.is_some() {
        return Ok(page::see_other(&format!("/travel/{token}#switch")));
    }
    let content = html! { (account(&story)) (choice) };
    Ok(page::show(StatusCode::OK, &travel.config.public_url, "Your trip's report", content))
}

/// `story` is that of the trip which a link with a wrong tag names.
fn dead_link(travel: &Travel, story: Option<Story>) -> Response {
    travel.journal.count("report-link");
    let rotated = keys::rotated_at(&travel.dir).map(Timestamp::from);
    let (status, title, why) = match story.filter(|story| Some(story.trip.began) < rotated) {
        Some(Story { trip, .. }) => (
            StatusCode::GONE,
            "This link has ended",
            html! {
                "This grid has changed its key since your trip, which ends the links made before. Its operator can \
                 still read the report. Give them the trip's id: " code { (trip.id) }
            },
        ),
        None => (
            StatusCode::NOT_FOUND,
            "There is no such report",
            html! {
                "Check that you have the whole link. A report can be read for 30 days."
            },
        ),
    };
    page::show(status, &travel.config.public_url, title, html! { p { (why) } })
}

fn times_switched_off(story: &Story) -> usize {
    let steps = story.records.iter().filter_map(|event| event.entry.detail.get("step"));
    steps.filter(|step| *step == SWITCHED_OFF).count()
}

/// Nothing of the policy is in it.
fn account(story @ Story { trip, records, held, .. }: &Story) -> Markup {
    let vetting = records.iter().find(|event| event.entry.kind == Kind::Vetting);
    let report = vetting.and_then(|event| Report::deserialize(&event.entry.detail).ok());
    let mut findings = report.map(|report| report.findings).unwrap_or_default();
    for detail in records
        .iter()
        .map(|event| &event.entry.detail)
        .filter(|it| it.get("step").is_some_and(|step| step == outfit::STEP))
    {
        findings.extend(
            detail
                .get("findings")
                .and_then(|found| Vec::<Finding>::deserialize(found).ok())
                .unwrap_or_default(),
        );
    }
    let from = trip.from.as_ref().and_then(|url| url.parse::<GridUrl>().ok());
    let visited = Vec::from_iter(
        distinct(None, trip.visited.iter().map(String::as_str)).iter().map(GridUrl::authority),
    );
    let classes = [
        (Class::Suspicious, "Unexpected"),
        (Class::Lost, "Lost on the way"),
        (Class::Ordinary, "Ordinary changes"),
    ];
    html! {
        p {
            b { bdi { (printable(trip.name.as_deref().unwrap_or("You"))) } } " came here"
            @if let Some(from) = from { " from " (from.authority()) } " on " (format!("{:.16}", trip.began).replace('T', " at ")) " UTC."
            @if !visited.is_empty() { " A change may have been made on any grid of the journey: " (visited.join(", ")) "." }
        }
        @if !held.is_empty() {
            h2 { "Kept for you" }
            ul { @for held in held { li { b { bdi { (printable(&held.name)) } } @if held.released.is_some() { ", since released into My Suitcase" } } } }
            p { "Nothing was deleted: this grid keeps each as it came back. To have it put into My Suitcase, give this grid's operator the trip's id: " code { (trip.id) } }
        }
        @for (at, former) in story.former_holds() {
            p {
                b { bdi { (printable(&former.name)) } }
                @match former.fate {
                    Fate::Released => " was held back, and has since been released.",
                    _ => { " was held back. This grid deleted its copy on " (format!("{at:.10}")) ", so it can no longer be released." }
                }
            }
        }
        @for (class, title) in classes {
            @let found = Vec::from_iter(findings.iter().filter(|finding| finding.class == class));
            @if !found.is_empty() { h2 { (title) } ul { @for finding in found { li { (finding.text) @if let Some(outcome) = finding.outcome { ". " b { "Now: " (outcome.in_words()) "." } } } } } }
        }
    }
}

fn switch_form(is_on: bool, is_stuck: bool) -> Markup {
    html! {
        h2 #switch { "Have all your trips vetted" }
        p #always {
            @if is_on { b { "On. " } "Whenever you come home you are checked, even from a grid that this one trusts." }
            @else { b { "Off. " } "You are checked only when you come home from a grid that the operator has chosen to check." }
        }
        @if is_stuck {
            p { "This link has switched vetting off " (MAX_SWITCHES_OFF) " times, so it stays on. A later report can switch it off." }
        } @else {
            form method="post" action={ "?always=" (!is_on) } { button { @if is_on { "Switch off" } @else { "Switch on" } } }
        }
    }
}

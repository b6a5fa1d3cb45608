//! One trip: what happened, what vetting found, and what can be done about it.

use axum::extract::Path;
use gridward_store::{Event, FormerHold, Story};
use gridward_trust::{
    audit::{Entry, Kind, Outcome, Trip},
    policy::Policy,
    vetting::{self, Class, Finding, Manifest, Report, Worn},
};
use gridward_wire::{GridUrl, text::count};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::{
    Page, Problem, User, frame, parts,
    parts::{badge, link, notice, said},
    quarantine,
};
use crate::ops::{
    story,
    trips::{main_url, sources},
};

pub(super) async fn page(user: User, Path(id): Path<Uuid>) -> Page {
    let story = user.admin.store.story(id).await?.ok_or_else(|| Problem::missing("trip"))?;
    let (trip, vetting, report) = (&story.trip, story::first_vetting(&story), story::report(&story));
    let (policy, name) = (user.admin.policy.load_full(), parts::traveller(trip));
    let mut sources = sources(Some(&policy), trip);
    sources.retain(|grid| !user.admin.config.is_us(grid));
    let is_outfit = |entry: &&Entry| [Kind::Snapshot, Kind::Manifest].contains(&entry.kind);
    let worn = story.records.iter().map(|event| &event.entry).find(is_outfit).map(|entry| &entry.detail);
    let manifest = |detail: Option<&Value>| Manifest::deserialize(detail?).ok();
    let [before, after] = ["/worn/before", "/worn/after"].map(|side| manifest(vetting?.pointer(side)));

    let content = html! {
        a.back href="/trips" { "Trips" }
        header.title {
            div {
                h1 { (said(&name)) }
                p {
                    (parts::outcome(trip.outcome)) " " (parts::verdict(trip.verdict.as_deref())) " "
                    (parts::crossing(&policy, trip))
                    ", " (parts::ago(trip.began))
                }
            }
            @if user.is_operator() { (actions(&user, &policy, trip, &sources)) }
        }
        @if let Some(reason) = &trip.reason { (notice("warn", said(reason))) }
        div.split {
            div {
                @if sources.len() > 1 { (journey(&user, &policy, trip, &sources)) }
                (quarantine(&user, &story))
                @if let Some(after) = &after {
                    section.card #outfit {
                        h2 { "Before and after" }
                        div.sides {
                            @if let Some(before) = &before {
                                (outfit("Left home wearing", before, Some(after), "gone"))
                            } @else {
                                div { h3 { "Left home wearing" } p.muted { "Not known: the departure left no snapshot." } }
                            }
                            (outfit("Came back wearing", after, before.as_ref(), "new"))
                        }
                    }
                } @else if let Some(worn) = manifest(worn) {
                    section.card #outfit { h2 { "The avatar" } (outfit("Wearing", &worn, None, "")) }
                }
                @if let Some(report) = &report { (findings(report, vetting.and_then(|detail| detail.get("mode")?.as_str()))) }
                (timeline(&story))
            }
            (facts(&user, &policy, trip))
        }
    };
    Ok(frame(&user, "/trips", &name, content))
}

fn block(who: &impl ToString) -> String {
    link("/trust/change", &[("who", &who.to_string()), ("level", "blocked")])
}

/// A journey through several grids has no one grid to block, so [`journey`] offers each by name.
fn actions(user: &User, policy: &Policy, trip: &Trip, sources: &[GridUrl]) -> Markup {
    let home = trip.home.as_ref().and_then(|url| url.parse().ok()).map(|url| main_url(Some(policy), url));
    html! {
        div.actions {
            @if let [far] = sources { a.button.danger href=(block(far)) { "Block grid" } }
            @if let Some(home) = home.filter(|home| !sources.contains(home) && !user.admin.config.is_us(home)) {
                a.button.danger href=(block(&home)) { "Block home grid" }
            }
            @if let Some(avatar) = trip.avatar.filter(|avatar| !avatar.is_nil()) {
                a.button href=(super::ban::address(avatar)) { "Ban avatar" }
                a.button href={ "/avatars/" (avatar) "/erase" } { "Erase person" }
            }
        }
    }
}

fn facts(user: &User, policy: &Policy, trip: &Trip) -> Markup {
    let is_ours = |url: &str| url.parse().is_ok_and(|url| user.admin.config.is_us(&url));
    html! {
        section.card {
            h2 { "Facts" }
            dl.facts {
                @if let Some(rule) = &trip.rule { dt { "Deciding rule" } dd { a href={ "/trust/rule/" (trip.id) } { code { (said(rule)) } } } }
                @for (label, url) in [("From", &trip.from), ("To", &trip.to), ("Home", &trip.home)] {
                    @if let Some(url) = url {
                        dt { (label) }
                        dd {
                            @if is_ours(url) { "This grid" } @else {
                                a href=(link("/trips", &[("grid", url)])) { (said(&parts::grid_name(policy, url))) }
                            }
                        }
                    }
                }
                @if let Some(region) = &trip.region { dt { "Region" } dd { (said(region)) } }
                dt { "Began" } dd { (parts::moment(trip.began)) }
                @if let Some(avatar) = trip.avatar { dt { "Avatar" } dd { a.id href={ "/trips?avatar=" (avatar) } { (avatar) } } }
                dt { "Trip" } dd.id { (trip.id) }
            }
        }
    }
}

fn journey(user: &User, policy: &Policy, trip: &Trip, sources: &[GridUrl]) -> Markup {
    html! {
        section.card #journey {
            @if trip.verdict.as_deref() == Some("suspicious") {
                h2 { "Possible sources" }
                p { "The avatar is compared with what left home, so any of these grids could have made the change. \
                     Other trips through each may show which." }
            } @else {
                h2 { "Grids on this journey" }
            }
            @for grid in sources {
                @let name = said(&parts::grid_name(policy, &grid.to_string()));
                div.held {
                    div { a href=(link("/trips", &[("grid", &grid.authority())])) { (name) } }
                    @if user.is_operator() { a.button.danger href=(block(grid)) { span { "Block " (name) } } }
                }
            }
        }
    }
}

fn quarantine(user: &User, story: &Story) -> Markup {
    let former = Vec::from_iter(story.former_holds());
    html! {
        @if !story.held.is_empty() || !former.is_empty() {
            section.card #quarantine {
                h2 { "Quarantine" }
                @for held in &story.held { (quarantine::row(user, held, parts::ago(held.held))) }
                @for (at, former) in &former {
                    div.held {
                        div { b { (said(&former.name)) } small { (said(&former.reason)) } small { "Number " (former.number) " · deleted " (parts::ago(*at)) } }
                        (badge("", former.fate.words()))
                    }
                }
            }
        }
    }
}

/// What only this side has is marked with `word`.
fn outfit(title: &str, side: &Manifest, other: Option<&Manifest>, word: &str) -> Markup {
    let mark = |worn: &Worn| match other?.attachments.iter().find(|same| same.item == worn.item) {
        None => Some(word),
        Some(same) => (same != worn).then_some("differs"),
    };
    html! {
        div {
            h3 { (title) }
            ul.worn {
                @for worn in &side.attachments {
                    li.marked[mark(worn).is_some()] {
                        div { (said(&worn.name)) small { (count(worn.prims, "prim")) ", " (count(worn.scripts, "script")) } }
                        @if let Some(mark) = mark(worn) { (badge("warn", mark)) }
                    }
                }
                li.muted { (side.wearables) " body parts and clothes" }
            }
        }
    }
}

fn findings(report: &Report, mode: Option<&str>) -> Markup {
    let classes = [
        (Class::Suspicious, "bad", "No honest trip explains these."),
        (Class::Lost, "warn", "Gone, although nobody took them off."),
        (Class::Ordinary, "", "Things that people and their scripts do."),
    ];
    html! {
        section.card #findings {
            h2 { "Findings" }
            @if report.findings.is_empty() {
                p.muted { @if report.verdict.as_str() == "clean" { "Nothing changed on this trip." } @else { "Nothing was found, but there was no snapshot to compare with." } }
            } @else if mode == Some("report") {
                p.muted { "Vetting was set only to report, so the avatar was worn as it came, apart from anything in quarantine." }
            }
            @for (class, tone, meaning) in classes {
                @let found = Vec::from_iter(report.findings.iter().filter(|finding| finding.class == class));
                @if !found.is_empty() {
                    h3.class { (badge(tone, format_args!("{} {class}", found.len()))) " " (meaning) }
                    @for one in found { (finding(one)) }
                }
            }
        }
    }
}

fn finding(finding: &Finding) -> Markup {
    html! {
        div.finding {
            p.sentence title=(finding.path) { (finding.text) " " code { (finding.kind) } }
            @if let Some(outcome) = finding.outcome {
                p { (badge(if outcome == vetting::Outcome::StillWorn { "warn" } else { "" }, story::outcome_words(outcome))) }
            }
            @if finding.before.is_some() || finding.after.is_some() {
                div.sides {
                    @for (label, value) in [("Before", &finding.before), ("After", &finding.after)] {
                        div.value { small { (label) } @if let Some(value) = value { (said(value)) } @else { span.muted { "nothing" } } }
                    }
                }
            }
        }
    }
}

fn timeline(story @ Story { records, truncated, .. }: &Story) -> Markup {
    let earlier = std::iter::once(None).chain(records.iter().map(Some));
    html! {
        section.card #timeline {
            h2 { "Timeline" }
            ol.timeline {
                @for (event, earlier) in records.iter().zip(earlier) {
                    @let Event { at, entry, .. } = event;
                    @let (tone, title) = story::second_check(story, event).map_or_else(|| step(entry), |words| ("", words));
                    li class=(tone) {
                        div {
                            b.sentence { (title) }
                            @if let Some(rule) = &entry.rule { small { "Decided by " code { (said(rule)) } } }
                            @if let Some(remark) = remark(entry) { small { (said(&remark)) } }
                        }
                        time datetime=(at) title=(at) {
                            @if let Some(earlier) = earlier { "+" (duration(at.millis() - earlier.at.millis())) } @else { "start" }
                        }
                    }
                }
            }
            @if *truncated { p.muted { "There is more: " code { "gridward audit export --log" } " has all of it." } }
        }
    }
}

fn step(entry: &Entry) -> (&'static str, String) {
    let detail = |key| entry.detail.get(key).and_then(Value::as_str);
    let (tone, title) = match entry.kind {
        Kind::Lookup if detail("way") == Some("transit") => ("", "Region looked up, by way of transit"),
        Kind::Lookup => ("", "Region looked up"),
        Kind::Admission => {
            return (
                "good",
                detail("level").map_or("Admitted".into(), |level| format!("Admitted as {level}")),
            );
        }
        Kind::Refusal => ("warn", "Refused"),
        Kind::Snapshot => ("", "Snapshot stored"),
        Kind::Manifest => ("", "Outfit noted"),
        Kind::Vetting => {
            let verdict = entry.verdict.as_deref().unwrap_or_default();
            return (if verdict == "suspicious" { "bad" } else { "good" }, format!("Vetted: {verdict}"));
        }
        Kind::End if entry.outcome == Some(Outcome::Arrived) => ("good", "Arrived"),
        Kind::End => return ("warn", entry.outcome.unwrap_or_default().to_string()),
        Kind::Release => ("", "Released from quarantine"),
        Kind::Step if let Some(former) = FormerHold::of(entry) => {
            return ("", format!("Deleted from quarantine: {}", former.fate.words()));
        }
        Kind::Step => return ("", detail("step").unwrap_or("step").replace('-', " ")),
        kind => return ("", kind.to_string().replace('_', " ")),
    };
    (tone, title.into())
}

fn remark(entry: &Entry) -> Option<String> {
    let noted = || ["note", "name"].iter().find_map(|key| entry.detail.get(key)?.as_str()).map(str::to_owned);
    entry.reason.clone().or_else(noted)
}

fn duration(millis: i64) -> String {
    match millis.max(0) {
        millis @ 0..1000 => format!("{millis} ms"),
        1000..120_000 => format!("{:.1} s", millis as f64 / 1000.0),
        _ => format!("{} min", millis / 60_000),
    }
}

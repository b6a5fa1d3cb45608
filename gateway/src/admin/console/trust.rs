//! The policy in force, and questions to it.

use std::time::SystemTime;

use axum::extract::Query;
use gridward_trust::policy::{Condition, Policy, Rule, Way};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Page, User, change, frame, parts,
    parts::{badge, choice, empty, field, link, notice, said},
};
use crate::admin::{
    forms::{Amendment, Question},
    problem::Problem,
};

/// An imported ban list can run to thousands; the search box finds the rest.
const MAX_RULES_SHOWN: usize = 200;

const TABS: [(&str, &str); 5] = [
    ("/trust", "Grids and rules"),
    ("/trust/explain", "Would it be admitted?"),
    ("/trust/change", "Try a change"),
    ("/trust/import", "Import"),
    ("/trust/partners", "Partners"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct View {
    find: String,
    done: Option<Done>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Done {
    Changed,
    Undone,
}

pub(super) async fn page(user: User, Query(View { find, done }): Query<View>) -> Page {
    let (policy, now) = (user.admin.policy.load_full(), SystemTime::now());
    let wanted = find.trim().to_lowercase();
    let matches = |rule: &&Rule| wanted.is_empty() || rule.to_string().to_lowercase().contains(&wanted);
    let rules = Vec::from_iter(policy.rules().iter().rev().filter(matches).take(MAX_RULES_SHOWN));
    let content = html! {
        @match done {
            Some(Done::Changed) => (notice("good", html! { "The policy has changed, and is in force. " a href="/trust/undo" { "Undo" } })),
            Some(Done::Undone) => (notice("good", html! { "The last change has been taken back." })),
            None => {}
        }
        @if let Some(fault) = user.admin.policy.fault.load_full() {
            (notice("bad", html! { p { b { "The policy on disk is not in force. This is the last good one." } } (parts::sentences(&fault)) }))
        }
        @if policy.observe_only() { (notice("warn", html! { "Observe-only: nobody is refused, and refusals are only recorded." })) }
        section.card.flush #grids { header { h2 { "Grids" } } (grids(&user, &policy, now)) }
        section.card.flush #rules {
            header {
                h2 { "Rules" }
                @if !policy.rules().is_empty() {
                    form role="search" { input type="search" name="find" value=(find) placeholder="Find a rule" aria-label="Find a rule"; }
                }
            }
            @if policy.rules().is_empty() {
                (empty("No rules", "A rule gives a level to a host, an address, an avatar or a viewer. Try a change, or import a ban list."))
            } @else {
                (table("For", html! { @for rule in &rules { (row(&user, rule, said(&rule.to_string()), &named_by(rule), now)) } }))
                @if rules.len() < policy.rules().len() { footer.muted { "Showing " (rules.len()) " of " (policy.rules().len()) ", latest first" } }
            }
        }
    };
    Ok(tab(&user, "/trust", content))
}

pub(super) async fn explain(user: User, Query(question): Query<Question>) -> Page {
    let asked = question.clone();
    let answer = match question.grid.trim() {
        "" => None,
        _ => Some(user.ops().on_policy(|file, now| asked.answer(file, now)).await.map_err(Problem::from)),
    };
    let content = html! {
        form.card.fields.thirds action="/trust/explain#answer" {
            (choice("Who", "way", question.way.as_ref(), &[("in", "A visitor from"), ("out", "A resident going to")]))
            (field("Grid", "grid", Some(&question.grid), "Nickname or host:port"))
            (field("Region", "region", question.region.as_ref(), "Optional"))
            (field("Avatar id", "avatar", question.avatar, "Optional"))
            (field("IP address", "address", question.address, "Optional"))
            (field("Viewer", "viewer", question.viewer.as_ref(), "Optional"))
            div.actions { button.primary { "Ask the policy" } }
        }
        @match answer {
            None => {}
            Some(Err(problem)) => (notice("bad", parts::sentences(&problem.reason))),
            Some(Ok(answer)) => section.card #answer {
                (notice(if answer.admitted { "good" } else { "bad" }, html! { b { (answer.headline) } }))
                h2 { "Why" }
                ol.timeline { @for step in answer.steps.iter().chain(&answer.warnings) { li { div { (step) } } } }
            },
        }
    };
    Ok(tab(&user, "/trust/explain", content))
}

/// A page under the section's own tabs.
pub(super) fn tab(user: &User, current: &str, content: Markup) -> Markup {
    let page = html! {
        header.title {
            div { h1 { "Trust" } p { "Who may come in and go out, and on what terms." } }
            @if user.is_operator() { div.actions { a.button href="/trust/undo" { "Undo last change" } } }
        }
        nav.tabs aria-label="Trust" {
            @for (path, name) in TABS { a href=(path) aria-current=[(path == current).then_some("page")] { (name) } }
        }
        (content)
    };
    let title = TABS.iter().find(|(path, _)| *path == current).map_or("Trust", |(_, name)| name);
    frame(user, "/trust", title, page)
}

fn grids(user: &User, policy: &Policy, now: SystemTime) -> Markup {
    let rows = html! {
        @for grid in policy.grids() {
            @let name = html! {
                a href=(link("/trips", &[("grid", grid.nickname())])) { b { (grid.nickname()) } }
                small { (grid.url()) @if !grid.keys().is_empty() { " · known by key" } }
            };
            (row(user, grid.rule(), name, &Amendment { who: grid.nickname().into(), ..Amendment::default() }, now))
        }
        tr {
            td { b { "Every other grid" } small { "The default" } }
            @for way in [Way::In, Way::Out] { td data-label=(way_words(way)) { (parts::level(policy.default_level(way))) } }
            td.end { @if user.is_operator() { a href="/trust/change?who=default" { "Change" } } }
        }
    };
    table("Grid", rows)
}

fn table(subject: &str, rows: Markup) -> Markup {
    html! {
        table.rows.levels {
            thead { tr { th { (subject) } th { (way_words(Way::In)) } th { (way_words(Way::Out)) } th { span.unseen { "Actions" } } } }
            tbody { (rows) }
        }
    }
}

fn row(user: &User, rule: &Rule, name: Markup, whom: &Amendment, now: SystemTime) -> Markup {
    let remarks = rule
        .attributes()
        .into_iter()
        .filter(|(key, _)| ["expires", "note", "message", "source"].contains(key));
    html! {
        tr {
            td {
                (name)
                @if !rule.is_live(now) { " " (badge("", "expired")) }
                @for (key, value) in remarks { small { (key) ": " (said(&value)) } }
            }
            @for way in [Way::In, Way::Out] {
                td data-label=(way_words(way)) { @if let Some(level) = rule.level(way) { (parts::level(level)) } @else { span.muted { "not set" } } }
            }
            td.end {
                @if user.is_operator() {
                    a href=(change::address(whom)) { "Change" }
                    a href=(change::address(&Amendment { remove: true, ..whom.clone() })) { "Remove" }
                }
            }
        }
    }
}

/// How `trust set` and `trust remove` are told which rule is meant.
fn named_by(rule: &Rule) -> Amendment {
    let labelled = |condition: &Condition| format!("{}:{condition}", condition.key());
    let mut conditions = rule.conditions().iter().map(labelled);
    let who = conditions.next().unwrap_or_default();
    Amendment { who, and: Vec::from_iter(conditions).join("\n"), ..Amendment::default() }
}

fn way_words(way: Way) -> &'static str {
    if way == Way::In { "Coming in" } else { "Going out" }
}

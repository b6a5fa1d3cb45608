//! The policy in force.

use std::time::SystemTime;

use axum::extract::Query;
use gridward_trust::policy::{Condition, Policy, Rule, Way, readable};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Page, User, change, frame, here, parts,
    parts::{badge, empty, link, notice, said},
};
use crate::{admin::forms::Amendment, ops::policy::describe};

const RULES_PER_PAGE: usize = 100;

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
    /// Counted from 0.
    page: usize,
    done: Option<Done>,
    /// The policy file as the change left it.
    mark: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Done {
    Changed,
    Nothing,
    Undone,
}

pub(super) async fn page(user: User, Query(View { find, page, done, mark }): Query<View>) -> Page {
    let (policy, now) = (user.admin.policy.load_full(), SystemTime::now());
    let wanted = find.trim().to_lowercase();
    let matches = |rule: &&Rule| {
        let texts = describe::remarks(rule, now).into_iter().map(|(_, text)| text);
        texts.chain([rule.to_string()]).any(|text| text.to_lowercase().contains(&wanted))
    };
    let search =
        || Vec::from_iter(policy.rules().iter().rev().filter(|rule| wanted.is_empty() || matches(rule)));
    let found = tokio::task::block_in_place(search);
    let page = page.min(found.len().saturating_sub(1) / RULES_PER_PAGE);
    let (first, rules) = (page * RULES_PER_PAGE, found.chunks(RULES_PER_PAGE).nth(page).unwrap_or_default());
    let turn = |page: usize| link("/trust", &[("find", &find), ("page", &page.to_string())]) + "#rules";
    let is_latest = !mark.is_empty() && user.ops().policy_mark().await.is_ok_and(|present| present == mark);
    let content = html! {
        @match done {
            Some(Done::Changed) if is_latest => (notice("good", html! { "The policy has changed, and is in force. " a href="/trust/undo" { "Undo" } })),
            Some(Done::Changed) => (notice("info", html! { "That change was made, and the policy has changed again since." })),
            Some(Done::Nothing) => (notice("info", html! { "The policy said so already, so nothing was changed." })),
            Some(Done::Undone) => (notice("good", html! { "The last change has been taken back." })),
            None => {}
        }
        @if let Some(fault) = user.admin.policy.fault.load_full() {
            (notice("bad", html! { p { b { "The policy on disk is not in force. This is the last good one." } } (parts::sentences(&fault)) }))
        }
        (here::blocked(&user).await)
        @if policy.observe_only() { (notice("warn", html! { "Observe-only: nobody is refused, and refusals are only recorded." })) }
        section.card.flush #grids { header { h2 { "Grids" } } (grids(&user, &policy, now)) }
        section.card.flush #rules {
            header {
                h2 { "Rules" }
                @if !policy.rules().is_empty() {
                    form role="search" { input type="search" name="find" value=(find) placeholder="Rule, note or source" aria-label="Find a rule"; }
                }
            }
            @if policy.rules().is_empty() {
                (empty("No rules", "A rule gives a level to a host, an address, an avatar or a viewer. Try a change, or import a ban list."))
            } @else {
                (table("For", html! { @for rule in rules { (row(&user, rule, said(&rule.to_string()), &named_by(rule), now)) } }))
                @if rules.len() < policy.rules().len() {
                    footer {
                        span.muted { @if rules.is_empty() { "No rule matches" } @else { (first + 1) " to " (first + rules.len()) " of " (found.len()) ", latest first" } }
                        @if page > 0 { a.button rel="prev" href=(turn(page - 1)) { "Newer" } }
                        @if first + rules.len() < found.len() { a.button rel="next" href=(turn(page + 1)) { "Older" } }
                    }
                }
            }
        }
    };
    Ok(tab(&user, "/trust", content))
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
            td { b { "Every other grid" } small { "The default" } (remarks(policy.default_rule(), now)) }
            @for way in [Way::In, Way::Out] { td data-label=(way_words(way)) { (levels(policy.default_rule(), way, now)) } }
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
    html! {
        tr {
            td {
                (name)
                @if !rule.is_live(now) { " " (badge("", "expired")) }
                (remarks(rule, now))
            }
            @for way in [Way::In, Way::Out] {
                td data-label=(way_words(way)) { (levels(rule, way, now)) }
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

fn remarks(rule: &Rule, now: SystemTime) -> Markup {
    html! { @for (key, value) in describe::remarks(rule, now) { small { (key) ": " (said(&value)) } } }
}

/// The level for one way, when it ends, and what follows it.
fn levels(rule: &Rule, way: Way, now: SystemTime) -> Markup {
    let periods = rule.timeline(way, if rule.is_live(now) { now } else { SystemTime::UNIX_EPOCH });
    html! {
        @if periods.is_empty() { span.muted { "not set" } }
        @for (place, period) in periods.iter().enumerate() {
            @if place == 0 { (parts::level(period.level)) } @else { small { "then " (period.level) } }
            @if let Some(end) = period.until { small { "until " (readable(end)) } }
        }
    }
}

/// How `trust set` and `trust remove` are told which rule is meant.
pub(super) fn named_by(rule: &Rule) -> Amendment {
    let labelled = |condition: &Condition| match condition.key() {
        "grid" if !condition.to_string().contains(':') && rule.conditions().len() == 1 => {
            condition.to_string()
        }
        key => format!("{key}:{condition}"),
    };
    let mut conditions = rule.conditions().iter().map(labelled);
    let who = conditions.next().unwrap_or("default".into());
    Amendment { who, and: Vec::from_iter(conditions).join("\n"), ..Amendment::default() }
}

fn way_words(way: Way) -> &'static str {
    if way == Way::In { "Coming in" } else { "Going out" }
}

//! The doctor's report, on our own set-up or on the way to a far grid.

use axum::Form;
use gridward_wire::text::count;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    User, frame, parts,
    parts::{badge, field, heading, link, notice},
};
use crate::ops::{
    doctor,
    doctor::{Doctor, Outcome, Report, Step},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Patient {
    /// Blank for this grid.
    #[serde(default)]
    address: String,
}

pub(super) async fn page(user: User) -> Markup {
    show(&user, "", html! {})
}

/// A `POST`, because it calls other machines.
pub(super) async fn examine(user: User, Form(Patient { address }): Form<Patient>) -> Markup {
    let (admin, policy, address) = (&user.admin, user.admin.policy.load_full(), address.trim());
    let doctor = Doctor { dir: &admin.dir, config: &admin.config, policy: &policy, grids: &admin.grids };
    let result = match (!address.is_empty()).then(|| doctor::address(address, &policy)) {
        None => findings("This grid", "", &doctor.own().await),
        Some(Ok(far)) => findings(address, &far.grid.to_string(), &doctor.far(&far).await),
        Some(Err(cause)) => notice("bad", parts::sentences(&cause.to_string())),
    };
    show(&user, address, result)
}

fn show(user: &User, address: &str, result: Markup) -> Markup {
    let content = html! {
        (heading("Doctor", "Finds out why teleports fail. It changes nothing, on any grid."))
        @if user.is_operator() {
            div.pair {
                form.card.stack method="post" action="/doctor#report" data-slow="Checking this grid" {
                    div { h2 { "This grid" } p.muted { "Its set-up and its ports, from this machine." } }
                    div.actions { button.primary { "Check this grid" } }
                }
                form.card.stack method="post" action="/doctor#report" data-slow="Checking the way there" {
                    (field("Another grid: a nickname or an address", "address", Some(address), "grid.example:8002:Old Plaza"))
                    div.actions { button.primary { "Check the way there" } }
                }
            }
        } @else {
            (notice("info", html! { "The doctor calls other machines, so only the operator's token can send it." }))
        }
        p #progress .notice.info role="status" hidden {}
        (result)
    };
    frame(user, "/doctor", "Doctor", content)
}

/// `grid` is the far grid's URL, or empty.
fn findings(patient: &str, grid: &str, report: &Report) -> Markup {
    let warnings = report.steps.iter().filter(|step| step.outcome == Outcome::Warning).count();
    html! {
        section.card #report {
            h2 {
                (parts::said(patient)) " "
                @if !report.good { (badge("bad", "failed")) }
                @else if warnings > 0 { (badge("warn", count(warnings, "warning"))) }
                @else { (badge("good", "all is well")) }
            }
            ol.timeline {
                @for step in &report.steps {
                    @let (tone, word) = match step.outcome {
                        Outcome::Ok => ("good", "ok"),
                        Outcome::Warning => ("warn", "warning"),
                        Outcome::Failed => ("bad", "failed"),
                    };
                    li class=(tone) {
                        div { b.sentence { (step.name.replace('-', " ").replace("url", "URL").replace("dns", "DNS").replace("tls", "TLS")) } small { (parts::quoted(&step.text)) } @if let Some(mend) = mend(step, grid) { p.value { (mend) } } }
                        div { (badge(tone, word)) }
                    }
                }
            }
        }
    }
}

/// A mend that the console can make leads to its page. Any other is in the command's words.
fn mend(step: &Step, grid: &str) -> Option<Markup> {
    let pair = html! { a href="/trust/partners" { "pair again" } };
    let change = link("/trust/change", &[("who", grid)]);
    Some(match step.code? {
        "blocked" | "would-block" => html! {
            @let way = if step.name == "policy-out" { "out" } else { "in" };
            a href=(link("/trust/explain", &[("grid", grid), ("way", way)])) { "See why" } ", or " a href=(change) { "change its level" } "."
        },
        "not-their-partner" => {
            html! { "If both operators agree, " (pair) ". Otherwise " a href=(change) { "lower it here too" } "." }
        }
        "not-our-partner" => html! { "Ask its operator to lower this grid too. If both agree, " (pair) "." },
        "key-mismatch" => {
            html! { "The gateway follows a rotation by itself. Otherwise ask its operator whether that key is theirs, and " (pair) "." }
        }
        "broken-policy" => {
            html! { "Mend that line, or " a href="/trust/undo" { "go back to the last version" } ". The last good policy is still in force." }
        }
        "list-unused" => html! { "Check the way to that partner, by its nickname, in the form above." },
        _ => parts::quoted(step.mend.as_ref()?),
    })
}

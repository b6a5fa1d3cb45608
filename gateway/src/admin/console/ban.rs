//! Banning a person, which also logs them out.

use axum::{Form, extract::Query, response::IntoResponse};
use http::StatusCode;
use maud::{Markup, html};

use super::{
    Page, Problem, User, change, frame, parts,
    parts::{field, heading, notice, said},
};
use crate::{
    admin::once,
    ops::people::{Ban, Banned, Person},
};

/// The page that asks before banning `who`.
pub(super) fn address(who: impl ToString) -> String {
    parts::link("/ban", &[("who", &who.to_string())])
}

pub(super) async fn ask(user: User, Query(ban): Query<Ban>) -> Page {
    user.require_operator()?;
    Ok(form(&user, &ban, None).await)
}

pub(super) async fn ban(user: User, Form(ban): Form<Ban>) -> impl IntoResponse {
    let Banned { person, changed, kicked, .. } =
        match user.ops().ban(ban.clone()).await.map_err(Problem::from) {
            Ok(banned) => banned,
            Err(problem) => return (problem.status, form(&user, &ban, Some(&problem)).await),
        };
    let content = html! {
        (heading("Banned", ""))
        section.card.narrow #banned {
            (notice("good", html! {
                (said(&person.to_string())) " is banned" @if kicked { ", and has been logged out." } @else { ". Nobody was logged out." }
            }))
            @if changed.changes.is_empty() { p { "The policy said so already, and has not changed." } } @else { (parts::lines(&changed.changes)) }
            (change::remarks(&changed.afterwards, &changed.warnings))
            div.actions {
                a.button href="/here" { "Back to who is here" }
                a.button href=(parts::link("/trust/change", &[("who", &person.avatar.to_string())])) { "See the rule" }
            }
        }
    };
    (StatusCode::OK, frame(&user, "/here", "Banned", content))
}

/// Asks whom to ban.
pub(super) fn search(who: &str) -> Markup {
    html! {
        form.card.fields.thirds action="/ban" {
            (field("Ban someone, here or not", "who", Some(who), "Name, First.Last @grid, or id"))
            div.actions { button { "Find them" } }
        }
    }
}

async fn form(user: &User, ban: &Ban, problem: Option<&Problem>) -> Markup {
    let found = match ban.who.trim() {
        "" => None,
        who => Some(user.ops().find_person(who).await.map_err(Problem::from)),
    };
    let content = html! {
        (heading("Ban this person?", ""))
        @if let Some(problem) = found.as_ref().and_then(|found| found.as_ref().err()).or(problem) {
            (notice("bad", parts::sentences(&problem.reason)))
        }
        @if let Some(Ok(person)) = &found { (terms(person, ban)) } @else { (search(&ban.who)) }
    };
    frame(user, "/here", "Ban this person?", content)
}

fn terms(person: &Person, ban: &Ban) -> Markup {
    let device = person.client.device();
    html! {
        form.card.narrow.stack method="post" action=(once::action("/ban")) {
            p { @if person.name.is_some() { b { (said(&person.to_string())) } br; } span.id { (person.avatar) } }
            p {
                @if person.is_resident() { "They are logged out if they are here, and cannot travel to other grids. They can still log in here." }
                @else { "They are logged out if they are here, and refused when they come again." }
            }
            input type="hidden" name="who" value=(person.avatar);
            (field("For how long", "for", Some(&ban.length), "For good; or 7 days, or a date"))
            (field("Private note", "note", Some(&ban.note), "Optional"))
            (field("What they are told", "message", Some(&ban.message), "Optional"))
            @if !device.is_empty() {
                label.tick {
                    input type="checkbox" name="device" value="true" checked[ban.device];
                    span {
                        "Ban their machine too, which stops every avatar that uses it"
                        @for (key, digest) in device { small.id { (key) " " (said(digest)) } }
                    }
                }
            }
            div.actions { button.primary.danger { "Ban" } a.button href="/here" { "Cancel" } }
        }
    }
}

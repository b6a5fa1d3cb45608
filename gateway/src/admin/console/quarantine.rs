//! Everything that waits in quarantine, to release or dismiss.

use axum::{
    extract::{Path, Query},
    response::Redirect,
};
use gridward_store::{Held, Waiting};
use gridward_wire::text::count;
use maud::{Markup, html};

use super::{
    Page, Problem, User, confirm, frame, parts,
    parts::{ago, badge, empty, heading, notice, said},
};
use crate::admin::forms::Older;

pub(super) async fn page(user: User, Query(Older { before }): Query<Older>) -> Page {
    let (listed, policy) = (user.ops().quarantine(before).await?, user.admin.policy.load_full());
    let content = html! {
        (heading("Quarantine", "Objects that the gateway has kept for you to look at, newest first."))
        section.card #quarantine aria-label="Objects" {
            @if listed.total == 0 {
                (empty("Nothing waits", "An object that vetting holds back, or a delivery that was not taken, is listed here."))
            } @else {
                h2 { (count(listed.total, "object")) " waiting" }
            }
            @for Waiting { held, trip } in &listed.waiting {
                (row(&user, held, html! {
                    @if let Some(trip) = trip {
                        a href={ "/trips/" (trip.id) } { (said(&parts::traveller(trip))) } " · " (parts::crossing(&policy, trip))
                    } @else {
                        span.id { (held.avatar) }
                    }
                    " · " (ago(held.held))
                }))
            }
        }
        @if before.is_some() || listed.next.is_some() {
            div.actions {
                @if before.is_some() { a.button href="/quarantine" { "Newest" } }
                @if let Some(next) = listed.next { a.button rel="next" href={ "/quarantine?before=" (next) } { "Older" } }
            }
        }
    };
    Ok(frame(&user, "/quarantine", "Quarantine", content))
}

/// One object, with what `user` can do about it.
pub(super) fn row(user: &User, held: &Held, more: Markup) -> Markup {
    let path = format!("/quarantine/{}", held.number);
    html! {
        div.held {
            div { b { (said(&held.name)) } small { (said(&held.reason)) } small { "Number " (held.number) " · " (more) } }
            div.actions {
                a.button href={ (path) "/object.xml" } { "Download" }
                @if held.released.is_some() {
                    (badge("good", "released"))
                } @else if user.is_operator() {
                    a.button href={ (path) "/release" } { "Release" }
                    a.button href={ (path) "/dismiss" } { "Dismiss" }
                }
            }
        }
    }
}

pub(super) async fn ask_dismiss(user: User, Path(number): Path<i64>) -> Page {
    let (held, _) = user.ops().held(number).await?;
    let what = html! {
        p { "“" b { (said(&held.name)) } "” is in quarantine because:" }
        (notice("warn", said(&held.reason)))
        p { "The gateway's copy is deleted, and can no longer be released or downloaded. The trip keeps a record of it. This cannot be undone." }
    };
    confirm::ask(&user, "/quarantine", "Dismiss this object?", what, "Dismiss it", "/quarantine")
}

pub(super) async fn dismiss(user: User, Path(number): Path<i64>) -> Result<Redirect, Problem> {
    user.ops().dismiss(number).await?;
    Ok(Redirect::to("/quarantine"))
}

//! Who is on this grid, and which residents are abroad.

use axum::{
    Form,
    extract::{Path, Query},
    response::Redirect,
};
use gridward_store::Stay;
use gridward_wire::{GridUrl, text::count};
use maud::{Markup, html};
use serde::Deserialize;
use uuid::Uuid;

use super::{
    Page, Problem, User, ban, change, confirm, frame, parts,
    parts::{ago, badge, empty, heading, notice, said},
};
use crate::{admin::once, directory};

/// Of each list. `gridward who` has everyone.
const MAX_SHOWN: usize = 500;

#[derive(Deserialize)]
pub(super) struct View {
    was_present: Option<bool>,
    sent_home: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct Farewell {
    reason: String,
}

pub(super) async fn page(user: User, Query(View { was_present, sent_home }): Query<View>) -> Page {
    let mut stays = directory::who(&user.admin.store).await?;
    stays.sort_by_key(|stay| std::cmp::Reverse(stay.since));
    let (abroad, here): (Vec<_>, Vec<_>) = stays.into_iter().partition(|stay| stay.abroad_at.is_some());
    let content = html! {
        (heading("Who is here", "As the gateway last saw them. Moves within a grid do not pass through it."))
        @match was_present {
            Some(true) => (notice("good", html! { "The avatar has been kicked." })),
            Some(false) => (notice("info", html! { "That avatar was not here, so nobody was logged out. Any leftover login was cleared." })),
            None => {}
        }
        @if let Some(number) = sent_home { (notice("good", html! { "Sent home: " (count(number, "visitor")) "." })) }
        (blocked(&user).await)
        section.card.flush #here {
            header { h2 { "On this grid " (badge("", here.len())) } }
            @if here.is_empty() { (empty("Nobody is here", "Residents appear when they log in, and visitors when they arrive.")) } @else { (table(&user, &here)) }
        }
        section.card.flush #abroad {
            header { h2 { "Residents abroad " (badge("", abroad.len())) } }
            @if abroad.is_empty() { (empty("Nobody is abroad", "A resident is listed here from leaving until coming home or logging out.")) } @else { (table(&user, &abroad)) }
        }
        @if user.is_operator() { (ban::search("")) }
    };
    Ok(frame(&user, "/here", "Who is here", content))
}

/// Names the visitors who are here although the policy refuses them, and offers to send them home.
pub(super) async fn blocked(user: &User) -> Markup {
    let people = user.ops().blocked_here().await.unwrap_or_default();
    html! {
        @if !people.is_empty() {
            form.card #blocked method="post" action=(once::action("/here/send-home")) {
                h2 { "Blocked, but still here" }
                (change::all_lines(&Vec::from_iter(people.iter().map(ToString::to_string))))
                @if user.is_operator() {
                    div.actions { button.danger { "Send them home" } span.muted { "They are logged out, and log in again on their own grid." } }
                }
            }
        }
    }
}

pub(super) async fn send_home(user: User) -> Result<Redirect, Problem> {
    Ok(Redirect::to(&format!("/here?sent_home={}", user.ops().send_home(None).await?.len())))
}

pub(super) async fn ask_kick(user: User, Path(avatar): Path<Uuid>) -> Page {
    let stay = directory::who(&user.admin.store).await?.into_iter().find(|stay| stay.avatar == avatar);
    let what = html! {
        p { @if let Some(stay) = &stay { b { (said(&stay.avatar_name)) } br; } span.id { (avatar) } }
        @if stay.is_none() { (notice("info", html! { "They are not listed as here." })) }
        p { "Their viewer is logged out. They can come back unless you " a href=(ban::address(avatar)) { "ban them" } "." }
        p { label { span { "What they are told" } input name="reason" value="The grid's operator has logged you out." maxlength="200" required; } }
    };
    confirm::ask(&user, "/here", "Kick this avatar?", what, "Kick", "/here")
}

pub(super) async fn kick(
    user: User,
    Path(avatar): Path<Uuid>,
    Form(Farewell { reason }): Form<Farewell>,
) -> Result<Redirect, Problem> {
    let kicked = user.ops().kick(avatar.to_string(), reason).await?;
    Ok(Redirect::to(&format!("/here?was_present={}", kicked.was_present)))
}

fn table(user: &User, stays: &[Stay]) -> Markup {
    let policy = user.admin.policy.load();
    let grid = |url: &GridUrl| said(&parts::grid_name(&policy, &url.to_string()));
    html! {
        table.rows.levels.people {
            thead { tr { th { "Traveller" } th { "Last entered" } th { "Last seen" } th { span.unseen { "Actions" } } } }
            tbody {
                @for stay in stays.iter().take(MAX_SHOWN) {
                    tr {
                        td {
                            b { (said(&stay.avatar_name)) }
                            small {
                                @if let Some(home) = &stay.home { "Visitor from " (grid(home)) } @else { "Resident" }
                                @if let Some(far) = &stay.abroad_at { ", visiting " (grid(far)) }
                            }
                            small.id { (stay.avatar) }
                        }
                        td data-label="Last entered" { @if let Some(region) = &stay.region { (said(region)) } @else { span.muted { "not known" } } }
                        td.muted data-label="Last seen" { (ago(stay.seen)) small { "came " (ago(stay.since)) } }
                        td.end {
                            a href={ "/trips?avatar=" (stay.avatar) } { "Trips" }
                            @if user.is_operator() && stay.abroad_at.is_none() { a href={ "/avatars/" (stay.avatar) "/kick" } { "Kick" } }
                            @if user.is_operator() { a href=(ban::address(stay.avatar)) { "Ban" } }
                        }
                    }
                }
            }
        }
        @if stays.len() > MAX_SHOWN { footer.muted { "The latest " (MAX_SHOWN) " are shown; " code { "gridward who" } " lists all." } }
    }
}

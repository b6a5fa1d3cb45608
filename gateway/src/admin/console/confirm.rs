//! Releasing an object and erasing a person. Neither can be undone.

use anyhow::Context;
use axum::{
    extract::Path,
    response::{IntoResponse, Redirect},
};
use gridward_store::TripFilter;
use gridward_trust::vetting;
use gridward_wire::text::count;
use maud::{Markup, html};
use uuid::Uuid;

use super::{
    Page, Problem, User, frame, parts,
    parts::{heading, notice, said},
    trips::download,
};

pub(super) async fn object(user: User, Path(number): Path<i64>) -> Result<impl IntoResponse, Problem> {
    let (_, object) = user.ops().held(number).await?;
    let export = crate::trip::work(move || vetting::export(&object)).await?.with_context(|| {
        format!("this object cannot be made loadable; `gridward audit export --held {number} --raw` gives it as it came")
    })?;
    Ok((download("application/octet-stream"), export.xml2))
}

pub(super) async fn ask_release(user: User, Path(number): Path<i64>) -> Page {
    let (held, _) = user.ops().held(number).await?;
    let what = html! {
        p { "“" b { (said(&held.name)) } "” was held back because:" }
        (notice("warn", said(&held.reason)))
        p { "Releasing puts it into its owner's My Suitcase, scripts and all, and tells them. This cannot be undone." }
    };
    ask(&user, "/trips", "Release this object?", what, "Release it", &format!("/trips/{}", held.trip))
}

pub(super) async fn release(user: User, Path(number): Path<i64>) -> Result<Redirect, Problem> {
    Ok(Redirect::to(&format!("/trips/{}", user.ops().release(number).await?.trip)))
}

pub(super) async fn ask_erase(user: User, Path(avatar): Path<Uuid>) -> Page {
    let filter = TripFilter { avatar: Some(avatar), ..TripFilter::default() };
    let latest = user.admin.store.trips(filter, None, 1).await?.trips.pop();
    let what = html! {
        p { @if let Some(trip) = &latest { b { (said(&parts::traveller(trip))) } br; } span.id { (avatar) } }
        p { "Their trips, logins, snapshots, quarantined objects and choices are removed from the database. The log notes \
             that someone was erased, without saying who. Backups, exports and the policy are not touched." }
        (notice("warn", html! { "This cannot be undone." }))
    };
    ask(&user, "/trips", "Erase this person?", what, "Erase for good", &format!("/trips?avatar={avatar}"))
}

pub(super) async fn erase(user: User, Path(avatar): Path<Uuid>) -> Page {
    let erased = user.ops().erase(avatar).await?;
    let content = html! {
        (heading("Erased", ""))
        section.card.narrow {
            (notice("good", html! {
                "Erased " (count(erased.trips, "trip")) ", " (count(erased.records, "record")) " and " (count(erased.other, "other item")) "."
            }))
            @if erased.mentions_kept > 0 { p { "Kept " (count(erased.mentions_kept, "record")) " of other people in which the id occurs." } }
            a.button href="/trips" { "Back to trips" }
        }
    };
    Ok(frame(&user, "/trips", "Erased", content))
}

/// A question whose yes posts to the page's own address.
pub(super) fn ask(user: &User, section: &str, question: &str, what: Markup, yes: &str, back: &str) -> Page {
    user.require_operator()?;
    let content = html! {
        (heading(question, ""))
        form.card.narrow method="post" action=(crate::admin::once::action("")) {
            (what)
            div.actions { button.primary.danger { (yes) } a.button href=(back) { "Cancel" } }
        }
    };
    Ok(frame(user, section, question, content))
}

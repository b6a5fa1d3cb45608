//! Changing the policy: what a change would do, and then the change.

use axum::{Form, extract::Query, response::Redirect};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Page, Problem, User, parts,
    parts::{choice, count, empty, field, link, notice, said},
    trust::tab,
};
use crate::{admin::forms::Amendment, ops::replay::Replay};

pub(super) const CHANGED: &str = "/trust?done=changed";
pub(super) const LEVELS: [(&str, &str); 3] =
    [("blocked", "Blocked"), ("untrusted", "Untrusted"), ("trusted", "Trusted")];
const MAX_TRIPS_SHOWN: usize = 12;

#[derive(Deserialize)]
pub(super) struct Seen {
    mark: String,
}

pub(super) async fn preview(user: User, Query(amendment): Query<Amendment>) -> Page {
    let asked = amendment.clone();
    let edited = match amendment.is_stated() {
        true => Some(user.ops().preview(|policy, now| asked.edit(policy, now)).await.map_err(Problem::from)),
        false => None,
    };
    let content = match edited {
        None => form(&amendment),
        Some(Err(problem)) => html! { (notice("bad", parts::sentences(&problem.reason))) (form(&amendment)) },
        Some(Ok(edited)) => html! {
            form.card #confirm method="post" action="/trust/change" {
                h2 { "Make this change?" }
                (effects(&edited.changes, &edited.warnings))
                @for (name, value) in fields(&amendment) { @if !value.is_empty() { input type="hidden" name=(name) value=(value); } }
                (buttons(&user, "Make the change"))
            }
            (last_week(&user, &user.ops().replay(edited.policy).await?))
            @if !amendment.remove { h2.apart { "Adjust it" } (form(&amendment)) }
        },
    };
    Ok(tab(&user, "/trust/change", content))
}

pub(super) async fn apply(user: User, Form(amendment): Form<Amendment>) -> Result<Redirect, Problem> {
    user.ops().edit_policy(|policy, now| amendment.edit(policy, now), false).await?;
    Ok(Redirect::to(CHANGED))
}

pub(super) async fn ask_undo(user: User) -> Page {
    user.require_operator()?;
    let content = match user.ops().undoable().await? {
        None => {
            html! { section.card { (empty("Nothing to undo", "A change made here or with gridward trust can be taken back.")) } }
        }
        Some(undo) => html! {
            form.card #confirm method="post" action="/trust/undo" {
                h2 { "Take back the last change?" }
                @if undo.changes.is_empty() { p { "The policy file goes back to its last version." } } @else { (parts::lines(&undo.changes)) }
                input type="hidden" name="mark" value=(undo.mark);
                div.actions { button.primary { "Undo it" } a.button href="/trust" { "Cancel" } }
            }
            (last_week(&user, &user.ops().replay(undo.policy).await?))
        },
    };
    Ok(tab(&user, "", content))
}

pub(super) async fn undo(user: User, Form(Seen { mark }): Form<Seen>) -> Result<Redirect, Problem> {
    user.ops().undo(Some(mark)).await?;
    Ok(Redirect::to("/trust?done=undone"))
}

/// The page that shows what `amendment` would do.
pub(super) fn address(amendment: &Amendment) -> String {
    link("/trust/change", &fields(amendment))
}

pub(super) fn effects(changes: &[String], warnings: &[String]) -> Markup {
    html! {
        @if changes.is_empty() { p { "Nothing would change." } } @else { (parts::lines(changes)) }
        @if !warnings.is_empty() { (notice("warn", parts::lines(warnings))) }
    }
}

pub(super) fn buttons(user: &User, yes: &str) -> Markup {
    html! {
        @if user.is_operator() {
            div.actions { button.primary { (yes) } a.button href="/trust" { "Cancel" } span.muted { "It takes effect at once, and can be undone." } }
        } @else {
            p.muted { "Only the operator's token can make it." }
        }
    }
}

pub(super) fn last_week(user: &User, Replay { tried, is_partial, changed, untried }: &Replay) -> Markup {
    let policy = user.admin.policy.load();
    html! {
        section.card.flush #rehearsal {
            header { h2 { "What it would have done to the last week" } }
            div.inset {
                p {
                    @if *tried == 0 { "There are no trips from the last seven days to try it on." } @else {
                        b { (changed.len()) " of " @if *is_partial { "the latest " } (count(tried, "trip")) }
                        " would be judged otherwise than by the present policy."
                    }
                }
                @if !untried.is_empty() {
                    (notice("warn", html! { "Rules on " b { (untried.join(", ")) } " could not be tried in full, so the true number may differ." }))
                }
                p.muted.small {
                    "Tried on what a record keeps: grids, avatar and region. Addresses, viewers, devices and user levels are not on \
                     record. Consent is taken as given, and limits are not tried. A resident can always come home."
                }
            }
            @if !changed.is_empty() {
                table.rows.levels {
                    thead { tr { th { "Trip" } th { "Now" } th { "With the change" } th.end { "When" } } }
                    tbody {
                        @for (trip, before, after) in changed.iter().take(MAX_TRIPS_SHOWN) {
                            tr {
                                td {
                                    a.whole href={ "/trips/" (trip.id) } { (said(&parts::traveller(trip))) }
                                    small { (parts::heading_of(trip)) " " (said(&parts::grid_name(&policy, parts::far_grid(trip).unwrap_or_default()))) }
                                }
                                td data-label="Now" { (parts::level(*before)) }
                                td data-label="Then" { (parts::level(*after)) }
                                td.end.muted { (parts::ago(trip.began)) }
                            }
                        }
                    }
                }
                @if changed.len() > MAX_TRIPS_SHOWN { footer.muted { "and " (changed.len() - MAX_TRIPS_SHOWN) " more" } }
            }
        }
    }
}

fn form(amendment: &Amendment) -> Markup {
    // Whoever comes by a rule's "Change" link to add a note must not block it in passing.
    let unchanged = if amendment.who.is_empty() { [].as_slice() } else { &[("", "As it is")] };
    let levels = [unchanged, &LEVELS, &[("partner", "Partner (needs its key)")]].concat();
    html! {
        form.card.fields.thirds action="/trust/change" {
            (field("For", "who", Some(&amendment.who), "Nickname, host, address or avatar id"))
            (choice("Level", "level", amendment.level.as_ref(), &levels))
            (choice("Which way", "way", amendment.way.as_ref(), &[("", "Both ways"), ("in", "Coming in"), ("out", "Going out")]))
            (field("URL, for a new nickname", "url", amendment.url.as_ref(), "http://grid.example:8002"))
            (field("Ends", "expires", amendment.expires.as_ref(), "Never, a date, or 7d"))
            label { span { "Only if also" } textarea name="and" rows="1" placeholder="region:Vault" { (amendment.and) } }
            (field("Private note", "note", amendment.note.as_ref(), "Optional"))
            (field("What a refused traveller is told", "message", amendment.message.as_ref(), "Optional"))
            div.actions { button.primary { "Preview" } }
        }
    }
}

fn fields(amendment: &Amendment) -> [(&str, &str); 9] {
    let Amendment { who, and, remove, level, way, url, expires, note, message } = amendment;
    let [level, way, url, expires, note, message] =
        [level, way, url, expires, note, message].map(|text| text.as_deref().unwrap_or_default());
    [
        ("who", who),
        ("and", and),
        ("remove", if *remove { "true" } else { "" }),
        ("level", level),
        ("way", way),
        ("url", url),
        ("expires", expires),
        ("note", note),
        ("message", message),
    ]
}

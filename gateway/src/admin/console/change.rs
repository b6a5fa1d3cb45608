//! Changing the policy: what a change would do, and then the change.

use std::time::SystemTime;

use axum::{Form, extract::Query, response::Redirect};
use gridward_trust::{
    Level,
    policy::{Edited, Policy, readable},
};
use gridward_wire::text::count;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Page, Problem, User, parts,
    parts::{choice, empty, field, link, notice, said},
    trust::tab,
};
use crate::{
    admin::{forms::Amendment, once},
    ops::{
        policy::{Changed, describe, mark},
        replay::Replay,
    },
};

pub(super) const LEVELS: [(&str, &str); 3] =
    [("blocked", "Blocked"), ("untrusted", "Untrusted"), ("trusted", "Trusted")];
const MAX_TRIPS_SHOWN: usize = 12;
/// Of one list. Those after the first few are folded away.
const MAX_LINES: usize = 10_000;
const UNFOLDED_LINES: usize = 20;

#[derive(Deserialize)]
pub(super) struct Seen {
    mark: String,
}

/// Names the form's fields and the policy as they were previewed.
#[derive(Deserialize)]
pub(super) struct Previewed {
    pub(super) seen: Option<String>,
}

pub(super) async fn preview(user: User, Query(amendment): Query<Amendment>) -> Page {
    show(&user, amendment, html! {}).await
}

/// Makes only the change that was previewed. Any other is previewed in its turn.
pub(super) async fn apply(
    user: User,
    Query(Previewed { seen }): Query<Previewed>,
    Form(amendment): Form<Amendment>,
) -> Result<Result<Redirect, Markup>, Problem> {
    let (ops, asked) = (user.ops(), amendment.clone());
    if seen.is_some() && seen != Some(self::seen(&user, &address(&amendment)).await?) {
        return show(&user, amendment, not_as_previewed()).await.map(Err);
    }
    let changed = ops.edit_policy(Box::new(|policy, now| asked.edit(policy, now)), false).await?;
    if amendment.send_home {
        // The next page names whoever is still here.
        _ = ops
            .send_home(None)
            .await
            .inspect_err(|error| tracing::warn!("cannot send visitors home: {error:#}"));
    }
    Ok(Ok(done(&changed)))
}

/// Leads to the page that says how an edit went.
pub(super) fn done(changed: &Changed) -> Redirect {
    match changed.changes.is_empty() {
        true => Redirect::to("/trust?done=nothing"),
        false => Redirect::to(&format!("/trust?done=changed&mark={}", changed.mark)),
    }
}

/// For [`Previewed`]. `asked` is all that the form says.
pub(super) async fn seen(user: &User, asked: &str) -> Result<String, Problem> {
    Ok(mark(&(user.ops().policy_mark().await? + asked)))
}

pub(super) fn not_as_previewed() -> Markup {
    notice(
        "warn",
        html! { b { "Nothing has been changed yet." } " The form or the policy is not as it was in the last preview, so here is a new one." },
    )
}

async fn show(user: &User, mut amendment: Amendment, above: Markup) -> Page {
    let (ops, is_stated) = (user.ops(), amendment.is_stated());
    let present = fill(&mut amendment, &user.admin.policy.load(), SystemTime::now());
    let form = form(&amendment, present.as_deref());
    let alone = |above| tab(user, "/trust/change", html! { (above) form action="/trust/change" { (form) } });
    if !is_stated {
        return Ok(alone(above));
    }
    let (seen, asked) = (seen(user, &address(&amendment)).await?, amendment.clone());
    let edited =
        match ops.preview(Box::new(|policy, now| asked.edit(policy, now))).await.map_err(Problem::from) {
            Ok(edited) => edited,
            Err(problem) => return Ok(alone(notice("bad", parts::sentences(&problem.reason)))),
        };
    if edited.changes.is_empty() {
        return Ok(alone(html! { (above) section.card #confirm { (effects(&edited)) } }));
    }
    let blocked = ops.blocked_by(edited.policy.clone()).await?;
    let content = html! {
        (above)
        form.stack method="post" action=(once::action(&format!("/trust/change?seen={seen}"))) {
            section.card #confirm {
                h2 { "Make this change?" }
                (effects(&edited))
                @if !blocked.is_empty() {
                    label.tick #blocked {
                        input type="checkbox" name="send_home" value="true" checked[amendment.send_home];
                        span { "Send home the " (count(blocked.len(), "blocked visitor")) " who would still be here, by logging them out" }
                    }
                    (all_lines(&Vec::from_iter(blocked.iter().map(ToString::to_string))))
                }
                (buttons(user, "Make the change"))
            }
            (last_week(user, &ops.replay(edited.policy).await?))
            @if amendment.remove {
                @for (name, value) in fields(&amendment).into_iter().filter(|(_, value)| !value.is_empty()) { input type="hidden" name=(name) value=(value); }
            } @else { h2.apart { "Adjust it" } (form) }
        }
    };
    Ok(tab(user, "/trust/change", content))
}

/// Puts an entry's present values into the fields that say nothing. Gives its levels, if there is one.
fn fill(amendment: &mut Amendment, policy: &Policy, now: SystemTime) -> Option<String> {
    let rule = policy.rule_for(&amendment.subject().ok()?.target().ok()?)?;
    if !amendment.clear_blank && !amendment.remove {
        let (periods, is_stated) = (describe::present(rule, now), amendment.is_stated());
        let Amendment { who, and, level, url, expires, note, message, clear_blank, .. } = amendment;
        // A message is for one block, and is not offered for the next.
        let is_same_block = level.as_deref() == Some("blocked")
            && expires.is_none()
            && periods.first().is_some_and(|it| it.level == Level::Blocked && it.until.is_none());
        if level.is_none() && rule.is_live(now) || is_same_block {
            *message = message.take().or(describe::message(rule, now));
        }
        let mut ends = Vec::from_iter(periods.iter().filter_map(|period| period.until));
        ends.dedup();
        if let ([end], false, true) = (&ends[..], is_stated, rule.is_live(now)) {
            *expires = Some(readable(*end));
        }
        let grid = policy.grid_named(who.trim()).filter(|_| and.trim().is_empty());
        *url = url.take().or(grid.map(|grid| grid.url().to_string()));
        (*note, *clear_blank) = (note.take().or(rule.note().map(str::to_owned)), true);
    }
    Some(rule.levels_from(now) + if rule.is_live(now) { "" } else { " (expired)" })
}

pub(super) async fn ask_undo(user: User) -> Page {
    user.require_operator()?;
    let content = match user.ops().undoable().await? {
        None => {
            html! { section.card { (empty("Nothing to undo", "A change made here or with gridward trust can be taken back.")) } }
        }
        Some(undo) => html! {
            form.card #confirm method="post" action=(once::action("/trust/undo")) {
                h2 { "Take back the last change?" }
                @if undo.changes.is_empty() { p { "The policy file goes back to its last version." } } @else { (all_lines(&undo.changes)) }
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
    // A browser sends line breaks as CRLF.
    let amendment = Amendment { and: amendment.and.replace('\r', ""), ..amendment.clone() };
    link("/trust/change", &fields(&amendment).map(|(name, value)| (name, value.trim())))
}

pub(super) fn effects(edited: &Edited) -> Markup {
    html! {
        @if edited.changes.is_empty() { p { "Nothing would change." } } @else { (all_lines(&edited.changes)) }
        (remarks(&edited.afterwards, &edited.warnings))
    }
}

pub(super) fn remarks(afterwards: &[String], warnings: &[String]) -> Markup {
    html! {
        @if !afterwards.is_empty() { (notice("info", all_lines(afterwards))) }
        @if !warnings.is_empty() { (notice("warn", all_lines(warnings))) }
    }
}

/// A list of which every line can be read.
pub(super) fn all_lines(lines: &[String]) -> Markup {
    let (first, rest) = lines.split_at(lines.len().min(UNFOLDED_LINES));
    html! {
        (parts::lines(first))
        @if !rest.is_empty() {
            details {
                summary { (rest.len()) " more" }
                ul.lines {
                    @for line in rest.iter().take(MAX_LINES) { li.sentence { (parts::quoted(line)) } }
                    @if rest.len() > MAX_LINES { li.muted { "and " (rest.len() - MAX_LINES) " more, which " code { "gridward trust" } " prints with --json" } }
                }
            }
        }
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
                    "Tried on each trip's grids, avatar and region, and not on addresses, viewers, devices or user levels. Consent is \
                     taken as given, and limits are not tried. Nobody is stopped from going home."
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

/// `present` is the entry's levels, if it exists.
fn form(amendment: &Amendment, present: Option<&str>) -> Markup {
    // Whoever comes by a rule's "Change" link to add a note must not block it in passing.
    let unchanged = if amendment.who.is_empty() { [].as_slice() } else { &[("", "As it is")] };
    let levels = [unchanged, &LEVELS, &[("partner", "Partner (needs its key)")]].concat();
    // The other fields hold this entry's values, which must not pass to another.
    let is_fixed = amendment.clear_blank;
    html! {
        div.card.fields.thirds {
            @if let Some(levels) = present { p.wide #present { "Now: " b { (levels) } } }
            @if is_fixed { input type="hidden" name="clear_blank" value="true"; }
            label {
                span { "For" }
                input name="who" value=(amendment.who) readonly[is_fixed] placeholder="Nickname, host, address or avatar id" autocomplete="off" spellcheck="false";
            }
            (choice("Level", "level", amendment.level.as_ref(), &levels))
            (choice("Which way", "way", amendment.way.as_ref(), &[("", "Both ways"), ("in", "Coming in"), ("out", "Going out")]))
            (field("URL, for a nickname", "url", amendment.url.as_ref(), "http://grid.example:8002"))
            (field("Ends", "expires", amendment.expires.as_ref(), "7 days, a date, or never"))
            label { span { "Only if also" } textarea name="and" rows="1" readonly[is_fixed] placeholder=[(!is_fixed).then_some("region:Vault")] { (amendment.and) } }
            (field("Private note", "note", amendment.note.as_ref(), "Optional"))
            (field("What a refused traveller is told", "message", amendment.message.as_ref(), "Optional"))
            div.actions { button.primary formmethod="get" formaction="/trust/change" { "Preview" } }
        }
    }
}

fn fields(amendment: &Amendment) -> [(&str, &str); 10] {
    let Amendment { who, and, remove, level, way, url, expires, note, message, clear_blank, .. } = amendment;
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
        ("clear_blank", if *clear_blank { "true" } else { "" }),
    ]
}

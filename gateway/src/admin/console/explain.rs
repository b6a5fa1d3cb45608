//! Questions to the policy.

use axum::{
    extract::{Path, Query},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use uuid::Uuid;

use super::{
    Problem, User, change, parts,
    parts::{choice, field, notice},
    trust::{named_by, tab},
};
use crate::admin::forms::Question;

pub(super) async fn page(user: User, Query(question): Query<Question>) -> Markup {
    let answer = match question.grid.trim() {
        "" => None,
        _ => Some(question.clone().answer(&user.ops()).await.map_err(Problem::from)),
    };
    let content = html! {
        form.card.fields.thirds action="/trust/explain#answer" {
            (choice("Who", "way", question.way.as_ref(), &[("in", "A visitor from"), ("out", "A resident going to")]))
            (field("Grid", "grid", Some(&question.grid), "Nickname, host or host:port"))
            (field("Region", "region", question.region.as_ref(), "Optional"))
            (field("Avatar", "avatar", question.avatar.as_ref(), "Optional: a name or an id"))
            (field("IP address", "address", question.address.as_ref(), "Optional"))
            (field("Viewer", "viewer", question.viewer.as_ref(), "Optional"))
            (field("MAC", "mac", question.mac.as_ref(), "Optional"))
            (field("ID0", "id0", question.id0.as_ref(), "Optional"))
            (field("A resident's user level", "user_level", question.user_level.as_ref(), "Optional"))
            div.actions { button.primary { "Ask the policy" } }
        }
        @match answer {
            None => {}
            Some(Err(problem)) => (notice("bad", parts::sentences(&problem.reason))),
            Some(Ok(answer)) => section.card #answer {
                @let tone = match (answer.admitted, answer.untried.is_empty()) { (false, _) => "bad", (_, true) => "good", _ => "warn" };
                (notice(tone, html! {
                    b { (answer.headline) }
                    @if let Some(rule) = &answer.entry { " " a href=(change::address(&named_by(rule))) { "See the rule" } }
                }))
                h2 { "Why" }
                ol.timeline { @for step in answer.steps.iter().chain(&answer.warnings) { li { div { (step) } } } }
            },
        }
    };
    tab(&user, "/trust/explain", content)
}

/// Leads from a trip to the rule that decided it. A record holds only the rule's kind and its line then.
pub(super) async fn rule_of_trip(user: User, Path(id): Path<Uuid>) -> Result<Response, Problem> {
    let trip = user.admin.store.story(id).await?.ok_or_else(|| Problem::missing("trip"))?.trip;
    if let Some(rule) = user.ops().rule_behind(&trip).await? {
        return Ok(Redirect::to(&change::address(&named_by(&rule))).into_response());
    }
    let content = notice(
        "info",
        html! {
            "No rule in the policy file decides that trip now. Its rule has ended or been removed, or was on a partner's list. "
            a href={ "/trips/" (id) } { "Back to the trip" }
        },
    );
    Ok(tab(&user, "", content).into_response())
}

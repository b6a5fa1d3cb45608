//! Becoming partners with another gateway: one side invites, and the other accepts.

use std::time::{Duration, SystemTime};

use axum::{Form, response::Redirect};
use gridward_certs::invite::Code;
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Problem, User, parts,
    parts::{field, link, notice},
    trust::tab,
};
use crate::{
    admin::{forms::typed, once},
    ops::Unmet,
};

const INVITE_LIFETIME: Duration = Duration::from_hours(1);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Invitation {
    #[serde(deserialize_with = "typed")]
    nickname: Option<String>,
    #[serde(deserialize_with = "typed")]
    url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Acceptance {
    #[serde(default, deserialize_with = "typed")]
    nickname: Option<String>,
    code: String,
}

#[derive(Deserialize)]
pub(super) struct Withdrawal {
    id: String,
}

/// What the two forms hold.
type Typed = (Invitation, Acceptance);

pub(super) async fn page(user: User) -> (StatusCode, Markup) {
    show(&user, Ok(html! {}), Typed::default()).await
}

pub(super) async fn invite(user: User, Form(typed): Form<Invitation>) -> (StatusCode, Markup) {
    let make = async {
        let url = typed.url.as_deref().map(str::parse).transpose().map_err(Problem::bad)?;
        let code =
            user.ops().invite(typed.nickname.clone(), url, SystemTime::now() + INVITE_LIFETIME).await?;
        Ok(html! {
            section.card {
                h2 { "Send this code to the other grid's operator, and to nobody else" }
                p #code .value.id.secret { (code) }
                p.muted { "They paste it on this page of their console, or after " code { "gridward trust accept" }
                    ". It works once, within an hour, and is shown nowhere else." }
            }
        })
    };
    show(&user, make.await, (typed, Acceptance::default())).await
}

pub(super) async fn accept(user: User, Form(typed): Form<Acceptance>) -> (StatusCode, Markup) {
    let pair = async {
        let (ops, code) = (user.ops(), || typed.code.parse::<Code>().map_err(Problem::bad));
        let (paired, when) = match ops.accept(code()?, typed.nickname.clone()).await {
            Ok(paired) => (paired, "now partners"),
            // A code that is sent again has been used, and has done its work.
            Err(error) => (ops.paired_by(&code()?).await.ok_or(error)?, "partners already"),
        };
        Ok(notice(
            "good",
            html! {
                p { b { (paired.url.authority()) " and this grid are " (when) "." } " Here it is called " (paired.nickname) "." }
                p { "Its key is " span.id { (paired.key) } }
                @if !paired.notes.is_empty() { (parts::lines(&paired.notes)) }
            },
        ))
    };
    show(&user, pair.await, (Invitation::default(), typed)).await
}

pub(super) async fn withdraw(
    user: User,
    Form(Withdrawal { id }): Form<Withdrawal>,
) -> Result<Redirect, Problem> {
    match user.ops().withdraw(id).await {
        // The page shows whether it was used meanwhile.
        Err(error) if !error.is::<Unmet>() => Err(error.into()),
        _ => Ok(Redirect::to("/trust/partners")),
    }
}

/// After a failure, the forms keep what was `typed`.
async fn show(user: &User, result: Result<Markup, Problem>, typed: Typed) -> (StatusCode, Markup) {
    let (status, above, (invitation, acceptance)) = match result {
        Ok(above) => (StatusCode::OK, above, Typed::default()),
        Err(problem) => (problem.status, notice("bad", parts::sentences(&problem.reason)), typed),
    };
    let (invites, policy) = (user.ops().invites().await, user.admin.policy.load_full());
    let partners = Vec::from_iter(policy.partners(SystemTime::now()));
    let content = html! {
        (above)
        @if user.is_operator() {
            div.pair {
                form.card.stack method="post" action=(once::action("/trust/partners/invite")) {
                    div { h2 { "Invite a grid" } p.muted { "Whoever uses the code becomes a partner: trusted, and known by key. To invite a blocked grid, give its URL." } }
                    (field("What to call it", "nickname", invitation.nickname, "Optional"))
                    (field("Only for the grid at", "url", invitation.url, "Optional"))
                    div.actions { button.primary { "Make a code" } }
                }
                form.card.stack method="post" action=(once::action("/trust/partners/accept")) {
                    div { h2 { "Accept an invite" } p.muted { "The grid that made the code becomes a partner. Both gateways must be serving. Naming it lifts a block on it." } }
                    label { span { "The code" } input name="code" value=(acceptance.code) required autocomplete="off" spellcheck="false"; }
                    (field("What to call it", "nickname", acceptance.nickname, "Optional"))
                    div.actions { button.primary { "Become partners" } }
                }
            }
        }
        @match invites {
            Err(error) => (notice("bad", parts::sentences(&format!("{error:#}")))),
            Ok(invites) if invites.is_empty() => {}
            Ok(invites) => section.card #invites {
                h2 { "Open invites" }
                @for open in invites {
                    form.held method="post" action=(once::action("/trust/partners/withdraw")) {
                        div { b { "For " (open.guest()) } small { "Good until " (parts::moment(open.expires)) } }
                        @if user.is_operator() { button name="id" value=(open.id) { "Withdraw" } }
                    }
                }
            },
        }
        section.card #partners {
            h2 { "Partners" }
            @if partners.is_empty() { (parts::empty("No partners yet", "Partners talk over mutual TLS, and vouch for their own travellers.")) }
            @for partner in partners {
                div.held {
                    div { b { (partner.nickname()) } " " span.muted { (partner.url()) } @for key in partner.keys() { small.id { (key) } } }
                    @if user.is_operator() { a href=(link("/trust/change", &[("who", partner.nickname())])) { "Change" } }
                }
            }
        }
    };
    (status, tab(user, "/trust/partners", content))
}

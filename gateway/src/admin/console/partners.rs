//! Becoming partners with another gateway: one side invites, and the other accepts.

use std::time::{Duration, SystemTime};

use axum::Form;
use gridward_certs::invite::Code;
use gridward_wire::GridUrl;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Problem, User, parts,
    parts::{field, notice},
    trust::tab,
};
use crate::admin::forms::typed;

const INVITE_LIFETIME: Duration = Duration::from_hours(1);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Invitation {
    #[serde(deserialize_with = "typed")]
    nickname: Option<String>,
    #[serde(deserialize_with = "typed")]
    url: Option<GridUrl>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Acceptance {
    #[serde(default, deserialize_with = "typed")]
    nickname: Option<String>,
    code: String,
}

pub(super) async fn page(user: User) -> Markup {
    show(&user, Ok(html! {}))
}

pub(super) async fn invite(user: User, Form(Invitation { nickname, url }): Form<Invitation>) -> Markup {
    let make = async {
        let code = user.ops().invite(nickname, url, SystemTime::now() + INVITE_LIFETIME).await?;
        Ok(html! {
            section.card {
                h2 { "Send this code to the other grid's operator, and to nobody else" }
                p #code .value.id.secret { (code) }
                p.muted { "They paste it on this page of their console, or after " code { "gridward trust accept" }
                    ". It works once, within an hour, and is not shown again." }
            }
        })
    };
    show(&user, make.await)
}

pub(super) async fn accept(user: User, Form(Acceptance { nickname, code }): Form<Acceptance>) -> Markup {
    let pair = async {
        let paired = user.ops().accept(code.parse::<Code>().map_err(Problem::bad)?, nickname).await?;
        Ok(notice(
            "good",
            html! {
                p { b { (paired.url.authority()) " and this grid are now partners." } " Here it is called " (paired.nickname) "." }
                p { "Its key is " span.id { (paired.key) } }
                @if !paired.notes.is_empty() { (parts::lines(&paired.notes)) }
            },
        ))
    };
    show(&user, pair.await)
}

fn show(user: &User, result: Result<Markup, Problem>) -> Markup {
    let (policy, none) = (user.admin.policy.load(), None::<&str>);
    let partners = Vec::from_iter(policy.partners(SystemTime::now()));
    let content = html! {
        (result.unwrap_or_else(|problem| notice("bad", parts::sentences(&problem.reason))))
        @if user.is_operator() {
            div.pair {
                form.card.stack method="post" action="/trust/partners/invite" {
                    div { h2 { "Invite a grid" } p.muted { "Whoever uses the code becomes a partner: trusted, and known by key." } }
                    (field("What to call it", "nickname", none, "Optional"))
                    (field("Only for the grid at", "url", none, "Optional"))
                    div.actions { button.primary { "Make a code" } }
                }
                form.card.stack method="post" action="/trust/partners/accept" {
                    div { h2 { "Accept an invite" } p.muted { "The grid that made the code becomes a partner. Both gateways must be serving." } }
                    label { span { "The code" } input name="code" required autocomplete="off" spellcheck="false"; }
                    (field("What to call it", "nickname", none, "Optional"))
                    div.actions { button.primary { "Become partners" } }
                }
            }
        }
        section.card #partners {
            h2 { "Partners" }
            @if partners.is_empty() { (parts::empty("No partners yet", "Partners talk over mutual TLS, and vouch for their own travellers.")) }
            @for partner in partners {
                div.held { div { b { (partner.nickname()) } " " span.muted { (partner.url()) } @for key in partner.keys() { small.id { (key) } } } }
            }
        }
    };
    tab(user, "/trust/partners", content)
}

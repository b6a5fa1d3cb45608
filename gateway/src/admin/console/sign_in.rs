//! Trades a token for a session.

use axum::{
    Form,
    extract::Query,
    response::{IntoResponse, Redirect, Response},
};
use http::{StatusCode, header};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Problem, User, document, parts::notice};

#[derive(Deserialize)]
pub(super) struct Credentials {
    token: Option<String>,
    /// Set by our own redirect from a link that failed.
    #[serde(default)]
    refused: bool,
}

pub(super) async fn by_link(user: User, Query(shown): Query<Credentials>) -> Result<Response, Problem> {
    match shown.token {
        // Right or wrong, the token leaves the address bar with this redirect.
        Some(token) => Ok(enter(user, &token)
            .await?
            .unwrap_or_else(|| Redirect::to("/signin?refused=true").into_response())),
        None => {
            Ok(form(shown.refused.then_some("That link's token is not one of this gateway's."))
                .into_response())
        }
    }
}

pub(super) async fn by_form(user: User, Form(shown): Form<Credentials>) -> Result<Response, Problem> {
    let refusal = || {
        let page = form(Some("That is not one of this gateway's tokens."));
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], page).into_response()
    };
    Ok(enter(user, &shown.token.unwrap_or_default()).await?.unwrap_or_else(refusal))
}

pub(super) async fn out(user: User) -> impl IntoResponse {
    ([(header::SET_COOKIE, user.sign_out())], Redirect::to("/signin"))
}

pub(super) fn form(fault: Option<&str>) -> Markup {
    let body = html! {
        main.door {
            img src="/icon.svg" alt="" width="48" height="48";
            h1 { "Sign in to Gridward" }
            p.muted { "Paste the token from " code { "keys/admin.token" } " in the gateway's directory. The one in "
                code { "keys/auditor.token" } " signs in read-only." }
            form.card.stack method="post" action="/signin" {
                @if let Some(fault) = fault { (notice("bad", html! { (fault) })) }
                label { span { "Token" } input type="password" name="token" autocomplete="current-password" required autofocus; }
                button.primary { "Sign in" }
            }
        }
    };
    document("Sign in", body)
}

async fn enter(mut user: User, token: &str) -> Result<Option<Response>, Problem> {
    let Some(cookie) = user.sign_in(token.trim())? else { return Ok(None) };
    // A full disk is a good reason to look in, so it must not keep anyone out.
    if let Err(error) = user.ops().record("sign-in", &[]).await {
        tracing::warn!("a sign-in: {error:#}");
    }
    Ok(Some(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()))
}

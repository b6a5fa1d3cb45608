//! Trades a token for a session, and takes the browser back to where it was going.

use axum::{
    Form,
    extract::Query,
    response::{IntoResponse, Redirect, Response},
};
use http::{Request, StatusCode, Uri, header};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Problem, User, document, parts::notice};

/// Encoded, it must fit in the sign-in form.
const MAX_PAGE_BYTES: usize = 1024;

#[derive(Deserialize)]
pub(super) struct Credentials {
    token: Option<String>,
    /// The page to go on to.
    #[serde(default)]
    next: String,
    /// Set by our own redirect from a link that failed.
    #[serde(default)]
    refused: bool,
}

/// What a request was for, should it need a sign-in first.
pub(in crate::admin) struct Intent {
    /// The page that was asked for, or that a form was sent from.
    page: String,
    is_act: bool,
}

impl Intent {
    pub(in crate::admin) fn of<B>(request: &Request<B>) -> Self {
        let is_act = !request.method().is_safe();
        let referrer = || request.headers().get(header::REFERER)?.to_str().ok()?.parse::<Uri>().ok();
        let uri = if is_act { referrer() } else { Some(request.uri().clone()) };
        Self { page: uri.and_then(|uri| Some(uri.path_and_query()?.to_string())).unwrap_or_default(), is_act }
    }
}

pub(super) async fn by_link(user: User, Query(shown): Query<Credentials>) -> Result<Response, Problem> {
    let Some(token) = shown.token else {
        let fault =
            shown.refused.then(|| notice("bad", html! { "That link's token is not one of this gateway's." }));
        return Ok(form(fault, &shown.next).into_response());
    };
    // Right or wrong, the token leaves the address bar with this redirect.
    let entered = enter(user, &token, &shown.next).await?;
    Ok(entered.unwrap_or_else(|| Redirect::to("/signin?refused=true").into_response()))
}

pub(super) async fn by_form(user: User, Form(shown): Form<Credentials>) -> Result<Response, Problem> {
    let refusal = || {
        let page =
            form(Some(notice("bad", html! { "That is not one of this gateway's tokens." })), &shown.next);
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], page).into_response()
    };
    Ok(enter(user, shown.token.as_deref().unwrap_or_default(), &shown.next).await?.unwrap_or_else(refusal))
}

pub(super) async fn out(user: User) -> impl IntoResponse {
    let cookie = user.sign_out();
    if user.role.is_some() && user.has_cookie() {
        record(&user, "sign-out").await;
    }
    ([(header::SET_COOKIE, cookie)], Redirect::to("/signin"))
}

/// What someone who is not signed in gets in place of a page.
pub(super) fn instead(user: &User, intent: &Intent) -> Markup {
    let why = match (user.has_cookie(), intent.is_act) {
        (true, true) => Some("Your session has ended, so nothing was done. Sign in, and try again."),
        (false, true) => Some("You are not signed in, so nothing was done. Sign in, and try again."),
        (true, false) => Some("Your session has ended. Sign in again to go on."),
        (false, false) => None,
    };
    form(why.map(|why| notice("warn", html! { (why) })), &intent.page)
}

fn form(notice: Option<Markup>, next: &str) -> Markup {
    let body = html! {
        main.lone {
            img src="/icon.svg" alt="" width="48" height="48";
            h1 { "Sign in to Gridward" }
            p.muted { "Paste the token from " code { "keys/admin.token" } " in the gateway's directory. The one in "
                code { "keys/auditor.token" } " signs in read-only." }
            form.card.stack method="post" action="/signin" {
                @if let Some(notice) = notice { (notice) }
                input type="hidden" name="next" value=(own_page(next));
                label { span { "Token" } input type="password" name="token" autocomplete="current-password" required autofocus; }
                button.primary { "Sign in" }
            }
        }
    };
    document("Sign in", body)
}

async fn enter(mut user: User, token: &str, next: &str) -> Result<Option<Response>, Problem> {
    let Some(cookie) = user.sign_in(token.trim())? else { return Ok(None) };
    record(&user, "sign-in").await;
    Ok(Some(([(header::SET_COOKIE, cookie)], Redirect::to(own_page(next))).into_response()))
}

/// A full disk is a good reason to look in, so it must not keep anyone in or out.
async fn record(user: &User, code: &str) {
    if let Err(error) = user.ops().record(code, &[]).await {
        tracing::warn!("a {code}: {error:#}");
    }
}

/// `next` if it is a path on this listener, or else the overview. A browser reads `//` and `/\` as another host.
fn own_page(next: &str) -> &str {
    let is_path =
        next.starts_with('/') && !["//", "/\\", "/sign"].iter().any(|start| next.starts_with(start));
    if is_path && next.len() <= MAX_PAGE_BYTES && next.bytes().all(|byte| byte.is_ascii_graphic()) {
        next
    } else {
        "/"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_leads_only_to_a_page_of_this_listener() {
        assert_eq!(own_page("/trips?avatar=a%20b"), "/trips?avatar=a%20b");
        for next in
            ["", "//a.example", "/\\a.example", "/\t/a.example", "https://a.example/", "/signout", "/é"]
        {
            assert_eq!(own_page(next), "/", "{next}");
        }
    }
}

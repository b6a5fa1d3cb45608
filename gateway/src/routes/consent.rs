//! `/consent/<home>/<token>`: where a visitor agrees to the grid's terms.
//!
//! Only a POST consents, because chat programs and mail scanners fetch every link that they see.

use std::time::SystemTime;

use gridward_datadir::terms::Terms;
use gridward_net::{Caller, Response};
use gridward_store::Change;
use gridward_trust::{
    audit::{Entry, Kind},
    cookie::{CONSENT_TOKEN_CHARS, Rejection},
};
use gridward_wire::GridUrl;
use http::{Method, StatusCode, Uri};
use maud::html;
use percent_encoding::percent_decode_str;
use serde_json::json;
use uuid::Uuid;

use crate::{
    refusal::Refusal,
    routes::page,
    trip::{Travel, url_text},
};

/// `below` is the path after `/consent/`.
pub(crate) async fn handle(
    travel: &Travel,
    caller: &Caller,
    method: &Method,
    uri: &Uri,
    below: &str,
) -> Result<Response, Refusal> {
    let show = |status, title, content| Ok(page::show(status, &travel.config.public_url, title, content));
    let (avatar, home) = match open(travel, below) {
        Ok(visitor) => visitor,
        Err(rejection) => return Ok(dead_link(travel, below, rejection)),
    };
    let terms = match Terms::load(&travel.dir) {
        Ok(terms) => terms,
        Err(error) => {
            tracing::error!("cannot show the terms: {error:#}");
            let apology = html! { p { "Please tell this grid's operator, or try again later." } };
            return show(StatusCode::SERVICE_UNAVAILABLE, "The terms cannot be shown", apology);
        }
    };
    let name = travel.asked.get(&(avatar, home.clone()));
    let visitor =
        html! { b { bdi { (name.clone().unwrap_or(avatar.to_string())) } } " of " (home.authority()) };
    let welcome =
        || show(StatusCode::OK, "Welcome", html! { p { (visitor) " has agreed. Please teleport again." } });

    let earlier = travel.store.agreed_terms(avatar, home.clone()).await?;
    if earlier.as_ref() == Some(&terms.hash) {
        return welcome();
    }
    // The form names the terms that it showed, so nobody agrees to a text that came later.
    let is_stale = page::parameter(uri, "terms").is_some_and(|shown| shown != terms.hash);
    if method == Method::POST && !is_stale {
        let detail =
            json!({ "terms": Some(&terms.hash).filter(|hash| !hash.is_empty()), "address": caller.address });
        let entry = Entry {
            kind: Kind::Consent,
            avatar: Some(avatar),
            name,
            home: url_text(&home),
            detail,
            ..Entry::default()
        };
        let changes = vec![Change::Consent { avatar, home, terms: terms.hash }, Change::Record(entry)];
        travel.store.commit(SystemTime::now(), changes).await?;
        return welcome();
    }
    let form = html! {
        @if is_stale { p role="alert" { b { "The terms have just changed, so you have not agreed yet. Please read them again." } } }
        p {
            (visitor) @if earlier.is_some() { " has agreed before, but not to the terms as they now stand." }
            @else { " is about to visit for the first time." }
        }
        p {
            "This grid gets your avatar's name, id and appearance, your IP address and your viewer's details. "
            "It keeps a record of each visit and of what you wear in and out."
        }
        @if !terms.text.trim().is_empty() { blockquote { (terms.text.trim()) } }
        form method="post" action={ "?terms=" (terms.hash) } { button { "I agree" } }
        p { small { "If you do not agree, just close this page." } }
    };
    show(if is_stale { StatusCode::CONFLICT } else { StatusCode::OK }, "Before you visit", form)
}

/// A token does not name its key, so one made under a key that is gone looks like one that was altered.
fn dead_link(travel: &Travel, below: &str, rejection: Rejection) -> Response {
    travel.journal.count("consent-link");
    let is_whole = below.split_once('/').is_some_and(|(_, token)| token.len() == CONSENT_TOKEN_CHARS);
    let (status, title, why) = match rejection {
        Rejection::Expired => (StatusCode::GONE, "This link has expired", "A link is good for one day."),
        _ if is_whole => (
            StatusCode::NOT_FOUND,
            "This link no longer works",
            "This grid has changed its keys since the link was made, or the link was altered.",
        ),
        _ => (
            StatusCode::NOT_FOUND,
            "This link is incomplete",
            "It may have been cut short when it was copied.",
        ),
    };
    let content = html! { p { (why) " Try the teleport again, and you will get a new one." } };
    page::show(status, &travel.config.public_url, title, content)
}

fn open(travel: &Travel, below: &str) -> Result<(Uuid, GridUrl), Rejection> {
    let (home, token) = below.split_once('/').ok_or(Rejection::Altered)?;
    let home = percent_decode_str(home).decode_utf8_lossy().parse().map_err(|_| Rejection::Altered)?;
    Ok((travel.cookies.load().open_consent_token(token, &home, SystemTime::now())?, home))
}

//! `/consent/<home>/<token>`: where a first-time visitor agrees to the grid's terms.
//!
//! Only a POST consents, because chat programs and mail scanners fetch every link that they see.

use std::time::SystemTime;

use gridward_trust::cookie::Rejection;
use gridward_wire::GridUrl;
use http::{Method, StatusCode};
use maud::html;
use percent_encoding::percent_decode_str;
use uuid::Uuid;

use crate::{
    datadir::{TERMS_FILE, files},
    http::{Response, page},
    refusal::Refusal,
    store::Change,
    trip::Travel,
};

/// `below` is the path after `/consent/`.
pub(crate) async fn handle(travel: &Travel, method: &Method, below: &str) -> Result<Response, Refusal> {
    let show = |status, title, content| Ok(page::show(status, &travel.config.public_url, title, content));
    let (avatar, home) = match open(travel, below) {
        Ok(visitor) => visitor,
        Err(rejection) => {
            travel.journal.count("consent-link");
            let (status, title) = match rejection {
                Rejection::Expired => (StatusCode::GONE, "This link has expired"),
                _ => (StatusCode::NOT_FOUND, "This link is incomplete or out of date"),
            };
            return show(
                status,
                title,
                html! { p { "Try the teleport again, and you will get a new one." } },
            );
        }
    };
    let name = travel.asked.get(&(avatar, home.clone())).unwrap_or_else(|| avatar.to_string());
    let visitor = html! { b { bdi { (name) } } " of " (home.authority()) };

    let agreed = travel.store.has_consented(avatar, home.clone()).await?;
    if !agreed && method == Method::POST {
        travel.store.commit(SystemTime::now(), vec![Change::Consent { avatar, home }]).await?;
    }
    if agreed || method == Method::POST {
        return show(
            StatusCode::OK,
            "Welcome",
            html! { p { (visitor) " has agreed. Please teleport again." } },
        );
    }
    let terms = match terms(travel) {
        Ok(terms) => terms,
        Err(error) => {
            tracing::error!("cannot show the terms: {error:#}");
            let apology = html! { p { "Please tell this grid's operator, or try again later." } };
            return show(StatusCode::SERVICE_UNAVAILABLE, "The terms cannot be shown", apology);
        }
    };
    let form = html! {
        p { (visitor) " is about to visit for the first time." }
        p {
            "This grid gets your avatar's name, id and appearance, your IP address and your viewer's details. "
            "It keeps a record of each visit and of what you wear in and out."
        }
        @if let Some(terms) = terms { blockquote { (terms.trim()) } }
        form method="post" { button { "I agree" } }
        p { small { "If you do not agree, just close this page." } }
    };
    show(StatusCode::OK, "Before you visit", form)
}

fn open(travel: &Travel, below: &str) -> Result<(Uuid, GridUrl), Rejection> {
    let (home, token) = below.split_once('/').ok_or(Rejection::Altered)?;
    let home = percent_decode_str(home).decode_utf8_lossy().parse().map_err(|_| Rejection::Altered)?;
    Ok((travel.cookies.load().open_consent_token(token, &home, SystemTime::now())?, home))
}

fn terms(travel: &Travel) -> anyhow::Result<Option<String>> {
    let path = travel.dir.join(TERMS_FILE);
    path.exists().then(|| files::read_text(&path)).transpose()
}

//! `/consent/<home>/<token>`: where a first-time visitor agrees to the grid's terms.
//!
//! Only a POST consents, because chat programs and mail scanners fetch every link that they see.

use std::time::SystemTime;

use gridward_trust::{cookie::Rejection, policy::Denial};
use gridward_wire::{GridUrl, agent::CircuitData, text::printable};
use http::{Method, StatusCode};
use maud::html;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use quick_cache::sync::Cache;
use uuid::Uuid;

use crate::{files, gateway::Gateway, net::Response, page, refusal::Refusal, store::Change};

/// The operator's own terms, in plain text.
pub(crate) const TERMS_FILE: &str = "consent.txt";
const MAX_NAMES: usize = 1024;
/// The brackets of an IPv6 address, which a viewer would take for the end of the link.
const BRACKETS: &AsciiSet = &CONTROLS.add(b'[').add(b']');

/// The names of those who were last asked. A link has no room for one, and works without.
pub(crate) struct Asked(Cache<(Uuid, GridUrl), String>);

impl Asked {
    pub(crate) fn new() -> Self {
        Self(Cache::new(MAX_NAMES))
    }
}

/// The refusal with a link. Whoever gets it can consent, so the visitor's home must have vouched.
pub(crate) fn ask(gateway: &Gateway, circuit: &CircuitData, denial: Denial) -> Refusal {
    let (avatar, home) = (circuit.login().avatar, circuit.home());
    gateway.asked.0.insert((avatar, home.clone()), printable(&circuit.name()));
    let token = gateway.cookies.load().consent_token(avatar, home, SystemTime::now());
    let home = utf8_percent_encode(&home.authority(), BRACKETS).to_string();
    Refusal::Consent(denial, format!("{}consent/{home}/{token}", gateway.config.public_url))
}

/// `below` is the path after `/consent/`.
pub(crate) async fn handle(gateway: &Gateway, method: &Method, below: &str) -> Result<Response, Refusal> {
    let show = |status, title, content| Ok(page::show(status, &gateway.config.public_url, title, content));
    let (avatar, home) = match open(gateway, below) {
        Ok(visitor) => visitor,
        Err(rejection) => {
            gateway.journal.count("consent-link");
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
    let name = gateway.asked.0.get(&(avatar, home.clone())).unwrap_or_else(|| avatar.to_string());
    let visitor = html! { b { bdi { (name) } } " of " (home.authority()) };

    let agreed = gateway.store.has_consented(avatar, home.clone()).await?;
    if !agreed && method == Method::POST {
        gateway.store.commit(SystemTime::now(), vec![Change::Consent { avatar, home }]).await?;
    }
    if agreed || method == Method::POST {
        return show(
            StatusCode::OK,
            "Welcome",
            html! { p { (visitor) " has agreed. Please teleport again." } },
        );
    }
    let terms = match terms(gateway) {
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

fn open(gateway: &Gateway, below: &str) -> Result<(Uuid, GridUrl), Rejection> {
    let (home, token) = below.split_once('/').ok_or(Rejection::Altered)?;
    let home = percent_decode_str(home).decode_utf8_lossy().parse().map_err(|_| Rejection::Altered)?;
    Ok((gateway.cookies.load().open_consent_token(token, &home, SystemTime::now())?, home))
}

fn terms(gateway: &Gateway) -> anyhow::Result<Option<String>> {
    let path = gateway.dir.join(TERMS_FILE);
    path.exists().then(|| files::read_text(&path)).transpose()
}

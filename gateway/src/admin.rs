//! The admin listener: health for anyone who can reach it; the console, the API and the metrics
//! for holders of a token.
//!
//! Every request goes through [`access`], then to a route of [`api`] or [`console`]. Both change
//! things only through [`acts`], which runs the commands' own operations and puts them on record.

mod access;
mod acts;
mod api;
mod console;
mod forms;
mod health;
mod problem;
mod rehearsal;

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::DefaultBodyLimit,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, header};
use tower_service::Service;

pub(crate) use self::health::Status;
use self::{access::Sessions, problem::Problem};
use crate::{
    gateway::Gateway,
    keys,
    net::{
        Request, body,
        budget::Share,
        listener::{Handler, Peer},
    },
};

/// A ban list of some ten thousand lines. Larger ones are for `gridward trust import`.
const MAX_BODY_BYTES: usize = 4 << 20;
/// Before a token has been shown.
const MAX_SIGN_IN_BYTES: usize = 4 << 10;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    // Under `no-referrer` a browser would send our own forms with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
];

#[derive(Clone)]
pub(crate) struct Admin {
    gateway: Arc<Gateway>,
    sessions: Arc<Sessions>,
    router: Router,
}

impl Admin {
    pub(crate) fn new(gateway: Arc<Gateway>) -> anyhow::Result<Self> {
        keys::admin_token(&gateway.dir)?;
        let router = api::router().merge(console::router()).layer(DefaultBodyLimit::disable());
        Ok(Self { gateway, sessions: Arc::new(Sessions::new()), router })
    }

    async fn route(mut self, desk: access::Desk, request: Request) -> Result<Response, Problem> {
        let (mut head, body) = request.into_parts();
        desk.admit(&head)?;
        let (share, limit) = match desk.role {
            Some(_) => (Share::Known, MAX_BODY_BYTES),
            None => (Share::Anyone, MAX_SIGN_IN_BYTES),
        };
        let bytes = body::read_for(share, body, limit).await?;
        let body = Body::from(bytes.clone());
        head.extensions.insert(desk);
        Ok(self.router.call(http::Request::from_parts(head, body)).await.into_response())
    }
}

impl Handler for Admin {
    type Body = Body;

    async fn handle(self, peer: Peer, request: Request) -> Response {
        let desk = access::Desk::new(self.gateway.clone(), self.sessions.clone(), peer, request.headers());
        let is_page = !api::serves(request.uri().path());
        let response = self.route(desk.clone(), request).await.into_response();
        let mut response = problem::dress(response, is_page.then_some(&desk)).await;
        for (name, value) in HEADERS {
            response
                .headers_mut()
                .insert(header::HeaderName::from_static(name), HeaderValue::from_static(value));
        }
        response
    }
}

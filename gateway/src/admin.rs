//! The admin listener: health for anyone who can reach it; the console, the API and the metrics
//! for holders of a token.
//!
//! Every request goes through [`access`], then to a route of [`api`] or [`console`]. Both change
//! things only through [`crate::ops`], as the command line does.

mod access;
mod api;
pub(crate) mod console;
mod forms;
mod methods;
mod once;
mod problem;
mod sessions;

use std::{path::PathBuf, sync::Arc};

use axum::{
    Router,
    body::Body,
    extract::DefaultBodyLimit,
    response::{IntoResponse, Response},
};
use futures_util::future::BoxFuture;
use gridward_datadir::{config::Config, keys, policy_file::LivePolicy};
use gridward_net::{
    Request, body,
    budget::Share,
    listener::{Handler, Peer},
};
use gridward_store::Store;
use http::{HeaderValue, header};
use tower_service::Service;

use self::{console::Intent, problem::Problem, sessions::Sessions};
use crate::{
    grids::Grids,
    ops::status::Monitor,
    refusal::{Journal, Refusal},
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

/// What the console and the API read from.
pub(crate) struct Admin {
    pub(crate) dir: PathBuf,
    pub(crate) config: Arc<Config>,
    pub(crate) policy: Arc<LivePolicy>,
    pub(crate) grids: Arc<Grids>,
    pub(crate) store: Store,
    pub(crate) journal: Journal,
    pub(crate) monitor: Monitor,
}

pub(crate) struct AdminPort {
    admin: Arc<Admin>,
    sessions: Arc<Sessions>,
    acts: Arc<once::Acts>,
    router: Router,
}

impl AdminPort {
    pub(crate) fn new(admin: Admin) -> anyhow::Result<Self> {
        keys::admin_token(&admin.dir)?;
        let router = api::router().merge(console::router()).layer(DefaultBodyLimit::disable());
        Ok(Self {
            admin: admin.into(),
            sessions: Arc::new(Sessions::new()),
            acts: once::Acts::new().into(),
            router,
        })
    }

    async fn route(&self, user: access::User, request: Request) -> Result<Response, Problem> {
        let (mut head, body) = request.into_parts();
        user.admit(&head)?;
        if let Some(key) = once::kept_at(head.uri.path()) {
            user.require_operator()?;
            return self.acts.page(key).await;
        }
        let (share, limit) = match user.role {
            Some(_) => (Share::Known, MAX_BODY_BYTES),
            None => (Share::Anyone, MAX_SIGN_IN_BYTES),
        };
        let bytes = body::read_for(share, body, limit).await.map_err(Refusal::from)?;
        let body = Body::from(bytes.clone());
        let key = once::key(&head, &bytes).filter(|_| user.is_operator() && !api::serves(head.uri.path()));
        head.extensions.insert(user);
        let call = self.router.clone().call(http::Request::from_parts(head, body));
        let answer = async { call.await.into_response() };
        Ok(if let Some(key) = key { self.acts.run(key, answer).await } else { answer.await })
    }
}

impl Handler for AdminPort {
    fn handle(&self, peer: Peer, request: Request) -> BoxFuture<'_, gridward_net::Response> {
        Box::pin(async move {
            let user = access::User::new(self.admin.clone(), self.sessions.clone(), peer, request.headers());
            let intent = (!api::serves(request.uri().path())).then(|| Intent::of(&request));
            let response = self.route(user.clone(), request).await.into_response();
            let mut response = problem::dress(response, intent.map(|intent| (&user, intent))).await;
            for (name, value) in HEADERS {
                response
                    .headers_mut()
                    .insert(header::HeaderName::from_static(name), HeaderValue::from_static(value));
            }
            response.map(gridward_net::streamed)
        })
    }
}

//! The admin listener: health for anyone who can reach it, and the rest for holders of the token.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Query, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use gridward_wire::{GridUrl, xmlrpc::Struct};
use http::{StatusCode, header};
use serde::{Deserialize, Serialize};
use serde_json::json;
use subtle::ConstantTimeEq;
use tower_service::Service;
use uuid::Uuid;

use crate::{
    gateway::Gateway,
    keys,
    net::{
        Request,
        listener::{Handler, Peer},
    },
    store::TripFilter,
};

const USUAL_PAGE: usize = 50;

#[derive(Clone)]
pub(crate) struct Admin(Router);

/// The answer to `GET /api/status`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) version: String,
    pub(crate) public_url: GridUrl,
    pub(crate) trips_under_way: usize,
    /// What needs the operator's attention; empty when all is well.
    pub(crate) problems: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TripQuery {
    avatar: Option<Uuid>,
    grid: Option<GridUrl>,
    verdict: Option<String>,
    after: Option<String>,
    limit: Option<usize>,
}

impl Admin {
    pub(crate) fn new(gateway: Arc<Gateway>) -> anyhow::Result<Self> {
        let credentials: Arc<str> = format!("Bearer {}", keys::admin_token(&gateway.dir)?).into();
        let router = Router::new()
            .route("/api/status", get(status))
            .route("/api/trips", get(trips))
            .layer(middleware::from_fn_with_state(credentials, require_token))
            .route("/health", get("ok\n"));
        Ok(Self(router.with_state(gateway)))
    }
}

impl Handler for Admin {
    type Body = axum::body::Body;

    async fn handle(mut self, peer: Peer, request: Request) -> Response {
        if !peer.tls && !peer.address.is_loopback() {
            return error(StatusCode::FORBIDDEN, "From another machine, use https.");
        }
        self.0.call(request).await.into_response()
    }
}

async fn require_token(
    State(credentials): State<Arc<str>>,
    request: axum::extract::Request,
    next: Next,
) -> Response {
    match request.headers().get(header::AUTHORIZATION) {
        Some(shown) if shown.as_bytes().ct_eq(credentials.as_bytes()).into() => next.run(request).await,
        _ => {
            let refusal =
                error(StatusCode::UNAUTHORIZED, "Send the token in keys/admin.token as a bearer token.");
            ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
        }
    }
}

async fn status(State(gateway): State<Arc<Gateway>>) -> Json<Status> {
    let grid = gateway.grids.own().rpc("link_region", Struct::default().with("region_name", "")).await;
    let lost = gateway.store.lost_notes();
    let problems = [
        grid.err().map(|refusal| refusal.to_string()),
        gateway.policy_fault.load_full().map(|fault| format!("The policy on disk is not in force: {fault}")),
        (lost > 0).then(|| format!("{lost} audit records could not be written; see the log.")),
    ];
    Json(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        public_url: gateway.config.public_url.clone(),
        trips_under_way: gateway.travel.trips.len(),
        problems: problems.into_iter().flatten().collect(),
    })
}

async fn trips(State(gateway): State<Arc<Gateway>>, Query(query): Query<TripQuery>) -> Response {
    let Ok(after) = query.after.as_deref().map(str::parse).transpose() else {
        return error(StatusCode::BAD_REQUEST, "`after` must be the `next` of an earlier page.");
    };
    let filter = TripFilter {
        avatar: query.avatar,
        grid: query.grid,
        verdict: query.verdict,
        ..TripFilter::default()
    };
    match gateway.store.trips(filter, after, query.limit.unwrap_or(USUAL_PAGE)).await {
        Ok(page) => Json(page).into_response(),
        Err(failure) => error(StatusCode::SERVICE_UNAVAILABLE, &failure.to_string()),
    }
}

fn error(status: StatusCode, reason: &str) -> Response {
    (status, Json(json!({ "error": reason }))).into_response()
}

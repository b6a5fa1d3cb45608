//! The routes for programs. `openapi.json` describes each of them.

use axum::{
    Json, Router,
    extract::{Path, Query},
    response::IntoResponse,
    routing::{MethodRouter, get, post},
};
use http::{StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    access::Desk,
    forms::{Amendment, Question, Search},
    health::{self, Status},
    problem::Problem,
};
use crate::{
    cli::trust,
    metrics,
    store::{Page, Story},
};

const OPENAPI: &str = include_str!("openapi.json");

type Answer<T = Value> = Result<Json<T>, Problem>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manner {
    #[serde(default)]
    dry_run: bool,
}

pub(super) fn router() -> Router {
    routes().into_iter().fold(Router::new(), |router, (path, methods)| router.route(path, methods))
}

/// Whether a failure at `path` is told in JSON.
pub(super) fn serves(path: &str) -> bool {
    path.starts_with("/api/") || ["/health", "/ready", "/metrics"].contains(&path)
}

fn routes() -> [(&'static str, MethodRouter); 13] {
    [
        ("/health", get("ok\n")),
        ("/ready", get(ready)),
        ("/metrics", get(metrics)),
        ("/api/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], OPENAPI))),
        ("/api/status", get(status)),
        ("/api/trips", get(trips)),
        ("/api/trips/{id}", get(trip)),
        ("/api/policy", get(policy)),
        ("/api/policy/explain", get(explain)),
        ("/api/policy/edit", post(edit)),
        ("/api/policy/undo", post(undo)),
        ("/api/quarantine/{number}/release", post(release)),
        ("/api/avatars/{id}/erase", post(erase)),
    ]
}

async fn ready(desk: Desk) -> Result<&'static str, Problem> {
    let ready = health::ready(&desk.gateway).await;
    // Only the word, since this needs no token.
    ready.map(|()| "ok\n").map_err(|refusal| Problem::new(StatusCode::SERVICE_UNAVAILABLE, refusal.code()))
}

async fn metrics(desk: Desk) -> Result<impl IntoResponse, Problem> {
    let page = metrics::render(&desk.gateway)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], page))
}

async fn status(desk: Desk) -> Json<Status> {
    Json(health::status(&desk.gateway).await)
}

async fn trips(desk: Desk, Query(search): Query<Search>) -> Answer<Page> {
    let filter = search.filter(&desk.gateway.policy.load())?;
    Ok(Json(desk.gateway.store.trips(filter, search.after, search.limit()).await?))
}

async fn trip(desk: Desk, Path(id): Path<Uuid>) -> Answer<Story> {
    desk.gateway.store.story(id).await?.map(Json).ok_or_else(|| Problem::missing("trip"))
}

async fn policy(desk: Desk) -> Answer {
    desk.with_policy(|file, now| Ok(Json(trust::list(&file.load(now)?, now).json))).await
}

async fn explain(desk: Desk, Query(question): Query<Question>) -> Answer {
    desk.with_policy(|file, now| Ok(Json(question.explain()?.run(&file.load(now)?, now)?.json))).await
}

async fn edit(
    desk: Desk,
    Query(Manner { dry_run }): Query<Manner>,
    Json(amendment): Json<Amendment>,
) -> Answer {
    let edit = desk.with_policy(|file, now| amendment.edit(file, now)).await?;
    let edited = match dry_run {
        true => desk.with_policy(move |file, now| file.preview(&edit, now)).await?,
        false => desk.edit_policy(edit).await?,
    };
    Ok(Json(json!({ "changes": edited.changes, "warnings": edited.warnings, "dry_run": dry_run })))
}

async fn undo(desk: Desk) -> Answer {
    Ok(Json(json!({ "changes": desk.undo(None).await? })))
}

async fn release(desk: Desk, Path(number): Path<i64>) -> Answer {
    Ok(Json(json!({ "released": desk.release(number).await? })))
}

async fn erase(desk: Desk, Path(avatar): Path<Uuid>) -> Answer {
    Ok(Json(json!({ "erased": desk.erase(avatar).await? })))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `tests/admin.rs` holds each route's methods and answers to the document.
    #[test]
    fn the_openapi_document_names_every_route_and_no_other() {
        let document: Value = serde_json::from_str(OPENAPI).unwrap();
        let described: Vec<_> = document["paths"].as_object().unwrap().keys().collect();
        assert_eq!(described, routes().map(|(path, _)| path));
        assert!(described.iter().all(|path| serves(path)));
    }
}

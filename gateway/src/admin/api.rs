//! The routes for programs. `openapi.json` describes each of them.

use axum::{
    Json, Router,
    extract::{Path, Query},
    response::IntoResponse,
    routing::MethodRouter,
};
use gridward_store::Story;
use http::{StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    access::User,
    forms::{Amendment, Older, Question, Search},
    methods::{get, post},
    problem::Problem,
};
use crate::{
    metrics,
    metrics::Gauges,
    ops::{
        people::{Ban, Banned},
        policy::{Changed, describe},
        quarantine_list::Listed,
        status::Status,
        trips::Found,
    },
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

fn routes() -> [(&'static str, MethodRouter); 18] {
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
        ("/api/quarantine", get(quarantine)),
        ("/api/quarantine/{number}/dismiss", post(dismiss)),
        ("/api/policy/ban", post(ban)),
        ("/api/imports", get(imports)),
        ("/api/imports/{name}/retract", post(retract)),
        ("/api/quarantine/{number}/release", post(release)),
        ("/api/avatars/{id}/erase", post(erase)),
    ]
}

async fn ready(user: User) -> Result<&'static str, Problem> {
    let ready = user.admin.monitor.ready().await;
    // Only the word, since this needs no token.
    ready.map(|()| "ok\n").map_err(|refusal| Problem::new(StatusCode::SERVICE_UNAVAILABLE, refusal.code()))
}

async fn metrics(user: User) -> Result<impl IntoResponse, Problem> {
    let admin = &user.admin;
    let (grid, store) = tokio::join!(admin.monitor.check_grid(), admin.store.check_writable());
    let gauges = Gauges {
        is_grid_up: grid.is_ok(),
        is_store_up: store.is_ok(),
        commits_waiting: admin.store.waiting_commits(),
        trips_under_way: admin.monitor.travel.trips.len(),
        is_policy_in_force: admin.policy.fault.load().is_none(),
        records_lost: admin.store.lost_notes(),
    };
    let page = metrics::render(&admin.journal.metrics, &gauges)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], page))
}

async fn status(user: User) -> Json<Status> {
    Json(user.admin.monitor.status().await)
}

async fn trips(user: User, Query(search): Query<Search>) -> Answer<Found> {
    let filter = search.filter(&user.ops()).await?;
    Ok(Json(user.ops().find_trips(filter, search.after, search.limit()).await?))
}

async fn trip(user: User, Path(id): Path<Uuid>) -> Answer<Story> {
    user.admin.store.story(id).await?.map(Json).ok_or_else(|| Problem::missing("trip"))
}

async fn policy(user: User) -> Answer {
    Ok(Json(user.ops().on_policy(|file, now| Ok(describe::list(&file.load(now)?, now).1)).await?))
}

pub(crate) async fn explain(user: User, Query(question): Query<Question>) -> Answer {
    Ok(Json(json!(question.answer(&user.ops()).await?)))
}

async fn edit(
    user: User,
    Query(Manner { dry_run }): Query<Manner>,
    Json(amendment): Json<Amendment>,
) -> Answer<Changed> {
    let (ops, sends_home) = (user.ops(), amendment.send_home && !dry_run);
    let mut changed = ops.edit_policy(Box::new(|policy, now| amendment.edit(policy, now)), dry_run).await?;
    if sends_home {
        let failed = ops.send_home(None).await.err();
        changed.warnings.extend(failed.map(|error| format!("not everyone was sent home: {error:#}")));
        changed.blocked_here = ops.blocked_here().await.unwrap_or(changed.blocked_here);
    }
    Ok(Json(changed))
}

async fn ban(user: User, Json(ban): Json<Ban>) -> Answer<Banned> {
    Ok(Json(user.ops().ban(ban).await?))
}

async fn imports(user: User) -> Answer {
    Ok(Json(json!({ "imports": user.ops().imports().await? })))
}

async fn retract(
    user: User,
    Path(name): Path<String>,
    Query(Manner { dry_run }): Query<Manner>,
) -> Answer<Changed> {
    Ok(Json(user.ops().retract(name, dry_run).await?))
}

async fn undo(user: User) -> Answer {
    Ok(Json(json!({ "changes": user.ops().undo(None).await?.0 })))
}

async fn quarantine(user: User, Query(Older { before }): Query<Older>) -> Answer<Listed> {
    Ok(Json(user.ops().quarantine(before).await?))
}

async fn dismiss(user: User, Path(number): Path<i64>) -> Answer {
    Ok(Json(json!({ "dismissed": user.ops().dismiss(number).await? })))
}

async fn release(user: User, Path(number): Path<i64>) -> Answer {
    Ok(Json(json!({ "released": user.ops().release(number).await? })))
}

async fn erase(user: User, Path(avatar): Path<Uuid>) -> Answer {
    let warnings = user.ops().erasure_warnings(avatar).await?;
    Ok(Json(json!({ "erased": user.ops().erase(avatar).await?, "warnings": warnings })))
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

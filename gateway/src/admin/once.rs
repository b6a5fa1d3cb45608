//! Makes each form of the console act once, however often a browser sends it.
//!
//! A form's address holds a token. The first request with that token and those fields runs, and the others
//! get its answer. A page that an act answers with is kept here and reached by a redirect, so that reloading
//! it and going back to it are plain reads. A failure is not kept, so that the form can be sent again.

use std::sync::Arc;

use axum::{
    body::to_bytes,
    response::{Html, IntoResponse, Redirect, Response},
};
use bytes::Bytes;
use gridward_net::task;
use http::{Method, StatusCode, header, request::Parts};
use quick_cache::sync::Cache;
use ring::digest::{Context, SHA256};
use tokio::sync::Mutex;
use uuid::Uuid;

use super::problem::Problem;

/// The latest acts that are remembered. Only the operator's token adds one.
const MAX_ACTS: usize = 64;
/// Room for a page that holds a whole pasted list twice, escaped.
const MAX_PAGE_BYTES: usize = 16 * super::MAX_BODY_BYTES;
const PAGES: &str = "/done/";

pub(super) struct Acts(Cache<String, Arc<Mutex<Option<Done>>>>);

#[derive(Clone)]
struct Done {
    location: String,
    page: Bytes,
}

/// The address for a form that acts. `path` may have a query.
pub(super) fn action(path: &str) -> String {
    format!("{path}{}once={}", if path.contains('?') { '&' } else { '?' }, Uuid::new_v4().simple())
}

/// What tells this act from all others, if the request is one.
pub(super) fn key(head: &Parts, body: &[u8]) -> Option<String> {
    head.uri.query()?.split('&').find(|pair| pair.starts_with("once=") && head.method == Method::POST)?;
    let mut digest = Context::new(&SHA256);
    [head.uri.to_string().as_bytes(), b"\n", body].into_iter().for_each(|part| digest.update(part));
    Some(hex::encode(digest.finish()))
}

/// The key of the kept page at `path`.
pub(super) fn kept_at(path: &str) -> Option<&str> {
    path.strip_prefix(PAGES)
}

impl Acts {
    pub(super) fn new() -> Self {
        Self(Cache::new(MAX_ACTS))
    }

    pub(super) async fn run(
        &self,
        key: String,
        act: impl Future<Output = Response> + Send + 'static,
    ) -> Response {
        let slot = self.0.get_or_insert_with(&key, || Ok::<_, ()>(Arc::default())).unwrap_or_default();
        // A task of its own, since a second click hangs up on the first.
        let answer = task::spawn(async move {
            let mut slot = slot.lock().await;
            if let Some(done) = &*slot {
                return Redirect::to(&done.location).into_response();
            }
            let response = act.await;
            if response.status().as_u16() >= 400 {
                return response;
            }
            let location = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
            let location = location.map_or(format!("{PAGES}{key}"), str::to_owned);
            let page = to_bytes(response.into_body(), MAX_PAGE_BYTES).await.unwrap_or_default();
            Redirect::to(&slot.insert(Done { location, page }).location).into_response()
        });
        answer.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }

    pub(super) async fn page(&self, key: &str) -> Result<Response, Problem> {
        let gone = || {
            Problem::new(StatusCode::NOT_FOUND, "That page is no longer kept. The log says what was done.")
        };
        let done = self.0.get(key).ok_or_else(gone)?.lock().await.clone();
        Ok(Html(done.ok_or_else(gone)?.page).into_response())
    }
}

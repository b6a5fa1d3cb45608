//! Failures, worded once: as JSON for programs and as a page for people.

use axum::{
    Json,
    body::to_bytes,
    response::{IntoResponse, Response},
};
use gridward_store::StoreError;
use http::{HeaderValue, StatusCode, header};
use serde_json::json;

use super::{access::User, console, console::Intent};
use crate::{ops::Unmet, refusal::Refusal};

const MAX_REASON_BYTES: usize = 64 << 10;
/// What axum puts before a field's name and its fault.
const PREAMBLES: [&str; 2] = ["Failed to deserialize query string: ", "Failed to deserialize form body: "];

/// It leaves a route as plain text, like axum's own rejections, and [`dress`] takes both from there.
#[derive(Debug)]
pub(super) struct Problem {
    pub(super) status: StatusCode,
    pub(super) reason: String,
}

impl Problem {
    pub(super) fn new(status: StatusCode, reason: impl ToString) -> Self {
        Self { status, reason: reason.to_string() }
    }

    pub(super) fn bad(reason: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    pub(super) fn missing(what: &str) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            format_args!("There is no such {what}. It may have been erased, or have aged out."),
        )
    }
}

/// Gives a failure its form. `reader` is whoever asked for a page, and what for.
pub(super) async fn dress(response: Response, reader: Option<(&User, Intent)>) -> Response {
    let status = response.status();
    let content_type = response.headers().get(header::CONTENT_TYPE);
    if status.as_u16() < 400 || content_type.is_some_and(|kind| !kind.as_bytes().starts_with(b"text/plain")) {
        return response;
    }
    let allowed = response.headers().get(header::ALLOW).cloned();
    let reason = to_bytes(response.into_body(), MAX_REASON_BYTES).await.unwrap_or_default();
    let reason = match status {
        _ if !reason.is_empty() => String::from_utf8_lossy(&reason),
        StatusCode::NOT_FOUND => "There is nothing at this address.".into(),
        _ => status.canonical_reason().unwrap_or_default().into(),
    };
    let reason = PREAMBLES.iter().find_map(|preamble| reason.strip_prefix(preamble)).unwrap_or(&reason);
    let mut response = match reader {
        Some((user, intent)) => (status, console::failure(user, &intent, status, reason)).into_response(),
        None => (status, Json(json!({ "error": reason }))).into_response(),
    };
    response.headers_mut().extend(allowed.map(|methods| (header::ALLOW, methods)));
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, self.reason).into_response()
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.status(), refusal)
    }
}

/// The commands' operations fail in sentences, which are the request's fault unless a file is to blame.
impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        match (error.downcast_ref::<Unmet>(), error.downcast_ref::<Refusal>()) {
            (Some(Unmet::Missing(_)), _) => return Self::new(StatusCode::NOT_FOUND, error),
            (Some(Unmet::Conflict(_)), _) => return Self::new(StatusCode::CONFLICT, error),
            (_, Some(refusal)) => return refusal.clone().into(),
            _ => {}
        }
        let is_ours = error.chain().any(|cause| cause.is::<std::io::Error>() || cause.is::<StoreError>());
        let status = if is_ours { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
        Self::new(status, format_args!("{error:#}"))
    }
}

//! Request bodies that the gateway has to read.

use std::time::Duration;

use bytes::Bytes;
use gridward_wire::{Malformed, gzip};
use http::{HeaderMap, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use crate::refusal::Refusal;

/// Bytes held for all requests in flight together.
const BUDGET_BYTES: usize = 512 << 20;
static BUDGET: Semaphore = Semaphore::const_new(BUDGET_BYTES);

/// A body has this long, and a second more for each [`SLOWEST_RATE`] bytes that it delivers.
const FIRST_WAIT: Duration = Duration::from_secs(10);
const SLOWEST_RATE: u64 = 16 << 10;

/// Bytes that count against the budget for as long as they live.
struct Counted {
    bytes: Vec<u8>,
    permit: SemaphorePermit<'static>,
}

/// A small body, inflated if its sender compressed it.
pub(crate) async fn read_plain(headers: &HeaderMap, body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    let bytes = read(body, limit).await?;
    if !is_gzipped(headers) {
        return Ok(bytes);
    }
    let bytes = gzip::inflate(&bytes, limit)?;
    Ok(Bytes::from_owner(Counted { permit: take(bytes.len())?, bytes }))
}

/// A body as it was sent. One that declares more than `limit` is refused unread.
pub(crate) async fn read(mut body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    check_length(&body, limit)?;
    let began = Instant::now();
    // Charged as it arrives: a declared length costs its sender nothing.
    let mut held = Counted { bytes: Vec::new(), permit: take(0)? };
    loop {
        let deadline = began + FIRST_WAIT + Duration::from_secs(held.bytes.len() as u64 / SLOWEST_RATE);
        let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| Refusal::TooSlow)? else {
            return Ok(Bytes::from_owner(held));
        };
        let data =
            frame.map_err(|_| Malformed::new("the body is cut short"))?.into_data().unwrap_or_default();
        if held.bytes.len() + data.len() > limit {
            return Err(Refusal::TooLarge(limit));
        }
        held.permit.merge(take(data.len())?);
        held.bytes.extend_from_slice(&data);
    }
}

pub(crate) fn check_length(body: &Incoming, limit: usize) -> Result<(), Refusal> {
    if body.size_hint().lower() > limit as u64 { Err(Refusal::TooLarge(limit)) } else { Ok(()) }
}

/// Simulators say so in a header of their own (`WebUtil.ServiceOSDRequest`).
pub(crate) fn is_gzipped(headers: &HeaderMap) -> bool {
    let says_gzip =
        |name| headers.get(name).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"gzip"));
    says_gzip("content-encoding")
        || says_gzip("x-content-encoding")
        || media_type(headers) == "application/x-gzip"
}

/// The content type without its parameters.
pub(crate) fn media_type(headers: &HeaderMap) -> &str {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    content_type.and_then(|text| text.split(';').next()).unwrap_or("").trim()
}

fn take(bytes: usize) -> Result<SemaphorePermit<'static>, Refusal> {
    u32::try_from(bytes).ok().and_then(|bytes| BUDGET.try_acquire_many(bytes).ok()).ok_or(Refusal::Busy)
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

//! Request bodies that the gateway has to read.

use std::time::Duration;

use bytes::Bytes;
use gridward_wire::{Malformed, avatar, gzip};
use http::{HeaderMap, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use crate::refusal::Refusal;

/// What anyone's requests may hold together, and apart from that what trips' avatar data may.
static ANYONE: Semaphore = Semaphore::const_new(256 << 20);
static AVATARS: Semaphore = Semaphore::const_new(512 << 20);
/// This much of each body is outside those budgets, so that a login or a teleport gets through
/// however full they are. The number of connections bounds it.
const FREE_BYTES: usize = 32 << 10;

/// A body must deliver this many bytes in each such wait.
const STRIDE_BYTES: usize = 64 << 10;
const STRIDE_WAIT: Duration = Duration::from_secs(10);

/// Bytes that count against a budget for as long as they live.
struct Counted {
    bytes: Vec<u8>,
    budget: &'static Semaphore,
    permit: SemaphorePermit<'static>,
}

/// A small body, inflated if its sender compressed it.
pub(crate) async fn read_plain(headers: &HeaderMap, body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    let bytes = read(body, limit).await?;
    if !is_gzipped(headers) {
        return Ok(bytes);
    }
    let mut held = Counted::new(&ANYONE)?;
    held.push(&gzip::inflate(&bytes, limit)?)?;
    Ok(Bytes::from_owner(held))
}

/// A body as it was sent. One that declares more than `limit` is refused unread.
pub(crate) async fn read(body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    read_into(Counted::new(&ANYONE)?, body, limit).await
}

/// The body of an admitted trip's PUT, for which strangers cannot use up the room.
pub(crate) async fn read_avatar(body: Incoming) -> Result<Bytes, Refusal> {
    read_into(Counted::new(&AVATARS)?, body, avatar::MAX_BYTES).await
}

async fn read_into(mut held: Counted, mut body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    check_length(&body, limit)?;
    let (mut deadline, mut goal) = (Instant::now() + STRIDE_WAIT, STRIDE_BYTES);
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| Refusal::TooSlow)? {
        let data =
            frame.map_err(|_| Malformed::new("the body is cut short"))?.into_data().unwrap_or_default();
        if held.bytes.len() + data.len() > limit {
            return Err(Refusal::TooLarge(limit));
        }
        held.push(&data)?;
        if held.bytes.len() >= goal {
            (deadline, goal) = (Instant::now() + STRIDE_WAIT, held.bytes.len() + STRIDE_BYTES);
        }
    }
    Ok(Bytes::from_owner(held))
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

impl Counted {
    fn new(budget: &'static Semaphore) -> Result<Self, Refusal> {
        Ok(Self { bytes: Vec::new(), budget, permit: budget.try_acquire_many(0).map_err(|_| Refusal::Busy)? })
    }

    /// Charged as it arrives: a declared length costs its sender nothing.
    fn push(&mut self, data: &[u8]) -> Result<(), Refusal> {
        let owed = (self.bytes.len() + data.len()).saturating_sub(FREE_BYTES + self.permit.num_permits());
        let paid = u32::try_from(owed).ok().and_then(|owed| self.budget.try_acquire_many(owed).ok());
        self.permit.merge(paid.ok_or(Refusal::Busy)?);
        self.bytes.extend_from_slice(data);
        Ok(())
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_budget_refuses_large_bodies_and_still_takes_small_ones() {
        static BUDGET: Semaphore = Semaphore::const_new(100);
        let (mut hog, mut login) = (Counted::new(&BUDGET).unwrap(), Counted::new(&BUDGET).unwrap());
        hog.push(&[0; FREE_BYTES + 100]).unwrap();
        login.push(&[0; FREE_BYTES]).unwrap();
        assert!(matches!(login.push(&[0]), Err(Refusal::Busy)));
        drop(hog);
        login.push(&[0; 100]).unwrap();
    }
}

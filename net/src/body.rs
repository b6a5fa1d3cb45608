//! Request bodies that the gateway has to read.
//!
//! Each counts against the [budget](super::budget), along with what will be made of it, for as
//! long as its bytes live. So whoever keeps what was parsed keeps the bytes too.

use std::time::Duration;

use bytes::Bytes;
use gridward_wire::{Malformed, gzip};
use http::{HeaderMap, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout_at};

use super::budget::{Reservation, Share};
use crate::HttpError;

/// The most that a body may cost before it shows itself too large: by inflating, or by coming with
/// no declared length. Simulators declare theirs, and avatar data is inflated elsewhere.
const MAX_UNANNOUNCED_BYTES: usize = 8 << 20;

/// Tags, values and fields in one body. A status call for 2,000 friends has 16,000.
const MAX_PARTS: usize = 100_000;
/// What a part can take once parsed, however short its text. Nested tags take the most.
const PART_BYTES: usize = 160;
/// Of a body's text: itself, the parsed values, and what is sent on, which escapes make longer.
const COPIES: usize = 4;

/// A body must deliver this many bytes in each such wait.
const STRIDE_BYTES: usize = 64 << 10;
const STRIDE_WAIT: Duration = Duration::from_secs(10);

/// Past this, memory is reserved for the whole declared length.
const EARNEST_BYTES: usize = 1 << 20;

/// A simulator gzips avatar data, and the fullest outfit then takes under 10 MB.
const MAX_GZIPPED_AVATAR_BYTES: usize = 32 << 20;
/// Plain text takes twice its size to find broken.
const MAX_PLAIN_AVATAR_BYTES: usize = 24 << 20;

/// A body on its way in, held to its limit, its pace and the budget.
pub(super) struct Arriving {
    body: Incoming,
    limit: usize,
    length: usize,
    /// By when it must have reached which length.
    stride: (Instant, usize),
    pub(super) room: Reservation,
}

struct Counted {
    bytes: Vec<u8>,
    room: Reservation,
}

/// A stranger's document, inflated if its sender compressed it, with memory reserved for parsing.
pub async fn read_plain(headers: &HeaderMap, body: Incoming, limit: usize) -> Result<Bytes, HttpError> {
    read_plain_for(Share::Anyone, headers, body, limit).await
}

pub async fn read_plain_for(
    share: Share,
    headers: &HeaderMap,
    body: Incoming,
    limit: usize,
) -> Result<Bytes, HttpError> {
    let Counted { mut bytes, mut room } = receive(share, body, limit).await?;
    if is_gzipped(headers) {
        // What is larger than that holds gzip in base64, which shrinks by only a quarter.
        bytes = gzip::inflate(&bytes, limit.min(MAX_UNANNOUNCED_BYTES.max(2 * bytes.len())))?;
    }
    let parts = count_parts(&bytes);
    if parts > MAX_PARTS {
        return Err(
            Malformed::new(format_args!("it has more than {MAX_PARTS} tags, values or fields")).into()
        );
    }
    room.fit_unpacked(COPIES * bytes.len() + PART_BYTES * parts)?;
    Ok(Bytes::from_owner(Counted { bytes, room }))
}

/// A stranger's body as it was sent, with one copy reserved. One that declares more than `limit`
/// is refused unread.
pub async fn read(body: Incoming, limit: usize) -> Result<Bytes, HttpError> {
    read_for(Share::Anyone, body, limit).await
}

pub async fn read_for(share: Share, body: Incoming, limit: usize) -> Result<Bytes, HttpError> {
    let mut deferred = receive(share, body, limit).await?;
    deferred.room.fit_unpacked(2 * deferred.bytes.len())?;
    Ok(Bytes::from_owner(deferred))
}

/// The body of an admitted trip's PUT, as it was sent.
pub async fn read_avatar(body: Incoming, gzipped: bool) -> Result<Bytes, HttpError> {
    let limit = if gzipped { MAX_GZIPPED_AVATAR_BYTES } else { MAX_PLAIN_AVATAR_BYTES };
    receive(Share::Known, body, limit).await.map(Bytes::from_owner)
}

/// About what `document` takes once parsed.
pub fn parsed_size(document: &[u8]) -> usize {
    document.len() + PART_BYTES * count_parts(document)
}

async fn receive(share: Share, body: Incoming, limit: usize) -> Result<Counted, HttpError> {
    let (mut arriving, mut bytes) = (Arriving::new(share, body, limit)?, Vec::new());
    while let Some(piece) = arriving.next().await? {
        // Growing by steps would leave copies behind. Its sender has by now shown that it is large.
        if bytes.len() >= EARNEST_BYTES && arriving.body.size_hint().lower() > 0 {
            bytes.reserve_exact(piece.len() + arriving.body.size_hint().lower() as usize);
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(Counted { bytes, room: arriving.room })
}

impl Arriving {
    pub(super) fn new(share: Share, body: Incoming, limit: usize) -> Result<Self, HttpError> {
        check_length(&body, limit)?;
        let limit = if body.size_hint().exact().is_some() { limit } else { limit.min(MAX_UNANNOUNCED_BYTES) };
        let stride = (Instant::now() + STRIDE_WAIT, STRIDE_BYTES);
        Ok(Self { body, limit, length: 0, stride, room: Reservation::new(share) })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, HttpError> {
        let (deadline, goal) = self.stride;
        let Some(frame) = timeout_at(deadline, self.body.frame()).await.map_err(|_| HttpError::TooSlow)?
        else {
            return Ok(None);
        };
        let piece =
            frame.map_err(|_| Malformed::new("the body is cut short"))?.into_data().unwrap_or_default();
        self.length += piece.len();
        if self.length > self.limit {
            return Err(HttpError::TooLarge(self.limit));
        }
        // As it arrives: a declared length costs its sender nothing.
        self.room.fit_sent(self.length)?;
        if self.length >= goal {
            self.stride = (Instant::now() + STRIDE_WAIT, self.length + STRIDE_BYTES);
        }
        Ok(Some(piece))
    }
}

/// Never fewer than a parser of XML, JSON or forms would find, but for the first.
fn count_parts(document: &[u8]) -> usize {
    document.iter().filter(|byte| matches!(byte, b'<' | b'{' | b'[' | b',' | b'&')).count()
}

pub(crate) fn check_length(body: &Incoming, limit: usize) -> Result<(), HttpError> {
    if body.size_hint().lower() > limit as u64 { Err(HttpError::TooLarge(limit)) } else { Ok(()) }
}

/// Simulators say so in a header of their own (`WebUtil.ServiceOSDRequest`).
pub fn is_gzipped(headers: &HeaderMap) -> bool {
    let says_gzip =
        |name| headers.get(name).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"gzip"));
    says_gzip("content-encoding")
        || says_gzip("x-content-encoding")
        || media_type(headers) == "application/x-gzip"
}

/// The content type without its parameters.
pub fn media_type(headers: &HeaderMap) -> &str {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    content_type.and_then(|text| text.split(';').next()).unwrap_or("").trim()
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

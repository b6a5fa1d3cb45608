//! HTTP in both directions, with nothing of the Hypergrid in it but OpenSimulator's quirks.

pub(crate) mod body;
pub(crate) mod client;
mod connector;
pub(crate) mod guard;
pub(crate) mod listener;
pub(crate) mod proxy;
pub(crate) mod reply;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;

/// Streamed from the other side, or made here.
pub(crate) type Body = Either<Incoming, Full<Bytes>>;
pub(crate) type Request = http::Request<Incoming>;
pub(crate) type Response = http::Response<Body>;

pub(crate) fn full(bytes: impl Into<Bytes>) -> Body {
    Either::Right(Full::new(bytes.into()))
}

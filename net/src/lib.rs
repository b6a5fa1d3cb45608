//! HTTP in both directions, with nothing of the Hypergrid in it but OpenSimulator's quirks.
#![expect(missing_docs, reason = "only the gateway uses this crate, and a plain name gets no comment")]

pub mod body;
pub mod budget;
pub mod caller;
pub mod client;
mod connection;
pub mod connector;
pub mod echo;
mod error;
pub mod guard;
mod idle;
pub mod listener;
mod pool;
pub mod proxy;
mod ranges;
pub mod reply;
pub mod spool;
pub mod task;
pub mod udp;

use std::{error::Error, io};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use tokio::io::{AsyncWrite, AsyncWriteExt};

pub use self::{caller::Caller, error::HttpError, pool::Reply, ranges::Ranges};

/// The body of a call or an answer: streamed, or made here.
pub type Body = Either<UnsyncBoxBody<Bytes, io::Error>, Full<Bytes>>;
pub type Request = http::Request<Incoming>;
pub type Response = http::Response<Body>;

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Either::Right(Full::new(bytes.into()))
}

pub fn streamed(
    body: impl hyper::body::Body<Data = Bytes, Error: Error + Send + Sync> + Send + 'static,
) -> Body {
    Either::Left(body.map_err(io::Error::other).boxed_unsync())
}

/// Flushes too, since TLS may keep back what it has taken.
async fn send(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

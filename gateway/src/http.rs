//! HTTP in both directions, with nothing of the Hypergrid in it but OpenSimulator's quirks.

pub(crate) mod body;
pub(crate) mod budget;
pub(crate) mod caller;
pub(crate) mod client;
mod connection;
pub(crate) mod connector;
pub(crate) mod echo;
mod error;
pub(crate) mod guard;
mod idle;
pub(crate) mod listener;
pub(crate) mod page;
mod pool;
pub(crate) mod proxy;
mod ranges;
pub(crate) mod reply;
pub(crate) mod spool;
pub(crate) mod udp;

use std::{error::Error, io};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full, combinators::BoxBody};
use hyper::body::Incoming;
use tokio::io::{AsyncWrite, AsyncWriteExt};

pub(crate) use self::{caller::Caller, error::HttpError, pool::Reply, ranges::Ranges};

/// The body of an answer: streamed from the server behind, or made here.
pub(crate) type Body = Either<Reply, Full<Bytes>>;
/// The body of a call: streamed, or made here.
pub(crate) type Upload = Either<BoxBody<Bytes, Box<dyn Error + Send + Sync>>, Full<Bytes>>;
pub(crate) type Request = http::Request<Incoming>;
pub(crate) type Response = http::Response<Body>;

pub(crate) fn full<Streamed>(bytes: impl Into<Bytes>) -> Either<Streamed, Full<Bytes>> {
    Either::Right(Full::new(bytes.into()))
}

pub(crate) fn streamed(
    body: impl hyper::body::Body<Data = Bytes, Error: Error + Send + Sync> + Send + Sync + 'static,
) -> Upload {
    Either::Left(body.map_err(Into::into).boxed())
}

/// Flushes too, since TLS may keep back what it has taken.
async fn send(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

//! An answer that is long in coming, awaited with nothing but its socket.
//!
//! A source's `PUT` stays open for a whole trip. hyper's buffers and the futures of the routes
//! would meanwhile take more memory than all else about the traveller.

use std::io;

use bytes::Bytes;
use futures_util::future::{BoxFuture, FutureExt, Shared};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::{Response, reply, send};

/// Marks a response as the stand-in for a later one.
#[derive(Clone)]
pub struct Deferred(Shared<BoxFuture<'static, Bytes>>);

impl Deferred {
    /// For a request that has been read to its end. `answer` is dropped if the caller hangs up.
    pub fn until(answer: impl Future<Output = Response> + Send + 'static) -> Response {
        let mut stand_in = reply::text(StatusCode::INTERNAL_SERVER_ERROR, "");
        stand_in.extensions_mut().insert(Self::new(answer));
        stand_in
    }

    pub(super) fn new(answer: impl Future<Output = Response> + Send + 'static) -> Self {
        Self(answer.then(written_out).boxed().shared())
    }

    /// Gives the answer as the connection's last.
    pub(super) async fn answer(self, stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
        tokio::select! {
            answer = self.0 => send(stream, &answer).await,
            () = hang_up(stream) => Ok(()),
        }
    }
}

/// Returns when a caller who should be waiting in silence closes its connection, or speaks.
pub(super) async fn hang_up(stream: &mut (impl AsyncRead + Unpin)) {
    let _ = stream.read_u8().await;
}

async fn written_out(answer: Response) -> Bytes {
    let (head, body) = answer.into_parts();
    let body = body.collect().await.unwrap_or_default().to_bytes();
    let start =
        format!("HTTP/1.1 {}\r\nconnection: close\r\ncontent-length: {}\r\n", head.status, body.len());
    let headers = head
        .headers
        .iter()
        .flat_map(|(name, value)| [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"]);
    Vec::from_iter([start.as_bytes()].into_iter().chain(headers).chain([b"\r\n", &*body])).concat().into()
}

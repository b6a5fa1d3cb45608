//! The express lane: a plain request and its reply, copied between two sockets.
//!
//! Most of a grid's traffic is asset fetches and small reads, and making a request and a response of each takes
//! as long as the kernel takes to carry it. The lane has no rules of its own. At
//! anything unusual it stops before the caller has been sent a byte, and hyper serves the same
//! request and the rest of the connection. So the grid may see one read twice.

use std::{
    io,
    pin::Pin,
    task::{Context, Waker},
};

use gridward_wire::http::heads::{Head, Start};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    time::timeout,
};

use super::Upstream;
use crate::{connector::Stream, pool::SILENCE, send};

/// What is held of a reply at a time: at first little, since most are small.
const FIRST_PIECE_BYTES: usize = 4 << 10;
const PIECE_BYTES: usize = 64 << 10;

/// A reply that has begun to come.
pub struct Fetched<'a> {
    upstream: &'a Upstream,
    connection: Box<dyn Stream>,
    start: Start,
}

/// Why the lane has no reply to pass on.
pub enum Miss {
    Unanswered,
    Unusual,
}

impl Upstream {
    /// `caller` is as [`super::forwarded_for`] spells it.
    pub fn request(&self, caller: &str, head: Head, body: &[u8]) -> Vec<u8> {
        head.into_request(caller, self.host.as_bytes(), body)
    }

    /// `is_last` says that the caller wants its connection closed afterwards.
    pub async fn fetch(&self, request: Vec<u8>, is_last: bool) -> Result<Fetched<'_>, Miss> {
        let (connection, reply) = self.ask(&request).await.ok_or(Miss::Unanswered)?;
        Ok(Fetched { upstream: self, connection, start: Start::read(&reply, is_last).ok_or(Miss::Unusual)? })
    }

    async fn ask(&self, head: &[u8]) -> Option<(Box<dyn Stream>, Vec<u8>)> {
        let mut connection = match self.spare.take(&self.server, is_quiet) {
            Some(kept) => kept,
            None => Box::pin(self.client.connector().connect(self.server.url())).await.ok()?,
        };
        send(&mut connection, head).await.ok()?;
        let mut reply = Vec::with_capacity(FIRST_PIECE_BYTES);
        (connection.read_buf(&mut reply).await.ok()? > 0).then_some((connection, reply))
    }
}

impl Fetched<'_> {
    /// After an error the caller has part of a reply, and its connection must close.
    pub async fn pass_to(self, caller: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let Self { upstream, connection, start: Start { mut piece, bytes_to_come, is_last } } = self;
        let mut body = connection.take(bytes_to_come);
        while body.limit() > 0 {
            send(caller, &piece).await?;
            piece.clear();
            piece.reserve(PIECE_BYTES);
            if timeout(SILENCE, body.read_buf(&mut piece)).await?? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        if !is_last {
            upstream.spare.keep(&upstream.server, body.into_inner());
        }
        send(caller, &piece).await
    }
}

/// Whether the grid has neither closed an idle connection nor sent anything on it.
fn is_quiet(connection: &mut Box<dyn Stream>) -> bool {
    let mut nobody = Context::from_waker(Waker::noop());
    Pin::new(connection).poll_read(&mut nobody, &mut ReadBuf::new(&mut [0])).is_pending()
}

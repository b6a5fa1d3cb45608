//! Keeps connections open from one call to the next.

use std::{
    error::Error,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use gridward_wire::text::printable;
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use tokio::time::{Sleep, sleep};

use super::{
    Body,
    client::CallError,
    connection::Connection,
    connector::Connector,
    idle::{IdleConnections, Server},
};

/// For a server that falls silent in the middle of a body.
pub(super) const SILENCE: Duration = Duration::from_secs(300);

pub(super) struct Pool {
    pub(super) connector: Connector,
    idle: Arc<IdleConnections<Box<Connection>>>,
}

/// The body of a reply. Once it has been read to its end, its connection serves another call.
pub struct Reply {
    body: Incoming,
    ended: bool,
    silence: Option<Pin<Box<Sleep>>>,
    /// Taken only on drop.
    connection: Option<Box<Connection>>,
    server: Server,
    pool: Arc<Pool>,
}

impl Pool {
    pub(super) fn new(connector: Connector) -> Arc<Self> {
        Arc::new(Self { connector, idle: IdleConnections::new() })
    }

    /// Sends `request` as it is: its URI is a path, and it names its host.
    pub(super) async fn send(
        self: &Arc<Self>,
        server: &Server,
        mut request: http::Request<Body>,
    ) -> Result<http::Response<Reply>, CallError> {
        loop {
            let (mut connection, is_new) = match self.idle.take(server, |kept| kept.is_ready()) {
                Some(kept) => (kept, false),
                None => (self.open(server).await?, true),
            };
            match connection.send(request).await {
                Ok(reply) => {
                    let (connection, server, pool) = (Some(connection), server.clone(), self.clone());
                    return Ok(reply.map(|body| Reply {
                        body,
                        ended: false,
                        silence: None,
                        connection,
                        server,
                        pool,
                    }));
                }
                // Only a request of which nothing was written comes back, so none arrives twice.
                Err(mut failure) => match failure.take_message().filter(|_| !is_new) {
                    Some(unsent) => request = unsent,
                    None => return Err(broken(&failure.into_error())),
                },
            }
        }
    }

    /// Boxed, since it is large and seldom needed.
    fn open<'a>(&'a self, server: &'a Server) -> BoxFuture<'a, Result<Box<Connection>, CallError>> {
        Box::pin(async {
            Connection::over(self.connector.connect(server.url()).await?)
                .await
                .map_err(|error| broken(&error))
        })
    }
}

impl hyper::body::Body for Reply {
    type Data = Bytes;
    type Error = CallError;

    fn poll_frame(self: Pin<&mut Self>, task: &mut Context) -> Poll<Option<Result<Frame<Bytes>, CallError>>> {
        let Self { body, ended, silence, connection: Some(connection), .. } = self.get_mut() else {
            return Poll::Ready(None);
        };
        let Poll::Ready(frame) = connection.drive(task, |context| Pin::new(&mut *body).poll_frame(context))
        else {
            ready!(silence.get_or_insert_with(|| Box::pin(sleep(SILENCE))).as_mut().poll(task));
            return Poll::Ready(Some(Err(CallError::Timeout)));
        };
        (*ended, *silence) = (frame.is_none(), None);
        Poll::Ready(frame.map(|frame| frame.map_err(|error| broken(&error))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some(mut connection) = self.connection.take()
            && (self.ended || self.body.is_end_stream())
            && connection.is_ready()
        {
            self.pool.idle.keep(&self.server, connection);
        }
    }
}

/// hyper's own message says only at which step it failed.
fn broken(error: &hyper::Error) -> CallError {
    let cause = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
    CallError::Broken(printable(&cause))
}

#[cfg(test)]
mod tests;

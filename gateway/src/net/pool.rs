//! Keeps connections open from one call to the next.

use std::{
    collections::HashMap,
    error::Error,
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use bytes::Bytes;
use gridward_wire::{GridUrl, text::printable};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use tokio::time::{Sleep, sleep};

use super::{Upload, client::CallError, connection::Connection, connector::Connector};

/// Well inside the time for which OpenSimulator keeps an idle connection.
const MAX_IDLE: Duration = Duration::from_secs(15);
const MAX_IDLE_PER_SERVER: usize = 256;
/// Servers to which idle connections are kept. Other grids choose whom we call.
const MAX_SERVERS: usize = 512;
/// For a server that falls silent in the middle of a body.
const SILENCE: Duration = Duration::from_secs(300);

pub(super) struct Pool {
    pub(super) connector: Connector,
    /// For each server, the oldest first. A sweeper runs for as long as this is not empty.
    idle: Mutex<HashMap<Server, Vec<Idle>>>,
}

/// With the time since which it has been idle.
type Idle = (Instant, Box<Connection>);

/// A URL, told apart by its scheme too.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Server(Arc<(GridUrl, bool)>);

/// The body of a reply. Once it has been read to its end, its connection serves another call.
pub(crate) struct Reply {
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
        Arc::new(Self { connector, idle: Mutex::default() })
    }

    /// Sends `request` as it is: its URI is a path, and it names its host.
    pub(super) async fn send(
        self: &Arc<Self>,
        server: &Server,
        mut request: http::Request<Upload>,
    ) -> Result<http::Response<Reply>, CallError> {
        loop {
            let (mut connection, is_new) = match self.take(server) {
                Some(kept) => (kept, false),
                None => (Box::pin(self.open(server)).await?, true),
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

    async fn open(&self, server: &Server) -> Result<Box<Connection>, CallError> {
        let (url, _) = &*server.0;
        Connection::over(self.connector.connect(url).await?).await.map_err(|error| broken(&error))
    }

    fn take(&self, server: &Server) -> Option<Box<Connection>> {
        std::iter::from_fn(|| self.idle.lock().get_mut(server)?.pop()).find_map(|(since, mut connection)| {
            (since.elapsed() < MAX_IDLE && connection.is_ready()).then_some(connection)
        })
    }

    fn keep(self: &Arc<Self>, server: &Server, connection: Box<Connection>) {
        let mut idle = self.idle.lock();
        if idle.is_empty() {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
        let (has_room, entry) = (idle.len() < MAX_SERVERS, (Instant::now(), connection));
        match idle.get_mut(server) {
            Some(kept) if kept.len() < MAX_IDLE_PER_SERVER => kept.push(entry),
            None if has_room => _ = idle.insert(server.clone(), vec![entry]),
            _ => {}
        }
    }

    /// Returns how many servers still have an idle connection.
    fn close_stale(&self, now: Instant) -> usize {
        let mut idle = self.idle.lock();
        idle.retain(|_, kept| {
            kept.retain(|(since, _)| now.duration_since(*since) < MAX_IDLE);
            !kept.is_empty()
        });
        idle.len()
    }
}

async fn sweep(pool: Weak<Pool>) {
    sleep(MAX_IDLE).await;
    while pool.upgrade().is_some_and(|pool| pool.close_stale(Instant::now()) > 0) {
        sleep(MAX_IDLE / 3).await;
    }
}

impl From<GridUrl> for Server {
    fn from(url: GridUrl) -> Self {
        let tls = url.tls();
        Self(Arc::new((url, tls)))
    }
}

impl Body for Reply {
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
            self.pool.keep(&self.server, connection);
        }
    }
}

/// hyper's own words say only at which step it failed.
fn broken(error: &hyper::Error) -> CallError {
    let cause = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
    CallError::Broken(printable(&cause))
}

#[cfg(test)]
mod tests;

//! Where connections wait between one call and the next.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use gridward_wire::GridUrl;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::task;

/// Well inside the time for which OpenSimulator keeps an idle connection.
pub(super) const MAX_IDLE: Duration = Duration::from_secs(15);
const MAX_IDLE_PER_SERVER: usize = 256;
/// Servers to which idle connections are kept. Other grids choose whom we call.
const MAX_SERVERS: usize = 512;

/// For each server, the oldest first. A sweeper runs for as long as this is not empty.
pub(super) struct IdleConnections<C>(Mutex<HashMap<Server, Vec<(Instant, C)>>>);

/// A URL, told apart by its scheme too.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Server(Arc<(GridUrl, bool)>);

impl<C: Send + 'static> IdleConnections<C> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    /// The newest connection that `is_ready`. Those that are not are closed.
    pub(super) fn take(&self, server: &Server, is_ready: impl Fn(&mut C) -> bool) -> Option<C> {
        std::iter::from_fn(|| self.0.lock().get_mut(server)?.pop()).find_map(|(since, mut connection)| {
            (since.elapsed() < MAX_IDLE && is_ready(&mut connection)).then_some(connection)
        })
    }

    pub(super) fn keep(self: &Arc<Self>, server: &Server, connection: C) {
        let mut idle = self.0.lock();
        if idle.is_empty() {
            task::spawn(Self::sweep(Arc::downgrade(self)));
        }
        let (has_room, entry) = (idle.len() < MAX_SERVERS, (Instant::now(), connection));
        match idle.get_mut(server) {
            Some(kept) if kept.len() < MAX_IDLE_PER_SERVER => kept.push(entry),
            None if has_room => _ = idle.insert(server.clone(), vec![entry]),
            _ => {}
        }
    }

    /// Returns how many servers still have an idle connection.
    pub(super) fn close_stale(&self, now: Instant) -> usize {
        let mut idle = self.0.lock();
        idle.retain(|_, kept| {
            kept.retain(|(since, _)| now.duration_since(*since) < MAX_IDLE);
            !kept.is_empty()
        });
        idle.len()
    }

    async fn sweep(idle: Weak<Self>) {
        sleep(MAX_IDLE).await;
        while idle.upgrade().is_some_and(|idle| idle.close_stale(Instant::now()) > 0) {
            sleep(MAX_IDLE / 3).await;
        }
    }
}

impl Server {
    pub(super) fn url(&self) -> &GridUrl {
        &self.0.0
    }
}

impl From<GridUrl> for Server {
    fn from(url: GridUrl) -> Self {
        let tls = url.tls();
        Self(Arc::new((url, tls)))
    }
}

//! What can be told from the address of a call that names no grid and no traveller.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use gridward_wire::GridUrl;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::sync::Notify;
use uuid::Uuid;

use crate::{
    gateway::{Caller, Gateway},
    net::guard,
};

/// Named grids whose addresses are looked up, in the order of the policy.
const MAX_RESOLVED_GRIDS: usize = 500;
const RESOLVE_EVERY: Duration = Duration::from_secs(600);
const MAX_SIMULATORS: usize = 1024;
/// A simulator uploads an item's assets in the background, and its owner may be home by then.
const UPLOAD_GRACE: Duration = Duration::from_secs(600);

pub(crate) struct Hosts {
    /// `None` where named grids share an address.
    grids: ArcSwap<HashMap<IpAddr, Option<GridUrl>>>,
    pub(crate) policy_changed: Notify,
    /// The resident whose inventory each far simulator last asked about.
    residents: Cache<IpAddr, Uuid>,
    last_write: Mutex<Option<Instant>>,
}

impl Hosts {
    pub(crate) fn new() -> Self {
        Self {
            grids: ArcSwap::default(),
            policy_changed: Notify::new(),
            residents: Cache::new(MAX_SIMULATORS),
            last_write: Mutex::default(),
        }
    }

    /// The caller's grid: by its key, or as the one named grid whose host has that address.
    pub(crate) fn grid_of(&self, caller: &Caller) -> Option<GridUrl> {
        caller.partner.clone().or_else(|| self.grids.load().get(&caller.address)?.clone())
    }

    pub(crate) fn serves(&self, simulator: IpAddr, resident: Uuid) {
        self.residents.insert(simulator, resident);
    }

    pub(crate) fn served_by(&self, simulator: IpAddr) -> Option<Uuid> {
        self.residents.get(&simulator)
    }

    /// Notes that another grid has written to an inventory.
    pub(crate) fn wrote(&self) {
        *self.last_write.lock() = Some(Instant::now());
    }

    pub(crate) fn wrote_lately(&self) -> bool {
        self.last_write.lock().is_some_and(|when| when.elapsed() < UPLOAD_GRACE)
    }
}

/// Keeps the named grids' addresses current.
pub(crate) async fn follow(gateway: Arc<Gateway>) {
    loop {
        let policy = gateway.policy.load_full();
        let mut grids = HashMap::new();
        for grid in policy.grids().iter().take(MAX_RESOLVED_GRIDS) {
            for address in guard::resolve(grid.url(), None).await.unwrap_or_default() {
                grids
                    .entry(address.ip())
                    .and_modify(|shared| *shared = None)
                    .or_insert(Some(grid.url().clone()));
            }
        }
        drop(policy);
        gateway.hosts.grids.store(Arc::new(grids));
        let _ = tokio::time::timeout(RESOLVE_EVERY, gateway.hosts.policy_changed.notified()).await;
    }
}

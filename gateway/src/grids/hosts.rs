//! What can be told from the address of a call that names no grid and no traveller.

mod names;

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use arc_swap::ArcSwap;
use gridward_datadir::{config::Config, policy_file::LivePolicy};
use gridward_net::{Caller, Ranges};
use gridward_wire::GridUrl;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use uuid::Uuid;

pub(crate) use self::names::Names;
use super::Grids;

/// Grids whose addresses are looked up: those with a nickname, then those in rules, then in lists.
const MAX_RESOLVED_GRIDS: usize = 5000;
const GRID_LIFETIME: Duration = Duration::from_secs(600);
const ROUND: Duration = Duration::from_secs(5);
/// Any outsider's call can cause this lookup, so Robust is asked at most this often.
const SIMULATORS_LIFETIME: Duration = Duration::from_secs(2);
const MAX_SIMULATORS: usize = 1024;
/// A simulator uploads an item's assets in the background, and its owner may be home by then.
const UPLOAD_GRACE: Duration = Duration::from_secs(600);

pub(crate) struct Hosts {
    pub(crate) own_addresses: Arc<ArcSwap<Ranges>>,
    pub(crate) names: Names,
    grids: ArcSwap<HashMap<IpAddr, GridUrl>>,
    /// The addresses of the simulators that are registered with Robust, and when it was asked.
    simulators: tokio::sync::Mutex<(Arc<HashSet<IpAddr>>, Option<Instant>)>,
    simulator_names: Names,
    /// The resident whose inventory each far simulator last asked about.
    residents: Cache<IpAddr, Uuid>,
    last_write: Mutex<Option<Instant>>,
}

impl Hosts {
    pub(crate) async fn new(config: &Config) -> Self {
        let names = Names::default();
        Self {
            own_addresses: Arc::new(ArcSwap::from_pointee(names.own_addresses(config).await)),
            names,
            grids: ArcSwap::default(),
            simulators: tokio::sync::Mutex::default(),
            simulator_names: Names::default(),
            residents: Cache::new(MAX_SIMULATORS),
            last_write: Mutex::default(),
        }
    }

    /// The caller's grid: by its key, or as the grid in the policy whose host has that address.
    pub(crate) fn grid_of(&self, caller: &Caller) -> Option<GridUrl> {
        caller.partner.clone().or_else(|| self.grids.load().get(&caller.address).cloned())
    }

    /// Where Robust's online regions are. While it does not answer, its last answer holds.
    pub(crate) async fn simulators(&self, grids: &Grids) -> Arc<HashSet<IpAddr>> {
        let mut known = self.simulators.lock().await;
        if let Some(robust) =
            grids.robust().filter(|_| known.1.is_none_or(|asked| asked.elapsed() > SIMULATORS_LIFETIME))
        {
            if let Ok(urls) = robust.simulators().await {
                let names = &self.simulator_names;
                names.keep_only(|host| urls.iter().any(|url| url.host() == host));
                names.refresh(&urls, names::OWN_LIFETIME).await;
                known.0 = Arc::new(urls.iter().flat_map(|url| names.addresses(url)).collect());
            }
            known.1 = Some(Instant::now());
        }
        known.0.clone()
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

/// Keeps the addresses of our own hosts, and of the policy's grids, current.
pub(crate) async fn follow(hosts: Arc<Hosts>, config: Arc<Config>, live: Arc<LivePolicy>) {
    let config = &config;
    let mut lifetime = GRID_LIFETIME;
    loop {
        hosts.own_addresses.store(Arc::new(hosts.names.own_addresses(config).await));
        let policy = live.load_full();
        let urls = Vec::from_iter(policy.grid_urls().take(MAX_RESOLVED_GRIDS));
        let own = names::own_urls(config);
        let wanted: HashSet<_> = urls.iter().chain(&own).map(GridUrl::host).collect();
        hosts.names.keep_only(|host| wanted.contains(host));
        let locate = || {
            let places =
                urls.iter().flat_map(|url| hosts.names.addresses(url).into_iter().map(move |at| (at, url)));
            hosts.grids.store(Arc::new(policy.grids_by_address(places, SystemTime::now())));
        };
        // A slow lookup of one name must not hold back a new block on another.
        let mut refresh = std::pin::pin!(hosts.names.refresh(&urls, lifetime));
        while tokio::time::timeout(Duration::from_millis(200), &mut refresh).await.is_err() {
            locate();
        }
        locate();
        let has_changed = tokio::time::timeout(ROUND, live.changed.notified()).await.is_ok();
        lifetime = if has_changed { Duration::ZERO } else { GRID_LIFETIME };
    }
}

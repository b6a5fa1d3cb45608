//! What can be told from the address of a call that names no grid and no traveller.

mod names;

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use arc_swap::ArcSwap;
use gridward_datadir::{config::Config, files, policy_file::LivePolicy};
use gridward_net::{Caller, Ranges, task};
use gridward_trust::policy::Policy;
use gridward_wire::GridUrl;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use uuid::Uuid;

use self::names::Known;
pub(crate) use self::names::Names;
use super::Grids;

/// The last good addresses, so that a restart during an outage lifts no block.
const FILE_NAME: &str = "addresses.json";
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
    file: PathBuf,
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
    pub(crate) async fn new(dir: &Path, config: &Config, policy: &LivePolicy) -> Self {
        let file = dir.join(FILE_NAME);
        let known = std::fs::read(&file).ok().and_then(|known| serde_json::from_slice(&known).ok());
        let mut known: Known = known.unwrap_or_default();
        // An address that was ours once may be someone else's by now.
        names::own_urls(config).iter().for_each(|url| _ = known.remove(url.host()));
        let names = Names::remembering(known);
        let hosts = Self {
            file,
            own_addresses: Arc::new(ArcSwap::from_pointee(names.own_addresses(config).await)),
            names,
            grids: ArcSwap::default(),
            simulators: tokio::sync::Mutex::default(),
            simulator_names: Names::default(),
            residents: Cache::new(MAX_SIMULATORS),
            last_write: Mutex::default(),
        };
        hosts.locate(&policy.load());
        hosts
    }

    /// Notes which of the policy's grids each address belongs to.
    fn locate(&self, policy: &Policy) {
        let urls = Vec::from_iter(policy.grid_urls().take(MAX_RESOLVED_GRIDS));
        let places =
            urls.iter().flat_map(|url| self.names.addresses(url).into_iter().map(move |at| (at, url)));
        self.grids.store(Arc::new(policy.grids_by_address(places, SystemTime::now())));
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
    let (mut lifetime, mut saved) = (GRID_LIFETIME, Known::new());
    loop {
        hosts.own_addresses.store(Arc::new(hosts.names.own_addresses(config).await));
        let policy = live.load_full();
        let urls = Vec::from_iter(policy.grid_urls().take(MAX_RESOLVED_GRIDS));
        let own = names::own_urls(config);
        let wanted: HashSet<_> = urls.iter().chain(&own).map(GridUrl::host).collect();
        hosts.names.keep_only(|host| wanted.contains(host));
        // A slow lookup of one name must not hold back a new block on another.
        let mut refresh = std::pin::pin!(hosts.names.refresh(&urls, lifetime));
        while tokio::time::timeout(Duration::from_millis(200), &mut refresh).await.is_err() {
            hosts.locate(&policy);
        }
        hosts.locate(&policy);
        let known = hosts.names.all();
        if known != saved {
            let (file, text) = (hosts.file.clone(), serde_json::to_vec(&known).unwrap_or_default());
            if let Ok(Ok(())) = task::blocking(move || files::write_private(&file, &text)).await {
                saved = known;
            }
        }
        let has_changed = tokio::time::timeout(ROUND, live.changed.notified()).await.is_ok();
        lifetime = if has_changed { Duration::ZERO } else { GRID_LIFETIME };
    }
}

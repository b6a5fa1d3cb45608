//! OpenSimulator's own services, and the checks that stand in front of them.

pub(crate) mod assets;
pub(crate) mod deliveries;
pub(crate) mod friends;
pub(crate) mod inventory;
pub(crate) mod profiles;

use std::{path::PathBuf, sync::Arc, time::SystemTime};

use gridward_datadir::{config::Config, policy_file::LivePolicy};
use gridward_net::{Caller, caller, guard, listener::Peer, proxy::Upstream};
use gridward_store::{Change, Store, StoreError};
use gridward_wire::GridUrl;
use uuid::Uuid;

use crate::{
    cluster::{Cluster, Message},
    grids::{Grids, Hosts},
    refusal::{Journal, Refusal},
};

/// Forms, and lists of asset ids.
pub(super) const MAX_FORM_BYTES: usize = 8 << 20;
pub(super) const FORM: &str = "application/x-www-form-urlencoded";

/// What the routes in front of the grid work with.
pub(crate) struct Services {
    /// Where large uploads wait.
    pub(crate) dir: PathBuf,
    pub(crate) config: Arc<Config>,
    pub(crate) policy: Arc<LivePolicy>,
    pub(crate) grids: Arc<Grids>,
    pub(crate) hosts: Arc<Hosts>,
    pub(crate) store: Store,
    pub(crate) journal: Journal,
    pub(crate) cluster: Cluster,
    pub(crate) upstream: Upstream,
    /// These two lead to the same server, unless the grid runs them apart.
    pub(crate) inventory: Upstream,
    pub(crate) assets: Upstream,
    pub(crate) deliveries: parking_lot::Mutex<gridward_trust::quota::Deliveries>,
    pub(crate) folder_owners: inventory::FolderOwners,
}

impl Services {
    pub(super) fn caller<B>(&self, peer: Peer, request: &http::Request<B>) -> Caller {
        let (peer, is_borrowed) = match caller::behind(&self.config.trusted_proxies, peer.address, request) {
            Some(address) => (Peer { address, ..peer }, caller::is_on_anothers_word(request)),
            None => (peer, caller::is_borrowed(request)),
        };
        let own = !is_borrowed && self.hosts.own_addresses.load().contains(peer.address);
        Caller { own, is_borrowed, ..self.outsider(peer) }
    }

    /// The caller at `peer`, taken for none of the grid's own hosts.
    pub(super) fn outsider(&self, peer: Peer) -> Caller {
        let partner = peer.key.and_then(|key| {
            let policy = self.policy.load();
            policy.partner_with_key(&key.to_string(), SystemTime::now()).map(|partner| partner.url().clone())
        });
        Caller { address: peer.address, own: false, is_borrowed: false, partner, key: peer.key }
    }

    /// Whether `caller` is one of the grid's own hosts, or a simulator that is registered with it.
    pub(super) async fn is_simulator(&self, caller: &Caller) -> bool {
        caller.own
            || !caller.is_borrowed && self.hosts.simulators(&self.grids).await.contains(&caller.address)
    }

    /// The same, or a caller that may be one: a home router gives a simulator's call to the grid's public
    /// name its own private address.
    pub(super) async fn may_be_simulator(&self, caller: &Caller) -> bool {
        guard::private_range(caller.address).is_some() && !self.config.allow_private.contains(caller.address)
            || self.is_simulator(caller).await
    }

    /// Puts another grid's write on record. One that `must_go_on` does so although the store fails,
    /// and is recorded when it can be.
    pub(super) async fn record_write(
        &self,
        changes: Vec<Change>,
        must_go_on: bool,
    ) -> Result<(), StoreError> {
        match must_go_on {
            true => self.store.commit_or_keep(SystemTime::now(), changes).await?,
            false => self.store.commit(SystemTime::now(), changes).await?,
        }
        self.hosts.wrote();
        self.cluster.tell(Message::Wrote);
        Ok(())
    }

    /// Whether no rule bars the caller's address, even in observe-only mode.
    pub(super) fn is_admitted(&self, caller: &Caller) -> bool {
        let grid = self.hosts.grid_of(caller);
        self.policy.load().contact_denial(grid.as_ref(), None, caller.address, SystemTime::now()).is_none()
    }

    /// Whether a call from outside is let in. `grid` and `avatar` are who it says that it is from.
    pub(super) fn may_contact(
        &self,
        caller: &Caller,
        grid: Option<&GridUrl>,
        avatar: Option<Uuid>,
    ) -> Result<(), Refusal> {
        // Another grid on our own host is told apart only by its port.
        if caller.own && !grid.is_some_and(|grid| self.config.shares_host_with(grid)) {
            return Ok(());
        }
        let (policy, now) = (self.policy.load(), SystemTime::now());
        // Both count: where the sender says they live, and where the call comes from.
        let host = self.hosts.grid_of(caller).filter(|_| !caller.own);
        let grids = [grid.or(host.as_ref()), host.as_ref().or(grid)];
        match grids.into_iter().find_map(|grid| policy.contact_denial(grid, avatar, caller.address, now)) {
            Some(denial) if !policy.observe_only() => return Err(denial.into()),
            Some(_) => self.journal.count("would-refuse-contact"),
            None => {}
        }
        Ok(())
    }
}

/// The grid in a name like `First.Last @host:port`, which is the only place where a message has one.
pub(super) fn grid_in_name(name: &str) -> Option<GridUrl> {
    name.rsplit_once('@')?.1.parse().ok()
}

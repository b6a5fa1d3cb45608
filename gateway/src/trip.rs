//! Trips, in the order in which one happens.
//!
//! | Call | Module |
//! |---|---|
//! | `get_region`, `get_home_region`, `GET /sim/` | [`way`] chooses transit or not; [`offer`] issues a cookie; [`outbound`] asks the far grid first |
//! | `QUERYACCESS` | [`access`] checks it and makes a plan |
//! | `/homeagent/`, `/foreignagent/` | [`agents`] picks the plan; [`admission`] creates the agent |
//! | seed, event queue, `PUT`, `DELETE`, UDP | the [`driver`] runs the state machine |
//! | the avatar's data | [`rez`] stores or vets it; it waits as a [`payload`] |
//! | a region that does not answer | [`waiting`] |
//! | a failed second hop | [`rescue`] |
//! | OGP's request and rez; its place | [`ogp_arrival`] plays the source simulator; [`ogp_move`] the home |
//!
//! Whichever way it goes, a trip is one [`record::Trip`]. Its decisions are in the crates `trust` and
//! `transit`, and go by the [`Now`] that a route passes in.

pub(crate) mod access;
mod admission;
mod admitted;
pub(crate) mod agents;
pub(crate) mod comparison;
mod consent;
mod cpu;
mod diagnosis;
pub(crate) mod driver;
mod home_calls;
pub(crate) mod identity;
pub(crate) mod inventory;
pub(crate) mod offer;
pub(crate) mod ogp_arrival;
pub(crate) mod ogp_move;
pub(crate) mod other_nodes;
pub(crate) mod outbound;
pub(crate) mod outfit;
pub(crate) mod payload;
mod record;
pub(crate) mod refused;
pub(crate) mod report_link;
mod rescue;
mod rez;
pub(crate) mod table;
pub(crate) mod untracked;
mod waiting;
pub(crate) mod way;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Instant, SystemTime},
};

use arc_swap::ArcSwap;
use gridward_datadir::{config::Config, policy_file::LivePolicy};
use gridward_net::udp;
use gridward_store::{Change, Store, StoreError};
use gridward_trust::{
    audit::{Direction, Entry},
    cookie::{Claims, Keyring, Rejection},
    quota::ArrivalRate,
};
use gridward_wire::GridUrl;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use uuid::Uuid;

pub(crate) use self::cpu::work;
use self::{diagnosis::Inquiries, home_calls::HomeCalls, table::Table};
use crate::{
    cluster::{Cluster, roster::Load},
    grids::{Grids, Links, Target},
    refusal::{Journal, Refusal},
};

/// Anyone can make a plan, so old ones make way. Losing one costs at most a second attempt.
const MAX_PLANS: usize = 32_768;
/// Each is needed only until the same simulator's next call.
const MAX_FAILED_LOOKUPS: usize = 1024;
const MAX_ASKED: usize = 1024;

/// What trips work with.
pub(crate) struct Travel {
    pub(crate) dir: PathBuf,
    pub(crate) config: Arc<Config>,
    pub(crate) policy: Arc<LivePolicy>,
    pub(crate) cookies: Arc<ArcSwap<Keyring>>,
    pub(crate) grids: Arc<Grids>,
    pub(crate) store: Store,
    pub(crate) journal: Journal,
    pub(crate) cluster: Cluster,
    pub(crate) links: Links,
    pub(crate) trips: Table,
    /// One for each transit slot.
    pub(crate) sockets: Vec<udp::Socket>,
    /// The names of those who were last asked for consent. A link has no room for one, and works without.
    pub(crate) asked: Cache<(Uuid, GridUrl), String>,
    plans: Cache<Uuid, Plan>,
    /// Why a departure has a cookie but no plan, by trip.
    failed_lookups: Cache<Uuid, Refusal>,
    pub(crate) history: way::History,
    waiting_room: waiting::Room,
    home_calls: HomeCalls,
    ogp_moves: ogp_move::OgpMoves,
    arrivals: Mutex<ArrivalRate>,
    inquiries: Inquiries,
}

/// A trip that has a cookie and a target, but no agent yet.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) claims: Claims,
    pub(crate) target: Target,
    /// Whether the target did not answer, and the traveller is to wait for it.
    pub(crate) is_asleep: bool,
}

/// One moment, by both clocks.
#[derive(Clone, Copy)]
pub(crate) struct Now {
    pub(crate) date: SystemTime,
    pub(crate) instant: Instant,
}

impl Now {
    pub(crate) fn read() -> Self {
        Self { date: SystemTime::now(), instant: Instant::now() }
    }
}

impl Travel {
    pub(crate) async fn new(
        dir: &Path,
        cookies: Arc<ArcSwap<Keyring>>,
        grids: Arc<Grids>,
        (store, journal): (Store, Journal),
        cluster: Cluster,
        sockets: Vec<udp::Socket>,
    ) -> Self {
        let config = grids.config.clone();
        Self {
            dir: dir.to_owned(),
            links: Links::load(store.clone(), config.public_url.clone()).await.shared(config.node.is_some()),
            policy: grids.policy.clone(),
            config,
            cookies,
            grids,
            store,
            journal,
            cluster,
            sockets,
            trips: Table::default(),
            asked: cache(MAX_ASKED),
            plans: cache(MAX_PLANS),
            failed_lookups: cache(MAX_FAILED_LOOKUPS),
            history: way::History::new(),
            waiting_room: waiting::Room::new(),
            home_calls: HomeCalls::new(),
            ogp_moves: ogp_move::OgpMoves::default(),
            arrivals: Mutex::default(),
            inquiries: Inquiries::new(),
        }
    }

    /// Puts a step of a trip on record. Only a homecoming goes on while the database fails.
    async fn record(&self, is_homecoming: bool, changes: Vec<Change>) -> Result<(), StoreError> {
        if !is_homecoming {
            return self.store.commit(SystemTime::now(), changes).await;
        }
        match self.store.commit_or_keep(SystemTime::now(), changes).await {
            Err(error) if error != StoreError::AlreadySpent => {
                tracing::error!(%error, "letting a resident come home unrecorded");
                Ok(())
            }
            result => result,
        }
    }

    /// Puts on record what has happened already, and so cannot be refused.
    async fn record_anyway(&self, avatar: Uuid, changes: Vec<Change>) {
        if let Err(error) = self.store.commit_or_keep(SystemTime::now(), changes).await {
            tracing::error!(%avatar, %error, "cannot record a step of a trip");
        }
    }

    /// The same for one record, without waiting.
    fn note(&self, entry: Entry) {
        self.store.note(SystemTime::now(), entry);
    }

    /// Refuses a cookie that has been used. A database that cannot tell keeps no resident from home.
    async fn check_unspent(&self, trip: Uuid, direction: Direction) -> Result<(), Refusal> {
        match self.store.is_spent(trip).await {
            Ok(true) => Err(Rejection::Replayed.into()),
            Err(error) if direction != Direction::Homecoming => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// What the other nodes are told of this one.
    pub(crate) fn load(&self) -> Load {
        Load { trips: self.trips.len(), is_stopping: self.trips.is_closing() }
    }
}

/// A cache that takes its memory as it fills, and not at the start.
pub(crate) fn cache<K: Eq + std::hash::Hash, V: Clone>(capacity: usize) -> Cache<K, V> {
    Cache::with_weighter(capacity.min(256), capacity as u64, quick_cache::UnitWeighter)
}

pub(crate) fn url_text(url: &GridUrl) -> Option<String> {
    Some(url.to_string())
}

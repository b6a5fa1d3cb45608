//! Trips, in the order in which one happens.
//!
//! | Call | Module |
//! |---|---|
//! | `get_region`, `get_home_region`, `GET /sim/` | [`offer`] issues a cookie; [`outbound`] asks the far grid first |
//! | `QUERYACCESS` | [`access`] checks it and makes a plan |
//! | `/homeagent/`, `/foreignagent/` | [`doors`] picks the plan; [`admission`] creates the agent |
//! | seed, event queue, `PUT`, `DELETE`, UDP | [`path`] and [`udp`] feed the [`driver`] |
//! | the avatar's data | [`customs`] stores or vets it; it waits as [`luggage`] |
//! | a failed second hop | [`rescue`] |
//! | OGP's request and rez; its place | [`boarding`] plays the source simulator; [`passage`] the home |

pub(crate) mod access;
mod admission;
pub(crate) mod boarding;
mod comparison;
mod customs;
pub(crate) mod doors;
mod driver;
pub(crate) mod elsewhere;
pub(crate) mod identity;
mod journey;
mod launches;
mod luggage;
pub(crate) mod offer;
pub(crate) mod outbound;
pub(crate) mod passage;
pub(crate) mod path;
mod rescue;
mod table;
mod turned_away;
pub(crate) mod udp;
pub(crate) mod untracked;
mod vouching;
mod workbench;

use std::sync::OnceLock;

use gridward_trust::cookie::Claims;
use gridward_wire::GridUrl;
use quick_cache::sync::Cache;
use tokio::net::UdpSocket;
use uuid::Uuid;

pub(crate) use self::workbench::work;
use self::{admission::Arrivals, launches::Launches, table::Table, turned_away::Inquiries};
use crate::{grids::Target, refusal::Refusal};

/// Anyone can make a plan, so old ones make way. Losing one costs at most a second attempt.
const MAX_PLANS: usize = 32_768;
/// Each is needed only until the same simulator's next call.
const MAX_FAILED_LOOKUPS: usize = 1024;
/// Avatars whose last transit slot is remembered.
const MAX_SLOT_MEMORIES: usize = 32_768;

/// What the gateway holds in memory about travellers.
pub(crate) struct Travel {
    pub(crate) trips: Table,
    /// One for each transit slot.
    pub(crate) sockets: OnceLock<Vec<UdpSocket>>,
    plans: Cache<Uuid, Plan>,
    /// Why a departure has a cookie but no plan, by trip.
    failed_lookups: Cache<Uuid, Refusal>,
    last_slots: Cache<Uuid, u8>,
    launches: Launches,
    passages: passage::Passages,
    arrivals: Arrivals,
    inquiries: Inquiries,
}

/// A trip that has a cookie and a target, but no agent yet.
#[derive(Clone)]
struct Plan {
    claims: Claims,
    target: Target,
}

impl Travel {
    pub(crate) fn new() -> Self {
        Self {
            trips: Table::default(),
            sockets: OnceLock::new(),
            plans: cache(MAX_PLANS),
            failed_lookups: cache(MAX_FAILED_LOOKUPS),
            last_slots: cache(MAX_SLOT_MEMORIES),
            launches: Launches::new(),
            passages: passage::Passages::default(),
            arrivals: Arrivals::new(),
            inquiries: Inquiries::new(),
        }
    }
}

/// A cache that takes its memory as it fills, and not at the start.
fn cache<K: Eq + std::hash::Hash, V: Clone>(capacity: usize) -> Cache<K, V> {
    Cache::with_weighter(capacity.min(256), capacity as u64, quick_cache::UnitWeighter)
}

fn url_text(url: &GridUrl) -> Option<String> {
    Some(url.to_string())
}

//! The limit on open connections.
//!
//! Refusing new ones would let anyone with a few addresses lock the grid. So at the limit, strangers'
//! connections are closed, idle ones first. The grid's own hosts' are never refused, and closed only
//! when they take half of the room and stand idle.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::{IpAddr, Ipv6Addr},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

/// On all listeners together.
const MAX_CONNECTIONS: usize = 16_384;
/// From one address outside the grid. A simulator opens 32, and a host may run many.
const MAX_CONNECTIONS_PER_ADDRESS: usize = 1024;
/// Open files that are not connections: the database, the transit ports, files being read.
const OTHER_FILES: usize = 64;
/// One connection in so many is closed at a time, which spreads the cost of choosing them.
const SHED_ONE_IN: usize = 32;

pub struct ConnectionLimit {
    capacity: usize,
    /// Counts connections, and is this module's clock: age matters only while others arrive.
    arrivals: AtomicU64,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    connections: HashMap<u64, (Owner, Arc<Tracked>)>,
    by_address: HashMap<IpAddr, usize>,
}

/// Whose a connection is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Own,
    Stranger(IpAddr),
    /// A balancer that has not sent its PROXY header yet.
    Unnamed,
}

/// Counts one connection against the limit, for as long as this lives.
pub(super) struct Permit(Arc<Tracked>);

pub(super) struct Tracked {
    limit: Arc<ConnectionLimit>,
    number: u64,
    /// Twice the time at which a request last began or ended, plus one while it is under way.
    activity: AtomicU64,
    task: OnceLock<AbortHandle>,
}

/// A request, from its head to the end of its reply.
pub(super) struct Busy(Arc<Tracked>);

impl ConnectionLimit {
    /// As many as this process can hold, each with a connection to the grid beside it.
    pub fn new() -> Arc<Self> {
        #[cfg(unix)]
        let files = rlimit::Resource::NOFILE
            .get_soft()
            .map_or(usize::MAX, |files| files.try_into().unwrap_or(usize::MAX));
        #[cfg(not(unix))]
        let files = usize::MAX;
        let room = files.saturating_sub(OTHER_FILES) / 2;
        if room < MAX_CONNECTIONS {
            tracing::info!("the limit on open files leaves room for {room} connections");
        }
        Self::with_capacity(room.min(MAX_CONNECTIONS))
    }

    fn with_capacity(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, arrivals: AtomicU64::new(0), table: Mutex::default() })
    }

    pub(super) fn is_full(&self) -> bool {
        self.table.lock().connections.len() >= self.capacity
    }

    /// `None` for a stranger whose address has had its share.
    pub(super) fn take(self: &Arc<Self>, owner: Owner) -> Option<Permit> {
        let number = self.arrivals.fetch_add(1, Relaxed);
        let activity = AtomicU64::new(number << 1);
        let tracked = Arc::new(Tracked { limit: self.clone(), number, activity, task: OnceLock::new() });
        self.table.lock().insert(owner, &tracked, self.share()).then(|| Permit(tracked))
    }

    /// Closes the connections that will be missed least, and says how many.
    pub(super) fn shed(&self) -> usize {
        let mut table = self.table.lock();
        // A new connection has had no time to send, and must outlast requests that are dragged out.
        let recent = self.arrivals.load(Relaxed).saturating_sub(self.capacity as u64 / 4);
        let own = table.connections.values().filter(|(owner, _)| *owner == Owner::Own).count();
        let mut ranked = Vec::from_iter(table.connections.values().filter_map(|(owner, tracked)| {
            let activity = tracked.activity.load(Relaxed);
            let (is_recent, is_busy, is_own) =
                (activity >> 1 >= recent, activity & 1 == 1, *owner == Owner::Own);
            (!is_own || own > self.capacity / 2 && !is_recent && !is_busy).then_some((
                is_recent,
                is_busy,
                is_own,
                activity,
                tracked.number,
            ))
        }));
        ranked.sort_unstable();
        ranked.truncate(self.capacity / SHED_ONE_IN + 1);
        let shed = Vec::from_iter(ranked.iter().filter_map(|&(.., number)| table.remove(number)));
        // An aborted task drops its permit, which takes the lock.
        drop(table);
        shed.iter().filter_map(|tracked| tracked.task.get()).for_each(AbortHandle::abort);
        shed.len()
    }

    fn share(&self) -> usize {
        MAX_CONNECTIONS_PER_ADDRESS.min(self.capacity / 2 + 1)
    }
}

impl Table {
    fn insert(&mut self, owner: Owner, tracked: &Arc<Tracked>, share: usize) -> bool {
        if let Owner::Stranger(address) = owner {
            let taken = self.by_address.entry(subscriber(address)).or_default();
            if *taken >= share {
                return false;
            }
            *taken += 1;
        }
        self.connections.insert(tracked.number, (owner, tracked.clone()));
        true
    }

    fn remove(&mut self, number: u64) -> Option<Arc<Tracked>> {
        let (owner, tracked) = self.connections.remove(&number)?;
        if let Owner::Stranger(address) = owner
            && let Entry::Occupied(mut taken) = self.by_address.entry(subscriber(address))
        {
            *taken.get_mut() -= 1;
            if *taken.get() == 0 {
                taken.remove();
            }
        }
        Some(tracked)
    }
}

impl Permit {
    pub(super) fn tracked(&self) -> Arc<Tracked> {
        self.0.clone()
    }

    /// Says whose the connection has turned out to be. False if it must close.
    pub(super) fn pass_to(&self, owner: Owner) -> bool {
        let mut table = self.0.limit.table.lock();
        table.remove(self.0.number).is_some() && table.insert(owner, &self.0, self.0.limit.share())
    }

    pub(super) fn busy(&self) -> Busy {
        self.0.stamp(true);
        Busy(self.tracked())
    }
}

impl Tracked {
    /// Names the task that has the connection. Until then it cannot be closed.
    pub(super) fn served_by(&self, task: AbortHandle) {
        let _ = self.task.set(task);
    }

    fn stamp(&self, is_busy: bool) {
        self.activity.store(self.limit.arrivals.load(Relaxed) << 1 | u64::from(is_busy), Relaxed);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.limit.table.lock().remove(self.0.number);
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.stamp(false);
    }
}

/// One subscriber gets a whole /64.
fn subscriber(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stranger(limit: &Arc<ConnectionLimit>, number: u8) -> Permit {
        limit.take(Owner::Stranger([192, 0, 2, number].into())).unwrap()
    }

    fn is_open(permit: &Permit) -> bool {
        permit.0.limit.table.lock().connections.contains_key(&permit.0.number)
    }

    #[test]
    fn the_idle_go_first_then_the_slow_then_newcomers_and_our_own_busy_ones_never() {
        let limit = ConnectionLimit::with_capacity(5);
        let own = limit.take(Owner::Own).unwrap();
        let _call = own.busy();
        let [slow, spoke, silent] = [1, 2, 3].map(|number| stranger(&limit, number));
        let _request = slow.busy();
        drop(spoke.busy());
        drop(stranger(&limit, 4));
        let newcomer = stranger(&limit, 5);
        assert!(limit.is_full());
        for next in [&silent, &spoke, &slow, &newcomer] {
            assert_eq!((is_open(next), limit.shed(), is_open(next)), (true, 1, false));
        }
        assert_eq!((limit.shed(), is_open(&own)), (0, true));
    }

    #[test]
    fn our_own_idle_connections_make_room_for_a_newcomer() {
        let limit = ConnectionLimit::with_capacity(8);
        let own = [(); 7].map(|()| limit.take(Owner::Own).unwrap());
        let newcomer = stranger(&limit, 1);
        assert_eq!((limit.shed(), is_open(&own[0]), is_open(&newcomer)), (1, false, true));
    }

    #[test]
    fn an_ipv6_network_has_one_share_and_gets_it_back() {
        let limit = ConnectionLimit::with_capacity(2);
        let take = |address: &str| limit.take(Owner::Stranger(address.parse().unwrap()));
        let mut taken = vec![take("2001:db8::1").unwrap(), take("2001:db8::2:0:0:2").unwrap()];
        assert!(take("2001:db8::3").is_none() && take("2001:db8:0:1::3").is_some());
        let relayed = limit.take(Owner::Unnamed).unwrap();
        assert!(!relayed.pass_to(Owner::Stranger("2001:db8::4".parse().unwrap())));
        taken.pop();
        assert!(take("2001:db8::3").is_some());
    }
}

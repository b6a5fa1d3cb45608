//! Which connections stay when there is no room for all.
//!
//! Refusing newcomers would let anyone with a few addresses lock the grid. So a full table sheds
//! strangers, those that wait for nothing first. The grid's own hosts are never shed or refused.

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
/// One connection in so many goes at a time, which spreads the cost of choosing them.
const SHED_ONE_IN: usize = 32;

pub(crate) struct Seats {
    capacity: usize,
    /// Counts connections, and is this module's clock: age matters only while others arrive.
    arrivals: AtomicU64,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    places: HashMap<u64, (Guest, Arc<Place>)>,
    by_address: HashMap<IpAddr, usize>,
}

/// Whose a connection is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Guest {
    Own,
    Stranger(IpAddr),
    /// A balancer that has not said yet.
    Unnamed,
}

/// One connection's place, for as long as this lives.
pub(super) struct Seat(Arc<Place>);

pub(super) struct Place {
    seats: Arc<Seats>,
    number: u64,
    /// Twice the time at which a request last began or ended, plus one while it is under way.
    activity: AtomicU64,
    task: OnceLock<AbortHandle>,
}

/// A request, from its head to the end of its reply.
pub(super) struct Busy(Arc<Place>);

impl Seats {
    /// As many as this process can hold, each with a connection to the grid beside it.
    pub(crate) fn new() -> Arc<Self> {
        #[cfg(unix)]
        let files = rlimit::Resource::NOFILE.get_soft().ok().and_then(|files| files.try_into().ok());
        #[cfg(not(unix))]
        let files = None;
        let room = files.unwrap_or(usize::MAX).saturating_sub(OTHER_FILES) / 2;
        if room < MAX_CONNECTIONS {
            tracing::info!("the limit on open files leaves room for {room} connections");
        }
        Self::with_capacity(room.min(MAX_CONNECTIONS))
    }

    fn with_capacity(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, arrivals: AtomicU64::new(0), table: Mutex::default() })
    }

    pub(super) fn is_full(&self) -> bool {
        self.table.lock().places.len() >= self.capacity
    }

    /// `None` for a stranger whose address has had its share.
    pub(super) fn take(self: &Arc<Self>, guest: Guest) -> Option<Seat> {
        let number = self.arrivals.fetch_add(1, Relaxed);
        let activity = AtomicU64::new(number << 1);
        let place = Arc::new(Place { seats: self.clone(), number, activity, task: OnceLock::new() });
        self.table.lock().insert(guest, &place, self.share()).then(|| Seat(place))
    }

    /// Closes the strangers' connections that will be missed least, and says how many.
    pub(super) fn shed(&self) -> usize {
        let mut table = self.table.lock();
        // A newcomer has had no time to speak, and must outlast requests that only pretend to.
        let recent = self.arrivals.load(Relaxed).saturating_sub(self.capacity as u64 / 4);
        let strangers = table.places.values().filter(|(guest, _)| *guest != Guest::Own);
        let mut ranked = Vec::from_iter(strangers.map(|(_, place)| {
            let activity = place.activity.load(Relaxed);
            (activity >> 1 >= recent, activity & 1 == 1, activity, place.number)
        }));
        ranked.sort_unstable();
        ranked.truncate(self.capacity / SHED_ONE_IN + 1);
        let shed = Vec::from_iter(ranked.iter().filter_map(|&(.., number)| table.remove(number)));
        // An aborted task gives its seat back, which takes the lock.
        drop(table);
        shed.iter().filter_map(|place| place.task.get()).for_each(AbortHandle::abort);
        shed.len()
    }

    fn share(&self) -> usize {
        MAX_CONNECTIONS_PER_ADDRESS.min(self.capacity / 2 + 1)
    }
}

impl Table {
    fn insert(&mut self, guest: Guest, place: &Arc<Place>, share: usize) -> bool {
        if let Guest::Stranger(address) = guest {
            let taken = self.by_address.entry(subscriber(address)).or_default();
            if *taken >= share {
                return false;
            }
            *taken += 1;
        }
        self.places.insert(place.number, (guest, place.clone()));
        true
    }

    fn remove(&mut self, number: u64) -> Option<Arc<Place>> {
        let (guest, place) = self.places.remove(&number)?;
        if let Guest::Stranger(address) = guest
            && let Entry::Occupied(mut taken) = self.by_address.entry(subscriber(address))
        {
            *taken.get_mut() -= 1;
            if *taken.get() == 0 {
                taken.remove();
            }
        }
        Some(place)
    }
}

impl Seat {
    pub(super) fn place(&self) -> Arc<Place> {
        self.0.clone()
    }

    /// Says whose the connection has turned out to be. False if it must close.
    pub(super) fn pass_to(&self, guest: Guest) -> bool {
        let mut table = self.0.seats.table.lock();
        table.remove(self.0.number).is_some() && table.insert(guest, &self.0, self.0.seats.share())
    }

    pub(super) fn busy(&self) -> Busy {
        self.0.stamp(true);
        Busy(self.place())
    }
}

impl Place {
    /// Names the task that has the connection. Until then it cannot be closed.
    pub(super) fn served_by(&self, task: AbortHandle) {
        let _ = self.task.set(task);
    }

    fn stamp(&self, is_busy: bool) {
        self.activity.store(self.seats.arrivals.load(Relaxed) << 1 | u64::from(is_busy), Relaxed);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.seats.table.lock().remove(self.0.number);
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.stamp(false);
    }
}

/// One line gets a whole /64.
fn subscriber(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stranger(seats: &Arc<Seats>, number: u8) -> Seat {
        seats.take(Guest::Stranger([192, 0, 2, number].into())).unwrap()
    }

    fn is_seated(seat: &Seat) -> bool {
        seat.0.seats.table.lock().places.contains_key(&seat.0.number)
    }

    #[test]
    fn the_idle_go_first_then_the_slow_then_newcomers_and_our_own_never() {
        let seats = Seats::with_capacity(5);
        let own = seats.take(Guest::Own).unwrap();
        let [slow, spoke, silent] = [1, 2, 3].map(|number| stranger(&seats, number));
        let _request = slow.busy();
        drop(spoke.busy());
        drop(stranger(&seats, 4));
        let newcomer = stranger(&seats, 5);
        assert!(seats.is_full());
        for next in [&silent, &spoke, &slow, &newcomer] {
            assert_eq!((is_seated(next), seats.shed(), is_seated(next)), (true, 1, false));
        }
        assert_eq!((seats.shed(), is_seated(&own)), (0, true));
    }

    #[test]
    fn an_ipv6_network_has_one_share_and_gets_it_back() {
        let seats = Seats::with_capacity(2);
        let take = |address: &str| seats.take(Guest::Stranger(address.parse().unwrap()));
        let mut taken = vec![take("2001:db8::1").unwrap(), take("2001:db8::2:0:0:2").unwrap()];
        assert!(take("2001:db8::3").is_none() && take("2001:db8:0:1::3").is_some());
        let relayed = seats.take(Guest::Unnamed).unwrap();
        assert!(!relayed.pass_to(Guest::Stranger("2001:db8::4".parse().unwrap())));
        taken.pop();
        assert!(take("2001:db8::3").is_some());
    }
}

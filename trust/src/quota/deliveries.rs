//! How much each sender may deliver in a day. Each node counts for itself, from its start.

use std::collections::HashMap;
use std::net::IpAddr;
use std::net::Ipv6Addr;
use std::time::Duration;
use std::time::SystemTime;

use super::Exceeded;

const DAY: Duration = Duration::from_hours(24);
/// Clearing a parcel returns some hundreds of objects.
const TAKEN_FROM_EACH: Amount = Amount { things: 2000, bytes: 1 << 30 };
const HELD_FROM_EACH: Amount = Amount { things: 2000, bytes: 256 << 20 };
const TAKEN_FROM_ALL: Amount = Amount { things: 200_000, bytes: 32 << 30 };
const HELD_FROM_ALL: Amount = Amount { things: 20_000, bytes: 1 << 30 };
/// What the least thing counts as. With the sums above, this bounds the table of senders.
const MIN_BYTES: u64 = 32 << 10;

/// Where a delivery goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Placement {
    /// Into the Suitcase.
    Taken,
    /// Into quarantine.
    Held,
}

/// What has been delivered today.
#[derive(Default)]
pub struct Deliveries {
    began: Option<SystemTime>,
    spent: HashMap<Account, Amount>,
}

/// With no address, that of all senders.
type Account = (Option<IpAddr>, Placement);

#[derive(Default, Clone, Copy)]
struct Amount {
    things: u64,
    bytes: u64,
}

impl Deliveries {
    /// Counts a delivery, unless it would go past a bound.
    pub fn spend(
        &mut self,
        sender: IpAddr,
        placement: Placement,
        things: u64,
        bytes: usize,
        now: SystemTime,
    ) -> Result<(), Exceeded> {
        let sums = self.sums(sender, placement, Amount { things, bytes: bytes as u64 }, now)?;
        self.spent.extend(sums);
        Ok(())
    }

    /// Whether an upload that declares `bytes` could be taken. It counts only once it has come.
    pub fn has_room(&mut self, sender: IpAddr, bytes: usize, now: SystemTime) -> bool {
        self.sums(sender, Placement::Taken, Amount { things: 0, bytes: bytes as u64 }, now).is_ok()
    }

    /// The sender's sum and that of all, with `more` added.
    fn sums(
        &mut self,
        sender: IpAddr,
        placement: Placement,
        more: Amount,
        now: SystemTime,
    ) -> Result<[(Account, Amount); 2], Exceeded> {
        if self.began.is_none_or(|began| now.duration_since(began).map_or(true, |age| age >= DAY)) {
            *self = Self { began: Some(now), ..Self::default() };
        }
        let (each, all) = match placement {
            Placement::Taken => (TAKEN_FROM_EACH, TAKEN_FROM_ALL),
            Placement::Held => (HELD_FROM_EACH, HELD_FROM_ALL),
        };
        let sum = |who, bound: Amount| {
            let spent = self.spent.get(&(who, placement)).copied().unwrap_or_default();
            let sum =
                Amount { things: spent.things + more.things, bytes: spent.bytes + MIN_BYTES.max(more.bytes) };
            (sum.things <= bound.things && sum.bytes <= bound.bytes)
                .then_some(((who, placement), sum))
                .ok_or(Exceeded)
        };
        Ok([sum(Some(network(sender)), each)?, sum(None, all)?])
    }

    /// Whether `sender` has had a delivery taken today.
    pub fn knows(&self, sender: IpAddr) -> bool {
        self.spent.contains_key(&(Some(network(sender)), Placement::Taken))
    }
}

/// One host has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        IpAddr::V4(_) => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_has_its_own_quota_on_each_shelf_for_a_day() {
        let (mut quotas, now) = (Deliveries::default(), SystemTime::UNIX_EPOCH);
        let mut spend = |sender: &str, placement, things, now| {
            quotas.spend(sender.parse().unwrap(), placement, things, 0, now).is_ok()
        };
        assert!(spend("2001:db8::1", Placement::Taken, TAKEN_FROM_EACH.things, now));
        assert!(!spend("2001:db8::2", Placement::Taken, 1, now));
        assert!(
            spend("2001:db8::2", Placement::Held, 1, now) && spend("192.0.2.1", Placement::Taken, 1, now)
        );
        assert!(spend("2001:db8::1", Placement::Taken, 1, now + DAY));
    }

    #[test]
    fn many_senders_together_cannot_fill_the_database() {
        let mut quotas = Deliveries::default();
        let mut fits = |n| {
            quotas.spend([192, 0, 2, n].into(), Placement::Held, 1, 200 << 20, SystemTime::UNIX_EPOCH).is_ok()
        };
        assert_eq!((1..=9).filter(|n| fits(*n)).count(), 5);
    }
}

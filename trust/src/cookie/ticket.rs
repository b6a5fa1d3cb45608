//! The region id made for a trip.
//!
//! A login straight into one of our regions reaches `/foreignagent/` with this id and no cookie,
//! so its 16 bytes say enough to begin the trip: a tag (6) that also covers the avatar and its
//! home, link (3), slot (1), low bits of the expiry (3) and nonce (3). The tag comes first so that
//! people can tell ids apart by their beginnings.

use std::time::SystemTime;

use gridward_wire::GridUrl;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::{Keyring, framing, from_seconds, keyring::Key, seconds};

const LABEL: &[u8] = b"gridward ticket 1";
const DIRECT: u8 = u8::MAX;
/// The expiry's 24 bits repeat after 194 days; the tag covers the whole of it.
const ERA: u64 = 1 << 24;

/// What a trip's region id says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket {
    /// The number of the link that was asked for, below 2²⁴; 0 when there was none.
    pub link: u32,
    /// The transit slot; `None` on the direct way.
    pub slot: Option<u8>,
    /// Kept to the second.
    pub expires: SystemTime,
    /// Random, but where a grid has several gateways the last byte says whose trip it is.
    pub nonce: [u8; 3],
}

impl Keyring {
    /// The region id for this ticket and traveller.
    pub fn trip_id(&self, ticket: &Ticket, avatar: Option<Uuid>, home: Option<&GridUrl>) -> Uuid {
        Uuid::from_bytes(seal(self.current(), ticket, avatar, home))
    }

    /// The ticket in `trip`, if it was made for this traveller or for whoever comes.
    pub fn ticket(&self, trip: Uuid, avatar: Uuid, home: &GridUrl, now: SystemTime) -> Option<Ticket> {
        let [.., l0, l1, l2, slot, e0, e1, e2, n0, n1, n2] = trip.into_bytes();
        let earliest = seconds(now).saturating_sub(ERA / 2);
        let expiry = earliest + u64::from_be_bytes([0, 0, 0, 0, 0, e0, e1, e2]).wrapping_sub(earliest) % ERA;
        let ticket = Ticket {
            link: u32::from_be_bytes([0, l0, l1, l2]),
            slot: (slot != DIRECT).then_some(slot),
            expires: from_seconds(expiry)?,
            nonce: [n0, n1, n2],
        };
        let travellers = [(Some(avatar), Some(home)), (Some(avatar), None), (None, None)];
        self.keys()
            .flat_map(|key| travellers.map(|(avatar, home)| seal(key, &ticket, avatar, home)))
            .any(|sealed| sealed.ct_eq(trip.as_bytes()).into())
            .then_some(ticket)
    }
}

fn seal(key: &Key, ticket: &Ticket, avatar: Option<Uuid>, home: Option<&GridUrl>) -> [u8; 16] {
    let [_, l0, l1, l2] = ticket.link.to_be_bytes();
    let expiry @ [.., e0, e1, e2] = seconds(ticket.expires).to_be_bytes();
    let [n0, n1, n2] = ticket.nonce;
    let head = [l0, l1, l2, ticket.slot.unwrap_or(DIRECT), e0, e1, e2, n0, n1, n2];

    let mut message = [&head[..], &expiry, avatar.unwrap_or_default().as_bytes()].concat();
    framing::write_grid(home.map(|home| home.at(home.port(), false)).as_ref(), &mut message);
    let tag = key.sign(LABEL, &message);
    let mut bytes = tag.as_ref().iter().take(16 - head.len()).chain(&head).copied();
    std::array::from_fn(|_| bytes.next().unwrap_or_default())
}

//! The event queue, which is the only way to hand a viewer a `TeleportFinish`.

use std::net::SocketAddrV4;

use gridward_wire::{llsd::Llsd, region::Footprint};
use uuid::Uuid;

/// A reply can be lost with its connection. A client that never acknowledges must not spin.
const MAX_HANDOVERS: u8 = 3;
pub(crate) const VIA_LOCATION: u32 = 0x10;
const IS_FLYING: u32 = 1 << 13;
const SIM_ACCESS: i32 = 13;
const LOCATION_ID: u32 = 4;

/// Where a viewer is sent next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hop {
    /// The region's place.
    pub footprint: Footprint,
    /// Its UDP address. The protocol has no room for IPv6.
    pub udp: SocketAddrV4,
    /// Its seed capability.
    pub seed: String,
}

/// Holds one event: a newer `TeleportFinish` makes an older one wrong.
#[derive(Default)]
pub(crate) struct EventQueue {
    id: i32,
    event: Option<Llsd>,
    handovers: u8,
    /// A viewer lands its avatar unless it is told so.
    pub(crate) is_flying: bool,
}

impl EventQueue {
    pub(crate) fn send_to(&mut self, avatar: Uuid, hop: &Hop) {
        let flags = if self.is_flying { VIA_LOCATION | IS_FLYING } else { VIA_LOCATION };
        (self.id, self.event, self.handovers) = (self.id + 1, Some(teleport_finish(avatar, hop, flags)), 0);
    }

    pub(crate) fn clear(&mut self) {
        self.event = None;
    }

    /// Whether `ack` confirms the waiting event.
    pub(crate) fn acknowledge(&mut self, ack: Option<i32>) -> bool {
        ack == Some(self.id) && self.handovers > 0 && self.event.take().is_some()
    }

    /// The reply to a poll, if there is something to say.
    pub(crate) fn hand_over(&mut self) -> Option<Llsd> {
        let event = self.event.clone().filter(|_| self.handovers < MAX_HANDOVERS)?;
        self.handovers += 1;
        Some(Llsd::map([("events", Llsd::Array(vec![event])), ("id", Llsd::Integer(self.id))]))
    }
}

fn teleport_finish(avatar: Uuid, hop: &Hop, flags: u32) -> Llsd {
    let binary = |number: u32| Llsd::Binary(number.to_be_bytes().into());
    let info = Llsd::map([
        ("AgentID", Llsd::Uuid(avatar)),
        ("LocationID", binary(LOCATION_ID)),
        ("SimIP", Llsd::Binary(hop.udp.ip().octets().into())),
        ("SimPort", Llsd::Integer(hop.udp.port().into())),
        ("RegionHandle", Llsd::Binary(hop.footprint.handle().to_be_bytes().into())),
        ("SeedCapability", Llsd::String(hop.seed.clone())),
        ("SimAccess", Llsd::Integer(SIM_ACCESS)),
        ("TeleportFlags", binary(flags)),
        ("RegionSizeX", binary(hop.footprint.size_x)),
        ("RegionSizeY", binary(hop.footprint.size_y)),
    ]);
    let body = Llsd::map([("Info", Llsd::Array(vec![info]))]);
    Llsd::map([("message", Llsd::String("TeleportFinish".into())), ("body", body)])
}

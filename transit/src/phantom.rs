//! The region that one viewer sees between two real ones.

use std::time::{Duration, Instant, SystemTime};

use gridward_wire::{
    agent::Login,
    lludp::{Message, Packet},
    region::Footprint,
};
use uuid::Uuid;

use crate::{circuit::Circuit, event_queue::EventQueue};

/// The middle of the region, above the water.
const POSITION: [f32; 3] = [128.0, 128.0, 30.0];

/// Viewers that drop a `TeleportFinish` until the last teleport is over (`process_teleport_finish`).
const ONE_TELEPORT_AT_A_TIME: [&str; 1] = ["Cool VL Viewer"];
/// Such a viewer shows its arrival for 2 s (`TELEPORT_ARRIVAL_DELAY`), counted from its next frame.
const ARRIVAL_DELAY: Duration = Duration::from_millis(2500);

/// A transit region with one guest. It has no land, no objects and no neighbours.
pub struct Phantom {
    login: Login,
    id: Uuid,
    footprint: Footprint,
    name: String,
    version: String,
    /// One moment by both clocks.
    opened: (Instant, SystemTime),
    /// How long the viewer must stay before it can be sent on; `None` if it can go at any time.
    pub(crate) least_stay: Option<Duration>,
    greeted: bool,
    pub(crate) circuit: Circuit,
    pub(crate) events: EventQueue,
}

/// What a viewer can ask of a phantom.
pub(crate) enum Wish {
    Enter,
    Cancel,
    /// Says "cancel", or asks for another teleport. A viewer that waits shows no button for it.
    StopWaiting,
    LogOut,
    Leave,
}

impl Phantom {
    /// A phantom with this region id and place, expecting `login` in the `viewer` of that name.
    pub fn new(
        now: (Instant, SystemTime),
        login: Login,
        viewer: &str,
        id: Uuid,
        footprint: Footprint,
    ) -> Self {
        Self {
            login,
            id,
            footprint,
            name: "Transit".into(),
            version: "OpenSim".into(),
            opened: now,
            least_stay: ONE_TELEPORT_AT_A_TIME
                .iter()
                .any(|name| viewer.contains(name))
                .then_some(ARRIVAL_DELAY),
            greeted: false,
            circuit: Circuit::default(),
            events: EventQueue::default(),
        }
    }

    /// Takes the source region's name and a real simulator's version, where they are known. A viewer
    /// reports the region that each hop left, and every change of version.
    #[must_use]
    pub fn resembling(self, name: Option<String>, version: Option<String>) -> Self {
        Self { name: name.unwrap_or(self.name), version: version.unwrap_or(self.version), ..self }
    }

    /// The login that a packet from an unknown address proves, if it proves one.
    pub fn knock(packet: &Packet) -> Option<Login> {
        match packet.message {
            // Viewers send these two back to back, so either may come first.
            Message::UseCircuitCode(login) | Message::CompleteAgentMovement(login) => Some(login),
            _ => None,
        }
    }

    pub(crate) fn receive(&mut self, now: Instant, packet: Packet) -> Option<Wish> {
        if !self.greeted && Self::knock(&packet) != Some(self.login) {
            return None;
        }
        let message = self.circuit.receive(packet);
        if !std::mem::replace(&mut self.greeted, true) {
            // Some clients ask for their seed only after the handshake.
            self.send(now, Message::RegionHandshake { name: self.name.clone(), region: self.id });
        }
        let ours = (self.login.avatar, self.login.session);
        match message {
            Message::CompleteAgentMovement(login) if login == self.login => Some(Wish::Enter),
            Message::TeleportCancel { avatar, session } if (avatar, session) == ours => Some(Wish::Cancel),
            Message::LogoutRequest { avatar, session } if (avatar, session) == ours => Some(Wish::LogOut),
            Message::CloseCircuit => Some(Wish::Leave),
            // A viewer asks only the first region of a login.
            _ if message.asks_for_mute_list() => {
                self.send(now, Message::use_cached_mute_list(self.login.avatar));
                None
            }
            _ => {
                let says_cancel =
                    message.chat().is_some_and(|text| text.trim().eq_ignore_ascii_case("cancel"));
                (says_cancel || message.asks_for_teleport()).then_some(Wish::StopWaiting)
            }
        }
    }

    /// Makes this the viewer's current region. From here on the source cannot take it back.
    pub(crate) fn admit(&mut self, now: Instant) -> Option<u32> {
        let Login { avatar, session, .. } = self.login;
        let (handle, version) = (self.footprint.handle(), self.version.clone());
        // Cool VL Viewer ignores an arrival that is stamped earlier than its last.
        let since_1970 = self.opened.1.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let timestamp = (since_1970 + now.duration_since(self.opened.0)).as_secs() as u32;
        self.send(
            now,
            Message::AgentMovementComplete {
                avatar,
                session,
                position: POSITION,
                handle,
                timestamp,
                version,
            },
        )
    }

    /// Sends reliably, if the viewer has opened the circuit.
    pub(crate) fn send(&mut self, now: Instant, message: Message) -> Option<u32> {
        self.greeted.then(|| self.circuit.send_reliably(now, message))
    }

    pub(crate) fn login(&self) -> Login {
        self.login
    }
}

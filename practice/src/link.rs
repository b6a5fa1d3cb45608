//! One end of an LLUDP circuit: acknowledgements, resends, duplicates and pings.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use gridward_wire::lludp::{Message, Packet};
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use crate::udp::Port;

const RESEND_AFTER: Duration = Duration::from_millis(250);
const MAX_RESENDS: usize = 40;
const PING_EVERY: Duration = Duration::from_secs(5);
/// How many sequence numbers are kept to tell duplicates by.
const MAX_REMEMBERED: usize = 1024;

pub(crate) struct Link {
    port: Arc<Port>,
    pub(crate) peer: SocketAddr,
    last_sequence: Arc<AtomicU32>,
    state: Mutex<State>,
}

struct State {
    unacked: BTreeMap<u32, oneshot::Sender<()>>,
    seen: BTreeSet<u32>,
    last_heard: Instant,
}

impl Link {
    pub(crate) fn new(port: &Arc<Port>, peer: SocketAddr, last_sequence: Arc<AtomicU32>) -> Arc<Self> {
        let state = State { unacked: BTreeMap::new(), seen: BTreeSet::new(), last_heard: Instant::now() };
        Arc::new(Self { port: port.clone(), peer, last_sequence, state: Mutex::new(state) })
    }

    /// Sends reliably. The result, which may be dropped, resolves once the peer has acknowledged.
    pub(crate) fn send(self: &Arc<Self>, message: Message) -> oneshot::Receiver<()> {
        let mut packet = self.packet(message, true);
        let (acknowledge, mut acknowledged) = oneshot::channel();
        let (report, delivered) = oneshot::channel();
        self.state.lock().unacked.insert(packet.sequence, acknowledge);
        self.port.send(&packet, self.peer);
        packet.resent = true;
        let link = self.clone();
        self.port.scope.spawn(async move {
            for _ in 0..MAX_RESENDS {
                match timeout(RESEND_AFTER, &mut acknowledged).await {
                    Ok(outcome) => return outcome.is_ok() && report.send(()).is_ok(),
                    Err(_) => link.port.send(&packet, link.peer),
                }
            }
            link.state.lock().unacked.remove(&packet.sequence);
            false
        });
        delivered
    }

    /// Passes on what is new and not the circuit's own business, then acknowledges it.
    pub(crate) fn receive(&self, packet: Packet, handle: impl FnOnce(Message)) {
        let mut state = self.state.lock();
        state.last_heard = Instant::now();
        let listed = if let Message::PacketAck(acks) = &packet.message { acks.as_slice() } else { &[] };
        for sequence in packet.acks.iter().chain(listed) {
            state.unacked.remove(sequence).map(|acknowledge| acknowledge.send(()));
        }
        let fresh = !packet.reliable || state.seen.insert(packet.sequence);
        if state.seen.len() > MAX_REMEMBERED {
            state.seen.pop_first();
        }
        drop(state);
        match packet.message {
            Message::StartPingCheck { id, .. } => self.send_once(Message::CompletePingCheck { id }),
            Message::PacketAck(_) | Message::CompletePingCheck { .. } => {}
            message if fresh => handle(message),
            _ => {}
        }
        if packet.reliable {
            self.send_once(Message::PacketAck(vec![packet.sequence]));
        }
    }

    /// Pings, and returns once the peer has been silent for `limit`.
    pub(crate) async fn fall_silent(&self, limit: Duration) {
        for id in (0..=u8::MAX).cycle() {
            sleep(PING_EVERY.min(limit / 4)).await;
            let state = self.state.lock();
            if state.last_heard.elapsed() >= limit {
                return;
            }
            let oldest_unacked = state.unacked.keys().next().copied().unwrap_or(0);
            self.send_once(Message::StartPingCheck { id, oldest_unacked });
        }
    }

    /// Gives up on everything that is still being resent.
    pub(crate) fn abandon(&self) {
        self.state.lock().unacked.clear();
    }

    fn send_once(&self, message: Message) {
        self.port.send(&self.packet(message, false), self.peer);
    }

    fn packet(&self, message: Message, reliable: bool) -> Packet {
        let sequence = self.last_sequence.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        Packet { sequence, reliable, resent: false, acks: Vec::new(), message }
    }
}

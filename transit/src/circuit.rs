//! One LLUDP circuit: numbering, acknowledgements, resending and pings.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use gridward_wire::lludp::{Message, Packet};

const FIRST_RESEND: Duration = Duration::from_millis(250);
const SLOWEST_RESEND: Duration = Duration::from_secs(1);
/// Also caps what a forged sender address can make us send to someone else.
const MAX_RESENDS: u32 = 20;

#[derive(Default)]
pub(crate) struct Circuit {
    last_sequence: u32,
    unacked: BTreeMap<u32, Unacked>,
    outbox: VecDeque<Vec<u8>>,
}

struct Unacked {
    message: Message,
    resends: u32,
    due: Instant,
}

impl Circuit {
    /// Does the circuit's own part and returns the message. Repeats are returned too: everything
    /// that a phantom acts on is harmless to hear twice.
    pub(crate) fn receive(&mut self, packet: Packet) -> Message {
        // Some clients stall until even packets of no interest are acknowledged.
        if packet.reliable {
            self.send(Message::PacketAck(vec![packet.sequence]));
        }
        let listed = if let Message::PacketAck(acks) = &packet.message { acks.as_slice() } else { &[] };
        for sequence in packet.acks.iter().chain(listed) {
            self.unacked.remove(sequence);
        }
        if let Message::StartPingCheck { id, .. } = packet.message {
            self.send(Message::CompletePingCheck { id });
        }
        packet.message
    }

    /// Returns the number to ask [`Self::is_pending`] about.
    pub(crate) fn send_reliably(&mut self, now: Instant, message: Message) -> u32 {
        let sequence = self.next_sequence();
        self.outbox.push_back(datagram(sequence, true, false, message.clone()));
        self.unacked.insert(sequence, Unacked { message, resends: 0, due: now + FIRST_RESEND });
        sequence
    }

    pub(crate) fn is_pending(&self, sequence: u32) -> bool {
        self.unacked.contains_key(&sequence)
    }

    /// Stops resending, for when a late copy would do harm.
    pub(crate) fn withdraw(&mut self, sequence: u32) {
        self.unacked.remove(&sequence);
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        self.unacked.retain(|_, packet| packet.due > now || packet.resends < MAX_RESENDS);
        for (&sequence, packet) in self.unacked.iter_mut().filter(|(_, packet)| packet.due <= now) {
            packet.resends += 1;
            packet.due = now + SLOWEST_RESEND.min(FIRST_RESEND * packet.resends);
            self.outbox.push_back(datagram(sequence, true, true, packet.message.clone()));
        }
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        self.unacked.values().map(|packet| packet.due).min()
    }

    pub(crate) fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        self.outbox.pop_front()
    }

    fn send(&mut self, message: Message) {
        let sequence = self.next_sequence();
        self.outbox.push_back(datagram(sequence, false, false, message));
    }

    fn next_sequence(&mut self) -> u32 {
        self.last_sequence = self.last_sequence.wrapping_add(1);
        self.last_sequence
    }
}

fn datagram(sequence: u32, reliable: bool, resent: bool, message: Message) -> Vec<u8> {
    Packet { sequence, reliable, resent, acks: Vec::new(), message }.encode()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(circuit: &mut Circuit) -> Vec<Packet> {
        std::iter::from_fn(|| circuit.poll_transmit()).map(|bytes| Packet::decode(&bytes).unwrap()).collect()
    }

    fn ping(acks: Vec<u32>) -> Packet {
        let message = Message::StartPingCheck { id: 9, oldest_unacked: 0 };
        Packet { sequence: 70, reliable: true, resent: false, acks, message }
    }

    #[test]
    fn reliable_packets_are_acknowledged_and_pings_answered() {
        let mut circuit = Circuit::default();
        circuit.receive(ping(vec![]));
        let replies: Vec<_> = sent(&mut circuit).into_iter().map(|packet| packet.message).collect();
        assert_eq!(replies, [Message::PacketAck(vec![70]), Message::CompletePingCheck { id: 9 }]);
    }

    #[test]
    fn a_lost_packet_is_resent_under_its_number_until_an_appended_ack() {
        let (mut circuit, now) = (Circuit::default(), Instant::now());
        let sequence = circuit.send_reliably(now, Message::DisableSimulator);
        circuit.handle_timeout(now + FIRST_RESEND);
        let copies: Vec<_> =
            sent(&mut circuit).iter().map(|packet| (packet.sequence, packet.resent)).collect();
        assert_eq!(copies, [(sequence, false), (sequence, true)]);
        circuit.receive(ping(vec![sequence]));
        assert_eq!(circuit.poll_timeout(), None);
    }

    #[test]
    fn resending_to_a_silent_address_ends() {
        let mut circuit = Circuit::default();
        circuit.send_reliably(Instant::now(), Message::DisableSimulator);
        while let Some(due) = circuit.poll_timeout() {
            circuit.handle_timeout(due);
        }
        assert_eq!(sent(&mut circuit).len(), 1 + MAX_RESENDS as usize);
    }
}

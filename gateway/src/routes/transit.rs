//! The transit regions' sockets.

use std::sync::Arc;

use gridward_net::{echo, udp};
use gridward_transit::Phantom;
use gridward_wire::lludp::{MAX_PACKET_BYTES, Packet};

use crate::trip::{Travel, driver::Event};

/// Hands each datagram to its trip. One that belongs to none gets no reply, unless it is a doctor's.
pub(crate) async fn serve(travel: Arc<Travel>, slot: u8) {
    let Some(socket) = travel.sockets.get(usize::from(slot)) else {
        return;
    };
    let mut buffer = vec![0; udp::BUFFER_BYTES];
    loop {
        // Errors concern one datagram: Windows reports here that an earlier one was not delivered.
        let Ok((sender, datagrams)) = socket.receive(&mut buffer).await else { continue };
        for datagram in datagrams.filter(|datagram| datagram.len() <= MAX_PACKET_BYTES) {
            if let Some(answer) = echo::answer(datagram) {
                socket.reply(&sender, answer);
            } else if let Ok(packet) = Packet::decode(datagram)
                && let Some(trip) = travel.trips.route(slot, sender, Phantom::knock(&packet))
            {
                let _ = trip.events.try_send(Event::Packet(Box::new(packet)));
            }
        }
    }
}

//! The transit regions' sockets.

use std::sync::Arc;

use gridward_transit::Phantom;
use gridward_wire::lludp::{MAX_PACKET_BYTES, Packet};

use crate::{
    http::echo,
    trip::{Travel, driver::Event},
};

/// Hands each datagram to its trip. One that belongs to none gets no reply, unless it is a doctor's.
pub(crate) async fn serve(travel: Arc<Travel>, slot: u8) {
    let Some(socket) = travel.sockets.get(usize::from(slot)) else {
        return;
    };
    let mut buffer = vec![0; MAX_PACKET_BYTES];
    loop {
        // Errors concern one datagram: Windows reports here that an earlier one was not delivered.
        let Ok((length, from)) = socket.recv_from(&mut buffer).await else { continue };
        if let Some(answer) = buffer.get(..length).and_then(echo::answer) {
            let _ = socket.try_send_to(answer, from);
            continue;
        }
        let Some(packet) = buffer.get(..length).and_then(|datagram| Packet::decode(datagram).ok()) else {
            continue;
        };
        if let Some(trip) = travel.trips.route(slot, from, Phantom::knock(&packet)) {
            let _ = trip.events.try_send(Event::Packet(Box::new(packet)));
        }
    }
}

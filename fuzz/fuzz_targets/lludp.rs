//! LLUDP datagrams, through the circuit to a trip's state machine.
//!
//! An input is a series of steps: a byte that picks what else happens, a length, and a datagram.
#![no_main]

use std::time::Instant;

use gridward_fuzz::accepted;
use gridward_transit::{Action, Failure, Hop, Origin, Phantom, Teleport};
use gridward_wire::{
    agent::Login,
    lludp::{Message, Packet},
    region::Footprint,
};
use uuid::{Uuid, uuid};

gridward_fuzz::target!(seeds, check);

/// The login in the recording.
const LOGIN: Login = Login {
    avatar: uuid!("22222222-2222-4222-8222-222222222222"),
    session: uuid!("df45310f-b5bc-43ad-a318-b5538fb07ff3"),
    code: 423_327_873,
};
/// Far more than every stage's resends and deadline.
const MAX_WAKINGS: usize = 1000;

fn seeds() -> Vec<Vec<u8>> {
    let rows = include_str!("../../wire/src/lludp/recorded.tsv").lines().skip(1);
    let mut seeds: Vec<_> = (0..)
        .zip(rows.map(|row| hex::decode(row.rsplit('\t').next().unwrap()).unwrap()))
        .map(|(event, datagram)| [&[event][..], &(datagram.len() as u16).to_le_bytes(), &datagram].concat())
        .collect();
    seeds.push(seeds.concat());
    seeds
}

fn check(mut input: &[u8]) -> bool {
    let mut now = Instant::now();
    let phantom = Phantom::new(
        (Instant::now(), std::time::UNIX_EPOCH),
        LOGIN,
        "",
        Uuid::max(),
        Footprint::cell(256_000, 1024),
    );
    let mut trip = Teleport::new(now, Origin::Teleport, Some((phantom, hop())));
    let (mut decoded, mut proved, mut actions) = (false, false, Vec::new());

    while let Some((&[event, low, high], rest)) = input.split_first_chunk() {
        let datagram;
        (datagram, input) = rest.split_at(rest.len().min(u16::from_le_bytes([low, high]).into()));
        if let Some(packet) = accepted(Packet::decode(datagram)) {
            check_round_trip(&packet);
            (decoded, proved) = (true, proved || Phantom::knock(&packet) == Some(LOGIN));
            trip.handle_packet(now, packet);
        }
        happen(&mut trip, &mut now, event);
        while let Some(datagram) = trip.poll_transmit() {
            assert!(proved, "a stranger was answered");
            Packet::decode(&datagram).unwrap();
        }
    }

    (0..MAX_WAKINGS).for_each(|_| wake(&mut trip, &mut now));
    assert_eq!(trip.poll_timeout(), None, "the trip never ends");
    actions.extend(std::iter::from_fn(|| trip.poll_action()));
    let count = |is: fn(&&Action) -> bool| actions.iter().filter(is).count();
    assert_eq!(count(|action| matches!(action, Action::Conclude(_))), 1, "{actions:?}");
    assert_eq!(count(|action| matches!(action, Action::AnswerSource(_))), 1, "{actions:?}");
    assert!(proved || !actions.contains(&Action::Deliver));
    decoded
}

fn check_round_trip(packet: &Packet) {
    let mut again = Packet::decode(&packet.encode()).unwrap();
    // Long text is cut, and a position may be not-a-number.
    if let Message::RegionHandshake { .. }
    | Message::AgentMovementComplete { .. }
    | Message::KickUser { .. }
    | Message::AlertMessage(_) = packet.message
    {
        assert_eq!(std::mem::discriminant(&again.message), std::mem::discriminant(&packet.message));
        again.message = Message::CloseCircuit;
        assert_eq!(again, Packet { message: Message::CloseCircuit, ..packet.clone() });
    } else {
        assert_eq!(&again, packet);
    }
}

fn happen(trip: &mut Teleport, now: &mut Instant, event: u8) {
    let (kind, detail) = (event % 16, event / 16);
    match kind {
        1 => trip.handle_upload(*now),
        2 => trip.handle_avatar(*now),
        3 => drop(trip.poll_events(*now)),
        4 => trip.handle_poll(*now, Some(detail.into())),
        5 => trip.handle_delivery(*now, detail == 0),
        6 => trip.handle_release(*now),
        7 => trip.handle_refuge(*now, (detail == 0).then(hop)),
        8 => trip.handle_abort(*now, Failure::SourceGaveUp),
        9 => trip.tell(*now, "A notice"),
        10 => (0..=detail).for_each(|_| wake(trip, now)),
        _ => {}
    }
}

fn wake(trip: &mut Teleport, now: &mut Instant) {
    if let Some(due) = trip.poll_timeout() {
        *now = due.max(*now);
        trip.handle_timeout(*now);
    }
}

fn hop() -> Hop {
    let udp = "192.0.2.1:9000".parse().unwrap();
    Hop { footprint: Footprint::cell(256_000, 256_000), udp, seed: "http://g.example/seed".into() }
}

//! Whole trips on a fake clock, over a network that loses, repeats and reorders datagrams.

use std::collections::BTreeMap;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const TICK: Duration = Duration::from_millis(50);
/// The viewer's own resend timer, in ticks.
const VIEWER_RESEND: u32 = 20;

/// What becomes of one datagram: the delay in ticks of each copy that arrives.
type Fate = Vec<u32>;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Place {
    Source,
    Phantom,
    Target,
    Refuge,
}

struct World {
    trip: Teleport,
    now: Instant,
    tick: u32,
    fates: std::iter::Cycle<std::vec::IntoIter<Fate>>,
    /// Due tick, whether it goes to the viewer, and the datagram.
    in_flight: Vec<(u32, bool, Vec<u8>)>,
    unacked: BTreeMap<u32, Message>,
    viewer: Place,
    heading: Option<Place>,
    last_event: Option<i32>,
    source_has_avatar: bool,
    target_works: bool,
    outcomes: Vec<Outcome>,
}

impl World {
    fn run(fates: Vec<Fate>, avatar_at: u32, target_works: bool) -> Self {
        let now = Instant::now();
        let mut world = Self {
            trip: through_phantom(now),
            now,
            tick: 0,
            fates: fates.into_iter().cycle(),
            in_flight: Vec::new(),
            unacked: [(1, Message::UseCircuitCode(LOGIN)), (2, Message::CompleteAgentMovement(LOGIN))].into(),
            viewer: Place::Source,
            heading: None,
            last_event: None,
            source_has_avatar: true,
            target_works,
            outcomes: Vec::new(),
        };
        while let Some(deadline) = world.trip.poll_timeout() {
            assert!(world.tick < 10_000, "the trip never ends");
            if deadline <= world.now {
                world.trip.handle_timeout(world.now);
            }
            if world.tick == avatar_at {
                world.trip.handle_avatar(world.now);
            }
            world.step();
        }
        world
    }

    fn step(&mut self) {
        if self.tick.is_multiple_of(VIEWER_RESEND) {
            for (sequence, message) in self.unacked.clone() {
                self.post(
                    false,
                    Packet { sequence, reliable: true, resent: false, acks: vec![], message }.encode(),
                );
            }
        }
        for (_, to_viewer, datagram) in
            self.in_flight.extract_if(.., |(due, ..)| *due <= self.tick).collect::<Vec<_>>()
        {
            let packet = Packet::decode(&datagram).unwrap();
            if to_viewer { self.viewer_hears(packet) } else { self.trip.handle_packet(self.now, packet) }
        }
        self.trip.handle_poll(self.now, self.last_event);
        if let Some((seed, id)) = self.trip.poll_events(self.now).as_ref().map(seed_and_id) {
            self.heading = Some(if seed == "target" { Place::Target } else { Place::Refuge });
            self.last_event = Some(id);
        }
        while let Some(action) = self.trip.poll_action() {
            self.perform(action);
        }
        while let Some(datagram) = self.trip.poll_transmit() {
            self.post(true, datagram);
        }
        self.tick += 1;
        self.now += TICK;
    }

    fn viewer_hears(&mut self, packet: Packet) {
        if packet.reliable {
            let message = Message::PacketAck(vec![packet.sequence]);
            self.post(
                false,
                Packet { sequence: 0, reliable: false, resent: false, acks: vec![], message }.encode(),
            );
        }
        match packet.message {
            Message::PacketAck(acks) => self.unacked.retain(|sequence, _| !acks.contains(sequence)),
            // A viewer drops the repeats of a packet that it has seen.
            Message::AgentMovementComplete { .. } if self.viewer == Place::Source => {
                self.viewer = Place::Phantom
            }
            Message::DisableSimulator => {
                assert_ne!(self.viewer, Place::Phantom, "its current region went away")
            }
            Message::KickUser { reason, .. } => panic!("kicked: {reason}"),
            _ => {}
        }
    }

    fn perform(&mut self, action: Action) {
        match action {
            AwaitTarget => panic!("no target is asleep here"),
            Deliver => match self.heading.take().expect("delivered to a region the viewer was not sent to") {
                Place::Target if !self.target_works => self.trip.handle_delivery(self.now, false),
                place => {
                    self.viewer = place;
                    self.trip.handle_delivery(self.now, true);
                    self.trip.handle_release(self.now);
                }
            },
            FindRefuge => self.trip.handle_refuge(self.now, Some(hop("refuge"))),
            AnswerSource(given_up) => self.source_has_avatar = !given_up,
            Conclude(outcome) => self.outcomes.push(outcome),
            LogOut => panic!("logged out"),
            CloseTarget | ReleaseSource => {}
        }
    }

    fn post(&mut self, to_viewer: bool, datagram: Vec<u8>) {
        for delay in self.fates.next().unwrap() {
            self.in_flight.push((self.tick + 1 + delay, to_viewer, datagram.clone()));
        }
    }
}

fn fates(losses: u32) -> impl Strategy<Value = Vec<Fate>> {
    let fate = prop_oneof![losses => Just(vec![]), 10 => prop::collection::vec(0..30u32, 1..3)];
    prop::collection::vec(fate, 200)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn with_a_third_of_datagrams_lost_every_trip_gets_through(fates in fates(5), avatar_at in 0..100u32) {
        let world = World::run(fates, avatar_at, true);
        prop_assert_eq!((world.viewer, world.outcomes), (Place::Target, vec![Outcome::Arrived]));
    }

    #[test]
    fn no_amount_of_loss_strands_a_traveller(
        fates in (1..400u32).prop_flat_map(fates), avatar_at in 0..700u32, target_works: bool,
    ) {
        let world = World::run(fates, avatar_at, target_works);
        let expected = match world.outcomes[..] {
            [Outcome::Arrived] => Place::Target,
            [Outcome::Returned(_)] => Place::Refuge,
            [Outcome::Stayed(_)] => Place::Source,
            ref other => panic!("{other:?}"),
        };
        prop_assert_eq!(world.viewer, expected);
        prop_assert_eq!(world.trip.has_left_source(), !world.source_has_avatar);
        prop_assert_eq!(world.source_has_avatar, expected == Place::Source);
    }
}

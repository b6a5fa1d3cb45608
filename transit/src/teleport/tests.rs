use gridward_wire::region::Footprint;
use uuid::Uuid;

use super::{Action::*, *};

mod lossy;

const LOGIN: Login = Login { avatar: Uuid::from_u128(1), session: Uuid::from_u128(2), code: 3 };
const CANCEL: Message = Message::TeleportCancel { avatar: LOGIN.avatar, session: LOGIN.session };
const LOGOUT: Message = Message::LogoutRequest { avatar: LOGIN.avatar, session: LOGIN.session };

fn hop(seed: &str) -> Hop {
    Hop {
        footprint: Footprint::cell(256_000, 256_000),
        udp: "192.0.2.1:9000".parse().unwrap(),
        seed: seed.into(),
    }
}

fn through_phantom(now: Instant) -> Teleport {
    in_viewer(now, "Firestorm-Releasex64 7.2.5")
}

fn in_viewer(now: Instant, viewer: &str) -> Teleport {
    let clocks = (now, std::time::UNIX_EPOCH + Duration::from_secs(1_800_000_000));
    let phantom = Phantom::new(clocks, LOGIN, viewer, Uuid::from_u128(4), Footprint::cell(256_000, 1024));
    Teleport::new(now, Origin::Teleport, Some((phantom, hop("target"))))
}

fn seed_and_id(events: &Llsd) -> (String, i32) {
    let (Llsd::Array(list), Llsd::Integer(id)) = (events.get("events"), events.get("id")) else { panic!() };
    let Llsd::Array(info) = list[0].get("body").get("Info") else { panic!() };
    (info[0].get("SeedCapability").text().unwrap().to_owned(), *id)
}

/// A trip and a well-connected viewer.
struct Scene {
    trip: Teleport,
    now: Instant,
}

impl Scene {
    fn new() -> Self {
        let now = Instant::now();
        Self { trip: through_phantom(now), now }
    }

    /// The viewer is in the phantom, and the way on is waiting for it.
    fn in_transit() -> Self {
        let mut scene = Self::new();
        scene.say(Message::CompleteAgentMovement(LOGIN));
        scene.trip.handle_avatar(scene.now);
        scene.hear();
        scene
    }

    fn say(&mut self, message: Message) {
        self.trip.handle_packet(
            self.now,
            Packet { sequence: 1, reliable: false, resent: false, acks: vec![], message },
        );
    }

    /// Receives and acknowledges whatever the phantom has sent.
    fn hear(&mut self) -> Vec<Message> {
        let mut heard = Vec::new();
        while let Some(datagram) = self.trip.poll_transmit() {
            let packet = Packet::decode(&datagram).unwrap();
            self.say(Message::PacketAck(vec![packet.sequence]));
            heard.push(packet.message);
        }
        heard
    }

    /// Fetches and confirms the next `TeleportFinish`.
    fn follow(&mut self) -> String {
        let (seed, id) = seed_and_id(&self.trip.poll_events(self.now).unwrap());
        self.trip.handle_poll(self.now, Some(id));
        seed
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.trip.handle_timeout(self.now);
    }

    fn actions(&mut self) -> Vec<Action> {
        std::iter::from_fn(|| self.trip.poll_action()).collect()
    }
}

#[test]
fn a_trip_chains_the_second_teleport_and_closes_last() {
    let mut scene = Scene::in_transit();
    assert_eq!(scene.follow(), "target");
    scene.trip.handle_delivery(scene.now, true);
    assert_eq!(scene.actions(), [Deliver, Conclude(Outcome::Arrived), AnswerSource(true)]);
    assert_eq!(scene.hear(), []);
    scene.trip.handle_release(scene.now);
    assert_eq!(scene.actions(), [ReleaseSource]);
    assert_eq!(scene.hear(), [Message::DisableSimulator]);
    assert_eq!(scene.trip.poll_timeout(), None);
}

#[test]
fn the_viewer_is_not_let_in_before_the_avatar_is_in_hand() {
    let mut scene = Scene::new();
    scene.say(Message::CompleteAgentMovement(LOGIN));
    assert!(matches!(scene.hear()[..], [Message::RegionHandshake { .. }]));
    assert!(!scene.trip.has_left_source());
    scene.trip.handle_avatar(scene.now);
    assert!(scene.trip.has_left_source());
    assert_eq!(scene.trip.poll_events(scene.now), None, "the way on waits for the acknowledgement");
    assert!(matches!(scene.hear()[..], [Message::AgentMovementComplete { .. }]));
    assert!(scene.trip.poll_events(scene.now).is_some());
}

#[test]
fn a_stranger_gets_no_reply() {
    let mut scene = Scene::new();
    scene.say(Message::StartPingCheck { id: 1, oldest_unacked: 0 });
    scene.say(Message::UseCircuitCode(Login { code: 4, ..LOGIN }));
    scene.say(LOGOUT);
    assert_eq!((scene.hear(), scene.actions()), (vec![], vec![]));
}

#[test]
fn a_viewer_that_never_comes_stays_at_the_source() {
    let mut scene = Scene::new();
    scene.trip.handle_avatar(scene.now);
    scene.wait(BOARDING);
    assert_eq!(
        scene.actions(),
        [CloseTarget, Conclude(Outcome::Stayed(Failure::ViewerNeverCame)), AnswerSource(false)]
    );
    assert_eq!(scene.trip.poll_timeout(), None);
}

#[test]
fn a_slow_upload_is_waited_for_and_buys_an_absent_viewer_no_time() {
    for viewer_came in [true, false] {
        let mut scene = Scene::new();
        if viewer_came {
            scene.say(Message::CompleteAgentMovement(LOGIN));
        }
        scene.trip.handle_upload(scene.now);
        scene.wait(BOARDING * 2);
        assert_eq!(scene.actions(), []);
        scene.trip.handle_avatar(scene.now);
        scene.wait(Duration::ZERO);
        assert_eq!(scene.actions().contains(&AnswerSource(false)), !viewer_came);
    }
}

#[test]
fn a_superseded_trip_leaves_the_newer_agent_alone() {
    let mut scene = Scene::new();
    scene.trip.handle_abort(scene.now, Failure::Superseded);
    assert_eq!(scene.actions(), [Conclude(Outcome::Stayed(Failure::Superseded)), AnswerSource(false)]);
}

#[test]
fn a_source_that_gives_up_cannot_call_back_a_viewer_in_transit() {
    let mut scene = Scene::in_transit();
    scene.trip.handle_abort(scene.now, Failure::SourceGaveUp);
    assert_eq!(scene.follow(), "target");
    assert_eq!(scene.actions(), [Deliver]);
}

#[test]
fn a_failed_second_hop_goes_on_to_each_refuge_in_turn() {
    let mut scene = Scene::in_transit();
    scene.follow();
    scene.trip.handle_delivery(scene.now, false);
    assert_eq!(scene.actions(), [Deliver, CloseTarget, AnswerSource(true), ReleaseSource, FindRefuge]);
    assert_eq!(
        scene.hear(),
        [Message::AlertMessage("The destination did not take your avatar. Taking you back.".into())]
    );

    scene.trip.handle_refuge(scene.now, Some(hop("source")));
    assert_eq!(scene.follow(), "source");
    scene.wait(DELIVERING);
    assert_eq!(scene.actions(), [Deliver, CloseTarget, FindRefuge]);

    scene.trip.handle_refuge(scene.now, Some(hop("home")));
    assert_eq!(scene.follow(), "home");
    scene.trip.handle_release(scene.now);
    assert_eq!(scene.actions(), [Deliver, Conclude(Outcome::Returned(Failure::TargetFailed))]);
    assert_eq!(scene.hear(), [Message::DisableSimulator]);
}

#[test]
fn with_no_refuge_left_the_traveller_is_kicked_with_the_reason() {
    let mut scene = Scene::in_transit();
    scene.follow();
    scene.trip.handle_delivery(scene.now, false);
    scene.actions();
    scene.hear();
    scene.trip.handle_refuge(scene.now, None);
    assert_eq!(scene.actions(), [CloseTarget, LogOut, Conclude(Outcome::Ended(Failure::TargetFailed))]);
    assert!(
        matches!(&scene.hear()[..], [Message::KickUser { reason, .. }] if reason.ends_with("log in again."))
    );
}

#[test]
fn cancelling_stays_put_or_goes_back_or_comes_too_late() {
    let mut scene = Scene::new();
    scene.say(Message::UseCircuitCode(LOGIN));
    scene.say(CANCEL);
    assert_eq!(
        scene.actions(),
        [CloseTarget, Conclude(Outcome::Stayed(Failure::Cancelled)), AnswerSource(false)]
    );

    let mut scene = Scene::in_transit();
    scene.say(CANCEL);
    assert_eq!(scene.actions(), [CloseTarget, AnswerSource(true), ReleaseSource, FindRefuge]);
    assert_eq!(scene.trip.poll_events(scene.now), None);

    let mut scene = Scene::in_transit();
    scene.follow();
    scene.say(CANCEL);
    assert_eq!(scene.actions(), [Deliver]);
}

#[test]
fn logging_out_in_transit_closes_both_ends() {
    let mut scene = Scene::in_transit();
    scene.say(LOGOUT);
    let ended = Conclude(Outcome::Ended(Failure::LoggedOut));
    assert_eq!(scene.actions(), [CloseTarget, AnswerSource(true), ReleaseSource, LogOut, ended]);
    assert_eq!(scene.hear(), [logout_reply(LOGIN)]);
}

#[test]
fn a_viewer_that_does_not_confirm_the_event_is_still_delivered() {
    let mut scene = Scene::in_transit();
    assert_eq!(std::iter::from_fn(|| scene.trip.poll_events(scene.now)).count(), 3);
    scene.wait(HEAD_START);
    assert_eq!(scene.actions(), [Deliver]);
}

#[test]
fn on_the_direct_way_the_targets_answer_is_the_sources() {
    let now = Instant::now();
    let mut scene = Scene { trip: Teleport::new(now, Origin::Teleport, None), now };
    scene.trip.handle_avatar(now);
    scene.trip.handle_delivery(now, false);
    assert_eq!(
        scene.actions(),
        [Deliver, CloseTarget, Conclude(Outcome::Stayed(Failure::TargetFailed)), AnswerSource(false)]
    );
}

#[test]
fn cool_vl_viewer_gets_the_time_of_day_and_finishes_one_teleport_before_the_next() {
    let began = Instant::now();
    let mut scene =
        Scene { trip: in_viewer(began, "Cool VL Viewer 1.32.0.5"), now: began + Duration::from_secs(3) };
    scene.say(Message::CompleteAgentMovement(LOGIN));
    scene.trip.handle_avatar(scene.now);
    let heard = scene.hear();
    assert!(matches!(heard.last(), Some(Message::AgentMovementComplete { timestamp: 1_800_000_003, .. })));

    scene.now += Duration::from_secs(2);
    scene.trip.handle_timeout(scene.now);
    assert_eq!(scene.trip.poll_events(scene.now), None);
    scene.now += Duration::from_millis(500);
    scene.trip.handle_timeout(scene.now);
    let (seed, id) = seed_and_id(&scene.trip.poll_events(scene.now).unwrap());
    assert_eq!(seed, "target");

    scene.trip.handle_poll(scene.now, Some(id));
    scene.trip.handle_delivery(scene.now, false);
    let failed = Message::teleport_failed(LOGIN.avatar, &Failure::TargetFailed.to_string());
    assert_eq!(scene.hear().last(), Some(&failed));
}

/// The viewer is in the phantom, and its target does not answer.
fn waiting() -> Scene {
    let mut scene = Scene::new();
    scene.trip.wait_for("Docks", Duration::from_secs(25));
    scene.say(Message::CompleteAgentMovement(LOGIN));
    scene.trip.handle_avatar(scene.now);
    scene.hear();
    assert_eq!((scene.trip.poll_action(), scene.trip.poll_events(scene.now)), (Some(AwaitTarget), None));
    scene
}

#[test]
fn a_traveller_who_waits_is_told_how_long_and_is_then_taken_back() {
    let (mut scene, mut notices) = (waiting(), Vec::new());
    for _ in 0..3 {
        scene.now = scene.trip.poll_timeout().unwrap();
        scene.trip.handle_timeout(scene.now);
        notices.extend(scene.hear());
    }
    let waits =
        |left| format!("Docks is starting. Waiting up to {left} seconds more. Say \"cancel\" to go back.");
    let expected = [waits(15), waits(5), format!("{} Taking you back.", Failure::TargetAsleep)];
    assert_eq!(notices, expected.map(Message::AlertMessage));
    assert_eq!(std::iter::from_fn(|| scene.trip.poll_action()).last(), Some(FindRefuge));
}

#[test]
fn a_region_that_wakes_gets_the_traveller_still_flying() {
    let mut scene = waiting();
    scene.trip.keep_flying();
    scene.trip.handle_wake(scene.now, true);
    assert_eq!(
        (scene.hear(), scene.trip.poll_events(scene.now)),
        (vec![Message::teleport_start(0x10)], None)
    );
    scene.wait(ANNOUNCING);
    let events = scene.trip.poll_events(scene.now).unwrap();
    assert_eq!(seed_and_id(&events).0, "target");
    let Llsd::Array(list) = events.get("events") else { panic!() };
    let Llsd::Array(info) = list[0].get("body").get("Info") else { panic!() };
    assert_eq!(*info[0].get("TeleportFlags"), Llsd::Binary(vec![0, 0, 0x20, 0x10]));
}

#[test]
fn the_way_back_from_a_wait_is_announced_as_a_teleport() {
    let mut scene = waiting();
    scene.say(CANCEL);
    scene.hear();
    scene.trip.handle_refuge(scene.now, Some(hop("source")));
    assert_eq!(scene.hear(), [Message::teleport_start(0x10)]);
    scene.wait(ANNOUNCING);
    assert_eq!(scene.follow(), "source");
}

#[test]
fn a_wait_is_ended_by_the_button_by_chat_or_by_another_teleport() {
    let other = |number: u32, body: &[u8]| Message::Other { number: 0xffff_0000 | number, body: body.into() };
    let chat = |text: &[u8]| other(80, &[&[0; 32][..], &[text.len() as u8, 0], text].concat());
    for (message, ends) in
        [(CANCEL, true), (chat(b"Cancel\0"), true), (other(65, &[]), true), (chat(b"hi\0"), false)]
    {
        let mut scene = waiting();
        scene.say(message);
        assert_eq!(std::iter::from_fn(|| scene.trip.poll_action()).any(|action| action == FindRefuge), ends);
    }
}

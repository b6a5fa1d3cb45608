use proptest::{prelude::*, test_runner::RngSeed};
use uuid::{Uuid, uuid};

use super::*;
use crate::agent::Login;

const LOGIN: Login = Login {
    avatar: uuid!("22222222-2222-4222-8222-222222222222"),
    session: uuid!("df45310f-b5bc-43ad-a318-b5538fb07ff3"),
    code: 423_327_873,
};

/// Datagrams recorded between OpenSimulator 0.9.3.1 and a libOpenMetaverse client, in order.
fn recorded(name: &str) -> impl Iterator<Item = Vec<u8>> {
    include_str!("recorded.tsv").lines().filter_map(move |line| {
        let (_, hex) = line.strip_prefix(name)?.strip_prefix('\t')?.split_once('\t')?;
        Some(hex::decode(hex).unwrap())
    })
}

fn first(name: &str) -> Packet {
    Packet::decode(&recorded(name).next().unwrap()).unwrap()
}

#[test]
fn recorded_messages_are_read() {
    assert_eq!(first("UseCircuitCode").message, Message::UseCircuitCode(LOGIN));
    assert_eq!(first("CompleteAgentMovement").message, Message::CompleteAgentMovement(LOGIN));
    assert_eq!(
        first("RegionHandshake").message,
        Message::RegionHandshake {
            name: "Alpha Plaza".into(),
            region: uuid!("91ec2985-8fdd-4b3c-8c83-1cd14be1a628")
        }
    );
    let Message::AgentMovementComplete { handle, version, .. } = first("AgentMovementComplete").message
    else {
        panic!("not an AgentMovementComplete");
    };
    assert_eq!(handle, 256_000 << 32 | 256_000);
    assert!(version.starts_with("OpenSim 0.9.3.1"));
}

#[test]
fn recorded_datagrams_are_written_back_byte_for_byte() {
    for name in ["UseCircuitCode", "CompleteAgentMovement", "PacketAck", "StartPingCheck", "LogoutRequest"] {
        assert!(recorded(name).count() > 0);
        for datagram in recorded(name) {
            assert_eq!(Packet::decode(&datagram).unwrap().encode(), datagram, "{name}");
        }
    }
}

#[test]
fn appended_acks_lie_outside_the_zerocoding() {
    assert_eq!(first("RegionHandshakeReply").acks, [2, 3, 1]);
}

#[test]
fn a_run_of_zeros_cannot_expand_without_bound() {
    let bomb = [&[ZEROCODED, 0, 0, 0, 1, 0][..], &[0, 255].repeat(600)].concat();
    assert_eq!(Packet::decode(&bomb).unwrap_err().to_string(), "a packet expands past 8192 bytes");
}

#[test]
fn an_unknown_message_keeps_its_number_at_each_width() {
    for number in [0, 0xfe, 0xff00, 0xffff_0000] {
        let message = Message::Other { number, body: vec![16, 0] };
        assert_eq!(Message::decode(&message.encode()), Some(message));
    }
}

#[test]
fn long_text_is_cut_on_a_character() {
    let message = Message::AlertMessage("é".repeat(300));
    assert_eq!(Message::decode(&message.encode()), Some(Message::AlertMessage("é".repeat(127))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn packets_survive_a_round_trip(
        sequence: u32, reliable: bool, resent: bool, region: u128,
        acks in prop::collection::vec(any::<u32>(), 0..MAX_ACKS),
        name in "[a-zé ]{0,60}",
    ) {
        let message = Message::RegionHandshake { name, region: Uuid::from_u128(region) };
        let packet = Packet { sequence, reliable, resent, acks, message };
        prop_assert_eq!(Packet::decode(&packet.encode()).unwrap(), packet);
    }

    #[test]
    fn a_message_cut_short_is_refused(cut in 0usize..46) {
        prop_assert!(Packet::decode(&recorded("UseCircuitCode").next().unwrap()[..cut]).is_err());
    }
}

//! Damaged messages are refused or read, never a panic; and what is read, written again, reads alike.
#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

use gridward_wire::{Address, agent::CircuitData, form::Form, llsd::Llsd, lludp::Packet, xmlrpc::Call};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

const CALL: &str = "<methodCall><methodName>get_region</methodName><params><param><value><struct>\
    <member><name>a</name><value><string>x &amp; y</string></value></member>\
    <member><name>b</name><value><array><data><value><i4>1</i4></value></data></array></value></member>\
    </struct></value></param></params></methodCall>";
const LLSD: &str = "<llsd><map><key>ack</key><integer>1</integer><key>b</key><array><binary>AAAB</binary>\
    <string>é</string><undef/></array></map></llsd>";
const CIRCUIT: &str = r#"{"agent_id":"22222222-2222-4222-8222-222222222222","circuit_code":"4","caps_path":"a",
    "session_id":"df45310f-b5bc-43ad-a318-b5538fb07ff3","start_pos":"<1, 2, 3>","serviceurls":{"HomeURI":"http://a.test/"}}"#;
const HANDSHAKE_REPLY: &str = "d00000000300ffff00019522222222222242228222222222222222df45310fb5bc43ada318b5538fb07ff3\
    04000300000002000000030000000103";

/// `sample` with a few stretches replaced, by noise or by other stretches of itself.
fn damaged(sample: impl Into<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let sample = sample.into();
    let noise = prop::option::of("[ -~é\0\u{feff}]{0,3}".prop_map(String::into_bytes));
    prop::collection::vec((any::<Index>(), 0..4usize, noise, any::<Index>(), 0..24usize), 1..3).prop_map(
        move |edits| {
            edits.into_iter().fold(sample.clone(), |mut bytes, (at, cut, noise, from, length)| {
                let (at, from) = (at.index(bytes.len()), from.index(sample.len()));
                let patch = noise.unwrap_or_else(|| sample[from..sample.len().min(from + length)].to_vec());
                bytes.splice(at..bytes.len().min(at + cut), patch);
                bytes
            })
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn xmlrpc(bytes in damaged(CALL)) {
        if let Ok(written) = Call::parse(&bytes).map(|call| call.to_xml()) {
            prop_assert_eq!(Call::parse(written.as_bytes()).unwrap().to_xml(), written);
        }
    }

    #[test]
    fn llsd(bytes in damaged(LLSD)) {
        if let Ok(written) = Llsd::parse(&bytes).map(|value| value.to_xml()) {
            prop_assert_eq!(Llsd::parse(written.as_bytes()).unwrap().to_xml(), written);
        }
    }

    #[test]
    fn circuit_data(bytes in damaged(CIRCUIT)) {
        if let Ok(first) = CircuitData::parse(&bytes) {
            let second = CircuitData::parse(&first.to_json()).unwrap();
            prop_assert_eq!((first.login(), first.home(), first.position()), (second.login(), second.home(), second.position()));
        }
    }

    #[test]
    fn forms(bytes in damaged("METHOD=MOVEITEMS&IDLIST[]=a+b&IDLIST[]=%C3%A9&Name")) {
        if let Ok(form) = Form::parse(&bytes) {
            prop_assert_eq!(Form::parse(form.to_body().as_bytes()).unwrap(), form);
        }
    }

    #[test]
    fn packets(bytes in damaged(hex::decode(HANDSHAKE_REPLY).unwrap())) {
        if let Ok(packet) = Packet::decode(&bytes) {
            let again = Packet::decode(&packet.encode()).unwrap();
            prop_assert_eq!((again.sequence, again.acks), (packet.sequence, packet.acks));
        }
    }

    #[test]
    fn addresses(bytes in damaged("secondlife:///app/teleport/http|!!g.example|80+Caf%C3%A9/1/2/3")) {
        if let Ok(address) = String::from_utf8_lossy(&bytes).parse::<Address>() {
            prop_assert_eq!(address.grid.to_string().parse::<Address>().map(|again| again.grid).ok(), Some(address.grid));
        }
    }
}

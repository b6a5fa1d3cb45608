//! LLSD in both encodings, and the Open Grid Protocol's messages in it.
#![no_main]

use gridward_fuzz::{accepted, fits_xml, url};
use gridward_wire::{
    llsd::Llsd,
    ogp::{self, Cargo, Derez, Encoding, Grant, Introduction, Landing, Place, Wanted},
};
use serde_json::json;
use uuid::Uuid;

gridward_fuzz::target!(seeds, check);

fn encodings() -> [Encoding; 2] {
    [Encoding::XML, Encoding::named_in("application/json").unwrap()]
}

fn seeds() -> Vec<String> {
    let (id, uri) = (Uuid::from_u128(0xada), "http://g.example/cap");
    let written = [
        json!({ "capabilities": ["agent/info"], "expires_in": 5 }),
        json!({ "capabilities": [{ ogp::REQUEST: uri }], "connect": "false", "message": "Full" }),
        json!({ "region_url": uri, ogp::REZ: uri, "position": [1.5, 2, 3], "vetted": true }),
        json!({ "agent_id": id, "session_id": id, "secure_session_id": id, "circuit_code": -1,
                "first_name": "Ada", "last_name": "Byron", "home_uri": "g.example", "mac": "ab" }),
        json!({ ogp::REZ: uri, "rez_avatar/derez": uri, "seed_capability": uri, "sim_ip": "192.0.2.1",
                "sim_port": 9000, "region_id": id, "region_x": 256, "region_y": 512, "trip_id": id }),
    ];
    let cargo = Cargo { agent_data: Some([1, 2, 3].into()), ..Cargo::bare(id) };
    let bodies = written.map(|body| Llsd::parse_json(body.to_string().as_bytes()).unwrap());
    let bodies = bodies.into_iter().chain([cargo.write()]);
    bodies.flat_map(|body| encodings().map(|encoding| encoding.write(&body))).collect()
}

fn check(input: &[u8]) -> bool {
    let read = |encoding: Encoding| Some((encoding, accepted(encoding.read(input))?));
    let Some((encoding, body)) = encodings().into_iter().find_map(read) else { return false };
    let written = encoding.write(&body);
    if fits_xml(&written) {
        // As text, since not-a-number equals nothing.
        assert_eq!(encoding.write(&encoding.read(written.as_bytes()).unwrap()), written);
    }
    check_messages(&body);
    true
}

fn check_messages(body: &Llsd) {
    let _ = (accepted(Wanted::read(body)), ogp::request_capability(body), ogp::refusal(body));
    let landing = Landing::at([0.0; 3]).amended(body);
    let place = accepted(Place::read(body)).map(|place| place.position);
    let derez = accepted(Derez::read(body)).map(|derez| derez.position);
    let vectors = [landing.position, landing.look_at].into_iter().chain(place).chain(derez);
    assert!(vectors.flatten().all(f32::is_finite));

    if let Some(cargo) = accepted(Cargo::read(body)).flatten() {
        sent(&cargo.write()).for_each(|body| assert!(Cargo::read(&body).unwrap().as_ref() == Some(&cargo)));
    }
    if let Some(grant) = accepted(Grant::read(body)) {
        sent(&grant.write()).for_each(|body| assert_eq!(Grant::read(&body).as_ref(), Ok(&grant)));
    }
    if let Some(agent) = accepted(Introduction::read(body, &url("here.example"))) {
        for body in sent(&agent.write()) {
            assert_eq!(Introduction::read(&body, &url("there.example")).unwrap().write(), agent.write());
        }
        if let Some(circuit) = accepted(agent.to_circuit()) {
            let told = (agent.credentials.login, &agent.home, agent.position);
            assert_eq!((circuit.login(), circuit.home(), circuit.position()), told);
        }
    }
}

/// What the other side reads, in each encoding that can carry it.
fn sent(body: &Llsd) -> impl Iterator<Item = Llsd> {
    let written = encodings().map(|encoding| (encoding, encoding.write(body)));
    let whole = written.into_iter().filter(|(_, text)| fits_xml(text));
    whole.map(|(encoding, text)| encoding.read(text.as_bytes()).unwrap())
}

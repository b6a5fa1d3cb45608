//! The JSON of the calls that create an agent, and the gzip around it.
#![no_main]

use gridward_fuzz::{accepted, recorded, url};
use gridward_wire::{
    agent::{AccessQuery, Answer, CircuitData},
    gzip, json,
};
use serde_json::Value;
use uuid::Uuid;

gridward_fuzz::target!(seeds, check);

/// Small, so that short inputs pass it.
const INFLATED_BYTES: usize = 1 << 16;

fn seeds() -> Vec<Vec<u8>> {
    let bodies = recorded(&["\"caps_path\"", "\"viaTeleport\"", "\"success\""]);
    let packed = gzip::deflate(bodies[0].as_bytes());
    bodies.into_iter().map(String::into_bytes).chain([packed]).collect()
}

fn check(input: &[u8]) -> bool {
    if !input.starts_with(&gzip::MAGIC) {
        return check_json(input);
    }
    let Some(plain) = accepted(gzip::inflate(input, INFLATED_BYTES)) else { return false };
    assert!(plain.len() <= INFLATED_BYTES);
    assert_eq!(gzip::inflate(&gzip::deflate(&plain), plain.len()).as_ref(), Ok(&plain));
    assert!(plain.is_empty() || gzip::inflate(input, plain.len() - 1).is_err());
    true
}

fn check_json(input: &[u8]) -> bool {
    let members = accepted(json::object(input)).map(Value::Object);
    let is_as_it_came = |forwarded: &[u8]| json::object(forwarded).ok().map(Value::Object) == members;
    if let Some(members) = &members
        && !has_reserved_key(input)
    {
        assert_eq!(members, &serde_json::from_slice::<Value>(input).unwrap());
    }
    if let Some(answer) = accepted(Answer::parse(input)) {
        assert_eq!(Answer::parse(&answer.to_json()), Ok(answer));
    }
    if let Some(query) = accepted(AccessQuery::parse(input)) {
        assert!(is_as_it_came(&query.to_json()));
    }
    if let Some(circuit) = accepted(CircuitData::parse(input)) {
        assert!(is_as_it_came(&circuit.to_json()));
        check_circuit(circuit);
    }
    members.is_some()
}

/// serde_json's own reader gives a meaning to keys such as `$serde_json::private::RawValue`.
fn has_reserved_key(input: &[u8]) -> bool {
    String::from_utf8_lossy(input).contains("RawValue")
}

/// Whatever came, the next grid reads what the gateway set.
fn check_circuit(mut circuit: CircuitData) {
    assert_eq!(circuit.home_as_written().parse().as_ref(), Ok(circuit.home()));
    assert!(circuit.position().iter().all(|metres| metres.is_finite()));
    assert_eq!(circuit.seed_path().matches(['/', '.', '?', '#', '%']).count(), 2);

    let (login, name, viewer, source) = (circuit.login(), circuit.name(), circuit.viewer(), circuit.source());
    let grid = circuit.home().clone();
    circuit.set_gatekeeper(&grid);
    circuit.set_service_urls([("HomeURI", "http://pinned.example/")]);
    circuit.renew(Uuid::max(), [1.0, 2.0, 3.0]);
    circuit.drop_appearance();
    let sent = CircuitData::parse(&circuit.to_json()).unwrap();
    assert_eq!((sent.login(), sent.name(), sent.viewer(), sent.source()), (login, name, viewer, source));
    assert_eq!((sent.home(), sent.gatekeeper()), (&url("pinned.example"), Some(grid)));
    assert_eq!((sent.position(), sent.appearance()), ([1.0, 2.0, 3.0], &Value::Null));
}

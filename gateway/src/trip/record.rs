//! What a trip puts on record, by whichever protocol it travels.

use bytes::Bytes;
use gridward_net::Caller;
use gridward_store::Change;
use gridward_trust::{
    Mode,
    audit::{Direction, Entry, Kind, Outcome},
    policy::Admission,
    vetting::{Held, Report},
};
use gridward_wire::{GridUrl, agent::CircuitData};
use serde_json::{Value, json};
use uuid::Uuid;

use super::url_text;

/// Who is going from where to where. `to` is the far grid of a departure.
pub(super) fn describe(
    ours: &GridUrl,
    direction: Direction,
    circuit: &CircuitData,
    to: Option<&GridUrl>,
) -> Entry {
    let source = circuit.source().and_then(|source| source.grid);
    Entry {
        avatar: Some(circuit.login().avatar),
        name: Some(circuit.name()),
        home: url_text(circuit.home()),
        direction: Some(direction),
        from: url_text(source.as_ref().unwrap_or(circuit.home())),
        to: if direction == Direction::Departure { to } else { Some(ours) }.and_then(url_text),
        detail: if direction == Direction::Arrival {
            json!({ "client": client(circuit) })
        } else {
            Value::Null
        },
        ..Entry::default()
    }
}

/// For [`Entry::visited`]. The avatar is compared only with what left home, so a change may come from
/// any of these grids.
pub(super) fn journey(visited: &[GridUrl]) -> Vec<String> {
    visited.iter().filter(|_| visited.len() > 1).map(GridUrl::to_string).collect()
}

/// Notes in a departure's first record which of our simulators it is from, so that an operator can
/// find one that lacks the hook.
pub(super) fn name_simulator(detail: &mut Value, caller: &Caller, circuit: &CircuitData) {
    if let Some((detail, source)) = detail.as_object_mut().zip(circuit.source()) {
        detail.insert("simulator".into(), json!({ "region": source.name, "address": caller.address }));
    }
}

/// What a ban on a visitor's machine, address or viewer goes by. It is erased with their other records.
fn client(circuit: &CircuitData) -> Value {
    const MAX_CHARS: usize = 200;
    let viewer = circuit.viewer();
    let [address, viewer, mac, id0] =
        [circuit.text("client_ip"), &viewer, circuit.text("mac"), circuit.text("id0")]
            .map(|text| String::from_iter(text.trim().chars().take(MAX_CHARS)));
    json!({ "address": address, "viewer": viewer, "mac": mac, "id0": id0 })
}

pub(super) fn admission(about: Entry, admission: &Admission) -> Entry {
    let waived = admission.would_refuse();
    let mut detail = about.detail.as_object().cloned().unwrap_or_default();
    detail.insert("level".into(), json!(admission.level()));
    Entry {
        kind: Kind::Admission,
        outcome: Some(Outcome::Open),
        rule: Some(waived.map_or(admission.rule(), |denial| denial.rule()).to_owned()),
        code: waived.map(|_| "would-refuse".into()),
        reason: waived.map(|denial| format!("Observe-only; otherwise refused: {}", denial.message())),
        detail: detail.into(),
        ..about
    }
}

/// A resident's departure for `grid`, with its admission's `entry`.
///
/// One that starts at home drops any earlier snapshot, which says nothing about what leaves now.
/// One that goes on from abroad keeps it.
pub(super) fn departure(session: Uuid, from_home: bool, grid: GridUrl, entry: Entry) -> Vec<Change> {
    let fresh_start = from_home.then_some(Change::Home { session });
    fresh_start.into_iter().chain([Change::Record(entry), Change::Abroad { session, grid }]).collect()
}

/// Vetted Derez: keeps the gzipped `avatar_data`. `manifest` lists what is worn.
pub(super) fn snapshot(session: Uuid, avatar_data: Bytes, manifest: Value, about: Entry) -> Vec<Change> {
    vec![
        Change::Snapshot { session, trip: about.trip.unwrap_or_default(), avatar_data },
        Change::Record(Entry { kind: Kind::Snapshot, detail: manifest, ..about }),
    ]
}

/// Vetted Rez: the report, and the objects for quarantine. `worn` lists each side of the comparison.
pub(super) fn vetting(
    report: &Report,
    held: Vec<Held>,
    mode: Mode,
    worn: Value,
    about: Entry,
) -> Vec<Change> {
    let (trip, avatar) = (about.trip.unwrap_or_default(), about.avatar.unwrap_or_default());
    let detail =
        json!({ "verdict": report.verdict, "mode": mode, "findings": report.findings, "worn": worn });
    let entry = Entry { kind: Kind::Vetting, verdict: Some(report.verdict.to_string()), detail, ..about };
    let quarantine = |Held { item, name, reason, object, .. }| Change::Quarantine {
        trip,
        avatar,
        item,
        name,
        reason,
        object,
    };
    std::iter::once(Change::Record(entry)).chain(held.into_iter().map(quarantine)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_departure_from_home_drops_the_earlier_snapshot() {
        let changes =
            |from_home| departure(Uuid::max(), from_home, "far.example".parse().unwrap(), Entry::default());
        assert!(matches!(changes(true)[..], [Change::Home { .. }, Change::Record(_), Change::Abroad { .. }]));
        assert!(matches!(changes(false)[..], [Change::Record(_), Change::Abroad { .. }]));
    }
}

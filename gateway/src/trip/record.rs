//! A trip as it goes on record, by whichever protocol it travels.

use bytes::Bytes;
use gridward_net::Caller;
use gridward_store::Change;
use gridward_trust::{
    Mode,
    audit::{Direction, Entry, Kind, Outcome},
    policy::Admission,
    vetting::{Held, Manifest, Report, Worn},
};
use gridward_wire::{GridUrl, agent::CircuitData};
use serde_json::{Value, json};
use uuid::Uuid;

use super::url_text;

/// One traveller's crossing. Each of its records is made here.
#[derive(Clone)]
pub(super) struct Trip {
    pub(super) id: Uuid,
    pub(super) session: Uuid,
    /// What each record says of it. See [`describe`].
    pub(super) about: Entry,
}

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

impl Trip {
    /// Nil for a login that is not known yet.
    pub(super) fn avatar(&self) -> Uuid {
        self.about.avatar.unwrap_or_default()
    }

    /// The same trip, for the records after its admission. They need only its ids.
    pub(super) fn brief(&self) -> Self {
        Self { about: Entry { avatar: self.about.avatar, ..Entry::default() }, ..*self }
    }

    pub(super) fn entry(&self, kind: Kind) -> Entry {
        Entry { kind, trip: Some(self.id), ..self.about.clone() }
    }

    /// A line on the trip's timeline.
    pub(super) fn step(&self, code: &str, note: Option<String>) -> Entry {
        Entry { detail: json!({ "step": code, "note": note }), ..self.entry(Kind::Step) }
    }

    pub(super) fn admission(&self, admission: &Admission) -> Entry {
        let waived = admission.would_refuse();
        let mut detail = self.about.detail.as_object().cloned().unwrap_or_default();
        detail.insert("level".into(), json!(admission.level()));
        Entry {
            outcome: Some(Outcome::Open),
            rule: Some(waived.map_or(admission.rule(), |denial| denial.rule()).to_owned()),
            code: waived.map(|_| "would-refuse".into()),
            reason: waived.map(|denial| format!("Observe-only; otherwise refused: {}", denial.message())),
            detail: detail.into(),
            ..self.entry(Kind::Admission)
        }
    }

    /// A resident's departure for `grid`, with the record of its `admission`.
    ///
    /// One that starts at home drops any earlier snapshot, which says nothing about what leaves now.
    /// One that goes on from abroad keeps it.
    pub(super) fn departure(&self, from_home: bool, grid: GridUrl, admission: Entry) -> Vec<Change> {
        let session = self.session;
        let fresh_start = from_home.then_some(Change::Home { session });
        fresh_start.into_iter().chain([Change::Record(admission), Change::Abroad { session, grid }]).collect()
    }

    /// Vetted Derez: keeps the gzipped `avatar_data`, and what its `manifest` lists.
    pub(super) fn snapshot(&self, avatar_data: Bytes, manifest: Manifest) -> Vec<Change> {
        let kept = [
            Change::Snapshot { session: self.session, trip: self.id, avatar_data },
            Change::Record(Entry { detail: json!(manifest), ..self.entry(Kind::Snapshot) }),
        ];
        // Whoever wears scripts out from home has chosen them.
        let scripted = manifest
            .attachments
            .into_iter()
            .filter(|worn| !worn.item.is_nil() && !worn.script_assets.is_empty());
        let choose = |worn: Worn| Change::Chosen {
            avatar: self.avatar(),
            item: worn.item,
            scripts: worn.script_assets,
        };
        kept.into_iter().chain(scripted.map(choose)).collect()
    }

    /// Vetted Rez: the report, and the objects for quarantine. `worn` lists each side of the comparison.
    pub(super) fn vetting(&self, report: &Report, held: Vec<Held>, mode: Mode, worn: Value) -> Vec<Change> {
        let (trip, avatar) = (self.id, self.avatar());
        let detail =
            json!({ "verdict": report.verdict, "mode": mode, "findings": report.findings, "worn": worn });
        let entry = Entry { verdict: Some(report.verdict.to_string()), detail, ..self.entry(Kind::Vetting) };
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
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trip() -> Trip {
        let about = Entry { avatar: Some(Uuid::from_u128(3)), name: Some("Ada".into()), ..Entry::default() };
        Trip { id: Uuid::from_u128(1), session: Uuid::from_u128(2), about }
    }

    #[test]
    fn only_a_departure_from_home_drops_the_earlier_snapshot() {
        let changes =
            |from_home| trip().departure(from_home, "far.example".parse().unwrap(), Entry::default());
        assert!(matches!(changes(true)[..], [Change::Home { .. }, Change::Record(_), Change::Abroad { .. }]));
        assert!(matches!(changes(false)[..], [Change::Record(_), Change::Abroad { .. }]));
    }

    #[test]
    fn later_records_keep_the_ids_and_drop_the_name() {
        let (trip, entry) = (trip(), trip().brief().entry(Kind::End));
        assert_eq!((entry.trip, entry.avatar, entry.name), (Some(trip.id), trip.about.avatar, None));
    }
}

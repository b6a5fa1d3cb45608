//! What is settled about a trip once its agent exists, and how it is put on record.

use std::{sync::Arc, time::SystemTime};

use bytes::Bytes;
use gridward_transit::{Origin, Outcome};
use gridward_trust::{
    audit::{self, Direction, Entry, Kind},
    policy::Admission,
};
use gridward_wire::{GridUrl, agent::CircuitData};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{elsewhere::Word, offer::trip_path, table::OpenTrip, url_text};
use crate::{
    gateway::{Caller, Gateway},
    grids::Target,
    net::budget::Room,
    nodes,
    refusal::Refusal,
    store::{self, Change, StoreError},
};

pub(super) struct Journey {
    pub(super) gateway: Arc<Gateway>,
    pub(super) trip: Arc<OpenTrip>,
    pub(super) origin: Origin,
    pub(super) name: String,
    pub(super) home: GridUrl,
    pub(super) viewer: String,
    /// As it was sent on, but with an appearance only at a login. As text it takes a fifth of the room.
    pub(super) circuit: Box<[u8]>,
    pub(super) _room: Room,
    pub(super) admission: Admission,
    /// A resident's login as it stood when the trip began; `None` for a visitor.
    pub(super) resident: Option<store::Login>,
    /// What a resident who is coming home wore out.
    pub(super) snapshot: Result<Option<Bytes>, StoreError>,
}

impl Journey {
    pub(super) fn id(&self) -> Uuid {
        self.trip.plan.claims.trip
    }

    pub(super) fn direction(&self) -> Direction {
        self.trip.plan.claims.direction
    }

    pub(super) fn target(&self) -> &Target {
        &self.trip.plan.target
    }

    pub(super) fn circuit(&self) -> Result<CircuitData, Refusal> {
        Ok(CircuitData::parse(&self.circuit)?)
    }

    /// The URL of something below this trip's path.
    pub(super) fn url(&self, below: &str) -> String {
        let path = trip_path(&self.gateway.cookies.load().issue(&self.trip.plan.claims));
        format!("{}{}{below}", self.gateway.config.public_url, path.trim_start_matches('/'))
    }

    /// A record of this trip. The admission's says the rest.
    pub(super) fn entry(&self, kind: Kind) -> Entry {
        Entry { kind, trip: Some(self.id()), avatar: Some(self.trip.login.avatar), ..Entry::default() }
    }

    /// Adds a step to the trip's timeline.
    pub(super) fn note(&self, code: &str, reason: Option<String>) {
        tracing::debug!(trip = %self.id(), code, reason);
        let detail = json!({ "step": code, "note": reason });
        self.gateway.store.note(SystemTime::now(), Entry { detail, ..self.entry(Kind::Step) });
    }

    /// Records the end, and where that leaves a resident. `cause` is the target's side of a failure.
    pub(super) async fn conclude(&self, outcome: Outcome, cause: Option<&str>) {
        let (result, failure) = match outcome {
            Outcome::Arrived => (audit::Outcome::Arrived, None),
            Outcome::Returned(failure) => (audit::Outcome::Returned, Some(failure)),
            Outcome::Stayed(failure) | Outcome::Ended(failure) => (audit::Outcome::Failed, Some(failure)),
        };
        let reason =
            failure.map(|failure| cause.map_or(failure.to_string(), |cause| format!("{failure} {cause}")));
        tracing::info!(trip = %self.id(), direction = %self.direction(), outcome = %result, reason, "trip ended");
        self.gateway.metrics.trip_ended(self.direction(), result);
        let code = failure.map(|failure| failure.code().into());
        let mut changes =
            vec![Change::Record(Entry { outcome: Some(result), code, reason, ..self.entry(Kind::End) })];

        if outcome == Outcome::Arrived {
            let (session, grid) = (self.trip.login.session, self.target().grid.url.clone());
            if self.gateway.travel.launches.unfinished.remove(&(session, grid.clone())).is_some() {
                nodes::tell(&self.gateway, Word::Finished { session, grid });
            }
        }
        let at_home = match outcome {
            Outcome::Arrived => self.direction() == Direction::Homecoming,
            // After a newer trip has begun, where the resident is is that trip's to say.
            Outcome::Stayed(failure) => {
                self.direction() == Direction::Departure && failure != gridward_transit::Failure::Superseded
            }
            Outcome::Returned(_) | Outcome::Ended(_) => false,
        };
        if at_home && self.resident.is_some() {
            changes.push(Change::Home { session: self.trip.login.session });
        }
        if outcome == Outcome::Arrived {
            changes.push(self.directory_change());
        }
        // The viewer has moved, so the trip goes on whether or not its end can be written.
        if let Err(error) = self.gateway.store.commit(SystemTime::now(), changes).await {
            tracing::error!(trip = %self.id(), %error, "cannot record the end of a trip");
        }
    }

    fn directory_change(&self) -> Change {
        let (login, region) = (self.trip.login, self.target().region.name.clone());
        let visitor = self.resident.is_none().then(|| (login.avatar, self.name.clone(), self.home.clone()));
        match visitor {
            Some(_) if self.direction() == Direction::Departure => Change::Leave { session: login.session },
            visitor => Change::Arrive { session: login.session, visitor, region },
        }
    }
}

/// Who is going from where to where. `to` is the far grid of a departure.
pub(super) fn describe(
    gateway: &Gateway,
    direction: Direction,
    circuit: &CircuitData,
    to: Option<&GridUrl>,
) -> Entry {
    let ours = &gateway.config.public_url;
    let source = circuit.source().and_then(|source| source.grid);
    Entry {
        avatar: Some(circuit.login().avatar),
        name: Some(circuit.name()),
        home: url_text(circuit.home()),
        direction: Some(direction),
        from: url_text(source.as_ref().unwrap_or(circuit.home())),
        to: if direction == Direction::Departure { to } else { Some(ours) }.and_then(url_text),
        ..Entry::default()
    }
}

/// Notes in a departure's first record which of our simulators it is from, so that an operator can
/// find one that lacks the hook.
pub(super) fn name_simulator(detail: &mut Value, caller: &Caller, circuit: &CircuitData) {
    if let Some((detail, source)) = detail.as_object_mut().zip(circuit.source()) {
        detail.insert("simulator".into(), json!({ "region": source.name, "address": caller.address }));
    }
}

//! What is settled about a trip once its agent exists, and how it is put on record.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use gridward_net::budget::Reservation;
use gridward_store::{Change, StoreError};
use gridward_transit::{Origin, Outcome, ends_at_home};
use gridward_trust::{
    audit::{self, Direction, Entry, Kind},
    policy::Admission,
};
use gridward_wire::{GridUrl, agent::CircuitData};

use super::{Travel, offer::trip_path, record::Trip, table::Handle, waiting::Wait};
use crate::{cluster::messages::TripMessage, grids::Target, refusal::Refusal};

/// A trip that has passed [`super::admission`], which alone makes one.
pub(super) struct Admitted {
    pub(super) travel: Arc<Travel>,
    pub(super) trip: Trip,
    pub(super) handle: Arc<Handle>,
    pub(super) origin: Origin,
    pub(super) name: String,
    pub(super) home: GridUrl,
    pub(super) viewer: String,
    /// What a phantom calls itself, and its simulator.
    pub(super) source_name: Option<String>,
    pub(super) version: Option<String>,
    pub(super) wait: Option<Wait>,
    /// As it was sent on, but with an appearance only at a login. As text it takes a fifth of the room.
    pub(super) circuit: Box<[u8]>,
    pub(super) _room: Reservation,
    pub(super) admission: Admission,
    /// A resident's login as it stood when the trip began; `None` for a visitor.
    pub(super) resident: Option<gridward_store::Login>,
    /// What a resident who is coming home wore out.
    pub(super) snapshot: Result<Option<Bytes>, StoreError>,
}

impl Admitted {
    pub(super) fn direction(&self) -> Direction {
        self.handle.plan.claims.direction
    }

    pub(super) fn target(&self) -> &Target {
        &self.handle.plan.target
    }

    pub(super) fn circuit(&self) -> Result<CircuitData, Refusal> {
        Ok(CircuitData::parse(&self.circuit)?)
    }

    /// The URL of something below this trip's path.
    pub(super) fn url(&self, below: &str) -> String {
        let path = trip_path(&self.travel.cookies.load().issue(&self.handle.plan.claims));
        format!("{}{}{below}", self.travel.config.public_url, path.trim_start_matches('/'))
    }

    /// Adds a step to the trip's timeline.
    pub(super) fn note(&self, code: &str, reason: Option<String>) {
        tracing::debug!(trip = %self.trip.id, code, reason);
        self.travel.note(self.trip.step(code, reason));
    }

    /// Records the end, and where that leaves a resident. `cause` is the target's side of a failure.
    pub(super) async fn conclude(&self, outcome: Outcome, cause: Option<&str>, now: Instant) {
        let (result, failure) = match outcome {
            Outcome::Arrived => (audit::Outcome::Arrived, None),
            Outcome::Returned(failure) => (audit::Outcome::Returned, Some(failure)),
            Outcome::Stayed(failure) | Outcome::Ended(failure) => (audit::Outcome::Failed, Some(failure)),
        };
        let reason =
            failure.map(|failure| cause.map_or(failure.to_string(), |cause| format!("{failure} {cause}")));
        tracing::info!(trip = %self.trip.id, direction = %self.direction(), outcome = %result, reason, "trip ended");
        self.travel.journal.metrics.trip_ended(self.direction(), result);
        let abroad =
            Some(self.target().region.footprint).filter(|_| self.direction() == Direction::Departure);
        self.travel.history.update(self.trip.avatar(), |known| known.note_end(outcome, abroad, now));
        let code = failure.map(|failure| failure.code().into());
        let mut changes =
            vec![Change::Record(Entry { outcome: Some(result), code, reason, ..self.trip.entry(Kind::End) })];

        if outcome == Outcome::Arrived {
            let (session, grid) = (self.trip.session, self.target().grid.url.clone());
            if self.travel.home_calls.unfinished.remove(&(session, grid.clone())).is_some() {
                self.travel.cluster.tell(TripMessage::Finished { session, grid });
            }
        }
        if ends_at_home(self.direction(), outcome) && self.resident.is_some() {
            changes.push(Change::Home { session: self.trip.session });
        }
        if outcome == Outcome::Arrived {
            changes.push(self.directory_change());
        }
        self.travel.record_anyway(self.trip.avatar(), changes).await;
    }

    fn directory_change(&self) -> Change {
        let (login, region) = (self.handle.login, self.target().region.name.clone());
        let visitor = self.resident.is_none().then(|| (login.avatar, self.name.clone(), self.home.clone()));
        match visitor {
            Some(_) if self.direction() == Direction::Departure => Change::Leave { session: login.session },
            visitor => Change::Arrive { session: login.session, visitor, region },
        }
    }
}

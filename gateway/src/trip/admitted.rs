//! What is settled about a trip once its agent exists, and how it is put on record.

use std::{
    sync::Arc,
    time::{Instant, SystemTime},
};

use bytes::Bytes;
use gridward_net::budget::Reservation;
use gridward_store::{Change, StoreError};
use gridward_transit::{Origin, Outcome};
use gridward_trust::{
    audit::{
        Direction, Entry, Kind, {self},
    },
    policy::Admission,
};
use gridward_wire::{GridUrl, agent::CircuitData};
use serde_json::json;
use uuid::Uuid;

use super::{Travel, decide, offer::trip_path, table::Trip, waiting::Wait};
use crate::{cluster::messages::TripMessage, grids::Target, refusal::Refusal};

/// A trip that has passed [`super::admission`], which alone makes one.
pub(super) struct Admitted {
    pub(super) travel: Arc<Travel>,
    pub(super) trip: Arc<Trip>,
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
        let path = trip_path(&self.travel.cookies.load().issue(&self.trip.plan.claims));
        format!("{}{}{below}", self.travel.config.public_url, path.trim_start_matches('/'))
    }

    /// A record of this trip. The admission's says the rest.
    pub(super) fn entry(&self, kind: Kind) -> Entry {
        Entry { kind, trip: Some(self.id()), avatar: Some(self.trip.login.avatar), ..Entry::default() }
    }

    /// Adds a step to the trip's timeline.
    pub(super) fn note(&self, code: &str, reason: Option<String>) {
        tracing::debug!(trip = %self.id(), code, reason);
        let detail = json!({ "step": code, "note": reason });
        self.travel.store.note(SystemTime::now(), Entry { detail, ..self.entry(Kind::Step) });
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
        self.travel.journal.metrics.trip_ended(self.direction(), result);
        self.travel.history.note_end(
            self.trip.login.avatar,
            outcome,
            Some(self.target().region.footprint).filter(|_| self.direction() == Direction::Departure),
            Instant::now(),
        );
        let code = failure.map(|failure| failure.code().into());
        let mut changes =
            vec![Change::Record(Entry { outcome: Some(result), code, reason, ..self.entry(Kind::End) })];

        if outcome == Outcome::Arrived {
            let (session, grid) = (self.trip.login.session, self.target().grid.url.clone());
            if self.travel.home_calls.unfinished.remove(&(session, grid.clone())).is_some() {
                self.travel.cluster.tell(TripMessage::Finished { session, grid });
            }
        }
        if decide::ends_at_home(self.direction(), outcome) && self.resident.is_some() {
            changes.push(Change::Home { session: self.trip.login.session });
        }
        if outcome == Outcome::Arrived {
            changes.push(self.directory_change());
        }
        // The viewer has moved, so the trip goes on whether or not its end can be written.
        if let Err(error) = self.travel.store.commit_or_keep(SystemTime::now(), changes).await {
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

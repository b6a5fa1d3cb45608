//! Records refusals without letting a flood fill the disk.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::Arc,
    time::{Instant, SystemTime},
};

use gridward_net::{Caller, Response, reply};
use gridward_store::Store;
use gridward_trust::audit::{Entry, Kind, Outcome};
use parking_lot::Mutex;
use serde_json::json;

use super::Refusal;
use crate::metrics::Metrics;

/// Strangers' refusals that are written one by one in a minute, from one address and from all.
const MAX_RECORDS_PER_ADDRESS: u32 = 20;
const MAX_RECORDS: u32 = 200;
/// The same for each of our own simulators and partners, which are no strangers but can loop.
const MAX_RECORDS_PER_KNOWN_ADDRESS: u32 = 600;

const WARN_EVERY: std::time::Duration = std::time::Duration::from_mins(1);

#[derive(Clone)]
pub(crate) struct Journal {
    store: Store,
    pub(crate) metrics: Metrics,
    minute: Arc<Mutex<Minute>>,
}

#[derive(Default)]
struct Minute {
    from_strangers: u32,
    /// Gains an address only along with a record, so it is bounded too.
    by_address: HashMap<IpAddr, u32>,
}

impl Journal {
    pub(crate) fn new(store: Store, metrics: Metrics) -> Self {
        Self { store, metrics, minute: Arc::default() }
    }

    /// Records that `caller` was refused, with what `about` says of the traveller.
    pub(crate) fn refused(&self, caller: &Caller, refusal: &Refusal, about: Entry) {
        self.try_refused(caller, refusal, about);
    }

    /// The same, and says whether the refusal got a record or was only counted.
    pub(crate) fn try_refused(&self, caller: &Caller, refusal: &Refusal, about: Entry) -> bool {
        let outcome = about.trip.map(|_| Outcome::Refused);
        self.record(caller, refusal.code(), refusal.to_entry(Entry { outcome, ..about }))
    }

    /// Records something that anyone can cause at will, or counts it under `code` and gives false.
    pub(crate) fn record(&self, caller: &Caller, code: &'static str, entry: Entry) -> bool {
        if !self.minute.lock().has_room(caller) {
            self.count(code);
            return false;
        }
        if entry.kind == Kind::Refusal {
            self.metrics.refused(code);
        }
        let trip = entry.trip.map(tracing::field::display);
        tracing::info!(trip, caller = %caller.address, code, "{}", entry.reason.as_deref().unwrap_or(""));
        self.store.note(SystemTime::now(), entry);
        true
    }

    /// Counts something that is not worth a record of its own.
    pub(crate) fn count(&self, code: &'static str) {
        self.metrics.count(code);
    }

    /// Says in the log, now and then, that the grid behind the gateway fails.
    pub(crate) fn warn(&self, refusal: &Refusal) {
        static WARNED: Mutex<Option<Instant>> = Mutex::new(None);
        if let Refusal::GridDown(_) = refusal
            && let mut warned = WARNED.lock()
            && warned.is_none_or(|at| at.elapsed() > WARN_EVERY)
        {
            *warned = Some(Instant::now());
            tracing::warn!("{refusal}");
        }
    }

    /// The one exit for refusals that have not been answered in their protocol's own form.
    pub(crate) fn refuse(&self, refusal: &Refusal) -> Response {
        self.count(refusal.code());
        self.warn(refusal);
        reply::text(refusal.status(), format_args!("{refusal}\n"))
    }

    /// The same in JSON, for the gateway's own routes.
    pub(crate) fn refuse_in_json(&self, refusal: &Refusal) -> Response {
        self.count(refusal.code());
        reply::json(refusal.status(), refusal.to_json().to_string())
    }

    /// Writes the counts as one record and starts afresh. Called once a minute.
    pub(crate) fn record_counts(&self) {
        *self.minute.lock() = Minute::default();
        let counted = self.metrics.take_unrecorded();
        if !counted.is_empty() {
            self.store.note(
                SystemTime::now(),
                Entry { kind: Kind::Flood, detail: json!(counted), ..Entry::default() },
            );
        }
    }
}

impl Minute {
    fn has_room(&mut self, caller: &Caller) -> bool {
        let stranger = !caller.own && caller.partner.is_none();
        let limit = if stranger { MAX_RECORDS_PER_ADDRESS } else { MAX_RECORDS_PER_KNOWN_ADDRESS };
        let written = self.by_address.get(&caller.address).copied().unwrap_or(0);
        if written >= limit || (stranger && self.from_strangers >= MAX_RECORDS) {
            return false;
        }
        self.by_address.insert(caller.address, written + 1);
        self.from_strangers += u32::from(stranger);
        true
    }
}

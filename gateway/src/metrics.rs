//! Counters for Prometheus. Every label is one of our own words, never a name that a caller chose.

use std::{collections::BTreeMap, sync::Arc};

use gridward_trust::{
    audit::{Direction, Outcome},
    vetting::Verdict,
};
use parking_lot::Mutex;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::ConstGauge,
    },
    registry::Registry,
};

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone)]
pub(crate) struct Metrics(Arc<Counters>);

#[derive(Default)]
struct Counters {
    trips: Family<[(&'static str, String); 2], Counter>,
    refusals: Family<[(&'static str, &'static str); 1], Counter>,
    vettings: Family<[(&'static str, &'static str); 1], Counter>,
    held: Counter,
    webhook_failures: Counter,
    /// What was only counted since the last record of it.
    unrecorded: Mutex<BTreeMap<&'static str, u64>>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn trip_ended(&self, direction: Direction, outcome: Outcome) {
        let labels = [("direction", direction.to_string()), ("outcome", outcome.to_string())];
        self.0.trips.get_or_create(&labels).inc();
    }

    pub(crate) fn refused(&self, code: &'static str) {
        self.0.refusals.get_or_create(&[("code", code)]).inc();
    }

    /// Counts a refusal that is not worth a record of its own.
    pub(crate) fn count(&self, code: &'static str) {
        self.refused(code);
        *self.0.unrecorded.lock().entry(code).or_default() += 1;
    }

    pub(crate) fn take_unrecorded(&self) -> BTreeMap<&'static str, u64> {
        std::mem::take(&mut self.0.unrecorded.lock())
    }

    pub(crate) fn vetted(&self, verdict: Verdict, held: usize) {
        self.0.vettings.get_or_create(&[("verdict", verdict.as_str())]).inc();
        self.0.held.inc_by(held as u64);
    }

    pub(crate) fn webhook_failed(&self) {
        self.0.webhook_failures.inc();
    }
}

/// What is read at the moment of a scrape.
pub(crate) struct Gauges {
    pub(crate) trips_under_way: usize,
    pub(crate) is_policy_in_force: bool,
    pub(crate) records_lost: u64,
}

pub(crate) fn render(metrics: &Metrics, gauges: &Gauges) -> Result<String, std::fmt::Error> {
    let Counters { trips, refusals, vettings, held, webhook_failures, .. } = &*metrics.0;
    let under_way = ConstGauge::new(gauges.trips_under_way as i64);
    let in_force = ConstGauge::new(i64::from(gauges.is_policy_in_force));
    let lost = ConstCounter::new(gauges.records_lost);

    let mut registry = Registry::with_prefix("gridward");
    registry.register("trips", "Trips through the gateway that were admitted and have ended", trips.clone());
    registry.register("trips_under_way", "Trips that have begun and not ended", under_way);
    registry.register("refusals", "Requests that were refused", refusals.clone());
    registry.register("vettings", "Avatars that were vetted", vettings.clone());
    registry.register("objects_held", "Objects put in quarantine", held.clone());
    registry.register("policy_in_force", "Whether the policy on disk is the one in force", in_force);
    registry.register("records_lost", "Audit records that could not be written", lost);
    registry.register("webhook_failures", "Alerts that could not be delivered", webhook_failures.clone());
    let mut page = String::new();
    text::encode(&mut page, &registry).map(|()| page)
}

//! Counters for Prometheus. Every label is one of our own words, never a name that a caller chose.

use std::sync::Arc;

use gridward_trust::{
    audit::{Direction, Outcome},
    vetting::Verdict,
};
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::ConstGauge,
    },
    registry::Registry,
};

use crate::gateway::Gateway;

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

    pub(crate) fn vetted(&self, verdict: Verdict, held: usize) {
        self.0.vettings.get_or_create(&[("verdict", verdict.as_str())]).inc();
        self.0.held.inc_by(held as u64);
    }

    pub(crate) fn webhook_failed(&self) {
        self.0.webhook_failures.inc();
    }
}

/// The counters, with the gauges as they stand now.
pub(crate) fn render(gateway: &Gateway) -> Result<String, std::fmt::Error> {
    let Counters { trips, refusals, vettings, held, webhook_failures } = &*gateway.metrics.0;
    let under_way = ConstGauge::new(gateway.travel.trips.len() as i64);
    let in_force = ConstGauge::new(i64::from(gateway.policy_fault.load().is_none()));
    let lost = ConstCounter::new(gateway.store.lost_notes());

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

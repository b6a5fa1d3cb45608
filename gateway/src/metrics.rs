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

const MAX_UNROUTED: usize = 100;
const MAX_UNROUTED_SHOWN: usize = 10;
/// Once the table is full, so that a scanner cannot fill the log.
const CALLS_BEFORE_LOGGED: u64 = 10;
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone)]
pub(crate) struct Metrics(Arc<Counters>);

#[derive(Default)]
struct Counters {
    trips: Family<[(&'static str, String); 2], Counter>,
    refusals: Family<[(&'static str, &'static str); 1], Counter>,
    vettings: Family<[(&'static str, &'static str); 1], Counter>,
    held: Counter,
    webhook_failures: Counter,
    /// The paths and methods that were refused, each with the config key that would allow it.
    unrouted: Mutex<BTreeMap<(Option<&'static str>, String), u64>>,
    /// What was only counted since the last record of it.
    unrecorded: Mutex<BTreeMap<&'static str, u64>>,
}

impl Metrics {
    /// `codes` are those of refusals.
    pub(crate) fn new(codes: &[&'static str]) -> Self {
        let counters = Counters::default();
        // Prometheus sees no increase in a series that first appears at 1.
        codes.iter().for_each(|code| drop(counters.refusals.get_or_create(&[("code", code)])));
        for verdict in [Verdict::Clean, Verdict::Suspicious, Verdict::NoBaseline] {
            drop(counters.vettings.get_or_create(&[("verdict", verdict.as_str())]));
        }
        for direction in [Direction::Arrival, Direction::Departure, Direction::Homecoming] {
            for outcome in [Outcome::Arrived, Outcome::Failed, Outcome::Returned] {
                drop(counters.trips.get_or_create(&[
                    ("direction", direction.to_string()),
                    ("outcome", outcome.to_string()),
                ]));
            }
        }
        Self(counters.into())
    }

    /// Counts a call that the config's `key` would let through if it had `name`. A private service has no key.
    pub(crate) fn unrouted(&self, key: Option<&'static str>, name: &str) {
        let is_name = name.len() <= MAX_NAME_BYTES
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"/-_.%~:".contains(&b));
        let (mut counts, name) =
            (self.0.unrouted.lock(), (key, if is_name { name } else { return }.to_owned()));
        // A scanner's many names make way for one that is called again and again.
        let is_full = counts.len() >= MAX_UNROUTED;
        if is_full
            && !counts.contains_key(&name)
            && let Some(rarest) = counts.iter().min_by_key(|(_, count)| **count).map(|(name, _)| name.clone())
        {
            counts.remove(&rarest);
        }
        let count = counts.entry(name.clone()).or_default();
        *count += 1;
        if *count == if is_full { CALLS_BEFORE_LOGGED } else { 1 } {
            tracing::info!("{}", unrouted_line((name, *count)));
        }
    }

    /// A line for each of the most refused paths and methods.
    pub(crate) fn most_unrouted(&self) -> Vec<String> {
        let mut counts = Vec::from_iter(self.0.unrouted.lock().clone());
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts.into_iter().take(MAX_UNROUTED_SHOWN).map(unrouted_line).collect()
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

fn unrouted_line(((key, name), count): ((Option<&str>, String), u64)) -> String {
    match key {
        Some(key) => format!("Refused {name} ({count}). To allow it, add \"{name}\" to {key}."),
        None => format!("Refused {name} ({count}), which begins like a private service."),
    }
}

/// What is read at the moment of a scrape.
pub(crate) struct Gauges {
    pub(crate) trips_under_way: usize,
    pub(crate) is_policy_in_force: bool,
    pub(crate) records_lost: u64,
    pub(crate) is_grid_up: bool,
    pub(crate) is_store_up: bool,
    pub(crate) commits_waiting: u64,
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
    registry.register(
        "grid_up",
        "Whether OpenSimulator answers",
        ConstGauge::new(i64::from(gauges.is_grid_up)),
    );
    registry.register(
        "store_up",
        "Whether the database can be written",
        ConstGauge::new(i64::from(gauges.is_store_up)),
    );
    let waiting = ConstGauge::new(gauges.commits_waiting.cast_signed());
    registry.register("commits_waiting", "Changes that wait in memory for the database", waiting);
    registry.register("webhook_failures", "Alerts that could not be delivered", webhook_failures.clone());
    let mut page = String::new();
    text::encode(&mut page, &registry).map(|()| page)
}

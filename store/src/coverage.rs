//! How many departures from home left a snapshot, and which simulators sent the others.

use std::{
    collections::HashSet,
    fmt,
    net::IpAddr,
    time::{Duration, SystemTime},
};

use gridward_trust::audit::Timestamp;
use gridward_wire::{GridUrl, text::printable};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Store, StoreError, sql::Row};

const PERIOD: Duration = Duration::from_hours(7 * 24);
/// The latest departures that are looked at.
const MAX_COUNTED: i64 = 2000;
const MAX_NAMED: usize = 50;

/// Residents' departures from home in the last week.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    pub departures: u32,
    pub(crate) with_snapshot: u32,
    /// The simulators whose latest departure went past the gateway.
    pub unhooked: Vec<Simulator>,
}

/// A simulator, by a region of its and the address that it calls from. A standalone that goes past
/// the gateway tells neither.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Simulator {
    pub region: Option<String>,
    pub address: Option<IpAddr>,
}

impl Store {
    pub async fn coverage(&self, ours: &GridUrl, now: SystemTime) -> Result<Coverage, StoreError> {
        // A trip has the number of its first record, which names the simulator.
        let sql = "SELECT outcome, entry FROM (
                       SELECT number, began, outcome FROM trips
                       WHERE began >= ? AND direction = 'departure' AND outcome IN ('arrived', 'left') AND home_key = ?
                       ORDER BY began DESC, number DESC LIMIT ?
                   ) AS latest JOIN records ON seq = number WHERE entry IS NOT NULL ORDER BY began DESC, number DESC";
        let values = (Timestamp::from(now).minus(PERIOD), ours.authority(), MAX_COUNTED);
        let read = |row: &Row| {
            let entry: Value = serde_json::from_str(&row.get::<String>(1)?)?;
            let simulator =
                entry.pointer("/detail/simulator").and_then(|named| Simulator::deserialize(named).ok());
            let has_snapshot = row.get::<String>(0)? == "arrived";
            Ok(simulator.map(|simulator| (simulator, has_snapshot)))
        };
        let departures = self.report(move |db| db.all(sql, values, read)).await?;
        Ok(Coverage::of(departures.into_iter().flatten()))
    }
}

impl Coverage {
    /// `departures` come newest first, each with whether it left a snapshot.
    fn of(departures: impl Iterator<Item = (Simulator, bool)>) -> Self {
        let (mut coverage, mut seen) = (Self::default(), HashSet::new());
        for (simulator, has_snapshot) in departures {
            // Any later departure of a standalone's is from that same simulator.
            let is_latest = (simulator.region.is_some() || seen.is_empty()) && seen.insert(simulator.clone());
            if is_latest && !has_snapshot && coverage.unhooked.len() < MAX_NAMED {
                coverage.unhooked.push(simulator);
            }
            coverage.departures += 1;
            coverage.with_snapshot += u32::from(has_snapshot);
        }
        coverage
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { departures, with_snapshot, .. } = self;
        match (100 * with_snapshot).checked_div(*departures) {
            None => write!(f, "No resident has left in the last 7 days."),
            Some(share) => write!(
                f,
                "{with_snapshot} of {departures} departures in the last 7 days left a snapshot ({share}%)."
            ),
        }
    }
}

impl fmt::Display for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.region.as_ref().zip(self.address) {
            Some((region, address)) => write!(f, "The simulator of {} at {address}", printable(region))?,
            None => write!(f, "The standalone's simulator")?,
        }
        write!(f, " sends people out past the gateway.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(region: &str) -> Simulator {
        Simulator { region: Some(region.into()), address: Some([10, 0, 0, 1].into()) }
    }

    #[test]
    fn a_simulator_is_named_until_one_of_its_departures_leaves_a_snapshot() {
        let departures = [
            (named("Mended"), true),
            (named("Hills"), false),
            (named("Mended"), false),
            (named("Hills"), false),
        ];
        let coverage = Coverage::of(departures.into_iter());
        assert_eq!(coverage.unhooked, [named("Hills")]);
        assert_eq!(coverage.to_string(), "1 of 4 departures in the last 7 days left a snapshot (25%).");
    }

    #[test]
    fn any_later_snapshot_clears_a_standalone() {
        let unhooked = |departures: [_; 2]| Coverage::of(departures.into_iter()).unhooked.len();
        assert_eq!(unhooked([(named("Plaza"), true), (Simulator::default(), false)]), 0);
        assert_eq!(unhooked([(Simulator::default(), false), (named("Plaza"), true)]), 1);
    }
}

//! What another policy would have made of the last week's trips.

use std::time::{Duration, SystemTime};

use gridward_trust::{
    Level,
    audit::{Direction, Timestamp, Trip},
    policy::{Condition, Crossing, Policy, Way},
};
use gridward_wire::GridUrl;

use super::Operator;
use crate::{datadir::config::Config, store::TripFilter};

pub(crate) const WEEK: Duration = Duration::from_hours(7 * 24);
const MAX_TRIPS: usize = 10_000;
/// The conditions that a trip's record can answer. It keeps no address, viewer, device or user level.
const ON_RECORD: [&str; 4] = ["grid", "host", "avatar", "region"];

pub(crate) struct Replay {
    pub(crate) tried: usize,
    /// Whether the week had more trips than were tried.
    pub(crate) is_partial: bool,
    /// Each trip that would go otherwise, with its level under the present policy and the other.
    pub(crate) changed: Vec<(Trip, Level, Level)>,
    /// The conditions of either policy that could not be tried.
    pub(crate) untried: Vec<&'static str>,
}

impl Operator {
    pub(crate) async fn replay(&self, other: Policy) -> anyhow::Result<Replay> {
        let since = Some(Timestamp::from(SystemTime::now()).minus(WEEK));
        let page =
            self.store()?.trips(TripFilter { since, ..TripFilter::default() }, None, MAX_TRIPS).await?;
        let grids = self.grids()?;
        let (present, config) = (grids.policy.load_full(), grids.config.clone());
        self.on_policy(move |file, now| {
            let (other, _) = other.with_lists(now, |grid| file.list(grid.nickname()));
            let (mut tried, mut changed) = (0, Vec::new());
            for trip in page.trips {
                let [Some(before), Some(after)] =
                    [&*present, &other].map(|policy| replay(policy, &config, &trip, now))
                else {
                    continue;
                };
                tried += 1;
                changed.extend((before != after).then_some((trip, before, after)));
            }
            let is_used = |key: &&str| {
                let rules = present.rules().iter().chain(other.rules());
                rules.flat_map(|rule| rule.conditions()).any(|condition| condition.key() == *key)
            };
            let untried = Condition::KEYS.into_iter().filter(|key| !ON_RECORD.contains(key)).filter(is_used);
            Ok(Replay { tried, is_partial: page.next.is_some(), changed, untried: untried.collect() })
        })
        .await
    }
}

/// The level that the rules give a crossing, even where observe-only mode would let it by.
pub(crate) fn level(policy: &Policy, crossing: Crossing, now: SystemTime) -> Level {
    let admitted = policy.decide(&Crossing { consented: true, complete: true, ..crossing }, now).ok();
    admitted
        .filter(|admission| admission.would_refuse().is_none())
        .map_or(Level::Blocked, |admission| admission.level())
}

/// `None` if the record does not say which way the trip went, or names no far grid.
fn replay(policy: &Policy, config: &Config, trip: &Trip, now: SystemTime) -> Option<Level> {
    let [home, from, to] =
        [&trip.home, &trip.from, &trip.to].map(|url| url.as_ref()?.parse::<GridUrl>().ok());
    let via = from.as_ref().filter(|from| !config.is_us(from));
    let known = Crossing { avatar: trip.avatar, region: trip.region.as_deref(), ..Crossing::new(Way::In) };
    let crossing = match trip.direction? {
        Direction::Arrival => Crossing { grid: Some(home.as_ref().or(via)?), via, ..known },
        Direction::Homecoming => Crossing { via, resident: true, ..known },
        Direction::Departure => {
            let resident = home.as_ref().is_none_or(|home| config.is_us(home));
            Crossing { way: Way::Out, grid: Some(to.as_ref()?), resident, ..known }
        }
    };
    Some(level(policy, crossing, now))
}

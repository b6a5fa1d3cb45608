//! What another policy would have made of the last week's trips.

use std::time::{Duration, SystemTime};

use gridward_datadir::config::Config;
use gridward_store::TripFilter;
use gridward_trust::{
    Level,
    audit::{Direction, Timestamp, Trip},
    policy::{Condition, Crossing, Policy, Rule, Way},
};
use gridward_wire::GridUrl;

use super::{Operator, people::Client};

pub(crate) const WEEK: Duration = Duration::from_hours(7 * 24);
const MAX_TRIPS: usize = 10_000;
/// The conditions that a trip's summary can answer. It has no address, viewer, device or user level.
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
                let judge = |crossing: Crossing| {
                    [&*present, &other].map(|policy| match policy.observe_only() {
                        // While both only observe, what they would refuse is all there is to compare.
                        true if present.observe_only() != other.observe_only() => {
                            level(policy, crossing, now).max(Level::Untrusted)
                        }
                        _ => level(policy, crossing, now),
                    })
                };
                let Some([before, after]) = replay(&config, &trip, judge) else { continue };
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

    /// The entry that decides a trip now, if it is of the kind that the trip's record names.
    pub(crate) async fn rule_behind(&self, trip: &Trip) -> anyhow::Result<Option<Rule>> {
        let Client { address, viewer, mac, id0 } = self.client_on(trip).await?.unwrap_or_default();
        let (grids, addresses) = (self.grids()?, Vec::from_iter(address.and_then(|it| it.parse().ok())));
        let explained = replay(&grids.config, trip, |known| {
            let (viewer, mac, id0) = (viewer.as_deref(), mac.as_deref(), id0.as_deref());
            let known = Crossing { addresses: &addresses, viewer, mac, id0, ..known };
            grids
                .policy
                .load()
                .explain(&Crossing { consented: true, complete: true, ..known }, SystemTime::now())
        });
        let kind = |name: &str| name.split(" at line ").next().map(str::to_owned);
        Ok(explained.and_then(|explained| {
            let name = match &explained.verdict {
                Ok(admission) => admission.would_refuse().map_or(admission.rule(), |denial| denial.rule()),
                Err(denial) => denial.rule(),
            };
            explained.rule.clone().filter(|_| kind(name) == trip.rule.as_deref().and_then(kind))
        }))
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
fn replay<T>(config: &Config, trip: &Trip, judge: impl FnOnce(Crossing) -> T) -> Option<T> {
    let [home, from, to] =
        [&trip.home, &trip.from, &trip.to].map(|url| url.as_ref()?.parse::<GridUrl>().ok());
    let via = from.as_ref().filter(|from| !config.is_us(from));
    let known = Crossing { avatar: trip.avatar, region: trip.region.as_deref(), ..Crossing::new(Way::In) };
    let crossing = match trip.direction? {
        Direction::Arrival => Crossing { grid: Some(home.as_ref().or(via)?), via, ..known },
        Direction::Homecoming => Crossing { via, resident: true, ..known },
        // No block keeps a visitor from going home.
        Direction::Departure if home.is_some() && home == to => Crossing { resident: true, ..known },
        Direction::Departure => {
            let resident = home.as_ref().is_none_or(|home| config.is_us(home));
            Crossing { way: Way::Out, grid: Some(to.as_ref()?), resident, ..known }
        }
    };
    Some(judge(crossing))
}

//! `arrivals_per_minute`: each grid's arrivals in the minute since its first.

use std::collections::HashMap;
use std::time::Duration;
use std::time::Instant;

use gridward_wire::GridUrl;

use super::Exceeded;

const MINUTE: Duration = Duration::from_secs(60);
/// Grids that are counted at once. Past it, a further grid's visitors wait.
const MAX_GRIDS: usize = 4096;

/// When each grid's minute began, and its arrivals since.
#[derive(Default)]
pub struct ArrivalRate(HashMap<GridUrl, (Instant, u32)>);

impl ArrivalRate {
    /// Checks and counts in one step, so that arrivals at the same moment cannot all fit.
    pub fn reserve(&mut self, home: &GridUrl, limit: u32, now: Instant) -> Result<(), Exceeded> {
        let grids = &mut self.0;
        grids.retain(|_, (since, count)| *count > 0 && now.duration_since(*since) < MINUTE);
        let count = grids.get(home).map_or(0, |(_, count)| *count);
        if count >= limit || count == 0 && grids.len() >= MAX_GRIDS {
            return Err(Exceeded);
        }
        grids.entry(home.clone()).or_insert((now, 0)).1 += 1;
        Ok(())
    }

    /// Gives back the place of a visitor who did not get in, so that an impostor uses up nobody's.
    pub fn cancel(&mut self, home: &GridUrl) {
        self.0.entry(home.clone()).and_modify(|(_, count)| *count = count.saturating_sub(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_taken_at_once_and_free_again_after_a_minute_or_a_failure() {
        let (mut rate, now) = (ArrivalRate::default(), Instant::now());
        let [home, other] = ["a.example", "b.example"].map(|url| url.parse().unwrap());
        assert_eq!(
            [&home, &home, &other].map(|grid| rate.reserve(grid, 1, now).is_ok()),
            [true, false, true]
        );
        rate.cancel(&home);
        let times = [now, now + MINUTE / 2, now + MINUTE];
        assert_eq!(times.map(|at| rate.reserve(&home, 1, at).is_ok()), [true, false, true]);
    }
}

//! `arrivals_per_minute`: each grid's arrivals in the minute since its first.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use gridward_wire::GridUrl;
use parking_lot::Mutex;

use crate::refusal::Refusal;

const MINUTE: Duration = Duration::from_secs(60);
/// Grids that are counted at once. Past it, a further grid's visitors wait.
const MAX_GRIDS: usize = 4096;

#[derive(Default)]
pub(super) struct ArrivalRate(Mutex<HashMap<GridUrl, (Instant, u32)>>);

impl ArrivalRate {
    /// Checks and counts in one step, so that arrivals at the same moment cannot all fit.
    pub(super) fn reserve(&self, home: &GridUrl, limit: u32, now: Instant) -> Result<(), Refusal> {
        let mut grids = self.0.lock();
        grids.retain(|_, (since, count)| *count > 0 && now.duration_since(*since) < MINUTE);
        let count = grids.get(home).map_or(0, |(_, count)| *count);
        if count >= limit || count == 0 && grids.len() >= MAX_GRIDS {
            return Err(Refusal::TooManyArrivals);
        }
        grids.entry(home.clone()).or_insert((now, 0)).1 += 1;
        Ok(())
    }

    /// Gives back the place of a visitor who did not get in, so that an impostor uses up nobody's.
    pub(super) fn cancel(&self, home: &GridUrl) {
        self.0.lock().entry(home.clone()).and_modify(|(_, count)| *count = count.saturating_sub(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_taken_at_once_and_free_again_after_a_minute_or_a_failure() {
        let (rate, now) = (ArrivalRate::default(), Instant::now());
        let [home, other] = ["a.example", "b.example"].map(|url| url.parse().unwrap());
        let fits = |grid, at| rate.reserve(grid, 1, at).is_ok();
        assert_eq!([fits(&home, now), fits(&home, now), fits(&other, now)], [true, false, true]);
        rate.cancel(&home);
        assert_eq!(
            [fits(&home, now), fits(&home, now + MINUTE / 2), fits(&home, now + MINUTE)],
            [true, false, true]
        );
    }
}

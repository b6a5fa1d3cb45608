//! Whether a transit region gains a traveller something, by what their earlier trips have shown.

use std::time::{Duration, Instant};

use gridward_wire::region::Footprint;

use crate::{
    Failure, Outcome,
    placement::{is_near, is_popular, needs_stopover},
};

const MAX_VIEWER_CHARS: usize = 100;
/// For this long a traveller who got stuck in transit goes the direct way.
const SHUN_TRANSIT: Duration = Duration::from_hours(1);

/// What is remembered of one traveller.
#[derive(Clone, Default)]
pub struct Traveller {
    /// That of their last transit region.
    pub slot: Option<u8>,
    /// Whether their viewer is at a public address.
    pub is_outside: Option<bool>,
    /// Where their last trip led, if abroad. They may have moved on within that grid.
    pub place: Option<Footprint>,
    /// A place that their simulator was told of, and then made no call for. It does so at its own coordinates.
    pub declined: Option<u64>,
    /// In lower case.
    viewer: String,
    stuck_at: Option<Instant>,
}

impl Traveller {
    /// Notes the viewer's name and version.
    pub fn note_viewer(&mut self, viewer: &str) {
        self.viewer = String::from_iter(viewer.chars().take(MAX_VIEWER_CHARS)).to_lowercase();
    }

    /// Notes how a trip ended. `abroad` is its target, if that is on another grid.
    pub fn note_end(&mut self, outcome: Outcome, abroad: Option<Footprint>, now: Instant) {
        match outcome {
            Outcome::Arrived => self.place = abroad,
            Outcome::Stayed(Failure::ViewerNeverCame)
            | Outcome::Ended(Failure::ViewerStuck | Failure::TargetFailed) => self.stuck_at = Some(now),
            _ => {}
        }
    }

    /// Whether their viewer's name has one of `names` in it.
    pub fn uses_any(&self, names: &[String]) -> bool {
        names.iter().any(|name| !name.is_empty() && self.viewer.contains(&name.to_lowercase()))
    }

    /// Whether they may be sent through transit. The operator keeps `direct_viewers` out of it.
    pub fn can_pass(&self, direct_viewers: &[String], now: Instant) -> bool {
        !self.uses_any(direct_viewers) && self.stuck_at.is_none_or(|at| now >= at + SHUN_TRANSIT)
    }

    /// Whether the coordinates may collide or be too far apart. Only the hook tells the `source`.
    pub fn gains(&self, source: Option<Footprint>, target: &Footprint, is_seen_abroad: bool) -> bool {
        let is_awkward = |from: Footprint| is_near(&from, target) || needs_stopover(&from, target);
        let may_collide = || is_popular(target) || is_seen_abroad || self.place.is_some_and(is_awkward);
        self.declined == Some(target.handle()) || source.map_or_else(may_collide, is_awkward)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(x: u32, y: u32) -> Footprint {
        Footprint::cell(x * 256, y * 256)
    }

    #[test]
    fn from_a_known_place_transit_is_for_a_collision_or_a_jump_that_it_can_halve() {
        let gains = |target| Traveller::default().gains(Some(at(1500, 1500)), &target, true);
        let targets = [at(1500, 1500), at(1502, 1499), at(4000, 1500), at(1000, 1000), at(9000, 9000)];
        assert_eq!(targets.map(gains), [true, true, true, false, false]);
    }

    #[test]
    fn from_an_unknown_place_it_is_for_a_likely_collision_and_for_a_second_attempt() {
        let (odd, stranger) = (at(1234, 1567), Traveller::default());
        assert!(!stranger.gains(None, &odd, false));
        assert!(stranger.gains(None, &at(1000, 1000), false) && stranger.gains(None, &odd, true));
        assert!(Traveller { place: Some(odd), ..stranger.clone() }.gains(None, &odd, false));
        assert!(Traveller { declined: Some(odd.handle()), ..stranger }.gains(None, &odd, false));
    }

    #[test]
    fn a_listed_viewer_never_passes_and_one_that_got_stuck_not_for_a_while() {
        let (mut known, now) = (Traveller::default(), Instant::now());
        known.note_viewer("Radegast 2.41");
        known.note_end(Outcome::Stayed(Failure::ViewerNeverCame), None, now);
        assert!(!known.can_pass(&[], now) && known.can_pass(&[], now + SHUN_TRANSIT));
        assert!(!known.can_pass(&["radegast".into()], now + SHUN_TRANSIT));
    }
}

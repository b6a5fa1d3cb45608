//! Chooses between a transit region and the direct way.
//!
//! Transit costs the viewer three more round trips, so it is used where it gains something. The
//! choice is made at `get_region`, which names neither the traveller's place nor their viewer.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use gridward_datadir::config::Transit;
use gridward_net::guard;
use gridward_transit::{Failure, Hop, Outcome, is_near, is_popular, needs_stopover};
use gridward_trust::audit::Direction;
use gridward_wire::{
    agent::CircuitData,
    region::{Footprint, Region},
};
use quick_cache::sync::Cache;
use uuid::Uuid;

use super::{Plan, Travel, cache, offer::RegionRequest};
use crate::{
    grids::{Relation, Target},
    refusal::Refusal,
};

/// Past these the least used are forgotten, which costs a traveller at most a second attempt.
const MAX_TRAVELLERS: usize = 32_768;
const MAX_FAR_PLACES: usize = 32_768;
const MAX_VIEWER_CHARS: usize = 100;
/// For this long a traveller who got stuck in transit goes the direct way.
const SHUN_TRANSIT: Duration = Duration::from_hours(1);

/// What earlier trips have shown. It is kept in memory only.
pub(crate) struct History {
    travellers: Cache<Uuid, Traveller>,
    /// The handles of the regions that were seen on other grids.
    far_places: Cache<u64, ()>,
}

#[derive(Clone, Default)]
pub(super) struct Traveller {
    /// That of their last transit region.
    pub(super) slot: Option<u8>,
    viewer: String,
    /// Whether their viewer is at a public address.
    is_outside: Option<bool>,
    /// Where their last trip led, if abroad. They may have moved on within that grid.
    place: Option<Footprint>,
    stuck_at: Option<Instant>,
    /// A place that their simulator was told of, and then made no call for. It does so at its own coordinates.
    pub(super) declined: Option<u64>,
}

/// Sets whether `request` goes by transit, and from where. `caller` is a far simulator's address.
pub(super) async fn choose(
    travel: &Travel,
    request: &mut RegionRequest,
    caller: Option<IpAddr>,
    target: &Target,
) {
    let Some(avatar) = request.avatar.filter(|_| request.by_transit) else { return };
    let (settings, place) = (&travel.config.transit, target.region.footprint);
    let mut known = travel.history.of(avatar);
    // An arrival's phantom must follow from its ticket alone, and so cannot be a stopover.
    known.place.take_if(|from| request.direction == Direction::Arrival && !is_near(from, &place));
    let is_inward = request.direction != Direction::Departure;
    let is_seen_abroad = is_inward && travel.history.far_places.contains_key(&place.handle());
    // A login service names no home, and a viewer asks its first region for things that a phantom lacks.
    request.by_transit = request.home.is_some()
        && known.can_pass(settings, Instant::now())
        && (settings.always
            || known.gains(request.source, &place, is_seen_abroad)
            || is_inward && settings.wait_seconds > 0 && travel.grids.is_asleep(target, avatar).await);
    let is_outside = known.is_outside.or(caller.map(is_public));
    if request.by_transit && is_outside == Some(true) && is_lan_only(travel, request.direction, target).await
    {
        request.by_transit = settings.outside_host.is_some();
        request.transit_host = settings.outside_host.clone().filter(|_| !is_inward);
    }
    request.source = request.source.or(known.place).filter(|_| request.direction != Direction::Arrival);
    let declined = (!request.by_transit).then(|| place.handle());
    travel.history.update(avatar, |known| (known.declined, known.is_outside) = (declined, is_outside));
}

/// Notes what a circuit says of the viewer, and refuses a phantom that was chosen without knowing it.
/// The viewer has not moved, and its next attempt goes the right way.
pub(super) async fn confirm(travel: &Travel, plan: &Plan, circuit: &CircuitData) -> Result<(), Refusal> {
    let (avatar, viewer, address) =
        (circuit.login().avatar, circuit.viewer(), circuit.text("client_ip").parse().ok());
    let was_outside = travel.history.of(avatar).is_outside == Some(true);
    travel.history.note_viewer(avatar, &viewer, address);
    let is_misled = async {
        address.is_some_and(is_public)
            && !was_outside
            && is_lan_only(travel, plan.claims.direction, &plan.target).await
    };
    let has_phantom = plan.claims.berth.is_some() && circuit.source().is_some();
    match has_phantom && (goes_direct(&travel.config.transit, &viewer) || is_misled.await) {
        true => Err(Refusal::NeedsDirectWay),
        false => Ok(()),
    }
}

/// The second hop to one of our regions, by an address that the viewer of `circuit` reaches.
pub(super) async fn hop(travel: &Travel, target: &Target, circuit: &CircuitData) -> Result<Hop, Refusal> {
    let hop = target.hop(circuit).await?;
    let is_outside = circuit.text("client_ip").parse().is_ok_and(is_public);
    match &travel.config.transit.outside_host {
        Some(host)
            if is_outside && target.grid.relation == Relation::Own && !is_public((*hop.udp.ip()).into()) =>
        {
            let region = Region { udp: host.at(hop.udp.port(), false), ..target.region.clone() };
            Target { region, ..target.clone() }.hop(circuit).await
        }
        _ => Ok(hop),
    }
}

/// Whether the host that this side names to the viewer has a private address here, as with split DNS.
/// On the direct way the other grid looks it up, and finds the public one.
async fn is_lan_only(travel: &Travel, direction: Direction, target: &Target) -> bool {
    let host =
        if direction == Direction::Departure { &travel.config.transit_url(1) } else { &target.region.udp };
    guard::resolve(host, None).await.is_ok_and(|all| all.iter().any(|at| at.is_ipv4() && !is_public(at.ip())))
}

fn is_public(address: IpAddr) -> bool {
    guard::private_range(address).is_none()
}

impl Traveller {
    fn can_pass(&self, settings: &Transit, now: Instant) -> bool {
        !goes_direct(settings, &self.viewer) && self.stuck_at.is_none_or(|at| now >= at + SHUN_TRANSIT)
    }

    /// Whether the coordinates may collide or be too far apart. Only the hook tells the `source`.
    fn gains(&self, source: Option<Footprint>, target: &Footprint, is_seen_abroad: bool) -> bool {
        let is_awkward = |from: Footprint| is_near(&from, target) || needs_stopover(&from, target);
        let may_collide = || is_popular(target) || is_seen_abroad || self.place.is_some_and(is_awkward);
        self.declined == Some(target.handle()) || source.map_or_else(may_collide, is_awkward)
    }
}

/// Whether the operator keeps `viewer` out of transit.
fn goes_direct(settings: &Transit, viewer: &str) -> bool {
    let viewer = viewer.to_lowercase();
    settings.direct_viewers.iter().any(|name| !name.is_empty() && viewer.contains(&name.to_lowercase()))
}

impl History {
    pub(super) fn new() -> Self {
        Self { travellers: cache(MAX_TRAVELLERS), far_places: cache(MAX_FAR_PLACES) }
    }

    pub(super) fn of(&self, avatar: Uuid) -> Traveller {
        self.travellers.get(&avatar).unwrap_or_default()
    }

    pub(super) fn update(&self, avatar: Uuid, change: impl FnOnce(&mut Traveller)) {
        let mut known = self.of(avatar);
        change(&mut known);
        self.travellers.insert(avatar, known);
    }

    pub(crate) fn note_viewer(&self, avatar: Uuid, viewer: &str, address: Option<IpAddr>) {
        self.update(avatar, |known| {
            known.viewer = viewer.chars().take(MAX_VIEWER_CHARS).collect();
            known.is_outside = address.map(is_public);
        });
    }

    pub(super) fn note_far_place(&self, place: &Footprint) {
        self.far_places.insert(place.handle(), ());
    }

    pub(super) fn note_end(&self, avatar: Uuid, outcome: Outcome, abroad: Option<Footprint>, now: Instant) {
        self.update(avatar, |known| match outcome {
            Outcome::Arrived => known.place = abroad,
            Outcome::Stayed(Failure::ViewerNeverCame)
            | Outcome::Ended(Failure::ViewerStuck | Failure::TargetFailed) => {
                known.stuck_at = Some(now);
            }
            _ => {}
        });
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
        let (history, now, mut settings) = (History::new(), Instant::now(), Transit::default());
        history.note_viewer(Uuid::max(), "Radegast 2.41", None);
        history.note_end(Uuid::max(), Outcome::Stayed(Failure::ViewerNeverCame), None, now);
        let known = history.of(Uuid::max());
        assert!(!known.can_pass(&settings, now) && known.can_pass(&settings, now + SHUN_TRANSIT));
        settings.direct_viewers.push("radegast".into());
        assert!(!known.can_pass(&settings, now + SHUN_TRANSIT));
    }
}

//! Chooses between a transit region and the direct way.
//!
//! Transit costs the viewer three more round trips, so it is used where it gains something. The
//! choice is made at `get_region`, which names neither the traveller's place nor their viewer.

use std::{net::IpAddr, time::Instant};

use gridward_net::guard;
use gridward_transit::{Hop, Traveller, is_near};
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

/// What earlier trips have shown. It is kept in memory only.
pub(crate) struct History {
    travellers: Cache<Uuid, Traveller>,
    /// The handles of the regions that were seen on other grids.
    far_places: Cache<u64, ()>,
}

/// Sets whether `request` goes by transit, and from where. `caller` is a far simulator's address.
pub(super) async fn choose(
    travel: &Travel,
    request: &mut RegionRequest,
    caller: Option<IpAddr>,
    target: &Target,
    now: Instant,
) {
    let Some(avatar) = request.avatar.filter(|_| request.by_transit) else { return };
    let (settings, place) = (&travel.config.transit, target.region.footprint);
    let mut known = travel.history.of(avatar);
    // An arrival's phantom must follow from its ticket alone, and so cannot be a stopover.
    known.place.take_if(|from| request.direction == Direction::Arrival && !is_near(from, &place));
    let is_inward = request.direction != Direction::Departure;
    let is_seen_abroad = is_inward && travel.history.far_places.contains_key(&place.handle());
    // A viewer asks its first region for things that a phantom lacks. A login is known by naming no home,
    // which holds unless the account has one set.
    request.by_transit = request.home.is_some()
        && known.can_pass(&settings.direct_viewers, now)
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
    match has_phantom
        && (travel.history.of(avatar).uses_any(&travel.config.transit.direct_viewers) || is_misled.await)
    {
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
            known.note_viewer(viewer);
            known.is_outside = address.map(is_public);
        });
    }

    pub(super) fn note_far_place(&self, place: &Footprint) {
        self.far_places.insert(place.handle(), ());
    }
}

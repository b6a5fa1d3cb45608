//! Answers "where is this region?" with a cookie, and perhaps with a phantom. Stores nothing.

use std::{net::IpAddr, time::SystemTime};

use gridward_transit::{next_slot, place};
use gridward_trust::{
    audit::Direction,
    cookie::{Berth, Claims, LIFETIME, Ticket},
};
use gridward_wire::{
    GridUrl, Malformed,
    region::{Footprint, Region},
    xmlrpc::Struct,
};
use uuid::Uuid;

use super::{Now, Travel, way};
use crate::{grids::Target, refusal::Refusal};

/// Who is asking for which region.
pub(crate) struct RegionRequest {
    pub(crate) direction: Direction,
    pub(crate) avatar: Option<Uuid>,
    pub(crate) home: Option<GridUrl>,
    /// The partner that asks, if its key says so.
    pub(crate) asker: Option<GridUrl>,
    /// The number of the link asked for, or 0.
    pub(crate) link: u32,
    /// Whether the caller can be answered with other coordinates than the real ones.
    pub(crate) by_transit: bool,
    /// Where the traveller is, if that is known.
    pub(crate) source: Option<Footprint>,
    /// The name for the phantom, where the usual one will not do.
    pub(crate) transit_host: Option<GridUrl>,
}

/// What the source is told.
pub(crate) struct Offer {
    pub(crate) claims: Claims,
    pub(crate) cookie: String,
    pub(crate) region: Region,
}

impl RegionRequest {
    /// An arrival by the direct way.
    pub(crate) fn direct(avatar: Option<Uuid>, home: Option<GridUrl>) -> Self {
        Self {
            direction: Direction::Arrival,
            avatar,
            home,
            asker: None,
            link: 0,
            by_transit: false,
            source: None,
            transit_host: None,
        }
    }

    /// The traveller that a `get_region` names.
    pub(super) fn of(direction: Direction, params: &Struct, link: u32) -> Result<Self, Malformed> {
        let avatar =
            params.text("agent_id").map(|_| params.id("agent_id")).transpose()?.filter(|id| !id.is_nil());
        let home = params.text("agent_home_uri").filter(|home| avatar.is_some() && !home.is_empty());
        let by_transit = link != 0 && avatar.is_some();
        Ok(Self { direction, link, by_transit, ..Self::direct(avatar, home.map(str::parse).transpose()?) })
    }
}

/// `get_region` on the public listener. The policy waits until `QUERYACCESS`, because a refusal
/// here would reach the traveller without its reason.
pub(crate) async fn own_region(
    travel: &Travel,
    caller: IpAddr,
    params: Struct,
    now: Now,
) -> Result<Struct, Refusal> {
    let asked = params.id("region_uuid")?;
    let link = travel.links.find(asked).await.filter(|(_, link)| link.grid == travel.config.public_url);
    let (number, id) = link.map_or((0, asked), |(number, link)| (number, link.region));
    let mut request = RegionRequest::of(Direction::Arrival, &params, number)?;
    // Tranquillity signs a call's parameters, and its signature does not hold for another id.
    let kept = params.members().filter(|(name, _)| id == asked || !name.starts_with("tg_"));
    let params = kept.fold(Struct::default(), |params, (name, value)| params.with_value(name, value.clone()));
    let answer =
        travel.grids.own_answer(if id == asked { params } else { params.with("region_uuid", id) }).await?;
    let target = travel.grids.own().target(&answer)?;
    way::choose(travel, &mut request, Some(caller), &target, now.instant).await;
    Ok(make(travel, request, &target, now.date).region.write(answer))
}

/// `get_home_region`: "teleport home" from abroad.
pub(crate) async fn home_region(
    travel: &Travel,
    caller: IpAddr,
    params: Struct,
    now: Now,
) -> Result<Struct, Refusal> {
    let (avatar, home) = (Some(params.id("userID")?), Some(travel.config.public_url.clone()));
    let mut request = RegionRequest {
        direction: Direction::Homecoming,
        by_transit: true,
        ..RegionRequest::direct(avatar, home)
    };
    let answer = travel.grids.own().rpc("get_home_region", params).await?;
    let target = travel.grids.own().target(&answer)?;
    way::choose(travel, &mut request, Some(caller), &target, now.instant).await;
    Ok(make(travel, request, &target, now.date).region.write(answer))
}

/// A cookie for `target`, and the region to name in its place.
pub(crate) fn make(travel: &Travel, mut request: RegionRequest, target: &Target, now: SystemTime) -> Offer {
    let (config, keys) = (&travel.config, travel.cookies.load());
    if request.direction == Direction::Arrival && request.home.as_ref().is_some_and(|home| config.is_us(home))
    {
        request.direction = Direction::Homecoming;
    }
    let other_grid = if request.direction == Direction::Departure {
        Some(&target.grid.url)
    } else {
        request.home.as_ref()
    };
    let direct =
        other_grid.is_some_and(|url| travel.policy.load().grid_at(url).is_some_and(|grid| grid.direct()));

    // A random UUID's first bytes hold no version bits.
    let [chance, a, b, c, ..] = Uuid::new_v4().into_bytes();
    // It ends the trip's id, by which every node knows where the trip is.
    let c = travel.cluster.number().unwrap_or(c);
    let last = request.avatar.and_then(|avatar| travel.history.of(avatar).slot);
    let slot = next_slot(last, chance, slots(travel));
    let slot = (request.by_transit && !direct).then_some(slot);
    let ticket = Ticket { link: request.link, slot, expires: now + LIFETIME, nonce: [a, b, c] };

    let trip = keys.trip_id(&ticket, request.avatar, request.home.as_ref());
    let host = request.transit_host.take().unwrap_or_else(|| config.transit_url(1));
    let claims = claims(travel, trip, &ticket, request, target);
    let cookie = keys.issue(&claims);
    let mut region = Region {
        id: trip,
        server: config.public_url.clone(),
        path: trip_path(&cookie),
        ..target.region.clone()
    };
    if let Some((berth, address)) =
        claims.berth.and_then(|at| Some((at, config.listen.transit.get(usize::from(at.slot))?)))
    {
        region.footprint = Footprint::cell(berth.x, berth.y);
        region.udp = host.at(address.port(), false);
    }
    Offer { claims, cookie, region }
}

/// The claims of a ticket, which are the same whenever they are worked out.
pub(super) fn claims(
    travel: &Travel,
    trip: Uuid,
    ticket: &Ticket,
    request: RegionRequest,
    target: &Target,
) -> Claims {
    let [salt, ..] = ticket.nonce;
    let berth = ticket.slot.map(|slot| {
        let Footprint { x, y, .. } =
            place(request.source.as_ref(), &target.region.footprint, slot, slots(travel), salt);
        Berth { slot, x, y }
    });
    // A far region is known by our link to it, since a far gateway's id lasts only one trip.
    let link = travel.links.by_number(request.link).filter(|_| request.direction == Direction::Departure);
    Claims {
        trip,
        issuer: travel.config.public_url.clone(),
        asker: request.asker,
        direction: request.direction,
        avatar: request.avatar,
        home: request.home,
        grid: target.grid.url.clone(),
        region: link.map_or(target.region.id, |link| link.id),
        berth,
        expires: ticket.expires,
    }
}

/// The path on the public listener below which a trip's calls lie.
pub(crate) fn trip_path(cookie: &str) -> String {
    format!("/t/{cookie}/")
}

fn slots(travel: &Travel) -> u8 {
    // The config holds at most `MAX_SLOTS`.
    travel.config.listen.transit.len() as u8
}

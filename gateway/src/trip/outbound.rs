//! Our simulators' lookups on other grids, with which every departure begins.

use std::time::SystemTime;

use gridward_store::Link;
use gridward_trust::audit::Direction;
use gridward_wire::{
    Address, GridUrl,
    region::{Footprint, Hyperlink, Region},
    xmlrpc::Struct,
};
use uuid::Uuid;

use super::{
    Now, Plan, Travel,
    access::may_go_out,
    offer,
    offer::{Offer, RegionRequest},
    way,
};
use crate::{
    grids::{Certificates, Target},
    refusal::Refusal,
};

/// Where a default installation puts its region.
const DEFAULT_PLACE: Footprint = Footprint { x: 256_000, y: 256_000, size_x: 256, size_y: 256 };
/// A simulator gives up on a landmark that lies outside the region that it is told of.
const WHOLE_MAP: Footprint = Footprint { x: 0, y: 0, size_x: 1 << 30, size_y: 1 << 30 };

/// Whom a simulator meant to ask, and how.
pub(crate) struct Lookup {
    /// `None` if it called the departures listener itself, as a link that names it does.
    pub(crate) grid: Option<GridUrl>,
    pub(crate) is_hooked: bool,
    /// The traveller's region, which the hook tells.
    pub(crate) source: Option<Footprint>,
    pub(crate) certificates: Certificates,
}

/// A map search.
pub(crate) async fn link_region(
    travel: &Travel,
    lookup: &Lookup,
    params: &Struct,
    now: SystemTime,
) -> Result<Struct, Refusal> {
    let grid = lookup.grid.as_ref().ok_or(Refusal::NotAGrid)?;
    let name = params.text("region_name").unwrap_or("");
    let found = match may_go_out(travel, None, grid, name, now) {
        Ok(()) => travel.grids.at_with(grid, lookup.certificates)?.find(name).await,
        Err(refusal) => Err(refusal),
    };
    let found = match found {
        // Put on the map all the same: only a teleport can tell the traveller why not.
        Err(Refusal::Policy(_) | Refusal::Target(_) | Refusal::Unreachable(..)) => Hyperlink {
            id: Uuid::nil(),
            footprint: DEFAULT_PLACE,
            image: String::new(),
            external_name: String::new(),
        },
        found => found?,
    };
    let id = travel.links.to_far(grid, name, found.id).await?;
    let address = Address {
        grid: grid.clone(),
        region: Some(name.to_owned()).filter(|name| !name.is_empty()),
        position: None,
    };
    // A simulator reuses a link whose name has the stock form, and only we know this link's id.
    // Under the other form it asks again at each search, so the link heals once the hook is gone.
    let external_name = if lookup.is_hooked { address.short() } else { address.to_string() };
    Ok(Hyperlink { id, external_name, ..found }.write(Struct::default()))
}

/// The start of a teleport. A link of ours may lead through transit. A region's real id goes the
/// direct way, since it may come from a landmark, which needs the real coordinates.
pub(crate) async fn get_region(
    travel: &Travel,
    lookup: &Lookup,
    params: &Struct,
    now: Now,
) -> Result<Struct, Refusal> {
    let id = params.id("region_uuid")?;
    let is_meant = |link: &Link| {
        !travel.config.is_us(&link.grid) && lookup.grid.as_ref().is_none_or(|grid| *grid == link.grid)
    };
    let (number, link) = match travel.links.find(id).await.filter(|(_, link)| is_meant(link)) {
        Some(found) => found,
        None => {
            let grid = lookup.grid.clone().ok_or(Refusal::NotAGrid)?;
            (0, Link { id, grid, region: id, name: String::new() })
        }
    };
    let mut request =
        RegionRequest { source: lookup.source, ..RegionRequest::of(Direction::Departure, params, number)? };
    let region = match aim(
        travel,
        &link,
        request.avatar,
        request.home.as_ref(),
        lookup.certificates,
        now.date,
    )
    .await
    {
        Ok(target) => {
            way::choose(travel, &mut request, None, &target, now.instant).await;
            // A far gateway answers differently each time, so this answer is the one to keep.
            let Offer { claims, region, .. } = offer::make(travel, request, &target, now.date);
            travel.plans.insert(claims.trip, Plan { claims, target, is_asleep: false });
            region
        }
        // Only the answer to `QUERYACCESS` reaches the traveller in words, so lead on to that.
        Err(refusal) => {
            let Offer { claims, region, .. } =
                offer::make(travel, request, &stand_in(travel, &link, number), now.date);
            travel.failed_lookups.insert(claims.trip, refusal);
            region
        }
    };
    Ok(region.write(Struct::default()))
}

/// Asks the far grid where `link` leads, unless the policy forbids the trip.
pub(super) async fn aim(
    travel: &Travel,
    link: &Link,
    avatar: Option<Uuid>,
    home: Option<&GridUrl>,
    certificates: Certificates,
    now: SystemTime,
) -> Result<Target, Refusal> {
    // No block keeps a visitor from going home.
    if home != Some(&link.grid) {
        may_go_out(travel, avatar, &link.grid, &link.name, now)?;
    }
    let far = travel.grids.at_with(&link.grid, certificates)?;
    match link.id == link.region {
        true => far.get_region(link.region, avatar.zip(home)).await,
        false => far.aim(&link.name, link.region, avatar.zip(home)).await,
    }
}

/// A target for a region whose grid cannot or may not be asked.
fn stand_in(travel: &Travel, link: &Link, number: u32) -> Target {
    let region = Region {
        id: link.id,
        name: link.name.clone(),
        footprint: if number == 0 { WHOLE_MAP } else { DEFAULT_PLACE },
        // The source resolves this name before it asks for access, and the far one may not resolve.
        udp: travel.config.public_url.clone(),
        server: link.grid.clone(),
        path: "/".into(),
    };
    Target { grid: travel.grids.stranger(&link.grid), region }
}

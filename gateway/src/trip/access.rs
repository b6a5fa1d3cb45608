//! `QUERYACCESS`: the first call under a cookie, and the best place to refuse, since the traveller
//! reads the reason and the viewer has not moved.

use std::time::SystemTime;

use bytes::Bytes;
use gridward_net::Caller;
use gridward_trust::{
    audit::Direction,
    cookie::{Attempt, Claims, Rejection},
    policy::{Crossing, Way},
};
use gridward_wire::{GridUrl, agent::AccessQuery, region::Footprint};
use uuid::Uuid;

use super::{Now, Plan, Travel, identity, outbound, waiting};
use crate::{
    grids::{Certificates, Target},
    refusal::Refusal,
};

/// The target's yes, as it gave it, or ours for a traveller who can wait for it.
pub(crate) async fn query(
    travel: &Travel,
    caller: &Caller,
    mut claims: Claims,
    attempt: Attempt<'_>,
    query: &AccessQuery,
    now: Now,
) -> Result<Bytes, Refusal> {
    if claims.direction == Direction::Departure {
        identity::may_send(travel, caller, attempt.avatar).await?;
    }
    claims.check_caller(caller.partner.as_ref())?;
    claims.check(&attempt, now.date)?;
    if travel.trips.get(claims.trip).is_some() {
        return Err(Rejection::Replayed.into());
    }
    travel.check_unspent(claims.trip, claims.direction).await?;
    claims.avatar = Some(attempt.avatar);
    claims.home = claims.home.or(attempt.home.cloned());

    travel.history.update(attempt.avatar, |known| known.declined = None);

    let planned = travel.plans.get(&claims.trip);
    if let Some(plan) = &planned {
        // A cookie for whoever comes belongs to the first who did.
        plan.claims.check(&attempt, now.date)?;
    }
    let target = match (claims.direction, planned) {
        (Direction::Departure, Some(plan)) => plan.target,
        (Direction::Departure, None) => aim_again(travel, &claims, now.date).await?,
        _ => {
            let target = travel.grids.own_region(claims.region).await?;
            may_come_in(
                travel,
                caller,
                claims.avatar,
                claims.home.as_ref(),
                Some(&target.region.name),
                now.date,
            )?;
            target
        }
    };
    let answer = target.query_access(attempt.avatar, query).await;
    let is_asleep =
        claims.direction != Direction::Departure && answer.as_ref().is_err_and(Refusal::means_asleep);
    if is_asleep {
        waiting::wake(travel, &target, now.instant);
    }
    let may_wait = is_asleep && claims.berth.is_some() && travel.config.transit.wait_seconds > 0;
    let answer = if may_wait { query.yes().into() } else { answer? };
    travel.plans.insert(claims.trip, Plan { claims, target, is_asleep });
    Ok(answer)
}

/// The policy's early word on someone coming in. It is asked again when the circuit is known.
pub(crate) fn may_come_in(
    travel: &Travel,
    caller: &Caller,
    avatar: Option<Uuid>,
    home: Option<&GridUrl>,
    region: Option<&str>,
    now: SystemTime,
) -> Result<(), Refusal> {
    let crossing = Crossing {
        grid: home.or(caller.partner.as_ref()),
        via: caller.partner.as_ref(),
        avatar,
        addresses: &[caller.address],
        region,
        resident: home.is_some_and(|home| travel.config.is_us(home)),
        // The link is only for someone whose home has vouched, so consent waits for the circuit.
        consented: true,
        ..Crossing::new(Way::In)
    };
    Ok(travel.policy.load().decide(&crossing, now).map(drop)?)
}

/// The policy's early word on someone going out. A blocked grid is not even asked for its map.
pub(crate) fn may_go_out(
    travel: &Travel,
    avatar: Option<Uuid>,
    grid: &GridUrl,
    region: &str,
    now: SystemTime,
) -> Result<(), Refusal> {
    let region = Some(region).filter(|name| !name.is_empty());
    let crossing = Crossing { grid: Some(grid), avatar, region, ..Crossing::new(Way::Out) };
    Ok(travel.policy.load().decide(&crossing, now).map(drop)?)
}

/// For a departure whose `get_region` failed, or came before a restart.
async fn aim_again(travel: &Travel, claims: &Claims, now: SystemTime) -> Result<Target, Refusal> {
    if let Some(refusal) = travel.failed_lookups.get(&claims.trip) {
        return Err(refusal);
    }
    let (_, link) = travel.links.by_id(claims.region).ok_or(Refusal::NoTrip)?;
    let target =
        outbound::aim(travel, &link, claims.avatar, claims.home.as_ref(), Certificates::Checked, now).await?;
    // The source has been told a place already, and the viewer will be sent there.
    match claims.berth {
        Some(berth) if !Footprint::cell(berth.x, berth.y).overlaps(&target.region.footprint) => Ok(target),
        _ => Err(Refusal::NoTrip),
    }
}

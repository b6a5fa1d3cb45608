//! Finds the trip that a call to create an agent belongs to, and starts it.

use std::{sync::Arc, time::SystemTime};

use gridward_net::{Caller, task};
use gridward_transit::AgentCall;
use gridward_trust::{
    audit::Direction,
    cookie::{Attempt, Rejection},
};
use gridward_wire::{Malformed, agent::CircuitData, http::routes::AgentRoute};

use super::{
    Now, Plan, Travel, admission, identity, offer, offer::RegionRequest, record, table::Claim, untracked,
};
use crate::refusal::Refusal;

/// Whether the call's destination is a trip id that this grid made for this traveller.
pub(crate) fn names_our_trip(travel: &Travel, circuit: &CircuitData, now: SystemTime) -> bool {
    let (config, keys) = (&travel.config, travel.cookies.load());
    // The lookup may have named a resident's home by another of our names.
    let ours = config.aliases.iter().chain([&config.public_url]).filter(|_| config.is_us(circuit.home()));
    let mut homes = std::iter::once(circuit.home()).chain(ours);
    homes.any(|home| keys.ticket(circuit.destination(), circuit.login().avatar, home, now).is_some())
}

/// The inner result is the traveller's answer.
pub(crate) async fn enter(
    travel: &Arc<Travel>,
    caller: &Caller,
    route: AgentRoute,
    circuit: CircuitData,
    now: Now,
) -> Result<Result<(), Refusal>, Malformed> {
    let id = circuit.destination();
    let planned = travel.plans.get(&id).map(|plan| plan.claims.direction);
    let planned = planned.or_else(|| Some(travel.trips.get(id)?.plan.claims.direction));
    let call = AgentCall {
        route,
        is_planned_departure: caller.own && planned == Some(Direction::Departure),
        is_for_our_grid: circuit.gatekeeper().map(|grid| travel.config.is_us(&grid)),
        names_our_trip: names_our_trip(travel, &circuit, now.date),
    };
    Ok(match (call.direction()?, circuit.gatekeeper()) {
        (Some(direction), _) => begin(travel, caller, route, direction, circuit, now).await,
        (None, Some(grid)) => untracked::send_off(travel, caller, grid, circuit, now.date).await,
        (None, None) => Err(Refusal::NoTrip),
    })
}

pub(super) async fn begin(
    travel: &Arc<Travel>,
    caller: &Caller,
    route: AgentRoute,
    direction: Direction,
    circuit: CircuitData,
    now: Now,
) -> Result<(), Refusal> {
    let claim = async {
        if direction == Direction::Homecoming
            && let Some(login) = travel.store.login(circuit.login().session).await?
        {
            identity::may_move(travel, caller, &login)?;
        }
        claim_cookie(travel, caller, direction, &circuit, now.date).await
    };
    // Under no trip id: a replay must not rewrite the story of the real trip.
    let refused = |refusal: &_| {
        travel.journal.refused(
            caller,
            refusal,
            record::describe(&travel.config.public_url, direction, &circuit, None),
        )
    };
    match claim.await.inspect_err(refused)? {
        Claim::New(trip, events) => {
            // A task of its own, so that a caller who hangs up cannot leave an agent without a trip.
            task::spawn(admission::run(
                travel.clone(),
                caller.clone(),
                route,
                circuit,
                trip.clone(),
                events,
                now,
            ));
            trip.answer().await
        }
        Claim::Repeat(trip) => trip.answer().await,
    }
}

async fn claim_cookie(
    travel: &Travel,
    caller: &Caller,
    direction: Direction,
    circuit: &CircuitData,
    now: SystemTime,
) -> Result<Claim, Refusal> {
    let id = circuit.destination();
    if let Some(trip) = travel.trips.get(id) {
        return Claim::again(trip, circuit);
    }
    travel.check_unspent(id, direction).await?;
    let mut plan = match travel.plans.get(&id) {
        Some(plan) => plan,
        None => plan_from_ticket(travel, circuit, now).await?,
    };
    // An alias names the same home, and a resident's home is pinned later whatever it says here.
    let named_home = plan
        .claims
        .home
        .as_ref()
        .filter(|home| travel.config.is_us(home) && travel.config.is_us(circuit.home()));
    let attempt =
        Attempt { avatar: circuit.login().avatar, home: named_home.or(Some(circuit.home())), region: id };
    plan.claims.check(&attempt, now)?;
    // The route says whether it is an arrival or a homecoming; the lookup could only guess.
    if (plan.claims.direction == Direction::Departure) != (direction == Direction::Departure) {
        return Err(Rejection::OtherRegion.into());
    }
    plan.claims.direction = direction;
    travel.trips.claim(plan, caller, circuit)
}

/// A login sends no `QUERYACCESS`, so its trip begins from the region id alone.
async fn plan_from_ticket(travel: &Travel, circuit: &CircuitData, now: SystemTime) -> Result<Plan, Refusal> {
    let (trip, avatar, home) = (circuit.destination(), circuit.login().avatar, circuit.home());
    let ticket = travel.cookies.load().ticket(trip, avatar, home, now).ok_or(Refusal::NoTrip)?;
    let link = travel.links.by_number(ticket.link).filter(|link| link.grid == travel.config.public_url);
    let target = travel.grids.own_region(link.ok_or(Refusal::NoTrip)?.region).await?;
    let request =
        RegionRequest { link: ticket.link, ..RegionRequest::direct(Some(avatar), Some(home.clone())) };
    Ok(Plan { claims: offer::claims(travel, trip, &ticket, request, &target), target, is_asleep: false })
}

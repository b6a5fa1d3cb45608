//! The two routes on which an agent's creation reaches the gateway.

use std::{sync::Arc, time::SystemTime};

use bytes::Bytes;
use gridward_trust::{
    audit::Direction,
    cookie::{Attempt, Rejection},
};
use gridward_wire::{
    Malformed,
    agent::{Answer, CircuitData},
};
use http::{StatusCode, request::Parts};

use super::{
    Plan, admission, identity, journey,
    offer::{self, Wish},
    table::Seat,
    untracked,
};
use crate::{
    gateway::{Caller, Gateway},
    net::{Request, Response, body, reply},
    nodes::relay,
    refusal::Refusal,
};

/// Circuit data is about 4 KB, and 20 KB at a login in a full outfit.
pub(crate) const MAX_CIRCUIT_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Door {
    /// `/foreignagent/`: a visitor arrives, or a standalone sends a resident out.
    Foreign,
    /// `/homeagent/`: a resident goes anywhere, or a visitor moves on.
    Home,
}

pub(crate) async fn create_agent(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    door: Door,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, incoming) = request.into_parts();
    let text = body::read_plain(&head.headers, incoming, MAX_CIRCUIT_BYTES).await?;
    let circuit = CircuitData::parse(&text)?;
    create(gateway, caller, door, head, text, circuit).await
}

/// `text` is the call's body, and `circuit` what it says.
pub(crate) async fn create(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    door: Door,
    head: Parts,
    text: Bytes,
    circuit: CircuitData,
) -> Result<Response, Refusal> {
    let holder = relay::holder(gateway, &head.extensions, circuit.destination());
    if let Some(holder) = holder.filter(|_| names_our_trip(gateway, &circuit)) {
        return Ok(Box::pin(holder.agent(gateway, caller, head, text)).await);
    }
    // The work outlives a caller who hangs up, and so must its place in the memory budget.
    let (gateway, caller) = (gateway.clone(), caller.clone());
    let work = async move { (enter(&gateway, &caller, door, circuit).await, drop(text)).0 };
    tokio::spawn(work).await.unwrap_or(Err(Refusal::ShuttingDown))
}

/// Whether the call's destination is a trip id that this grid made for this traveller.
pub(crate) fn names_our_trip(gateway: &Gateway, circuit: &CircuitData) -> bool {
    let (config, keys, now) = (&gateway.config, gateway.cookies.load(), SystemTime::now());
    // The lookup may have named a resident's home by another of our names.
    let ours = config.aliases.iter().chain([&config.public_url]).filter(|_| config.is_us(circuit.home()));
    let mut homes = std::iter::once(circuit.home()).chain(ours);
    homes.any(|home| keys.ticket(circuit.destination(), circuit.login().avatar, home, now).is_some())
}

async fn enter(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    door: Door,
    circuit: CircuitData,
) -> Result<Response, Refusal> {
    let (travel, id) = (&gateway.travel, circuit.destination());
    let planned = travel.plans.get(&id).map(|plan| plan.claims.direction);
    let planned = planned.or_else(|| Some(travel.trips.get(id)?.plan.claims.direction));
    let direction = match (door, circuit.gatekeeper()) {
        _ if caller.own && planned == Some(Direction::Departure) => Direction::Departure,
        (Door::Foreign, _) => Direction::Arrival,
        (Door::Home, None) => return Err(Malformed::new("gatekeeper_serveruri is missing").into()),
        (Door::Home, Some(grid)) if gateway.config.is_us(&grid) => Direction::Homecoming,
        (Door::Home, Some(_)) if names_our_trip(gateway, &circuit) => Direction::Departure,
        (Door::Home, Some(grid)) => {
            return Ok(answer(untracked::send_off(gateway, caller, grid, circuit).await));
        }
    };
    Ok(answer(begin(gateway, caller, door, direction, circuit).await))
}

pub(super) async fn begin(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    door: Door,
    direction: Direction,
    circuit: CircuitData,
) -> Result<(), Refusal> {
    let seat = async {
        if direction == Direction::Homecoming
            && let Some(login) = gateway.store.login(circuit.login().session).await?
        {
            identity::may_move(gateway, caller, &login)?;
        }
        take_seat(gateway, direction, &circuit).await
    };
    // Under no trip id: a replay must not rewrite the story of the real trip.
    let refused = |refusal: &_| {
        gateway.journal.refused(caller, refusal, journey::describe(gateway, direction, &circuit, None))
    };
    match seat.await.inspect_err(refused)? {
        Seat::New(trip, events) => {
            // A task of its own, so that a caller who hangs up cannot leave an agent without a trip.
            tokio::spawn(admission::run(
                gateway.clone(),
                caller.clone(),
                door,
                circuit,
                trip.clone(),
                events,
            ));
            trip.answer().await
        }
        Seat::Repeat(trip) => trip.answer().await,
    }
}

/// A refusal goes with status 200: after any other, a simulator repeats the call and then shows
/// the traveller its own words instead of ours.
pub(crate) fn answer(result: Result<(), Refusal>) -> Response {
    let reason = result.as_ref().map_or_else(Refusal::to_string, |()| "Authorized".into());
    reply::json(StatusCode::OK, Answer { success: result.is_ok(), reason }.to_json())
}

async fn take_seat(gateway: &Gateway, direction: Direction, circuit: &CircuitData) -> Result<Seat, Refusal> {
    let id = circuit.destination();
    if let Some(trip) = gateway.travel.trips.get(id) {
        return Seat::again(trip, circuit);
    }
    if gateway.store.is_spent(id).await? {
        return Err(Rejection::Replayed.into());
    }
    let mut plan = match gateway.travel.plans.get(&id) {
        Some(plan) => plan,
        None => plan_from_ticket(gateway, circuit).await?,
    };
    // An alias names the same home, and a resident's home is pinned later whatever it says here.
    let named_home = plan
        .claims
        .home
        .as_ref()
        .filter(|home| gateway.config.is_us(home) && gateway.config.is_us(circuit.home()));
    let attempt =
        Attempt { avatar: circuit.login().avatar, home: named_home.or(Some(circuit.home())), region: id };
    plan.claims.check(&attempt, SystemTime::now())?;
    // The door says whether it is an arrival or a homecoming; the lookup could only guess.
    if (plan.claims.direction == Direction::Departure) != (direction == Direction::Departure) {
        return Err(Rejection::OtherRegion.into());
    }
    plan.claims.direction = direction;
    gateway.travel.trips.seat(plan, circuit)
}

/// A login sends no `QUERYACCESS`, so its trip begins from the region id alone.
async fn plan_from_ticket(gateway: &Gateway, circuit: &CircuitData) -> Result<Plan, Refusal> {
    let (trip, avatar, home) = (circuit.destination(), circuit.login().avatar, circuit.home());
    let ticket =
        gateway.cookies.load().ticket(trip, avatar, home, SystemTime::now()).ok_or(Refusal::NoTrip)?;
    let link = gateway.links.by_number(ticket.link).filter(|link| link.grid == gateway.config.public_url);
    let target = gateway.grids.own_region(link.ok_or(Refusal::NoTrip)?.region).await?;
    let wish = Wish {
        direction: Direction::Arrival,
        avatar: Some(avatar),
        home: Some(home.clone()),
        asker: None,
        link: ticket.link,
        by_transit: ticket.slot.is_some(),
    };
    Ok(Plan { claims: offer::claims(gateway, trip, &ticket, wish, &target), target })
}

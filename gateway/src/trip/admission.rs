//! Lets a traveller through: identity, policy, the agent's creation, and the record of it.

use std::{sync::Arc, time::SystemTime};

use gridward_net::{
    Caller,
    budget::{Reservation, Share},
};
use gridward_store::{Change, Login};
use gridward_transit::{Failure, Hop, Origin};
use gridward_trust::{
    audit::{Direction, Entry, Kind},
    policy::{Admission, Crossing, Way},
};
use gridward_wire::{GridUrl, agent::CircuitData, http::routes::AgentRoute};
use serde_json::json;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::{
    Now, Plan, Travel, admitted::Admitted, consent, diagnosis, driver, driver::Event, identity, record,
    record::Trip, refused, table::Handle, url_text, waiting::Wait, way,
};
use crate::{
    cluster::messages::TripMessage,
    grids::{Grid, Relation, Target},
    refusal::Refusal,
};

/// Teleport flags. With `VIA_HG_LOGIN` a region checks the viewer's address and waits for our PUT,
/// even if an earlier failure left a presence row that makes the gatekeeper think it a login.
const VIA_HG_LOGIN: u32 = 0x4000_0000;
pub(super) const VIA_HOME: u32 = 0x20;
const VIA_LOGIN: u32 = 0x80;

/// The whole life of a trip that is in the table.
pub(super) async fn run(
    travel: Arc<Travel>,
    caller: Caller,
    route: AgentRoute,
    circuit: CircuitData,
    handle: Arc<Handle>,
    events: mpsc::Receiver<Event>,
    now: Now,
) {
    // Boxed: what it needs while it runs is not held for the rest of the trip.
    let admitting = Box::pin(async {
        // Under an id of its own: the cookie is not spent, and may yet carry a real trip.
        let attempt = Trip { id: Uuid::new_v4(), ..describe(&travel, &handle, &circuit) };
        let admitted = admit(&travel, &caller, route, circuit, &handle, now).await;
        if let Err(refusal) = &admitted {
            refused::by_login(&travel, &caller, refusal, &attempt).await;
        }
        admitted
    });
    match admitting.await {
        Ok((admitted, hop)) => {
            travel.plans.remove(&admitted.trip.id);
            handle.created.send_replace(Some(Ok(())));
            driver::drive(admitted, hop, events).await;
        }
        Err(refusal) => _ = handle.created.send_replace(Some(Err(refusal))),
    }
    travel.trips.remove(&handle);
}

async fn admit(
    travel: &Arc<Travel>,
    caller: &Caller,
    route: AgentRoute,
    mut circuit: CircuitData,
    handle: &Arc<Handle>,
    now: Now,
) -> Result<(Arc<Admitted>, Hop), Refusal> {
    let (direction, target) = (handle.plan.claims.direction, &handle.plan.target);
    // Another call may have spent the cookie and left again since the route looked.
    travel.check_unspent(handle.plan.claims.trip, direction).await?;
    let resident = identify(travel, caller, direction, &mut circuit).await?;
    let far = (direction == Direction::Departure).then_some(&target.grid.url);
    let admission =
        decide(travel, caller, &circuit, far, Some(&target.region.name), resident.is_some(), now.date)
            .await?;
    way::confirm(travel, &handle.plan, &circuit).await?;
    let hop = way::hop(travel, target, &circuit).await?;

    // Read now: creating the agent may kick a ghost of this login, whose logout drops the snapshot.
    let snapshot = match direction {
        Direction::Homecoming => travel.store.snapshot(handle.login.session).await,
        _ => Ok(None),
    };

    let limit = admission.arrivals_per_minute();
    let reserve = |limit| travel.arrivals.lock().reserve(circuit.home(), limit, now.instant);
    limit.map(reserve).transpose().or(Err(Refusal::TooManyArrivals))?;
    supersede(travel, handle.login.session).await;
    circuit.set_destination(&target.region);
    let version = async { handle.slot().map(|_| travel.grids.simulator_version())?.await };
    let (wait, version) =
        tokio::join!(Box::pin(create(travel, caller, route, handle, &mut circuit)), Box::pin(version));
    let wait =
        wait.inspect_err(|_| limit.iter().for_each(|_| travel.arrivals.lock().cancel(circuit.home())))?;
    travel.trips.expect_viewer(handle);
    travel.history.update(handle.login.avatar, |known| known.slot = handle.slot().or(known.slot));
    let far_place = far.map(|_| target.region.footprint).or_else(|| circuit.source()?.place);
    far_place.iter().for_each(|place| travel.history.note_far_place(place));
    let visitor_of = limit.map(|_| circuit.home().clone());
    travel.cluster.tell(TripMessage::Admitted {
        avatar: handle.login.avatar,
        slot: handle.slot(),
        visitor_of,
    });

    // Outside a login it is a stock one, and takes more memory than the avatar.
    if circuit.source().is_some() {
        circuit.drop_appearance();
    }
    // Until now the room was that of the call that brought it.
    let (text, mut room) = (circuit.to_json(), Reservation::new(Share::Known));
    let has_room = room.fit_unpacked(text.len());
    let is_login = circuit.source().is_none() && direction != Direction::Homecoming;
    let trip = describe(travel, handle, &circuit);
    let admitted = Arc::new(Admitted {
        travel: travel.clone(),
        trip: trip.brief(),
        handle: handle.clone(),
        origin: if is_login { Origin::Login } else { Origin::Teleport },
        name: circuit.name(),
        home: circuit.home().clone(),
        viewer: circuit.viewer(),
        source_name: circuit.source().map(|source| source.name).filter(|name| !name.is_empty()),
        version,
        wait,
        circuit: text.as_slice().into(),
        _room: room,
        admission,
        resident,
        snapshot,
    });
    let recorded = async {
        has_room?;
        Ok(travel
            .record(direction == Direction::Homecoming, changes(&admitted, &trip, caller, &circuit))
            .await?)
    };
    if let Err(refusal) = recorded.await {
        super::rescue::close_agent(&admitted, target).await;
        return Err(refusal);
    }
    Ok((admitted, hop))
}

/// A resident's login, or `None` for a visitor.
async fn identify(
    travel: &Travel,
    caller: &Caller,
    direction: Direction,
    circuit: &mut CircuitData,
) -> Result<Option<Login>, Refusal> {
    if direction == Direction::Departure {
        identity::may_send(travel, caller, circuit.login().avatar).await?;
    }
    match direction {
        Direction::Departure if !travel.config.is_us(circuit.home()) => return Ok(None),
        Direction::Departure => {
            if !caller.own {
                identity::pin_services(travel, circuit).await?;
            }
            return identity::resident(travel, circuit, caller.own).await.map(Some);
        }
        Direction::Arrival => return identity::visitor(travel, circuit).await.map(|()| None),
        Direction::Homecoming => {}
    }
    let login = identity::resident(travel, circuit, false).await?;
    identity::pin_services(travel, circuit).await?;
    circuit.drop_appearance();
    Ok(Some(login))
}

/// The policy's word, with everything known. `far` is the grid of someone going out.
pub(super) async fn decide(
    travel: &Travel,
    caller: &Caller,
    circuit: &CircuitData,
    far: Option<&GridUrl>,
    region: Option<&str>,
    resident: bool,
    now: SystemTime,
) -> Result<Admission, Refusal> {
    let (policy, avatar) = (travel.policy.load_full(), circuit.login().avatar);
    // No block keeps a visitor from going home.
    if !resident && far == Some(circuit.home()) {
        return Ok(policy.decide(&Crossing { resident: true, ..Crossing::new(Way::In) }, now)?);
    }
    let user_level = user_level(travel, Some(avatar).filter(|_| resident && far.is_some())).await?;
    let addresses: Vec<_> = circuit.text("client_ip").parse().into_iter().chain([caller.address]).collect();
    let (source, viewer) = (circuit.source().and_then(|source| source.grid), circuit.viewer());
    let mut crossing = Crossing {
        way: if far.is_some() { Way::Out } else { Way::In },
        grid: far.or(Some(circuit.home())),
        via: source.as_ref().filter(|source| far.is_none() && !travel.config.is_us(source)),
        avatar: Some(avatar),
        addresses: &addresses,
        viewer: Some(viewer.trim()),
        mac: Some(circuit.text("mac")),
        id0: Some(circuit.text("id0")),
        region,
        user_level,
        resident,
        consented: false,
        complete: true,
    };
    let decision = policy.decide(&crossing, now);
    if !decision.as_ref().is_err_and(|denial| denial.needs_consent()) {
        return Ok(decision?);
    }
    crossing.consented = consent::is_given(travel, avatar, circuit.home()).await?;
    match policy.decide(&crossing, now) {
        Err(denial) if denial.needs_consent() => {
            let config = &travel.config;
            identity::verify(travel, circuit, &config.public_url, |grid| config.is_us(grid)).await?;
            Err(consent::ask(travel, circuit, denial, now))
        }
        decision => Ok(decision?),
    }
}

/// A resident's level, if any rule asks for it and the grid can tell.
pub(super) async fn user_level(travel: &Travel, resident: Option<Uuid>) -> Result<Option<i32>, Refusal> {
    match travel.grids.robust().zip(resident).filter(|_| travel.policy.load().uses_user_levels()) {
        Some((robust, avatar)) => robust.user_level(avatar).await,
        None => Ok(None),
    }
}

/// Ends a trip that this login began and never boarded. Left to time out, it would close the
/// agent of the newer one.
pub(super) async fn supersede(travel: &Travel, session: Uuid) {
    supersede_here(travel, session).await;
    travel.cluster.ask(TripMessage::Supersede { session }).await;
}

pub(super) async fn supersede_here(travel: &Travel, session: Uuid) {
    if let Some(earlier) = travel.trips.latest(session) {
        let _ = earlier.events.send(Event::Abort(Failure::Superseded)).await;
    }
}

/// Creates the agent, or else gives the traveller a place to wait for a region that is asleep.
async fn create(
    travel: &Travel,
    caller: &Caller,
    route: AgentRoute,
    handle: &Handle,
    circuit: &mut CircuitData,
) -> Result<Option<Wait>, Refusal> {
    let Plan { claims, target, is_asleep } = &handle.plan;
    let is_resident = claims.direction == Direction::Homecoming;
    if claims.direction == Direction::Departure {
        return send_abroad(travel, route, &target.grid, circuit).await.map(|()| None);
    }
    let may_wait = claims.berth.is_some() && travel.config.transit.wait_seconds > 0;
    if !is_asleep {
        match create_here(travel, caller, is_resident, target, circuit).await {
            Err(refusal) if may_wait && refusal.means_asleep() => {}
            created => return created.map(|()| None),
        }
    } else if !is_resident {
        // The grid checks the token only with the agent, and nobody may wait under another's name.
        let config = &travel.config;
        identity::verify(travel, circuit, &config.public_url, |grid| config.is_us(grid)).await?;
    }
    travel.waiting_room.enter(caller).map(Some)
}

/// Has our own grid create the agent.
pub(super) async fn create_here(
    travel: &Travel,
    caller: &Caller,
    is_resident: bool,
    Target { grid, .. }: &Target,
    circuit: &mut CircuitData,
) -> Result<(), Refusal> {
    if is_resident {
        circuit.set_teleport_flags(VIA_HG_LOGIN | VIA_HOME);
        circuit.set_gatekeeper(&grid.url);
        return grid.home_agent(Some(caller.address), circuit).await;
    }
    circuit.set_teleport_flags(VIA_HG_LOGIN | VIA_LOGIN);
    match grid.foreign_agent(Some(caller.address), circuit).await {
        Err(refusal) => Err(identity::explain(travel, circuit, refusal).await),
        created => created,
    }
}

async fn send_abroad(
    travel: &Travel,
    route: AgentRoute,
    far: &Grid,
    circuit: &mut CircuitData,
) -> Result<(), Refusal> {
    let (home_calls, session) = (&travel.home_calls, circuit.login().session);
    let launch = home_calls.begin(session);
    let failed_before = home_calls.unfinished.get(&(session, far.url.clone())).is_some();
    home_calls.unfinished.insert((session, far.url.clone()), ());
    // Told now, since the trip may fail by this node's death.
    travel.cluster.tell(TripMessage::Unfinished { session, grid: far.url.clone() });
    // A stock grid keeps the presence row of an arrival that failed, takes the next for a login,
    // and then wants no PUT (`GatekeeperService.LoginAgent`). A flag prevents this.
    let needs_flag = failed_before && far.relation == Relation::Stranger;

    // A standalone has made its token already. That will do, unless a stored link had it made
    // for the departures listener.
    let token = identity::token_grid(circuit.text("service_session_id"));
    if route == AgentRoute::Foreign && token.is_some_and(|grid| !travel.config.is_departures(&grid)) {
        if needs_flag {
            circuit.set_teleport_flags(VIA_HG_LOGIN | VIA_LOGIN);
        }
        return diagnosis::explained(travel, circuit, &far.url, far.foreign_agent(None, circuit)).await;
    }
    circuit.set_gatekeeper(&far.url);
    let home = travel.grids.at(circuit.home())?;
    diagnosis::explained(travel, circuit, &far.url, home.home_agent(None, circuit)).await?;

    // The home cannot be told to send the flag, so the agent is created once more, with it.
    if let Some(token) = launch.token().filter(|_| needs_flag) {
        let mut again = circuit.clone();
        again.set_token(&token);
        again.set_teleport_flags(VIA_HG_LOGIN | VIA_LOGIN);
        far.foreign_agent(None, &again).await?;
    }
    Ok(())
}

/// Everything that must be on disk before the source is told yes.
fn changes(admitted: &Admitted, trip: &Trip, caller: &Caller, circuit: &CircuitData) -> Vec<Change> {
    let Admitted { handle, admission, resident, .. } = admitted;
    let claims = &handle.plan.claims;
    let way = if claims.berth.is_some() { "transit" } else { "direct" };
    let mut lookup = json!({ "region_id": claims.region, "way": way, "partner": claims.asker });
    if claims.direction == Direction::Departure {
        record::name_simulator(&mut lookup, caller, circuit);
    }
    let mut entry = trip.admission(admission);
    // Where a resident comes from is what we noted, and not what the caller claims.
    if let Some(Login { abroad_at: Some(grid), visited, .. }) = resident
        && claims.direction == Direction::Homecoming
    {
        (entry.from, entry.visited) = (url_text(grid), record::journey(visited));
    }
    let mut changes = vec![
        Change::Spend { trip: claims.trip, expires: claims.expires },
        Change::Record(Entry { detail: lookup, ..admitted.trip.entry(Kind::Lookup) }),
    ];
    changes.extend(match claims.direction == Direction::Departure && resident.is_some() {
        true => trip.departure(true, claims.grid.clone(), entry),
        false => vec![Change::Record(entry)],
    });
    changes
}

fn describe(travel: &Travel, Handle { plan, login, .. }: &Handle, circuit: &CircuitData) -> Trip {
    let Plan { claims, target, .. } = plan;
    let about = record::describe(&travel.config.public_url, claims.direction, circuit, Some(&claims.grid));
    Trip {
        id: claims.trip,
        session: login.session,
        about: Entry { region: Some(target.region.name.clone()), ..about },
    }
}

//! Lets a traveller through: identity, policy, the agent's creation, and the record of it.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use gridward_transit::{Failure, Hop, Origin};
use gridward_trust::{
    audit::{Direction, Entry, Kind, Outcome},
    cookie::LIFETIME,
    policy::{Admission, Crossing, Way},
};
use gridward_wire::{GridUrl, agent::CircuitData};
use quick_cache::sync::Cache;
use serde_json::json;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::{
    doors::Door,
    driver::{self, Event},
    elsewhere::Word,
    identity,
    journey::{self, Journey},
    table::OpenTrip,
    turned_away, url_text,
};
use crate::{
    consent,
    gateway::{Caller, Gateway},
    grids::{Grid, Relation},
    net::budget::{Room, Share},
    nodes,
    refusal::Refusal,
    store::{Change, Login, StoreError},
};

/// Teleport flags. With `VIA_HG_LOGIN` a region checks the viewer's address and waits for our PUT,
/// even if an earlier failure left a presence row that makes the gatekeeper think it a login.
const VIA_HG_LOGIN: u32 = 0x4000_0000;
pub(super) const VIA_HOME: u32 = 0x20;
const VIA_LOGIN: u32 = 0x80;

/// Grids whose arrivals are being counted. Only a verified visitor adds one.
const MAX_COUNTED_GRIDS: usize = 4096;

/// The whole life of a trip that has a seat.
pub(super) async fn run(
    gateway: Arc<Gateway>,
    caller: Caller,
    door: Door,
    circuit: CircuitData,
    trip: Arc<OpenTrip>,
    events: mpsc::Receiver<Event>,
) {
    // Boxed: what it needs while it runs is not held for the rest of the trip.
    let admitted = Box::pin(async {
        let about = about(&gateway, &trip, &circuit);
        // Under an id of its own: the cookie is not spent, and may yet carry a real trip.
        admit(&gateway, &caller, door, circuit, &trip).await.inspect_err(|refusal| {
            gateway.journal.refused(&caller, refusal, Entry { trip: Some(Uuid::new_v4()), ..about });
        })
    });
    match admitted.await {
        Ok((journey, hop, recorded)) => {
            gateway.travel.plans.remove(&journey.id());
            trip.created.send_replace(Some(Ok(())));
            driver::drive(journey, hop, events).await;
            if !recorded {
                // The seat is all that says that this cookie is spent.
                tokio::time::sleep(LIFETIME).await;
            }
        }
        Err(refusal) => _ = trip.created.send_replace(Some(Err(refusal))),
    }
    gateway.travel.trips.remove(&trip);
}

async fn admit(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    door: Door,
    mut circuit: CircuitData,
    trip: &Arc<OpenTrip>,
) -> Result<(Arc<Journey>, Hop, bool), Refusal> {
    let (direction, target) = (trip.plan.claims.direction, &trip.plan.target);
    // Another call may have spent the cookie and left again since the door looked.
    if gateway.store.is_spent(trip.plan.claims.trip).await? {
        return Err(StoreError::AlreadySpent.into());
    }
    let resident = identify(gateway, caller, direction, &mut circuit).await?;
    let far = (direction == Direction::Departure).then_some(&target.grid.url);
    let admission =
        decide(gateway, caller, &circuit, far, Some(&target.region.name), resident.is_some()).await?;
    gateway.travel.arrivals.check(circuit.home(), &admission)?;
    let hop = target.hop(&circuit).await?;

    // Read now: creating the agent may kick a ghost of this login, whose logout drops the snapshot.
    let snapshot = match direction {
        Direction::Homecoming => gateway.store.snapshot(trip.login.session).await,
        _ => Ok(None),
    };

    supersede(gateway, trip.login.session).await;
    circuit.set_destination(&target.region);
    create(gateway, caller, door, trip, &mut circuit).await?;
    if direction == Direction::Arrival {
        gateway.travel.arrivals.count(circuit.home());
    }
    gateway.travel.trips.expect_viewer(trip);
    if let Some(slot) = trip.slot() {
        gateway.travel.last_slots.insert(trip.login.avatar, slot);
    }
    let visitor_of = (direction == Direction::Arrival).then(|| circuit.home().clone());
    nodes::tell(gateway, Word::Admitted { avatar: trip.login.avatar, slot: trip.slot(), visitor_of });

    // Outside a login it is a stock one, and takes more memory than the avatar.
    if circuit.source().is_some() {
        circuit.drop_appearance();
    }
    // Until now the room was that of the call that brought it.
    let (text, mut room) = (circuit.to_json(), Room::new(Share::Known));
    let has_room = room.fit_unpacked(text.len());
    let is_login = circuit.source().is_none() && direction != Direction::Homecoming;
    let journey = Arc::new(Journey {
        gateway: gateway.clone(),
        trip: trip.clone(),
        origin: if is_login { Origin::Login } else { Origin::Teleport },
        name: circuit.name(),
        home: circuit.home().clone(),
        viewer: circuit.viewer(),
        circuit: text.as_slice().into(),
        _room: room,
        admission,
        resident,
        snapshot,
    });
    if let Err(refusal) = has_room {
        super::rescue::close_agent(&journey, target).await;
        return Err(refusal);
    }
    match gateway.store.commit(SystemTime::now(), changes(&journey, caller, &circuit)).await {
        Ok(()) => Ok((journey, hop, true)),
        Err(error) if direction == Direction::Homecoming && error != StoreError::AlreadySpent => {
            tracing::error!(trip = %journey.id(), %error, "letting a resident come home unrecorded");
            Ok((journey, hop, false))
        }
        Err(error) => {
            super::rescue::close_agent(&journey, target).await;
            Err(error.into())
        }
    }
}

/// A resident's login, or `None` for a visitor.
async fn identify(
    gateway: &Gateway,
    caller: &Caller,
    direction: Direction,
    circuit: &mut CircuitData,
) -> Result<Option<Login>, Refusal> {
    match direction {
        Direction::Departure if !caller.own => return Err(Refusal::NotOurSimulator),
        Direction::Departure if !gateway.config.is_us(circuit.home()) => return Ok(None),
        Direction::Departure => return identity::resident(gateway, circuit, true).await.map(Some),
        Direction::Arrival => return identity::visitor(gateway, circuit).await.map(|()| None),
        Direction::Homecoming => {}
    }
    let login = identity::resident(gateway, circuit, false).await?;
    identity::pin_services(gateway, circuit).await?;
    circuit.drop_appearance();
    Ok(Some(login))
}

/// The policy's word, with everything known. `far` is the grid of someone going out.
pub(super) async fn decide(
    gateway: &Gateway,
    caller: &Caller,
    circuit: &CircuitData,
    far: Option<&GridUrl>,
    region: Option<&str>,
    resident: bool,
) -> Result<Admission, Refusal> {
    let (policy, avatar) = (gateway.policy.load_full(), circuit.login().avatar);
    // No block keeps a visitor from going home.
    if !resident && far == Some(circuit.home()) {
        return Ok(policy.decide(&Crossing { resident: true, ..Crossing::new(Way::In) }, SystemTime::now())?);
    }
    let user_level = user_level(gateway, Some(avatar).filter(|_| resident && far.is_some())).await?;
    let addresses: Vec<_> = circuit.text("client_ip").parse().into_iter().chain([caller.address]).collect();
    let (source, viewer) = (circuit.source().and_then(|source| source.grid), circuit.viewer());
    let mut crossing = Crossing {
        way: if far.is_some() { Way::Out } else { Way::In },
        grid: far.or(Some(circuit.home())),
        via: source.as_ref().filter(|source| far.is_none() && !gateway.config.is_us(source)),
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
    let decision = policy.decide(&crossing, SystemTime::now());
    if !decision.as_ref().is_err_and(|denial| denial.needs_consent()) {
        return Ok(decision?);
    }
    crossing.consented = gateway.store.has_consented(avatar, circuit.home().clone()).await?;
    match policy.decide(&crossing, SystemTime::now()) {
        Err(denial) if denial.needs_consent() => {
            let config = &gateway.config;
            identity::verify(gateway, circuit, &config.public_url, |grid| config.is_us(grid)).await?;
            Err(consent::ask(gateway, circuit, denial))
        }
        decision => Ok(decision?),
    }
}

/// A resident's level, if any rule asks for it and the grid can tell.
pub(super) async fn user_level(gateway: &Gateway, resident: Option<Uuid>) -> Result<Option<i32>, Refusal> {
    match gateway.grids.robust().zip(resident).filter(|_| gateway.policy.load().uses_user_levels()) {
        Some((robust, avatar)) => robust.user_level(avatar).await,
        None => Ok(None),
    }
}

/// Ends a trip that this login began and never boarded. Left to time out, it would close the
/// agent of the newer one.
pub(super) async fn supersede(gateway: &Gateway, session: Uuid) {
    supersede_here(gateway, session).await;
    nodes::ask(gateway, Word::Supersede { session }).await;
}

pub(super) async fn supersede_here(gateway: &Gateway, session: Uuid) {
    if let Some(earlier) = gateway.travel.trips.latest(session) {
        let _ = earlier.events.send(Event::Abort(Failure::Superseded)).await;
    }
}

async fn create(
    gateway: &Gateway,
    caller: &Caller,
    door: Door,
    trip: &OpenTrip,
    circuit: &mut CircuitData,
) -> Result<(), Refusal> {
    let target = &trip.plan.target;
    match trip.plan.claims.direction {
        Direction::Arrival => {
            circuit.set_teleport_flags(VIA_HG_LOGIN | VIA_LOGIN);
            match target.grid.foreign_agent(Some(caller.address), circuit).await {
                Err(refusal) => Err(identity::explain(gateway, circuit, refusal).await),
                created => created,
            }
        }
        Direction::Homecoming => {
            circuit.set_teleport_flags(VIA_HG_LOGIN | VIA_HOME);
            circuit.set_gatekeeper(&target.grid.url);
            target.grid.home_agent(Some(caller.address), circuit).await
        }
        Direction::Departure => send_abroad(gateway, door, &target.grid, circuit).await,
    }
}

async fn send_abroad(
    gateway: &Gateway,
    door: Door,
    far: &Grid,
    circuit: &mut CircuitData,
) -> Result<(), Refusal> {
    let (launches, session) = (&gateway.travel.launches, circuit.login().session);
    let launch = launches.begin(session);
    let failed_before = launches.unfinished.get(&(session, far.url.clone())).is_some();
    launches.unfinished.insert((session, far.url.clone()), ());
    // Told now, since the trip may fail by this node's death.
    nodes::tell(gateway, Word::Unfinished { session, grid: far.url.clone() });
    // A stock grid keeps the presence row of an arrival that failed, takes the next for a login,
    // and then wants no PUT (`GatekeeperService.LoginAgent`). A flag prevents this.
    let needs_flag = failed_before && far.relation == Relation::Stranger;

    // A standalone has made its token already. That will do, unless a stored link had it made
    // for the departures listener.
    let token = identity::token_grid(circuit.text("service_session_id"));
    if door == Door::Foreign && token.is_some_and(|grid| !gateway.config.is_departures(&grid)) {
        if needs_flag {
            circuit.set_teleport_flags(VIA_HG_LOGIN | VIA_LOGIN);
        }
        return turned_away::explained(gateway, circuit, &far.url, far.foreign_agent(None, circuit)).await;
    }
    circuit.set_gatekeeper(&far.url);
    let home = gateway.grids.at(circuit.home())?;
    turned_away::explained(gateway, circuit, &far.url, home.home_agent(None, circuit)).await?;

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
fn changes(journey: &Journey, caller: &Caller, circuit: &CircuitData) -> Vec<Change> {
    let Journey { gateway, trip, admission, resident, .. } = journey;
    let (claims, session) = (&trip.plan.claims, trip.login.session);
    let way = if claims.berth.is_some() { "transit" } else { "direct" };
    let mut lookup = json!({ "region_id": claims.region, "way": way, "partner": claims.asker });
    if claims.direction == Direction::Departure {
        journey::name_simulator(&mut lookup, caller, circuit);
    }
    let mut entry = admitted(about(gateway, trip, circuit), admission);
    // Where a resident comes from is what we noted, and not what the caller claims.
    if let Some(grid) = resident.as_ref().and_then(|login| login.abroad_at.as_ref())
        && claims.direction == Direction::Homecoming
    {
        entry.from = url_text(grid);
    }
    let mut changes = vec![
        Change::Spend { trip: claims.trip, expires: claims.expires },
        Change::Record(Entry { detail: lookup, ..journey.entry(Kind::Lookup) }),
        Change::Record(entry),
    ];
    if claims.direction == Direction::Departure && resident.is_some() {
        changes.extend([Change::Home { session }, Change::Abroad { session, grid: claims.grid.clone() }]);
    }
    changes
}

pub(super) fn admitted(about: Entry, admission: &Admission) -> Entry {
    let waived = admission.would_refuse();
    Entry {
        kind: Kind::Admission,
        outcome: Some(Outcome::Open),
        rule: Some(waived.map_or(admission.rule(), |denial| denial.rule()).to_owned()),
        code: waived.map(|_| "would-refuse".into()),
        reason: waived.map(|denial| format!("Observe-only; otherwise refused: {}", denial.message())),
        detail: json!({ "level": admission.level() }),
        ..about
    }
}

fn about(gateway: &Gateway, trip: &OpenTrip, circuit: &CircuitData) -> Entry {
    let claims = &trip.plan.claims;
    let about = journey::describe(gateway, claims.direction, circuit, Some(&claims.grid));
    Entry { trip: Some(claims.trip), region: Some(trip.plan.target.region.name.clone()), ..about }
}

/// Each grid's arrivals in the minute since its first.
pub(super) struct Arrivals(Cache<GridUrl, (Instant, u32)>);

impl Arrivals {
    pub(super) fn new() -> Self {
        Self(super::cache(MAX_COUNTED_GRIDS))
    }

    fn check(&self, home: &GridUrl, admission: &Admission) -> Result<(), Refusal> {
        match admission.arrivals_per_minute() {
            Some(limit) if self.minute(home).1 >= limit => Err(Refusal::TooManyArrivals),
            _ => Ok(()),
        }
    }

    /// Only once the home has vouched, so that nobody can use up another grid's allowance.
    pub(super) fn count(&self, home: &GridUrl) {
        let (since, count) = self.minute(home);
        self.0.insert(home.clone(), (since, count.saturating_add(1)));
    }

    fn minute(&self, home: &GridUrl) -> (Instant, u32) {
        self.0
            .get(home)
            .filter(|(since, _)| since.elapsed() < Duration::from_secs(60))
            .unwrap_or((Instant::now(), 0))
    }
}

//! The trips that are under way.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use gridward_net::{Caller, udp::Sender};
use gridward_transit::Failure;
use gridward_trust::{audit::Direction, cookie::Rejection};
use gridward_wire::agent::{CircuitData, Login};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};
use uuid::Uuid;

use super::{Plan, driver::Event};
use crate::refusal::Refusal;

const MAX_TRIPS: usize = 20_000;
/// Events waiting for one trip. Past it datagrams are dropped, as a network would drop them.
const MAX_EVENTS: usize = 128;

/// How long a stopping gateway waits for a trip to board. One that has not can safely stay put.
const LAST_CALL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Table {
    index: Mutex<Index>,
    count: watch::Sender<usize>,
}

#[derive(Default)]
struct Index {
    by_id: HashMap<Uuid, Arc<Handle>>,
    /// Each login's latest trip.
    by_session: HashMap<Uuid, Arc<Handle>>,
    /// By transit slot and the viewer's address.
    by_viewer: HashMap<(u8, SocketAddr), Arc<Handle>>,
    closing: bool,
}

/// How the listeners reach a trip whose state is with its driver.
pub(crate) struct Handle {
    pub(crate) plan: Plan,
    pub(crate) login: Login,
    /// The simulator that asked for the agent.
    pub(super) source: Caller,
    pub(crate) caps_path: String,
    pub(super) viewer: OnceLock<Sender>,
    /// A cookie's path serves one `PUT`.
    pub(super) avatar_sent: AtomicBool,
    /// The answer to the agent's creation, once there is one.
    pub(crate) created: watch::Sender<Option<Result<(), Refusal>>>,
    pub(crate) events: mpsc::Sender<Event>,
}

pub(super) enum Claim {
    New(Arc<Handle>, mpsc::Receiver<Event>),
    /// OpenSimulator repeats an agent POST whose reply it missed.
    Repeat(Arc<Handle>),
}

impl Table {
    pub(crate) fn len(&self) -> usize {
        *self.count.borrow()
    }

    pub(crate) fn contains(&self, id: Uuid) -> bool {
        self.get(id).is_some()
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.index.lock().closing
    }

    /// Refuses new trips, and returns when those under way have ended.
    pub(crate) async fn drain(&self) {
        self.index.lock().closing = true;
        let mut count = self.count.subscribe();
        while timeout(LAST_CALL, count.wait_for(|count| *count == 0)).await.is_err() {
            for trip in self.index.lock().by_id.values() {
                let _ = trip.events.try_send(Event::Abort(Failure::Stopping));
            }
        }
    }

    pub(crate) fn get(&self, id: Uuid) -> Option<Arc<Handle>> {
        self.index.lock().by_id.get(&id).cloned()
    }

    pub(super) fn latest(&self, session: Uuid) -> Option<Arc<Handle>> {
        self.index.lock().by_session.get(&session).cloned()
    }

    /// Whether a newer trip of the same login, or from the same address, has `trip`'s transit port.
    /// Its viewer would take the older one's resent goodbye for that of the region in which it stands.
    pub(super) fn is_displaced(&self, trip: &Arc<Handle>) -> bool {
        let index = self.index.lock();
        let by_address = trip.circuit_key().and_then(|key| index.by_viewer.get(&key));
        let mut latest = index.by_session.get(&trip.login.session).into_iter().chain(by_address);
        latest.any(|latest| !Arc::ptr_eq(latest, trip) && latest.slot() == trip.slot())
    }

    /// Holds the plan's cookie for this circuit. Of two that race for it, one gets it.
    pub(super) fn claim(&self, plan: Plan, source: &Caller, circuit: &CircuitData) -> Result<Claim, Refusal> {
        let (id, login) = (plan.claims.trip, circuit.login());
        let mut index = self.index.lock();
        if let Some(trip) = index.by_id.get(&id) {
            return Claim::again(trip.clone(), circuit);
        }
        // A rescue is a further trip of a login that has one, and must still be let through.
        if index.closing && !index.by_session.contains_key(&login.session) {
            return Err(Refusal::ShuttingDown);
        }
        if index.by_id.len() >= MAX_TRIPS {
            return Err(Refusal::Busy);
        }
        let (events, receiver) = mpsc::channel(MAX_EVENTS);
        let trip = Arc::new(Handle {
            plan,
            login,
            source: source.clone(),
            caps_path: circuit.text("caps_path").to_owned(),
            viewer: OnceLock::new(),
            avatar_sent: AtomicBool::new(false),
            created: watch::Sender::new(None),
            events,
        });
        index.by_id.insert(id, trip.clone());
        self.count.send_replace(index.by_id.len());
        Ok(Claim::New(trip, receiver))
    }

    /// Makes `trip` the one that its viewer's knock finds.
    pub(super) fn expect_viewer(&self, trip: &Arc<Handle>) {
        self.index.lock().by_session.insert(trip.login.session, trip.clone());
    }

    /// The trip for a datagram. The first `knock` that proves a login binds its trip to `from`.
    pub(crate) fn route(&self, slot: u8, from: Sender, knock: Option<Login>) -> Option<Arc<Handle>> {
        let mut index = self.index.lock();
        let knocked =
            knock.and_then(|login| index.by_session.get(&login.session).filter(|trip| trip.login == login));
        if let Some(trip) =
            knocked.filter(|trip| trip.slot() == Some(slot) && trip.viewer.set(from).is_ok()).cloned()
        {
            index.by_viewer.insert((slot, from.address), trip);
        }
        index.by_viewer.get(&(slot, from.address)).cloned()
    }

    /// Clears only what is still this trip's: a newer one may have its session or its address.
    pub(super) fn remove(&self, trip: &Arc<Handle>) {
        let mut index = self.index.lock();
        let is_this = |other: &Arc<Handle>| Arc::ptr_eq(other, trip);
        index.by_id.remove(&trip.plan.claims.trip);
        if index.by_session.get(&trip.login.session).is_some_and(is_this) {
            index.by_session.remove(&trip.login.session);
        }
        if let Some(key) = trip.circuit_key()
            && index.by_viewer.get(&key).is_some_and(is_this)
        {
            index.by_viewer.remove(&key);
        }
        self.count.send_replace(index.by_id.len());
    }
}

impl Claim {
    /// A second call for a trip that is in the table.
    pub(super) fn again(trip: Arc<Handle>, circuit: &CircuitData) -> Result<Self, Refusal> {
        match trip.login == circuit.login() && trip.caps_path == circuit.text("caps_path") {
            true => Ok(Self::Repeat(trip)),
            false => Err(Rejection::Replayed.into()),
        }
    }
}

impl Handle {
    pub(crate) async fn answer(&self) -> Result<(), Refusal> {
        let answer =
            self.created.subscribe().wait_for(Option::is_some).await.ok().and_then(|answer| answer.clone());
        answer.unwrap_or(Err(Refusal::NoTrip))
    }

    /// Takes the one turn to send the avatar's data.
    pub(crate) async fn claim_upload(&self) -> Result<(), Refusal> {
        self.answer().await?;
        if self.avatar_sent.swap(true, Ordering::AcqRel) { Err(Rejection::Replayed.into()) } else { Ok(()) }
    }

    /// Whether `caller` may make the source simulator's later calls. The viewer knows the cookie too.
    pub(crate) fn check_source(&self, caller: &Caller) -> Result<(), Refusal> {
        let is_same = caller.address == self.source.address && !caller.is_borrowed;
        if self.plan.claims.direction == Direction::Departure && !caller.own && !is_same {
            return Err(Refusal::NotOurSimulator);
        }
        Ok(self.plan.claims.check_caller(caller.partner.as_ref())?)
    }

    fn circuit_key(&self) -> Option<(u8, SocketAddr)> {
        Some((self.slot()?, self.viewer.get()?.address))
    }

    pub(crate) fn slot(&self) -> Option<u8> {
        self.plan.claims.berth.map(|berth| berth.slot)
    }
}

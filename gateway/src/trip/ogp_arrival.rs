//! A trip into one of our regions whose source speaks OGP. The gateway makes a source simulator's
//! calls for it, against its own routes, on the direct way.

use std::sync::{Arc, atomic::Ordering};

use gridward_net::{
    Caller,
    client::{Call, CallError},
};
use gridward_store::Change;
use gridward_transit::{Failure, Hop};
use gridward_trust::{
    audit::{Direction, Entry, Kind},
    cookie::Attempt,
    vetting::{Class, Finding},
};
use gridward_wire::{
    GridUrl,
    agent::AccessQuery,
    avatar::{AvatarData, MAX_BYTES},
    gzip,
    http::routes::AgentRoute,
    json,
    llsd::Llsd,
    ogp::{self, Cargo, Entities, Introduction},
};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use uuid::Uuid;

use super::{
    Now, Travel, access, agents,
    driver::Event,
    offer,
    offer::{Offer, RegionRequest},
    ogp_move,
    payload::PackedAvatar,
    record,
    record::Trip,
    table::Handle,
    work,
};
use crate::{
    directory,
    grids::Target,
    refusal::{Fault, Refusal},
};

/// The largest list of entities is about 1 MB as JSON.
const MAX_ENTITIES_BYTES: usize = 2 << 20;

/// A trip whose agent exists.
pub(crate) struct OgpArrival {
    trip: Trip,
    handle: Arc<Handle>,
    /// Where the viewer is to connect.
    pub(crate) hop: Hop,
    is_visitor: bool,
    /// Whether the simulator has the calls of `docs/ogp.md` that stock lacks.
    extended: bool,
}

impl OgpArrival {
    /// `QUERYACCESS`, and the agent's creation.
    pub(crate) async fn open(
        travel: &Arc<Travel>,
        caller: &Caller,
        region: Uuid,
        who: &Introduction,
        now: Now,
    ) -> Result<Self, Refusal> {
        let (avatar, home, mut circuit) = (who.credentials.login.avatar, &who.home, who.to_circuit()?);
        let request = RegionRequest::direct(Some(avatar), Some(home.clone()));
        let target = travel.grids.own_region(region).await?;
        let hop = target.hop(&circuit).await?;
        let Offer { claims, region, .. } = offer::make(travel, request, &target, now.date);
        let direction = claims.direction;
        circuit.set_destination(&region);
        circuit.set_gatekeeper(&travel.config.public_url);

        let asked = async {
            let attempt = Attempt { avatar, home: Some(home), region: region.id };
            let answer =
                access::query(travel, caller, claims, attempt, &AccessQuery::new(home, who.position), now)
                    .await?;
            let extended =
                json::object(&answer).is_ok_and(|answer| answer.get("ogp") == Some(&Value::Bool(true)));
            if extended || who.single_avatar { Ok(extended) } else { Err(Fault::OneAvatarOnly.into()) }
        };
        let about = record::describe(&travel.config.public_url, direction, &circuit, None);
        let about = Entry { region: Some(region.name.clone()), ..about };
        let trip = Trip { id: region.id, session: circuit.login().session, about };
        let extended = asked
            .await
            .inspect_err(|refusal| travel.journal.refused(caller, refusal, trip.entry(Kind::Refusal)))?;

        let is_visitor = direction == Direction::Arrival;
        if is_visitor {
            // Only its home can vouch for a visitor, and does so by calling our `/foreignagent/`.
            travel.grids.at(home)?.home_agent(None, &circuit).await?;
        } else {
            // Besides our own simulators, the agent domain and the viewer may move a resident at home.
            let session = circuit.login().session;
            let own = travel.ogp_moves.lead_to(session, None) || speaks_for(travel, caller, session).await?;
            agents::begin(
                travel,
                &Caller { own, ..caller.clone() },
                AgentRoute::Home,
                direction,
                circuit,
                now,
            )
            .await?;
        }
        let handle = travel.trips.get(trip.id).filter(|handle| handle.login == who.credentials.login);
        let handle = handle.ok_or(Refusal::NoTrip)?;
        handle.answer().await?;
        Ok(Self { trip: trip.brief(), handle, hop, is_visitor, extended })
    }

    pub(crate) fn id(&self) -> Uuid {
        self.trip.id
    }

    pub(crate) fn target(&self) -> &Target {
        &self.handle.plan.target
    }

    pub(crate) fn can_derez(&self) -> bool {
        self.extended
    }

    /// Gives the trip its avatar data, and returns what waits for the region to take it.
    ///
    /// `findings` are those about the entities. A refusal ends the trip.
    pub(crate) async fn hand_over(
        &self,
        travel: &Arc<Travel>,
        cargo: Cargo,
        position: [f32; 3],
        findings: Vec<Finding>,
    ) -> Result<impl Future<Output = Result<(), Refusal>> + use<>, Refusal> {
        self.handle.claim_upload().await?;
        let packed_avatar = match self.pack(travel, cargo, position).await {
            Ok(packed_avatar) => packed_avatar,
            Err(refusal) => {
                travel.note(refusal.to_entry(self.trip.entry(Kind::Refusal)));
                let _ = self.handle.events.send(Event::Abort(Failure::AvatarRefused)).await;
                return Err(refusal);
            }
        };
        let (answer, answered) = oneshot::channel();
        self.handle
            .events
            .send(Event::Avatar(Box::new((packed_avatar, answer))))
            .await
            .or(Err(Refusal::NoTrip))?;

        let (travel, entry) = (travel.clone(), self.trip.entry(Kind::Vetting));
        let not_taken = Refusal::Target(format!("{} did not take the avatar.", self.target().region.name));
        Ok(async move {
            let taken = answered.await.unwrap_or(Ok(false));
            // After the record of the avatar's own vetting, whose verdict would otherwise be the trip's.
            if !findings.is_empty() {
                let verdict = findings
                    .iter()
                    .any(|finding| finding.class == Class::Suspicious)
                    .then(|| "suspicious".to_owned());
                let detail = json!({ "verdict": verdict, "findings": findings });
                travel.note(Entry { verdict, detail, ..entry });
            }
            if taken? { Ok(()) } else { Err(not_taken) }
        })
    }

    /// A grid that sent a resident home holds the derez capability, and must not fetch them back.
    pub(crate) async fn check_taker(
        &self,
        travel: &Travel,
        caller: &Caller,
        to: &GridUrl,
    ) -> Result<(), Refusal> {
        let session = self.handle.login.session;
        let is_agent_domain = travel.config.is_us(to) && travel.ogp_moves.is_moving(session);
        let allowed = self.is_visitor || is_agent_domain || speaks_for(travel, caller, session).await?;
        if allowed { Ok(()) } else { Err(Refusal::NotAbroad) }
    }

    /// The agent's things as the region has them now, set to stand at `position`.
    pub(crate) async fn fetch(&self, [x, y, z]: [f32; 3]) -> Result<Cargo, Refusal> {
        if !self.extended {
            return Err(Fault::CannotDerez.into());
        }
        if !self.handle.avatar_sent.load(Ordering::Acquire) {
            return Err(Fault::NotPlaced.into());
        }
        let entities = self.ask(self.call(Method::GET, "entities", "").limit(MAX_ENTITIES_BYTES)).await?;
        let entities = Llsd::parse_json(&entities).and_then(|map| Entities::read(&map));
        let entities = entities.map_err(|cause| self.target().failed(cause))?;
        let mut agent_data = None;
        if entities.has_avatar() {
            let call = self.call(Method::GET, "data", &format!("&position={x},{y},{z}")).limit(MAX_BYTES);
            let data = self.ask(call).await?;
            agent_data = Some(work(move || gzip::deflate(&data)).await?.into());
        }
        Ok(Cargo { agent: self.handle.login.avatar, entities, agent_data })
    }

    /// Closes the agent, whose things someone at `to` has taken, without ending its login.
    pub(crate) async fn let_go(&self, travel: &Travel, to: &GridUrl) {
        let closed = self.ask(self.call(Method::DELETE, "derez", "")).await;
        let step = if closed.is_ok() { "derezzed" } else { "derezzed-but-not-closed" };
        let mut changes = vec![Change::Record(self.trip.step(step, Some(to.to_string())))];
        // A visitor who has gone to another of our regions is listed there already.
        let (session, region) = (self.handle.login.session, &self.target().region.name);
        let stay = travel.store.stay_of(session).await.ok().flatten();
        if self.is_visitor && stay.is_some_and(|stay| stay.region.as_ref() == Some(region)) {
            changes.push(Change::Leave { session });
        }
        travel.record_anyway(self.trip.avatar(), changes).await;
    }

    /// Checks here what a stock region's trip would refuse only after the viewer has been answered.
    async fn pack(&self, travel: &Travel, cargo: Cargo, position: [f32; 3]) -> Result<PackedAvatar, Refusal> {
        let login = self.handle.login;
        ogp_move::read_own(login, &cargo).await?;
        if self.extended {
            let entities = Llsd::map(cargo.entities.members()).to_json();
            self.ask(self.call(Method::PUT, "entities", "").body("application/json", entities)).await?;
        } else if !cargo.entities.is_single_avatar() {
            return Err(Fault::OneAvatarOnly.into());
        }
        Ok(match cargo.agent_data {
            Some(packed) => PackedAvatar { bytes: bytes::Bytes::from_owner(packed), gzipped: true },
            None => {
                let look = self.saved_look(travel).await?;
                let bare = AvatarData::at_login(login.avatar, login.session, self.id(), &look, position);
                PackedAvatar { bytes: bare.to_json().into(), gzipped: false }
            }
        })
    }

    /// A stock region saves whatever look it was given over the resident's own, as soon as the viewer
    /// sends its bakes (`AvatarFactoryModule.SetAppearance`). Only Robust can be asked for that one.
    async fn saved_look(&self, travel: &Travel) -> Result<Value, Refusal> {
        if self.is_visitor || self.extended {
            return Ok(Value::Null);
        }
        let robust = travel.grids.robust().ok_or(Fault::NoSavedLook)?;
        let fields = [("METHOD", "getavatar"), ("UserID", &self.handle.login.avatar.to_string())];
        Ok(ogp::saved_appearance(&robust.call("avatar", &fields).await?))
    }

    fn call(&self, method: Method, what: &str, query: &str) -> Call {
        let (login, region) = (self.handle.login, &self.target().region);
        let below = format!("agent/{}/{}/{what}?auth={}{query}", login.avatar, region.id, login.session);
        Call::new(method, region.url(&below))
    }

    async fn ask(&self, call: Call) -> Result<bytes::Bytes, Refusal> {
        self.target().grid.client.fetch(call).await.map_err(|error| match error {
            // The agent has left by another way, or logged out.
            CallError::Status(StatusCode::NOT_FOUND) => Fault::NoCapability.into(),
            error => self.target().failed(error),
        })
    }
}

/// Whether `caller` is one of our own hosts, or this resident's viewer.
async fn speaks_for(travel: &Travel, caller: &Caller, session: Uuid) -> Result<bool, Refusal> {
    Ok(caller.own || directory::is_viewer(&travel.grids, caller, &travel.config.public_url, session).await?)
}

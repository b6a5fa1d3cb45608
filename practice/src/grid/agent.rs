//! One avatar's stay in one region, from its creation to its close (`ScenePresence`).

use std::{collections::HashMap, sync::Arc, time::Duration};

use gridward_wire::{llsd::Llsd, lludp::Message, xmlrpc::Struct};
use tokio::{sync::watch, time::timeout};
use uuid::Uuid;

use super::{
    Kind, Shared,
    circuit::{Circuit, VIA_HG_LOGIN, VIA_LOGIN, parse_vector},
    home::HOME_POSITION,
    simulator::Scene,
    site::Site,
    teleport::Landmark,
};
use crate::{
    link::Link,
    outfit::{DEFAULT_APPEARANCE, Outfit},
    packets::Extra,
    web::Payload,
};

/// How long a silent viewer is kept.
const VIEWER_TIMEOUT: Duration = Duration::from_secs(60);
/// How long CompleteAgentMovement waits for the PUT.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const DELETE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Agent {
    pub(super) circuit: Circuit,
    pub(super) site: Site,
    /// Names this stay's capabilities.
    pub(super) key: Uuid,
    pub(super) state: watch::Sender<State>,
}

pub(super) struct State {
    pub(super) link: Option<Arc<Link>>,
    pub(super) outfit: Outfit,
    /// Set by the PUT: where to send the release, or nothing.
    pub(super) update: Option<String>,
    /// What the agent controls, as it was given. Only an agent placed by OGP has any.
    pub(super) entities: Option<bytes::Bytes>,
    pub(super) completing_movement: bool,
    pub(super) handshake_answered: bool,
    pub(super) seeded: bool,
    pub(super) root: bool,
    pub(super) leaving: bool,
    pub(super) cancelled: bool,
    pub(super) released: bool,
    pub(super) closed: bool,
    pub(super) events: Vec<Llsd>,
    pub(super) last_event_id: i32,
    pub(super) landmarks: HashMap<Uuid, Landmark>,
}

impl Agent {
    pub(super) fn new(circuit: Circuit, site: Site) -> Self {
        let appearance = circuit.get("packed_appearance").unwrap_or(&DEFAULT_APPEARANCE).clone();
        let state = State {
            link: None,
            outfit: Outfit { appearance, objects: Vec::new() },
            update: None,
            entities: None,
            completing_movement: false,
            handshake_answered: false,
            seeded: false,
            root: false,
            leaving: false,
            cancelled: false,
            released: false,
            closed: false,
            events: Vec::new(),
            last_event_id: 0,
            landmarks: HashMap::new(),
        };
        Self { circuit, site, key: Uuid::new_v4(), state: watch::Sender::new(state) }
    }

    /// Whether `reached` came true while the agent was open.
    pub(super) async fn until(&self, reached: impl Fn(&State) -> bool) -> bool {
        let mut state = self.state.subscribe();
        state.wait_for(|state| state.closed || reached(state)).await.is_ok_and(|state| !state.closed)
    }

    pub(super) async fn within(&self, limit: Duration, reached: impl Fn(&State) -> bool) -> bool {
        timeout(limit, self.until(reached)).await.unwrap_or(false)
    }

    /// A login that waits for no PUT and is dressed from inventory (`IsRealLogin`).
    pub(super) fn is_real_login(&self) -> bool {
        self.circuit.flags & (VIA_LOGIN | VIA_HG_LOGIN) == VIA_LOGIN
    }

    pub(super) fn send(&self, message: Message) {
        if let Some(link) = &self.state.borrow().link {
            link.send(message);
        }
    }

    pub(super) fn tell(&self, extra: &Extra) {
        self.send(extra.write(self.circuit.avatar, self.circuit.session));
    }

    pub(super) fn kick(&self, reason: &str) {
        let Circuit { avatar, session, .. } = self.circuit;
        self.send(Message::KickUser { avatar, session, reason: reason.to_owned() });
        self.close();
    }

    pub(super) fn close(&self) {
        self.state.send_modify(|state| state.closed = true);
    }

    fn handshake(&self) -> Message {
        Message::RegionHandshake { name: self.site.region.name.clone(), region: self.site.region.id }
    }
}

impl Shared {
    /// Runs for as long as the agent is open, then clears up.
    pub(super) async fn host(self: Arc<Self>, scene: Arc<Scene>, agent: Arc<Agent>) {
        let stay = async {
            agent.within(self.wait(VIEWER_TIMEOUT), |state| state.link.is_some()).await;
            // Only OGP makes an agent root without a viewer, and a client may then have none.
            agent.until(|state| state.link.is_some() || !state.root).await;
            let link = agent.state.borrow().link.clone()?;
            let arrival = async {
                self.arrive(&agent, &link).await;
                std::future::pending().await
            };
            tokio::select! {
                () = link.fall_silent(self.wait(VIEWER_TIMEOUT)) => Some(()),
                () = arrival => Some(()),
            }
        };
        tokio::select! {
            _ = stay => agent.close(),
            _ = agent.until(|_| false) => {}
        }
        let Circuit { avatar, session, .. } = agent.circuit;
        if agent.state.borrow().root {
            self.books.lock().sign_out(avatar, session, scene.site.region.id);
            if self.kind == Kind::Standalone && self.is_own(agent.circuit.home()) {
                self.end_trip(avatar, session);
            } else {
                let params = Struct::default().with("userID", avatar).with("sessionID", session);
                self.call(agent.circuit.home(), "logout_agent", params).await;
            }
        }
        scene.dismiss(&agent).await;
    }

    /// `CompleteMovement`.
    async fn arrive(&self, agent: &Agent, link: &Arc<Link>) -> Option<()> {
        let Circuit { avatar, session, .. } = agent.circuit;
        // A login from another grid's login service is none, and waits for a PUT that nobody sends.
        let is_login = agent.is_real_login();
        if is_login {
            link.send(agent.handshake());
        }
        agent.until(|state| state.completing_movement).await.then_some(())?;
        if !is_login {
            agent.within(self.wait(UPDATE_TIMEOUT), |state| state.update.is_some()).await.then_some(())?;
            link.send(agent.handshake());
        }
        let saved = {
            let mut books = self.books.lock();
            books.grid_user(avatar).last_region = agent.site.region.id;
            books.presences.entry(session).and_modify(|presence| presence.region = agent.site.region.id);
            books.accounts.get(&avatar).filter(|_| is_login).map(|account| account.outfit.clone())
        };
        let complete = Message::AgentMovementComplete {
            avatar,
            session,
            position: parse_vector(agent.circuit.text("start_pos")).unwrap_or(HOME_POSITION),
            handle: agent.site.region.handle(),
            timestamp: std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32,
            version: "Practice grid".to_owned(),
        };
        let mut heard = None;
        agent.state.send_modify(|state| {
            if let Some(saved) = saved {
                state.outfit = saved;
            }
            state.root = true;
            heard = Some(link.send(complete));
        });

        // Stock waits a few frames here; the acknowledgement stands in for them.
        heard?.await.ok()?;
        agent.until(|state| state.seeded && state.handshake_answered).await.then_some(())?;
        let callback = agent.state.borrow().update.clone().filter(|url| !url.is_empty())?;
        self.client
            .agent_call("DELETE", &callback, Payload::None, self.wait(DELETE_TIMEOUT))
            .await
            .ok()
            .map(drop)
    }
}

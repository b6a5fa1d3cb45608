//! What a region does for viewers: datagrams (`LLUDPServer`) and capabilities (`BunchOfCaps`).

use std::{net::SocketAddr, sync::Arc, time::Duration};

use gridward_wire::{
    llsd::{self, Llsd},
    lludp::{Message, Packet},
    xmlrpc::Struct,
};
use http::StatusCode;
use uuid::Uuid;

use super::{
    Shared,
    agent::Agent,
    circuit::{Circuit, VIA_HG_LOGIN},
    simulator::Scene,
    teleport::{Landmark, Wish},
};
use crate::{
    link::Link,
    packets::Extra,
    traveller::LANDMARK_CAPABILITY,
    web::{self, Reply, Request},
};

/// An idle poll is answered 502 after this long.
const POLL_TIMEOUT: Duration = Duration::from_secs(58);

impl Shared {
    pub(super) fn handle_packet(self: &Arc<Self>, scene: &Arc<Scene>, packet: Packet, peer: SocketAddr) {
        if let Message::UseCircuitCode(login) = &packet.message
            && let Some(agent) = scene.agent(login.avatar)
            && (agent.circuit.session, agent.circuit.code) == (login.session, login.code)
            && agent.state.borrow().link.is_none()
        {
            let link = Link::new(&scene.port, peer, scene.last_sequence.clone());
            agent.state.send_modify(|state| state.link = Some(link));
            let earlier = scene.agents.lock().by_viewer.insert(peer, agent);
            // A new viewer may have got the port of one that never acknowledged its goodbye.
            if let Some(link) = earlier.and_then(|earlier| earlier.state.borrow().link.clone()) {
                link.abandon();
            }
        }
        let Some(agent) = scene.agents.lock().by_viewer.get(&peer).cloned() else { return };
        let (link, closed) = {
            let state = agent.state.borrow();
            (state.link.clone(), state.closed)
        };
        // A closed agent hears only acknowledgements: the rest may be meant for the next one.
        if let Some(link) = link.filter(|_| !closed || !packet.reliable) {
            link.receive(packet, |message| self.handle_message(&agent, &message));
        }
    }

    fn handle_message(self: &Arc<Self>, agent: &Arc<Agent>, message: &Message) {
        let Circuit { avatar, session, .. } = agent.circuit;
        let teleport = |wish| self.simulator_scope.spawn(self.clone().teleport(agent.clone(), wish));
        match (message, Extra::read(message)) {
            (Message::CompleteAgentMovement(_), _) => {
                agent.state.send_modify(|state| state.completing_movement = true)
            }
            (Message::TeleportCancel { .. }, _) => agent.state.send_modify(|state| state.cancelled = true),
            (Message::LogoutRequest { .. }, _) => {
                agent.send(Message::LogoutReply { avatar, session });
                agent.close();
            }
            (_, Some(Extra::RegionHandshakeReply)) => {
                agent.state.send_modify(|state| state.handshake_answered = true)
            }
            (_, Some(Extra::MapNameRequest(text))) => {
                let (grid, agent) = (self.clone(), agent.clone());
                self.simulator_scope
                    .spawn(async move { agent.tell(&Extra::MapBlockReply(grid.search(&text).await, text)) });
            }
            (_, Some(Extra::TeleportLocationRequest { handle, position })) => {
                teleport(Wish::Location(handle, position))
            }
            (_, Some(Extra::TeleportLandmarkRequest(id))) if id.is_nil() => teleport(Wish::Home),
            (_, Some(Extra::TeleportLandmarkRequest(id))) => {
                if let Some(landmark) = agent.state.borrow().landmarks.get(&id) {
                    teleport(Wish::Landmark(landmark.clone()));
                }
            }
            _ => {}
        }
    }

    pub(super) async fn capability(&self, kind: &str, name: &str, request: &Request) -> Option<Reply> {
        let agent =
            self.scenes.iter().find_map(|scene| scene.agents.lock().by_capability.get(name).cloned())?;
        let Ok(body) = Llsd::parse(&request.body) else { return Some(web::status(StatusCode::BAD_REQUEST)) };
        match kind {
            _ if agent.state.borrow().closed => None,
            "CAPS" => Some(self.seed(&agent, &body, request).await),
            "CE" => self.poll(&agent).await,
            LANDMARK_CAPABILITY => {
                let (id, landmark) = (Uuid::new_v4(), Landmark::read(&body)?);
                agent.state.send_modify(|state| drop(state.landmarks.insert(id, landmark)));
                Some(web::ok(llsd::CONTENT_TYPE, Llsd::Uuid(id).to_xml()))
            }
            _ => None,
        }
    }

    async fn seed(&self, agent: &Agent, wanted: &Llsd, request: &Request) -> Reply {
        if agent.circuit.flags & VIA_HG_LOGIN != 0 {
            let params =
                Struct::default().with("sessionID", agent.circuit.session).with("token", request.caller());
            if !self
                .call(agent.circuit.home(), "verify_client", params)
                .await
                .is_some_and(|reply| reply.is_true("result"))
            {
                self.books.lock().presences.remove(&agent.circuit.session);
                agent.close();
                return web::status(StatusCode::FORBIDDEN);
            }
        }
        agent.state.send_modify(|state| state.seeded = true);
        let is_wanted =
            |name| matches!(wanted, Llsd::Array(names) if names.iter().any(|each| each.text() == Some(name)));
        let granted = [("EventQueueGet", "CE"), (LANDMARK_CAPABILITY, LANDMARK_CAPABILITY)]
            .into_iter()
            .filter(|(name, _)| is_wanted(name))
            .map(|(name, kind)| {
                (name, Llsd::String(format!("{}{kind}/{}", agent.site.server_uri, agent.key)))
            });
        web::ok(llsd::CONTENT_TYPE, Llsd::map(granted).to_xml())
    }

    /// As in stock, events are handed out once, whatever the poll acknowledges.
    async fn poll(&self, agent: &Agent) -> Option<Reply> {
        if !agent.within(POLL_TIMEOUT, |state| !state.events.is_empty()).await {
            return (!agent.state.borrow().closed).then(|| web::status(StatusCode::BAD_GATEWAY));
        }
        let mut batch = Llsd::Undef;
        agent.state.send_modify(|state| {
            state.last_event_id += 1;
            let events = Llsd::Array(std::mem::take(&mut state.events));
            batch = Llsd::map([("events", events), ("id", Llsd::Integer(state.last_event_id))]);
        });
        Some(web::ok(llsd::CONTENT_TYPE, batch.to_xml()))
    }
}

//! The simulator's side of the agent calls (`AgentSimpleHandler`, `Scene`).

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, atomic::AtomicU32},
    time::Duration,
};

use gridward_wire::{lludp::Message, xmlrpc::Struct};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    Fault, Shared,
    agent::Agent,
    circuit::{self, Circuit, NEWEST_VERSION, OLDEST_VERSION, Outcome, VIA_HG_LOGIN},
    routes::agent_post,
    site::Site,
};
use crate::{
    outfit::Object,
    udp::Port,
    web::{self, JSON, Reply, Request},
};

/// How long a PUT waits for the viewer's circuit, and then for the agent to become root.
const CIRCUIT_TIMEOUT: Duration = Duration::from_secs(30);
const ROOT_TIMEOUT: Duration = Duration::from_secs(25);

/// A running region.
pub(super) struct Scene {
    pub(super) site: Site,
    pub(super) port: Arc<Port>,
    pub(super) fault: Mutex<Option<Fault>>,
    pub(super) agents: Mutex<Agents>,
    /// One count for all circuits, so that a viewer that kept an old one sees no false duplicates.
    pub(super) last_sequence: Arc<AtomicU32>,
}

#[derive(Default)]
pub(super) struct Agents {
    pub(super) by_avatar: HashMap<Uuid, Arc<Agent>>,
    pub(super) by_viewer: HashMap<SocketAddr, Arc<Agent>>,
    /// By seed path, and by the key in the other capabilities.
    pub(super) by_capability: HashMap<String, Arc<Agent>>,
}

impl Scene {
    pub(super) fn new(site: Site, port: Arc<Port>) -> Self {
        Self { site, port, fault: Mutex::default(), agents: Mutex::default(), last_sequence: Arc::default() }
    }

    pub(super) fn agent(&self, avatar: Uuid) -> Option<Arc<Agent>> {
        self.agents.lock().by_avatar.get(&avatar).filter(|agent| !agent.state.borrow().closed).cloned()
    }

    pub(super) fn check_access(&self) -> Outcome {
        match &*self.fault.lock() {
            Some(Fault::RefuseAccess(reason)) => Err(reason.clone()),
            _ => Ok(()),
        }
    }

    /// Ends a closed agent's circuit, unless a newer agent of that avatar has taken it over.
    pub(super) async fn dismiss(&self, agent: &Arc<Agent>) {
        let link = agent.state.borrow().link.clone();
        let farewell = {
            let agents = self.agents.lock();
            let is_latest =
                agents.by_avatar.get(&agent.circuit.avatar).is_some_and(|known| Arc::ptr_eq(known, agent));
            link.as_ref().filter(|_| is_latest).map(|link| link.send(Message::DisableSimulator))
        };
        if let Some(acknowledged) = farewell {
            let _ = acknowledged.await;
        }
        let mut agents = self.agents.lock();
        forget(&mut agents.by_avatar, agent.circuit.avatar, agent);
        for name in capability_names(agent) {
            forget(&mut agents.by_capability, name, agent);
        }
        if let Some(link) = link {
            link.abandon();
            forget(&mut agents.by_viewer, link.peer, agent);
        }
    }
}

impl Shared {
    pub(super) async fn simulator(self: &Arc<Self>, request: &Request) -> Option<Reply> {
        let agent =
            |avatar: &str, region: &str| self.scene(region.parse().ok()?)?.agent(avatar.parse().ok()?);
        let json = || serde_json::from_slice::<Value>(&request.body).ok();
        let bad_request = || web::status(StatusCode::BAD_REQUEST);
        Some(match (request.method.as_str(), request.segments().as_slice()) {
            ("QUERYACCESS", ["agent", _, region]) => match json() {
                Some(query) => web::ok(JSON, self.answer_query(region, &query).to_string()),
                None => bad_request(),
            },
            ("POST", ["agent", _]) => agent_post(request, |circuit| self.create_agent(circuit)).await,
            ("PUT", ["agent", _]) => match json() {
                Some(data) => {
                    web::ok(JSON, if self.update_agent(data).await.is_some() { "True" } else { "False" })
                }
                None => bad_request(),
            },
            (_, ["agent", avatar, region, what @ ("entities" | "data" | "derez")]) if self.with_ogp => {
                return self.ogp_call(&*agent(avatar, region)?, what, request);
            }
            ("DELETE", ["agent", avatar, region, action @ ..]) => {
                match (agent(avatar, region), action) {
                    (Some(agent), ["release"]) => agent.state.send_modify(|state| state.released = true),
                    (Some(agent), _)
                        if request.uri.query() == Some(&format!("auth={}", agent.circuit.session)) =>
                    {
                        agent.close();
                    }
                    _ => {}
                }
                web::ok(JSON, format!("OpenSim agent {avatar}"))
            }
            ("POST", [kind, name]) => return self.capability(kind, name, request).await,
            _ => return None,
        })
    }

    pub(super) fn root_agent(&self, avatar: Uuid) -> Option<Arc<Agent>> {
        self.scenes.iter().filter_map(|scene| scene.agent(avatar)).find(|agent| agent.state.borrow().root)
    }

    fn answer_query(&self, region: &str, query: &Value) -> Value {
        let offered = |name, absent| query.get(name).and_then(Value::as_f64).unwrap_or(absent);
        let inbound = offered("simulation_service_supported_max", 0.0).min(NEWEST_VERSION);
        let outbound = offered("simulation_service_accepted_max", 0.0).min(NEWEST_VERSION);
        let oldest = offered("simulation_service_supported_min", 0.0).max(OLDEST_VERSION);
        let outcome = match region.parse().ok().and_then(|id| self.scene(id)) {
            _ if inbound < oldest || outbound < OLDEST_VERSION => Err("No version overlap.".to_owned()),
            Some(scene) => scene.check_access(),
            None => Err("Communications failure".to_owned()),
        };
        // The two directions are named as the caller sees them.
        let mut answer = json!({
            "success": outcome.is_ok(),
            "reason": outcome.err().unwrap_or_default(),
            "version": "SIMULATION/0",
            "negotiated_inbound_version": outbound,
            "negotiated_outbound_version": inbound,
            "features": [],
        });
        if let (Some(answer), true) = (answer.as_object_mut(), self.with_ogp) {
            answer.insert("ogp".into(), true.into());
        }
        answer
    }

    /// `NewUserConnection`.
    pub(super) async fn create_agent(self: &Arc<Self>, circuit: Circuit) -> Outcome {
        let Circuit { avatar, session, .. } = circuit;
        let scene = self.scene(circuit.destination.id);
        let scene = scene.ok_or_else(|| format!("Did not find region {}", circuit.destination.name))?;
        if self.rezzed_agent(&circuit).is_some_and(|agent| agent.site.region.id == scene.site.region.id) {
            return Err("You are in this region already.".into());
        }
        let is_new_visitor = {
            let mut books = self.books.lock();
            books.presences.get(&session).filter(|presence| presence.avatar == avatar).ok_or_else(|| {
                let (name, region) = (circuit.name(), &scene.site.region.name);
                format!(
                    "Failed to verify user presence in the grid for {name}, access denied to region {region}."
                )
            })?;
            !books.accounts.contains_key(&avatar) && books.known_visitors.insert(avatar)
        };
        if is_new_visitor {
            self.call(circuit.home(), "get_server_urls", Struct::default().with("userID", avatar)).await;
        }

        let agent = Arc::new(Agent::new(circuit, scene.site.clone()));
        let mut agents = scene.agents.lock();
        agents.by_capability.extend(capability_names(&agent).map(|name| (name, agent.clone())));
        if let Some(earlier) = agents.by_avatar.insert(avatar, agent.clone()) {
            earlier.close();
            // A viewer that is back before the old stay was closed still has its circuit.
            if let Some(link) = &earlier.state.borrow().link {
                link.abandon();
            }
        }
        self.simulator_scope.spawn(self.clone().host(scene.clone(), agent));
        if *scene.fault.lock() == Some(Fault::DieAfterCreate) {
            self.simulator_scope.stop();
        }
        Ok(())
    }

    /// `IncomingUpdateChildAgent`. It goes by the body's avatar and region, not the path's.
    pub(super) async fn update_agent(self: &Arc<Self>, mut data: Value) -> Option<()> {
        let scene = self.scene(circuit::id(&data, "destination_uuid")?)?;
        let fault = scene.fault.lock().clone();
        match fault {
            Some(Fault::FailPut) => return None,
            Some(Fault::HangPut) => std::future::pending().await,
            _ if data.get("message_type")? == "AgentPosition" => return Some(()),
            _ => {}
        }
        let agent = scene.agent(circuit::id(&data, "agent_uuid")?)?;
        if agent.state.borrow().entities.is_some() {
            let is_awaited =
                !agent.state.borrow().root && circuit::id(&data, "session_uuid")? == agent.circuit.session;
            return is_awaited.then(|| self.rez(&agent, data));
        }
        // What counts as a login becomes root sooner than stock's next look, 250 ms on.
        let has_come =
            |state: &super::agent::State| state.link.is_some() && (state.root || !agent.is_real_login());
        agent.within(self.wait(CIRCUIT_TIMEOUT), has_come).await.then_some(())?;
        (!agent.state.borrow().root && circuit::id(&data, "session_uuid")? == agent.circuit.session)
            .then_some(())?;

        let objects = self.receive_objects(&agent, &data);
        let appearance = data.get_mut("packed_appearance").map(Value::take);
        let callback = data.get("cb_uri").and_then(Value::as_str).unwrap_or("");
        let has_origin = circuit::id(&data, "region_id").is_some_and(|origin| !origin.is_nil());
        agent.state.send_modify(|state| {
            state.outfit.objects = objects;
            if let Some(appearance) = appearance {
                state.outfit.appearance = appearance;
            }
            state.update = has_origin.then(|| callback.to_owned());
        });
        let waits = data.get("wait_for_root").is_some_and(|waits| waits == true);
        (!waits || agent.within(self.wait(ROOT_TIMEOUT), |state| state.root).await).then_some(())
    }

    /// Ownership is the only check. A visitor's scripts are fetched from home; with nowhere to fetch
    /// from, they wear nothing (`HGEntityTransferModule`).
    pub(super) fn receive_objects(self: &Arc<Self>, agent: &Agent, data: &Value) -> Vec<Object> {
        let entries = data.get("attach_objects").and_then(Value::as_array).into_iter().flatten();
        let objects: Vec<_> =
            entries.filter_map(Object::read).filter(|worn| worn.owner == agent.circuit.avatar).collect();
        if agent.circuit.flags & VIA_HG_LOGIN == 0
            || self.books.lock().accounts.contains_key(&agent.circuit.avatar)
        {
            return objects;
        }
        let Some(server) = agent.circuit.service("AssetServerURI").map(str::to_owned) else {
            return Vec::new();
        };
        let scripts: Vec<_> =
            objects.iter().flat_map(|worn| &worn.summary.scripts).map(|script| script.asset).collect();
        let grid = self.clone();
        self.simulator_scope.spawn(async move {
            for asset in scripts {
                grid.gather_asset(&server, asset).await;
            }
        });
        objects
    }
}

fn capability_names(agent: &Agent) -> [String; 2] {
    [format!("{}0000", agent.circuit.text("caps_path")), agent.key.to_string()]
}

fn forget<K: Eq + std::hash::Hash>(index: &mut HashMap<K, Arc<Agent>>, key: K, agent: &Arc<Agent>) {
    if index.get(&key).is_some_and(|known| Arc::ptr_eq(known, agent)) {
        index.remove(&key);
    }
}

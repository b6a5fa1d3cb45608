//! The source's side of a teleport (`HypergridLinker`, `EntityTransferModule`, `HGEntityTransferModule`).

use std::{net::SocketAddrV4, sync::Arc, time::Duration};

use gridward_wire::{Address, GridUrl, llsd::Llsd, xmlrpc::Struct};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    Kind, Region, Shared,
    agent::{Agent, DELETE_TIMEOUT},
    books::Hyperlink,
    builder::CELL,
    circuit::{self, Circuit, Outcome, SET_LAST_TO_TARGET, VIA_HOME, VIA_LANDMARK, VIA_LOCATION},
    home::HOME_POSITION,
    site::Site,
};
use crate::{
    outfit::DEFAULT_APPEARANCE,
    packets::{ACCESS_GENERAL, Extra, MapBlock},
    web::Payload,
};

const PUT_TIMEOUT: Duration = Duration::from_secs(200);
/// How long the source keeps the viewer's circuit when no release comes.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(15);
const SHORTEST_SEARCH: usize = 3;
const MAX_SEARCH_RESULTS: usize = 20;
const MAX_HYPERLINKS: usize = 32_767;
const LANDMARK_POSITION: [f32; 3] = [128.0, 128.0, 30.0];
const STANDING: &str = "2408fe9e-df1d-1d7d-f4ff-1384fa7b350f";
const SAME_POSITION: &str = "Can't teleport to a region on same map position. Try going to another region first, then retry from there";

/// Where a viewer asks to go.
pub(super) enum Wish {
    Location(u64, [f32; 3]),
    Landmark(Landmark),
    Home,
}

#[derive(Clone)]
pub(super) struct Landmark {
    gatekeeper: String,
    region: Uuid,
    handle: u64,
}

struct Route {
    /// `None` within this grid.
    gatekeeper: Option<String>,
    site: Site,
    position: [f32; 3],
    flags: u32,
}

impl Landmark {
    pub(super) fn read(landmark: &Llsd) -> Option<Self> {
        Some(Self {
            gatekeeper: landmark.get("gatekeeper").text()?.to_owned(),
            region: landmark.get("region_id").id()?,
            handle: landmark.get("region_handle").text()?.parse().ok()?,
        })
    }
}

impl Shared {
    /// A map search.
    pub(super) async fn search(&self, text: &str) -> Vec<MapBlock> {
        let local = |name: &str| {
            let regions = self.scenes.iter().map(|scene| &scene.site.region);
            let name = name.to_lowercase();
            let mut found: Vec<_> =
                regions.filter(|region| region.name.to_lowercase().contains(&name)).cloned().collect();
            found.sort_by_key(|region| region.name.to_lowercase() != name);
            found
        };
        let found = match text.parse::<Address>() {
            _ if text.len() < SHORTEST_SEARCH => Vec::new(),
            Ok(address) if address.grid == self.url => local(address.region.as_deref().unwrap_or("")),
            Ok(address) => Vec::from_iter(self.hyperlink(&address).await),
            Err(_) => local(text),
        };
        let block = |Region { name, cell: [x, y], .. }| MapBlock { x: x as u16, y: y as u16, name };
        found.into_iter().take(MAX_SEARCH_RESULTS).map(block).collect()
    }

    async fn hyperlink(&self, address: &Address) -> Option<Region> {
        let name = address.region.as_deref().unwrap_or("");
        // Stock reads fewer spellings than `Address` does (`RegionURI`).
        if !address.grid.host().contains('.') || name.chars().skip(1).any(|c| ".,:;\\/".contains(c)) {
            return None;
        }
        let key = format!("{}/ {name}", address.grid.authority());
        let is_named = |link: &&Hyperlink| {
            link.region.name.split("://").last().is_some_and(|n| n.eq_ignore_ascii_case(&key))
        };
        if let Some(link) = self.books.lock().hyperlinks.iter().find(is_named) {
            return Some(link.region.clone());
        }
        let gatekeeper = address.grid.to_string();
        let mut region = self.link_foreign_region(self.hook(true).as_deref(), &gatekeeper, name).await?;

        // A known id wins, even a local region's, and keeps its first gatekeeper.
        let links = &mut self.books.lock().hyperlinks;
        let known =
            self.scenes.iter().map(|scene| &scene.site.region).chain(links.iter().map(|link| &link.region));
        if let Some(known) = known.into_iter().find(|known| known.id == region.id) {
            return Some(known.clone());
        }
        region.cell = [(links.len() < MAX_HYPERLINKS).then_some(links.len() as u32 + 1)?, 0];
        links.push(Hyperlink { region: region.clone(), gatekeeper });
        Some(region)
    }

    pub(super) async fn teleport(self: Arc<Self>, agent: Arc<Agent>, wish: Wish) {
        let begun = agent.state.send_if_modified(|state| {
            let idle = state.root && !state.leaving;
            if idle {
                (state.leaving, state.cancelled, state.released) = (true, false, false);
            }
            idle
        });
        if !begun {
            return agent.tell(&Extra::TeleportFailed(
                "Previous teleport process incomplete.  Please retry shortly.".into(),
            ));
        }
        let outcome = match self.plan(&agent, wish).await {
            Ok(route) if route.gatekeeper.is_none() && route.site.region.id == agent.site.region.id => {
                Ok(Some(Extra::TeleportLocal(route.position)))
            }
            Ok(route) => self.transfer(&agent, &route).await.map(|()| None),
            Err(reason) => Err(reason),
        };
        agent.state.send_modify(|state| state.leaving = false);
        if let Some(answer) = outcome.unwrap_or_else(|reason| Some(Extra::TeleportFailed(reason))) {
            agent.tell(&answer);
        }
    }

    async fn plan(&self, agent: &Agent, wish: Wish) -> Outcome<Route> {
        let (avatar, home) = (agent.circuit.avatar, agent.circuit.home());
        let local =
            |site: &Site, position, flags| Route { gatekeeper: None, site: site.clone(), position, flags };
        match wish {
            Wish::Location(handle, position) => {
                let mut sites = self.scenes.iter().map(|scene| &scene.site);
                if let Some(route) =
                    sites.find_map(|site| Some(local(site, site.locate(handle, position)?, VIA_LOCATION)))
                {
                    return Ok(route);
                }
                let cell = [(handle >> 32) as u32 / CELL, handle as u32 / CELL];
                let link = self.books.lock().hyperlinks.iter().find(|link| link.region.cell == cell).cloned();
                let Hyperlink { region, gatekeeper } =
                    link.ok_or("The region you tried to teleport to was not found")?;
                // The gatekeeper's message is dropped here, so the traveller sees no reason at all.
                let site = self
                    .get_foreign_region(self.hook(true).as_deref(), &gatekeeper, region.id, avatar, home)
                    .await
                    .map_err(|_| "")?;
                Ok(Route { gatekeeper: Some(gatekeeper), site, position, flags: VIA_LOCATION })
            }
            Wish::Landmark(Landmark { gatekeeper, region, handle }) => {
                let flags = SET_LAST_TO_TARGET | VIA_LANDMARK;
                if self.is_own(&gatekeeper) {
                    return Ok(local(
                        &self.scene(region).ok_or("Landmark region not found")?.site,
                        LANDMARK_POSITION,
                        flags,
                    ));
                }
                let site = self
                    .get_foreign_region(self.hook(true).as_deref(), &gatekeeper, region, avatar, home)
                    .await?;
                let position = site.locate(handle, LANDMARK_POSITION).ok_or("landmark region not found")?;
                Ok(Route { gatekeeper: Some(gatekeeper), site, position, flags })
            }
            Wish::Home => {
                let (flags, not_found) = (SET_LAST_TO_TARGET | VIA_HOME, "Home region not found");
                if self.books.lock().accounts.contains_key(&avatar) {
                    return Ok(local(&self.scenes.first().ok_or(not_found)?.site, HOME_POSITION, flags));
                }
                let reply =
                    self.call(home, "get_home_region", Struct::default().with("userID", avatar)).await;
                let site = reply.as_ref().and_then(|reply| Site::read(reply).ok()).ok_or(not_found)?;
                let position = reply.and_then(|reply| circuit::parse_vector(reply.text("position")?));
                Ok(Route {
                    gatekeeper: Some(home.to_owned()),
                    site,
                    position: position.unwrap_or(HOME_POSITION),
                    flags,
                })
            }
        }
    }

    /// `DoTeleportInternal` and `TransferAgent_V2`.
    async fn transfer(self: &Arc<Self>, agent: &Agent, route: &Route) -> Outcome {
        let Circuit { avatar, session, .. } = agent.circuit;
        let site = &route.site;
        if site.region.handle() == agent.site.region.handle() {
            return Err(SAME_POSITION.into());
        }
        let endpoint = site.endpoint().await.ok_or("Could not resolve destination Address")?;
        let circuit = self.onward_circuit(agent, route);
        let seed = site.seed(circuit.text("caps_path"));
        // The simulator tries its own regions by id first, whoever named them.
        let own_scene = self.scene(site.region.id);
        match own_scene {
            Some(scene) => scene.check_access()?,
            None => self.query_access(site, &circuit).await?,
        }
        agent.tell(&Extra::TeleportStart { flags: route.flags });
        self.create_at_destination(circuit, route).await?;
        if !agent.until(|_| true).await || agent.state.borrow().cancelled {
            return Ok(());
        }

        agent.state.send_modify(|state| {
            state.events.push(teleport_finish(avatar, site, endpoint, seed));
            state.root = false;
        });
        let data = self.agent_data(agent, route);
        let arrived = match own_scene {
            Some(_) => self.update_agent(data).await.is_some(),
            None => {
                let (url, body) = (format!("{}agent/{avatar}/", site.server_uri), data.to_string());
                let reply =
                    self.client.agent_call("PUT", &url, Payload::Gzip(&body), self.wait(PUT_TIMEOUT)).await;
                reply.is_ok_and(|body| !body.eq_ignore_ascii_case(b"false"))
            }
        };
        if !arrived {
            agent.state.send_modify(|state| state.root = true);
            let url = format!("{}agent/{avatar}/{}/?auth={session}", site.server_uri, site.region.id);
            let _ = self.client.agent_call("DELETE", &url, Payload::None, self.wait(DELETE_TIMEOUT)).await;
            let reason = "Connection between viewer and destination region could not be established.";
            return Err(format!("Problems connecting to destination {}, reason: {reason}", site.region.name));
        }
        if route.gatekeeper.is_some() {
            self.books.lock().sign_out(avatar, session, agent.site.region.id);
        }
        agent.within(self.wait(RELEASE_TIMEOUT), |state| state.released).await;
        agent.close();
        Ok(())
    }

    fn onward_circuit(&self, agent: &Agent, route: &Route) -> Circuit {
        let source = &agent.site.region;
        let [x, y] = source.corner();
        let mut circuit = agent.circuit.clone();
        (circuit.flags, circuit.destination) = (0, route.site.region.clone());
        circuit.set("child", true);
        circuit.set("packed_appearance", DEFAULT_APPEARANCE.clone());
        for (name, text) in [
            ("caps_path", Uuid::new_v4().to_string()),
            ("service_session_id", String::new()),
            ("start_pos", circuit::vector(route.position)),
            ("source_x", x.to_string()),
            ("source_y", y.to_string()),
            ("source_name", source.name.clone()),
            ("source_uuid", source.id.to_string()),
            ("source_server_uri", self.url.to_string()),
        ] {
            circuit.set(name, text);
        }
        circuit
    }

    async fn create_at_destination(self: &Arc<Self>, mut circuit: Circuit, route: &Route) -> Outcome {
        let Some(gatekeeper) = &route.gatekeeper else { return self.create_agent(circuit).await };
        if self.kind == Kind::Standalone && self.is_own(circuit.home()) {
            return self.launch(circuit, gatekeeper, false).await;
        }
        let target: GridUrl = gatekeeper.parse().map_err(|_| "Unable to locate destination")?;
        circuit.destination.name.clear();
        let mut body = circuit.write(VIA_HOME);
        for (name, text) in [
            ("gatekeeper_serveruri", gatekeeper.as_str()),
            ("gatekeeper_host", target.host()),
            ("gatekeeper_port", &target.port().to_string()),
            ("destination_serveruri", circuit.home()),
        ] {
            body.insert(name.to_owned(), text.into());
        }
        self.post_agent(circuit.home(), "homeagent", circuit.avatar, body).await
    }

    /// The same as a PUT's body, but for no region in particular, and with no release to wait for.
    pub(super) fn agent_data_for_derez(&self, agent: &Agent, position: [f32; 3]) -> Value {
        let mut data =
            self.agent_data(agent, &Route { gatekeeper: None, site: agent.site.clone(), position, flags: 0 });
        data.as_object_mut().map(|members| members.shift_remove("cb_uri"));
        data
    }

    /// The PUT's body, with the recorded values of an avatar that stands still.
    fn agent_data(&self, agent: &Agent, route: &Route) -> Value {
        let (avatar, source, state) = (agent.circuit.avatar, &agent.site, agent.state.borrow());
        let mut data = json!({
            "message_type": "AgentData",
            "region_id": source.region.id.to_string(),
            "circuit_code": "0",
            "agent_uuid": avatar.to_string(),
            "session_uuid": agent.circuit.session.to_string(),
            "position": circuit::vector(route.position),
            "velocity": "<0, 0, 0>",
            "center": "<128, 128, 20>",
            "size": "<0, 0, 0>",
            "at_axis": "<0, 1, 0>",
            "left_axis": "<-1, 0, 0>",
            "up_axis": "<0, 0, 1>",
            "changed_grid": true,
            "wait_for_root": true,
            "far": 128.0,
            "throttles": ([150e3f32, 170e3, 34e3, 34e3, 360_448.0, 360_448.0, 220e3].map(f32::to_le_bytes).concat()),
            "locomotion_state": "0",
            "head_rotation": "<0, 0, 0, 1>",
            "body_rotation": "<0, 0, 0, 1>",
            "control_flags": "0",
            "god_data": {},
            "agent_access": "0",
            "default_animation": { "animation": STANDING, "seq_num": 1 },
            "animation_state": { "animation": STANDING, "seq_num": 1 },
            "motion_state": 6,
            "packed_appearance": state.outfit.appearance,
            "cb_uri": format!("{}agent/{avatar}/{}/release/", source.server_uri, source.region.id),
        });
        if let Value::Object(members) = &mut data {
            let worn: Vec<_> =
                state.outfit.objects.iter().map(|worn| worn.export(source.region.handle())).collect();
            members.extend((!worn.is_empty()).then(|| ("attach_objects".to_owned(), worn.into())));
            members.insert("sit_offset".into(), "<0, 0, 0>".into());
            members.extend(circuit::destination(&route.site.region));
            members.insert("context".into(), circuit::context());
        }
        drop(state);
        let edit = self.edit_leavers.lock().clone();
        edit.inspect(|edit| edit(&mut data));
        data
    }
}

fn teleport_finish(avatar: Uuid, site: &Site, endpoint: SocketAddrV4, seed: String) -> Llsd {
    let binary = |number: u32| Llsd::Binary(number.to_be_bytes().into());
    let [size_x, size_y] = site.region.size;
    let info = Llsd::map([
        ("AgentID", Llsd::Uuid(avatar)),
        ("LocationID", binary(4)),
        ("SimIP", binary(endpoint.ip().to_bits())),
        ("SimPort", Llsd::Integer(endpoint.port().into())),
        ("RegionHandle", Llsd::Binary(site.region.handle().to_be_bytes().into())),
        ("SeedCapability", Llsd::String(seed)),
        ("SimAccess", Llsd::Integer(ACCESS_GENERAL.into())),
        ("TeleportFlags", binary(VIA_LOCATION)),
        ("RegionSizeX", binary(size_x)),
        ("RegionSizeY", binary(size_y)),
    ]);
    let body = Llsd::map([("Info", Llsd::Array(vec![info]))]);
    Llsd::map([("message", Llsd::String("TeleportFinish".into())), ("body", body)])
}

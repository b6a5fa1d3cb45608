//! The calls that stock lacks and OGP's whole sequence needs. `docs/ogp.md` defines them.

use std::sync::Arc;

use http::StatusCode;
use serde_json::Value;

use super::{
    Shared,
    agent::{Agent, DELETE_TIMEOUT},
    circuit::{Circuit, parse_vector},
    forms::Form,
};
use crate::web::{self, JSON, Payload, Reply, Request};

impl Shared {
    /// `/agent/<avatar>/<region>/<what>?auth=<session>`.
    pub(super) fn ogp_call(&self, agent: &Agent, what: &str, request: &Request) -> Option<Reply> {
        let Circuit { avatar, session, .. } = agent.circuit;
        let query = Form::read(request.uri.query()?.as_bytes());
        query.id("auth").filter(|auth| *auth == session)?;
        let (entities, root) = {
            let state = agent.state.borrow();
            (state.entities.clone(), state.root)
        };
        match (request.method.as_str(), what, root) {
            ("PUT", "entities", false) => {
                agent.state.send_modify(|state| state.entities = Some(request.body.clone()));
            }
            ("GET", "entities", true) => return Some(web::ok(JSON, entities?)),
            ("GET", "data", true) => {
                let data = self.agent_data_for_derez(agent, parse_vector(query.text("position"))?);
                return Some(web::ok(JSON, data.to_string()));
            }
            ("DELETE", "derez", true) => {
                // Only the closing of a root agent ends the login.
                agent.state.send_modify(|state| (state.root, state.closed) = (false, true));
                if self.root_agent(avatar).is_none() {
                    self.books.lock().sign_out(avatar, session, agent.site.region.id);
                }
            }
            _ => return None,
        }
        Some(web::status(StatusCode::OK))
    }

    /// Whether this login stands in one of our regions by OGP, and so is moving and not a duplicate.
    pub(super) fn rezzed_agent(&self, circuit: &Circuit) -> Option<Arc<Agent>> {
        let agent = self.root_agent(circuit.avatar)?;
        let is_rezzed = agent.circuit.session == circuit.session && agent.state.borrow().entities.is_some();
        is_rezzed.then_some(agent)
    }

    /// Takes the PUT for an agent that has been given entities. It is root at once, viewer or not.
    pub(super) fn rez(self: &Arc<Self>, agent: &Agent, mut data: Value) {
        let Circuit { avatar, session, .. } = agent.circuit;
        let objects = self.receive_objects(agent, &data);
        let saved = {
            let mut books = self.books.lock();
            let user = books.grid_user(avatar);
            (user.online, user.last_region) = (true, agent.site.region.id);
            books.presences.entry(session).and_modify(|presence| presence.region = agent.site.region.id);
            books.accounts.get(&avatar).map(|account| account.outfit.clone())
        };
        agent.state.send_modify(|state| {
            match (data.get_mut("packed_appearance").map(Value::take), saved) {
                (Some(appearance), _) => {
                    (state.outfit.appearance, state.outfit.objects) = (appearance, objects)
                }
                // No region has had the avatar yet, so it is dressed as at a login.
                (None, Some(saved)) => state.outfit = saved,
                (None, None) => state.outfit.objects = objects,
            }
            (state.update, state.root) = (Some(String::new()), true);
        });
        if let Some(callback) = data.get("cb_uri").and_then(Value::as_str).map(str::to_owned) {
            let grid = self.clone();
            self.simulator_scope.spawn(async move {
                grid.client.agent_call("DELETE", &callback, Payload::None, grid.wait(DELETE_TIMEOUT)).await
            });
        }
    }
}

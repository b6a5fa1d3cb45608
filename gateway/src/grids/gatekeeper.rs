//! A grid's gatekeeper and user agent service, in the stock protocol.

use std::{net::IpAddr, time::Duration};

use gridward_net::client::Call;
use gridward_wire::{
    GridUrl,
    agent::{Answer, CircuitData},
    region::{Hyperlink, Region},
    xmlrpc::{self, Struct},
};
use http::Method;
use uuid::Uuid;

use super::{Grid, Target};
use crate::refusal::Refusal;

/// Just inside the 30 s that the source simulator gives the whole chain of calls.
const CREATE_WAIT: Duration = Duration::from_secs(28);

impl Grid {
    pub(crate) async fn rpc(&self, method: &str, params: Struct) -> Result<Struct, Refusal> {
        self.rpc_for(None, method, params).await
    }

    pub(crate) async fn rpc_for(
        &self,
        caller: Option<IpAddr>,
        method: &str,
        params: Struct,
    ) -> Result<Struct, Refusal> {
        let call =
            Call::new(Method::POST, &self.url).body("text/xml", xmlrpc::Call::new(method, params).to_xml());
        let call = caller.into_iter().fold(call, Call::on_behalf_of);
        let reply = self.client.fetch(call).await.map_err(|error| self.failed(error))?;
        Struct::from_response(&reply).map_err(|error| self.failed(error))
    }

    /// An empty name means the default region.
    pub(crate) async fn link_region(&self, name: &str) -> Result<Hyperlink, Refusal> {
        self.found(Hyperlink::read(
            &self.rpc("link_region", Struct::default().with("region_name", name)).await?,
        ))
    }

    pub(crate) async fn get_region(
        &self,
        id: Uuid,
        traveller: Option<(Uuid, &GridUrl)>,
    ) -> Result<Target, Refusal> {
        let mut params = Struct::default().with("region_uuid", id);
        if let Some((avatar, home)) = traveller {
            params = params.with("agent_id", avatar).with("agent_home_uri", home);
        }
        self.target(&self.rpc("get_region", params).await?)
    }

    /// The region in an answer to `get_region` or `get_home_region`.
    pub(crate) fn target(&self, answer: &Struct) -> Result<Target, Refusal> {
        Ok(Target { grid: self.clone(), region: self.found(Region::read(answer))? })
    }

    /// Whether this grid, as the avatar's home, issued `token` for the login.
    pub(crate) async fn verify_agent(&self, session: Uuid, token: &str) -> Result<bool, Refusal> {
        let params = Struct::default().with("sessionID", session).with("token", token);
        Ok(self.rpc("verify_agent", params).await?.is_true("result"))
    }

    /// Whether this grid, as the avatar's home, has a live login that was made from `address`.
    pub(crate) async fn verify_client(&self, session: Uuid, address: IpAddr) -> Result<bool, Refusal> {
        let params = Struct::default().with("sessionID", session).with("token", address);
        Ok(self.rpc("verify_client", params).await?.is_true("result"))
    }

    /// Asks this grid, as the avatar's home, to have the agent created where `circuit` says.
    pub(crate) async fn home_agent(
        &self,
        caller: Option<IpAddr>,
        circuit: &CircuitData,
    ) -> Result<(), Refusal> {
        self.create_agent("homeagent", caller, circuit).await
    }

    /// Asks this grid to create a visitor's agent.
    pub(crate) async fn foreign_agent(
        &self,
        caller: Option<IpAddr>,
        circuit: &CircuitData,
    ) -> Result<(), Refusal> {
        self.create_agent("foreignagent", caller, circuit).await
    }

    async fn create_agent(
        &self,
        route: &str,
        caller: Option<IpAddr>,
        circuit: &CircuitData,
    ) -> Result<(), Refusal> {
        let post = async || {
            let url = format!("{}{route}/{}/", self.url, circuit.login().avatar);
            let call =
                Call::new(Method::POST, url).body("application/json", circuit.to_json()).wait(CREATE_WAIT);
            let reply = self.client.fetch(caller.into_iter().fold(call, Call::on_behalf_of)).await;
            Answer::parse(&reply.map_err(|error| self.failed(error))?).map_err(|error| self.failed(error))
        };
        let mut answer = post().await?;
        // A failed trip leaves an online flag behind, which this very refusal clears
        // (`GatekeeperService.LoginAgent`).
        if !answer.success && answer.reason.contains("already logged in") {
            answer = post().await?;
        }
        super::simulator::accepted(answer)
    }

    pub(super) fn found<T>(&self, answer: Result<Option<T>, gridward_wire::Malformed>) -> Result<T, Refusal> {
        answer.map_err(|error| self.failed(error))?.ok_or_else(|| Refusal::UnknownRegion(self.url.clone()))
    }
}

//! How the gateway is.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use gridward_wire::{GridUrl, xmlrpc::Struct};
use http::Method;
use serde::{Deserialize, Serialize};

use crate::{
    config::Config,
    gateway::Gateway,
    keys,
    net::client::{Call, CallError, Clients, local_url},
    nodes::Survey,
    refusal::Refusal,
    store::Coverage,
};

/// A page waits for this.
const GRID_WAIT: Duration = Duration::from_secs(3);

/// The answer to `GET /api/status`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) version: String,
    pub(crate) public_url: GridUrl,
    pub(crate) trips_under_way: usize,
    /// What needs the operator's attention; empty when all is well.
    pub(crate) problems: Vec<String>,
    #[serde(default)]
    pub(crate) snapshots: Coverage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) nodes: Option<Survey>,
}

impl Status {
    /// Asks the gateway that serves from `dir`.
    pub(crate) async fn ask(dir: &Path, config: &Config) -> anyhow::Result<Result<Self, CallError>> {
        let clients = Clients::new(config, keys::identity(dir)?.certificate(config.public_url.host())?)?;
        let admin = local_url(config.listen.admin)?;
        let admin = admin.at(admin.port(), admin.ip().is_some_and(|address| !address.is_loopback()));
        let call = Call::new(Method::GET, format!("{admin}api/status"))
            .header("authorization", &format!("Bearer {}", keys::admin_token(dir)?))
            .wait(Duration::from_secs(15));
        Ok(match clients.own.fetch(call).await {
            Ok(reply) => Ok(serde_json::from_slice(&reply)?),
            Err(error) => Err(error),
        })
    }
}

pub(super) async fn status(gateway: &Gateway) -> Status {
    let lost = gateway.store.lost_notes();
    let problems = [
        ready(gateway).await.err().map(|refusal| refusal.to_string()),
        gateway.policy_fault.load_full().map(|fault| format!("The policy on disk is not in force: {fault}")),
        gateway.hosts.names.outage(&gateway.config),
        (lost > 0).then(|| format!("{lost} audit records could not be written; see the log.")),
    ];
    let nodes = match &gateway.nodes {
        Some(nodes) => Some(nodes.survey(&gateway.dir).await),
        None => None,
    };
    Status {
        version: env!("CARGO_PKG_VERSION").into(),
        public_url: gateway.config.public_url.clone(),
        trips_under_way: gateway.travel.trips.len(),
        problems: problems
            .into_iter()
            .flatten()
            .chain(nodes.iter().flat_map(|nodes| nodes.problems.clone()))
            .collect(),
        // A store that cannot be read is among the problems.
        snapshots: gateway
            .store
            .coverage(&gateway.config.public_url, SystemTime::now())
            .await
            .unwrap_or_default(),
        nodes,
    }
}

/// Whether a trip could begin now: the gateway is not stopping, and its store and its grid answer.
pub(super) async fn ready(gateway: &Gateway) -> Result<(), Refusal> {
    if gateway.travel.trips.is_closing() {
        return Err(Refusal::ShuttingDown);
    }
    gateway.store.is_spent(uuid::Uuid::nil()).await?;
    let grid = gateway.grids.own();
    let asked =
        tokio::time::timeout(GRID_WAIT, grid.rpc("link_region", Struct::default().with("region_name", "")));
    asked.await.unwrap_or(Err(Refusal::GridDown(CallError::Timeout))).map(drop)
}

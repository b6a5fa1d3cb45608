//! How the gateway is.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use gridward_wire::{GridUrl, xmlrpc::Struct};
use http::Method;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Survey,
    datadir::{config::Config, keys},
    grids::{Clients, Hosts},
    http::client::{Call, CallError, local_url},
    refusal::Refusal,
    store::Coverage,
    trip::Travel,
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
    /// The paths and methods that were refused most often, each with the way to allow it.
    #[serde(default)]
    pub(crate) unrouted: Vec<String>,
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

/// What a running gateway's health is read from.
pub(crate) struct Monitor {
    pub(crate) travel: Arc<Travel>,
    pub(crate) hosts: Arc<Hosts>,
}

impl Monitor {
    pub(crate) async fn status(&self) -> Status {
        let lost = self.travel.store.lost_notes();
        let problems = [
            self.ready().await.err().map(|refusal| refusal.to_string()),
            self.travel
                .policy
                .fault
                .load_full()
                .map(|fault| format!("The policy on disk is not in force: {fault}")),
            keys::check(&self.travel.dir)
                .err()
                .map(|error| format!("The gateway could not start again: {error:#}")),
            self.hosts.names.outage(&self.travel.config),
            (lost > 0).then(|| format!("{lost} audit records could not be written; see the log.")),
        ];
        let nodes = match self.travel.cluster.nodes() {
            Some(nodes) => Some(nodes.survey(&self.travel.dir).await),
            None => None,
        };
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            public_url: self.travel.config.public_url.clone(),
            trips_under_way: self.travel.trips.len(),
            problems: problems
                .into_iter()
                .flatten()
                .chain(nodes.iter().flat_map(|nodes| nodes.problems.clone()))
                .collect(),
            // A store that cannot be read is among the problems.
            snapshots: self
                .travel
                .store
                .coverage(&self.travel.config.public_url, SystemTime::now())
                .await
                .unwrap_or_default(),
            unrouted: self.travel.journal.metrics.most_unrouted(),
            nodes,
        }
    }

    /// Whether a trip could begin now: the gateway is not stopping, and its store and its grid answer.
    pub(crate) async fn ready(&self) -> Result<(), Refusal> {
        if self.travel.trips.is_closing() {
            return Err(Refusal::ShuttingDown);
        }
        self.travel.store.is_spent(uuid::Uuid::nil()).await?;
        let grid = self.travel.grids.own();
        let asked = tokio::time::timeout(
            GRID_WAIT,
            grid.rpc("link_region", Struct::default().with("region_name", "")),
        );
        asked.await.unwrap_or(Err(Refusal::GridDown(CallError::Timeout))).map(drop)
    }
}

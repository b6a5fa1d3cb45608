//! How the gateway is.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use gridward_datadir::{certificates::operators_certificate, config::Config, keys};
use gridward_net::client::{Call, CallError, local_url};
use gridward_store::Coverage;
use gridward_wire::{
    GridUrl,
    xmlrpc::{self, Struct},
};
use http::Method;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Survey,
    grids::{Clients, Hosts},
    refusal::Refusal,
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
    /// What needs the operator's attention on this node, apart from the grid, which is not called.
    pub(crate) async fn problems(&self) -> Vec<String> {
        let Travel { dir, config, policy, store, trips, .. } = &*self.travel;
        let problems = [
            trips.is_closing().then(|| Refusal::ShuttingDown.to_string()),
            policy.fault.load_full().map(|fault| format!("The policy on disk is not in force: {fault}")),
            keys::check(dir).err().map(|error| format!("The gateway could not start again: {error:#}")),
            operators_certificate(dir, config)
                .err()
                .map(|error| format!("The certificate on disk is not in use: {error:#}")),
            self.hosts.names.outage(config),
        ];
        problems.into_iter().flatten().chain(store.problems().await).collect()
    }

    pub(crate) async fn status(&self) -> Status {
        let (grid, problems) = tokio::join!(self.check_grid(), self.problems());
        let problems = grid.err().map(|refusal| refusal.to_string()).into_iter().chain(problems);
        let nodes = match self.travel.cluster.nodes() {
            Some(nodes) => Some(nodes.survey(&self.travel.dir).await),
            None => None,
        };
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            public_url: self.travel.config.public_url.clone(),
            trips_under_way: self.travel.trips.len(),
            problems: problems.chain(nodes.iter().flat_map(|nodes| nodes.problems.clone())).collect(),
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
        self.travel.store.check_writable().await?;
        self.check_grid().await
    }

    /// By a call that leaves no line in OpenSimulator's log. A grid without that service answers with a fault.
    pub(crate) async fn check_grid(&self) -> Result<(), Refusal> {
        let grid = self.travel.grids.own();
        let call = Call::new(Method::POST, &grid.url).wait(GRID_WAIT);
        let asked = grid
            .client
            .fetch(call.body("text/xml", xmlrpc::Call::new("get_grid_info", Struct::default()).to_xml()));
        asked
            .await
            .map(drop)
            .map_err(Refusal::GridDown)
            .inspect_err(|refusal| self.travel.journal.warn(refusal))
    }
}

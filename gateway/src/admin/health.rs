//! How the gateway is.

use std::time::Duration;

use gridward_wire::{GridUrl, xmlrpc::Struct};
use serde::{Deserialize, Serialize};

use crate::{gateway::Gateway, net::client::CallError, refusal::Refusal};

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
}

pub(super) async fn status(gateway: &Gateway) -> Status {
    let lost = gateway.store.lost_notes();
    let problems = [
        ready(gateway).await.err().map(|refusal| refusal.to_string()),
        gateway.policy_fault.load_full().map(|fault| format!("The policy on disk is not in force: {fault}")),
        (lost > 0).then(|| format!("{lost} audit records could not be written; see the log.")),
    ];
    Status {
        version: env!("CARGO_PKG_VERSION").into(),
        public_url: gateway.config.public_url.clone(),
        trips_under_way: gateway.travel.trips.len(),
        problems: problems.into_iter().flatten().collect(),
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

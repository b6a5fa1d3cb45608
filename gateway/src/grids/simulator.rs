//! The calls of a source simulator, made to a target region.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use gridward_net::client::{Call, CallError};
use gridward_transit::Hop;
use gridward_wire::{
    agent::{AccessQuery, Answer, CircuitData, Login},
    region::Region,
};
use http::Method;
use uuid::Uuid;

use super::Grid;
use crate::refusal::Refusal;

/// Leaves time to look the region up first, inside the source's 30 s.
const ACCESS_WAIT: Duration = Duration::from_secs(15);
/// The trip's own deadline comes first; this only frees the connection.
const DELIVERY_WAIT: Duration = Duration::from_secs(200);

/// A region, and the grid that named it.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) grid: Grid,
    pub(crate) region: Region,
}

impl Target {
    /// Asks whether the avatar may come. A yes is returned as it came, for its negotiated versions.
    pub(crate) async fn query_access(&self, avatar: Uuid, query: &AccessQuery) -> Result<Bytes, Refusal> {
        let method = Method::from_bytes(b"QUERYACCESS").unwrap_or_default();
        let call = Call::new(method, self.region.url(&format!("agent/{avatar}/{}/", self.region.id)));
        let reply = self.fetch(call.body("application/json", query.to_json()).wait(ACCESS_WAIT)).await?;
        accepted(Answer::parse(&reply).map_err(|error| self.failed(error))?)?;
        Ok(reply)
    }

    /// Where to send the viewer of `circuit`.
    pub(crate) async fn hop(&self, circuit: &CircuitData) -> Result<Hop, Refusal> {
        let unreachable = |error| Refusal::Unreachable(self.region.udp.clone(), error);
        let addresses = self.grid.client.public_addresses(&self.region.udp).await.map_err(unreachable)?;
        let Some(&SocketAddr::V4(udp)) = addresses.first() else { return Err(unreachable(CallError::Dns)) };
        Ok(Hop { footprint: self.region.footprint, udp, seed: self.region.url(&circuit.seed_path()) })
    }

    /// PUTs gzipped avatar data, and waits until the avatar stands in the region.
    pub(crate) async fn deliver(&self, avatar: Uuid, packed: Bytes) -> Result<(), Refusal> {
        let call = Call::new(Method::PUT, self.region.url(&format!("agent/{avatar}/")))
            .header("x-content-encoding", "gzip")
            .body("application/json", packed);
        // Anything but "false" counts as yes, as it does for a stock source (`WebUtil`).
        match self.fetch(call.wait(DELIVERY_WAIT)).await?.trim_ascii().eq_ignore_ascii_case(b"false") {
            true => Err(Refusal::Target(format!("{} did not take the avatar.", self.region.name))),
            false => Ok(()),
        }
    }

    pub(crate) async fn close_agent(&self, login: Login) -> Result<(), Refusal> {
        let below = format!("agent/{}/{}/?auth={}", login.avatar, self.region.id, login.session);
        self.fetch(Call::new(Method::DELETE, self.region.url(&below))).await.map(drop)
    }

    pub(crate) fn failed(&self, error: impl Into<CallError>) -> Refusal {
        self.grid.blame(&self.region.server, error)
    }

    async fn fetch(&self, call: Call) -> Result<Bytes, Refusal> {
        self.grid.client.fetch(call).await.map_err(|error| self.failed(error))
    }
}

pub(super) fn accepted(answer: Answer) -> Result<(), Refusal> {
    match answer {
        Answer { success: true, .. } => Ok(()),
        Answer { reason, .. } if reason.trim().is_empty() => {
            Err(Refusal::Target("The destination refused, and gave no reason.".into()))
        }
        Answer { reason, .. } => Err(Refusal::Target(reason)),
    }
}

//! What nodes ask and tell each other.
//!
//! While one node has a call out, the grid that it called may call back, and the balancer may pick
//! any node for that. A word is answered from memory and leads to no further word.

use std::{net::IpAddr, sync::Arc, time::Duration};

use gridward_wire::Malformed;
use http::Method;
use serde::{Deserialize, Serialize};
use tokio::{sync::Semaphore, task::JoinSet};
use uuid::Uuid;

use super::{Nodes, roster::Peer};
use crate::{
    gateway::Gateway,
    net::client::{Call, CallError},
    travel::elsewhere,
};

/// A traveller is waiting. A node that has not answered by then has said no.
const WAIT: Duration = Duration::from_secs(2);
/// Words on their way that nobody waits for. Past it they are dropped, as for a lost node.
const MAX_TOLD: usize = 1024;

/// Nodes of different releases run side by side, so variants are added and never changed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Word {
    Ping,
    /// The caller is about to issue cookies, so its number must be known.
    Joined,
    /// Has this avatar an OGP agent there?
    HasAgent(Uuid),
    /// A far simulator has asked about a resident's inventory.
    Serves(IpAddr, Uuid),
    /// Another grid has written to an inventory.
    Wrote,
    Travel(elsewhere::Word),
}

/// Whether any other node says yes.
pub(crate) async fn ask(gateway: &Gateway, word: impl Into<Word>) -> bool {
    who(gateway, word).await.is_some()
}

/// Another node that says yes. All have heard when this returns.
pub(crate) async fn who(gateway: &Gateway, word: impl Into<Word>) -> Option<Peer> {
    let answers = Box::pin(put(gateway.nodes.as_ref()?, &word.into())).await;
    answers.into_iter().find_map(|(peer, answer)| (answer == Ok(true)).then_some(peer))
}

/// Lets the other nodes know, without waiting.
pub(crate) fn tell(gateway: &Gateway, word: impl Into<Word>) {
    static TOLD: Semaphore = Semaphore::const_new(MAX_TOLD);
    let Some(nodes) = gateway.nodes.as_ref().map(Arc::clone) else { return };
    let (Ok(permit), word) = (TOLD.try_acquire(), word.into()) else { return };
    tokio::spawn(async move {
        put(&nodes, &word).await;
        drop(permit);
    });
}

/// Each other live node's answer.
pub(super) async fn put(nodes: &Nodes, word: &Word) -> Vec<(Peer, Result<bool, CallError>)> {
    let (body, mut calls) = (serde_json::to_vec(word).unwrap_or_default(), JoinSet::new());
    for peer in nodes.roster.others() {
        let call = Call::new(Method::POST, format!("http://{}/", peer.address));
        let (client, call) = (nodes.client.clone(), call.body("application/json", body.clone()).wait(WAIT));
        let answer =
            async move { Ok(serde_json::from_slice(&client.fetch(call).await?).map_err(Malformed::new)?) };
        calls.spawn(async move { (peer, answer.await) });
    }
    let mut answers = Vec::new();
    while let Some(answer) = calls.join_next().await {
        answers.extend(answer);
    }
    answers
}

pub(super) async fn hear(gateway: &Gateway, word: Word) -> bool {
    match word {
        Word::HasAgent(avatar) => return gateway.ogp.has_agent(avatar),
        Word::Travel(word) => return elsewhere::hear(gateway, word).await,
        Word::Serves(simulator, resident) => gateway.hosts.serves(simulator, resident),
        Word::Wrote => gateway.hosts.wrote(),
        Word::Joined => {
            if let Some(nodes) = &gateway.nodes {
                nodes.roster.beat(gateway).await;
            }
        }
        Word::Ping => {}
    }
    true
}

impl From<elsewhere::Word> for Word {
    fn from(word: elsewhere::Word) -> Self {
        Self::Travel(word)
    }
}

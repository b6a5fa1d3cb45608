//! What nodes ask and tell each other.
//!
//! While one node has a call out, the grid that it called may call back, and the balancer may pick
//! any node for that. A message is answered from memory and leads to no further message.

use std::{net::IpAddr, time::Duration};

use gridward_net::{
    client::{Call, CallError},
    task,
    task::Tasks,
};
use gridward_wire::{GridUrl, Malformed};
use http::Method;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{Cluster, Nodes, roster::Peer};

/// A traveller is waiting, so no answer by then counts as no.
const WAIT: Duration = Duration::from_secs(2);
/// Messages on their way that nobody waits for. Past it they are dropped, as for a lost node.
const MAX_TOLD: usize = 1024;

/// Nodes of different releases run side by side, so variants are added and never changed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Message {
    Ping,
    /// The caller is about to issue cookies, so its number must be known.
    Joined,
    /// Has this avatar an OGP agent there?
    HasAgent(Uuid),
    /// A far simulator has asked about a resident's inventory.
    Serves(IpAddr, Uuid),
    /// Another grid has written to an inventory.
    Wrote,
    Travel(TripMessage),
}

/// Each repeats on this node a change that its sender has just made in its own memory.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TripMessage {
    /// The login is beginning another trip.
    Supersede {
        session: Uuid,
    },
    /// `visitor_of` is the home of someone arriving.
    Admitted {
        avatar: Uuid,
        slot: Option<u8>,
        visitor_of: Option<GridUrl>,
    },
    /// A far grid has called `verify_agent`.
    Inquired {
        session: Uuid,
        heard: Heard,
    },
    /// Did a call from this node lead to this token?
    Verified {
        session: Uuid,
        token: String,
    },
    /// A login whose reply is still to come has gone straight to `grid`.
    Early {
        session: Uuid,
        grid: GridUrl,
    },
    /// `grid` is asked to admit this login, and has not seen it arrive until `Finished`.
    Unfinished {
        session: Uuid,
        grid: GridUrl,
    },
    Finished {
        session: Uuid,
        grid: GridUrl,
    },
    /// Is the agent domain sending this login to `grid`?
    LeadsTo {
        session: Uuid,
        grid: GridUrl,
    },
}

/// What our grid answered to a `verify_agent`.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Heard {
    Nothing,
    Confirmed,
    Denied,
    GridDown,
}

impl Cluster {
    /// Whether any other node says yes.
    pub(crate) async fn ask(&self, message: impl Into<Message>) -> bool {
        self.who(message).await.is_some()
    }

    /// Another node that says yes. All have heard when this returns.
    pub(crate) async fn who(&self, message: impl Into<Message>) -> Option<Peer> {
        let answers = Box::pin(put(self.nodes()?, &message.into())).await;
        answers.into_iter().find_map(|(peer, answer)| (answer == Ok(true)).then_some(peer))
    }

    /// Lets the other nodes know, without waiting.
    pub(crate) fn tell(&self, message: impl Into<Message>) {
        static TOLD: Semaphore = Semaphore::const_new(MAX_TOLD);
        let Some(nodes) = self.nodes().cloned() else { return };
        let (Ok(permit), message) = (TOLD.try_acquire(), message.into()) else { return };
        task::spawn(async move {
            put(&nodes, &message).await;
            drop(permit);
        });
    }
}

/// Each other live node's answer.
pub(super) async fn put(nodes: &Nodes, message: &Message) -> Vec<(Peer, Result<bool, CallError>)> {
    let (body, mut calls) = (serde_json::to_vec(message).unwrap_or_default(), Tasks::default());
    for peer in nodes.roster.others() {
        let call = Call::new(Method::POST, format!("http://{}/", peer.address));
        let (client, call) = (nodes.client.clone(), call.body("application/json", body.clone()).wait(WAIT));
        let answer =
            async move { Ok(serde_json::from_slice(&client.fetch(call).await?).map_err(Malformed::new)?) };
        calls.spawn(async move { (peer, answer.await) });
    }
    // One call that is stopped must not cost the other nodes' answers.
    let mut answers = Vec::new();
    while let Some(answer) = calls.next().await {
        answers.extend(answer);
    }
    answers
}

impl From<TripMessage> for Message {
    fn from(message: TripMessage) -> Self {
        Self::Travel(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A node of an earlier release sends these, and must be able to read what this one sends.
    #[test]
    fn messages_are_as_recorded() {
        for line in include_str!("messages.jsonl").lines() {
            let message: Message = serde_json::from_str(line).unwrap();
            assert_eq!(serde_json::to_string(&message).unwrap(), line);
        }
    }
}

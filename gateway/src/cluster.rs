//! Several gateways that serve one grid. See `docs/nodes.md`.
//!
//! | What | Where it is kept | Module |
//! |---|---|---|
//! | Which nodes there are, and which of them leads | the database | [`roster`] |
//! | Policy, keys and invites | each node's files, mirrored through the database | [`shared`] |
//! | A trip or a capability | the node whose number ends its id | [`relay`] takes calls there |
//! | What a callback must know of the call that caused it | the node that made that call | [`messages`] |

pub(crate) mod messages;
pub(crate) mod relay;
pub(crate) mod roster;
pub(crate) mod shared;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use arc_swap::ArcSwapOption;
use gridward_certs::{Pin, ServerTls};
use gridward_datadir::config::{Config, Node};
use gridward_net::client::Client;
use gridward_store::Store;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub(crate) use self::messages::Message;
use self::roster::{Report, Roster};

/// For the balancer to see the failing check, and send no more calls.
const BALANCER_NOTICES: Duration = Duration::from_secs(3);
/// For the body of the last reply that was passed on, which follows its head.
const LAST_REPLY: Duration = Duration::from_millis(250);

/// The grid's other gateways. For one on its own it is empty, and every call returns at once.
#[derive(Clone)]
pub(crate) struct Cluster(pub(crate) Option<Arc<Nodes>>);

/// This node's membership of the cluster.
pub(crate) struct Nodes {
    pub(crate) roster: Roster,
    /// Of `keys/node.key`, which every node shows to every other.
    pub(crate) key: Pin,
    pub(crate) tls: Arc<ServerTls>,
    client: Client,
    /// Each call that is being passed on holds a receiver.
    relays: watch::Sender<()>,
    /// Why the files are not in step with the other nodes'.
    files_fault: ArcSwapOption<String>,
}

/// The nodes, as one of them sees them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Survey {
    pub(crate) serving: Vec<Report>,
    pub(crate) problems: Vec<String>,
}

impl Nodes {
    pub(crate) async fn join(
        dir: &Path,
        config: &Config,
        node: &Node,
        store: &Store,
    ) -> anyhow::Result<Self> {
        let key = gridward_datadir::keys::node(dir)?;
        let certificate = key.certificate("node")?;
        Ok(Self {
            roster: Roster::join(store, config, node).await.context("cannot join the other nodes")?,
            key: key.pin(),
            tls: Arc::new(ServerTls::new(&certificate, &certificate)?),
            client: Client::for_nodes(gridward_certs::partner_client(&certificate, vec![key.pin()])?),
            relays: watch::Sender::new(()),
            files_fault: ArcSwapOption::empty(),
        })
    }

    /// Returns when no other node's trip has a call open through this one.
    pub(crate) async fn drain(&self) {
        tokio::time::sleep(BALANCER_NOTICES).await;
        self.relays.closed().await;
        tokio::time::sleep(LAST_REPLY).await;
    }

    /// Calls every other node, to see that it can.
    pub(crate) async fn survey(&self, dir: &Path) -> Survey {
        let mut problems = Vec::from_iter(self.roster.fault());
        let lost =
            self.roster.lost().into_iter().map(|address| format!("The node at {address} has fallen silent."));
        problems.extend(lost);
        for (peer, answer) in messages::put(self, &Message::Ping).await {
            problems.extend(answer.err().map(|error| format!("The node at {} {error}.", peer.address)));
        }
        let fault = self.files_fault.load_full();
        problems.extend(
            fault.map(|fault| format!("Policy and keys are out of step with the other nodes: {fault}")),
        );
        problems.extend(shared::displaced_policy(dir));
        Survey { serving: self.roster.reports(), problems }
    }
}

impl Cluster {
    pub(crate) fn nodes(&self) -> Option<&Arc<Nodes>> {
        self.0.as_ref()
    }

    /// Whether this node runs the background tasks that only one gateway may run.
    pub(crate) fn leads(&self) -> bool {
        self.nodes().is_none_or(|nodes| nodes.roster.leads())
    }

    /// The byte with which the ids of this node's trips and capabilities end.
    pub(crate) fn number(&self) -> Option<u8> {
        self.nodes().map(|nodes| nodes.roster.number)
    }
}

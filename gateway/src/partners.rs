//! Other gateways, known by their keys: pairing, key changes and lists. See `docs/federation.md`.

mod hello;
pub(crate) mod invite;
pub(crate) mod lists;
pub(crate) mod pairing;
pub(crate) mod succession;
pub(crate) mod sync;

use std::{path::PathBuf, sync::Arc};

use arc_swap::ArcSwap;
use gridward_certs::ServerTls;
use gridward_datadir::{config::Config, policy_file::LivePolicy};
use gridward_store::Store;

pub(crate) use self::hello::Hello;
use crate::{cluster::Cluster, grids::Grids, refusal::Refusal};

/// What the protocol between gateways works with.
pub(crate) struct Partners {
    pub(crate) dir: PathBuf,
    pub(crate) config: Arc<Config>,
    pub(crate) policy: Arc<LivePolicy>,
    /// A change of it is the sign of a new key.
    pub(crate) tls: Arc<ArcSwap<ServerTls>>,
    pub(crate) grids: Arc<Grids>,
    pub(crate) store: Store,
    pub(crate) cluster: Cluster,
}

/// Works on the gateway's files. What went wrong goes to the log, since it names paths.
async fn with_files<T: Send + 'static>(
    partners: &Arc<Partners>,
    work: impl FnOnce(&Partners) -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let partners = partners.clone();
    let done =
        tokio::task::spawn_blocking(move || work(&partners)).await.map_err(|_| Refusal::ShuttingDown)?;
    done.map_err(|error| {
        tracing::error!("{error:#}");
        Refusal::OwnFiles
    })
}

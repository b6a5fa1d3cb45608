//! What every listener shares.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use anyhow::Context;
use arc_swap::{ArcSwap, ArcSwapOption};
use gridward_certs::{Certificate, Pin, ServerTls};
use gridward_trust::{cookie::Keyring, policy::Policy};
use gridward_wire::GridUrl;
use http::Version;

use crate::{
    config::{Config, Ranges},
    consent, files,
    grids::{Grids, Links},
    hosts::Hosts,
    journal::Journal,
    keys,
    metrics::Metrics,
    net::{
        listener::{Peer, Seats},
        proxy::Upstream,
    },
    nodes::Nodes,
    ogp::Ogp,
    policy_file,
    public::deliveries::Quotas,
    store::{self, Store},
    travel::Travel,
};

/// A simulator puts this header on every `llHTTPRequest`.
pub(crate) const FROM_SCRIPT: &str = "x-secondlife-shard";

/// Headers of calls that leave a host on somebody else's word: a script's, and a proxy's, ours included.
const BORROWED: [&str; 6] =
    [FROM_SCRIPT, "via", "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

pub(crate) struct Gateway {
    pub(crate) dir: PathBuf,
    pub(crate) config: Arc<Config>,
    pub(crate) own_addresses: ArcSwap<Ranges>,
    /// The three that follow their files while the gateway runs.
    pub(crate) policy: Arc<ArcSwap<Policy>>,
    pub(crate) cookies: ArcSwap<Keyring>,
    pub(crate) tls: ArcSwap<ServerTls>,
    /// Why the policy on disk is not the one in force.
    pub(crate) policy_fault: ArcSwapOption<String>,
    pub(crate) seats: Arc<Seats>,
    pub(crate) store: Store,
    pub(crate) journal: Journal,
    pub(crate) metrics: Metrics,
    pub(crate) upstream: Upstream,
    pub(crate) grids: Grids,
    pub(crate) hosts: Hosts,
    pub(crate) deliveries: Quotas,
    pub(crate) links: Links,
    pub(crate) travel: Travel,
    pub(crate) ogp: Ogp,
    pub(crate) asked: consent::Asked,
    /// `None` for a gateway on its own.
    pub(crate) nodes: Option<Arc<Nodes>>,
}

/// Who makes one request. Asked anew each time, so that a revocation reaches open connections.
#[derive(Debug, Clone)]
pub(crate) struct Caller {
    pub(crate) address: IpAddr,
    /// One of the grid's own hosts.
    pub(crate) own: bool,
    /// Whether a script or a proxy makes the call, so that its address vouches for nothing.
    pub(crate) is_borrowed: bool,
    /// The partner whose key it holds.
    pub(crate) partner: Option<GridUrl>,
    /// The key that it holds, partner or not.
    pub(crate) key: Option<Pin>,
}

impl Gateway {
    pub(crate) async fn open(dir: &Path, config: Config) -> anyhow::Result<Self> {
        let config = Arc::new(config);
        let policy = Arc::new(ArcSwap::from_pointee(policy_file::load(dir)?));
        let grids = Grids::new(dir, config.clone(), policy.clone())?;
        let store = Store::open(dir, config.database.as_ref())
            .with_context(|| store::cannot_open(dir, config.database.as_ref()))?;
        let (metrics, hosts) = (Metrics::new(), Hosts::new());
        Ok(Self {
            dir: dir.to_owned(),
            own_addresses: ArcSwap::from_pointee(hosts.names.own_addresses(&config).await),
            policy,
            cookies: ArcSwap::from_pointee(keys::cookies(dir)?),
            tls: ArcSwap::from_pointee(server_tls(dir, &config)?),
            policy_fault: ArcSwapOption::empty(),
            seats: Seats::new(),
            journal: Journal::new(store.clone(), metrics.clone()),
            metrics,
            upstream: Upstream::new(grids.own().client, &config.upstream, &config.public_url)?,
            links: Links::load(store.clone(), config.public_url.clone()).await?.shared(config.node.is_some()),
            hosts,
            deliveries: Quotas::default(),
            travel: Travel::new(),
            ogp: Ogp::default(),
            asked: consent::Asked::new(),
            nodes: match &config.node {
                Some(node) => Some(Arc::new(Nodes::join(dir, &config, node, &store).await?)),
                None => None,
            },
            store,
            grids,
            config,
        })
    }

    /// The caller at `peer`, taken for none of the grid's own hosts.
    pub(crate) fn outsider(&self, peer: Peer) -> Caller {
        let partner = peer.key.and_then(|key| {
            let policy = self.policy.load();
            policy.partner_with_key(&key.to_string(), SystemTime::now()).map(|partner| partner.url().clone())
        });
        Caller { address: peer.address, own: false, is_borrowed: false, partner, key: peer.key }
    }

    pub(crate) fn caller<B>(&self, peer: Peer, request: &http::Request<B>) -> Caller {
        // nginx adds no header unless it is told to, but speaks HTTP/1.0, which no simulator does.
        let is_borrowed = request.version() == Version::HTTP_10
            || BORROWED.iter().any(|name| request.headers().contains_key(*name));
        Caller {
            own: !is_borrowed && self.own_addresses.load().contains(peer.address),
            is_borrowed,
            ..self.outsider(peer)
        }
    }

    /// Whether `caller` is one of the grid's own hosts, or a simulator that is registered with it.
    pub(crate) async fn is_simulator(&self, caller: &Caller) -> bool {
        caller.own
            || !caller.is_borrowed && self.hosts.simulators(&self.grids).await.contains(&caller.address)
    }
}

pub(crate) fn server_tls(dir: &Path, config: &Config) -> anyhow::Result<ServerTls> {
    let identity = keys::identity(dir)?.certificate(config.public_url.host())?;
    let public = operators_certificate(dir, config)?;
    Ok(ServerTls::new(&identity, public.as_ref().unwrap_or(&identity))?)
}

pub(crate) fn operators_certificate(dir: &Path, config: &Config) -> anyhow::Result<Option<Certificate>> {
    let Some(tls) = &config.tls else { return Ok(None) };
    let (chain, key) =
        (files::read_text(&dir.join(&tls.certificate))?, files::read_text(&dir.join(&tls.key))?);
    Certificate::from_pem(&chain, &key)
        .map(Some)
        .with_context(|| format!("[tls] {}", tls.certificate.display()))
}

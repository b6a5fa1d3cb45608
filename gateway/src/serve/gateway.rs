//! Builds a gateway's parts. Nothing below `serve` knows them all.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use arc_swap::ArcSwap;
use gridward_certs::ServerTls;
use gridward_datadir::{
    certificates::server_tls,
    config::{Config, Fronted},
    keys,
    policy_file::LivePolicy,
};
use gridward_net::{proxy::Upstream, udp};
use gridward_store::Store;
use gridward_trust::cookie::Keyring;

use crate::{
    admin::Admin,
    cluster::{Cluster, Nodes},
    grids::{Grids, Hosts},
    metrics::Metrics,
    ogp::Ogp,
    ops::status::Monitor,
    partners::Partners,
    refusal::{self, Journal},
    routes::{public::Public, services::Services},
    trip::Travel,
};

pub(crate) struct Gateway {
    pub(crate) dir: PathBuf,
    pub(crate) config: Arc<Config>,
    /// This and the next two are reloaded when their files change.
    pub(crate) policy: Arc<LivePolicy>,
    pub(crate) cookies: Arc<ArcSwap<Keyring>>,
    pub(crate) tls: Arc<ArcSwap<ServerTls>>,
    pub(crate) store: Store,
    pub(crate) journal: Journal,
    pub(crate) grids: Arc<Grids>,
    pub(crate) hosts: Arc<Hosts>,
    pub(crate) cluster: Cluster,
    pub(crate) travel: Arc<Travel>,
    pub(crate) ogp: Arc<Ogp>,
    pub(crate) partners: Arc<Partners>,
}

impl Gateway {
    pub(crate) async fn open(dir: &Path, config: Config, transit: Vec<udp::Socket>) -> anyhow::Result<Self> {
        let (config, policy) = (Arc::new(config), LivePolicy::open_or_last_good(dir)?);
        let grids = Arc::new(Grids::new(dir, config.clone(), policy.clone())?);
        let database = config.database.as_ref();
        // A node needs the database to join the others, which serve meanwhile.
        let open = if config.node.is_some() { Store::open } else { Store::open_or_keep_trying };
        let store = open(dir, database).with_context(|| gridward_store::cannot_open(dir, database))?;
        if let Err(error) = store.resume_unwritten() {
            tracing::error!("cannot read the records that waited for the database: {error:#}");
        }
        let journal = Journal::new(store.clone(), Metrics::new(refusal::CODES));
        let cookies = Arc::new(ArcSwap::from_pointee(keys::cookies(dir)?));
        let tls = Arc::new(ArcSwap::from_pointee(server_tls(dir, &config)?));
        let cluster = Cluster(match &config.node {
            Some(node) => Some(Nodes::join(dir, &config, node, &store).await?.into()),
            None => None,
        });
        let records = (store.clone(), journal.clone());
        let travel = Arc::new(
            Travel::new(dir, cookies.clone(), grids.clone(), records, cluster.clone(), transit).await,
        );
        let partners = Arc::new(Partners {
            dir: dir.to_owned(),
            config: config.clone(),
            policy: policy.clone(),
            tls: tls.clone(),
            grids: grids.clone(),
            store: store.clone(),
            cluster: cluster.clone(),
        });
        let (hosts, ogp) = (Hosts::new(dir, &config, &policy).await.into(), Ogp::new(travel.clone()).into());
        Ok(Self {
            dir: dir.to_owned(),
            config,
            policy,
            cookies,
            tls,
            store,
            journal,
            grids,
            hosts,
            cluster,
            travel,
            ogp,
            partners,
        })
    }

    pub(crate) fn public(&self) -> anyhow::Result<Public> {
        let Config { upstream, public_url, services: split, .. } = &*self.config;
        let to = |service: &Option<Fronted>| {
            let (server, name) =
                service.as_ref().map_or((upstream, public_url), |it| (&it.upstream, &it.url));
            Upstream::new(self.grids.own().client, server, name)
        };
        let services = Services {
            dir: self.dir.clone(),
            config: self.config.clone(),
            policy: self.policy.clone(),
            grids: self.grids.clone(),
            hosts: self.hosts.clone(),
            store: self.store.clone(),
            journal: self.journal.clone(),
            cluster: self.cluster.clone(),
            upstream: to(&None)?,
            inventory: to(&split.inventory)?,
            assets: to(&split.assets)?,
            deliveries: Default::default(),
            folder_owners: Default::default(),
        };
        Ok(Public {
            services: services.into(),
            travel: self.travel.clone(),
            ogp: self.ogp.clone(),
            partners: self.partners.clone(),
        })
    }

    pub(crate) fn monitor(&self) -> Monitor {
        Monitor { travel: self.travel.clone(), hosts: self.hosts.clone() }
    }

    pub(crate) fn admin(&self) -> Admin {
        Admin {
            dir: self.dir.clone(),
            config: self.config.clone(),
            policy: self.policy.clone(),
            grids: self.grids.clone(),
            store: self.store.clone(),
            journal: self.journal.clone(),
            monitor: self.monitor(),
        }
    }
}

//! Starts and stops a gateway.

mod chores;
pub(crate) mod gateway;
pub(crate) mod reload;
mod webhook;

use std::{collections::BTreeSet, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use arc_swap::ArcSwap;
use gridward_datadir::config::{Config, Listen, Split};
use gridward_net::{
    Ranges, listener,
    listener::{ConnectionLimit, Listener},
    proxy::Upstream,
    task,
    task::Tasks,
    udp,
};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Notify,
};

use self::gateway::Gateway;
use crate::{
    admin::AdminPort,
    cluster::{Message, shared},
    grids::hosts,
    partners::sync,
    routes::{departures::Departures, nodes::NodePort, sealed::Sealed, transit},
};

/// Connections waiting to be accepted; the system may allow fewer.
const BACKLOG: u32 = 4096;
/// Inside the 90 s that systemd gives a service to stop.
const DRAIN_WAIT: Duration = Duration::from_secs(75);

/// The bound ports. Binding comes first, so that a port in use is reported before anything is opened.
pub(crate) struct Sockets {
    public: TcpListener,
    departures: TcpListener,
    transit: Vec<udp::Socket>,
    admin: TcpListener,
}

/// A gateway that is serving. Dropping it closes every listener.
pub(crate) struct Running {
    pub(crate) gateway: Arc<Gateway>,
    tasks: Tasks<()>,
    /// Has every file read again.
    #[cfg_attr(windows, expect(dead_code, reason = "Windows has no SIGHUP"))]
    pub(crate) reload: Arc<Notify>,
}

impl Sockets {
    pub(crate) async fn bind(listen: &Listen) -> anyhow::Result<Self> {
        let mut transit = Vec::new();
        for address in &listen.transit {
            transit.push(
                udp::Socket::bind(*address)
                    .await
                    .with_context(|| cannot_listen("listen.transit", *address))?,
            );
        }
        Ok(Self {
            public: bind("listen.public", listen.public)?,
            departures: bind("listen.departures", listen.departures)?,
            admin: bind("listen.admin", listen.admin)?,
            transit,
        })
    }

    /// The addresses really bound, which differ from those asked for where the port was 0.
    pub(crate) fn addresses(&self) -> std::io::Result<Listen> {
        Ok(Listen {
            public: self.public.local_addr()?,
            departures: self.departures.local_addr()?,
            transit: self.transit.iter().map(udp::Socket::local_addr).collect::<Result<_, _>>()?,
            admin: self.admin.local_addr()?,
        })
    }
}

impl Running {
    pub(crate) async fn start(dir: &Path, mut config: Config, sockets: Sockets) -> anyhow::Result<Self> {
        config.listen = sockets.addresses()?;
        let node_port = config.node.as_ref().map(|node| bind("node.listen", node.listen)).transpose()?;
        if let Some(database) = config.database.clone().filter(|_| node_port.is_some()) {
            let dir = dir.to_owned();
            task::blocking(move || shared::join(&dir, &database)).await??;
        }
        // Before the files are read, so that no change falls between the reading and the watching.
        let reloads = reload::Reloads::new(dir, &config);
        let gateway = Arc::new(Gateway::open(dir, config, sockets.transit).await?);
        let Gateway { config, store, grids, cluster, travel, .. } = &*gateway;
        let (public, metrics) = (gateway.public()?, gateway.journal.metrics.clone());
        let outside = Listener {
            limit: ConnectionLimit::new(),
            own_addresses: gateway.hosts.own_addresses.clone(),
            balancers: config.balancers.clone(),
            tls: gateway.tls.clone(),
            count: Arc::new(move |code| metrics.count(code)),
        };
        let inside = Listener { balancers: Ranges::default(), ..outside.clone() };

        let mut tasks = Tasks::default();
        if let Some((port, nodes)) = node_port.zip(cluster.nodes()) {
            let listener = Listener { tls: Arc::new(ArcSwap::new(nodes.tls.clone())), ..inside.clone() };
            tasks.spawn(listener::serve(listener, port, Box::new(NodePort(public.clone(), nodes.clone()))));
            tasks.spawn(chores::beat(nodes.clone(), travel.clone()));
            tasks.spawn(shared::follow(dir.to_owned(), store.clone(), nodes.clone()));
            cluster.ask(Message::Joined).await;
        }
        for simulator in &config.simulators {
            let upstream = Upstream::new(grids.own().client, &simulator.upstream, &simulator.url)?;
            let sealed = Box::new(Sealed(public.services.clone(), upstream));
            tasks.spawn(listener::serve(
                outside.clone(),
                bind("simulators.listen", simulator.listen)?,
                sealed,
            ));
        }
        let Split { inventory, assets } = &config.services;
        let ports =
            BTreeSet::from_iter([inventory, assets].into_iter().flatten().map(|service| service.listen));
        for port in ports.into_iter().filter(|port| *port != config.listen.public) {
            tasks.spawn(listener::serve(
                outside.clone(),
                bind("services.listen", port)?,
                Box::new(public.clone()),
            ));
        }
        tasks.spawn(listener::serve(inside, sockets.admin, Box::new(AdminPort::new(gateway.admin())?)));
        tasks.spawn(listener::serve(
            outside.clone(),
            sockets.departures,
            Box::new(Departures(public.clone())),
        ));
        tasks.spawn(listener::serve(outside, sockets.public, Box::new(public)));
        for slot in (0..).take(travel.sockets.len()) {
            tasks.spawn(transit::serve(travel.clone(), slot));
        }
        let reload = Arc::new(Notify::new());
        tasks.spawn(reloads.follow(gateway.clone(), reload.clone()));
        tasks.spawn(hosts::follow(gateway.hosts.clone(), config.clone(), gateway.policy.clone()));
        tasks.spawn(webhook::start(gateway.clone()).await);
        tasks.spawn(sync::run(gateway.partners.clone()));
        tasks.spawn(chores::run(gateway.clone()));
        tasks.spawn(chores::log_problems(gateway.monitor()));
        tasks.spawn(chores::look_for_damage(store.clone()));
        tasks.spawn(store.clone().follow_head());
        tasks.spawn(store.clone().until_writer_ends());
        tasks.spawn(chores::sweep(gateway.clone()));
        tasks.spawn(crate::directory::watch(grids.clone(), store.clone(), cluster.clone()));
        Ok(Self { gateway, tasks, reload })
    }

    /// Waits until a listener or a chore ends, which none should, and gives the cause.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        match self.tasks.next().await {
            Some(Err(cause)) => anyhow::anyhow!("a listener or a chore failed: {cause}"),
            _ => anyhow::anyhow!("a listener or a chore ended"),
        }
    }

    /// Lets the trips under way finish, and signs the log.
    pub(crate) async fn stop(mut self) {
        let drained = async {
            self.gateway.travel.trips.drain().await;
            if let Some(nodes) = self.gateway.cluster.nodes() {
                nodes.drain().await;
            }
        };
        if tokio::time::timeout(DRAIN_WAIT, drained).await.is_err() {
            tracing::warn!(trips = self.gateway.travel.trips.len(), "stopping with trips under way");
        }
        self.tasks.stop().await;
        if let Some(nodes) = self.gateway.cluster.nodes() {
            nodes.roster.leave().await;
        }
        chores::sign_log(&self.gateway).await;
        self.gateway.store.note_head().await;
        if let Err(error) = self.gateway.store.save_unwritten().await {
            tracing::error!("the records that waited for the database are lost: {error:#}");
        }
    }
}

fn bind(key: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this flag would let another program take the port over.
        socket.set_reuseaddr(cfg!(unix))?;
        // Each connection inherits this.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| cannot_listen(key, address))
}

fn cannot_listen(key: &str, address: SocketAddr) -> String {
    format!("cannot listen on {address} ({key}); if OpenSimulator still has that port, move it first")
}

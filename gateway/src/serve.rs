//! Starts and stops a gateway.

mod chores;
pub(crate) mod reload;

use std::{net::SocketAddr, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{
    net::{TcpListener, TcpSocket, UdpSocket},
    task::JoinSet,
};

use crate::{
    admin::Admin,
    config::{Config, Listen},
    departures::Departures,
    federation,
    gateway::Gateway,
    net::{
        listener::{self, Side},
        proxy::Upstream,
    },
    nodes::{self, Word},
    public::{Public, sealed::Sealed},
    travel::udp,
    webhook,
};

/// Connections waiting to be accepted; the system may allow fewer.
const BACKLOG: u32 = 4096;
/// Inside the 90 s that systemd gives a service to stop.
const DRAIN_WAIT: Duration = Duration::from_secs(75);

/// The bound ports. Binding comes first, so that a port in use is reported before anything is opened.
pub(crate) struct Sockets {
    public: TcpListener,
    departures: TcpListener,
    transit: Vec<UdpSocket>,
    admin: TcpListener,
}

/// A gateway that is serving. Dropping it closes every listener.
pub(crate) struct Running {
    pub(crate) gateway: Arc<Gateway>,
    tasks: JoinSet<()>,
}

impl Sockets {
    pub(crate) async fn bind(listen: &Listen) -> anyhow::Result<Self> {
        let mut transit = Vec::new();
        for address in &listen.transit {
            transit.push(
                UdpSocket::bind(address).await.with_context(|| cannot_listen("listen.transit", *address))?,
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
            transit: self.transit.iter().map(UdpSocket::local_addr).collect::<Result<_, _>>()?,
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
            tokio::task::spawn_blocking(move || nodes::shared::join(&dir, &database)).await??;
        }
        // Before the files are read, so that no change falls between the reading and the watching.
        let watch = reload::Watch::new(dir, &config);
        let gateway = Arc::new(Gateway::open(dir, config).await?);
        let slots = gateway.travel.sockets.get_or_init(|| sockets.transit).len();

        let mut tasks = JoinSet::new();
        if let Some(port) = node_port {
            tasks.spawn(listener::serve(gateway.clone(), port, Side::Nodes, nodes::Port(gateway.clone())));
            tasks.spawn(nodes::roster::keep(gateway.clone()));
            tasks.spawn(nodes::shared::follow(gateway.clone()));
            nodes::ask(&gateway, Word::Joined).await;
        }
        tasks.spawn(listener::serve(gateway.clone(), sockets.public, Side::Outside, Public(gateway.clone())));
        tasks.spawn(listener::serve(
            gateway.clone(),
            sockets.departures,
            Side::Outside,
            Departures(gateway.clone()),
        ));
        tasks.spawn(listener::serve(
            gateway.clone(),
            sockets.admin,
            Side::Admin,
            Admin::new(gateway.clone())?,
        ));
        for simulator in &gateway.config.simulators {
            let sealed = Sealed(
                gateway.clone(),
                Arc::new(Upstream::new(gateway.grids.own().client, &simulator.upstream, &simulator.url)?),
            );
            tasks.spawn(listener::serve(
                gateway.clone(),
                bind("simulators.listen", simulator.listen)?,
                Side::Outside,
                sealed,
            ));
        }
        for slot in (0..).take(slots) {
            tasks.spawn(udp::serve(gateway.clone(), slot));
        }
        tasks.spawn(watch.follow(gateway.clone()));
        tasks.spawn(crate::hosts::follow(gateway.clone()));
        tasks.spawn(webhook::start(gateway.clone()).await?);
        tasks.spawn(federation::rounds::run(gateway.clone()));
        tasks.spawn(chores::run(gateway.clone()));
        tasks.spawn(chores::sweep(gateway.clone()));
        tasks.spawn(crate::directory::watch(gateway.clone()));
        Ok(Self { gateway, tasks })
    }

    /// Lets the trips under way finish, and signs the log.
    pub(crate) async fn stop(mut self) {
        let drained = async {
            self.gateway.travel.trips.drain().await;
            if let Some(nodes) = &self.gateway.nodes {
                nodes.drain().await;
            }
        };
        if tokio::time::timeout(DRAIN_WAIT, drained).await.is_err() {
            tracing::warn!(trips = self.gateway.travel.trips.len(), "stopping with trips under way");
        }
        self.tasks.shutdown().await;
        if let Some(nodes) = &self.gateway.nodes {
            nodes.roster.leave(&self.gateway.store).await;
        }
        chores::close_books(&self.gateway).await;
    }
}

fn bind(key: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this flag would let another program take the port over.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| cannot_listen(key, address))
}

fn cannot_listen(key: &str, address: SocketAddr) -> String {
    format!("cannot listen on {address} ({key}); if OpenSimulator still has that port, move it first")
}

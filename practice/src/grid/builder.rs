//! Reserving a grid's ports, and starting it.

use std::{
    net::{IpAddr, Ipv4Addr, TcpListener},
    sync::Arc,
};

use anyhow::{Result, ensure};
use gridward_wire::GridUrl;
use parking_lot::Mutex;
use uuid::Uuid;

use super::{Grid, Kind, Listener, Shared, simulator::Scene, site::Site};
use crate::{
    scope::Scope,
    udp::{Port, Weather},
    web::{self, Client},
};

/// A map cell's side, in metres.
pub(super) const CELL: u32 = 256;

/// A region's place on the map. `("Name", x, y)` converts to one, 256 m square, with a fresh id.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Region {
    /// Its name.
    pub name: String,
    /// Its id.
    pub id: Uuid,
    /// The cell of its south-west corner.
    pub cell: [u32; 2],
    /// Its extent in metres.
    pub size: [u32; 2],
}

impl Region {
    /// The number that viewers and landmarks know it by.
    pub fn handle(&self) -> u64 {
        let [x, y] = self.corner();
        u64::from(x) << 32 | u64::from(y)
    }

    pub(super) fn corner(&self) -> [u32; 2] {
        self.cell.map(|cell| cell.wrapping_mul(CELL))
    }
}

impl From<(&str, u32, u32)> for Region {
    fn from((name, x, y): (&str, u32, u32)) -> Self {
        Self { name: name.to_owned(), id: Uuid::new_v4(), cell: [x, y], size: [CELL; 2] }
    }
}

/// A grid that holds its HTTP ports but does not answer yet.
pub struct Builder {
    kind: Kind,
    ip: IpAddr,
    listeners: Vec<(Listener, TcpListener)>,
    inner_url: GridUrl,
    inner_simulator_url: GridUrl,
    private_url: Option<GridUrl>,
    public_url: Option<GridUrl>,
    simulator_url: Option<GridUrl>,
    source_address: Option<IpAddr>,
    regions: Vec<Region>,
    hurry: u32,
    with_ogp: bool,
}

impl Builder {
    /// Reserves ports on 127.0.0.1.
    pub fn new(kind: Kind) -> Result<Self> {
        Self::on(kind, Ipv4Addr::LOCALHOST)
    }

    /// Reserves ports on `ip`. Only Linux has loopback addresses besides 127.0.0.1.
    pub fn on(kind: Kind, ip: Ipv4Addr) -> Result<Self> {
        let mut listeners = Vec::new();
        let mut reserve = |role| -> Result<GridUrl> {
            let listener = TcpListener::bind((ip, 0))?;
            let url = GridUrl::new(&ip.to_string(), listener.local_addr()?.port(), false)?;
            listeners.push((role, listener));
            Ok(url)
        };
        let inner_url = reserve(Listener::Public)?;
        let (inner_simulator_url, private_url) = match kind {
            Kind::Robust => (reserve(Listener::Simulator)?, Some(reserve(Listener::Private)?)),
            Kind::Standalone => (inner_url.clone(), None),
        };
        Ok(Self {
            kind,
            ip: ip.into(),
            listeners,
            inner_url,
            inner_simulator_url,
            private_url,
            public_url: None,
            simulator_url: None,
            source_address: None,
            regions: Vec::new(),
            hurry: 1,
            with_ogp: false,
        })
    }

    /// Where the public services listen: a gateway's upstream.
    pub fn inner_url(&self) -> &GridUrl {
        &self.inner_url
    }

    /// Where the simulator listens.
    pub fn inner_simulator_url(&self) -> &GridUrl {
        &self.inner_simulator_url
    }

    /// Robust's private port.
    pub fn private_url(&self) -> Option<&GridUrl> {
        self.private_url.as_ref()
    }

    /// The URL that the grid calls its own, when something else listens there.
    #[must_use]
    pub fn public_url(self, url: GridUrl) -> Self {
        Self { public_url: Some(url), ..self }
    }

    /// The URL that the simulator advertises, when something else listens there.
    #[must_use]
    pub fn simulator_url(self, url: GridUrl) -> Self {
        Self { simulator_url: Some(url), ..self }
    }

    /// The address that all of the grid's HTTP calls come from.
    #[must_use]
    pub fn source_address(self, ip: Ipv4Addr) -> Self {
        Self { source_address: Some(ip.into()), ..self }
    }

    /// Adds a region. The first is the default region and every resident's home.
    #[must_use]
    pub fn region(mut self, region: impl Into<Region>) -> Self {
        self.regions.push(region.into());
        self
    }

    /// Divides each of stock's waits (10 to 200 s) by `factor`, for tests of what never comes.
    #[must_use]
    pub fn hurry(self, factor: u32) -> Self {
        Self { hurry: factor.max(1), ..self }
    }

    /// Gives the simulator the calls that stock lacks and OGP needs: derez, and entities.
    #[must_use]
    pub fn with_ogp(self) -> Self {
        Self { with_ogp: true, ..self }
    }

    /// Starts answering, on the current tokio runtime.
    pub fn start(self) -> Result<Grid> {
        ensure!(!self.regions.is_empty(), "a grid needs a region");
        let (scope, simulator_scope) = (Scope::default(), Scope::default());
        let server = self.simulator_url.unwrap_or(self.inner_simulator_url);
        let mut scenes = Vec::new();
        for region in self.regions {
            let port = Port::bind(self.ip, Weather::default(), &simulator_scope)?;
            let site = Site {
                region,
                host: self.ip.to_string(),
                udp_port: port.address()?.port(),
                http_port: server.port(),
                server_uri: server.to_string(),
            };
            scenes.push(Arc::new(Scene::new(site, port)));
        }
        let grid = Grid(Arc::new(Shared {
            kind: self.kind,
            url: self.public_url.unwrap_or(self.inner_url),
            private_url: self.private_url,
            scenes,
            books: Mutex::default(),
            client: Client::new(self.source_address),
            hook: Mutex::default(),
            source_address: self.source_address,
            received: Mutex::default(),
            edit_leavers: Mutex::default(),
            hurry: self.hurry,
            with_ogp: self.with_ogp,
            scope,
            simulator_scope,
        }));
        for scene in &grid.0.scenes {
            let (shared, here) = (grid.0.clone(), scene.clone());
            scene.port.listen(move |packet, peer| shared.handle_packet(&here, packet, peer))?;
        }
        for (role, listener) in self.listeners {
            let shared = grid.0.clone();
            let process = if shared.is_simulator(role) { &grid.0.simulator_scope } else { &grid.0.scope };
            web::serve(listener, &grid.0.scope, process, move |request| shared.clone().route(role, request))?;
        }
        Ok(grid)
    }
}

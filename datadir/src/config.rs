//! `gridward.toml`: addresses and ports. It is read once, at start; trust is in `policy.toml`.

pub mod database;
mod draft;
mod own_hosts;
mod webhook;

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use gridward_net::{Ranges, client::local_url, guard};
use gridward_transit::MAX_SLOTS;
use gridward_wire::GridUrl;
use serde::{Deserialize, Deserializer, Serialize};

use self::database::hide_passwords;
pub use self::{
    database::DatabaseUrl,
    draft::{Draft, Extras},
    own_hosts::OwnHosts,
    webhook::Webhook,
};
use super::files;

pub const FILE_NAME: &str = "gridward.toml";
const VERSION: u32 = 1;
/// Well short of the time after which a trip with no record counts as abandoned.
const MAX_WAIT_SECONDS: u64 = 300;

/// Each key is described in `docs/configuration.md`.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(rename = "version")]
    _version: Option<u32>,
    pub public_url: GridUrl,
    #[serde(default)]
    pub aliases: Vec<GridUrl>,
    pub upstream: GridUrl,
    pub private_url: Option<GridUrl>,
    pub own_addresses: Option<OwnHosts>,
    #[serde(default)]
    pub allow_private: Ranges,
    #[serde(default)]
    pub accept_any_certificate: bool,
    #[serde(default)]
    pub sealed: bool,
    #[serde(default)]
    pub extra_routes: Vec<String>,
    #[serde(default)]
    pub extra_methods: Vec<String>,
    #[serde(default)]
    service_urls: Vec<GridUrl>,
    #[serde(default)]
    pub trusted_proxies: Ranges,
    #[serde(default)]
    pub fallback_regions: Vec<String>,
    pub database: Option<DatabaseUrl>,
    #[serde(default)]
    pub balancers: Ranges,
    pub listen: Listen,
    #[serde(default)]
    pub transit: Transit,
    pub node: Option<Node>,
    #[serde(default)]
    pub connect: HashMap<GridUrl, GridUrl>,
    pub tls: Option<TlsFiles>,
    #[serde(default)]
    pub simulators: Vec<Fronted>,
    #[serde(default)]
    pub services: Split,
    #[serde(default)]
    pub audit: Retention,
    pub webhook: Option<Webhook>,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Listen {
    pub public: SocketAddr,
    pub departures: SocketAddr,
    pub transit: Vec<SocketAddr>,
    pub admin: SocketAddr,
}

/// When trips pass through a transit region, and where viewers find it.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Transit {
    pub always: bool,
    pub direct_viewers: Vec<String>,
    pub wait_seconds: u64,
    #[serde(deserialize_with = "host")]
    host: Option<GridUrl>,
    #[serde(deserialize_with = "host")]
    pub outside_host: Option<GridUrl>,
}

impl Default for Transit {
    fn default() -> Self {
        Self { always: false, direct_viewers: Vec::new(), wait_seconds: 90, host: None, outside_host: None }
    }
}

/// What sets one of a grid's several gateways apart.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub listen: SocketAddr,
    #[serde(default, deserialize_with = "host")]
    transit_host: Option<GridUrl>,
}

/// The operator's own certificate. Relative paths start at the gateway's directory.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// The services that a grid runs in other processes, under public URLs of their own.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    pub inventory: Option<Fronted>,
    pub assets: Option<Fronted>,
}

/// A simulator or a service whose port the gateway has taken over.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fronted {
    pub url: GridUrl,
    pub listen: SocketAddr,
    pub upstream: GridUrl,
}

impl Config {
    pub fn load(dir: &Path) -> anyhow::Result<Self> {
        let path = dir.join(FILE_NAME);
        ensure!(
            path.exists(),
            "there is no {}; run `gridward init`, or name the directory with --dir",
            path.display()
        );
        Self::parse(&files::read_text(&path)?).with_context(|| path.display().to_string())
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        // First, so that a newer file is called newer, and not blamed for its unknown keys.
        let version = text
            .parse::<toml::Table>()
            .map_err(hide_passwords)?
            .get("version")
            .and_then(toml::Value::as_integer);
        if let Some(version) = version.filter(|version| *version != i64::from(VERSION)) {
            bail!("this file has version {version}, and this Gridward reads version {VERSION}");
        }
        let config: Self = toml::from_str(text).map_err(hide_passwords)?;
        config.check()?;
        Ok(config)
    }

    /// The `database` alone, so that records can be read while the rest of the file is wrong or missing.
    pub fn database_in(dir: &Path) -> anyhow::Result<Option<DatabaseUrl>> {
        #[derive(Deserialize)]
        struct Part {
            database: Option<DatabaseUrl>,
        }
        let path = dir.join(FILE_NAME);
        if !path.exists() {
            return Ok(None);
        }
        let part = toml::from_str::<Part>(&files::read_text(&path)?).map_err(hide_passwords);
        Ok(part.with_context(|| path.display().to_string())?.database)
    }

    /// The simulators and services, besides `upstream`, that the gateway stands in front of.
    pub fn fronted(&self) -> impl Iterator<Item = &Fronted> {
        self.simulators.iter().chain(&self.services.inventory).chain(&self.services.assets)
    }

    /// Whether `url` is one of our own grid's names.
    pub fn is_us(&self, url: &GridUrl) -> bool {
        self.public_url == *url || self.aliases.contains(url)
    }

    /// The grid's advertised services that the gateway does not stand before.
    pub fn unguarded_services(&self) -> impl Iterator<Item = &GridUrl> {
        self.service_urls.iter().filter(|url| self.fronted().all(|service| service.url != **url))
    }

    /// Whether `grid` is another grid on this one's host.
    pub fn shares_host_with(&self, grid: &GridUrl) -> bool {
        !self.is_us(grid)
            && self.aliases.iter().chain([&self.public_url]).any(|ours| ours.host() == grid.host())
    }

    /// Where the grid's simulators find the departures listener.
    pub fn departures_url(&self) -> GridUrl {
        let listener = self.listen.departures;
        let is_shared = self.node.is_some() || !self.balancers.0.is_empty();
        let own = local_url(listener).ok().filter(|_| !is_shared && !listener.ip().is_unspecified());
        own.unwrap_or_else(|| self.public_url.at(listener.port(), false))
    }

    /// Where viewers find the transit region that listens on `port`.
    pub fn transit_url(&self, port: u16) -> GridUrl {
        let host = self.node.as_ref().and_then(|node| node.transit_host.as_ref());
        host.or(self.transit.host.as_ref()).unwrap_or(&self.public_url).at(port, false)
    }

    /// Whether `url` names the departures listener itself.
    pub fn is_departures(&self, url: &GridUrl) -> bool {
        let listener = self.listen.departures;
        let mut names = std::iter::once(&self.public_url).chain(&self.aliases);
        url.port() == listener.port() && names.any(|name| name.host() == url.host())
            || url.ip().is_some_and(|address| guard::reaches((address, url.port()).into(), listener))
    }

    fn check(&self) -> anyhow::Result<()> {
        self.database.iter().try_for_each(DatabaseUrl::check)?;
        let Listen { public, departures, transit, .. } = &self.listen;
        ensure!(
            (2..=MAX_SLOTS.into()).contains(&transit.len()),
            "listen.transit needs 2 to {MAX_SLOTS} UDP ports, because a viewer tells regions apart by port"
        );
        ensure!(
            transit.iter().all(|address| address.is_ipv4() || address.ip().is_unspecified()),
            "listen.transit must take IPv4, which is all that viewers speak"
        );
        ensure!(
            ![public.port(), self.public_url.port()].contains(&departures.port()),
            "listen.departures needs a port of its own"
        );
        ensure!(
            self.transit.wait_seconds <= MAX_WAIT_SECONDS,
            "transit.wait_seconds is at most {MAX_WAIT_SECONDS}"
        );
        let reaches_us = |url: &GridUrl| {
            let local = url.host() == "localhost" || url.ip().is_some_and(|ip| ip.is_loopback());
            url.port() == public.port()
                && (url.ip() == Some(public.ip()) || local && public.ip().is_unspecified())
        };
        ensure!(
            self.upstream != self.public_url && !reaches_us(&self.upstream),
            "upstream is the gateway's own port; move OpenSimulator to another port and name that"
        );
        if let Some(route) = self
            .extra_routes
            .iter()
            .find(|route| !route.starts_with('/') || route.len() > 1 && route.ends_with('/'))
        {
            bail!("extra_routes: write {route:?} with a slash before it and none after, like \"/wifi\"");
        }
        self.check_nodes()
    }

    fn check_nodes(&self) -> anyhow::Result<()> {
        let own = [Some(Ipv4Addr::LOCALHOST.into()), local_url(self.listen.public)?.ip()];
        if let Some(own) = own.into_iter().flatten().find(|own| self.balancers.contains(*own)) {
            bail!(
                "balancers takes in {own}, from which this gateway calls itself; list just the balancer, and give \
                 one on this machine an address of its own, as with HAProxy's `source 127.0.0.2`"
            );
        }
        let Some(Node { listen, .. }) = &self.node else { return Ok(()) };
        ensure!(self.database.is_some(), "[node] needs a PostgreSQL URL in database, which all nodes share");
        ensure!(
            !listen.ip().is_unspecified() && listen.port() != 0,
            "node.listen is also where the other nodes call this one, so write its own address and port"
        );
        Ok(())
    }
}

fn host<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<GridUrl>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let host = GridUrl::new(text.trim(), 1, false).ok().filter(|_| !text.contains([':', '/']));
    let fault =
        || serde::de::Error::custom("write a host's name or IPv4 address, with no scheme and no port");
    host.ok_or_else(fault).map(Some)
}

/// The `[audit]` table of gridward.toml. Each limit is in days, and 0 is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Records and trips.
    pub keep_days: u32,
    /// Quarantined objects, from when they were held or released.
    pub quarantine_days: u32,
    /// Logins that never logged out, with their snapshots, from when they last crossed.
    pub login_days: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self { keep_days: 365, quarantine_days: 90, login_days: 30 }
    }
}

//! The config that `init` writes.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::Context;
use gridward_net::guard;
use gridward_wire::GridUrl;

use super::VERSION;

/// What is known of a grid when its gateway is set up.
pub struct Draft {
    pub public_url: GridUrl,
    pub aliases: Vec<GridUrl>,
    pub upstream: GridUrl,
    pub private_url: Option<GridUrl>,
    pub extras: Extras,
    /// The ports that the grid's regions have.
    pub region_ports: Vec<u16>,
}

/// `extra_routes`, `extra_methods` and `service_urls`.
#[derive(Debug, Default, Clone, serde::Serialize)]
pub struct Extras {
    pub routes: Vec<String>,
    pub methods: Vec<String>,
    pub service_urls: Vec<String>,
}

impl Draft {
    pub fn new(public_url: GridUrl, upstream: GridUrl) -> Self {
        Self {
            public_url,
            aliases: Vec::new(),
            upstream,
            private_url: None,
            extras: Extras::default(),
            region_ports: Vec::new(),
        }
    }

    pub fn to_toml(&self) -> anyhow::Result<String> {
        let Self { public_url, upstream, .. } = self;
        let public = public_url.port();
        // Robust's private port follows the public one. Low ports would need root.
        let taken = [Some(upstream.port()), self.private_url.as_ref().map(GridUrl::port)];
        let first = if (1024..65_000).contains(&public) { public + 2 } else { 8004 };
        let mut free =
            (first..).filter(|port| !taken.contains(&Some(*port)) && !self.region_ports.contains(port));
        let mut next = || free.next().context("no ports are left");
        let (departures, transit_a, transit_b, admin) = (next()?, next()?, next()?, next()?);

        let aliases = toml::Value::from(self.aliases.iter().map(GridUrl::to_string).collect::<Vec<_>>());
        let private_url = match &self.private_url {
            Some(url) => format!("private_url = \"{url}\""),
            None => "# private_url = \"http://127.0.0.1:8003/\"".into(),
        };
        let [routes, methods, service_urls] =
            [&self.extras.routes, &self.extras.methods, &self.extras.service_urls]
                .map(|list| toml::Value::from(list.clone()));
        let allow_private = toml::Value::from(Vec::from_iter(self.test_network()));
        let any = if public_url.ip().is_some_and(|ip| ip.is_ipv6()) { "[::]" } else { "0.0.0.0" };
        let is_local = upstream.host() == "localhost" || upstream.ip().is_some_and(|ip| ip.is_loopback());
        let simulators = if is_local { "127.0.0.1" } else { any };
        Ok(format!(
            r#"# Where Gridward stands. Read at start. Who may come and go is in policy.toml.
version = {VERSION}

# The grid's GatekeeperURI and HomeURI, and any other names that it goes by.
public_url = "{public_url}"
aliases = {aliases}

# Where OpenSimulator itself now listens. Keep that port closed to the outside if you can.
upstream = "{upstream}"
# Robust's private port, for checking inventory and clearing up after a failed trip.
{private_url}

# Where the grid's own simulators call from. Left out: this machine, upstream and public_url.
# own_addresses = ["default", "10.0.0.0/24", "sim2.grid.example"]

# Private ranges that other grids may name as their address.
allow_private = {allow_private}

# What else the grid serves on its public port: paths with all below them, and XML-RPC methods.
extra_routes = {routes}
extra_methods = {methods}
# Where the grid advertises inventory or assets apart from public_url.
service_urls = {service_urls}

[listen]
public = "{any}:{public}"  # HTTP and TLS; open to all
departures = "{simulators}:{departures}"  # for the grid's own simulators; 0.0.0.0 if any is on another machine
transit = ["0.0.0.0:{transit_a}", "0.0.0.0:{transit_b}"]  # UDP; open to all
admin = "127.0.0.1:{admin}"

# Your own certificate, reloaded when it is renewed. Left out: a self-signed one.
# [tls]
# certificate = "/etc/letsencrypt/live/grid.example/fullchain.pem"
# key = "/etc/letsencrypt/live/grid.example/privkey.pem"
"#
        ))
    }

    /// The private range that `public_url` is in, if any. Only grids in that range can reach it.
    fn test_network(&self) -> Option<String> {
        let host = self.public_url.host();
        let is_local_name = matches!(host.rsplit('.').next(), Some("localhost" | "test"));
        let address = self.public_url.ip().or(is_local_name.then_some(IpAddr::V4(Ipv4Addr::LOCALHOST)))?;
        guard::private_range(address).map(|range| range.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn config(public_url: &str, upstream: &str) -> anyhow::Result<Config> {
        let (public_url, upstream) = (public_url.parse().unwrap(), upstream.parse().unwrap());
        Config::parse(&Draft::new(public_url, upstream).to_toml()?)
    }

    #[test]
    fn ports_follow_the_public_one_and_avoid_the_grids_own() {
        let listen = config("grid.example:8002", "127.0.0.1:8005").unwrap().listen;
        let ports =
            [listen.departures, listen.transit[0], listen.transit[1], listen.admin].map(|at| at.port());
        assert_eq!(ports, [8004, 8006, 8007, 8008]);
    }

    #[test]
    fn the_regions_ports_are_left_free() {
        let draft = Draft::new("grid.example:8002".parse().unwrap(), "127.0.0.1:18002".parse().unwrap());
        let listen =
            Config::parse(&Draft { region_ports: (8004..=8009).collect(), ..draft }.to_toml().unwrap())
                .unwrap()
                .listen;
        assert_eq!([listen.departures.port(), listen.admin.port()], [8010, 8013]);
    }

    #[test]
    fn departures_listens_on_loopback_unless_the_grid_is_elsewhere() {
        let url = |upstream| config("grid.example:8002", upstream).unwrap().departures_url().to_string();
        assert_eq!(url("localhost:8012"), "http://127.0.0.1:8004/");
        assert_eq!(url("10.0.0.5:8002"), "http://grid.example:8004/");
    }

    #[test]
    fn private_addresses_are_allowed_only_to_a_grid_that_has_one() {
        let allows = |url, address: &str| {
            config(url, "127.0.0.1:1").unwrap().allow_private.contains(address.parse().unwrap())
        };
        assert!(allows("192.168.1.5:8002", "192.168.7.7") && !allows("192.168.1.5:8002", "127.0.0.1"));
        assert!(allows("alpha.test:8002", "127.0.0.2") && !allows("grid.example:8002", "127.0.0.1"));
    }

    #[test]
    fn an_upstream_that_is_the_gateway_itself_is_refused() {
        let error = config("grid.example:8002", "127.0.0.1:8002").unwrap_err().to_string();
        assert!(error.starts_with("upstream is the gateway's own port"), "{error}");
    }
}

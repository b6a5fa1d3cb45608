//! The small calls that several steps make.

use std::{
    fmt::Display,
    io,
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use gridward_net::client::{Call, CallError};
use gridward_wire::{Address, GridUrl, region::Hyperlink, xml::Element};
use http::{Method, header};
use tokio::{net::TcpStream, time::timeout};

use super::report::{Trouble, failure};
use crate::grids::Grid;

const CONNECT_WAIT: Duration = Duration::from_secs(3);

/// What a port says of its grid. Simulators and some grids say nothing.
#[derive(Default)]
pub(super) struct GridInfo {
    members: Option<Element>,
    /// The server's clock, and ours when it was read.
    pub(super) clocks: Option<(SystemTime, SystemTime)>,
    /// Where the port sends its callers instead.
    pub(super) redirect: Option<GridUrl>,
}

impl GridInfo {
    pub(super) async fn of(grid: &Grid) -> Result<Self, CallError> {
        let reply =
            grid.client.exchange(Call::new(Method::GET, format!("{}get_grid_info", grid.url))).await?;
        let date = reply.headers().get(header::DATE).and_then(|date| date.to_str().ok());
        let location = reply.headers().get(header::LOCATION).filter(|_| reply.status().is_redirection());
        Ok(Self {
            redirect: location.and_then(|to| Some(GridUrl::split(to.to_str().ok()?).ok()?.0)),
            members: Element::parse(reply.body()).ok().filter(|root| root.name == "gridinfo"),
            clocks: date
                .and_then(|date| httpdate::parse_http_date(date).ok())
                .map(|at| (at, SystemTime::now())),
        })
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        Some(self.members.as_ref()?.child(name)?.text.trim())
    }

    pub(super) fn url(&self, name: &str) -> Option<GridUrl> {
        self.text(name)?.parse().ok()
    }
}

/// A gatekeeper's `GatekeeperURI`, with which it begins each region's external name.
pub(super) fn own_name(link: &Hyperlink) -> Option<GridUrl> {
    link.external_name.parse::<Address>().ok().map(|address| address.grid)
}

/// The first of `addresses` that takes a connection.
pub(super) async fn connect(addresses: &[SocketAddr]) -> Result<SocketAddr, CallError> {
    let mut failure = CallError::Dns;
    for &address in addresses {
        failure = match timeout(CONNECT_WAIT, TcpStream::connect(address)).await {
            Ok(Ok(_)) => return Ok(address),
            Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused => CallError::Refused,
            Ok(Err(error)) => CallError::Broken(error.to_string()),
            Err(_) => CallError::Timeout,
        };
    }
    Err(failure)
}

pub(super) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// No answer at all says nothing of how `host` is spelled.
pub(super) fn resolver_failure(host: &str) -> Trouble {
    failure(
        "resolver-failed",
        format!("{host} {}.", CallError::Resolver),
        "See that this machine reaches its DNS resolver. If it does, that name's own servers are down.",
    )
}

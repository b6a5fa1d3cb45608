//! What a node that passes a call on says of its caller.

use std::{fmt, net::IpAddr};

use gridward_certs::Pin;

/// Holds the [`Origin`] of a call that is passed on. No other listener reads it.
pub(super) const CALLER: &str = "gridward-caller";

/// The listener at which a call reached the first node. Its request carries this as an extension.
#[derive(Debug, Clone, Copy)]
pub(super) enum Entrance {
    Public,
    Departures,
}

/// What the first node knows of the caller. This one draws its own conclusions.
pub(super) struct Origin {
    pub(super) entrance: Entrance,
    pub(super) address: IpAddr,
    pub(super) key: Option<Pin>,
}

impl Origin {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let entrance = match words.next()? {
            "public" => Entrance::Public,
            "departures" => Entrance::Departures,
            _ => return None,
        };
        let address = words.next()?.parse().ok()?;
        Some(Self { entrance, address, key: words.next().map(str::parse).transpose().ok()? })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let entrance = match self.entrance {
            Entrance::Public => "public",
            Entrance::Departures => "departures",
        };
        write!(f, "{entrance} {}", self.address)?;
        self.key.map_or(Ok(()), |key| write!(f, " {key}"))
    }
}

//! What a node that passes a call on says of its caller.

use std::{fmt, net::IpAddr};

use gridward_certs::Pin;

/// Holds the [`Origin`] of a call that is passed on. No other listener reads it.
pub(super) const CALLER: &str = "gridward-caller";

/// A request that another node has passed on carries this as an extension.
#[derive(Debug, Clone, Copy)]
pub(super) struct Relayed;

/// What the first node knows of the caller. This one draws its own conclusions.
pub(super) struct Origin {
    pub(super) address: IpAddr,
    pub(super) key: Option<Pin>,
}

impl Origin {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut words = text.strip_prefix("public ")?.split(' ');
        let address = words.next()?.parse().ok()?;
        Some(Self { address, key: words.next().map(str::parse).transpose().ok()? })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "public {}", self.address)?;
        self.key.map_or(Ok(()), |key| write!(f, " {key}"))
    }
}

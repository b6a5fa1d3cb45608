//! What a node that passes a call on says of its caller.

use std::{fmt, net::IpAddr};

use crate::Pin;

/// Holds the [`Origin`] of a call that is passed on. No other listener reads it.
pub const CALLER: &str = "gridward-caller";

/// A request that another node has passed on carries this as an extension.
#[derive(Debug, Clone, Copy)]
pub struct Relayed;

/// What the first node knows of the caller. This one draws its own conclusions.
pub struct Origin {
    /// Where the call came from.
    pub address: IpAddr,
    /// The key that the caller proved, if any.
    pub key: Option<Pin>,
}

impl Origin {
    /// Reads the value of the [`CALLER`] header.
    pub fn parse(text: &str) -> Option<Self> {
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

//! Lists of IP addresses, as the config writes them.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

/// Addresses and CIDR ranges.
#[derive(Debug, Clone, Default)]
pub struct Ranges(pub Vec<IpNet>);

impl Ranges {
    pub fn parse_one(text: &str) -> Option<IpNet> {
        text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&address.to_canonical()))
    }
}

impl<'de> Deserialize<'de> for Ranges {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let range = |text: &String| {
            Self::parse_one(text.trim()).ok_or_else(|| {
                serde::de::Error::custom(format!("{text:?} is not an IP address or a range like 10.0.0.0/24"))
            })
        };
        Vec::deserialize(deserializer)?.iter().map(range).collect::<Result<_, _>>().map(Self)
    }
}

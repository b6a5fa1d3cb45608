//! `own_addresses` in the config.

use gridward_net::Ranges;
use gridward_wire::GridUrl;
use serde::{Deserialize, Deserializer, de::Error};

#[derive(Debug, Clone, Default)]
pub struct OwnHosts {
    pub ranges: Ranges,
    /// Only the host of each counts.
    pub names: Vec<GridUrl>,
    /// Whether the list has the word `default`, and so adds to the hosts that count without it.
    pub has_default: bool,
}

impl<'de> Deserialize<'de> for OwnHosts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut own = Self::default();
        for text in Vec::<String>::deserialize(deserializer)?.iter().map(|text| text.trim()) {
            let is_name = !text.contains([':', '/'])
                && text.rsplit('.').next().is_some_and(|last| last.starts_with(char::is_alphabetic));
            match (Ranges::parse_one(text), GridUrl::new(text, 1, false)) {
                _ if text.eq_ignore_ascii_case("default") => own.has_default = true,
                (Some(range), _) => own.ranges.0.push(range),
                (None, Ok(name)) if is_name => own.names.push(name),
                _ => {
                    let fault = format!(
                        "{text:?} is not an IP address or a range like 10.0.0.0/24, nor a host's name"
                    );
                    return Err(D::Error::custom(fault));
                }
            }
        }
        Ok(own)
    }
}

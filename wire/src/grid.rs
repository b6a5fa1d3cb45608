//! The identity of a grid.

use std::{
    fmt,
    hash::{Hash, Hasher},
    net::{IpAddr, Ipv6Addr},
    str::FromStr,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Malformed;

/// The longest name that DNS carries.
const MAX_HOST_BYTES: usize = 253;

/// A grid's or a simulator's base URL: `http://grid.example:8002/`.
///
/// Two are equal when host and port are, whatever the scheme, which is how OpenSimulator
/// compares grids (`OSHHTPHost`).
#[derive(Clone)]
pub struct GridUrl {
    host: String,
    port: u16,
    tls: bool,
}

impl GridUrl {
    /// `host` is a DNS name or an IP address; an IPv6 address may be in brackets.
    pub fn new(host: &str, port: u16, tls: bool) -> Result<Self, Malformed> {
        if port == 0 {
            return Err(Malformed::new("0 is not a port"));
        }
        let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        if let Ok(address) = bare.parse::<Ipv6Addr>() {
            return Ok(Self { host: address.to_canonical().to_string(), port, tls });
        }
        // A final dot names the same host, and would otherwise slip past a block.
        let name = host.strip_suffix('.').unwrap_or(host);
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
        };
        if name.len() > MAX_HOST_BYTES || !name.split('.').all(is_label) {
            return Err(Malformed::new(format_args!("{host:?} is not a host name")));
        }
        Ok(Self { host: name.to_ascii_lowercase(), port, tls })
    }

    /// Splits a URL into its base and the rest, which is empty or starts with `/`.
    pub fn split(url: &str) -> Result<(Self, &str), Malformed> {
        let (tls, rest) = match url.split_once("://") {
            None => (false, url),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (false, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (true, rest),
            Some(_) => return Err(Malformed::new(format_args!("{url:?} is not an http or https URL"))),
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, parse_port(port)?),
            _ => (authority, default_port(tls)),
        };
        Ok((Self::new(host, port, tls)?, path))
    }

    /// The host in lower case, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port, which is 80 or 443 when none was written.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether it was written with `https`.
    pub fn tls(&self) -> bool {
        self.tls
    }

    /// The host, when it is an IP address.
    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    /// `host:port`.
    pub fn authority(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    /// The same host at another port or scheme.
    pub fn at(&self, port: u16, tls: bool) -> Self {
        Self { host: self.host.clone(), port, tls }
    }
}

pub(crate) fn default_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}

pub(crate) fn parse_port(digits: &str) -> Result<u16, Malformed> {
    let port = digits.parse().ok().filter(|_| digits.bytes().all(|b| b.is_ascii_digit()));
    port.ok_or_else(|| Malformed::new(format_args!("{digits:?} is not a port (1 to 65535)")))
}

impl FromStr for GridUrl {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        match Self::split(text.trim())? {
            (url, "" | "/") => Ok(url),
            _ => Err(Malformed::new(format_args!("{text:?} has a path; a grid's URL ends at the port"))),
        }
    }
}

/// OpenSimulator's canonical form, `scheme://host:port/`.
impl fmt::Display for GridUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}/", if self.tls { "https" } else { "http" }, self.authority())
    }
}

impl fmt::Debug for GridUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for GridUrl {
    fn eq(&self, other: &Self) -> bool {
        self.port == other.port && self.host == other.host
    }
}

impl Eq for GridUrl {}

impl Hash for GridUrl {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.host, self.port).hash(state);
    }
}

impl Serialize for GridUrl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for GridUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> GridUrl {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_grid_are_equal() {
        for spelling in ["g.example", "HTTP://G.Example/", "https://g.example:80", " g.example.:80/ "] {
            assert_eq!(url(spelling), url("http://g.example:80/"), "{spelling}");
        }
        assert_ne!(url("g.example:8002"), url("g.example:8003"));
        assert_eq!(url("[::ffff:192.0.2.1]:1"), url("192.0.2.1:1"));
    }

    #[test]
    fn it_prints_in_canonical_form() {
        assert_eq!(url("https://G.example").to_string(), "https://g.example:443/");
        assert_eq!(url("[2001:DB8::1]").to_string(), "http://[2001:db8::1]:80/");
    }

    #[test]
    fn what_could_name_another_host_is_refused() {
        for text in
            ["", "a@g.example", "g.example/x", "g.example?x", "g.example:+80", "g..example", "g.example:0"]
        {
            assert!(text.parse::<GridUrl>().is_err(), "{text}");
        }
    }
}

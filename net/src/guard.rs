//! Keeps other grids from aiming the gateway, or a viewer, at a private address.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::LazyLock,
    time::Duration,
};

use dns_lookup::LookupErrorKind;
use gridward_wire::GridUrl;
use ipnet::IpNet;
use tokio::sync::Semaphore;

use super::{Ranges, client::CallError};
use crate::task;

/// Past glibc's first retry, which comes after 5 s, and inside the wait for a whole call.
const DNS_WAIT: Duration = Duration::from_secs(7);
/// Each holds a thread until the resolver gives up, and logins need those threads too.
const MAX_LOOKUPS: usize = 64;
/// Addresses of one name that are worth trying.
const MAX_ADDRESSES: usize = 4;

static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
     192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 ::/96 64:ff9b:1::/48 fc00::/7 fe80::/9 ff00::/8"
        .split_whitespace()
        .flat_map(str::parse)
        .collect()
});

/// The private, loopback, link-local or reserved range that `address` lies in.
pub fn private_range(address: IpAddr) -> Option<IpNet> {
    let address = match address {
        // NAT64 carries an IPv4 address in its last 32 bits.
        IpAddr::V6(v6)
            if v6.to_bits() >> 32 == Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0).to_bits() >> 32 =>
        {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        other => other.to_canonical(),
    };
    NOT_PUBLIC.iter().find(|range| range.contains(&address)).copied()
}

/// Whether a connection to `target` would end at this machine's `listener`.
pub fn reaches(target: SocketAddr, listener: SocketAddr) -> bool {
    let address = target.ip().to_canonical();
    // Only one of this machine's own addresses can be bound.
    let is_local = || std::net::UdpSocket::bind((address, 0)).is_ok();
    target.port() == listener.port()
        && (address == listener.ip()
            || address.is_unspecified()
            || listener.ip().is_unspecified() && is_local())
}

/// The addresses of `url`, IPv4 first as in OpenSimulator. With `allowed`, only those that are
/// public or in it. Callers connect to these very addresses, so DNS cannot change its answer.
pub async fn resolve(url: &GridUrl, allowed: Option<&Ranges>) -> Result<Vec<SocketAddr>, CallError> {
    let found = match url.ip() {
        Some(address) => vec![address],
        None => tokio::time::timeout(DNS_WAIT, look_up(url.host().to_owned()))
            .await
            .or(Err(CallError::Resolver))??,
    };
    let found: Vec<_> = found.into_iter().map(|address| SocketAddr::new(address, url.port())).collect();
    let first = found.first().ok_or(CallError::Dns)?.ip();
    let permitted =
        |at: &SocketAddr| allowed.is_none_or(|ok| private_range(at.ip()).is_none() || ok.contains(at.ip()));
    let mut addresses: Vec<_> = found.into_iter().filter(permitted).collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    addresses.truncate(MAX_ADDRESSES);
    if addresses.is_empty() { Err(CallError::Private(first)) } else { Ok(addresses) }
}

async fn look_up(host: String) -> Result<Vec<IpAddr>, CallError> {
    static LOOKUPS: Semaphore = Semaphore::const_new(MAX_LOOKUPS);
    let permit = LOOKUPS.acquire().await;
    let found = task::blocking(move || {
        let _permit = permit;
        dns_lookup::lookup_host(&host).map(Vec::from_iter).map_err(|error| match error.kind() {
            LookupErrorKind::Again | LookupErrorKind::Fail | LookupErrorKind::System => CallError::Resolver,
            _ => CallError::Dns,
        })
    });
    found.await.unwrap_or(Err(CallError::Resolver))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_addresses_are_known_in_every_notation() {
        assert_eq!(NOT_PUBLIC.len(), 15);
        let is_private = |text: &str| private_range(text.parse().unwrap()).is_some();
        for text in [
            "127.0.0.2",
            "0.0.0.0",
            "169.254.1.1",
            "::1",
            "::",
            "::ffff:10.0.0.1",
            "64:ff9b::a00:1",
            "fd00::1",
        ] {
            assert!(is_private(text), "{text}");
        }
        for text in ["203.0.113.7", "172.32.0.1", "2001:db8::1", "64:ff9b::cb00:7107"] {
            assert!(!is_private(text), "{text}");
        }
    }

    #[test]
    fn a_listener_is_reached_by_every_address_that_it_takes() {
        let reaches =
            |target: &str, listener: &str| reaches(target.parse().unwrap(), listener.parse().unwrap());
        for target in ["127.0.0.1:7", "0.0.0.0:7", "[::ffff:127.0.0.1]:7"] {
            assert!(reaches(target, "127.0.0.1:7") && reaches(target, "0.0.0.0:7"), "{target}");
        }
        assert!(!reaches("127.0.0.1:8", "0.0.0.0:7") && !reaches("203.0.113.7:7", "0.0.0.0:7"));
    }

    #[tokio::test]
    async fn loopback_is_refused_unless_allowed() {
        let url = "127.0.0.1:9".parse().unwrap();
        assert_eq!(
            resolve(&url, Some(&Ranges::default())).await,
            Err(CallError::Private([127, 0, 0, 1].into()))
        );
        assert!(resolve(&url, Some(&Ranges(vec!["127.0.0.0/8".parse().unwrap()]))).await.is_ok());
    }
}

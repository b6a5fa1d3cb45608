//! The last good addresses of the grid's own hosts and of the policy's grids.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use gridward_datadir::config::Config;
use gridward_net::{Ranges, client::CallError, guard};
use gridward_wire::GridUrl;
use ipnet::IpNet;
use parking_lot::Mutex;

const MAX_LOOKUPS_AT_ONCE: usize = 8;
/// What is not looked up by then waits for the next round, and goes first in it.
const ROUND_WAIT: Duration = Duration::from_secs(20);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// Many grids are on a home line, whose address changes.
pub(super) const OWN_LIFETIME: Duration = Duration::from_secs(60);

/// A name keeps its addresses until it has new ones. Otherwise an outage would lift blocks, and so
/// could a blocked grid that withdraws its name.
#[derive(Default)]
pub(crate) struct Names(Mutex<HashMap<String, Name>>);

/// The addresses of each host.
pub(super) type Known = BTreeMap<String, Vec<IpAddr>>;

#[derive(Default)]
struct Name {
    addresses: Vec<IpAddr>,
    asked: Option<Instant>,
    resolver_failed: bool,
}

impl Names {
    /// With the addresses that [`Self::all`] gave before a restart.
    pub(super) fn remembering(known: Known) -> Self {
        let name = |(host, addresses)| (host, Name { addresses, ..Name::default() });
        Self(Mutex::new(known.into_iter().map(name).collect()))
    }

    pub(super) fn all(&self) -> Known {
        let names = self.0.lock();
        let known = names.iter().filter(|(_, name)| !name.addresses.is_empty());
        known
            .map(|(host, name)| {
                (host.clone(), BTreeSet::from_iter(name.addresses.clone()).into_iter().collect())
            })
            .collect()
    }

    /// Those that the operator lists. By default: this machine, and wherever the grid's own URLs lead.
    pub(crate) async fn own_addresses(&self, config: &Config) -> Ranges {
        let urls = own_urls(config);
        self.refresh(&urls, OWN_LIFETIME).await;
        let loopback = guard::private_range(Ipv4Addr::LOCALHOST.into())
            .into_iter()
            .chain([IpAddr::from(Ipv6Addr::LOCALHOST).into()]);
        let named = urls.iter().flat_map(|url| self.addresses(url)).map(IpNet::from);
        let listed = config.own_addresses.iter().flat_map(|own| own.ranges.0.clone());
        Ranges(loopback.filter(|_| has_default(config)).chain(named).chain(listed).collect())
    }

    /// Looks up each host whose last lookup is older than `lifetime`, or met a failing resolver.
    pub(super) async fn refresh(&self, urls: &[GridUrl], lifetime: Duration) {
        let mut due = Vec::new();
        for url in urls {
            let mut names = self.0.lock();
            let name = names.entry(url.host().to_owned()).or_default();
            let lifetime = if name.resolver_failed { lifetime.min(RETRY_AFTER) } else { lifetime };
            due.extend(
                name.asked.is_none_or(|asked| asked.elapsed() >= lifetime).then(|| (name.asked, url.clone())),
            );
        }
        due.sort_by_key(|(asked, _)| *asked);
        let round = stream::iter(due).for_each_concurrent(MAX_LOOKUPS_AT_ONCE, |(_, url)| async move {
            self.note(url.host(), guard::resolve(&url, None).await);
        });
        let _ = tokio::time::timeout(ROUND_WAIT, round).await;
    }

    pub(super) fn addresses(&self, url: &GridUrl) -> Vec<IpAddr> {
        self.0.lock().get(url.host()).map(|name| name.addresses.clone()).unwrap_or_default()
    }

    pub(super) fn keep_only(&self, is_wanted: impl Fn(&str) -> bool) {
        self.0.lock().retain(|host, _| is_wanted(host));
    }

    /// A message for the operator if the resolver is failing. One grid's broken name server is no outage.
    pub(crate) fn outage(&self, config: &Config) -> Option<String> {
        let (names, own) = (self.0.lock(), own_urls(config));
        let is_own = |host: &str| own.iter().any(|url| url.host() == host);
        let counted = names.iter().filter(|(host, name)| {
            host.parse::<IpAddr>().is_err() && (is_own(host) || !name.addresses.is_empty())
        });
        let (failing, sound): (Vec<_>, Vec<_>) = counted.partition(|(_, name)| name.resolver_failed);
        let hosts = || failing.iter().map(|(host, _)| host.as_str());
        let host =
            hosts().find(|host| is_own(host)).or(hosts().min().filter(|_| failing.len() >= sound.len()))?;
        Some(format!(
            "This machine's DNS resolver does not answer for {host}. The last known addresses hold."
        ))
    }

    fn note(&self, host: &str, found: Result<Vec<SocketAddr>, CallError>) {
        let mut names = self.0.lock();
        let name = names.entry(host.to_owned()).or_default();
        match &found {
            Ok(found) => name.addresses = found.iter().map(SocketAddr::ip).collect(),
            Err(error) if !name.addresses.is_empty() && !name.resolver_failed => {
                tracing::warn!("{host} {error}; its last known addresses hold");
            }
            Err(_) => {}
        }
        (name.asked, name.resolver_failed) = (Some(Instant::now()), found == Err(CallError::Resolver));
    }
}

pub(super) fn own_urls(config: &Config) -> Vec<GridUrl> {
    let usual =
        [&config.upstream, &config.public_url].into_iter().chain(config.fronted().map(|it| &it.upstream));
    let listed = config.own_addresses.iter().flat_map(|own| &own.names);
    usual.filter(|_| has_default(config)).chain(listed).cloned().collect()
}

fn has_default(config: &Config) -> bool {
    config.own_addresses.as_ref().is_none_or(|own| own.has_default)
}

#[cfg(test)]
mod tests {
    use gridward_datadir::config::Draft;

    use super::*;

    fn config() -> Config {
        let (public_url, upstream) = ("own.example:8002".parse().unwrap(), "127.0.0.1:1".parse().unwrap());
        Config::parse(&Draft::new(public_url, upstream).to_toml().unwrap()).unwrap()
    }

    fn answer(address: [u8; 4]) -> Result<Vec<SocketAddr>, CallError> {
        Ok(vec![(address, 80).into()])
    }

    #[tokio::test]
    async fn the_last_good_addresses_hold_and_the_outage_is_told_until_it_ends() {
        let (names, config) = (Names::default(), config());
        names.note("own.example", answer([192, 0, 2, 1]));
        names.note("own.example", Err(CallError::Resolver));
        assert!(names.own_addresses(&config).await.contains([192, 0, 2, 1].into()));
        assert!(names.outage(&config).unwrap().contains("own.example"));

        names.note("own.example", answer([192, 0, 2, 2]));
        assert!(!names.own_addresses(&config).await.contains([192, 0, 2, 1].into()));
        assert_eq!(names.outage(&config), None);
    }

    #[tokio::test]
    async fn listed_names_replace_the_default_hosts_unless_the_list_says_default() {
        let names = Names::default();
        names.note("own.example", answer([192, 0, 2, 1]));
        names.note("sim.example", answer([192, 0, 2, 2]));
        for (list, has_default) in [(r#"["sim.example"]"#, false), (r#"["Default", "sim.example"]"#, true)] {
            let mut config = config();
            config.own_addresses = serde_json::from_str(list).unwrap();
            let own = names.own_addresses(&config).await;
            assert_eq!([1, 2].map(|host| own.contains([192, 0, 2, host].into())), [has_default, true]);
        }
    }

    #[test]
    fn one_grids_broken_name_keeps_its_addresses_and_is_no_outage() {
        let names = Names::default();
        for host in ["a.example", "b.example", "rough.example"] {
            names.note(host, answer([192, 0, 2, 9]));
        }
        for error in [CallError::Dns, CallError::Resolver] {
            names.note("rough.example", Err(error));
            assert_eq!(names.addresses(&"rough.example".parse().unwrap()), [IpAddr::from([192, 0, 2, 9])]);
            assert_eq!(names.outage(&config()), None);
        }
        names.note("a.example", Err(CallError::Resolver));
        assert!(names.outage(&config()).is_some());
    }
}

//! Our own ports: those that must be open, and those that should not be.
//!
//! From this machine a firewall often does not apply. Only a partner sees the ports as others do.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
};

use gridward_datadir::config::Config;
use gridward_net::{
    client::{CallError, local_url},
    echo, guard,
};
use gridward_wire::GridUrl;
use ipnet::IpNet;

use super::{
    Doctor, Report,
    probes::{connect, listed, resolver_failure},
    report::{Finding, Trouble, failure, warning},
    seal,
};
use crate::{
    grids::{Grid, Target, hosts::Names},
    ops::{hook, status::Status},
    partners::Hello,
    refusal::Refusal,
};

const ASK_A_PARTNER: &str = "`gridward doctor PARTNER` tests this from outside";

/// `target` is our default region, if the grid answered.
pub(super) async fn examine(
    doctor: &Doctor<'_>,
    serving: bool,
    target: Option<&Target>,
    report: &mut Report,
) {
    report.note("own-addresses", own_addresses(doctor.config, target).await);
    let Some(host) = report.take("public-name", public_name(doctor.config).await) else { return };
    if serving {
        let loops_back = report.take("public-port", public_port(doctor).await).is_some();
        report.note("departures", departures(doctor).await);
        report.note("transit", transit(doctor.config, loops_back.then_some(host)).await);
    }
    // The ports of a grid that is down are closed, and say nothing of the firewall.
    if target.is_some() {
        report.note("private-ports", private_ports(doctor, host, target).await);
    }
    if let Some(target) = target.filter(|_| serving) {
        report.note("sealed", seal::examine(doctor, &target.region.server).await);
    }
}

/// The ports of ours that nobody outside needs. A standalone's inner port is also its simulator's,
/// and viewers do need that.
pub(super) fn inner_ports(config: &Config, target: Option<&Target>) -> Vec<u16> {
    let simulators =
        config.simulators.iter().map(|sealed| &sealed.url).chain(target.map(|at| &at.region.server));
    let needed: Vec<_> = simulators.chain([&config.public_url]).map(GridUrl::port).collect();
    let inner = upstreams(config).chain(&config.private_url).map(GridUrl::port);
    Vec::from_iter(BTreeSet::from_iter(inner.filter(|port| !needed.contains(port))))
}

/// Where OpenSimulator serves what the gateway offers to other grids.
fn upstreams(config: &Config) -> impl Iterator<Item = &GridUrl> {
    let split = config.services.inventory.iter().chain(&config.services.assets);
    split.map(|service| &service.upstream).chain([&config.upstream])
}

async fn own_addresses(config: &Config, target: Option<&Target>) -> Finding {
    let (own, listener) = (Names::default().own_addresses(config).await, config.listen.public);
    const LIST_THEM: &str =
        "Forward in a way that keeps callers' addresses, or list just the simulators' in own_addresses.";
    let public = guard::resolve(&config.public_url, None).await.unwrap_or_default();
    // A balancer or a trusted proxy names each caller.
    let may_hide = config.balancers.0.is_empty() && config.trusted_proxies.0.is_empty();
    if may_hide
        && listener.ip().is_loopback()
        && own.contains(listener.ip())
        && !public.iter().any(|at| at.ip().is_loopback())
    {
        let text = format!(
            "Callers can reach {listener} only through a forwarder, and so all count as the grid's own simulators."
        );
        return Err(failure("addresses-hidden", text, LIST_THEM));
    }
    if may_hide && config.own_addresses.is_none() && listener.port() != config.public_url.port() {
        let text = format!(
            "Something forwards port {} to {listener}. If it hides callers' addresses, all count as the grid's own simulators.",
            config.public_url.port()
        );
        return Err(warning("behind-forwarder", text, format!("{LIST_THEM} {ASK_A_PARTNER}.")));
    }
    if let Some(simulator) = target.map(|target| &target.region.udp).filter(|_| config.private_url.is_none())
        && let Ok(addresses) = guard::resolve(simulator, None).await
        && !addresses.iter().any(|at| own.contains(at.ip()))
    {
        let text = format!("The simulator at {} is not among the grid's own addresses.", simulator.host());
        let mend = "Unless it calls from another, add its address to own_addresses; with the hook, nobody can leave it.";
        return Err(warning("simulator-not-own", text, mend));
    }
    Ok(format!("Calls from {} count as the grid's own simulators.", listed(IpNet::aggregate(&own.0))))
}

async fn public_name(config: &Config) -> Result<(String, IpAddr), Trouble> {
    let host = config.public_url.host();
    let addresses = match guard::resolve(&config.public_url, None).await {
        Err(CallError::Resolver) => return Err(resolver_failure(host)),
        found => found.unwrap_or_default(),
    };
    match addresses.iter().map(SocketAddr::ip).find(IpAddr::is_ipv4) {
        Some(address) if guard::private_range(address).is_some() => {
            Ok((format!("{host} is {address} here, which only a private network can reach."), address))
        }
        Some(address) => Ok((format!("{host} is {address}."), address)),
        None => Err(failure(
            "dns",
            format!("{host} has no IPv4 address."),
            "Give it an A record: viewers speak only IPv4.",
        )),
    }
}

async fn public_port(Doctor { config, grids, .. }: &Doctor<'_>) -> Result<(String, ()), Trouble> {
    let url = &config.public_url;
    let outside = Grid { client: grids.own().client.without_detours(), ..grids.stranger(url) };
    match Hello::of(&outside).await {
        Ok(hello) if hello.url == *url => Ok((format!("{} leads to this gateway.", url.authority()), ())),
        Err(Refusal::Unreachable(_, error)) if ["connection-refused", "timeout"].contains(&error.code()) => {
            Err(warning(
                "no-loopback",
                format!(
                    "From this machine, {} {error}. The port is not forwarded, or the router has no NAT loopback.",
                    url.authority()
                ),
                format!(
                    "Simulators call that name too: give it the gateway's local address in their hosts file. {ASK_A_PARTNER}."
                ),
            ))
        }
        _ => Err(failure(
            "leads-elsewhere",
            format!("{} leads to something other than this gateway.", url.authority()),
            format!("Forward that port to {}.", config.listen.public),
        )),
    }
}

async fn departures(doctor @ Doctor { dir, config, .. }: &Doctor<'_>) -> Finding {
    let url = config.departures_url();
    if let Err(error) = async { connect(&guard::resolve(&url, None).await?).await }.await {
        return Err(failure(
            "departures-closed",
            format!("{} {error}, so a simulator with the hook cannot send anyone out.", url.authority()),
            format!(
                "Have listen.departures take that address, and open TCP port {} to the grid's own simulators.",
                url.port()
            ),
        ));
    }
    if let Some(shut_out) = Some(shut_out(doctor).await).filter(|hosts| !hosts.is_empty()) {
        return Err(failure(
            "simulator-shut-out",
            format!("With the hook, nobody can leave from the simulators at {}.", listed(shut_out)),
            "Give listen.departures an address that they reach, and run `gridward init`.",
        ));
    }
    if !hook::is_current(dir, config) {
        return Err(warning(
            "hook-outdated",
            "The hook in the gateway's directory is missing, or is not the one for this release and config.",
            "Run `gridward init`, and restart each simulator with the line that it gives.",
        ));
    }
    let open = format!("{} is open.", url.authority());
    let Ok(Ok(Status { snapshots, .. })) = Status::ask(dir, config).await else { return Ok(open) };
    if snapshots.unhooked.is_empty() {
        return Ok(format!("{open} {snapshots}"));
    }
    Err(warning(
        "no-hook",
        snapshots
            .unhooked
            .iter()
            .fold(snapshots.to_string(), |text, simulator| format!("{text} {simulator}")),
        "Run `gridward init`, and start each with the line that it gives.",
    ))
}

/// The registered simulators on other machines that cannot use the departures listener.
async fn shut_out(Doctor { config, grids, .. }: &Doctor<'_>) -> Vec<String> {
    let Some(robust) = grids.robust() else { return Vec::new() };
    let mut hosts = Vec::new();
    let ours = guard::resolve(&config.public_url, None).await.unwrap_or_default();
    for simulator in robust.simulators().await.unwrap_or_default() {
        let addresses = guard::resolve(&simulator, None).await.unwrap_or_default();
        let may_call = |address: &SocketAddr| {
            let is_here = ours.iter().any(|it| it.ip() == address.ip())
                || std::net::UdpSocket::bind((address.ip(), 0)).is_ok();
            is_here || !config.listen.departures.ip().is_loopback()
        };
        hosts.extend(
            (!addresses.is_empty() && !addresses.iter().any(may_call)).then(|| simulator.authority()),
        );
    }
    hosts
}

/// Without NAT loopback there is no `host`, and the ports are asked where they listen.
async fn transit(config: &Config, host: Option<IpAddr>) -> Finding {
    let mut silent = Vec::new();
    let ports: Vec<_> = config.listen.transit.iter().map(SocketAddr::port).collect();
    let own_host = config.transit_url(config.public_url.port());
    let host = match own_host == config.public_url {
        true => host,
        false => guard::resolve(&own_host, None)
            .await
            .unwrap_or_default()
            .iter()
            .map(SocketAddr::ip)
            .find(IpAddr::is_ipv4),
    };
    match host {
        Some(host) => silent = echo::silent(host, &ports).await,
        None => {
            for listener in config.listen.transit.iter().flat_map(|at| local_url(*at)) {
                silent.extend(
                    echo::silent(listener.ip().unwrap_or([127, 0, 0, 1].into()), &[listener.port()]).await,
                );
            }
        }
    }
    match silent.is_empty() {
        true => Ok(format!("UDP ports {} answer.", listed(ports))),
        false => Err(failure(
            "transit-closed",
            format!("No answer on UDP {}, so viewers would hang in transit.", listed(silent)),
            "Open those ports under the same numbers.",
        )),
    }
}

async fn private_ports(doctor: &Doctor<'_>, host: IpAddr, target: Option<&Target>) -> Finding {
    if let Some(robust) = doctor.grids.robust()
        && let Err(error) = robust.user_level(uuid::Uuid::nil()).await
        // Either service may be in another process.
        && robust.item(uuid::Uuid::nil(), uuid::Uuid::nil()).await.is_err()
    {
        return Err(warning(
            "private-port-refuses",
            format!("Robust's private port does not serve the gateway. {error}"),
            "Check private_url. If Robust asks for a password, write USER:PASSWORD to keys/private-port.login.",
        ));
    }
    let mut open = Vec::new();
    for port in inner_ports(doctor.config, target) {
        let Ok(address) = connect(&[(host, port).into()]).await else { continue };
        if seal::is_sealed(doctor, &doctor.config.public_url.at(port, false)).await != Ok(true) {
            open.push(address);
        }
    }
    match open.is_empty() {
        true => Ok("No inner port of the grid's answers at its public address.".into()),
        false if upstreams(doctor.config).any(|url| open.iter().any(|at| at.port() == url.port())) => {
            Err(failure(
                "private-port-open",
                format!("An outsider's call got through at {}, past the gateway.", listed(open)),
                "Start Robust with the line that `gridward init` gives, or close that port in the firewall.",
            ))
        }
        false => Err(warning(
            "private-port-open",
            format!(
                "From this machine, OpenSimulator itself answers at {}. Whoever reaches that goes round the gateway.",
                listed(open)
            ),
            format!("Close that in the firewall to all but the grid's own hosts. {ASK_A_PARTNER}."),
        )),
    }
}

//! `POST /federation/probe`: a partner calls us as any outsider would, and says what it found.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use gridward_net::{client::Call, echo, task::Tasks};
use gridward_wire::{GridUrl, Malformed};
use http::Method;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::{
    Doctor, Report, exposure,
    probes::{connect, listed},
    report::{Finding, failure, warning},
};
use crate::{
    grids::{Grid, Grids, hosts::Names},
    partners::Hello,
    refusal::Refusal,
};

/// Upstream and Robust's private port, with room to spare.
const MAX_PORTS: usize = 8;
const MAX_PROBES: usize = 4;
/// Two calls of 8 s, a lookup, and the ports.
const PROBE_WAIT: Duration = Duration::from_secs(35);

#[derive(Serialize, Deserialize)]
pub(crate) struct Probe {
    /// TCP ports to try, on the asker's own host and no other.
    ports: Vec<u16>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Probed {
    /// Why the asker's gateway or its grid did not answer.
    failure: Option<String>,
    /// The address from which the asker's gateway saw the call come.
    seen_as: Option<IpAddr>,
    open: Vec<u16>,
    silent_transit: Vec<u16>,
}

/// The partner's side.
pub(crate) async fn probe(grids: &Grids, asker: &GridUrl, Probe { ports }: Probe) -> Result<Probed, Refusal> {
    static PROBES: Semaphore = Semaphore::const_new(MAX_PROBES);
    let _probing = PROBES.try_acquire().map_err(|_| Refusal::Busy)?;
    if ports.len() > MAX_PORTS {
        return Err(Malformed::new(format_args!("at most {MAX_PORTS} ports are tried")).into());
    }
    let grid = grids.at(asker)?;
    let probed = async {
        let hello = Hello::of(&grid).await?;
        grid.link_region("").await?;
        let addresses = grid.client.public_addresses(asker).await.map_err(|error| grid.failed(error))?;
        let host = addresses.first().map(SocketAddr::ip).ok_or(Refusal::NoRoute)?;
        let mut calls = Tasks::default();
        for port in ports {
            calls.spawn(async move { connect(&[(host, port).into()]).await });
        }
        Ok::<_, Refusal>(Probed {
            failure: None,
            seen_as: Some(hello.your_ip),
            silent_transit: echo::silent(host, &hello.transit).await,
            open: calls.all().await?.into_iter().flatten().map(|address| address.port()).collect(),
        })
    };
    Ok(probed
        .await
        .unwrap_or_else(|refusal| Probed { failure: Some(refusal.to_string()), ..Probed::default() }))
}

/// Our side. `addresses` are the partner's.
pub(super) async fn ask(doctor: &Doctor<'_>, partner: &Grid, addresses: &[SocketAddr], report: &mut Report) {
    let (config, own) = (doctor.config, doctor.grids.own());
    let target = async { own.get_region(own.link_region("").await?.id, None).await }.await.ok();
    let inner = exposure::inner_ports(config, target.as_ref());
    let probe = Probe { ports: inner.clone() };
    let call = Call::new(Method::POST, format!("{}federation/probe", partner.url))
        .body("application/json", serde_json::to_vec(&probe).unwrap_or_default());
    let probed = match partner.ask::<Probed>(call.wait(PROBE_WAIT)).await {
        Ok(Probed { failure: Some(cause), .. }) => Err(failure(
            "no-way-back",
            format!(
                "It cannot reach us, so our residents could neither be verified nor come home. It says: {cause}"
            ),
            format!(
                "Run `gridward doctor`, and see that TCP port {} is open to the outside.",
                config.public_url.port()
            ),
        )),
        Ok(probed) => {
            Ok((format!("It reaches our gateway and our grid at {}.", config.public_url.authority()), probed))
        }
        Err(refusal) => Err(warning(
            "not-probed",
            format!("It did not test the way back. {refusal}"),
            "Try again shortly.",
        )),
    };
    let Some(Probed { seen_as, open, silent_transit, .. }) = report.take("way-back", probed) else { return };

    let closed: Vec<_> = silent_transit.iter().map(|port| format!("UDP {port}")).collect();
    let finding = match closed.is_empty() {
        true => Ok("It reaches our transit ports.".into()),
        false => Err(failure(
            "closed-from-outside",
            format!("It gets no answer from our {}.", listed(closed)),
            "Open those ports in the firewall, and forward them under the same numbers.",
        )),
    };
    report.note("way-back-ports", finding);

    let open: Vec<_> = inner.iter().filter(|port| open.contains(port)).collect();
    let finding = match open.is_empty() {
        true => Ok("It cannot reach the grid's inner ports.".into()),
        false => Err(warning(
            "private-port-open",
            format!(
                "It reaches OpenSimulator itself on TCP {}, and so can go round the gateway.",
                listed(open)
            ),
            "Close that in the firewall to all but the grid's own hosts.",
        )),
    };
    report.note("way-back-private", finding);
    if let Some(seen_as) = seen_as {
        report.note("way-back-address", address(doctor, seen_as, addresses).await);
    }
}

async fn address(doctor: &Doctor<'_>, seen_as: IpAddr, partner: &[SocketAddr]) -> Finding {
    let own = Names::default().own_addresses(doctor.config).await;
    if !own.contains(seen_as) {
        return Ok(format!("Its calls come from {seen_as}, which is not one of the grid's own addresses."));
    }
    Err(match partner.iter().any(|at| own.contains(at.ip())) {
        true => warning(
            "shares-our-address",
            format!("It calls from {seen_as}, and so counts as one of the grid's own simulators."),
            "That is harmless if both grids are yours. Otherwise list just your simulators in own_addresses.",
        ),
        false => failure(
            "addresses-hidden",
            format!(
                "Its call reached us as if from {seen_as}: a forwarder makes every outsider one of the grid's own simulators."
            ),
            "Forward in a way that keeps callers' addresses, or list just the simulators' in own_addresses.",
        ),
    })
}

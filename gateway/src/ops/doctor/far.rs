//! The way to a far grid, in the order in which a teleport takes it.

use std::{
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use futures_util::future::join_all;
use gridward_net::{client::CallError, echo};
use gridward_trust::{
    audit::Timestamp,
    policy::{Crossing, Way},
};
use gridward_wire::{
    Address, GridUrl,
    region::{CELL, Hyperlink, Region},
};
use tokio::time::timeout;

use super::{
    Doctor, Report,
    probes::{GridInfo, connect, listed, own_name, resolver_failure},
    report::{Finding, Trouble, failure, warning},
    return_path,
};
use crate::{
    grids::{Grid, Relation},
    partners::Hello,
    refusal::Refusal,
};

const PARTNER_WAIT: Duration = Duration::from_secs(5);
/// More than a slow answer and a clock read to the second can account for.
const NOTABLE_SKEW: Duration = Duration::from_secs(60);

pub(super) async fn walk(doctor: &Doctor<'_>, address: &Address, report: &mut Report) -> Option<()> {
    let (url, region) = (&address.grid, address.region.as_deref());
    if doctor.config.is_us(url) || doctor.config.is_departures(url) {
        let trouble =
            failure("own-grid", "That address is on this grid.", "Run `gridward doctor` without an address.");
        return report.take("address", Err(trouble));
    }
    report.note("policy-out", policy(doctor, Way::Out, url, region));
    report.note("policy-in", policy(doctor, Way::In, url, None));

    let grid = doctor.grids.stranger(url);
    let addresses = report.take("dns", dns(&grid).await)?;
    report.take("connect", reach(url, &addresses).await)?;
    let partner = doctor.grids.at(url).ok().filter(|grid| grid.relation == Relation::Partner);
    let hello = match &partner {
        Some(partner) => report.take("partner-key", partner_key(partner).await),
        None => Hello::of(&grid).await.ok(),
    };
    let greeted = SystemTime::now();
    if partner.is_none() && has_us_as_partner(doctor, url, hello.as_ref()).await {
        let trouble = warning(
            "not-our-partner",
            "It has this grid as a partner, and this grid does not have it as one. Travel works, but it \
             trusts us more than we trust it.",
            "Ask its operator to lower this grid too. If both agree, pair again with `gridward trust invite NICKNAME`.",
        );
        report.note("partner-key", Err(trouble));
    }
    // A partner is called by its key, whatever certificate it shows to others.
    let grid = partner.clone().filter(|_| hello.is_some()).unwrap_or(grid);

    let info = GridInfo::of(&grid).await;
    if url.tls() && grid.relation == Relation::Stranger {
        report.take("tls", tls(url, &info))?;
    }
    let info = report.take("grid-info", grid_info(url, info, hello.is_some()))?;
    let gap = match (&hello, info.clocks) {
        (Some(hello), _) => Some(hello.time.saturating_sub(Timestamp::from(greeted).millis())),
        (None, clocks) => {
            clocks.map(|(theirs, ours)| Timestamp::from(theirs).millis() - Timestamp::from(ours).millis())
        }
    };
    if let Some(gap) = gap {
        report.note("clock", clock(gap));
    }

    if let Some(link) = report.take("link", link(&grid, region, &info).await) {
        report.note("name", name(url, &link, hello.as_ref()));
        if let Some(found) = report.take("region", self::region(&grid, &link, hello.is_some()).await) {
            report.note("coordinates", coordinates(doctor, address, &found, hello.is_some()).await);
        }
    }
    if let Some(hello) = &hello {
        report.note("transit", transit(&grid, hello).await);
    }
    if grid.relation == Relation::Partner {
        return_path::ask(doctor, &grid, &addresses, report).await;
    }
    Some(())
}

/// Whether each partner still has us as one. One that is down is no fault of ours.
pub(super) async fn partners(doctor: &Doctor<'_>, report: &mut Report) {
    let grids = doctor
        .policy
        .grids()
        .iter()
        .filter_map(|grid| Some((grid.nickname(), doctor.grids.at(grid.url()).ok()?)));
    let asked = grids.filter(|(_, grid)| grid.relation == Relation::Partner).map(async |(nickname, grid)| {
        let is_mutual =
            timeout(PARTNER_WAIT, Hello::of(&grid)).await.ok().and_then(|hello| Some(hello.ok()?.partner));
        (nickname, is_mutual)
    });
    let answers = join_all(Vec::from_iter(asked)).await;
    let those =
        |wanted| listed(answers.iter().filter(|(_, answer)| *answer == wanted).map(|(nickname, _)| nickname));
    let (one_sided, silent) = (those(Some(false)), those(None));
    let mend = "`gridward doctor NICKNAME` says more.";
    let finding = match (one_sided.is_empty(), silent.is_empty()) {
        _ if answers.is_empty() => return,
        (false, _) => {
            Err(warning("not-their-partner", format!("No longer has us as a partner: {one_sided}."), mend))
        }
        (_, false) => {
            Err(warning("partner-silent", format!("No answer under the pinned key from: {silent}."), mend))
        }
        _ => Ok(format!("Each has pinned our key too: {}.", those(Some(true)))),
    };
    report.note("partners", finding);
}

fn policy(doctor: &Doctor, way: Way, url: &GridUrl, region: Option<&str>) -> Finding {
    let crossing =
        Crossing { grid: Some(url), region, consented: true, complete: true, ..Crossing::new(way) };
    let (who, flag) = if way == Way::Out { ("Our residents", "--to") } else { ("Its residents", "--from") };
    let mend =
        format!("`gridward trust explain {flag} {url}` says why, and `gridward trust set` changes it.");
    let (verb, decision) = (
        if way == Way::Out { "go there" } else { "come here" },
        doctor.policy.decide(&crossing, SystemTime::now()),
    );
    match decision.as_ref().map(|admission| (admission.level(), admission.would_refuse())) {
        Ok((level, None)) => Ok(format!("{who} may {verb}, as {level}.")),
        Ok((_, Some(denial))) => {
            let text = format!("{who} may {verb} only while the policy is observe-only ({}).", denial.rule());
            Err(warning("would-block", text, mend))
        }
        Err(denial) => {
            // A grid that may be visited, but sends no visitors, is a choice and no fault.
            let trouble = if way == Way::Out { failure } else { warning };
            Err(trouble("blocked", format!("{who} may not {verb} ({}).", denial.rule()), mend))
        }
    }
}

async fn dns(grid: &Grid) -> Result<(String, Vec<SocketAddr>), Trouble> {
    let host = grid.url.host();
    match grid.client.addresses(&grid.url).await {
        Ok(addresses) => {
            Ok((format!("{host} is {}.", listed(addresses.iter().map(SocketAddr::ip))), addresses))
        }
        Err(error @ CallError::Private(_)) => Err(failure(
            error.code(),
            format!("{host} {error}."),
            "If that grid is on your own network, add its address to allow_private in gridward.toml.",
        )),
        Err(CallError::Resolver) => Err(resolver_failure(host)),
        Err(error) => Err(failure(
            error.code(),
            format!("{host} {error}."),
            "Check the spelling. The grid may have moved or closed.",
        )),
    }
}

async fn reach(url: &GridUrl, addresses: &[SocketAddr]) -> Result<(String, ()), Trouble> {
    match connect(addresses).await {
        Ok(address) => Ok((format!("{address} takes connections."), ())),
        Err(error) => {
            let mend = match error {
                CallError::Refused => "The grid is down, or on another port.",
                _ => "Its machine is off, or a firewall drops the calls.",
            };
            Err(failure(
                error.code(),
                format!("{} {error}.", url.authority()),
                format!("{mend}{}", port_hint(url)),
            ))
        }
    }
}

async fn partner_key(partner: &Grid) -> Result<(String, Hello), Trouble> {
    const PAIR_AGAIN: &str = "pair again with `gridward trust invite NICKNAME`";
    match Hello::of(partner).await {
        Ok(hello) if hello.partner => {
            Ok(("It holds the key that we have pinned, and has pinned ours.".into(), hello))
        }
        Ok(_) => Err(warning(
            "not-their-partner",
            "It holds the key that we have pinned, but does not have ours as a partner's.",
            format!(
                "Its operator has ended the partnership, or never began it. If both agree, {PAIR_AGAIN}."
            ),
        )),
        // The verifier's words are all that rustls passes on.
        Err(Refusal::Unreachable(_, CallError::Tls(cause))) if cause.contains("not the pinned one") => {
            Err(failure(
                "key-mismatch",
                format!("The handshake failed: {cause}."),
                format!(
                    "A running gateway follows a rotation by itself. Otherwise ask its operator whether that key is theirs, and {PAIR_AGAIN}."
                ),
            ))
        }
        Err(refusal) => Err(failure(
            "no-gateway",
            format!("No gateway answers there over mutual TLS. {refusal}"),
            "Its gateway is not on that port, or something in front of it ends TLS. Its operator can run `gridward doctor`.",
        )),
    }
}

/// It tells only a caller that shows our key, and we show that only to the holder of a key that we name.
async fn has_us_as_partner(doctor: &Doctor<'_>, url: &GridUrl, hello: Option<&Hello>) -> bool {
    let key = hello.and_then(|hello| hello.key.as_ref()?.parse().ok());
    let Some(grid) = key.and_then(|key| doctor.grids.holder(url, key).ok()) else { return false };
    Hello::of(&grid).await.is_ok_and(|hello| hello.partner)
}

fn tls(url: &GridUrl, info: &Result<GridInfo, CallError>) -> Result<(String, ()), Trouble> {
    match info {
        Err(error @ CallError::Tls(cause)) if cause.contains("certificate") => {
            // The verifier's words are all that rustls passes on.
            let faults = [
                ("expired", "has expired"),
                ("not valid yet", "is not valid yet"),
                ("not valid for name", "is for another name"),
                ("UnknownIssuer", "is signed by no authority that this machine knows"),
                ("CaUsedAsEndEntity", "is self-signed"),
            ];
            let fault = faults
                .iter()
                .find(|(sign, _)| cause.contains(sign))
                .map_or(format!("is faulty ({cause})"), |(_, fault)| (*fault).into());
            Err(failure(
                error.code(),
                format!("The certificate of {} {fault}.", url.authority()),
                "Ask its operator to mend the certificate. accept_any_certificate in gridward.toml turns the check off.",
            ))
        }
        Err(error @ CallError::Tls(_)) => Err(failure(
            error.code(),
            format!("{} {error}.", url.authority()),
            "That port may speak plain HTTP: try the address with http://.",
        )),
        _ => Ok(("The handshake holds.".into(), ())),
    }
}

fn grid_info(
    url: &GridUrl,
    info: Result<GridInfo, CallError>,
    is_gateway: bool,
) -> Result<(String, GridInfo), Trouble> {
    let info = info.map_err(|error| {
        let mend = match error {
            CallError::Timeout => "It takes connections but is stuck; only its operator can mend that.",
            _ => "That port does not speak plain HTTP: try https://, or another port.",
        };
        failure(error.code(), format!("{} {error}.", url.authority()), mend)
    })?;
    let gateway = if is_gateway { ", behind a Gridward gateway" } else { "" };
    let text = match info.text("gridname") {
        Some(name) => format!("It is “{name}”{gateway}."),
        None => format!("It publishes no grid info{gateway}."),
    };
    Ok((text, info))
}

fn clock(ahead_millis: i64) -> Finding {
    let gap = Duration::from_millis(ahead_millis.unsigned_abs());
    if gap < NOTABLE_SKEW {
        return Ok(format!("Its clock is within {} s of ours.", gap.as_secs() + 1));
    }
    let side = if ahead_millis > 0 { "ahead of" } else { "behind" };
    Err(warning(
        "clock-skew",
        format!("Its clock is {} minutes {side} ours.", (gap.as_secs() + 30) / 60),
        "Have both machines keep time by NTP. Teleports still work, but a list dated an hour ahead is refused.",
    ))
}

async fn link(grid: &Grid, region: Option<&str>, info: &GridInfo) -> Result<(String, Hyperlink), Trouble> {
    let (url, host) = (&grid.url, grid.url.authority());
    let refusal = match grid.link_region(region.unwrap_or("")).await {
        Ok(link) => {
            return Ok((format!("Its gatekeeper knows {}.", region.unwrap_or("a default region")), link));
        }
        Err(refusal) => refusal,
    };
    Err(match (refusal, region, info.url("gatekeeper").filter(|named| named != url)) {
        (Refusal::UnknownRegion(_), Some(name), _) => failure(
            "unknown-region",
            format!("{host} has no region called {name}."),
            "Give its whole name, as it is spelled there, or leave the name out for the default region.",
        ),
        (Refusal::UnknownRegion(_), None, _) => failure(
            "no-default-region",
            format!("{host} has no default region."),
            "Name a region in the address.",
        ),
        (Refusal::Unreachable(_, CallError::Status(status)), ..) if status.is_server_error() => failure(
            "grid-down",
            format!("{host} answers with HTTP status {status}: the grid behind that port is down."),
            "Try later, or tell its operator.",
        ),
        (Refusal::Unreachable(_, CallError::Status(status)), ..) if status.is_redirection() => failure(
            "redirected",
            format!("{host} redirects its callers, so it is not where the gatekeeper listens."),
            info.redirect
                .as_ref()
                .map_or("Ask its operator for the grid's address.".into(), |to| format!("Use {to}.")),
        ),
        (.., Some(named)) => failure(
            "wrong-gatekeeper",
            format!("{host} is not the grid's gatekeeper. Its grid info names {}.", named.authority()),
            format!("Use {}.", named.authority()),
        ),
        _ => failure(
            "not-a-gatekeeper",
            format!(
                "{host} is no gatekeeper. It may be a simulator's port, a website, or a grid off the Hypergrid."
            ),
            format!("Use the grid's login address; for most that is {}.", url.at(8002, false).authority()),
        ),
    })
}

/// A token names the grid as the traveller did, and stock takes only its own names.
fn name(url: &GridUrl, link: &Hyperlink, hello: Option<&Hello>) -> Finding {
    match own_name(link).filter(|own| own != url && !hello.is_some_and(|hello| hello.aliases.contains(url))) {
        None => Ok(format!("It goes by {}.", url.authority())),
        Some(own) => Err(warning(
            "other-name",
            format!(
                "It calls itself {}. Unless {} is among its aliases, travellers get “Unable to verify identity”.",
                own.authority(),
                url.authority()
            ),
            format!("Use {}, and keep the old URL under aliases in policy.toml.", own.authority()),
        )),
    }
}

async fn region(grid: &Grid, link: &Hyperlink, is_gateway: bool) -> Result<(String, Region), Trouble> {
    const TELL_THEM: &str =
        "Only its operator can mend that: the region is down, or advertises the wrong address.";
    // Naming no avatar, so that a gateway answers with the real place.
    let found = grid.get_region(link.id, None).await;
    let region = found
        .map_err(|refusal| {
            failure("region-withheld", format!("It is on the map, but cannot be found. {refusal}"), TELL_THEM)
        })?
        .region;
    let unreachable = |url: &GridUrl, error| {
        failure(
            "simulator-unreachable",
            format!("The simulator of {}, {}, {error}.", region.name, url.authority()),
            TELL_THEM,
        )
    };
    grid.client.public_addresses(&region.udp).await.map_err(|error| unreachable(&region.udp, error))?;
    // A gateway names itself as the server.
    if !is_gateway {
        let reached = async { connect(&grid.client.addresses(&region.server).await?).await };
        reached.await.map_err(|error| unreachable(&region.server, error))?;
    }
    let [x, y] = [region.footprint.x, region.footprint.y].map(|metres| metres / CELL);
    Ok((format!("{} is at {x},{y} on {}.", region.name, region.udp.authority()), region))
}

async fn coordinates(doctor: &Doctor<'_>, address: &Address, region: &Region, is_gateway: bool) -> Finding {
    let search = address.search();
    let ours = doctor.grids.own().link_region("").await;
    match ours.is_ok_and(|ours| ours.footprint.overlaps(&region.footprint)) && !is_gateway {
        true => Err(warning(
            "same-coordinates",
            "It has the coordinates of our default region, so from there a landmark to it fails, as between stock grids.",
            format!("With the hook, a map search goes through transit and works: {search}"),
        )),
        false => Ok(format!("To go there, search the map for {search}")),
    }
}

async fn transit(grid: &Grid, hello: &Hello) -> Finding {
    let host = hello.transit_host.as_ref().and_then(|host| GridUrl::new(host, grid.url.port(), false).ok());
    let addresses =
        grid.client.public_addresses(host.as_ref().unwrap_or(&grid.url)).await.unwrap_or_default();
    let silent = match addresses.first() {
        Some(address) => echo::silent(address.ip(), &hello.transit).await,
        None => hello.transit.clone(),
    };
    match silent.is_empty() {
        true => Ok("Its transit regions answer.".into()),
        false => Err(failure(
            "transit-closed",
            format!(
                "Its transit regions do not answer on UDP {}, so viewers would hang there.",
                listed(silent)
            ),
            "Ask its operator to open those ports.",
        )),
    }
}

fn port_hint(url: &GridUrl) -> String {
    match url.port() {
        80 => format!(" An address without a port means port 80; try {}.", url.at(8002, false).authority()),
        _ => String::new(),
    }
}

//! Our own set-up: the gateway, the grid behind it, and whether the two agree.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket},
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::FutureExt;
use gridward_certs::Certificate;
use gridward_datadir::{
    certificates,
    config::{Config, Listen},
    policy_file::PolicyFile,
};
use gridward_net::{
    client::{Call, CallError, local_url},
    task,
};
use gridward_wire::{json, region::Hyperlink};
use http::Method;
use rustls::pki_types::{CertificateDer, ServerName};
use serde_json::json;
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_rustls::TlsConnector;
use uuid::Uuid;

use super::{
    Doctor, Report, exposure,
    probes::{GridInfo, own_name},
    report::{Finding, Trouble, failure, warning},
};
use crate::{cluster::Survey, grids::Target, ops::status::Status, partners::Hello, refusal::Refusal};

/// Set aside for documentation (RFC 5737). It is only named in a header, and never called.
const MADE_UP_CALLER: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 123));
/// Certificate tools renew 30 days ahead, so by now one has failed several times.
const RENEWAL_DAYS: u64 = 14;
const RELOAD_TIME: Duration = Duration::from_secs(1);
const TLS_WAIT: Duration = Duration::from_secs(3);

pub(super) async fn examine(doctor: &Doctor<'_>, report: &mut Report) {
    let serving = report.take("gateway", serving(doctor).await).is_some();
    if doctor.config.node.is_some() && serving {
        report.note("nodes", nodes(doctor).await);
    }
    if serving && let Ok(Ok(status)) = Status::ask(doctor.dir, doctor.config).await {
        health(&status, report);
    }
    report.note("policy", policy(doctor).await);
    report.note("certificate", certificate(doctor, serving).await);
    let found = report.take("upstream", upstream(doctor).await);
    if let Some((link, _)) = &found {
        report.note("urls", urls(doctor, link).await);
        report.note("forwarded-address", forwarded_address(doctor).await);
    }
    let target = found.as_ref().map(|(_, target)| target);
    exposure::examine(doctor, serving, target, report).await;
}

async fn serving(Doctor { config, grids, .. }: &Doctor<'_>) -> Result<(String, ()), Trouble> {
    let (url, listener) = (&config.public_url, config.listen.public);
    // Our public URL leads straight to our own listener.
    match Hello::of(&grids.stranger(url)).await {
        Ok(hello) if hello.url == *url => Ok((format!("Gridward is serving {url} on {listener}."), ())),
        Err(Refusal::Unreachable(_, CallError::Refused)) => Err(match taken_port(&config.listen) {
            Some((key, address)) => failure(
                "port-taken",
                format!("The gateway cannot start, since another program has {address}."),
                format!(
                    "Choose a free port for {key} in gridward.toml. Then run `gridward init` and `gridward serve`."
                ),
            ),
            None => {
                failure("not-running", format!("Nothing listens on {listener}."), "Run `gridward serve`.")
            }
        }),
        _ => Err(failure(
            "port-taken",
            format!("What listens on {listener} is not this gateway."),
            format!(
                "If it is OpenSimulator, move that to port {}, and then run `gridward serve`.",
                config.upstream.port()
            ),
        )),
    }
}

/// The first of the gateway's other ports that is in use, as by a region, with its key in the config.
fn taken_port(listen: &Listen) -> Option<(&'static str, SocketAddr)> {
    let is_taken = |bound: io::Result<()>| bound.is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse);
    let tcp = [("listen.departures", listen.departures), ("listen.admin", listen.admin)].into_iter();
    let udp = listen.transit.iter().map(|address| ("listen.transit", *address));
    tcp.filter(|(_, at)| is_taken(TcpListener::bind(at).map(drop)))
        .chain(udp.filter(|(_, at)| is_taken(UdpSocket::bind(at).map(drop))))
        .next()
}

async fn nodes(Doctor { dir, config, .. }: &Doctor<'_>) -> Finding {
    const MEND: &str = "See that every node runs, and reaches the database and each other's node.listen.";
    let status = Status::ask(dir, config).await.and_then(|status| Ok(status?));
    let nodes =
        status.map_err(|error| warning("nodes-unknown", format!("The admin port {error:#}."), MEND))?.nodes;
    let Survey { serving, problems } = nodes.unwrap_or_default();
    let serving = Vec::from_iter(serving.iter().map(|node| node.address.to_string())).join(", ");
    match (problems.is_empty(), config.balancers.0.is_empty()) {
        (false, _) => Err(failure("nodes-apart", problems.join(" "), MEND)),
        (_, true) => Err(warning(
            "no-balancers",
            "No balancer is listed, so every caller that comes through one has the balancer's address.",
            "List it in balancers and have it send the PROXY protocol, unless it keeps callers' addresses.",
        )),
        _ => Ok(format!("In touch with every node: {serving}.")),
    }
}

/// What the running gateway has to say, if anything.
fn health(Status { problems, unrouted, .. }: &Status, report: &mut Report) {
    if !problems.is_empty() {
        let mend = "`gridward status` shows when that has passed.";
        report.note("health", Err(warning("problems", problems.join(" "), mend)));
    }
    // Scanners cause these too, so they are no warning.
    if !unrouted.is_empty() {
        report.note("refused-calls", Ok(unrouted.join(" ")));
    }
}

/// Whether the listener shows another certificate, even after the time that a reload takes.
async fn shows_another(config: &Config, certificate: &Certificate) -> bool {
    let differs = async || matches!(timeout(TLS_WAIT, served(config)).await, Ok(Some(shown)) if !certificate.is(&shown));
    differs().await && sleep(RELOAD_TIME).then(|()| differs()).await
}

/// The certificate that the public listener shows.
async fn served(config: &Config) -> Option<CertificateDer<'static>> {
    let tls = TlsConnector::from(Arc::new(gridward_certs::stranger_client(false).ok()?));
    let address = SocketAddr::new(local_url(config.listen.public).ok()?.ip()?, config.listen.public.port());
    let name = ServerName::from(address.ip());
    let stream = tls.connect(name, TcpStream::connect(address).await.ok()?).await.ok()?;
    stream.get_ref().1.peer_certificates()?.first().cloned()
}

async fn policy(doctor: &Doctor<'_>) -> Finding {
    let file = PolicyFile::in_dir(doctor.dir);
    let loaded = task::blocking(move || file.load(SystemTime::now())).await;
    let loaded = loaded.map_err(anyhow::Error::from).flatten().map_err(|error| {
        let mend =
            "Mend that line, or run `gridward trust undo`. A running gateway keeps its last good policy.";
        failure("broken-policy", format!("{error:#}"), mend)
    })?;
    match loaded.warnings.first() {
        Some(unused) => {
            Err(warning("list-unused", format!("{unused}."), "Run `gridward doctor` with that nickname."))
        }
        None => Ok("policy.toml can be read; `gridward check` says what it means.".into()),
    }
}

async fn certificate(Doctor { dir, config, .. }: &Doctor<'_>, serving: bool) -> Finding {
    const RENEW: &str = "Renew it. The gateway takes the new file up by itself.";
    let certificate = certificates::operators_certificate(dir, config).map_err(|error| {
        failure(
            "bad-certificate",
            format!("{error:#}."),
            "Under [tls], name a PEM certificate chain and its key.",
        )
    })?;
    let Some(certificate) = certificate else {
        return match config.public_url.tls() {
            true => Err(warning(
                "self-signed",
                "The grid's URL is https, but its certificate is self-signed.",
                "Name a certificate that viewers accept under [tls] in gridward.toml.",
            )),
            false => Ok("Self-signed, which is all that partners need.".into()),
        };
    };
    if serving && shows_another(config, &certificate).await {
        return Err(failure(
            "certificate-not-served",
            "The gateway still shows another certificate than the one on disk.",
            "See that its user can read both files under [tls]. Its log says why it has not taken them up.",
        ));
    }
    let Some(expires) = certificate.expires() else {
        return Ok("The certificate's end date cannot be read.".into());
    };
    match expires.duration_since(SystemTime::now()).ok().map(|left| left.as_secs() / (24 * 3600)) {
        None => Err(failure("certificate-expired", "The certificate has expired.", RENEW)),
        Some(days @ ..RENEWAL_DAYS) => Err(warning(
            "certificate-expiring",
            format!("The certificate expires within {} days.", days + 1),
            RENEW,
        )),
        Some(days) => Ok(format!("The certificate is good for {days} more days.")),
    }
}

async fn upstream(
    Doctor { config, grids, .. }: &Doctor<'_>,
) -> Result<(String, (Hyperlink, Target)), Trouble> {
    let (grid, upstream) = (grids.own(), config.upstream.authority());
    let found = async {
        let link = grid.link_region("").await?;
        Ok((grid.get_region(link.id, None).await?, link))
    };
    match found.await {
        Ok((target, link)) => Ok((
            format!("OpenSimulator answers at {upstream}; its default region is {}.", target.region.name),
            (link, target),
        )),
        Err(Refusal::GridDown(error @ (CallError::Status(_) | CallError::Unreadable(_)))) => Err(failure(
            "not-a-gatekeeper",
            format!("{upstream} is no gatekeeper: it {error}."),
            "As upstream, name the port of Robust's public services, or of a standalone that has the Hypergrid on.",
        )),
        Err(Refusal::GridDown(error)) => Err(failure(
            "upstream-down",
            format!("{upstream} {error}."),
            "Start OpenSimulator, and see that its public services listen where upstream says.",
        )),
        Err(_) => Err(failure(
            "no-default-region",
            "The grid has no default region for visitors.",
            "Start its simulator, and under [GridService] set Region_<name> = \"DefaultRegion, DefaultHGRegion\".",
        )),
    }
}

async fn urls(Doctor { config, grids, .. }: &Doctor<'_>, link: &Hyperlink) -> Finding {
    let (ours, info) = (&config.public_url, GridInfo::of(&grids.own()).await.unwrap_or_default());
    let gatekeeper = own_name(link).or(info.url("gatekeeper"));
    if let Some(named) = gatekeeper.as_ref().filter(|named| *named != ours) {
        return Err(failure(
            "gatekeeper-differs",
            format!("OpenSimulator's GatekeeperURI is {named}, and public_url is {ours}."),
            "Make the two the same. Only OpenSimulator's listener moves; what it advertises stays.",
        ));
    }
    if let Some(home) = info.url("home").or(info.url("uas")).filter(|home| home != ours) {
        return Err(failure(
            "home-differs",
            format!(
                "HomeURI is {home}, and GatekeeperURI is {ours}. Gridward does not support a grid that has two."
            ),
            "Set HomeURI to the GatekeeperURI, and list the old one in HomeURIAlias and in aliases.",
        ));
    }
    if let Some(login) = info.url("login").filter(|login| !config.is_us(login)) {
        return Err(warning(
            "login-differs",
            format!(
                "Viewers are told to log in at {login}. The gateway must see a login to let that resident come home."
            ),
            format!(
                "Under [GridInfoService] set login = {ours}, or add that URL to aliases if it leads here."
            ),
        ));
    }
    Ok(format!("OpenSimulator advertises {ours} too."))
}

/// An agent without a token is refused before anything is looked up or stored
/// (`GatekeeperService.Authenticate`), and the refusal still has `your_ip`.
async fn forwarded_address(Doctor { config, grids, .. }: &Doctor<'_>) -> Finding {
    let avatar = Uuid::new_v4();
    let agent = json!({
        "agent_id": avatar, "session_id": Uuid::new_v4(), "circuit_code": "0", "service_session_id": "",
        "first_name": "Gridward", "last_name": "Doctor", "viewer": "Gridward", "channel": "Gridward",
        "mac": "gridward-doctor", "id0": "gridward-doctor",
        "destination_x": "0", "destination_y": "0", "destination_uuid": Uuid::nil(), "destination_name": "",
    });
    let call = Call::new(Method::POST, format!("{}foreignagent/{avatar}/", config.public_url));
    let call = call.body("application/json", agent.to_string()).on_behalf_of(MADE_UP_CALLER);
    let reply = grids.own().client.fetch(call).await.ok().and_then(|reply| json::object(&reply).ok());
    match reply.and_then(|reply| reply.get("your_ip")?.as_str()?.parse::<IpAddr>().ok()) {
        Some(MADE_UP_CALLER) => Ok("OpenSimulator takes callers' addresses from the gateway.".into()),
        Some(seen) => Err(failure(
            "forwarded-ignored",
            format!(
                "OpenSimulator sees every caller as {seen}, so other grids will refuse residents' viewers."
            ),
            "Point upstream straight at OpenSimulator 0.9.3 or later, or have what stands between pass X-Forwarded-For on.",
        )),
        None => Err(warning(
            "forwarded-unknown",
            "OpenSimulator did not say which address it saw.",
            "See that its log has viewers' own addresses for logins.",
        )),
    }
}

//! Calls to other parties' OGP resources. Our own are called the same way, at our public port.

use std::time::{Duration, SystemTime};

use gridward_net::client::{Call, CallError};
use gridward_wire::{
    GridUrl,
    llsd::{self, Llsd},
    ogp::{self, Cargo, Derez, Encoding, Grant, Introduction, Landing},
};
use http::{Method, StatusCode, header};

use super::Ogp;
use crate::{grids::Relation, refusal::Refusal, trip::access};

const SEED_WAIT: Duration = Duration::from_secs(15);
/// For the region to be asked, and then the agent created.
const REQUEST_WAIT: Duration = Duration::from_secs(45);
const REZ_WAIT: Duration = Duration::from_secs(30);
/// A derez has a rez inside it, and perhaps a vetted one before that.
const DEREZ_WAIT: Duration = Duration::from_secs(75);

/// The grid that a capability belongs to.
pub(super) fn grid_of(capability: &str) -> Result<GridUrl, Refusal> {
    let not_a_url = |cause| Refusal::Target(format!("That is no capability's URL: {cause}."));
    Ok(GridUrl::split(capability).map_err(not_a_url)?.0)
}

/// What our own regions hand over is not vetted, so nothing may pose as one: a capability that
/// comes with one of ours must be ours too. Another grid can store any asset under our URL.
pub(super) fn check_same_side(domain: &Ogp, first: &str, second: &str) -> Result<(), Refusal> {
    let is_ours = second.starts_with(&format!("{}ogp/", domain.travel.config.public_url));
    match domain.travel.config.is_us(&grid_of(first)?) && !is_ours {
        true => Err(refused("One of this grid's regions cannot have another's capability.")),
        false => Ok(()),
    }
}

/// Asks a region's public seed for `rez_avatar/request`, and invokes that.
pub(super) async fn request(domain: &Ogp, seed: &str, who: &Introduction) -> Result<Grant, Refusal> {
    let (_, answer) = call(domain, seed, None, SEED_WAIT).await?;
    let request =
        ogp::request_capability(&answer).ok_or_else(|| refused(ogp::refusal(&answer).unwrap_or("")))?;
    check_same_side(domain, seed, request)?;
    check_detour(domain, seed, request, who)?;
    let (_, answer) = call(domain, request, Some(&who.write()), REQUEST_WAIT).await?;
    let grid = grid_of(request)?;
    let grant = Grant::read(&accepted(answer)?).map_err(|cause| Refusal::Unreachable(grid, cause.into()))?;
    check_detour(domain, seed, &grant.rez, who)?;
    Ok(grant)
}

/// The policy has been asked about the seed's grid, which may hand out another grid's capability.
fn check_detour(domain: &Ogp, seed: &str, capability: &str, who: &Introduction) -> Result<(), Refusal> {
    let grid = grid_of(capability)?;
    if grid == grid_of(seed)? || domain.travel.config.is_us(&grid) {
        return Ok(());
    }
    access::may_go_out(&domain.travel, Some(who.credentials.login.avatar), &grid, "", SystemTime::now())
}

pub(super) async fn rez(domain: &Ogp, rez: &str, cargo: &Cargo, at: [f32; 3]) -> Result<Landing, Refusal> {
    let (_, answer) = call(domain, rez, Some(&cargo.write()), REZ_WAIT).await?;
    Ok(Landing::at(at).amended(&accepted(answer)?))
}

/// `None` if the region no longer knows the capability, and so no longer has the avatar to give.
pub(super) async fn derez(
    domain: &Ogp,
    derez: &str,
    rez: &str,
    at: [f32; 3],
) -> Result<Option<Landing>, Refusal> {
    match call(domain, derez, Some(&Derez::write(rez, at)), DEREZ_WAIT).await {
        Ok((StatusCode::NOT_FOUND | StatusCode::GONE, _))
        | Err(Refusal::Unreachable(_, CallError::Status(StatusCode::NOT_FOUND | StatusCode::GONE))) => {
            Ok(None)
        }
        answer => Ok(Some(Landing::at(at).amended(&accepted(answer?.1)?))),
    }
}

async fn call(
    domain: &Ogp,
    url: &str,
    body: Option<&Llsd>,
    wait: Duration,
) -> Result<(StatusCode, Llsd), Refusal> {
    let host = grid_of(url)?;
    let grid = if domain.travel.config.is_us(&host) {
        domain.travel.grids.stranger(&host)
    } else {
        domain.travel.grids.at(&host)?
    };
    // The URL is somebody else's choice, and our key opens a partner's other routes too.
    let is_ogp = GridUrl::split(url).is_ok_and(|(_, path)| path.starts_with("/ogp/"));
    if !is_ogp && (grid.relation == Relation::Partner || domain.travel.config.is_us(&host)) {
        return Err(refused("That is none of that grid's OGP resources."));
    }
    let call = match body {
        Some(body) => Call::new(Method::POST, url).body(llsd::CONTENT_TYPE, body.to_xml()),
        None => Call::new(Method::GET, url),
    };
    let reply = grid.client.exchange(call.header("accept", llsd::CONTENT_TYPE).wait(wait)).await;
    let (head, body) = reply.map_err(|error| grid.failed(error))?.into_parts();
    match super::encoding(&head.headers, header::CONTENT_TYPE).unwrap_or(Encoding::XML).read(&body) {
        Ok(answer) => Ok((head.status, answer)),
        Err(cause) if head.status.is_success() => Err(grid.failed(cause)),
        Err(_) => Err(grid.failed(CallError::Status(head.status))),
    }
}

fn accepted(answer: Llsd) -> Result<Llsd, Refusal> {
    ogp::refusal(&answer).map(refused).map_or(Ok(answer), Err)
}

fn refused(words: &str) -> Refusal {
    let words = if words.trim().is_empty() { "The region refused, and gave no reason." } else { words };
    Refusal::Target(words.to_owned())
}

//! `/federation/…`: what gateways say to each other outside a trip. See `docs/federation.md`.

use std::sync::Arc;

use gridward_net::{Caller, Request, Response, body, reply};
use gridward_trust::audit::Entry;
use gridward_wire::Malformed;
use http::StatusCode;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    ops::doctor,
    partners::{Hello, Partners, invite, lists, succession},
    refusal::Refusal,
    trip::{Travel, identity},
};

/// The longest request is a full succession of keys, at 11 KB.
const MAX_REQUEST_BYTES: usize = gridward_datadir::succession::MAX_BYTES;

/// `name` is the path after `/federation/`.
pub(crate) async fn handle(
    partners: &Arc<Partners>,
    travel: &Travel,
    caller: &Caller,
    name: &str,
    request: Request,
) -> Result<Response, Refusal> {
    let partner = || caller.partner.as_ref().ok_or(Refusal::NotAPartner);
    match (request.method().as_str(), name) {
        ("GET", "hello") => answer(&Hello::to(partners, caller)),
        ("POST", "confirm") => {
            identity::confirm(travel, caller, &read(request).await?).await?;
            answer(&json!({ "confirmed": true }))
        }
        ("POST", "join") => {
            let welcome = invite::redeem(partners, caller, read(request).await?).await;
            answer(&welcome.inspect_err(|refusal| travel.journal.refused(caller, refusal, Entry::default()))?)
        }
        ("GET", "keys") => answer(&succession::ours(partners).await?),
        ("POST", "keys") => {
            answer(&json!({ "followed": succession::follow(partners, &read(request).await?).await? }))
        }
        ("GET", "list") => {
            partner()?;
            Ok(reply::json(StatusCode::OK, lists::publish(partners).await?))
        }
        ("POST", "probe") => {
            answer(&doctor::return_path::probe(&partners.grids, partner()?, read(request).await?).await?)
        }
        _ => Err(Refusal::NoRoute),
    }
}

async fn read<T: DeserializeOwned>(request: Request) -> Result<T, Refusal> {
    let bytes = body::read(request.into_body(), MAX_REQUEST_BYTES).await?;
    Ok(serde_json::from_slice(&bytes).map_err(Malformed::new)?)
}

fn answer(value: &impl Serialize) -> Result<Response, Refusal> {
    Ok(reply::json(StatusCode::OK, serde_json::to_vec(value).map_err(Malformed::new)?))
}

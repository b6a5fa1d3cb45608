//! `/federation/…`: what gateways say to each other outside a trip. See `docs/federation.md`.

mod code;
mod hello;
pub(crate) mod invite;
mod lists;
mod pairing;
pub(crate) mod rounds;
pub(crate) mod succession;

use std::sync::Arc;

use gridward_trust::audit::Entry;
use gridward_wire::Malformed;
use http::StatusCode;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

pub(crate) use self::{code::Code, hello::Hello};
use crate::{
    doctor,
    gateway::{Caller, Gateway},
    net::{Request, Response, body, reply},
    refusal::Refusal,
    travel::identity,
};

/// The longest request is a full succession of keys, at 11 KB.
const MAX_REQUEST_BYTES: usize = 16 << 10;

/// `name` is the path after `/federation/`.
pub(crate) async fn handle(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    name: &str,
    request: Request,
) -> Result<Response, Refusal> {
    let partner = || caller.partner.as_ref().ok_or(Refusal::NotAPartner);
    match (request.method().as_str(), name) {
        ("GET", "hello") => answer(&Hello::to(gateway, caller)),
        ("POST", "confirm") => {
            identity::confirm(gateway, caller, &read(request).await?).await?;
            answer(&json!({ "confirmed": true }))
        }
        ("POST", "join") => {
            let welcome = invite::redeem(gateway, caller, read(request).await?).await;
            answer(
                &welcome.inspect_err(|refusal| gateway.journal.refused(caller, refusal, Entry::default()))?,
            )
        }
        ("GET", "keys") => answer(&succession::ours(gateway).await?),
        ("POST", "keys") => {
            answer(&json!({ "followed": succession::follow(gateway, &read(request).await?).await? }))
        }
        ("GET", "list") => {
            partner()?;
            Ok(reply::json(StatusCode::OK, lists::publish(gateway).await?))
        }
        ("POST", "probe") => {
            answer(&doctor::way_back::probe(gateway, partner()?, read(request).await?).await?)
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

/// Works on the gateway's files. What went wrong goes to the log, since it names paths.
async fn with_files<T: Send + 'static>(
    gateway: &Arc<Gateway>,
    work: impl FnOnce(&Gateway) -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let gateway = gateway.clone();
    let done =
        tokio::task::spawn_blocking(move || work(&gateway)).await.map_err(|_| Refusal::ShuttingDown)?;
    done.map_err(|error| {
        tracing::error!("{error:#}");
        Refusal::OwnFiles
    })
}

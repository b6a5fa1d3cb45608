//! `/federation/…`: what gateways say to each other outside a trip. See `docs/federation.md`.

use gridward_wire::Malformed;
use http::StatusCode;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    gateway::{Caller, Gateway},
    net::{Request, Response, body, reply},
    refusal::Refusal,
    travel::identity,
};

const MAX_REQUEST_BYTES: usize = 16 << 10;

/// `name` is the path after `/federation/`.
pub(crate) async fn handle(
    gateway: &Gateway,
    caller: &Caller,
    name: &str,
    request: Request,
) -> Result<Response, Refusal> {
    match (request.method().as_str(), name) {
        ("POST", "confirm") => {
            identity::confirm(gateway, caller, &read(request).await?).await?;
            answer(&json!({ "confirmed": true }))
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

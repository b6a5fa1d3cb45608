//! `/assets`, from which other grids fetch what residents wear, and to which they upload what
//! residents take.

use std::time::SystemTime;

use gridward_net::{Caller, Request, Response, body, client::Call, reply, spool::Spool, streamed};
use gridward_trust::{
    audit::{Entry, Kind},
    quota::Placement,
};
use gridward_wire::{
    upload::{Outline, describe},
    xml::Element,
};
use http::{Method, StatusCode};
use hyper::body::Body as _;
use serde_json::json;
use uuid::Uuid;

use super::{Services, deliveries};
use crate::refusal::Refusal;

/// OpenSimulator refuses a request of 100 MiB itself.
const MAX_UPLOAD_BYTES: usize = 100 << 20;
/// The largest that is kept in quarantine. A mesh is up to 8 MB, and a third more as base64.
const MAX_HELD_BYTES: usize = 16 << 20;
const XML: &str = "text/xml";

pub(crate) fn may_fetch(services: &Services, caller: &Caller) -> bool {
    let grid = services.hosts.grid_of(caller);
    caller.own || services.policy.load().exports_assets(grid.as_ref(), caller.address, SystemTime::now())
}

pub(crate) async fn upload(
    services: &Services,
    caller: &Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let observing = services.policy.load().observe_only();
    let refused = |refusal: &Refusal| {
        let entry = Entry {
            kind: Kind::AssetWrite,
            detail: json!({ "refused": refusal.to_string(), "caller": caller.address }),
            ..Entry::default()
        };
        services.journal.record(caller, refusal.code(), entry);
    };
    let bytes = request
        .body()
        .size_hint()
        .upper()
        .map_or(MAX_UPLOAD_BYTES, |bytes| MAX_UPLOAD_BYTES.min(bytes as usize));
    let expected = counts_against_quota(services, caller).await;
    let is_metered = matches!(expected, Ok(true));
    let has_room =
        !is_metered || services.deliveries.lock().has_room(caller.address, bytes, SystemTime::now());
    let allowed = expected.and(has_room.then_some(()).ok_or(Refusal::OverQuota));
    if let Err(refusal) = allowed.inspect_err(refused)
        && !observing
    {
        let Some(owner) = deliveries::recipient(services, caller).await else {
            return Err(refusal);
        };
        let (upload, mut outline) =
            (body::read(request.into_body(), MAX_HELD_BYTES).await?, Outline::default());
        outline.add(&upload)?;
        let asset @ (id, _) = &describe(&outline.text)?;
        deliveries::hold_asset(services, caller, owner, asset.clone(), upload, &refusal).await?;
        return Ok(stored(*id));
    }

    let (head, incoming) = request.into_parts();
    let mut outline = Outline::default();
    let upload =
        Spool::receive(&services.dir, incoming, MAX_UPLOAD_BYTES, |piece| Ok(outline.add(piece)?)).await?;
    let (id, name) = describe(&outline.text)?;
    drop(outline);
    if is_metered {
        // It had room when it began.
        _ = deliveries::spend(services, caller, Placement::Taken, 0, upload.size());
    }
    if exists(services, id).await? {
        refused(&Refusal::Write("an asset with that id exists"));
        // As a stock grid answers that keeps what it has, which not every asset store does.
        return Ok(stored(id));
    }

    let avatar = services.hosts.served_by(caller.address);
    let login = services.store.abroad(avatar.unwrap_or_default()).await.ok().flatten();
    let (trip, avatar) = (login.as_ref().and_then(|login| login.trip), login.map(|login| login.avatar));
    let detail = json!({ "id": id, "name": name, "bytes": upload.size(), "caller": caller.address });
    services
        .store
        .note(SystemTime::now(), Entry { kind: Kind::AssetWrite, trip, avatar, detail, ..Entry::default() });
    Ok(services.assets.resend_spooled(caller.address, head, XML, upload).await?.map(streamed))
}

/// Whether the caller's upload uses up its quota. One that nothing explains is refused.
async fn counts_against_quota(services: &Services, caller: &Caller) -> Result<bool, Refusal> {
    services.may_contact(caller, None, None)?;
    // An upload names no resident. It may also trail a little behind the write that it is for.
    let is_for_a_traveller = services.store.anyone_abroad().await.unwrap_or(true);
    // A gift's assets come before its item, but after the sender has asked for the Suitcase.
    let is_for_a_gift = services.hosts.served_by(caller.address).is_some();
    if !is_for_a_traveller && !is_for_a_gift && !services.hosts.wrote_lately() {
        return Err(Refusal::Write("no resident is abroad, and nothing has been delivered"));
    }
    Ok(!is_for_a_traveller || services.deliveries.lock().knows(caller.address))
}

fn stored(id: Uuid) -> Response {
    reply::with_body(StatusCode::OK, XML, format!(r#"<?xml version="1.0"?><string>{id}</string>"#))
}

async fn exists(services: &Services, id: Uuid) -> Result<bool, Refusal> {
    let own = services.grids.own_service(&services.config.services.assets);
    let list = format!("<ArrayOfString><string>{id}</string></ArrayOfString>");
    let call = Call::new(Method::POST, format!("{}get_assets_exist", own.url)).body(XML, list);
    let answer = Element::parse(&own.client.fetch(call).await.map_err(Refusal::GridDown)?)
        .map_err(|error| own.failed(error))?;
    Ok(answer.child("boolean").is_some_and(|exists| exists.text == "true"))
}

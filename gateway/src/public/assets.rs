//! `/assets`, from which other grids fetch what residents wear, and to which they upload what
//! residents take.

mod outline;

use std::time::SystemTime;

use gridward_trust::audit::{Entry, Kind};
use gridward_wire::xml::Element;
use http::{Method, StatusCode};
use http_body_util::Either;
use serde_json::json;
use uuid::Uuid;

use self::outline::{Outline, describe};
use super::rpc::may_contact;
use crate::{
    gateway::{Caller, Gateway},
    net::{Request, Response, client::Call, reply, spool::Spool},
    refusal::Refusal,
};

/// OpenSimulator refuses a request of 100 MiB itself.
const MAX_UPLOAD_BYTES: usize = 100 << 20;
const XML: &str = "text/xml";

pub(super) fn may_fetch(gateway: &Gateway, caller: &Caller) -> bool {
    let grid = gateway.hosts.grid_of(caller);
    caller.own || gateway.policy.load().exports_assets(grid.as_ref(), caller.address, SystemTime::now())
}

pub(super) async fn upload(
    gateway: &Gateway,
    caller: &Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let observing = gateway.policy.load().observe_only();
    let refused = |refusal: &Refusal| {
        let entry = Entry {
            kind: Kind::AssetWrite,
            detail: json!({ "refused": refusal.to_string(), "caller": caller.address }),
            ..Entry::default()
        };
        gateway.journal.record(caller, refusal.code(), entry);
    };
    // An upload names no resident. It may also trail a little behind the one that it is for.
    let expected = gateway.hosts.wrote_lately() || gateway.store.anyone_abroad().await?;
    let allowed = if expected {
        may_contact(gateway, caller, None, None)
    } else {
        Err(Refusal::Write("no resident is abroad"))
    };
    if let Err(refusal) = allowed.inspect_err(refused)
        && !observing
    {
        return Err(refusal);
    }

    let (head, incoming) = request.into_parts();
    let mut outline = Outline::default();
    let upload =
        Spool::receive(&gateway.dir, incoming, MAX_UPLOAD_BYTES, |piece| Ok(outline.add(piece)?)).await?;
    let (id, name) = describe(&outline.text)?;
    drop(outline);
    if exists(gateway, id).await? {
        refused(&Refusal::Write("an asset with that id exists"));
        // The answer of a stock grid that keeps what it has, which not every asset store does.
        return Ok(reply::with_body(
            StatusCode::OK,
            XML,
            format!(r#"<?xml version="1.0"?><string>{id}</string>"#),
        ));
    }

    let avatar = gateway.hosts.served_by(caller.address);
    let logins = gateway.store.logins_of(avatar.unwrap_or_default()).await?;
    let login = logins.into_iter().next().filter(|login| login.abroad_at.is_some());
    let (trip, avatar) = (login.as_ref().and_then(|login| login.trip), login.map(|login| login.avatar));
    let detail = json!({ "id": id, "name": name, "bytes": upload.len(), "caller": caller.address });
    gateway
        .store
        .note(SystemTime::now(), Entry { kind: Kind::AssetWrite, trip, avatar, detail, ..Entry::default() });
    Ok(gateway.upstream.resend_spooled(caller.address, head, XML, upload).await?.map(Either::Left))
}

async fn exists(gateway: &Gateway, id: Uuid) -> Result<bool, Refusal> {
    let own = gateway.grids.own();
    let list = format!("<ArrayOfString><string>{id}</string></ArrayOfString>");
    let call = Call::new(Method::POST, format!("{}get_assets_exist", own.url)).body(XML, list);
    let answer = Element::parse(&own.client.fetch(call).await.map_err(Refusal::GridDown)?)
        .map_err(|error| own.failed(error))?;
    Ok(answer.child("boolean").is_some_and(|exists| exists.text == "true"))
}

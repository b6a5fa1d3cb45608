//! `/assets`, from which other grids fetch what residents wear, and to which they upload what
//! residents take.

use std::time::SystemTime;

use gridward_trust::audit::{Entry, Kind};
use gridward_wire::{Malformed, json::parse_id, xml::Element};
use http::{Method, StatusCode};
use http_body_util::Either;
use serde_json::json;
use uuid::Uuid;

use super::rpc::may_contact;
use crate::{
    gateway::{Caller, Gateway},
    net::{Request, Response, client::Call, reply, spool::Spool},
    refusal::Refusal,
};

/// OpenSimulator refuses a request of 100 MiB itself.
const MAX_UPLOAD_BYTES: usize = 100 << 20;
/// An upload has about a dozen elements, which is two dozen tags.
const MAX_TAGS: usize = 256;
/// What is left of a real upload is under 2 KB.
const MAX_OUTLINE_BYTES: usize = 16 << 10;
const XML: &str = "text/xml";

/// An upload without the base64 that follows `<Data>`. That is text, so this parses as the whole would.
#[derive(Default)]
struct Outline {
    text: Vec<u8>,
    in_data: bool,
}

pub(super) async fn fetch(gateway: &Gateway, caller: &Caller, request: Request) -> Result<Response, Refusal> {
    let grid = gateway.hosts.grid_of(caller);
    if !caller.own && !gateway.policy.load().exports_assets(grid.as_ref(), caller.address, SystemTime::now())
    {
        return Err(Refusal::NoExport);
    }
    gateway.upstream.stream(caller.address, request, 0).await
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
    let upload = Spool::receive(&gateway.dir, incoming, MAX_UPLOAD_BYTES, |piece| outline.add(piece)).await?;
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

impl Outline {
    fn add(&mut self, piece: &[u8]) -> Result<(), Refusal> {
        for &byte in piece {
            // Not `||`, whose jumps are mispredicted on every other byte of base64.
            let is_base64 = byte.is_ascii_alphanumeric() | matches!(byte, b'+' | b'/' | b'=' | b'\r' | b'\n');
            if !(self.in_data && is_base64) {
                self.text.push(byte);
                self.in_data = self.text.ends_with(b"<Data>");
            }
        }
        if self.text.len() > MAX_OUTLINE_BYTES {
            let cause = format_args!("an asset has at most {MAX_OUTLINE_BYTES} bytes besides its data");
            return Err(Malformed::new(cause).into());
        }
        Ok(())
    }
}

/// An upload's id and name. It says its id twice, and whichever comes last would win.
fn describe(document: &[u8]) -> Result<(Uuid, String), Malformed> {
    if document.iter().filter(|byte| **byte == b'<').count() > MAX_TAGS {
        return Err(Malformed::new(format_args!("an asset has at most {MAX_TAGS} tags")));
    }
    let asset = Element::parse(document)?;
    let mut ids = asset.children.iter().flat_map(|field| match field.name.as_str() {
        "ID" => std::slice::from_ref(field),
        "FullID" => &field.children,
        _ => &[],
    });
    let id = ids.next().and_then(|id| parse_id(&id.text)).filter(|id| !id.is_nil());
    let is_plain = asset.name == "AssetBase" && asset.children.iter().all(|field| !field.name.contains(':'));
    match id {
        Some(id) if is_plain && ids.all(|other| parse_id(&other.text) == Some(id)) => {
            Ok((id, asset.child("Name").map(|name| name.text.clone()).unwrap_or_default()))
        }
        _ => Err(Malformed::new("not an asset with one id")),
    }
}

async fn exists(gateway: &Gateway, id: Uuid) -> Result<bool, Refusal> {
    let own = gateway.grids.own();
    let list = format!("<ArrayOfString><string>{id}</string></ArrayOfString>");
    let call = Call::new(Method::POST, format!("{}get_assets_exist", own.url)).body(XML, list);
    let answer = Element::parse(&own.client.fetch(call).await.map_err(Refusal::GridDown)?)
        .map_err(|error| own.failed(error))?;
    Ok(answer.child("boolean").is_some_and(|exists| exists.text == "true"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_leaves_out_the_data_and_no_part_of_a_tag() {
        let tail = format!("</Data><Other{}/><ID>1</ID>", "\n".repeat(2000));
        let mut outline = Outline::default();
        for piece in format!("<Data>{}{tail}", "a/b+\r\n".repeat(10_000)).as_bytes().chunks(5) {
            outline.add(piece).unwrap();
        }
        assert_eq!(String::from_utf8(outline.text).unwrap(), format!("<Data>{tail}"));
    }
}

//! A simulator's own port, taken over. Viewers get through, and only the grid's own hosts reach
//! the routes by which simulators put avatars and objects into each other.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use gridward_net::{
    Caller, Request, Response, body,
    listener::{Handler, Peer},
    proxy::{MAX_UPLOAD_BYTES, Upstream},
    streamed,
};
use gridward_wire::{json::parse_id, xmlrpc::Call};
use http::{Method, Uri};
use percent_encoding::percent_decode_str;

use super::{
    public::rpc::{MAX_CALL_BYTES, XML_RPC},
    services::Services,
};
use crate::refusal::Refusal;

/// The beginnings of paths that are for the grid alone. The last group is what a standalone's
/// public listener handles itself, and must not be reached round it by another spelling.
const PRIVATE: [&str; 17] = [
    "agent",
    "object",
    "region",
    "friends",
    "estate",
    "auth",
    "startsession",
    "closesession",
    "sessioncommand",
    "readresponses",
    "homeagent",
    "foreignagent",
    "xinventory",
    "assets",
    "hgfriends",
    "hg-groups",
    "get_assets_exist",
];

/// The listener in front of one simulator of a Robust grid.
pub(crate) struct Sealed(pub(crate) Arc<Services>, pub(crate) Upstream);

impl Handler for Sealed {
    fn handle(&self, peer: Peer, request: Request) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            let Self(services, simulator) = self;
            let caller = services.caller(peer, &request);
            let passed = match request.uri().path() {
                "/" if !caller.own => outsiders_call(simulator, &caller, request).await,
                _ => pass(simulator, &caller, request).await,
            };
            passed.unwrap_or_else(|refusal| services.journal.refuse(&refusal))
        })
    }
}

pub(super) async fn pass(
    simulator: &Upstream,
    caller: &Caller,
    request: Request,
) -> Result<Response, Refusal> {
    if !caller.own && !is_for_outsiders(request.method(), request.uri().path()) {
        return Err(Refusal::NotOurSimulator);
    }
    Ok(simulator.stream(caller.address, request, MAX_UPLOAD_BYTES).await?)
}

/// A simulator's XML-RPC also has remote administration, and a message that kicks an avatar.
pub(super) fn allows_method(caller: &Caller, method: &str) -> bool {
    caller.own || matches!(method, "llRemoteData" | "land_data")
}

async fn outsiders_call(
    simulator: &Upstream,
    caller: &Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut head, incoming) = request.into_parts();
    let bytes = body::read_plain(&head.headers, incoming, MAX_CALL_BYTES).await?;
    if !allows_method(caller, &Call::parse(&bytes)?.method) {
        return Err(Refusal::NotOurSimulator);
    }
    head.uri = Uri::from_static("/");
    Ok(simulator.resend(caller.address, head, XML_RPC, bytes).await?.map(streamed))
}

/// Capabilities and modules make up their own paths, so here it is the private ones that are named.
fn is_for_outsiders(method: &Method, path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy().to_lowercase();
    let segments: Vec<_> = decoded.split(['/', '\\']).skip(1).collect();
    match segments.as_slice() {
        // After a landmark trip the far region releases ours directly, which can do no harm.
        ["agent", avatar, region, "release"] | ["agent", avatar, region, "release", ""] => {
            method == Method::DELETE && parse_id(avatar).and(parse_id(region)).is_some()
        }
        [first, ..] => {
            first.starts_with(|c: char| c.is_ascii_alphanumeric())
                && first.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
                && !PRIVATE.iter().any(|private| first.starts_with(private))
                && !segments.iter().any(|segment| segment.trim_start().starts_with(".."))
        }
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(line: &str) -> bool {
        let (method, path) = line.split_once(' ').unwrap();
        is_for_outsiders(
            &method.parse().unwrap(),
            &path.replace("ID", "51491d0f-a348-452a-975d-c9dca257defa"),
        )
    }

    #[test]
    fn viewer_traffic_passes() {
        for line in [
            "POST /CAPS/ID0000/",
            "POST /CE/ID",
            "GET /ID/",
            "GET /lslhttp/ID/a%20b",
            "DELETE /agent/ID/ID/release/",
        ] {
            assert!(passes(line), "{line}");
        }
    }

    #[test]
    fn no_spelling_reaches_the_simulator_routes() {
        for path in [
            "/agent/ID/",
            "/AGENT/ID/",
            "//agent/ID/",
            "/%61gent/ID/",
            "/%2561gent/ID/",
            "/./agent/ID/",
            "/CAPS/../agent/ID/",
            "/CAPS/%2e%2e/agent/ID/",
            "/CAPS\\..\\agent/ID/",
            "/agent/ID/ID/release/",
            "/object/ID/",
            "/region/ID/",
            "/homeagent/x",
            "/",
        ] {
            assert!(!passes(&format!("PUT {path}")), "{path}");
        }
    }
}

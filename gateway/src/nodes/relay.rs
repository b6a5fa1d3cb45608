//! Takes a call to the node that holds its trip or its capability, and brings the answer back.

use std::time::Duration;

use bytes::Bytes;
use gridward_wire::Malformed;
use http::{Version, request::Parts};
use http_body_util::Either;
use tokio::time::timeout;
use uuid::Uuid;

use super::{
    origin::{CALLER, Origin, Relayed},
    roster::Peer,
};
use crate::{
    gateway::{Caller, Gateway},
    net::{Request, Response, Upload, body, client::CallError, full, proxy, streamed},
    refusal::Refusal,
    travel::{doors, path::MAX_SMALL_BYTES},
};

/// Longer than any wait of the node that answers. It covers the upload of an avatar.
const REPLY_WAIT: Duration = Duration::from_secs(300);

/// Another node, which holds what a call is about. `None` if that node has left.
#[derive(Clone, Copy)]
pub(crate) struct Holder(pub(crate) Option<Peer>);

/// Whether another node has passed this call on.
pub(crate) fn is_relayed(extensions: &http::Extensions) -> bool {
    extensions.get::<Relayed>().is_some()
}

/// Whether a call may be passed on. One that has been never is again, so none can go round.
pub(crate) fn may_pass(gateway: &Gateway, extensions: &http::Extensions) -> bool {
    gateway.nodes.is_some() && !is_relayed(extensions)
}

/// Who holds the trip or capability `id`, unless the call is to be served here.
pub(crate) fn holder(gateway: &Gateway, extensions: &http::Extensions, id: Uuid) -> Option<Holder> {
    let roster = &gateway.nodes.as_ref().filter(|_| may_pass(gateway, extensions))?.roster;
    let [.., number] = id.into_bytes();
    (number != roster.number).then(|| Holder(roster.find(number)))
}

/// The same for a path below `/t/`. A bad cookie is refused where it arrives.
pub(crate) fn holder_of_path(gateway: &Gateway, request: &Request, below: &str) -> Option<Holder> {
    let (cookie, _) = gateway.nodes.as_ref().and_then(|_| below.split_once('/'))?;
    let claims = gateway.cookies.load().open(cookie, &gateway.config.public_url).ok()?;
    holder(gateway, request.extensions(), claims.trip)
}

impl Holder {
    /// Passes on a call below `/t/`.
    pub(crate) async fn trip_call(
        self,
        gateway: &Gateway,
        caller: &Caller,
        request: Request,
    ) -> Result<Response, Refusal> {
        let is_query = request.method() == "QUERYACCESS";
        let answer = if request.method() == "PUT" {
            self.stream(gateway, caller, request).await
        } else {
            // Read here: anyone can get a cookie, and the holder never sheds a node's connections.
            let (head, incoming) = request.into_parts();
            let whole = http::Request::from_parts(head, full(body::read(incoming, MAX_SMALL_BYTES).await?));
            self.send(gateway, caller, whole).await
        };
        match answer {
            Err(refusal) if is_query => Ok(in_protocol(gateway, refusal)),
            answer => answer,
        }
    }

    /// Passes on an agent's creation.
    pub(crate) async fn agent(
        self,
        gateway: &Gateway,
        caller: &Caller,
        head: Parts,
        body: Bytes,
    ) -> Response {
        let answer = self.send(gateway, caller, rewritten(head, "application/json", body)).await;
        answer.unwrap_or_else(|refusal| in_protocol(gateway, refusal))
    }

    /// Passes on a call to the public listener whose body is unread.
    pub(crate) async fn stream(
        self,
        gateway: &Gateway,
        caller: &Caller,
        request: Request,
    ) -> Result<Response, Refusal> {
        self.send(gateway, caller, request.map(streamed)).await
    }

    /// Passes on one whose body has been read.
    pub(crate) async fn resend(
        self,
        gateway: &Gateway,
        caller: &Caller,
        head: Parts,
        content_type: &'static str,
        body: Bytes,
    ) -> Result<Response, Refusal> {
        self.send(gateway, caller, rewritten(head, content_type, body)).await
    }

    async fn send(
        self,
        gateway: &Gateway,
        caller: &Caller,
        mut request: http::Request<Upload>,
    ) -> Result<Response, Refusal> {
        let (nodes, peer) = gateway.nodes.as_ref().zip(self.0).ok_or(Refusal::NoTrip)?;
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("http://{}{path}", peer.address).parse().map_err(Malformed::new)?;
        *request.version_mut() = Version::HTTP_11;
        proxy::drop_headers(request.headers_mut(), |name, _| proxy::is_hop_by_hop(name));
        // Replaces any that the caller wrote.
        let origin = Origin { address: caller.address, key: caller.key };
        request.headers_mut().insert(CALLER, origin.to_string().try_into().map_err(Malformed::new)?);

        let _open = nodes.relays.subscribe();
        let sent = tokio::select! {
            biased;
            // A machine that loses power closes no connections.
            () = nodes.roster.loss_of(peer) => return Err(Refusal::NodeLost),
            sent = timeout(REPLY_WAIT, nodes.client.send(request)) => sent.unwrap_or(Err(CallError::Timeout)),
        };
        let mut response = sent.map_err(|error| {
            tracing::debug!("the node at {} {error}", peer.address);
            Refusal::NodeLost
        })?;
        proxy::drop_headers(response.headers_mut(), |name, _| proxy::is_hop_by_hop(name));
        Ok(response.map(Either::Left))
    }
}

fn rewritten(mut head: Parts, content_type: &'static str, body: Bytes) -> http::Request<Upload> {
    proxy::relabel(&mut head.headers, content_type, body.len());
    http::Request::from_parts(head, full(body))
}

fn in_protocol(gateway: &Gateway, refusal: Refusal) -> Response {
    gateway.journal.count(refusal.code());
    doors::answer(Err(refusal))
}

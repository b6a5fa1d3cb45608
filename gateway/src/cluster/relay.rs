//! Takes a call to the node that holds its trip or its capability, and brings the answer back.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use gridward_certs::origin::{CALLER, Origin, Relayed};
use gridward_net::{Body, Caller, Response, client::CallError, full, proxy, streamed};
use gridward_wire::Malformed;
use http::{Version, request::Parts};
use tokio::time::timeout;
use uuid::Uuid;

use super::{Cluster, Nodes, roster::Peer};
use crate::refusal::Refusal;

/// Longer than any wait of the node that answers. It covers the upload of an avatar.
const REPLY_WAIT: Duration = Duration::from_secs(300);

/// Another node, which holds what a call is about. It has no `peer` if that node has left.
pub(crate) struct Holder {
    pub(crate) nodes: Arc<Nodes>,
    pub(crate) peer: Option<Peer>,
}

/// Whether another node has passed this call on.
fn is_relayed(extensions: &http::Extensions) -> bool {
    extensions.get::<Relayed>().is_some()
}

impl Cluster {
    /// The nodes, if this call may be relayed. A call is relayed only once, so it cannot loop.
    pub(crate) fn may_pass(&self, extensions: &http::Extensions) -> Option<&Arc<Nodes>> {
        self.nodes().filter(|_| !is_relayed(extensions))
    }

    /// Who holds the trip or capability `id`, unless the call is to be served here.
    pub(crate) fn holder(&self, extensions: &http::Extensions, id: Uuid) -> Option<Holder> {
        let (nodes, [.., number]) = (self.may_pass(extensions)?, id.into_bytes());
        (number != nodes.roster.number)
            .then(|| Holder { nodes: nodes.clone(), peer: nodes.roster.find(number) })
    }
}

impl Holder {
    /// Passes on a call whose body has been read.
    pub(crate) async fn resend(
        self,
        caller: &Caller,
        mut head: Parts,
        content_type: &'static str,
        body: Bytes,
    ) -> Result<Response, Refusal> {
        proxy::relabel(&mut head.headers, content_type, body.len());
        self.send(caller, http::Request::from_parts(head, full(body))).await
    }

    /// Passes on a call to the public listener.
    pub(crate) async fn send(
        self,
        caller: &Caller,
        mut request: http::Request<Body>,
    ) -> Result<Response, Refusal> {
        let (nodes, peer) = (&self.nodes, self.peer.ok_or(Refusal::NoTrip)?);
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("http://{}{path}", peer.address).parse().map_err(Malformed::new)?;
        *request.version_mut() = Version::HTTP_11;
        proxy::drop_headers(request.headers_mut(), |name, _| gridward_wire::http::heads::is_hop_by_hop(name));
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
        proxy::drop_headers(response.headers_mut(), |name, _| {
            gridward_wire::http::heads::is_hop_by_hop(name)
        });
        Ok(response.map(streamed))
    }
}

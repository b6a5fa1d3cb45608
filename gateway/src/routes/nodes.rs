//! The listener for other nodes. A caller proves in TLS that it holds `keys/node.key`.

use std::{sync::Arc, time::Instant};

use futures_util::future::BoxFuture;
use gridward_certs::origin::{CALLER, Origin, Relayed};
use gridward_net::{
    Request, Response, body,
    listener::{Handler, Peer},
    reply,
};
use gridward_wire::Malformed;
use http::StatusCode;

use super::public::Public;
use crate::{
    cluster::{Message, Nodes},
    refusal::Refusal,
    trip::other_nodes,
};

/// The longest holds a token, which came in an XML-RPC call.
const MAX_MESSAGE_BYTES: usize = 2 << 20;

pub(crate) struct NodePort(pub(crate) Public, pub(crate) Arc<Nodes>);

impl Handler for NodePort {
    fn handle(&self, peer: Peer, request: Request) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            self.dispatch(peer, request)
                .await
                .unwrap_or_else(|refusal| self.0.services.journal.refuse(&refusal))
        })
    }

    fn vouches_for(&self, peer: Peer) -> bool {
        peer.key == Some(self.1.key)
    }
}

impl NodePort {
    async fn dispatch(&self, peer: Peer, mut request: Request) -> Result<Response, Refusal> {
        if !self.vouches_for(peer) {
            return Err(Refusal::NotANode);
        }
        let Some(origin) = request.headers_mut().remove(CALLER) else {
            let message = body::read(request.into_body(), MAX_MESSAGE_BYTES).await?;
            let answer = self.hear(serde_json::from_slice(&message).map_err(Malformed::new)?).await;
            return Ok(reply::json(StatusCode::OK, answer.to_string()));
        };
        let origin = origin.to_str().ok().and_then(Origin::parse);
        let Origin { address, key } = origin.ok_or_else(|| Malformed::new("the caller is not named"))?;
        request.extensions_mut().insert(Relayed);
        Ok(self.0.handle(Peer { address, tls: key.is_some(), key }, request).await)
    }

    async fn hear(&self, message: Message) -> bool {
        let Self(Public { services, travel, ogp, .. }, nodes) = self;
        match message {
            Message::HasAgent(avatar) => return ogp.has_agent(avatar),
            Message::Travel(message) => return other_nodes::hear(travel, message, Instant::now()).await,
            Message::Serves(simulator, resident) => services.hosts.serves(simulator, resident),
            Message::Wrote => services.hosts.wrote(),
            Message::Joined => nodes.roster.beat(travel.load()).await,
            Message::Ping => {}
        }
        true
    }
}

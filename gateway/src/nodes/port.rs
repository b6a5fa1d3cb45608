//! The listener for other nodes. A caller proves in TLS that it holds `keys/node.key`.

use std::sync::Arc;

use gridward_wire::Malformed;
use http::StatusCode;

use super::{
    origin::{CALLER, Origin, Relayed},
    word,
};
use crate::{
    gateway::Gateway,
    net::{
        Body, Request, Response, body,
        listener::{Handler, Peer},
        reply,
    },
    public::{self, Public},
    refusal::Refusal,
};

/// The longest holds a token, which came in an XML-RPC call.
const MAX_WORD_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub(crate) struct Port(pub(crate) Arc<Gateway>);

impl Handler for Port {
    type Body = Body;

    async fn handle(self, peer: Peer, request: Request) -> Response {
        dispatch(&self.0, peer, request).await.unwrap_or_else(|refusal| public::refuse(&self.0, &refusal))
    }

    fn vouches_for(&self, peer: Peer) -> bool {
        is_node(&self.0, peer)
    }
}

async fn dispatch(gateway: &Arc<Gateway>, peer: Peer, mut request: Request) -> Result<Response, Refusal> {
    if !is_node(gateway, peer) {
        return Err(Refusal::NotANode);
    }
    let Some(origin) = request.headers_mut().remove(CALLER) else {
        let word = body::read(request.into_body(), MAX_WORD_BYTES).await?;
        let answer = word::hear(gateway, serde_json::from_slice(&word).map_err(Malformed::new)?).await;
        return Ok(reply::json(StatusCode::OK, answer.to_string()));
    };
    let origin = origin.to_str().ok().and_then(Origin::parse);
    let Origin { address, key } = origin.ok_or_else(|| Malformed::new("the caller is not named"))?;
    request.extensions_mut().insert(Relayed);
    let caller = Peer { address, tls: key.is_some(), key };
    Ok(Public(gateway.clone()).handle(caller, request).await)
}

fn is_node(gateway: &Gateway, peer: Peer) -> bool {
    gateway.nodes.as_ref().is_some_and(|nodes| peer.key == Some(nodes.key))
}

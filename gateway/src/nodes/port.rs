//! The listener for other nodes. A caller proves in TLS that it holds `keys/node.key`.

use std::{fmt, net::IpAddr, sync::Arc};

use gridward_certs::Pin;
use gridward_wire::Malformed;
use http::StatusCode;

use super::word;
use crate::{
    departures::Departures,
    gateway::Gateway,
    net::{
        Body, Request, Response, body,
        listener::{Handler, Peer},
        reply,
    },
    public::{self, Public},
    refusal::Refusal,
};

/// Holds the [`Origin`] of a call that is passed on. No other listener reads it.
pub(super) const CALLER: &str = "gridward-caller";
/// The longest holds a token, which came in an XML-RPC call.
const MAX_WORD_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub(crate) struct Port(pub(crate) Arc<Gateway>);

/// The listener at which a call reached the first node. Its request carries this as an extension.
#[derive(Debug, Clone, Copy)]
pub(super) enum Entrance {
    Public,
    Departures,
}

/// What the first node knows of the caller. This one draws its own conclusions.
pub(super) struct Origin {
    pub(super) entrance: Entrance,
    pub(super) address: IpAddr,
    pub(super) key: Option<Pin>,
}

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
    let Origin { entrance, address, key } =
        origin.ok_or_else(|| Malformed::new("the caller is not named"))?;
    request.extensions_mut().insert(entrance);
    let caller = Peer { address, tls: key.is_some(), key };
    Ok(match entrance {
        Entrance::Public => Public(gateway.clone()).handle(caller, request).await,
        Entrance::Departures => Departures(gateway.clone()).handle(caller, request).await,
    })
}

fn is_node(gateway: &Gateway, peer: Peer) -> bool {
    gateway.nodes.as_ref().is_some_and(|nodes| peer.key == Some(nodes.key))
}

impl Origin {
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let entrance = match words.next()? {
            "public" => Entrance::Public,
            "departures" => Entrance::Departures,
            _ => return None,
        };
        let address = words.next()?.parse().ok()?;
        Some(Self { entrance, address, key: words.next().map(str::parse).transpose().ok()? })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let entrance = match self.entrance {
            Entrance::Public => "public",
            Entrance::Departures => "departures",
        };
        write!(f, "{entrance} {}", self.address)?;
        self.key.map_or(Ok(()), |key| write!(f, " {key}"))
    }
}

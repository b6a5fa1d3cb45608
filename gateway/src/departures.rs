//! The departures listener: an HTTP forward proxy for the grid's own simulators.
//!
//! It answers a far gatekeeper's `link_region` and `get_region` itself. The second answer names
//! the gateway as the region's server, which brings the rest of the trip here.

mod target;

use std::sync::Arc;

use gridward_wire::{
    GridUrl,
    agent::CircuitData,
    json::parse_id,
    xmlrpc::{Call, Struct},
};
use http::{Method, StatusCode};
use hyper::body::Body as _;
use tokio::sync::Semaphore;

use crate::{
    gateway::{Caller, FROM_SCRIPT, Gateway},
    grids::Certificates,
    hook,
    net::{
        Body, Request, Response, Upload, body, full,
        listener::{Handler, Peer},
        proxy, reply,
    },
    public::{self, Public, rpc},
    refusal::Refusal,
    travel::{
        doors::{self, Door},
        outbound::{self, Lookup},
    },
};

/// Set by the start-up hook. It says whether the simulator itself would check a certificate.
const HOOK: &str = "gridward-hook";
/// Messages being relayed at once.
const MAX_RELAYS: usize = 32;

#[derive(Clone)]
pub(crate) struct Departures(pub(crate) Arc<Gateway>);

impl Handler for Departures {
    type Body = Body;

    async fn handle(self, peer: Peer, request: Request) -> Response {
        dispatch(&self.0, peer, request).await.unwrap_or_else(|refusal| public::refuse(&self.0, &refusal))
    }
}

async fn dispatch(gateway: &Arc<Gateway>, peer: Peer, mut request: Request) -> Result<Response, Refusal> {
    let caller = gateway.caller(peer, &request);
    if request.headers().contains_key(FROM_SCRIPT) {
        return Err(Refusal::FromScript);
    }
    let asks_for_hosts = request.uri() == "/hook";
    if asks_for_hosts && gateway.is_simulator(&caller).await {
        let (own, simulators) =
            (gateway.own_addresses.load_full(), gateway.hosts.simulators(&gateway.grids).await);
        let ranges = own.0.iter().copied().chain(simulators.iter().copied().map(Into::into));
        return Ok(reply::text(StatusCode::OK, hook::own_line(ranges)));
    }
    if !caller.own {
        return Err(Refusal::NotOurSimulator);
    }
    let server = target::take(&mut request)?;
    if gateway.config.is_us(&server) {
        return Ok(Public(gateway.clone()).handle(peer, request).await);
    }
    let hook = request.headers_mut().remove(HOOK);
    let lookup = Lookup {
        grid: Some(server).filter(|server| !gateway.config.is_departures(server)),
        is_hooked: hook.is_some(),
        certificates: match hook {
            Some(says) if says == "any-certificate" => Certificates::Any,
            _ => Certificates::Checked,
        },
    };
    let is_post = request.method() == Method::POST;
    let may_be_a_lookup = body::media_type(request.headers()) == rpc::XML_RPC
        && request.body().size_hint().lower() <= rpc::MAX_CALL_BYTES as u64;
    match agent_route(request.uri().path()) {
        Some(door) if is_post => create_agent(gateway, &caller, &lookup, door, request).await,
        _ if is_post && (may_be_a_lookup || lookup.grid.is_none()) => {
            call(gateway, &caller, &lookup, request).await
        }
        _ => {
            let (head, incoming) = request.into_parts();
            pass_on(gateway, &lookup, head, proxy::upload(incoming, proxy::MAX_UPLOAD_BYTES).await?).await
        }
    }
}

fn agent_route(path: &str) -> Option<Door> {
    let (route, avatar) = path.trim_matches('/').split_once('/')?;
    parse_id(avatar).and(match route {
        "homeagent" => Some(Door::Home),
        "foreignagent" => Some(Door::Foreign),
        _ => None,
    })
}

/// A visitor's simulator calls the visitor's home, and a standalone calls the far gatekeeper.
async fn create_agent(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    lookup: &Lookup,
    door: Door,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut head, incoming) = request.into_parts();
    let text = body::read_plain(&head.headers, incoming, doors::MAX_CIRCUIT_BYTES).await?;
    match CircuitData::parse(&text) {
        Ok(circuit) if doors::names_our_trip(gateway, &circuit) => {
            doors::create(gateway, caller, door, head, text, circuit).await
        }
        Err(cause) if lookup.grid.is_none() => Err(cause.into()),
        _ => {
            proxy::relabel(&mut head.headers, "application/json", text.len());
            pass_on(gateway, lookup, head, full(text)).await
        }
    }
}

async fn call(
    gateway: &Gateway,
    caller: &Caller,
    lookup: &Lookup,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut head, incoming) = request.into_parts();
    let text = body::read_plain(&head.headers, incoming, rpc::MAX_CALL_BYTES).await?;
    let answer = match Call::parse(&text) {
        Ok(call) if call.method == "link_region" => {
            outbound::link_region(gateway, lookup, &call.params).await
        }
        Ok(call) if call.method == "get_region" => outbound::get_region(gateway, lookup, &call.params).await,
        Ok(call) if call.method == "grid_instant_message" && lookup.grid.is_none() => {
            relay(gateway, call.params).await
        }
        Err(cause) if lookup.grid.is_none() => return Err(cause.into()),
        _ => {
            proxy::relabel(&mut head.headers, rpc::XML_RPC, text.len());
            return pass_on(gateway, lookup, head, full(text)).await;
        }
    };
    // A map search shows no reason, so the log is where an operator finds it.
    let answer =
        answer.inspect_err(|refusal| tracing::info!(caller = %caller.address, "departures: {refusal}"));
    rpc::in_xmlrpc(gateway, answer)
}

async fn pass_on(
    gateway: &Gateway,
    lookup: &Lookup,
    head: http::request::Parts,
    body: Upload,
) -> Result<Response, Refusal> {
    let server: &GridUrl = lookup.grid.as_ref().ok_or(Refusal::NoRoute)?;
    let far = gateway.grids.stranger_with(server, lookup.certificates);
    proxy::forward(&far.client, server, head, body).await.map_err(|error| far.failed(error))
}

/// A stored link may name this listener as its gatekeeper. A standalone that sends a resident out
/// by such a link takes this listener for their whereabouts.
async fn relay(gateway: &Gateway, message: Struct) -> Result<Struct, Refusal> {
    // A grid that the avatar has left may pass the message back here. This ends such a loop.
    static IN_FLIGHT: Semaphore = Semaphore::const_new(MAX_RELAYS);
    let _relaying = IN_FLIGHT.try_acquire().map_err(|_| Refusal::Busy)?;
    let logins = gateway.store.logins_of(message.id("to_agent_id")?).await?;
    let grid = logins.into_iter().find_map(|login| login.abroad_at).ok_or(Refusal::NoTrip)?;
    gateway.grids.stranger(&grid).rpc("grid_instant_message", message).await
}

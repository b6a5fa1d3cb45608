//! The departures listener: an HTTP forward proxy for the grid's own simulators.
//!
//! It answers a far gatekeeper's `link_region` and `get_region` itself. The second answer names
//! the gateway as the region's server, which brings the rest of the trip here. A member's simulator
//! may make only the calls of a departure.

mod target;

use std::{sync::Arc, time::SystemTime};

use futures_util::future::BoxFuture;
use gridward_net::{
    Body, Caller, Request, Response, body,
    caller::FROM_SCRIPT,
    full,
    listener::{Handler, Peer},
    proxy, reply,
};
use gridward_wire::{
    GridUrl,
    agent::CircuitData,
    http::routes::AgentRoute,
    json::parse_id,
    region::Footprint,
    xmlrpc::{Call, Struct},
};
use http::{Method, StatusCode};
use hyper::body::Body as _;
use tokio::sync::Semaphore;

use super::{
    agents,
    public::{Public, rpc},
};
use crate::{
    grids::Certificates,
    ops::hook,
    refusal::Refusal,
    trip::{Now, Travel, identity, outbound, outbound::Lookup},
};

/// Set by the start-up hook. It says whether the simulator itself would check a certificate.
const HOOK: &str = "gridward-hook";
/// Set by the hook too: the place and size of the traveller's region, in metres.
const SOURCE: &str = "gridward-source";
/// Messages being relayed at once.
const MAX_RELAYS: usize = 32;

pub(crate) struct Departures(pub(crate) Public);

impl Handler for Departures {
    fn handle(&self, peer: Peer, request: Request) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            dispatch(&self.0, peer, request)
                .await
                .unwrap_or_else(|refusal| self.0.services.journal.refuse(&refusal))
        })
    }
}

async fn dispatch(
    public @ Public { services, travel, .. }: &Public,
    peer: Peer,
    mut request: Request,
) -> Result<Response, Refusal> {
    let caller = services.caller(peer, &request);
    if request.headers().contains_key(FROM_SCRIPT) {
        return Err(Refusal::FromScript);
    }
    if !services.is_simulator(&caller).await {
        return Err(Refusal::NotOurSimulator);
    }
    if request.uri() == "/hook" || request.uri() == "/hook?robust" {
        let (own, simulators) =
            (services.hosts.own_addresses.load_full(), services.hosts.simulators(&services.grids).await);
        let members = simulators.iter().filter(|_| request.uri().query().is_none());
        let ranges = own.0.iter().copied().chain(members.copied().map(Into::into));
        return Ok(reply::text(StatusCode::OK, hook::own_line(ranges)));
    }
    let server = target::take(&mut request)?;
    if services.config.is_us(&server) {
        return Ok(public.handle(peer, request).await);
    }
    let hook = request.headers_mut().remove(HOOK);
    let lookup = Lookup {
        grid: Some(server).filter(|server| !services.config.is_departures(server)),
        is_hooked: hook.is_some(),
        source: request.headers_mut().remove(SOURCE).and_then(|text| footprint(text.to_str().ok()?)),
        certificates: match hook {
            Some(says) if says == "any-certificate" => Certificates::Any,
            _ => Certificates::Checked,
        },
    };
    let is_post = request.method() == Method::POST;
    let may_be_a_lookup = body::media_type(request.headers()) == rpc::XML_RPC
        && request.body().size_hint().lower() <= rpc::MAX_CALL_BYTES as u64;
    match agent_route(request.uri().path()) {
        Some(route) if is_post => create_agent(travel, &caller, &lookup, route, request).await,
        _ if is_post && (may_be_a_lookup || lookup.grid.is_none()) => {
            call(public, &caller, &lookup, request).await
        }
        _ if !caller.own => Err(Refusal::NotOurSimulator),
        _ => {
            let (head, incoming) = request.into_parts();
            pass_on(travel, &lookup, head, proxy::upload(incoming, proxy::MAX_UPLOAD_BYTES).await?).await
        }
    }
}

fn footprint(text: &str) -> Option<Footprint> {
    let mut numbers = text.split(' ').map(|number| number.parse().ok());
    Some(Footprint {
        x: numbers.next()??,
        y: numbers.next()??,
        size_x: numbers.next()??,
        size_y: numbers.next()??,
    })
}

fn agent_route(path: &str) -> Option<AgentRoute> {
    let (route, avatar) = path.trim_matches('/').split_once('/')?;
    parse_id(avatar).and(match route {
        "homeagent" => Some(AgentRoute::Home),
        "foreignagent" => Some(AgentRoute::Foreign),
        _ => None,
    })
}

/// A visitor's simulator calls the visitor's home, and a standalone calls the far gatekeeper.
async fn create_agent(
    travel: &Arc<Travel>,
    caller: &Caller,
    lookup: &Lookup,
    route: AgentRoute,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut head, incoming) = request.into_parts();
    let text = body::read_plain(&head.headers, incoming, agents::MAX_CIRCUIT_BYTES).await?;
    match CircuitData::parse(&text) {
        Ok(circuit) if crate::trip::agents::names_our_trip(travel, &circuit, SystemTime::now()) => {
            agents::create(travel, caller, route, head, text, circuit).await
        }
        Err(cause) if lookup.grid.is_none() || !caller.own => Err(cause.into()),
        circuit => {
            if let Ok(circuit) = circuit {
                identity::may_send(travel, caller, circuit.login().avatar).await?;
            }
            proxy::relabel(&mut head.headers, "application/json", text.len());
            pass_on(travel, lookup, head, full(text)).await
        }
    }
}

async fn call(
    Public { services, travel, .. }: &Public,
    caller: &Caller,
    lookup: &Lookup,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut head, incoming) = request.into_parts();
    let text = body::read_plain(&head.headers, incoming, rpc::MAX_CALL_BYTES).await?;
    let answer = match Call::parse(&text) {
        Ok(call) if call.method == "link_region" => {
            outbound::link_region(travel, lookup, &call.params, SystemTime::now()).await
        }
        Ok(call) if call.method == "get_region" => {
            outbound::get_region(travel, lookup, &call.params, Now::read()).await
        }
        _ if !caller.own => return Err(Refusal::NotOurSimulator),
        Ok(call) if call.method == "grid_instant_message" && lookup.grid.is_none() => {
            relay(travel, call.params).await
        }
        Err(cause) if lookup.grid.is_none() => return Err(cause.into()),
        _ => {
            proxy::relabel(&mut head.headers, rpc::XML_RPC, text.len());
            return pass_on(travel, lookup, head, full(text)).await;
        }
    };
    // A map search shows no reason, so the log is where an operator finds it.
    let answer =
        answer.inspect_err(|refusal| tracing::info!(caller = %caller.address, "departures: {refusal}"));
    rpc::in_xmlrpc(services, answer)
}

async fn pass_on(
    travel: &Travel,
    lookup: &Lookup,
    head: http::request::Parts,
    body: Body,
) -> Result<Response, Refusal> {
    let server: &GridUrl = lookup.grid.as_ref().ok_or(Refusal::NoRoute)?;
    let far = travel.grids.stranger_with(server, lookup.certificates);
    proxy::forward(&far.client, server, head, body).await.map_err(|error| far.failed(error))
}

/// A stored link may name this listener as its gatekeeper. A standalone that sends a resident out
/// by such a link takes this listener for their whereabouts.
pub(crate) async fn relay(travel: &Travel, message: Struct) -> Result<Struct, Refusal> {
    // A grid that the avatar has left may pass the message back here. This ends such a loop.
    static IN_FLIGHT: Semaphore = Semaphore::const_new(MAX_RELAYS);
    let _relaying = IN_FLIGHT.try_acquire().map_err(|_| Refusal::Busy)?;
    let logins = travel.store.logins_of(message.id("to_agent_id")?).await?;
    let grid = logins.into_iter().find_map(|login| login.abroad_at).ok_or(Refusal::NoTrip)?;
    travel.grids.stranger(&grid).rpc("grid_instant_message", message).await
}

//! The departures listener: a gatekeeper whose "regions" are destinations on other grids.
//!
//! A stock simulator calls a far gatekeeper directly, and no setting redirects that. Linking to
//! this listener instead is what brings a departure through transit.

pub(crate) mod naming;

use std::sync::Arc;

use gridward_wire::{
    Address,
    json::parse_id,
    region::{Footprint, Hyperlink},
    xmlrpc::{Call, Struct},
};
use http::Method;
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::{
    gateway::{Caller, Gateway},
    net::{
        Body, Request, Response, body,
        listener::{Handler, Peer},
    },
    public::{self, rpc},
    refusal::Refusal,
    travel::{
        access,
        doors::{self, Door},
        offer,
    },
};

/// Messages being relayed at once.
const MAX_RELAYS: usize = 32;

#[derive(Clone)]
pub(crate) struct Departures(pub(crate) Arc<Gateway>);

impl Handler for Departures {
    type Body = Body;

    async fn handle(self, peer: Peer, request: Request) -> Response {
        let caller = self.0.caller(peer, request.headers());
        dispatch(&self.0, &caller, request).await.unwrap_or_else(|refusal| public::refuse(&self.0, &refusal))
    }
}

async fn dispatch(gateway: &Arc<Gateway>, caller: &Caller, request: Request) -> Result<Response, Refusal> {
    let path = request.uri().path();
    let names_agent =
        path.strip_prefix("/foreignagent/").and_then(|id| parse_id(id.trim_end_matches('/'))).is_some();
    match *request.method() {
        Method::POST if names_agent => doors::create_agent(gateway, caller, Door::Departures, request).await,
        Method::POST if path == "/" => {
            let (head, incoming) = request.into_parts();
            let text = body::read_plain(&head.headers, incoming, rpc::MAX_CALL_BYTES).await?;
            let call = Call::parse(&text)?;
            let answer = match call.method.as_str() {
                "grid_instant_message" => relay(gateway, call.params).await,
                "link_region" | "get_region" if !caller.own => Err(Refusal::NotOurSimulator),
                "link_region" => link(gateway, call.params.text("region_name").unwrap_or("")).await,
                "get_region" => offer::far_region(gateway, call.params).await,
                _ => Err(Refusal::NoRoute),
            };
            // A map search shows no reason, so the log is where an operator finds it.
            let answer = answer
                .inspect_err(|refusal| tracing::info!(caller = %caller.address, "departures: {refusal}"));
            rpc::in_xmlrpc(gateway, answer)
        }
        _ => Err(Refusal::NoRoute),
    }
}

async fn link(gateway: &Gateway, name: &str) -> Result<Struct, Refusal> {
    let unknown = || Refusal::UnknownRegion(gateway.config.departures_url());
    let address = naming::read(name, &gateway.policy.load()).ok_or_else(unknown)?;
    let (grid, region) = (&address.grid, address.region.as_deref().unwrap_or(""));
    if gateway.config.is_us(grid) || gateway.config.is_departures(grid) {
        return Err(unknown());
    }
    let found = match access::may_go_out(gateway, None, grid, region) {
        Ok(()) => gateway.grids.at(grid)?.find(region).await,
        Err(refusal) => Err(refusal),
    };
    let found = match found {
        // Put on the map all the same: only a teleport can tell the traveller why not.
        Err(Refusal::Policy(_) | Refusal::Target(_) | Refusal::Unreachable(..)) => placeholder(),
        found => found?,
    };
    let id = gateway.links.to_far(grid, region, found.id).await?;
    // Under the plain address, which that simulator will from now on send through transit too.
    let external_name = Address { position: None, ..address }.to_string();
    Ok(Hyperlink { id, external_name, ..found }.write(Struct::default()))
}

/// A home that sent someone out through departures has this listener as their whereabouts.
async fn relay(gateway: &Gateway, message: Struct) -> Result<Struct, Refusal> {
    // A grid that the avatar has left may pass the message back here. This ends such a loop.
    static IN_FLIGHT: Semaphore = Semaphore::const_new(MAX_RELAYS);
    let _relaying = IN_FLIGHT.try_acquire().map_err(|_| Refusal::Busy)?;
    let grid = gateway.store.relay(message.id("to_agent_id")?).await?.ok_or(Refusal::NoTrip)?;
    gateway.grids.stranger(&grid).rpc("grid_instant_message", message).await
}

fn placeholder() -> Hyperlink {
    let footprint = Footprint::cell(256_000, 256_000);
    Hyperlink { id: Uuid::nil(), footprint, image: String::new(), external_name: String::new() }
}

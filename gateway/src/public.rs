//! The public listener: the grid's front door.

mod assets;
pub(crate) mod deliveries;
mod friends;
mod inventory;
mod logins;
mod profiles;
mod routes;
pub(crate) mod rpc;
pub(crate) mod sealed;
mod sim;

use std::sync::Arc;

use http::{Method, Uri};

use self::routes::Route;
use crate::{
    consent, federation,
    gateway::{Caller, Gateway},
    net::{
        Body, Request, Response,
        listener::{Handler, Peer},
        proxy::Upstream,
    },
    nodes::{self, relay},
    refusal::Refusal,
    travel::{self, doors},
    travellers,
};

/// Forms, and lists of asset ids.
const MAX_FORM_BYTES: usize = 8 << 20;
const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Clone)]
pub(crate) struct Public(pub(crate) Arc<Gateway>);

impl Handler for Public {
    type Body = Body;

    async fn handle(self, peer: Peer, request: Request) -> Response {
        let caller = self.0.caller(peer, &request);
        self.dispatch(&caller, request).await.unwrap_or_else(|refusal| refuse(&self.0, &refusal))
    }

    fn passes_on(&self, peer: Peer, uri: &Uri) -> Option<&Upstream> {
        let gateway = &self.0;
        let is_open = match routes::find(&Method::GET, uri, &gateway.config.extra_routes)? {
            Route::About => true,
            Route::Read => rpc::is_admitted(gateway, &gateway.outsider(peer)),
            // Only the headers could show that a call is really from one of our own hosts.
            Route::Asset => assets::may_fetch(gateway, &gateway.outsider(peer)),
            _ => false,
        };
        is_open.then_some(&gateway.upstream)
    }

    fn refuse(&self, refusal: &Refusal) -> Response {
        refuse(&self.0, refusal)
    }
}

impl Public {
    async fn dispatch(&self, caller: &Caller, request: Request) -> Result<Response, Refusal> {
        let gateway = &self.0;
        let uri = request.uri().clone();
        let pass = |request, limit| gateway.upstream.stream(caller.address, request, limit);
        // The routes that do real work are boxed, so that passing an asset on stays a small future.
        match routes::find(request.method(), &uri, &gateway.config.extra_routes) {
            Some(Route::About) => pass(request, 0).await,
            Some(Route::Read) => {
                rpc::may_contact(gateway, caller, None, None)?;
                pass(request, 0).await
            }
            Some(Route::Asset) if assets::may_fetch(gateway, caller) => pass(request, 0).await,
            Some(Route::Asset) => Err(Refusal::NoExport),
            Some(Route::AssetUpload) => Box::pin(assets::upload(gateway, caller, request)).await,
            Some(Route::Form) => {
                rpc::may_contact(gateway, caller, None, None)?;
                pass(request, MAX_FORM_BYTES).await
            }
            Some(Route::Inventory) => Box::pin(inventory::handle(gateway, caller, request)).await,
            Some(Route::Friends) => Box::pin(friends::handle(gateway, caller, request)).await,
            Some(Route::Root) => Box::pin(rpc::handle(gateway, caller, request)).await,
            Some(Route::Agent(door)) => Box::pin(doors::create_agent(gateway, caller, door, request)).await,
            Some(Route::Trip(below)) => {
                if let Some(holder) = relay::holder_of_path(gateway, &request, below) {
                    return Box::pin(holder.trip_call(gateway, caller, request)).await;
                }
                Box::pin(travel::path::handle(gateway, caller, below, request)).await
            }
            Some(Route::Sim(name)) => Ok(Box::pin(sim::look_up(gateway, caller, name, request)).await),
            Some(Route::Consent(below)) => Box::pin(consent::handle(gateway, request.method(), below)).await,
            Some(Route::Directory(below)) => {
                Ok(Box::pin(crate::directory::rest::handle(gateway, caller, below, request)).await)
            }
            Some(Route::Travellers(below)) => {
                Box::pin(travellers::handle(gateway, caller, request.method(), &uri, below)).await
            }
            Some(Route::Ogp(below)) => {
                Ok(Box::pin(crate::ogp::handle(gateway, caller, below, request)).await)
            }
            Some(Route::Federation(name)) => {
                let answer = Box::pin(federation::handle(gateway, caller, name, request)).await;
                Ok(answer.unwrap_or_else(|refusal| sim::refuse_in_json(gateway, &refusal)))
            }
            None if uri.path() == "/healthz" && gateway.nodes.is_some() => nodes::health(gateway),
            None if gateway.config.sealed => sealed::pass(&gateway.upstream, caller, request).await,
            None => Err(Refusal::NoRoute),
        }
    }
}

/// The one exit for refusals that have not been answered in their protocol's own form.
pub(crate) fn refuse(gateway: &Gateway, refusal: &Refusal) -> Response {
    gateway.journal.count(refusal.code());
    refusal.to_response()
}

//! The public listener: the grid's address on the Hypergrid.

mod logins;
pub(crate) mod rpc;
mod sim;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use gridward_net::{
    Caller, Request, Response,
    client::CallError,
    listener::{Handler, Passed, Peer},
    reply,
};
use gridward_wire::http::{
    heads::{Head, Media},
    routes::{self, Route},
};
use http::{Method, StatusCode};

use super::{
    agents, consent, directory, federation, sealed,
    services::{MAX_FORM_BYTES, Services, assets, friends, inventory},
    travellers, trips,
};
use crate::{cluster::Nodes, ogp, ogp::Ogp, partners::Partners, refusal::Refusal, trip::Travel};

#[derive(Clone)]
pub(crate) struct Public {
    pub(crate) services: Arc<Services>,
    pub(crate) travel: Arc<Travel>,
    pub(crate) ogp: Arc<Ogp>,
    pub(crate) partners: Arc<Partners>,
}

impl Handler for Public {
    fn handle(&self, peer: Peer, request: Request) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            let caller = self.services.caller(peer, &request);
            self.dispatch(&caller, request)
                .await
                .unwrap_or_else(|refusal| self.services.journal.refuse(&refusal))
        })
    }

    fn passes_on<'s: 'r, 'r>(
        &'s self,
        peer: Peer,
        head: &'r Head,
        body: &'r [u8],
    ) -> BoxFuture<'r, Option<Passed<'s>>> {
        Box::pin(self.express_route(peer, head, body))
    }

    fn timed_out(&self) -> Response {
        self.services.journal.refuse(&Refusal::GridDown(CallError::Timeout))
    }
}

impl Public {
    async fn express_route(&self, peer: Peer, head: &Head, body: &[u8]) -> Option<Passed<'_>> {
        let services = &self.services;
        if services.config.trusted_proxies.contains(peer.address) {
            return None;
        }
        // Only the headers could show that a call is really from one of our own hosts.
        let (caller, media) = (services.outsider(peer), head.body.map(|(media, _)| media));
        let method = if media.is_some() { Method::POST } else { Method::GET };
        let is_open = match (routes::find(&method, &head.uri, &services.config.extra_routes)?, media) {
            (Route::About, None) => true,
            (Route::Read, None) => services.is_admitted(&caller),
            (Route::Asset, None) => {
                return assets::may_fetch(services, &caller).then_some((&services.assets, None));
            }
            (Route::Root, Some(Media::XmlRpc)) => head.uri == "/" && rpc::passes(services, &caller, body),
            (Route::Inventory, Some(Media::Form)) => {
                return Some((&services.inventory, Some(inventory::passes(services, &caller, body).await?)));
            }
            _ => false,
        };
        is_open.then_some((&services.upstream, None))
    }

    async fn dispatch(&self, caller: &Caller, request: Request) -> Result<Response, Refusal> {
        let (Self { services, travel, ogp, partners }, uri) = (self, request.uri().clone());
        // The routes that do real work are boxed, so that passing an asset on stays a small future.
        match routes::find(request.method(), &uri, &services.config.extra_routes) {
            Some(Route::About) => Ok(services.upstream.stream(caller.address, request, 0).await?),
            Some(route @ (Route::Read | Route::Form)) => {
                services.may_contact(caller, None, None)?;
                let server = if uri.path().starts_with("/get_assets_exist") {
                    &services.assets
                } else {
                    &services.upstream
                };
                Ok(server
                    .stream(caller.address, request, if route == Route::Form { MAX_FORM_BYTES } else { 0 })
                    .await?)
            }
            Some(Route::Asset) if assets::may_fetch(services, caller) => {
                Ok(services.assets.stream(caller.address, request, 0).await?)
            }
            Some(Route::Asset) => Err(Refusal::NoExport),
            Some(Route::AssetUpload) => Box::pin(assets::upload(services, caller, request)).await,
            Some(Route::Inventory) => Box::pin(inventory::handle(services, caller, request)).await,
            Some(Route::Friends) => Box::pin(friends::handle(services, caller, request)).await,
            Some(Route::Root) => Box::pin(rpc::handle(self, caller, request)).await,
            Some(Route::Agent(route)) => Box::pin(agents::create_agent(travel, caller, route, request)).await,
            Some(Route::Trip(below)) => Box::pin(trips::handle(travel, caller, below, request)).await,
            Some(Route::Sim(name)) => Ok(Box::pin(sim::look_up(travel, caller, name, request)).await),
            Some(Route::Consent(below)) => {
                Box::pin(consent::handle(travel, caller, request.method(), &uri, below)).await
            }
            Some(Route::Directory(below)) => {
                Ok(Box::pin(directory::handle(services, caller, below, request)).await)
            }
            Some(Route::Travellers(below)) => {
                Box::pin(travellers::handle(travel, caller, request.method(), &uri, below)).await
            }
            Some(Route::Ogp(below)) => Ok(Box::pin(ogp::handle(ogp, caller, below, request)).await),
            Some(Route::Federation(name)) => {
                let answer = Box::pin(federation::handle(partners, travel, caller, name, request)).await;
                Ok(answer.unwrap_or_else(|refusal| services.journal.refuse_in_json(&refusal)))
            }
            None if let Some(nodes) = services.cluster.nodes().filter(|_| uri.path() == "/healthz") => {
                Ok(self.health(nodes))
            }
            None if services.config.sealed => sealed::pass(&services.upstream, caller, request).await,
            None => {
                // No line is offered that would open a private service.
                let first = uri.path().split('/').nth(1).unwrap_or_default();
                let key = (!routes::is_private(first)).then_some("extra_routes");
                services.journal.metrics.unrouted(key, &format!("/{first}"));
                Err(Refusal::NoRoute)
            }
        }
    }

    /// The balancer's check. It leaves the grid out: were that down, no node would be left to say so.
    fn health(&self, nodes: &Nodes) -> Response {
        match (self.travel.trips.is_closing(), nodes.roster.fault()) {
            (true, _) => reply::text(StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
            (_, Some(_)) => reply::text(StatusCode::SERVICE_UNAVAILABLE, "out of touch with the database\n"),
            _ => reply::text(StatusCode::OK, "ok\n"),
        }
    }
}

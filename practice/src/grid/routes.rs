//! Which request goes where.

use std::{sync::Arc, time::Instant};

use gridward_wire::{
    llsd,
    xmlrpc::{Call, Struct},
};
use http::{HeaderValue, StatusCode};
use serde_json::{Map, Value};

use super::{
    Kind, Listener, Received, Shared,
    circuit::{Circuit, Outcome, without_defaults},
    forms::Form,
};
use crate::web::{self, JSON, Reply, Request};

const MAX_REQUESTS_KEPT: usize = 1024;

impl Shared {
    pub(super) async fn route(self: Arc<Self>, listener: Listener, request: Request) -> Reply {
        self.keep(listener, &request);
        // As much of the hook's seal as the gateway's doctor tries.
        if self.hook(true).is_some()
            && listener != Listener::Private
            && request.segments() == ["region"]
            && request.header("via") == "1.1 gridward"
        {
            let mut reply = web::ok("text/plain", "Only this grid's own simulators may make this call.\n");
            *reply.status_mut() = StatusCode::FORBIDDEN;
            return reply;
        }
        let mut reply = match listener {
            Listener::Public => self.public(&request).await,
            Listener::Private => self.private(&request),
            Listener::Simulator => None,
        };
        if reply.is_none() && self.is_simulator(listener) {
            reply = self.simulator(&request).await;
        }
        reply.unwrap_or_else(|| web::status(StatusCode::NOT_FOUND))
    }

    pub(super) fn is_simulator(&self, listener: Listener) -> bool {
        listener == Listener::Simulator || self.kind == Kind::Standalone
    }

    async fn public(self: &Arc<Self>, request: &Request) -> Option<Reply> {
        Some(match (request.method.as_str(), request.segments().as_slice()) {
            ("POST", []) if request.header("content-type").starts_with(llsd::CONTENT_TYPE) => {
                self.login_by_llsd(request).await
            }
            ("POST", []) => self.xml_rpc(request).await,
            ("POST", ["homeagent", _]) => {
                agent_post(request, |circuit| self.home_agent(circuit, request)).await
            }
            ("POST", ["foreignagent", _]) => agent_post(request, |circuit| self.admit(circuit)).await,
            ("GET", ["get_grid_info"]) => {
                let members = self.grid_info().map(|(name, text)| format!("<{name}>{text}</{name}>"));
                web::ok("application/xml", format!("<gridinfo>{}</gridinfo>", members.concat()))
            }
            ("GET", ["json_grid_info"]) => web::ok(JSON, Value::from_iter(self.grid_info()).to_string()),
            ("GET" | "HEAD", ["helo"]) => {
                let mut reply = web::status(StatusCode::OK);
                reply.headers_mut().insert("x-handlers-provided", HeaderValue::from_static("opensim-robust"));
                reply
            }
            _ => return self.storage(Listener::Public, request),
        })
    }

    fn private(&self, request: &Request) -> Option<Reply> {
        Some(match (request.method.as_str(), request.segments().as_slice()) {
            ("POST", ["presence"]) => self.books.lock().presence_service(&Form::read(&request.body)),
            ("POST", ["griduser"]) => self.books.lock().grid_user_service(&Form::read(&request.body)),
            _ => return self.storage(Listener::Private, request),
        })
    }

    fn storage(&self, listener: Listener, request: &Request) -> Option<Reply> {
        let public = listener == Listener::Public;
        Some(match (request.method.as_str(), request.segments().as_slice()) {
            ("POST", ["xinventory"]) => {
                self.books.lock().inventory_service(&Form::read(&request.body), public)
            }
            ("GET", ["assets", id]) => self.get_asset(id.parse().ok()?, public)?,
            ("POST", ["assets"]) => self.post_asset(&request.body),
            ("POST", ["get_assets_exist"]) => self.assets_exist(&request.body),
            ("DELETE", ["assets", _]) => web::status(StatusCode::FORBIDDEN),
            _ => return None,
        })
    }

    async fn xml_rpc(self: &Arc<Self>, request: &Request) -> Reply {
        let Ok(Call { method, params }) = Call::parse(&request.body) else {
            return web::status(StatusCode::BAD_REQUEST);
        };
        let reply = match method.as_str() {
            "login_to_simulator" => Some(self.login_by_xml_rpc(&params, request.caller()).await),
            "link_region" => Some(self.link_region(&params)),
            "get_region" => Some(self.get_region(&params)),
            "grid_instant_message" => Some(self.instant_message(params).await),
            "get_grid_info" => Some(
                self.grid_info()
                    .into_iter()
                    .fold(Struct::default(), |all, (name, text)| all.with(name, text)),
            ),
            method => self.user_agent_service(method, &params),
        };
        web::ok("text/xml", reply.map_or_else(|| UNKNOWN_METHOD.to_owned(), |reply| reply.to_response()))
    }

    fn grid_info(&self) -> [(&'static str, String); 6] {
        [
            ("platform", "OpenSim".to_owned()),
            ("gridname", "Practice grid".to_owned()),
            ("gridnick", "practice".to_owned()),
            ("login", self.url.to_string()),
            ("gatekeeper", self.url.to_string()),
            ("uas", self.url.to_string()),
        ]
    }

    fn keep(&self, listener: Listener, request: &Request) {
        let mut received = self.received.lock();
        if received.len() == MAX_REQUESTS_KEPT {
            received.pop_front();
        }
        received.push_back(Received {
            at: Instant::now(),
            listener,
            peer: request.peer,
            method: request.method.clone(),
            path: request.uri.to_string(),
            headers: request.headers.clone(),
            body: request.body.clone(),
        });
    }
}

const UNKNOWN_METHOD: &str = concat!(
    r#"<?xml version="1.0" encoding="utf-8"?><methodResponse><fault><value><struct>"#,
    "<member><name>faultCode</name><value><i4>-32601</i4></value></member>",
    "<member><name>faultString</name><value><string>Requested method not found</string></value></member>",
    "</struct></value></fault></methodResponse>"
);

/// What `/agent/`, `/homeagent/` and `/foreignagent/` share. None compares the path's id with the body's.
pub(super) async fn agent_post<F: Future<Output = Outcome>>(
    request: &Request,
    create: impl FnOnce(Circuit) -> F,
) -> Reply {
    let Some(circuit) = serde_json::from_slice(&request.body).ok().and_then(Circuit::read) else {
        return web::status(StatusCode::BAD_REQUEST);
    };
    // The gatekeeper throws on a missing `mac`.
    if circuit.get("mac").is_none() && request.segments().first() == Some(&"foreignagent") {
        return web::status(StatusCode::INTERNAL_SERVER_ERROR);
    }
    let outcome = create(circuit).await;
    let reply = Map::from_iter([
        ("reason".to_owned(), outcome.clone().err().unwrap_or("Authorized".into()).into()),
        ("success".to_owned(), outcome.is_ok().into()),
        ("your_ip".to_owned(), request.caller().to_string().into()),
    ]);
    web::ok(JSON, Value::from(without_defaults(reply)).to_string())
}

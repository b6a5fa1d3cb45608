//! Open Grid Protocol teleport: a second way into [`crate::trip`]. See `docs/ogp.md`.
//!
//! | Role | Module |
//! |---|---|
//! | The agent domain of our residents | [`agent`] holds an agent's resources; [`placing`] moves it |
//! | The region domain of our regions | [`region`] |

mod agent;
mod calls;
mod placing;
mod region;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use gridward_net::{Caller, Request, Response, body, reply, streamed, task};
use gridward_transit::ogp::capabilities::{Capabilities, Held, Purpose};
use gridward_wire::{
    json::parse_id,
    llsd::Llsd,
    ogp::{Cargo, Derez, Encoding},
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, request::Parts};
use hyper::body::Incoming;
use parking_lot::Mutex;
use uuid::Uuid;

pub(crate) use self::{agent::log_in, region::seed_url};
use self::{
    agent::{Agent, Agents, Resource},
    placing::Intake,
    region::Occupant,
};
use crate::{
    cluster::{Message, relay::Holder},
    refusal::{Fault, Refusal},
    trip::{Travel, work},
};

/// The largest list of entities is about 1.5 MB.
const MAX_BODY_BYTES: usize = 2 << 20;
/// For a body with avatar data, which is gzipped to a twentieth or less.
const MAX_REZ_BYTES: usize = 20 << 20;

/// What the gateway holds in memory for OGP. A restart ends every capability.
pub(crate) struct Ogp {
    /// Every move by OGP is a trip too.
    travel: Arc<Travel>,
    capabilities: Mutex<Capabilities<Capability>>,
    agents: Agents,
}

/// What a URL below `/ogp/cap/` stands for.
#[derive(Clone)]
enum Capability {
    Agent(Arc<Agent>, Resource),
    /// Also the way by which the agent domain takes any other avatar data.
    VettedRez(Intake),
    Rez(Arc<Occupant>),
    Derez(Arc<Occupant>),
}

/// A request's body, still unread, so that a stranger's is never read at all.
struct Unread {
    head: Parts,
    incoming: Incoming,
}

/// A body that has been read. It counts against the memory budget while its text lives.
struct Posted {
    value: Llsd,
    _text: bytes::Bytes,
}

enum Routed {
    Here(Llsd),
    /// Another node's reply.
    Elsewhere(Response),
}

/// `below` is the path after `/ogp/`.
pub(crate) async fn handle(domain: &Arc<Ogp>, caller: &Caller, below: &str, request: Request) -> Response {
    let (head, incoming) = request.into_parts();
    let encoding =
        [header::ACCEPT, header::CONTENT_TYPE].into_iter().find_map(|name| encoding(&head.headers, name));
    let encoding = encoding.unwrap_or(Encoding::XML);
    let request = Unread { head, incoming };

    // A task of its own, so that a caller who hangs up cannot leave an avatar half moved.
    let task = (domain.clone(), caller.clone(), below.to_owned());
    let answer = task::spawn(async move { route(&task.0, &task.1, &task.2, request).await }).await;
    let (status, answer) = match answer.unwrap_or(Err(Refusal::ShuttingDown)) {
        Ok(Routed::Here(answer)) => (StatusCode::OK, answer),
        Ok(Routed::Elsewhere(reply)) => return reply,
        Err(refusal) => (refusal.status(), failure(domain, &refusal)),
    };
    let mut response = reply::with_body(status, encoding.content_type(), encoding.write(&answer));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

async fn route(domain: &Arc<Ogp>, caller: &Caller, below: &str, request: Unread) -> Result<Routed, Refusal> {
    let answer = match below.split_once('/').unwrap_or((below, "")) {
        ("login", "") => {
            let (head, body) = (request.head.clone(), request.posted().await?);
            if let Some(reply) = to_agent(domain, caller, head, &body).await {
                return Ok(Routed::Elsewhere(reply));
            }
            Llsd::map([("agent_seed_capability", Llsd::Uri(log_in(domain, caller, &body).await?))])
        }
        // Deployed agent domains POST here.
        ("region", name) if [Method::GET, Method::POST].contains(&request.head.method) => {
            region::seed(domain, caller, name).await?
        }
        ("region", _) => return Err(Fault::WrongMethod("GET").into()),
        ("request", cookie) => {
            let region = region::open(domain, cookie)?;
            let (head, body) = (request.head.clone(), request.posted().await?);
            if let Some(reply) = to_agent(domain, caller, head, &body).await {
                return Ok(Routed::Elsewhere(reply));
            }
            in_protocol(domain, region::request(domain, caller, region, &body).await)?
        }
        ("cap", token) => {
            let token = parse_id(token).ok_or(Fault::NoCapability)?;
            if let Some(holder) = domain.travel.cluster.holder(&request.head.extensions, token) {
                let reply =
                    holder.send(caller, http::Request::from_parts(request.head, streamed(request.incoming)));
                // A node's loss ends its capabilities, as a restart does.
                return Ok(Routed::Elsewhere(reply.await.map_err(|_| Fault::NoCapability)?));
            }
            invoke(domain, caller, token, request).await?
        }
        _ => return Err(Refusal::NoRoute),
    };
    Ok(Routed::Here(answer))
}

/// Passes a call about a resident to the node that has its agent, so that there is only one.
async fn to_agent(domain: &Ogp, caller: &Caller, head: Parts, body: &Llsd) -> Option<Response> {
    let avatar = body.get("agent_id").id()?;
    let nodes =
        domain.travel.cluster.may_pass(&head.extensions).filter(|_| !domain.has_agent(avatar))?.clone();
    let holder = Holder { nodes, peer: Some(domain.travel.cluster.who(Message::HasAgent(avatar)).await?) };
    let encoding = encoding(&head.headers, header::CONTENT_TYPE).unwrap_or(Encoding::XML);
    holder.resend(caller, head, encoding.content_type(), encoding.write(body).into()).await.ok()
}

async fn invoke(domain: &Arc<Ogp>, caller: &Caller, token: Uuid, request: Unread) -> Result<Llsd, Refusal> {
    let capability = domain.capabilities.lock().get(token, Instant::now());
    // A one-shot capability is spent only by a body that can be read.
    let moved = match capability.ok_or(Fault::NoCapability)? {
        Capability::Agent(agent, resource) => return agent.answer(domain, caller, resource, request).await,
        Capability::VettedRez(intake) => {
            let (cargo, onward) = request.cargo().await?;
            domain.spend(token)?;
            intake.take(cargo, onward).await
        }
        Capability::Rez(occupant) => {
            let (cargo, _) = request.cargo().await?;
            domain.spend(token)?;
            occupant.rez(domain, cargo).await
        }
        Capability::Derez(occupant) => {
            let derez = Derez::read(&*request.posted().await?)?;
            let held = domain.spend(token)?;
            match occupant.derez(domain, caller, derez).await {
                Err(gone @ Refusal::Ogp(Fault::NoCapability)) => return Err(gone),
                // The avatar is still here, and this is its only way out.
                moved => moved.inspect_err(|_| domain.capabilities.lock().put_back(held)),
            }
        }
    };
    in_protocol(domain, moved.map(|landing| Llsd::map(landing.members())))
}

/// The draft's failure replies go with status 200, which leaves 4xx for a request that is at fault.
fn in_protocol(domain: &Ogp, answer: Result<Llsd, Refusal>) -> Result<Llsd, Refusal> {
    answer.or_else(
        |refusal| if refusal.is_bad_request() { Err(refusal) } else { Ok(failure(domain, &refusal)) },
    )
}

/// Holds the members of each of the draft's failure replies.
fn failure(domain: &Ogp, refusal: &Refusal) -> Llsd {
    domain.travel.journal.count(refusal.code());
    let words = Llsd::String(refusal.to_string());
    Llsd::map([
        ("connect", Llsd::Boolean(false)),
        ("message", words.clone()),
        ("reason", words),
        ("redirect", Llsd::Boolean(false)),
        ("resethome", Llsd::Boolean(false)),
        ("error", Llsd::String(refusal.code().into())),
    ])
}

fn encoding(headers: &HeaderMap, name: HeaderName) -> Option<Encoding> {
    Encoding::named_in(headers.get(name)?.to_str().ok()?)
}

/// The URL of a capability that is new, or else renewed.
fn grant(
    domain: &Ogp,
    purpose: Purpose,
    capability: Capability,
    lifetime: Duration,
) -> Result<String, Refusal> {
    let mut fresh = Uuid::new_v4().into_bytes();
    let [.., last] = &mut fresh;
    *last = domain.travel.cluster.number().unwrap_or(*last);
    let token = domain.capabilities.lock().grant(
        Uuid::from_bytes(fresh),
        purpose,
        capability,
        Instant::now(),
        lifetime,
    );
    Ok(format!("{}ogp/cap/{}", domain.travel.config.public_url, token.ok_or(Refusal::Busy)?))
}

impl Ogp {
    pub(crate) fn new(travel: Arc<Travel>) -> Self {
        Self { travel, capabilities: Mutex::default(), agents: Agents::default() }
    }

    pub(crate) fn has_agent(&self, avatar: Uuid) -> bool {
        self.agents.has(avatar)
    }

    fn spend(&self, token: Uuid) -> Result<Held<Capability>, Fault> {
        self.capabilities.lock().spend(token, Instant::now()).ok_or(Fault::NoCapability)
    }

    fn revoke(&self, purpose: Purpose) {
        self.capabilities.lock().revoke(purpose);
    }
}

impl Unread {
    fn got(&self) -> Result<(), Fault> {
        if self.head.method == Method::GET { Ok(()) } else { Err(Fault::WrongMethod("GET")) }
    }

    async fn posted(self) -> Result<Posted, Refusal> {
        self.read(MAX_BODY_BYTES).await
    }

    /// With the onward capability that a vetted rez may name.
    async fn cargo(self) -> Result<(Option<Cargo>, Option<String>), Refusal> {
        let body = self.read(MAX_REZ_BYTES).await?;
        Ok((Cargo::read(&body)?, body.get(gridward_wire::ogp::REZ).text().map(str::to_owned)))
    }

    async fn read(self, limit: usize) -> Result<Posted, Refusal> {
        if self.head.method != Method::POST {
            return Err(Fault::WrongMethod("POST").into());
        }
        let encoding = encoding(&self.head.headers, header::CONTENT_TYPE).unwrap_or(Encoding::XML);
        let bytes = body::read_plain(&self.head.headers, self.incoming, limit).await?;
        let is_large = bytes.len() > MAX_BODY_BYTES;
        let parse = move || encoding.read(&bytes).map(|value| Posted { value, _text: bytes });
        Ok(if is_large { work(parse).await? } else { parse() }?)
    }
}

impl std::ops::Deref for Posted {
    type Target = Llsd;

    fn deref(&self) -> &Llsd {
        &self.value
    }
}

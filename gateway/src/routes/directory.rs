//! `/directory` on the public listener, for travellers and partners.

use std::time::SystemTime;

use gridward_net::{Caller, Request, Response, body, reply};
use gridward_store::{Change, Field, Stay};
use gridward_trust::{
    Level,
    policy::{Crossing, Way},
};
use gridward_wire::{GridUrl, Malformed, json, json::parse_id};
use headers::{Authorization, HeaderMapExt, authorization::Bearer};
use http::{HeaderValue, StatusCode, header};
use serde_json::{Value, json};
use uuid::Uuid;

use super::services::Services;
use crate::refusal::Refusal;

/// The longest value, with every byte of it escaped.
const MAX_BODY_BYTES: usize = 32 << 10;

/// A login that its home vouches for.
pub(crate) struct Holder {
    session: Uuid,
    /// Only a resident can be without one: nothing else is kept of a visitor.
    stay: Option<Stay>,
    /// A resident, or a visitor whom the policy trusts.
    is_trusted: bool,
}

/// `below` is the path after `/directory/`.
pub(crate) async fn handle(services: &Services, caller: &Caller, below: &str, request: Request) -> Response {
    let (status, answer) = match answer(services, caller, below, request).await {
        Ok(answer) => (StatusCode::OK, answer),
        Err(refusal) => {
            services.journal.count(refusal.code());
            (refusal.status(), refusal.to_json())
        }
    };
    let mut response = reply::json(status, answer.to_string());
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

async fn answer(
    services: &Services,
    caller: &Caller,
    below: &str,
    request: Request,
) -> Result<Value, Refusal> {
    let (head, incoming) = request.into_parts();
    let session =
        head.headers.typed_get::<Authorization<Bearer>>().and_then(|bearer| parse_id(bearer.token()));
    let holder = || Holder::prove(services, caller, session);
    let look_up = async |id: &str| {
        let id = id.parse().map_err(|_| Refusal::NotListed)?;
        match &caller.partner {
            Some(partner) => may_locate(services, caller, Some(partner))?,
            None => match holder().await? {
                Holder { stay: Some(own), .. } if own.id == id => return Ok(own),
                holder => holder.may_locate(services, caller)?,
            },
        }
        services.store.stay(id).await?.ok_or(Refusal::NotListed)
    };

    let segments: Vec<_> = below.split_terminator('/').take(3).collect();
    match (head.method.as_str(), segments.as_slice()) {
        ("GET", []) => {
            may_locate(services, caller, Some(caller.partner.as_ref().ok_or(Refusal::NotAPartner)?))?;
            Ok(json!({ "travellers": crate::directory::who(&services.store).await? }))
        }
        ("POST", []) => {
            let Holder { session, .. } = holder().await?;
            services.store.commit(SystemTime::now(), vec![Change::Seen { session }]).await?;
            Ok(json!(services.store.stay_of(session).await?.ok_or(Refusal::Busy)?))
        }
        ("GET", [id]) => Ok(json!(look_up(id).await?)),
        ("GET", [id, name]) => {
            field(name)?;
            let stay = json!(look_up(id).await?);
            Ok(json!({ "id": stay.get("id"), "field": name, "value": stay.get(name) }))
        }
        ("PUT", [id, name]) => {
            let (field, limit) = field(name)?;
            let (session, id) = holder().await?.holding(services, caller, id).await?;
            let value = read_value(&body::read(incoming, MAX_BODY_BYTES).await?, limit)?;
            let set = Change::Describe { session, field, value: value.clone() };
            services.store.commit(SystemTime::now(), vec![set]).await?;
            Ok(json!({ "id": id, "field": name, "value": value }))
        }
        ("DELETE", [id]) => {
            let (session, id) = holder().await?.holding(services, caller, id).await?;
            services.store.commit(SystemTime::now(), vec![Change::Leave { session }]).await?;
            Ok(json!({ "id": id, "released": true }))
        }
        _ => Err(Refusal::NoRoute),
    }
}

impl Holder {
    async fn prove(services: &Services, caller: &Caller, session: Option<Uuid>) -> Result<Self, Refusal> {
        let session = session.ok_or(Refusal::NotLoggedIn)?;
        let stay = services.store.stay_of(session).await?;
        if stay.is_none() && services.store.login(session).await?.is_none() {
            return Err(Refusal::NotLoggedIn);
        }
        let home = stay.as_ref().and_then(|stay| stay.home.as_ref()).unwrap_or(&services.config.public_url);
        if !crate::directory::is_viewer(&services.grids, caller, home, session).await? {
            return Err(Refusal::NotLoggedIn);
        }
        let Some(visitor) = stay.as_ref().filter(|stay| stay.home.is_some()) else {
            return Ok(Self { session, stay, is_trusted: true });
        };
        // A visitor's access ends with a ban, and with the visit, whose end may not pass the gateway.
        let crossing = Crossing {
            grid: Some(home),
            avatar: Some(visitor.avatar),
            addresses: &[caller.address],
            consented: true,
            complete: true,
            ..Crossing::new(Way::In)
        };
        let admission = services.policy.load().decide(&crossing, SystemTime::now())?;
        match crate::directory::is_present(&services.grids, None, visitor.avatar).await {
            true => Ok(Self { session, stay, is_trusted: admission.level() >= Level::Trusted }),
            false => Err(Refusal::NotLoggedIn),
        }
    }

    fn may_locate(&self, services: &Services, caller: &Caller) -> Result<(), Refusal> {
        match self.stay.as_ref().and_then(|stay| stay.home.as_ref()) {
            _ if !self.is_trusted => Err(Refusal::MayNotLocate),
            Some(home) => may_locate(services, caller, Some(home)),
            // A closed default is for other grids.
            None if services.policy.load().may_describe(None, caller.address, SystemTime::now()) => Ok(()),
            None => Err(Refusal::MayNotLocate),
        }
    }

    /// The session and the id, if the one holds the other.
    async fn holding(self, services: &Services, caller: &Caller, id: &str) -> Result<(Uuid, u32), Refusal> {
        let id = id.parse().map_err(|_| Refusal::NotListed)?;
        match &self.stay {
            Some(stay) if stay.id == id => Ok((self.session, id)),
            // Which ids are taken is a lookup too.
            _ if self.may_locate(services, caller).is_err() => Err(Refusal::NotTheHolder),
            _ if services.store.stay(id).await?.is_some() => Err(Refusal::NotTheHolder),
            _ => Err(Refusal::NotListed),
        }
    }
}

fn may_locate(services: &Services, caller: &Caller, grid: Option<&GridUrl>) -> Result<(), Refusal> {
    let allowed = services.policy.load().may_locate(grid, caller.address, SystemTime::now());
    if allowed { Ok(()) } else { Err(Refusal::MayNotLocate) }
}

/// With the most bytes that it holds.
fn field(name: &str) -> Result<(Field, usize), Refusal> {
    match name {
        "name" => Ok((Field::Name, 256)),
        "description" => Ok((Field::Description, 4096)),
        "address" => Ok((Field::Address, 1024)),
        _ => Err(Refusal::NoRoute),
    }
}

fn read_value(body: &[u8], limit: usize) -> Result<String, Malformed> {
    match json::object(body)?.remove("value") {
        Some(Value::String(value)) if value.len() <= limit => Ok(value),
        Some(Value::String(_)) => Err(Malformed::new(format_args!("value is longer than {limit} bytes"))),
        _ => Err(Malformed::new("value is missing, or is not text")),
    }
}

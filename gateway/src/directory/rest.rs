//! `/directory` on the public listener, for travellers and partners.

use std::time::SystemTime;

use gridward_trust::{
    Level,
    policy::{Crossing, Way},
};
use gridward_wire::{GridUrl, Malformed, json, json::parse_id};
use http::{HeaderValue, StatusCode, header};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    gateway::{Caller, Gateway},
    net::{Request, Response, body, reply},
    refusal::Refusal,
    store::{Change, Field, Stay},
};

/// The longest value, with every byte of it escaped.
const MAX_BODY_BYTES: usize = 32 << 10;

/// A login that its home vouches for.
struct Holder {
    session: Uuid,
    /// Only a resident can be without one: nothing else is kept of a visitor.
    stay: Option<Stay>,
    /// A resident, or a visitor whom the policy trusts.
    is_trusted: bool,
}

/// `below` is the path after `/directory/`.
pub(crate) async fn handle(gateway: &Gateway, caller: &Caller, below: &str, request: Request) -> Response {
    let (status, answer) = match answer(gateway, caller, below, request).await {
        Ok(answer) => (StatusCode::OK, answer),
        Err(refusal) => {
            gateway.journal.count(refusal.code());
            (refusal.status(), json!({ "error": refusal.code(), "reason": refusal.to_string() }))
        }
    };
    let mut response = reply::json(status, answer.to_string());
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

async fn answer(gateway: &Gateway, caller: &Caller, below: &str, request: Request) -> Result<Value, Refusal> {
    let (head, incoming) = request.into_parts();
    let token = head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let session = token.and_then(|token| parse_id(token.strip_prefix("Bearer ")?));
    let holder = || Holder::prove(gateway, caller, session);
    let look_up = async |id: &str| {
        let id = id.parse().map_err(|_| Refusal::NotListed)?;
        match &caller.partner {
            Some(partner) => may_locate(gateway, caller, Some(partner))?,
            None => match holder().await? {
                Holder { stay: Some(own), .. } if own.id == id => return Ok(own),
                holder => holder.may_locate(gateway, caller)?,
            },
        }
        gateway.store.stay(id).await?.ok_or(Refusal::NotListed)
    };

    let segments: Vec<_> = below.split_terminator('/').take(3).collect();
    match (head.method.as_str(), segments.as_slice()) {
        ("GET", []) => {
            may_locate(gateway, caller, Some(caller.partner.as_ref().ok_or(Refusal::NotAPartner)?))?;
            Ok(json!({ "travellers": super::who(&gateway.store).await? }))
        }
        ("POST", []) => {
            let Holder { session, .. } = holder().await?;
            gateway.store.commit(SystemTime::now(), vec![Change::Seen { session }]).await?;
            Ok(json!(gateway.store.stay_of(session).await?.ok_or(Refusal::Busy)?))
        }
        ("GET", [id]) => Ok(json!(look_up(id).await?)),
        ("GET", [id, name]) => {
            field(name)?;
            let stay = json!(look_up(id).await?);
            Ok(json!({ "id": stay.get("id"), "field": name, "value": stay.get(name) }))
        }
        ("PUT", [id, name]) => {
            let (field, limit) = field(name)?;
            let (session, id) = holder().await?.holding(gateway, caller, id).await?;
            let value = read_value(&body::read(incoming, MAX_BODY_BYTES).await?, limit)?;
            let set = Change::Describe { session, field, value: value.clone() };
            gateway.store.commit(SystemTime::now(), vec![set]).await?;
            Ok(json!({ "id": id, "field": name, "value": value }))
        }
        ("DELETE", [id]) => {
            let (session, id) = holder().await?.holding(gateway, caller, id).await?;
            gateway.store.commit(SystemTime::now(), vec![Change::Leave { session }]).await?;
            Ok(json!({ "id": id, "released": true }))
        }
        _ => Err(Refusal::NoRoute),
    }
}

impl Holder {
    async fn prove(gateway: &Gateway, caller: &Caller, session: Option<Uuid>) -> Result<Self, Refusal> {
        let session = session.ok_or(Refusal::NotLoggedIn)?;
        let stay = gateway.store.stay_of(session).await?;
        if stay.is_none() && gateway.store.login(session).await?.is_none() {
            return Err(Refusal::NotLoggedIn);
        }
        let home = stay.as_ref().and_then(|stay| stay.home.as_ref()).unwrap_or(&gateway.config.public_url);
        if !super::is_viewer(gateway, caller, home, session).await? {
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
        let admission = gateway.policy.load().decide(&crossing, SystemTime::now())?;
        match super::is_present(gateway, None, visitor.avatar).await {
            true => Ok(Self { session, stay, is_trusted: admission.level() >= Level::Trusted }),
            false => Err(Refusal::NotLoggedIn),
        }
    }

    fn may_locate(&self, gateway: &Gateway, caller: &Caller) -> Result<(), Refusal> {
        match self.stay.as_ref().and_then(|stay| stay.home.as_ref()) {
            _ if !self.is_trusted => Err(Refusal::MayNotLocate),
            Some(home) => may_locate(gateway, caller, Some(home)),
            // A closed default is for other grids.
            None if gateway.policy.load().may_describe(None, caller.address, SystemTime::now()) => Ok(()),
            None => Err(Refusal::MayNotLocate),
        }
    }

    /// The session and the id, if the one holds the other.
    async fn holding(self, gateway: &Gateway, caller: &Caller, id: &str) -> Result<(Uuid, u32), Refusal> {
        let id = id.parse().map_err(|_| Refusal::NotListed)?;
        match &self.stay {
            Some(stay) if stay.id == id => Ok((self.session, id)),
            // Which ids are taken is a lookup too.
            _ if self.may_locate(gateway, caller).is_err() => Err(Refusal::NotTheHolder),
            _ if gateway.store.stay(id).await?.is_some() => Err(Refusal::NotTheHolder),
            _ => Err(Refusal::NotListed),
        }
    }
}

fn may_locate(gateway: &Gateway, caller: &Caller, grid: Option<&GridUrl>) -> Result<(), Refusal> {
    let allowed = gateway.policy.load().may_locate(grid, caller.address, SystemTime::now());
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

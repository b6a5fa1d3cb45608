//! Logging in, in both encodings (`LLLoginService`, `LLLoginHandlers`).

use std::net::IpAddr;

use gridward_wire::{
    Address,
    llsd::{self, Llsd},
    xmlrpc::{Struct, Value},
};
use http::StatusCode;
use serde_json::json;
use uuid::Uuid;

use super::{
    Shared,
    books::Presence,
    circuit::{Circuit, VIA_HOME, VIA_LOGIN, VIA_REGION_ID, vector},
    home::HOME_POSITION,
    site::Site,
};
use crate::web::{self, Reply, Request};

/// The reply's `reason` and `message`.
type Refusal = (&'static str, String);

const UNKNOWN_USER: &str = "Could not authenticate your avatar. Please check your username and password, and \
    check the grid if problems persist.";
const NO_SUCH_PLACE: &str = "Error connecting to the desired location. Try connecting to another region.";
const ALREADY_LOGGED_IN: &str = "You appear to be already logged in. Please wait a a minute or two and retry. \
    If this takes longer than a few minutes please contact the grid owner. ";

impl Shared {
    pub(super) async fn login_by_xml_rpc(&self, params: &Struct, caller: IpAddr) -> Struct {
        match to_xml_rpc(self.login(|name| params.text(name), caller).await) {
            Value::Struct(reply) => reply,
            _ => Struct::default(),
        }
    }

    pub(super) async fn login_by_llsd(&self, request: &Request) -> Reply {
        match Llsd::parse(&request.body) {
            Ok(params) => web::ok(
                llsd::CONTENT_TYPE,
                self.login(|name| params.get(name).text(), request.caller()).await.to_xml(),
            ),
            Err(_) => web::status(StatusCode::BAD_REQUEST),
        }
    }

    async fn login<'a>(&self, param: impl Fn(&str) -> Option<&'a str>, caller: IpAddr) -> Llsd {
        self.try_login(|name| param(name).unwrap_or(""), caller).await.unwrap_or_else(|(reason, message)| {
            Llsd::map([("reason", text(reason)), ("message", text(message)), ("login", text("false"))])
        })
    }

    async fn try_login<'a>(&self, param: impl Fn(&str) -> &'a str, caller: IpAddr) -> Result<Llsd, Refusal> {
        let account = self.books.lock().accounts.values().find_map(|account| {
            let resident = &account.resident;
            (resident.first.eq_ignore_ascii_case(param("first"))
                && resident.last.eq_ignore_ascii_case(param("last")))
            .then(|| (resident.clone(), account.outfit.appearance.clone()))
        });
        let (resident, appearance) =
            account.filter(|_| !param("passwd").is_empty()).ok_or(("key", UNKNOWN_USER.into()))?;
        if self.kick_duplicate(resident.id) {
            return Err(("presence", ALREADY_LOGGED_IN.into()));
        }
        let nowhere = || ("key", NO_SUCH_PLACE.to_owned());
        let (gatekeeper, site, flags) =
            self.find_start(param("start"), resident.id).await.ok_or_else(nowhere)?;
        let endpoint = site.endpoint().await.ok_or_else(nowhere)?;

        let [session, secure_session, caps_path] = [(); 3].map(|()| Uuid::new_v4());
        let code = (Uuid::new_v4().as_fields().0 >> 1) as i32;
        let circuit = Circuit::read(json!({
            "agent_id": resident.id.to_string(),
            "caps_path": caps_path.to_string(),
            "circuit_code": code.to_string(),
            "first_name": resident.first,
            "last_name": resident.last,
            "secure_session_id": secure_session.to_string(),
            "session_id": session.to_string(),
            "start_pos": vector(HOME_POSITION),
            "client_ip": caller.to_string(),
            "viewer": param("version"),
            "channel": param("channel"),
            "mac": param("mac"),
            "id0": param("id0"),
            "packed_appearance": appearance,
            "serviceurls": serde_json::Value::from_iter(self.services().map(|name| (name, self.url.to_string()))),
        }));
        let mut circuit = circuit.ok_or_else(nowhere)?;
        (circuit.flags, circuit.destination) = (flags, site.region.clone());

        self.books.lock().presences.insert(session, Presence { avatar: resident.id, region: Uuid::nil() });
        if let Err(reason) = self.launch(circuit, &gatekeeper, true).await {
            self.books.lock().presences.remove(&session);
            return Err(("key", reason));
        }
        let mut books = self.books.lock();
        books.grid_user(resident.id).online = true;
        let (root, skeleton) = books.inventory.skeleton(resident.id);
        let ([x, y], [size_x, size_y]) = (site.region.corner(), site.region.size);
        Ok(Llsd::map([
            ("login", text("true")),
            ("first_name", text(resident.first)),
            ("last_name", text(resident.last)),
            ("agent_id", Llsd::Uuid(resident.id)),
            ("session_id", Llsd::Uuid(session)),
            ("secure_session_id", Llsd::Uuid(secure_session)),
            ("circuit_code", Llsd::Integer(code)),
            ("sim_ip", text(endpoint.ip())),
            ("sim_port", Llsd::Integer(endpoint.port().into())),
            ("http_port", Llsd::Integer(site.http_port.into())),
            ("seed_capability", text(site.seed(&caps_path.to_string()))),
            ("region_x", Llsd::Integer(x as i32)),
            ("region_y", Llsd::Integer(y as i32)),
            ("region_size_x", Llsd::Integer(size_x as i32)),
            ("region_size_y", Llsd::Integer(size_y as i32)),
            ("look_at", text("[r0,r1,r0]")),
            ("agent_access", text("M")),
            ("message", text("Welcome to a practice grid")),
            ("inventory-root", Llsd::Array(vec![Llsd::map([("folder_id", text(root))])])),
            ("inventory-skeleton", skeleton),
        ]))
    }

    /// The gatekeeper, region and teleport flags for `home`, `last` or `uri:<region>&x&y&z`.
    ///
    /// A region on another grid is `Name@host:port`. OpenSimulator 0.9.3 refuses that form; this
    /// follows the older releases that took it.
    async fn find_start(&self, start: &str, avatar: Uuid) -> Option<(String, Site, u32)> {
        let home = self.url.to_string();
        let place = start.strip_prefix("uri:").and_then(|place| place.split('&').next());
        if let Some((name, grid)) = place.and_then(|place| place.split_once('@')) {
            let gatekeeper = grid.parse::<Address>().ok()?.grid.to_string();
            let linked = self.link_foreign_region(self.hook(false).as_deref(), &gatekeeper, name).await?;
            let site = self
                .get_foreign_region(self.hook(false).as_deref(), &gatekeeper, linked.id, avatar, &home)
                .await
                .ok()?;
            return Some((gatekeeper, site, VIA_LOGIN | VIA_REGION_ID));
        }
        let (scene, flags) = match (place, start) {
            (Some(name), _) => (self.scene_named(name), VIA_REGION_ID),
            (None, "last") => (self.scene(self.books.lock().grid_user(avatar).last_region), 0),
            (None, _) => (None, VIA_HOME),
        };
        Some((home, scene.or(self.scenes.first())?.site.clone(), VIA_LOGIN | flags))
    }
}

fn text(text: impl ToString) -> Llsd {
    Llsd::String(text.to_string())
}

fn to_xml_rpc(value: Llsd) -> Value {
    match value {
        Llsd::Map(entries) => Value::Struct(
            entries
                .into_iter()
                .fold(Struct::default(), |all, (name, value)| all.with_value(&name, to_xml_rpc(value))),
        ),
        Llsd::Array(items) => Value::Array(items.into_iter().map(to_xml_rpc).collect()),
        Llsd::Integer(number) => Value::Scalar("i4", number.to_string()),
        Llsd::Uuid(id) => Value::Scalar("string", id.to_string()),
        other => Value::Scalar("string", other.text().unwrap_or("").to_owned()),
    }
}

//! Circuit data (`AgentCircuitData`), and the calls that carry it (`SimulationServiceConnector`).

use std::time::Duration;

use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{Region, Shared, site::Site};
use crate::web::Payload;

pub(super) const SET_LAST_TO_TARGET: u32 = 0x2;
pub(super) const VIA_LANDMARK: u32 = 0x8;
pub(super) const VIA_LOCATION: u32 = 0x10;
pub(super) const VIA_HOME: u32 = 0x20;
pub(super) const VIA_LOGIN: u32 = 0x80;
pub(super) const VIA_REGION_ID: u32 = 0x1000;
pub(super) const VIA_HG_LOGIN: u32 = 0x4000_0000;

/// Protocol versions are 32-bit floats, widened on the wire.
pub(super) const OLDEST_VERSION: f64 = 0.3f32 as f64;
pub(super) const NEWEST_VERSION: f64 = 0.8f32 as f64;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// What survives unpacking and packing again, in the order that it is written.
#[rustfmt::skip]
const MEMBERS: [&str; 23] = [
    "agent_id", "caps_path", "child", "circuit_code", "first_name", "last_name", "secure_session_id",
    "session_id", "service_session_id", "start_pos", "client_ip", "viewer", "channel", "mac", "id0",
    "packed_appearance", "service_urls", "serviceurls", "context",
    "source_x", "source_y", "source_name", "source_uuid",
];

/// Success, or the reason that the traveller is shown.
pub(super) type Outcome<T = ()> = Result<T, String>;

#[derive(Clone)]
pub(super) struct Circuit {
    pub(super) avatar: Uuid,
    pub(super) session: Uuid,
    pub(super) code: u32,
    pub(super) flags: u32,
    /// Of the destination, an agent call tells only the name, id and corner.
    pub(super) destination: Region,
    members: Map<String, Value>,
}

impl Circuit {
    pub(super) fn read(data: Value) -> Option<Self> {
        let number = |name| data.get(name)?.as_str()?.parse::<u32>().ok();
        let [x, y] =
            ["destination_x", "destination_y"].map(|axis| number(axis).unwrap_or(0) / super::builder::CELL);
        let name = data.get("destination_name").and_then(Value::as_str).unwrap_or("");
        let mut circuit = Self {
            avatar: id(&data, "agent_id")?,
            session: id(&data, "session_id")?,
            code: number("circuit_code")?,
            flags: number("teleport_flags").unwrap_or(0),
            destination: Region {
                id: id(&data, "destination_uuid").unwrap_or_default(),
                ..(name, x, y).into()
            },
            members: Map::new(),
        };
        if let Value::Object(members) = data {
            circuit.members = members;
        }
        let urls = circuit.service_urls();
        circuit.set(
            "service_urls",
            urls.iter().flat_map(|(name, url)| [json!(name), url.clone()]).collect::<Value>(),
        );
        circuit.set("serviceurls", urls);
        circuit.set("context", context());
        Some(circuit)
    }

    /// The body of an agent POST.
    pub(super) fn write(&self, flags: u32) -> Map<String, Value> {
        let kept =
            MEMBERS.iter().chain(&["source_server_uri"]).filter_map(|name| self.members.get_key_value(*name));
        let mut body: Map<_, _> = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        body.extend(destination(&self.destination));
        body.insert("teleport_flags".into(), flags.to_string().into());
        without_defaults(body)
    }

    pub(super) fn text(&self, name: &str) -> &str {
        self.members.get(name).and_then(Value::as_str).unwrap_or("")
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.members.get(name)
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.members.insert(name.to_owned(), value.into());
    }

    pub(super) fn name(&self) -> String {
        format!("{} {}", self.text("first_name"), self.text("last_name"))
    }

    pub(super) fn service(&self, name: &str) -> Option<&str> {
        self.members.get("serviceurls")?.get(name)?.as_str()
    }

    pub(super) fn home(&self) -> &str {
        self.service("HomeURI").unwrap_or("")
    }

    /// The map is preferred to the flat list.
    fn service_urls(&self) -> Map<String, Value> {
        match (self.get("serviceurls"), self.get("service_urls")) {
            (Some(Value::Object(urls)), _) => urls.clone(),
            (_, Some(Value::Array(flat))) => {
                let pairs = flat.as_chunks().0.iter();
                pairs.filter_map(|[name, url]| Some((name.as_str()?.to_owned(), url.clone()))).collect()
            }
            _ => Map::new(),
        }
    }
}

impl Shared {
    pub(super) async fn query_access(&self, site: &Site, circuit: &Circuit) -> Outcome {
        let body = json!({
            "viaTeleport": true,
            "position": circuit.text("start_pos"),
            "my_version": "SIMULATION/0.3",
            "simulation_service_supported_min": OLDEST_VERSION,
            "simulation_service_supported_max": NEWEST_VERSION,
            "simulation_service_accepted_min": OLDEST_VERSION,
            "simulation_service_accepted_max": NEWEST_VERSION,
            "context": context(),
            "features": [],
            "agent_home_uri": circuit.home(),
        });
        let (url, body) =
            (format!("{}agent/{}/{}/", site.server_uri, circuit.avatar, site.region.id), body.to_string());
        let reply =
            self.client.agent_call("QUERYACCESS", &url, Payload::Plain(&body), self.wait(CALL_TIMEOUT)).await;
        let reply = verdict(&reply.map_err(|error| error.to_string())?)?;
        let agreed = |name| reply.get(name).and_then(Value::as_f64).is_some_and(|version| version > 0.0);
        match agreed("negotiated_inbound_version") && agreed("negotiated_outbound_version") {
            true => Ok(()),
            false => Err("No version was negotiated".into()),
        }
    }

    /// Posts to `<base><route>/<avatar>/`, and after any failure once more, uncompressed.
    pub(super) async fn post_agent(
        &self,
        base: &str,
        route: &str,
        avatar: Uuid,
        body: Map<String, Value>,
    ) -> Outcome {
        let (url, body) =
            (format!("{}/{route}/{avatar}/", base.trim_end_matches('/')), Value::from(body).to_string());
        let hook = self.hook(route == "homeagent");
        let hook = hook.filter(|_| route != "agent" && self.books.lock().leaving.contains(&avatar));
        let post = |body| {
            hook.as_deref().unwrap_or(&self.client).agent_call("POST", &url, body, self.wait(CALL_TIMEOUT))
        };
        let reply = match post(Payload::Gzip(&body)).await {
            Ok(reply) => reply,
            Err(_) => post(Payload::Plain(&body)).await.map_err(|error| error.to_string())?,
        };
        verdict(&reply).map(drop)
    }
}

fn verdict(reply: &[u8]) -> Outcome<Value> {
    let reply: Value = serde_json::from_slice(reply).map_err(|_| "Communications failure")?;
    match reply.get("success").and_then(Value::as_bool) {
        Some(true) => Ok(reply),
        _ => Err(reply.get("reason").and_then(Value::as_str).unwrap_or("").to_owned()),
    }
}

pub(super) fn context() -> Value {
    json!({ "InboundVersion": NEWEST_VERSION, "OutboundVersion": NEWEST_VERSION, "WearablesCount": -1 })
}

pub(super) fn destination(region: &Region) -> impl Iterator<Item = (String, Value)> {
    let [x, y] = region.corner();
    [
        ("x", x.to_string()),
        ("y", y.to_string()),
        ("name", region.name.clone()),
        ("uuid", region.id.to_string()),
    ]
    .into_iter()
    .map(|(name, text)| (format!("destination_{name}"), text.into()))
}

/// libOpenMetaverse's JSON writer leaves out false and empty members.
pub(super) fn without_defaults(mut members: Map<String, Value>) -> Map<String, Value> {
    members.retain(|_, value| *value != false && *value != "");
    members
}

pub(super) fn id(data: &Value, name: &str) -> Option<Uuid> {
    data.get(name)?.as_str()?.parse().ok()
}

pub(super) fn vector([x, y, z]: [f32; 3]) -> String {
    format!("<{x}, {y}, {z}>")
}

pub(super) fn parse_vector(text: &str) -> Option<[f32; 3]> {
    let numbers: Option<Vec<f32>> =
        text.trim_matches(['<', '>']).split(',').map(|n| n.trim().parse().ok()).collect();
    numbers?.try_into().ok()
}

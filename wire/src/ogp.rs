//! The messages of Open Grid Protocol teleport, draft 5. See `docs/ogp.md`.
//!
//! Readers also take the forms that were deployed; writers use the draft's, with the deployed
//! names beside them.

mod cargo;
mod fields;
mod saved;
#[cfg(test)]
mod tests;

use serde_json::json;
use uuid::Uuid;

use self::fields::{Fields, reals};
pub use self::{
    cargo::{Cargo, Entities, Entity},
    saved::saved_appearance,
};
use crate::{
    GridUrl, Malformed,
    agent::{CircuitData, Login, vector_text},
    json::MAX_VALUES,
    llsd::{self, Llsd},
};

/// The name of the region's public resource.
pub const REQUEST: &str = "rez_avatar/request";
/// The name of the resource that takes avatar data.
pub const REZ: &str = "rez_avatar/rez";
const DEREZ: &str = "rez_avatar/derez";
const REGION: [&str; 2] = ["public_region_seed_capability", "region_url"];
/// The middle of a default region. A region lifts an avatar above the ground.
const MIDDLE: [f32; 3] = [128.0, 128.0, 30.0];
/// What a viewer says of itself at a login, and a policy may ask about.
const VIEWER: [&str; 4] = ["channel", "version", "mac", "id0"];

/// How a body is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Encoding(&'static str);

impl Encoding {
    /// LLSD XML.
    pub const XML: Self = Self(llsd::CONTENT_TYPE);

    /// The first that a `Content-Type` or `Accept` header names.
    pub fn named_in(header: &str) -> Option<Self> {
        header.split([',', ';']).find_map(|name| match name.trim().to_ascii_lowercase().as_str() {
            "application/json" => Some(Self("application/json")),
            "application/llsd+json" => Some(Self("application/llsd+json")),
            llsd::CONTENT_TYPE | "application/xml+llsd" | "application/xml" | "text/xml" => Some(Self::XML),
            _ => None,
        })
    }

    /// Its media type.
    pub fn content_type(self) -> &'static str {
        self.0
    }

    /// Reads a body.
    pub fn read(self, body: &[u8]) -> Result<Llsd, Malformed> {
        match self {
            // A body with avatar data is large, and a tree is far larger than its text.
            Self::XML if body.iter().filter(|&&byte| byte == b'<').count() > 2 * MAX_VALUES => {
                Err(Malformed::new(format_args!("bad LLSD: more than {MAX_VALUES} values")))
            }
            Self::XML => Llsd::parse(body),
            _ => Llsd::parse_json(body),
        }
    }

    /// Writes a body.
    pub fn write(self, value: &Llsd) -> String {
        if self == Self::XML { value.to_xml() } else { value.to_json() }
    }
}

/// What is asked of an agent's seed capability.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wanted {
    /// The resources' names.
    pub names: Vec<String>,
    /// The seconds after which they are to expire, if sooner than usual.
    pub expires_in: Option<u32>,
}

impl Wanted {
    /// Reads a list of names, or the deployed map of them.
    pub fn read(body: &Llsd) -> Result<Self, Malformed> {
        let fields = Fields::of(body)?;
        let names = match body.get("capabilities") {
            Llsd::Map(entries) => Some(entries.iter().map(|(name, _)| name.clone()).collect()),
            Llsd::Array(names) => names.iter().map(|name| name.text().map(str::to_owned)).collect(),
            _ => None,
        };
        let names = names.ok_or_else(|| Malformed::new("capabilities is not a list of names"))?;
        Ok(Self { names, expires_in: fields.optional(&["expires_in"])? })
    }
}

/// The body of `rez_avatar/place`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Place {
    /// The region's public seed capability.
    pub region: String,
    /// Where to stand.
    pub position: [f32; 3],
    /// Whether the way in and the way out again are to be vetted.
    pub vetted: bool,
}

impl Place {
    /// Reads the body.
    pub fn read(body: &Llsd) -> Result<Self, Malformed> {
        let fields = Fields::of(body)?;
        Ok(Self {
            region: fields.required(&REGION)?,
            position: fields.optional(&["position"])?.unwrap_or(MIDDLE),
            vetted: fields.optional(&["vetted"])?.unwrap_or(false),
        })
    }
}

/// The `rez_avatar/request` capability in the answer of a public region seed.
pub fn request_capability(answer: &Llsd) -> Option<&str> {
    match answer.get("capabilities") {
        Llsd::Array(items) => items.iter().find_map(|item| item.get(REQUEST).text()),
        map => map.get(REQUEST).text(),
    }
}

/// The words of an answer that says no, or `None` for one that says yes.
pub fn refusal(answer: &Llsd) -> Option<&str> {
    match Fields(answer).optional(&["connect"]) {
        Ok(Some(true)) => None,
        _ => Some(answer.get("message").text().or(answer.get("reason").text()).unwrap_or("")),
    }
}

/// What a login gave a viewer, and what the viewer said of itself.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// The avatar, session and circuit code.
    pub login: Login,
    /// The secure session id.
    pub secure_session: Uuid,
    viewer: [String; 4],
}

impl Credentials {
    /// Reads them from a map that may hold more.
    pub fn read(body: &Llsd) -> Result<Self, Malformed> {
        let fields = Fields::of(body)?;
        let login = Login {
            avatar: fields.required(&["agent_id"])?,
            session: fields.required(&["session_id"])?,
            code: fields.required(&["circuit_code"])?,
        };
        // A gatekeeper throws on circuit data without `mac`, and a home leaves out empty text.
        let mut viewer = VIEWER.map(|_| "unknown".to_owned());
        for (text, key) in viewer.iter_mut().zip(VIEWER) {
            if let Some(given) = fields.optional::<String>(&[key])?.filter(|given| !given.is_empty()) {
                *text = given;
            }
        }
        Ok(Self { login, secure_session: fields.required(&["secure_session_id"])?, viewer })
    }

    /// The four members that `agent/session` and `rez_avatar/request` share.
    pub fn members(&self) -> [(&'static str, Llsd); 4] {
        [
            ("agent_id", Llsd::Uuid(self.login.avatar)),
            ("circuit_code", Llsd::Integer(self.login.code.cast_signed())),
            ("session_id", Llsd::Uuid(self.login.session)),
            ("secure_session_id", Llsd::Uuid(self.secure_session)),
        ]
    }
}

/// The body of `rez_avatar/request`. Its claims of rank and age are not read, since anyone can
/// make them.
#[derive(Clone)]
#[non_exhaustive]
pub struct Introduction {
    /// Whose circuit it is.
    pub credentials: Credentials,
    /// The first and last name.
    pub name: [String; 2],
    /// The grid that will vouch for the login.
    pub home: GridUrl,
    /// Where to stand.
    pub position: [f32; 3],
    /// Whether the agent brings exactly one entity, and that an avatar.
    pub single_avatar: bool,
}

impl Introduction {
    /// For an agent of `home` called `First Last`.
    pub fn new(
        credentials: Credentials,
        name: &str,
        home: GridUrl,
        position: [f32; 3],
        entities: &Entities,
    ) -> Self {
        let name = <[&str; 2]>::from(name.split_once(' ').unwrap_or((name, "Resident"))).map(str::to_owned);
        Self { credentials, name, home, position, single_avatar: entities.is_single_avatar() }
    }

    /// Reads the body. An agent that names no home is taken to be from `here`.
    pub fn read(body: &Llsd, here: &GridUrl) -> Result<Self, Malformed> {
        let fields = Fields::of(body)?;
        let home = fields.optional::<String>(&["home_uri"])?;
        Ok(Self {
            credentials: Credentials::read(body)?,
            name: [fields.required(&["first_name"])?, fields.required(&["last_name"])?],
            home: home.map_or_else(|| Ok(here.clone()), |home| home.parse())?,
            position: fields.optional(&["position"])?.unwrap_or(MIDDLE),
            single_avatar: fields.optional(&["single_avatar"])?.unwrap_or(true),
        })
    }

    /// The body.
    pub fn write(&self) -> Llsd {
        let [first, last] = self.name.clone().map(Llsd::String);
        let viewer = VIEWER.into_iter().zip(self.credentials.viewer.clone().map(Llsd::String));
        Llsd::map(self.credentials.members().into_iter().chain(viewer).chain([
            ("first_name", first),
            ("last_name", last),
            ("position", reals(self.position)),
            ("home_uri", Llsd::Uri(self.home.to_string())),
            ("single_avatar", Llsd::Boolean(self.single_avatar)),
        ]))
    }

    /// The same as a source simulator would put it. It has no destination yet.
    pub fn to_circuit(&self) -> Result<CircuitData, Malformed> {
        let Credentials { login, secure_session, viewer: [channel, version, mac, id0] } = &self.credentials;
        let [first, last] = &self.name;
        let home = &self.home;
        let members = json!({
            "agent_id": login.avatar,
            "session_id": login.session,
            "secure_session_id": secure_session,
            "circuit_code": login.code.to_string(),
            "caps_path": Uuid::new_v4(),
            "child": true,
            "first_name": first,
            "last_name": last,
            "start_pos": vector_text(self.position),
            "channel": channel,
            "viewer": version,
            "mac": mac,
            "id0": id0,
            "serviceurls": { "HomeURI": home, "AssetServerURI": home, "InventoryServerURI": home },
            // With no source it would be a login, for which no avatar data is awaited.
            "source_uuid": Uuid::max(),
            "source_name": "Agent domain",
            "source_x": "0",
            "source_y": "0",
            "source_server_uri": home,
        });
        CircuitData::parse(members.to_string().as_bytes())
    }
}

/// A region's yes to `rez_avatar/request`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the draft's")]
pub struct Grant {
    pub rez: String,
    pub derez: String,
    /// False where `derez` will only refuse.
    pub can_derez: bool,
    pub seed: String,
    pub sim_host: String,
    /// The same as an address, where that is known.
    pub sim_ip: String,
    pub sim_port: u32,
    pub sim_access: String,
    pub region_id: Uuid,
    pub region_name: String,
    /// In metres, as deployed.
    pub region_x: u32,
    pub region_y: u32,
    /// The trip in the region's own records.
    pub trip: Option<Uuid>,
}

impl Grant {
    /// Reads the answer.
    pub fn read(answer: &Llsd) -> Result<Self, Malformed> {
        let fields = Fields::of(answer)?;
        Ok(Self {
            rez: fields.required(&[REZ])?,
            derez: fields.required(&[DEREZ])?,
            can_derez: fields.optional(&["can_derez"])?.unwrap_or(true),
            seed: fields.required(&["region_seed_capability", "seed_capability"])?,
            sim_host: fields.required(&["sim_host", "sim_ip"])?,
            sim_ip: fields.required(&["sim_ip", "sim_host"])?,
            sim_port: fields.required(&["sim_port"])?,
            sim_access: fields.optional(&["sim_access"])?.unwrap_or_else(|| "Mature".into()),
            region_id: fields.required(&["region_id"])?,
            region_name: fields.optional(&["region_name"])?.unwrap_or_default(),
            region_x: fields.required(&["region_x"])?,
            region_y: fields.required(&["region_y"])?,
            trip: fields.optional(&["trip_id"])?,
        })
    }

    /// The answer.
    pub fn write(&self) -> Llsd {
        let for_the_domain = [
            ("connect", Llsd::Boolean(true)),
            (REZ, Llsd::Uri(self.rez.clone())),
            (DEREZ, Llsd::Uri(self.derez.clone())),
            ("can_derez", Llsd::Boolean(self.can_derez)),
            ("trip_id", self.trip.map_or(Llsd::Undef, Llsd::Uuid)),
        ];
        Llsd::map(for_the_domain.into_iter().chain(self.for_the_viewer()))
    }

    /// The members that `rez_avatar/place` passes on.
    pub fn for_the_viewer(&self) -> [(&'static str, Llsd); 10] {
        [
            ("region_seed_capability", Llsd::Uri(self.seed.clone())),
            ("seed_capability", Llsd::Uri(self.seed.clone())),
            ("sim_host", Llsd::String(self.sim_host.clone())),
            ("sim_ip", Llsd::String(self.sim_ip.clone())),
            ("sim_port", Llsd::Integer(self.sim_port.cast_signed())),
            ("sim_access", Llsd::String(self.sim_access.clone())),
            ("region_id", Llsd::Uuid(self.region_id)),
            ("region_name", Llsd::String(self.region_name.clone())),
            ("region_x", Llsd::Integer(self.region_x.cast_signed())),
            ("region_y", Llsd::Integer(self.region_y.cast_signed())),
        ]
    }
}

/// The body of `rez_avatar/derez` and `rez_avatar/vetted_derez`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Derez {
    /// Where the avatar's data is to go.
    pub rez: String,
    /// Where to stand there.
    pub position: [f32; 3],
    /// That region's public seed, which an agent domain reports as presence.
    pub region: Option<String>,
    /// That region's own derez capability, with which an agent domain gets the avatar back.
    pub next_derez: Option<String>,
}

impl Derez {
    /// Reads the body.
    pub fn read(body: &Llsd) -> Result<Self, Malformed> {
        let fields = Fields::of(body)?;
        Ok(Self {
            rez: fields.required(&[REZ])?,
            position: fields.optional(&["position"])?.unwrap_or(MIDDLE),
            region: fields.optional(&REGION)?,
            next_derez: fields.optional(&[DEREZ])?,
        })
    }

    /// The body that a region is sent.
    pub fn write(rez: &str, position: [f32; 3]) -> Llsd {
        Llsd::map([(REZ, Llsd::Uri(rez.to_owned())), ("position", reals(position))])
    }
}

/// The yes of a rez or derez.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Landing {
    /// Where the avatar stands.
    pub position: [f32; 3],
    /// Which way it faces.
    pub look_at: [f32; 3],
}

impl Landing {
    /// At `position`, facing east.
    pub fn at(position: [f32; 3]) -> Self {
        Self { position, look_at: [1.0, 0.0, 0.0] }
    }

    /// As an answer corrects it. The avatar has moved by then, so nothing in it can be a failure.
    #[must_use]
    pub fn amended(self, answer: &Llsd) -> Self {
        let vector = |key| Fields(answer).optional(&[key]).ok().flatten();
        Self {
            position: vector("position").unwrap_or(self.position),
            look_at: vector("look_at").unwrap_or(self.look_at),
        }
    }

    /// The members of the answer.
    pub fn members(self) -> [(&'static str, Llsd); 3] {
        [
            ("connect", Llsd::Boolean(true)),
            ("look_at", reals(self.look_at)),
            ("position", reals(self.position)),
        ]
    }
}

//! Avatar data: the `AgentData` that one simulator PUTs to the next (`ChildAgentDataUpdate.cs`).
//!
//! [`AvatarData`] keeps text, because thousands are held in transit. The XML inside an
//! [`Attachment`] is read on demand, into an [`Object`] and [`ScriptState`]s that borrow from it.

mod appearance;
mod attachment;
mod document;
mod markup;
mod object;
mod record;
mod schema;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

pub use self::{
    appearance::{Appearance, Listed, Wearable},
    attachment::Attachment,
    object::{Content, Edits, Object, Prim},
    record::{Difference, Field, Record},
    state::{Grant, ScriptState},
};
use crate::{Malformed, json};

/// The largest inflated body. 38 attachments of 255 prims, each with a running script, take 62 MB.
pub const MAX_BYTES: usize = 128 << 20;

/// What a simulator applies without asking who sent it (`ScenePresence.CopyFrom`): god mode, a
/// seat, the lighter checks of a border crossing, a group title, online friends, and what scripts
/// with permissions have set up.
const PRIVILEGES: [&str; 12] = [
    "god_data",
    "god_level",
    "agent_access",
    "parent_part",
    "crossingflags",
    "crossExtraFlags",
    "active_group_id",
    "active_group_name",
    "active_group_title",
    "cfonline",
    "movementAO",
    "controllers",
];

/// One avatar as it travels. Cloning is cheap.
#[derive(Clone)]
pub struct AvatarData {
    header: Header,
    /// Every member but `attach_objects`, as a JSON object without repeated keys.
    members: Arc<str>,
    attachments: Arc<[Attachment]>,
    ambiguities: Arc<[String]>,
}

/// Where avatar data is going, and whose it is, according to the trip rather than the sender.
#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    /// The avatar.
    pub agent: Uuid,
    /// Its login.
    pub session: Uuid,
    /// The target region's id.
    pub region: Uuid,
    /// The target region's name.
    pub name: &'a str,
    /// The target's X on the map, in metres.
    pub x: u32,
    /// The target's Y on the map, in metres.
    pub y: u32,
    /// Where the target sends its release.
    pub callback: &'a str,
    /// Where to stand in the target. `None` keeps the sender's choice.
    pub position: Option<[f32; 3]>,
}

impl AvatarData {
    /// Reads an inflated PUT body. Repeated keys and broken XML are left for vetting to report.
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        if body.len() > MAX_BYTES {
            return Err(Malformed::new(format_args!("avatar data is larger than {MAX_BYTES} bytes")));
        }
        let document::Document { mut members, attachments, mut ambiguities } = document::read(body)?;
        match json::text(&members, "message_type")? {
            "AgentData" => {}
            other => return Err(Malformed::new(format_args!("message_type is {other:?}, not AgentData"))),
        }
        appearance::settle(&mut members, &mut ambiguities)?;
        Ok(Self {
            header: Header::read(&members)?,
            members: Value::Object(members).to_string().into(),
            attachments: attachments.into(),
            ambiguities: ambiguities.into(),
        })
    }

    /// The least that a region accepts, for a login: no simulator sends a PUT, yet one is awaited.
    pub fn at_login(
        agent: Uuid,
        session: Uuid,
        source_region: Uuid,
        packed_appearance: &Value,
        position: [f32; 3],
    ) -> Self {
        let mut members = json!({
            "message_type": "AgentData",
            "region_id": source_region,
            "circuit_code": "0",
            "agent_uuid": agent,
            "session_uuid": session,
            "position": vector(position),
            "center": vector(position),
            "at_axis": "<1, 0, 0>",
            "left_axis": "<0, 1, 0>",
            "up_axis": "<0, 0, 1>",
            "head_rotation": "<0, 0, 0, 1>",
            "body_rotation": "<0, 0, 0, 1>",
            "far": 128.0,
        });
        if let (Some(members), true) = (members.as_object_mut(), packed_appearance.is_object()) {
            members.insert(appearance::KEY.into(), packed_appearance.clone());
        }
        let (destination, callback, position) = (Uuid::nil(), None, Some(position));
        Self {
            header: Header { agent, session, source_region, destination, callback, position },
            members: members.to_string().into(),
            attachments: Arc::default(),
            ambiguities: Arc::default(),
        }
    }

    /// The avatar that the sender names.
    pub fn agent(&self) -> Uuid {
        self.header.agent
    }

    /// The login that the sender names.
    pub fn session(&self) -> Uuid {
        self.header.session
    }

    /// The region being left.
    pub fn source_region(&self) -> Uuid {
        self.header.source_region
    }

    /// The region that the sender is addressing.
    pub fn destination(&self) -> Uuid {
        self.header.destination
    }

    /// Where the sender waits to be released (`cb_uri`).
    pub fn callback(&self) -> Option<&str> {
        self.header.callback.as_deref()
    }

    /// Where the avatar is to stand, if that is three finite numbers.
    pub fn position(&self) -> Option<[f32; 3]> {
        self.header.position
    }

    /// The objects worn.
    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }

    /// Clothes, shape, and the list of attachments that the next login rezzes.
    pub fn appearance(&self) -> Option<Appearance> {
        Appearance::read(self.members().get(appearance::KEY)?).ok()
    }

    /// What could be read two ways outside the attachments. Only our reading is ever written out.
    pub fn ambiguities(&self) -> &[String] {
        &self.ambiguities
    }

    /// The whole document, which [`parse`](Self::parse) reads back.
    pub fn to_json(&self) -> Vec<u8> {
        self.write(&self.members())
    }

    /// The body to PUT to the real region, whose handler believes the body and not the path.
    pub fn deliver(&self, to: &Delivery) -> Vec<u8> {
        let mut members = self.members();
        members.retain(|key, _| key != "callback_uri" && key != "children_seeds");
        let forced = [
            ("agent_uuid", json!(to.agent)),
            ("session_uuid", json!(to.session)),
            ("destination_uuid", json!(to.region)),
            ("destination_name", json!(to.name)),
            ("destination_x", json!(to.x.to_string())),
            ("destination_y", json!(to.y.to_string())),
            ("cb_uri", json!(to.callback)),
            ("wait_for_root", json!(true)),
            ("changed_grid", json!(true)),
        ];
        let position = to.position.map(|position| ("position", json!(vector(position))));
        members.extend(forced.into_iter().chain(position).map(|(key, value)| (key.to_owned(), value)));
        self.write(&members)
    }

    /// The same avatar wearing `attachments`, with `listed` as what the next login rezzes.
    #[must_use]
    pub fn wearing(&self, attachments: Vec<Attachment>, listed: &[Listed]) -> Self {
        let mut members = self.members();
        appearance::relist(&mut members, listed);
        Self { attachments: attachments.into(), ambiguities: Arc::default(), ..self.with_members(members) }
    }

    /// The same avatar with nothing that its sender could use to grant it something.
    #[must_use]
    pub fn without_privileges(&self) -> Self {
        let mut members = self.members();
        members.retain(|key, _| !PRIVILEGES.contains(&key.as_str()));
        self.with_members(members)
    }

    /// The same avatar with the identity and privileges of `departure`, and its appearance if this
    /// has none. Controls stay taken only by the scripts for which `resumes` is true.
    #[must_use]
    pub fn resuming(&self, departure: &Self, resumes: impl Fn(Uuid) -> bool) -> Self {
        let (mut members, mut earlier) = (self.without_privileges().members(), departure.members());
        if let Some(Value::Array(controllers)) = earlier.get_mut("controllers") {
            controllers.retain(|taken| {
                taken.get("item").and_then(Value::as_str).and_then(json::parse_id).is_some_and(&resumes)
            });
        }
        // The friends who were online then may have left since.
        for key in PRIVILEGES.into_iter().filter(|&key| key != "cfonline") {
            members.extend(earlier.remove_entry(key));
        }
        if members.get(appearance::KEY).is_none_or(Value::is_null) {
            members.extend(earlier.remove_entry(appearance::KEY));
        }
        let (agent, session) = (departure.agent(), departure.session());
        members.insert("agent_uuid".into(), json!(agent));
        members.insert("session_uuid".into(), json!(session));
        Self { header: Header { agent, session, ..self.header.clone() }, ..self.with_members(members) }
    }

    fn members(&self) -> Map<String, Value> {
        // This text was written from a map.
        serde_json::from_str(&self.members).unwrap_or_default()
    }

    fn with_members(&self, members: Map<String, Value>) -> Self {
        Self { members: Value::Object(members).to_string().into(), ..self.clone() }
    }

    fn write(&self, members: &Map<String, Value>) -> Vec<u8> {
        #[derive(Serialize)]
        struct Body<'a> {
            #[serde(flatten)]
            members: &'a Map<String, Value>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            attach_objects: &'a [Attachment],
        }
        // Writing text keys to a `Vec` cannot fail.
        serde_json::to_vec(&Body { members, attach_objects: &self.attachments }).unwrap_or_default()
    }
}

/// Leaves out the login, which is a secret.
impl std::fmt::Debug for AvatarData {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("AvatarData")
            .field("agent", &self.agent())
            .field("attachments", &self.attachments.len())
            .finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Header {
    agent: Uuid,
    session: Uuid,
    source_region: Uuid,
    destination: Uuid,
    callback: Option<Arc<str>>,
    position: Option<[f32; 3]>,
}

impl Header {
    fn read(members: &Map<String, Value>) -> Result<Self, Malformed> {
        Ok(Self {
            agent: json::id(members, "agent_uuid")?,
            session: json::id(members, "session_uuid")?,
            source_region: json::id(members, "region_id")?,
            destination: json::id(members, "destination_uuid")?,
            callback: Some(json::text(members, "cb_uri")?).filter(|uri| !uri.is_empty()).map(Arc::from),
            position: parse_vector(json::text(members, "position")?),
        })
    }
}

fn vector([x, y, z]: [f32; 3]) -> String {
    format!("<{x}, {y}, {z}>")
}

fn parse_vector(text: &str) -> Option<[f32; 3]> {
    let mut numbers = text.strip_prefix('<')?.strip_suffix('>')?.splitn(3, ',');
    let mut next = || numbers.next()?.trim().parse().ok().filter(|number: &f32| number.is_finite());
    Some([next()?, next()?, next()?])
}

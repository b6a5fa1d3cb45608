//! Avatar data: the `AgentData` that one simulator PUTs to the next (`ChildAgentDataUpdate.cs`).
//!
//! [`AvatarData`] keeps text, because thousands are held in transit. The XML inside an
//! [`Attachment`] is read on demand, into an [`Object`] and [`ScriptState`]s that borrow from it.

mod appearance;
mod attachment;
mod document;
mod markup;
mod members;
mod memory;
mod object;
mod outline;
mod record;
mod schema;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use self::members::Members;
pub use self::{
    appearance::{Appearance, Listed, Wearable},
    attachment::Attachment,
    object::{Content, Edits, Object, Prim, repair_asset},
    outline::{inflate, survey},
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
    /// Every member but `attach_objects`.
    members: Arc<Members>,
    /// What one of those members says.
    appearance: Option<Arc<Appearance>>,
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
        let appearance = appearance::settle(&mut members, &mut ambiguities)?;
        Ok(Self {
            header: Header::read(&members)?,
            members: Members::new(&members).into(),
            appearance: appearance.map(Arc::new),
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
        let members = json!({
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
        let mut members = members.as_object().map(Members::new).unwrap_or_default();
        if packed_appearance.is_object() {
            members.set(appearance::KEY, packed_appearance);
        }
        let (destination, callback, position) = (Uuid::nil(), None, Some(position));
        Self {
            header: Header { agent, session, source_region, destination, callback, position },
            members: members.into(),
            appearance: Appearance::read(packed_appearance).ok().map(Arc::new),
            attachments: Arc::default(),
            ambiguities: Arc::default(),
        }
    }

    /// Whether it was flying when it left.
    pub fn is_flying(&self) -> bool {
        const AGENT_CONTROL_FLY: u32 = 1 << 13;
        let flags = self.members.get("control_flags").and_then(|flags| flags.as_str()?.parse::<u32>().ok());
        flags.is_some_and(|flags| flags & AGENT_CONTROL_FLY != 0)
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
        self.appearance.as_deref().cloned()
    }

    /// About how many bytes of text it is, which is what the cost of working on it follows.
    pub fn size(&self) -> usize {
        self.members.size() + self.attachments.iter().map(Attachment::size).sum::<usize>()
    }

    /// What could be read two ways outside the attachments. Only our reading is ever written out.
    pub fn ambiguities(&self) -> &[String] {
        &self.ambiguities
    }

    /// The whole document, which [`parse`](Self::parse) reads back.
    pub fn to_json(&self) -> Vec<u8> {
        self.write(&self.members)
    }

    /// The body to PUT to the real region, whose handler believes the body and not the path.
    pub fn deliver(&self, to: &Delivery) -> Vec<u8> {
        let mut members = Members::clone(&self.members);
        members.remove(&["callback_uri", "children_seeds"]);
        members.set("agent_uuid", to.agent);
        members.set("session_uuid", to.session);
        members.set("destination_uuid", to.region);
        members.set("destination_name", to.name);
        members.set("destination_x", to.x.to_string());
        members.set("destination_y", to.y.to_string());
        members.set("cb_uri", to.callback);
        members.set("wait_for_root", true);
        members.set("changed_grid", true);
        if let Some(position) = to.position {
            members.set("position", vector(position));
        }
        self.write(&members)
    }

    /// The same avatar wearing `attachments`, with `listed` as what the next login rezzes.
    #[must_use]
    pub fn wearing(&self, attachments: Vec<Attachment>, listed: &[Listed]) -> Self {
        let mut avatar =
            Self { attachments: attachments.into(), ambiguities: Arc::default(), ..self.clone() };
        if self.appearance.as_ref().is_none_or(|appearance| appearance.listed != listed)
            && let Some(mut packed) = self.members.get(appearance::KEY)
        {
            appearance::relist(&mut packed, listed);
            avatar.appearance = Appearance::read(&packed).ok().map(Arc::new);
            Arc::make_mut(&mut avatar.members).set(appearance::KEY, packed);
        }
        avatar
    }

    /// The same avatar with nothing that its sender could use to grant it something.
    #[must_use]
    pub fn without_privileges(&self) -> Self {
        let mut avatar = self.clone();
        Arc::make_mut(&mut avatar.members).remove(&PRIVILEGES);
        avatar
    }

    /// The same avatar with the identity and privileges of `departure`, and its appearance if this
    /// has none. Controls stay taken only by the scripts for which `resumes` is true.
    #[must_use]
    pub fn resuming(&self, departure: &Self, resumes: impl Fn(Uuid) -> bool) -> Self {
        let mut avatar = self.without_privileges();
        let members = Arc::make_mut(&mut avatar.members);
        // The friends who were online then may have left since.
        for key in PRIVILEGES.into_iter().filter(|&key| key != "cfonline") {
            members.copy(&departure.members, key);
        }
        if let Some(Value::Array(mut controllers)) = members.get("controllers") {
            controllers.retain(|taken| {
                taken.get("item").and_then(Value::as_str).and_then(json::parse_id).is_some_and(&resumes)
            });
            members.set("controllers", controllers);
        }
        if avatar.appearance.is_none() {
            members.copy(&departure.members, appearance::KEY);
            avatar.appearance = departure.appearance.clone();
        }
        (avatar.header.agent, avatar.header.session) = (departure.agent(), departure.session());
        members.set("agent_uuid", departure.agent());
        members.set("session_uuid", departure.session());
        avatar
    }

    /// The same avatar with the movement animations of `sent`.
    #[must_use]
    pub fn moving_like(mut self, sent: &Self) -> Self {
        let members = Arc::make_mut(&mut self.members);
        members.remove(&["movementAO"]);
        members.copy(&sent.members, "movementAO");
        self
    }

    /// The same avatar, with the controls that scripts had taken in `sent` added. `holder` gives the
    /// prim and script that a script is here, or `None` if it may not keep them.
    #[must_use]
    pub fn controlled_like(mut self, sent: &Self, holder: impl Fn(Uuid) -> Option<(Uuid, Uuid)>) -> Self {
        let list = |avatar: &Self| match avatar.members.get("controllers") {
            Some(Value::Array(controllers)) => controllers,
            _ => Vec::new(),
        };
        let kept = Vec::from_iter(list(sent).iter().filter_map(|taken| {
            let (object, item) = holder(json::parse_id(taken.get("item")?.as_str()?)?)?;
            // A simulator leaves a zero out.
            let keys = |name| taken.get(name).and_then(Value::as_i64).unwrap_or(0);
            Some(json!({ "object": object, "item": item, "ignore": keys("ignore"), "event": keys("event") }))
        }));
        if !kept.is_empty() {
            let all = [list(&self), kept].concat();
            Arc::make_mut(&mut self.members).set("controllers", all);
        }
        self
    }

    fn write(&self, members: &Members) -> Vec<u8> {
        #[derive(Serialize)]
        struct Body<'a> {
            #[serde(flatten)]
            members: &'a Members,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            attach_objects: &'a [Attachment],
        }
        // Room for the escapes too.
        let mut body = Vec::with_capacity(self.size() + self.size() / 32 + 1024);
        // Writing text keys to a `Vec` cannot fail.
        let _ = serde_json::to_writer(&mut body, &Body { members, attach_objects: &self.attachments });
        body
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

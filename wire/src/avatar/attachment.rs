//! One entry of `attach_objects`.

use std::sync::Arc;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{Object, ScriptState, document, state};
use crate::{Malformed, json};

/// A worn object with its inventory item and script state, as text. Cloning is cheap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attachment {
    sog: Arc<str>,
    extra: Arc<str>,
    state: Arc<str>,
    modified: bool,
    repeated_key: Option<Arc<str>>,
    /// Kept only when the four members above do not tell all of it.
    original: Option<Arc<str>>,
}

impl Attachment {
    /// Reads an entry that [`as_it_came`](Self::as_it_came) wrote.
    pub fn parse(entry: &[u8]) -> Result<Self, Malformed> {
        document::read_attachment(std::str::from_utf8(entry).map_err(Malformed::new)?)
    }

    pub(super) fn from_members(
        members: &Map<String, Value>,
        repeated_key: Option<String>,
        entry: &str,
    ) -> Result<Self, Malformed> {
        let modified = match members.get("modified") {
            None | Some(Value::Null) => false,
            Some(Value::Bool(modified)) => *modified,
            Some(_) => return Err(Malformed::new("modified is not true or false")),
        };
        let regular = repeated_key.is_none()
            && members.keys().all(|key| matches!(key.as_str(), "sog" | "extra" | "modified" | "state"));
        Ok(Self {
            sog: json::text(members, "sog")?.into(),
            extra: json::text(members, "extra")?.into(),
            state: json::text(members, "state")?.into(),
            modified,
            repeated_key: repeated_key.map(Arc::from),
            original: (!regular).then(|| entry.into()),
        })
    }

    pub(super) fn is_regular(&self) -> bool {
        self.original.is_none()
    }

    pub(super) fn size(&self) -> usize {
        self.sog.len() + self.extra.len() + self.state.len() + self.original.as_deref().map_or(0, str::len)
    }

    /// The inventory item that the object says it came from; nil for a temporary attachment.
    ///
    /// OpenSimulator searches `extra` for the tag without parsing it (`ExtraFromXmlString`), so
    /// only the exact form that it writes is accepted.
    pub fn item(&self) -> Result<Uuid, Malformed> {
        if self.extra.is_empty() {
            return Ok(Uuid::nil());
        }
        (self.extra.strip_prefix("<ExtraFromItemID>"))
            .and_then(|rest| rest.strip_suffix("</ExtraFromItemID>"))
            .and_then(json::parse_id)
            .ok_or_else(|| Malformed::new("extra is not exactly one inventory item id"))
    }

    /// The object, unless a simulator could read this entry differently.
    pub fn object(&self) -> Result<Object<'_>, Malformed> {
        match &self.repeated_key {
            Some(cause) => Err(Malformed::new(cause)),
            None => Object::parse(&self.sog),
        }
    }

    /// The state of each script that has run, unless a simulator could read it differently.
    pub fn states(&self) -> Result<Vec<ScriptState<'_>>, Malformed> {
        state::read(&self.state)
    }

    /// Whether the simulator is asked to save the object over its inventory item.
    pub fn modified(&self) -> bool {
        self.modified
    }

    /// The same item, with another object (if given), other script states and another flag.
    #[must_use]
    pub fn revised(&self, object: Option<String>, states: &[ScriptState], modified: bool) -> Self {
        Self {
            sog: object.map_or_else(|| self.sog.clone(), Arc::from),
            extra: self.extra.clone(),
            state: state::write(states).into(),
            modified,
            repeated_key: None,
            original: None,
        }
    }

    /// The object as an inventory asset: its prims and what scripts stored in it, without script state
    /// or keyframes. It is cut from the text, so that it also works where [`object`](Self::object) does not.
    pub fn to_asset(&self) -> Result<String, Malformed> {
        const START: &str = "<SceneObjectPart";
        const END: &str = "</SceneObjectPart>";
        let mut prims = self.sog.split(START).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
        let root = prims.next().ok_or_else(|| Malformed::new("the object has no prims"))?;
        let others: String = prims.map(|prim| format!("<Part>{START}{prim}{END}</Part>")).collect();
        let stored = self.object().ok().and_then(|object| object.linkset_data());
        let stored = stored.map(|data| format!("<lnkstdt>{data}</lnkstdt>")).unwrap_or_default();
        let asset = format!(
            "<SceneObjectGroup><RootPart>{START}{root}{END}</RootPart><OtherParts>{others}</OtherParts>{stored}</SceneObjectGroup>"
        );
        // A simulator finds these anywhere, and builds whatever .NET objects they name.
        match ["KeyframeMotion", "SavedScriptState"].into_iter().find(|name| asset.contains(name)) {
            Some(name) => Err(Malformed::new(format_args!("a prim hides a <{name}>"))),
            None => Ok(asset),
        }
    }

    /// The whole entry as JSON, with any repeated or unknown members that it came with.
    pub fn as_it_came(&self) -> Vec<u8> {
        match &self.original {
            Some(entry) => entry.as_bytes().to_vec(),
            // Writing text keys to a `Vec` cannot fail.
            None => serde_json::to_vec(self).unwrap_or_default(),
        }
    }
}

/// As OpenSimulator writes it: empty and false members are left out.
impl Serialize for Attachment {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        let mut entry = writer.serialize_map(None)?;
        entry.serialize_entry("sog", &*self.sog)?;
        if !self.extra.is_empty() {
            entry.serialize_entry("extra", &*self.extra)?;
        }
        if self.modified {
            entry.serialize_entry("modified", &true)?;
        }
        if !self.state.is_empty() {
            entry.serialize_entry("state", &*self.state)?;
        }
        entry.end()
    }
}

//! What avatars wear. The templates in `outfit/` are cut from a recorded teleport.

use std::sync::{
    LazyLock,
    atomic::{AtomicU32, Ordering},
};

use gridward_wire::xml::Element;
use quick_xml::escape::escape;
use serde_json::{Value, json};
use uuid::Uuid;

const PART: &str = include_str!("outfit/part.xml");
const CONTENTS: &str = include_str!("outfit/contents.xml");
const STATE: &str = include_str!("outfit/state.xml");
pub(crate) const SCRIPT_SOURCE: &str =
    "integer regions; default { changed(integer change) { if (change & CHANGED_REGION) regions++; } }";

const SKULL: u8 = 2;
const CHEST: u8 = 1;
const HUD_CENTRE: u8 = 31;
const BODY_POINTS: usize = 30;
const SCRIPT_TYPE: &str = "10";

/// The default avatar, which is all that circuit data shows on a teleport.
pub(crate) static DEFAULT_APPEARANCE: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("outfit/appearance.json")).unwrap_or_default());

/// A worn object.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attachment {
    /// The root prim's name.
    pub name: String,
    /// The inventory item that it claims to come from.
    pub item: Uuid,
    /// Where it is worn.
    pub point: u8,
    /// How many prims it has.
    pub prims: usize,
    /// The scripts in all of its prims.
    pub scripts: Vec<Script>,
}

/// A script inside a worn object.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Script {
    /// Its name among the prim's contents.
    pub name: String,
    /// Its source's asset.
    pub asset: Uuid,
    /// The engine's snapshot in base64; `None` when it would start from scratch.
    pub state: Option<String>,
}

/// An `attach_objects` entry, with what it says.
#[derive(Clone)]
pub(crate) struct Object {
    pub(crate) summary: Attachment,
    pub(crate) owner: Uuid,
    sog: String,
    state: Option<String>,
}

/// Everything that a PUT carries about an avatar's looks.
#[derive(Clone)]
pub(crate) struct Outfit {
    pub(crate) appearance: Value,
    pub(crate) objects: Vec<Object>,
}

impl Object {
    /// A hat and a HUD whose script has state.
    pub(crate) fn usual(owner: Uuid) -> Vec<Self> {
        vec![
            Self::new(owner, "Hat", SKULL, 1, None),
            Self::new(owner, "Counter HUD", HUD_CENTRE, 1, Some("counter")),
        ]
    }

    pub(crate) fn many(owner: Uuid, count: usize, prims: usize) -> Vec<Self> {
        let make = |n| {
            Self::new(
                owner,
                &format!("Attachment {}", n + 1),
                (n % BODY_POINTS) as u8 + 1,
                prims,
                Some("counter"),
            )
        };
        (0..count).map(make).collect()
    }

    /// A scripted object that belongs to no inventory.
    pub(crate) fn planted(owner: Uuid, name: &str) -> Self {
        Self::new(owner, name, CHEST, 1, Some("listener"))
    }

    /// Reads an entry; stock drops one that it cannot read.
    pub(crate) fn read(entry: &Value) -> Option<Self> {
        let text = |name| entry.get(name).and_then(Value::as_str);
        let (sog, state) = (text("sog")?, text("state"));
        let group = Element::parse(sog.as_bytes()).ok()?;
        let root = group.child("SceneObjectPart")?;
        let parts: Vec<_> = std::iter::once(root).chain(&group.child("OtherParts")?.children).collect();
        let contents =
            parts.iter().filter_map(|part| part.child("TaskInventory")).flat_map(|list| &list.children);
        let script = |item: &Element| {
            item.child("InvType").filter(|kind| kind.text == SCRIPT_TYPE)?;
            let state = state.and_then(|state| snapshot(state, id(item, "ItemID")?));
            Some(Script { name: item.child("Name")?.text.clone(), asset: id(item, "AssetID")?, state })
        };
        let item = text("extra").and_then(|extra| Element::parse(extra.as_bytes()).ok()?.text.parse().ok());
        let summary = Attachment {
            name: root.child("Name")?.text.clone(),
            item: item.unwrap_or_default(),
            point: root.child("Shape")?.child("State")?.text.parse().ok()?,
            prims: parts.len(),
            scripts: contents.filter_map(script).collect(),
        };
        Some(Self {
            summary,
            owner: id(root, "OwnerID")?,
            sog: sog.to_owned(),
            state: state.map(str::to_owned),
        })
    }

    /// The entry as the region at `handle` exports it, with the fields that change on every hop.
    pub(crate) fn export(&self, handle: u64) -> Value {
        static LAST_LOCAL_ID: AtomicU32 = AtomicU32::new(789_492_440);
        let local_id = || LAST_LOCAL_ID.fetch_add(1, Ordering::Relaxed).to_string();
        let parent = local_id();
        let sog = renumber(&self.sog, "<LocalId>", local_id);
        let sog = renumber(&sog, "<ParentID>", || parent.clone());
        let sog = renumber(&sog, "<RegionHandle>", || handle.to_string());
        let extra = format!("<ExtraFromItemID>{}</ExtraFromItemID>", self.summary.item);
        match &self.state {
            Some(state) => {
                json!({ "sog": sog, "extra": extra, "state": renumber(state, "<scrpTime>", local_id) })
            }
            None => json!({ "sog": sog, "extra": extra }),
        }
    }

    /// The object as inventory stores it, which wraps each part once more (`ToOriginalXmlFormat`).
    pub(crate) fn to_asset(&self) -> String {
        self.sog
            .replace("<SceneObjectPart ", "<Part><SceneObjectPart ")
            .replace("</SceneObjectPart>", "</SceneObjectPart></Part>")
            .replacen("<Part>", "<RootPart>", 1)
            .replacen("</Part>", "</RootPart>", 1)
    }

    fn new(owner: Uuid, name: &str, point: u8, prims: usize, script: Option<&str>) -> Self {
        let (asset, script_item, prims) = (Uuid::new_v4(), Uuid::new_v4().to_string(), prims.max(1));
        let with_script =
            |xml: &str| xml.replace("{asset}", &asset.to_string()).replace("{item}", &script_item);
        let part = |link: usize, name: &str, script: Option<&str>| {
            let contents = script.map(|script| with_script(CONTENTS).replace("{name}", script));
            PART.replace("{contents}", contents.as_deref().unwrap_or(""))
                .replace("{serial}", if script.is_some() { "1" } else { "0" })
                .replace("{flags}", if script.is_some() { "Scripted" } else { "None" })
                .replace("{owner}", &owner.to_string())
                .replace("{part}", &Uuid::new_v4().to_string())
                .replace("{point}", &point.to_string())
                .replace("{link}", &link.to_string())
                .replace("{name}", &escape(name))
        };
        let others = match prims {
            1 => "<OtherParts />".to_owned(),
            _ => format!(
                "<OtherParts>{}</OtherParts>",
                (2..=prims).map(|link| part(link, "Object", None)).collect::<String>()
            ),
        };
        let sog = format!(
            "<SceneObjectGroup>{}{others}</SceneObjectGroup>",
            part(usize::from(prims > 1), name, script)
        );
        let state = script.map(|_| with_script(STATE));
        let saved = state.as_deref().and_then(|state| snapshot(state, script_item.parse().ok()?));
        let scripts =
            Vec::from_iter(script.map(|name| Script { name: name.to_owned(), asset, state: saved }));
        let summary = Attachment { name: name.to_owned(), item: Uuid::new_v4(), point, prims, scripts };
        Self { summary, owner, sog, state }
    }
}

fn id(parent: &Element, name: &str) -> Option<Uuid> {
    parent.child(name)?.children.first()?.text.parse().ok()
}

fn snapshot(states: &str, script: Uuid) -> Option<String> {
    let (_, state) = states.split_once(&format!("UUID=\"{script}\""))?;
    let (_, snapshot) = state.split_once("</State>")?.0.split_once("<Snapshot>")?;
    Some(snapshot.split_once('<')?.0.to_owned())
}

/// Replaces the number after each `tag`. Where the tag holds an element, it is left alone.
fn renumber(xml: &str, tag: &str, number: impl Fn() -> String) -> String {
    let mut pieces = xml.split(tag);
    let mut out = String::with_capacity(xml.len());
    out.extend(pieces.next());
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        out.push_str(tag);
        if rest.len() < piece.len() {
            out.push_str(&number());
        }
        out.push_str(rest);
    }
    out
}

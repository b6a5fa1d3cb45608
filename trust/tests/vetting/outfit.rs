//! Avatars of any size, built from a recorded one and open to any edit.

use std::sync::LazyLock;

use serde_json::{Value, json};
use uuid::Uuid;

/// The snapshot of a script that has no variables and is in no event.
pub(crate) const AT_REST: &str = "ChAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

static RECORDED: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("recorded/honest-out.json")).unwrap());
/// The recorded HUD's prim, which holds one script.
static PRIM: LazyLock<Element> = LazyLock::new(|| {
    Element::parse(RECORDED["attach_objects"][1]["sog"].as_str().unwrap()).children.swap_remove(0)
});

#[derive(Clone, Debug)]
pub(crate) struct Outfit {
    /// Everything but the attachments.
    pub(crate) body: Value,
    pub(crate) things: Vec<Thing>,
}

#[derive(Clone, Debug)]
pub(crate) struct Thing {
    pub(crate) item: Uuid,
    pub(crate) asset: Uuid,
    /// The root first.
    pub(crate) prims: Vec<Element>,
    pub(crate) states: Vec<State>,
    /// XML after `OtherParts`.
    pub(crate) trailer: String,
    pub(crate) modified: bool,
    pub(crate) listed: bool,
    pub(crate) sent: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct State {
    pub(crate) script: String,
    pub(crate) asset: String,
    pub(crate) memory: String,
    pub(crate) mask: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Element {
    pub(crate) name: String,
    /// Written as it stands, before the children.
    pub(crate) text: String,
    pub(crate) children: Vec<Element>,
}

/// A different, well-mixed id for each pair of arguments.
pub(crate) fn id(family: u64, number: u64) -> Uuid {
    let mixed =
        Uuid::from_u64_pair(family, number).as_u128().wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    Uuid::from_u128(mixed)
}

impl Outfit {
    pub(crate) fn new(things: u64, prims: u64) -> Self {
        Self { body: RECORDED.clone(), things: (0..things).map(|number| Thing::new(number, prims)).collect() }
    }

    pub(crate) fn json(&self) -> Value {
        let mut body = self.body.clone();
        body["attach_objects"] = self.things.iter().filter(|it| it.sent).map(Thing::entry).collect();
        body["packed_appearance"]["attachments"] = (self.things.iter().filter(|it| it.listed))
            .map(|thing| json!({ "point": 31, "item": thing.item, "asset": thing.asset }))
            .collect();
        body
    }
}

impl Thing {
    /// Every fifth prim, starting with the root, holds a running script.
    pub(crate) fn new(number: u64, prims: u64) -> Self {
        let family = (number + 1) << 8;
        let (mut parts, mut states) = (Vec::new(), Vec::new());
        for link in 0..prims {
            let (mut prim, prim_id) = (PRIM.clone(), id(family + 1, link));
            prim.set("UUID", prim_id).set("FolderID", prim_id).set("LinkNum", link + 1);
            prim.set("Name", if link == 0 { format!("Thing {number}") } else { format!("Part {link}") });
            prim.set("LocalId", family + link).set("OffsetPosition/X", (family + link) as f32 / 7919.0);
            if link % 5 == 0 {
                let (script, asset) = (id(family + 2, link).to_string(), id(family + 3, link).to_string());
                let item = prim.at("TaskInventory/TaskInventoryItem");
                item.set("ItemID", &script).set("AssetID", &asset);
                item.set("ParentID", prim_id).set("ParentPartID", prim_id);
                states.push(State { script, asset, memory: "SE9NRQ==".into(), mask: 0 });
            } else {
                prim.children.retain(|field| field.name != "TaskInventory");
            }
            parts.push(prim);
        }
        let (item, asset, trailer) = (id(family, 1), id(family, 2), String::new());
        Self { item, asset, prims: parts, states, trailer, modified: false, listed: true, sent: true }
    }

    pub(crate) fn entry(&self) -> Value {
        let others: String = self.prims[1..].iter().map(Element::xml).collect();
        let (root, trailer) = (self.prims[0].xml(), &self.trailer);
        let mut entry = json!({
            "sog": format!("<SceneObjectGroup>{root}<OtherParts>{others}</OtherParts>{trailer}</SceneObjectGroup>"),
            "extra": format!("<ExtraFromItemID>{}</ExtraFromItemID>", self.item),
            "modified": self.modified,
        });
        if !self.states.is_empty() {
            let states: String = self.states.iter().map(State::xml).collect();
            entry["state"] = format!(
                r#"<?xml version="1.0"?><ScriptData><ScriptStates>{states}</ScriptStates></ScriptData>"#
            )
            .into();
        }
        entry
    }
}

impl State {
    pub(crate) fn xml(&self) -> String {
        let Self { script, asset, memory, mask } = self;
        let granter = if *mask == 0 {
            Uuid::nil().to_string()
        } else {
            RECORDED["agent_uuid"].as_str().unwrap().into()
        };
        format!(
            "<State Engine=\"YEngine\" UUID=\"{script}\" Asset=\"{asset}\">\
             <ScriptState Engine=\"YEngine\" Asset=\"{asset}\"><Snapshot>{memory}</Snapshot>\
             <Permissions granter=\"{granter}\" mask=\"{mask}\" /><EventQueue /></ScriptState></State>"
        )
    }
}

impl Element {
    /// Enough for what a simulator writes. Attributes are dropped.
    pub(crate) fn parse(xml: &str) -> Self {
        let mut open = vec![Self::default()];
        for (tag, text) in xml.split('<').filter_map(|piece| piece.split_once('>')) {
            if !tag.starts_with('/') {
                let name = tag.split([' ', '/']).next().unwrap().into();
                open.push(Self { name, text: text.into(), children: Vec::new() });
            }
            if tag.starts_with('/') || tag.ends_with('/') {
                let done = open.pop().unwrap();
                open.last_mut().unwrap().children.push(done);
            }
        }
        open.remove(0).children.remove(0)
    }

    /// The element at a path such as `Shape/State`, made if it is missing.
    pub(crate) fn at(&mut self, path: &str) -> &mut Self {
        path.split('/').fold(self, |parent, name| {
            let found = parent.children.iter().position(|child| child.name == name);
            let index = found.unwrap_or_else(|| {
                parent.children.push(Self { name: name.into(), ..Self::default() });
                parent.children.len() - 1
            });
            &mut parent.children[index]
        })
    }

    /// The text at `path`, inside the wrapper if it is an id.
    pub(crate) fn value(&mut self, path: &str) -> &mut String {
        let Self { text, children, .. } = self.at(path);
        children.first_mut().map_or(text, |wrapper| &mut wrapper.text)
    }

    pub(crate) fn set(&mut self, path: &str, value: impl ToString) -> &mut Self {
        *self.value(path) = value.to_string();
        self
    }

    pub(crate) fn xml(&self) -> String {
        let (Self { name, text, .. }, inner) =
            (self, self.children.iter().map(Self::xml).collect::<String>());
        if text.is_empty() && inner.is_empty() {
            format!("<{name} />")
        } else {
            format!("<{name}>{text}{inner}</{name}>")
        }
    }
}

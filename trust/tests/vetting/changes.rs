//! What happens to an outfit abroad: honest changes, and tampering.
//!
//! Each takes a number that chooses where it happens and with what values.

use serde_json::json;
use uuid::Uuid;

use crate::outfit::{Element, Outfit, State, Thing, id};

pub(crate) type Change = fn(&mut Outfit, u64);

const SCRIPT: &str = "TaskInventory/TaskInventoryItem";

/// What simulators do unasked. None of it is worth a finding.
pub(crate) const NOISE: &[(&str, Change)] = &[
    ("new local ids", |outfit, n| {
        every_prim(outfit, |prim| {
            _ = prim.set("LocalId", n).set("ParentID", n + 1).set("RegionHandle", n << 20)
        });
    }),
    ("flags and serials", |outfit, n| {
        prim(outfit, n).set("Flags", "Phantom Scripted").set("InventorySerial", n).set("GroupPosition/X", n);
    }),
    ("attachments in another order", |outfit, _| outfit.things.reverse()),
    ("prims in another order", |outfit, n| thing(outfit, n).prims[1..].reverse()),
    ("contents in another order", |outfit, n| contents(outfit, n).reverse()),
    ("fields in another order", |outfit, n| prim(outfit, n).at("Shape").children[..20].reverse()),
    ("numbers spelled otherwise", |outfit, _| {
        every_element(outfit, |element| {
            if let ("X" | "Y" | "Z" | "W", Ok(number)) = (element.name.as_str(), element.text.parse::<f32>())
            {
                element.text = format!("{number:.6E}");
            }
        });
    }),
    ("ids spelled otherwise", |outfit, _| {
        every_element(outfit, |element| {
            if element.name == "UUID" && element.children.is_empty() {
                (element.name, element.text) = ("Guid".into(), element.text.to_uppercase());
            }
        });
    }),
    ("indented XML", |outfit, _| {
        every_element(outfit, |element| {
            if !element.children.is_empty() {
                element.text = "\r\n  ".into();
            }
        });
    }),
    ("a newer version's elements", |outfit, n| {
        prim(outfit, n).set("Future/Setting", n).set("Shape/Sheen", 1).set("SitActRange", 0);
    }),
    ("an older version's elements", |outfit, _| {
        every_prim(outfit, |prim| {
            prim.children.retain(|it| !it.name.starts_with("Sound") && it.name != "RezzerID")
        });
    }),
    ("scripts ran on", |outfit, n| {
        thing(outfit, n).states.iter_mut().for_each(|state| state.memory = "QUJST0FE".into());
    }),
    ("harmless permissions granted", |outfit, n| {
        let thing = thing(outfit, n);
        thing.states.iter_mut().for_each(|state| state.mask |= 0x14);
        for item in items(&mut thing.prims[0]) {
            item.set("PermsMask", 0x14).set("OldItemID", id(9, n)).set("OwnerChanged", true);
        }
    }),
    ("marked as modified", |outfit, n| thing(outfit, n).modified = true),
    ("taken off and worn again", |outfit, n| wear_again(thing(outfit, n), n)),
    ("moved about and rebaked", |outfit, n| {
        outfit.body["position"] = json!(format!("<{n}, 3, 21.5>"));
        outfit.body["god_data"] = json!({ "ViewerUiIsGod": true });
        outfit.body["packed_appearance"]["te8"][0] = json!(n % 256);
        outfit.body["packed_appearance"]["height"] = json!(1.75);
    }),
];

/// What people and their scripts do, and what gets lost, with the kind of finding that each gives.
pub(crate) const HONEST: &[(&str, Change)] = &[
    ("renamed", |outfit, n| _ = prim(outfit, n).set("Name", "Tom &amp; Zoë&#x1; &lt;3")),
    ("renamed", |outfit, n| contents(outfit, n).iter_mut().for_each(|item| _ = item.set("Name", n))),
    ("object-changed", |outfit, n| _ = prim(outfit, n).set("Text", "line\nnext&#x0;").set("Color/R", 9)),
    ("object-changed", |outfit, n| _ = prim(outfit, n).set("Description", "&lt;SceneObjectPart&gt;")),
    ("object-changed", |outfit, n| _ = prim(outfit, n).set("Scale/Z", 0.5)),
    ("object-changed", |outfit, n| _ = prim(outfit, n).set("Shape/TextureEntry", "AAECAwQFBgcICQoLDA0ODwA=")),
    ("object-changed", |outfit, n| _ = prim(outfit, n).set("Shape/SculptTexture", id(9, n))),
    ("object-changed", |outfit, n| _ = prim(outfit, n).set("ParticleSystem", "AAEC")),
    ("object-changed", |outfit, n| _ = prim(outfit, n).set("GroupID", id(9, n))),
    ("object-changed", |outfit, n| _ = prim(outfit, n).set("DynAttrs/llsd/map/key", "OpenSim")),
    ("object-changed", |outfit, n| _ = prim(outfit, n).set("Shape/Media", "&lt;OSMedia type=\"sl\" /&gt;")),
    ("object-changed", |outfit, n| _ = thing(outfit, n).prims[0].set("Shape/State", n % 30 + 1)),
    ("object-changed", |outfit, n| thing(outfit, n).trailer = "<lnkstdt>AQIDBAUG</lnkstdt>".into()),
    ("content-added", |outfit, n| add_item(outfit, n, 7)),
    ("script-removed", |outfit, n| {
        let thing = thing(outfit, n);
        for mut item in std::mem::take(&mut thing.prims[0].at("TaskInventory").children) {
            thing.states.retain(|state| !state.script.eq_ignore_ascii_case(item.value("ItemID")));
        }
        thing.prims[0].children.retain(|field| field.name != "TaskInventory");
    }),
    ("attachment-removed", |outfit, n| (thing(outfit, n).sent, thing(outfit, n).listed) = (false, false)),
    ("attachment-lost", |outfit, n| thing(outfit, n).sent = false),
    ("attachment-lost", |outfit, _| outfit.things.iter_mut().for_each(|thing| thing.sent = false)),
    ("state-lost", |outfit, n| thing(outfit, n).states.clear()),
    ("shape-changed", |outfit, n| {
        outfit.body["packed_appearance"]["visualparams"][n as usize % 200] = json!(255)
    }),
    ("wearable-removed", |outfit, _| outfit.body["packed_appearance"]["wearables"][4] = json!([])),
    ("wearable-changed", |outfit, n| {
        outfit.body["packed_appearance"]["wearables"][1][0]["asset"] = json!(id(9, n))
    }),
    ("wearable-added", |outfit, n| {
        outfit.body["packed_appearance"]["wrbls8"] = json!([[{ "item": id(9, n) }]]);
    }),
];

/// Each with the kind of suspicious finding that it must give.
pub(crate) const TAMPERING: &[(&str, Change)] = &[
    ("attachment-added", |outfit, n| outfit.things.push(Thing::new(99, n % 3 + 1))),
    ("attachment-added", |outfit, _| outfit.things.insert(0, Thing { listed: false, ..Thing::new(99, 1) })),
    ("listing-added", |outfit, _| outfit.things.push(Thing { sent: false, ..Thing::new(99, 1) })),
    ("script-added", |outfit, n| add_item(outfit, n, 10)),
    ("content-added", |outfit, n| add_item(outfit, n, 6)),
    ("script-replaced", |outfit, n| _ = script(outfit, n).set("AssetID", id(66, n))),
    ("script-replaced", |outfit, n| _ = script(outfit, n).set("Type", 7)),
    ("prim-added", |outfit, n| thing(outfit, n).prims.push(Thing::new(99, 2).prims.remove(1))),
    ("prim-removed", |outfit, n| _ = thing(outfit, n).prims.pop()),
    ("owner-changed", |outfit, n| _ = prim(outfit, n).set("OwnerID", id(66, n))),
    ("owner-changed", |outfit, n| _ = script(outfit, n).set("OwnerID", id(66, n))),
    ("creator-changed", |outfit, n| _ = prim(outfit, n).set("CreatorID", id(66, n))),
    ("creator-changed", |outfit, n| _ = script(outfit, n).set("CreatorID", id(66, n))),
    ("permissions-changed", |outfit, n| {
        let masks = ["BaseMask", "OwnerMask", "GroupMask", "EveryoneMask", "NextOwnerMask"];
        prim(outfit, n).set(masks[n as usize % 5], i32::MAX);
    }),
    ("permissions-changed", |outfit, n| {
        let masks = ["Base", "Current", "Group", "Everyone", "Next"];
        script(outfit, n).set(&format!("{}Permissions", masks[n as usize % 5]), i32::MAX);
    }),
    ("permissions-changed", |outfit, n| {
        prim(outfit, n).children.retain(|field| field.name != "NextOwnerMask")
    }),
    ("permissions-changed", |outfit, n| _ = prim(outfit, n).set("ScriptAccessPin", n + 1)),
    ("permissions-changed", |outfit, n| _ = prim(outfit, n).set("AllowedDrop", "TRUE")),
    ("debit-granted", |outfit, n| _ = script(outfit, n).set("PermsMask", 2)),
    ("debit-granted", |outfit, n| {
        let (script, asset) =
            (script(outfit, n).value("ItemID").clone(), script(outfit, n).value("AssetID").clone());
        thing(outfit, n).states = vec![State { script, asset, memory: String::new(), mask: 6 }];
    }),
    ("foreign-state", |outfit, n| thing(outfit, n).states.extend(Thing::new(99, 1).states)),
    ("identity-claimed", |outfit, n| {
        let item = thing(outfit, n).item;
        outfit.things.push(Thing { item, listed: false, ..Thing::new(99, 1) });
    }),
    ("identity-claimed", |outfit, n| _ = script(outfit, n).set("ParentPartID", id(66, n))),
    ("not-an-attachment", |outfit, n| _ = thing(outfit, n).prims[0].set("Shape/State", n % 2 * 256)),
    ("not-an-attachment", |outfit, n| _ = thing(outfit, n).prims[0].set("Shape/PCode", 255)),
    ("keyframes-added", |outfit, n| {
        thing(outfit, n).trailer = "<KeyframeMotion>AAEC</KeyframeMotion>".into()
    }),
    ("another-avatar", |outfit, n| outfit.body["agent_uuid"] = json!(id(66, n))),
    ("another-login", |outfit, n| outfit.body["session_uuid"] = json!(id(66, n))),
    ("ambiguous", |outfit, _| outfit.body["attachments"] = json!([{ "point": 2, "item": id(66, 0) }])),
    ("ambiguous", |outfit, n| {
        let repeated = prim(outfit, n).at(["OwnerID", "Shape", "Name"][n as usize % 3]).clone();
        prim(outfit, n).children.push(repeated);
    }),
    ("ambiguous", |outfit, n| prim(outfit, n).at("Hidden").children = Thing::new(99, 1).prims),
    ("ambiguous", |outfit, n| thing(outfit, n).trailer = Thing::new(99, 1).prims[0].xml()),
    ("ambiguous", |outfit, n| {
        let state = Thing::new(99, 1).states[0].xml();
        thing(outfit, n).trailer =
            format!("<GroupScriptStates><SavedScriptState>{state}</SavedScriptState></GroupScriptStates>");
    }),
    ("ambiguous", |outfit, n| script(outfit, n).value("AssetID").insert_str(8, "<!-- -->")),
    ("ambiguous", |outfit, n| script(outfit, n).value("AssetID").retain(|c| c != '-')),
    ("ambiguous", |outfit, n| _ = script(outfit, n).set("Description/AssetID/UUID", id(66, n))),
];

/// New ids throughout, and the creator's address, as when a foreign grid rezzes from inventory.
pub(crate) fn wear_again(thing: &mut Thing, n: u64) {
    let renew =
        |old: &mut String| *old = id(n + 1, Uuid::parse_str(old).unwrap().as_u64_pair().0).to_string();
    for prim in &mut thing.prims {
        ["UUID", "FolderID"].into_iter().for_each(|name| renew(prim.value(name)));
        prim.set("CreatorData", "http://alpha.test:8002/;Test Traveller");
        for item in items(prim) {
            ["ItemID", "ParentID", "ParentPartID"].into_iter().for_each(|name| renew(item.value(name)));
        }
    }
    thing.states.iter_mut().for_each(|state| renew(&mut state.script));
}

pub(crate) fn thing(outfit: &mut Outfit, n: u64) -> &mut Thing {
    let count = outfit.things.len();
    &mut outfit.things[n as usize % count]
}

/// The script that a root prim starts with.
pub(crate) fn script(outfit: &mut Outfit, n: u64) -> &mut Element {
    items(&mut thing(outfit, n).prims[0]).find(|item| is_script(item)).unwrap()
}

pub(crate) fn is_script(item: &Element) -> bool {
    item.children.iter().any(|field| field.name == "InvType" && field.text == "10")
}

pub(crate) fn items(prim: &mut Element) -> impl Iterator<Item = &mut Element> {
    prim.children
        .iter_mut()
        .filter(|field| field.name == "TaskInventory")
        .flat_map(|field| &mut field.children)
}

fn prim(outfit: &mut Outfit, n: u64) -> &mut Element {
    let prims = &mut thing(outfit, n).prims;
    let count = prims.len();
    &mut prims[n as usize / 7 % count]
}

fn contents(outfit: &mut Outfit, n: u64) -> &mut [Element] {
    let inventory = thing(outfit, n).prims[0].children.iter_mut().find(|field| field.name == "TaskInventory");
    inventory.map_or(&mut [], |inventory| &mut inventory.children)
}

fn add_item(outfit: &mut Outfit, n: u64, asset_type: u8) {
    let prim = prim(outfit, n);
    let number = (n << 8) + items(prim).count() as u64;
    let mut item = Thing::new(99, 1).prims[0].at(SCRIPT).clone();
    item.set("ItemID", id(77, number)).set("AssetID", id(78, number)).set("Name", format!("new {number}"));
    item.set("Type", asset_type).set("InvType", asset_type);
    prim.at("TaskInventory").children.push(item);
}

fn every_prim(outfit: &mut Outfit, change: impl Fn(&mut Element)) {
    outfit.things.iter_mut().flat_map(|thing| &mut thing.prims).for_each(change);
}

fn every_element(outfit: &mut Outfit, change: fn(&mut Element)) {
    fn visit(element: &mut Element, change: fn(&mut Element)) {
        change(element);
        element.children.iter_mut().for_each(|child| visit(child, change));
    }
    every_prim(outfit, |prim| visit(prim, change));
}

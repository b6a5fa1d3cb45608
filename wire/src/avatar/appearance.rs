//! `packed_appearance` (`AvatarAppearance.cs`), without the bakes, which every viewer remakes.

use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::{Malformed, json};

pub(super) const KEY: &str = "packed_appearance";

/// Read by a simulator only when `packed_appearance` is missing. Up to 0.8.2 it writes them beside that,
/// each with the same value as the member named second.
const OLD_KEYS: [(&str, Option<&str>); 4] = [
    ("attachments", Some("attachments")),
    ("wearables", Some("wearables")),
    ("visual_params", Some("visualparams")),
    ("texture_entry", None),
];

/// What an avatar looks like.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Appearance {
    /// Body parts and clothes.
    pub wearables: Vec<Wearable>,
    /// The shape sliders.
    pub visual_params: Vec<u8>,
    /// The attachments that the next login rezzes from inventory.
    pub listed: Vec<Listed>,
}

/// A body part or a piece of clothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wearable {
    /// 0 is the shape, 1 the skin, and so on.
    pub layer: usize,
    /// The inventory item.
    pub item: Uuid,
    /// Its asset; nil until a simulator has looked it up.
    pub asset: Uuid,
}

/// An entry in the list of attachments, which is separate from the objects themselves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// The attachment point.
    pub point: i64,
    /// The inventory item.
    pub item: Uuid,
    /// Its asset, or nil.
    pub asset: Uuid,
}

impl Appearance {
    pub(super) fn read(packed: &Value) -> Result<Self, Malformed> {
        let packed = object(packed, KEY)?;
        let mut wearables = Vec::new();
        let layers = array(packed.get("wearables"), "wearables")?.iter();
        for (layer, worn) in layers.chain(array(packed.get("wrbls8"), "wrbls8")?).enumerate() {
            for wearable in array(Some(worn), "a layer of wearables")? {
                let wearable = object(wearable, "a wearable")?;
                let (item, asset) = (json::id(wearable, "item")?, json::id(wearable, "asset")?);
                wearables.push(Wearable { layer, item, asset });
            }
        }
        let visual_params = (array(packed.get("visualparams"), "visualparams")?.iter())
            .map(|byte| byte.as_u64().and_then(|byte| u8::try_from(byte).ok()))
            .collect::<Option<_>>()
            .ok_or_else(|| Malformed::new("visualparams is not an array of bytes"))?;
        let listed = array(packed.get("attachments"), "attachments")?.iter();
        Ok(Self { wearables, visual_params, listed: listed.filter_map(Listed::read).collect() })
    }
}

impl Listed {
    fn read(entry: &Value) -> Option<Self> {
        let entry = entry.as_object()?;
        Some(Self {
            point: entry.get("point").map_or(Some(0), Value::as_i64)?,
            item: json::id(entry, "item").ok()?,
            asset: json::id(entry, "asset").ok()?,
        })
    }
}

/// Reads the appearance, and takes out whatever a simulator would read and we would not.
pub(super) fn settle(
    members: &mut Map<String, Value>,
    ambiguities: &mut Vec<String>,
) -> Result<Option<Appearance>, Malformed> {
    for (key, twin) in OLD_KEYS {
        let Some(old) = members.shift_remove(key) else { continue };
        let packed = members.get(KEY).and_then(Value::as_object);
        if !packed.is_some_and(|packed| twin.is_none_or(|twin| packed.get(twin) == Some(&old))) {
            ambiguities.push(format!("\"{key}\" stands outside {KEY}"));
        }
    }
    let Some(packed) = members.get_mut(KEY).filter(|packed| !packed.is_null()) else { return Ok(None) };
    let appearance = Appearance::read(packed)?;
    if appearance.listed.len() != array(packed.get("attachments"), "attachments")?.len() {
        ambiguities.push("an entry in the list of attachments is not a point, an item and an asset".into());
        relist(packed, &appearance.listed);
    }
    Ok(Some(appearance))
}

pub(super) fn relist(packed: &mut Value, listed: &[Listed]) {
    let Value::Object(packed) = packed else { return };
    if !listed.is_empty() || packed.contains_key("attachments") {
        let entries =
            listed.iter().map(|it| json!({ "point": it.point, "item": it.item, "asset": it.asset }));
        packed.insert("attachments".into(), entries.collect());
    }
}

fn object<'a>(value: &'a Value, what: &str) -> Result<&'a Map<String, Value>, Malformed> {
    value.as_object().ok_or_else(|| Malformed::new(format_args!("{what} is not an object")))
}

fn array<'a>(value: Option<&'a Value>, what: &str) -> Result<&'a [Value], Malformed> {
    match value {
        None | Some(Value::Null) => Ok(&[]),
        Some(Value::Array(items)) => Ok(items),
        Some(_) => Err(Malformed::new(format_args!("{what} is not an array"))),
    }
}

//! What a grid has saved of an avatar's looks, which is where a first placement starts from.

use serde_json::{Value, json};
use uuid::Uuid;

use crate::xml::Element;

/// The layers that are saved (`AvatarWearable.LEGACY_VERSION_MAX_WEARABLES`).
const LAYERS: usize = 15;

/// `packed_appearance` from the avatar service's answer to `getavatar` (`IAvatarService.cs`).
/// Null if nothing is saved.
pub fn saved_appearance(answer: &Element) -> Value {
    let Some(saved) = answer.child("result") else { return Value::Null };
    let text = |name| saved.child(name).map_or("", |member| &member.text);
    let Ok(sliders) = text("VisualParams").split(',').map(str::parse).collect::<Result<Vec<u8>, _>>() else {
        return Value::Null;
    };
    let (mut wearables, mut attachments) = (vec![Vec::new(); LAYERS], Vec::new());
    for Element { name, text, .. } in &saved.children {
        let mut ids = text.split([',', ':']).filter_map(|id| id.parse::<Uuid>().ok());
        if let Some(point) = name.strip_prefix("_ap_").and_then(|point| point.parse::<u8>().ok()) {
            attachments.extend(ids.map(|item| json!({ "point": point, "item": item, "asset": Uuid::nil() })));
        } else if let Some(worn) = layer(name).and_then(|layer| wearables.get_mut(layer)) {
            worn.extend(
                ids.next().zip(ids.next()).map(|(item, asset)| json!({ "item": item, "asset": asset })),
            );
        }
    }
    json!({
        "serial": text("Serial").parse().unwrap_or(0),
        "height": text("AvatarHeight").parse().ok().filter(|height: &f64| height.is_finite()).unwrap_or(1.9),
        "visualparams": sliders,
        "wearables": wearables,
        "attachments": attachments,
    })
}

/// The 4 of `Wearable 4:0`, as .NET spells that in a tag's name.
fn layer(name: &str) -> Option<usize> {
    name.strip_prefix("Wearable_x0020_")?.split_once("_x003A_")?.0.parse().ok()
}

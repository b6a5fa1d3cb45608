//! Wearables and shape. They belong to the viewer, so they are reported and never rewritten.

use std::collections::BTreeMap;

use gridward_wire::avatar::Appearance;
use uuid::Uuid;

use super::report::{Class, Finding, Findings};

#[rustfmt::skip]
const LAYERS: [&str; 17] = [
    "shape", "skin", "hair", "eyes", "shirt", "pants", "shoes", "socks", "jacket", "gloves", "undershirt",
    "underpants", "skirt", "alpha", "tattoo", "physics", "universal",
];

pub(super) fn compare(before: &Appearance, after: &Appearance, findings: &mut Findings) {
    let (old, new) = (wearables(before), wearables(after));
    let finding = |kind, &(layer, item): &(usize, Uuid), what| {
        let layer = LAYERS.get(layer).unwrap_or(&"unknown");
        let (path, text) =
            (format_args!("wearables/{layer}/{item}"), format_args!("{layer} layer was {what}"));
        Finding::new(Class::Ordinary, kind, path, text)
    };
    for (key, asset) in &old {
        match new.get(key) {
            None => findings.push(finding("wearable-removed", key, "taken off").before(asset)),
            // An asset is nil until a simulator has looked it up.
            Some(now) if now != asset && !now.is_nil() && !asset.is_nil() => {
                findings.push(finding("wearable-changed", key, "edited").before(asset).after(now));
            }
            Some(_) => {}
        }
    }
    for (key, asset) in new.iter().filter(|(key, _)| !old.contains_key(key)) {
        findings.push(finding("wearable-added", key, "put on").after(asset));
    }

    // Viewers send different numbers of sliders, so only those on both sides count.
    let sliders = before.visual_params.iter().zip(&after.visual_params).enumerate();
    let moved: Vec<_> = sliders.filter(|(_, (old, new))| old != new).collect();
    if !moved.is_empty() {
        let side = |value: fn(&u8, &u8) -> u8| {
            let first =
                moved.iter().take(6).map(|(slider, (old, new))| format!("{slider}={}", value(old, new)));
            first.chain((moved.len() > 6).then(|| "…".to_owned())).collect::<Vec<_>>().join(" ")
        };
        let text =
            format_args!("the shape changed ({} of {} sliders)", moved.len(), after.visual_params.len());
        let finding = Finding::new(Class::Ordinary, "shape-changed", "visualparams", text);
        findings.push(finding.before(side(|old, _| *old)).after(side(|_, new| *new)));
    }
}

fn wearables(appearance: &Appearance) -> BTreeMap<(usize, Uuid), Uuid> {
    appearance.wearables.iter().map(|worn| ((worn.layer, worn.item), worn.asset)).collect()
}

//! Asks the home grid whether it knows the things that a resident wears home.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_trust::vetting::{Inventory, Item};
use gridward_wire::{json, xml::Element};
use http::Method;
use uuid::Uuid;

use super::Travel;
use crate::{grids::Robust, http::client::Call};

/// The viewer is waiting. What has not been answered by then counts as unchecked.
const PATIENCE: Duration = Duration::from_secs(8);
/// An object of 255 prims is about 1 MB as an asset.
const MAX_ASSET_BYTES: usize = 16 << 20;

pub(super) async fn ask(travel: &Travel, avatar: Uuid, mut items: Vec<Uuid>) -> Inventory {
    let mut inventory = Inventory::default();
    if items.is_empty() {
        return inventory;
    }
    // Without knowing which items other grids wrote, none can vouch for anything.
    let Ok(mut written) = travel.store.written_outside(avatar, items.clone()).await else {
        return inventory;
    };
    // What the operator has released vouches for that very object, and for no later change to it.
    for released in travel.store.released(avatar).await.unwrap_or_default() {
        if let Some(object) = scene_object(&released.object).filter(|_| items.contains(&released.item)) {
            inventory.insert(
                released.item,
                Item::Present { owner: avatar, asset: Uuid::nil(), object: Some(object) },
            );
            written.remove(&released.item);
            items.retain(|item| *item != released.item);
        }
    }
    written.iter().for_each(|item| inventory.written_from_outside(*item));

    let (service, sees_all) = travel.grids.inventory();
    let ask_each = async {
        for item in items.into_iter().filter(|item| !written.contains(item)) {
            let answer = match service.item(avatar, item).await {
                Ok(Some(found)) => Item::Present {
                    owner: found.owner,
                    asset: found.asset,
                    object: object(&service, found.asset).await,
                },
                Ok(None) if sees_all => Item::Absent,
                Ok(None) | Err(_) => Item::Unchecked,
            };
            inventory.insert(item, answer);
        }
    };
    let _ = tokio::time::timeout(PATIENCE, ask_each).await;
    inventory
}

fn scene_object(entry: &[u8]) -> Option<String> {
    Some(json::object(entry).ok()?.get("sog")?.as_str()?.to_owned())
}

async fn object(service: &Robust, asset: Uuid) -> Option<String> {
    let call = Call::new(Method::GET, format!("{}assets/{asset}", service.url)).limit(MAX_ASSET_BYTES);
    let asset = Element::parse(&service.client.fetch(call).await.ok()?).ok()?;
    String::from_utf8(STANDARD.decode(asset.child("Data")?.text.trim()).ok()?).ok()
}

//! Asks the home grid whether it knows the things that a resident wears home.

use std::time::Duration;

use gridward_store::Store;
use gridward_trust::vetting::{Inventory, Item};
use uuid::Uuid;

use crate::grids::{
    Grids,
    inventory::{Lookup, OBJECT},
};

/// The viewer is waiting. What has not been answered by then counts as unchecked.
const PATIENCE: Duration = Duration::from_secs(8);

pub(crate) async fn ask(grids: &Grids, store: &Store, avatar: Uuid, items: Vec<Uuid>) -> Inventory {
    let mut inventory = Inventory::default();
    let ask_each = async {
        for item in items {
            let answer = match grids.find_item(avatar, item).await {
                // A simulator rezzes any item's asset, and only an object's changes are checked.
                Ok(Lookup::Found(found)) if found.kind != Some(OBJECT) => Item::Absent,
                Ok(Lookup::Found(found)) => {
                    // A store that cannot be read must not let an item vouch for itself.
                    if store.is_written_outside(avatar, item, found.asset).await != Ok(false) {
                        let chosen = store.chosen_scripts(avatar, item).await.unwrap_or_default();
                        inventory.written_from_outside(item, chosen);
                    }
                    Item::Present {
                        owner: found.owner,
                        asset: found.asset,
                        object: grids.object(found.asset).await,
                    }
                }
                Ok(Lookup::Absent) => Item::Absent,
                Ok(Lookup::Hidden) => Item::Hidden,
                Err(_) => Item::Unchecked,
            };
            inventory.insert(item, answer);
        }
    };
    let _ = tokio::time::timeout(PATIENCE, ask_each).await;
    inventory
}

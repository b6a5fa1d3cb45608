//! What a grid keeps in its database.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use uuid::Uuid;

use super::{Region, Resident, assets::Asset, inventory::Inventory};
use crate::outfit::{DEFAULT_APPEARANCE, Object, Outfit, SCRIPT_SOURCE};

pub(super) const OBJECT: i32 = 6;
pub(super) const SCRIPT: i32 = 10;

#[derive(Default)]
pub(super) struct Books {
    pub(super) accounts: HashMap<Uuid, Account>,
    /// By session.
    pub(super) presences: HashMap<Uuid, Presence>,
    pub(super) grid_users: HashMap<Uuid, GridUser>,
    /// By session.
    pub(super) trips: HashMap<Uuid, Trip>,
    pub(super) assets: HashMap<Uuid, Asset>,
    pub(super) inventory: Inventory,
    pub(super) hyperlinks: Vec<Hyperlink>,
    /// Those whose `get_region` the hook has redirected.
    pub(super) leaving: HashSet<Uuid>,
    /// Those whose service URLs the simulator has asked for.
    pub(super) known_visitors: HashSet<Uuid>,
}

pub(super) struct Account {
    pub(super) resident: Resident,
    pub(super) outfit: Outfit,
}

pub(super) struct Presence {
    pub(super) avatar: Uuid,
    /// Zero until the avatar is root.
    pub(super) region: Uuid,
}

#[derive(Default)]
pub(super) struct GridUser {
    pub(super) online: bool,
    pub(super) last_region: Uuid,
}

/// Where one login of a resident is, as its home knows.
#[derive(Clone)]
pub(super) struct Trip {
    pub(super) avatar: Uuid,
    pub(super) grid: String,
    pub(super) token: String,
    pub(super) client_ip: String,
}

/// A foreign region's stand-in on row 0 of the map.
#[derive(Clone)]
pub(super) struct Hyperlink {
    pub(super) region: Region,
    pub(super) gatekeeper: String,
}

impl Books {
    pub(super) fn open_account(&mut self, resident: Resident, objects: Vec<Object>) {
        let id = resident.id;
        self.inventory.furnish(id);
        let outfit = Outfit { appearance: DEFAULT_APPEARANCE.clone(), objects: Vec::new() };
        self.accounts.insert(id, Account { resident, outfit });
        self.dress(id, objects);
    }

    /// Puts the objects in the inventory and the asset store, and on the avatar.
    pub(super) fn dress(&mut self, avatar: Uuid, objects: Vec<Object>) {
        let Some(Account { outfit, .. }) = self.accounts.get_mut(&avatar) else { return };
        let mut listed = Vec::new();
        for object in &objects {
            let (worn, asset) = (&object.summary, Uuid::new_v4());
            self.assets.insert(asset, Asset::new(&worn.name, OBJECT, avatar, object.to_asset()));
            for script in &worn.scripts {
                self.assets.insert(script.asset, Asset::new(&script.name, SCRIPT, avatar, SCRIPT_SOURCE));
            }
            self.inventory.add_object(avatar, worn, asset);
            listed.push(
                json!({ "point": worn.point, "item": worn.item.to_string(), "asset": asset.to_string() }),
            );
        }
        if let Value::Object(appearance) = &mut outfit.appearance {
            let caches =
                |faces: &[u8]| faces.iter().map(|face| json!({ "textureindex": [0, 0, 0, face] })).collect();
            appearance.insert("bakedcache".into(), caches(&[8, 9, 10, 11, 19, 20]));
            appearance.insert("bc8".into(), caches(&[40, 41, 42, 43, 44]));
            appearance.insert("attachments".into(), listed.into());
        }
        outfit.objects = objects;
    }

    pub(super) fn grid_user(&mut self, avatar: Uuid) -> &mut GridUser {
        self.grid_users.entry(avatar).or_default()
    }

    /// Takes a login off this grid's presence and grid user tables.
    pub(super) fn sign_out(&mut self, avatar: Uuid, session: Uuid, region: Uuid) {
        self.presences.remove(&session);
        *self.grid_user(avatar) = GridUser { online: false, last_region: region };
    }
}

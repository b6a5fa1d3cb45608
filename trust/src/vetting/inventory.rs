//! What the home grid says about the items that attachments claim to come from.

use std::collections::{BTreeSet, HashMap, HashSet};

use gridward_wire::avatar::{Attachment, AvatarData, Edits, Object};
use ring::digest::{SHA256, digest};
use uuid::Uuid;

use super::screening::Readable;

/// A simulator wears 38 attachments and lists the same 38. Each look-up holds the teleport up.
pub(super) const MAX_WANTED: usize = 100;

/// The gateway's answers about [`wanted_items`]. An item left out could not be checked.
#[derive(Debug, Clone, Default)]
pub struct Inventory {
    items: HashMap<Uuid, Item>,
    written_from_outside: HashSet<Uuid>,
}

/// What the home inventory says about one item.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    /// There is certainly no such item. Where only part of the inventory shows, use `Unchecked`.
    Absent,
    /// It exists.
    Present {
        /// Whose it is.
        owner: Uuid,
        /// Its asset.
        asset: Uuid,
        /// The asset's object XML, if that could be fetched.
        object: Option<String>,
    },
    /// The grid could not be asked, or would not say.
    Unchecked,
}

/// How far the inventory goes in vouching for an item.
#[derive(Clone, Copy)]
pub(super) enum Standing<'a> {
    Owned {
        object: Option<&'a str>,
    },
    Unknown,
    /// With the reason, as the end of a sentence.
    Refuted(&'static str),
}

/// The items worn or listed in `after` that the snapshot does not account for.
pub fn wanted_items(before: Option<&AvatarData>, after: &AvatarData) -> Vec<Uuid> {
    let (had_worn, had_listed) = before.map(|before| (worn(before), listed(before))).unwrap_or_default();
    let (worn, listed) = (worn(after), listed(after));
    let only_listed = listed.iter().filter(|item| !worn.contains(item) && !had_listed.contains(item));
    let wanted = worn.iter().chain(only_listed).filter(|item| !item.is_nil() && !had_worn.contains(item));
    wanted.copied().take(MAX_WANTED).collect()
}

impl Inventory {
    /// Records the home grid's answer about `item`.
    pub fn insert(&mut self, item: Uuid, answer: Item) {
        self.items.insert(item, answer);
    }

    /// Records that another grid added or changed `item`, which then vouches for nothing.
    pub fn written_from_outside(&mut self, item: Uuid) {
        self.written_from_outside.insert(item);
    }

    pub(super) fn standing(&self, item: Uuid, agent: Uuid) -> Standing<'_> {
        if item.is_nil() {
            return Standing::Refuted("it comes from no inventory item");
        }
        if self.written_from_outside.contains(&item) {
            return Standing::Refuted("its inventory item was written by another grid");
        }
        match self.items.get(&item) {
            None | Some(Item::Unchecked) => Standing::Unknown,
            Some(Item::Absent) => Standing::Refuted("it is not in the home inventory"),
            Some(Item::Present { owner, .. }) if *owner != agent => {
                Standing::Refuted("its inventory item is someone else's")
            }
            Some(Item::Present { object, .. }) => Standing::Owned { object: object.as_deref() },
        }
    }
}

impl<'a> Standing<'a> {
    /// The object that the resident's own item holds, if that can be read.
    pub(super) fn asset(self) -> Option<Object<'a>> {
        let Self::Owned { object } = self else { return None };
        Object::parse_asset(object?).ok()
    }
}

/// `asset`, to be worn in the place of `held`. `None` if someone else saved it: its permissions are
/// then the previous owner's, which only rezzing it narrows.
pub(super) fn as_worn(asset: &Object, held: &Readable, agent: Uuid) -> Option<Attachment> {
    if asset.prims().any(|prim| prim.fields.id("OwnerID") != agent) {
        return None;
    }
    let object = asset.worn_like(&held.object, fresh_ids(asset, held.item))?;
    Some(held.entry.revised(Some(object), &[], false))
}

/// New ids for every prim and content. Another grid could have chosen those of a prim or script at
/// home, and an asset has those of the object that it was copied from. Nobody can choose their hashes.
pub(super) fn fresh_ids<'a>(object: &Object<'a>, item: Uuid) -> Edits<'a> {
    let fresh = |id: Uuid| {
        let hash = digest(&SHA256, [item.into_bytes(), id.into_bytes()].as_flattened());
        uuid::Builder::from_random_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default()).into_uuid()
    };
    let mut edits = Edits::default();
    for prim in object.prims() {
        edits.renumber(prim, fresh(prim.id));
        for content in &prim.contents {
            edits.set(content.fields.get("ItemID"), fresh(content.id));
        }
    }
    edits
}

fn worn(avatar: &AvatarData) -> BTreeSet<Uuid> {
    avatar.attachments().iter().filter_map(|attachment| attachment.item().ok()).collect()
}

fn listed(avatar: &AvatarData) -> BTreeSet<Uuid> {
    avatar.appearance().unwrap_or_default().listed.iter().map(|listed| listed.item).collect()
}

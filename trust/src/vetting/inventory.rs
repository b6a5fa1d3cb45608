//! What the home grid says about the items that attachments claim to come from.

use std::collections::{BTreeSet, HashMap};

use gridward_wire::avatar::{self, Attachment, AvatarData, Content, Edits, Object, Prim};
use uuid::Uuid;

use super::{objects::can_run, screening::Readable};

/// A simulator wears 38 attachments and lists the same 38. Each look-up holds the teleport up.
pub(super) const MAX_WANTED: usize = 100;

/// The assets of an object's scripts, and of the objects in it, which can hold scripts too.
pub type Scripts = BTreeSet<Uuid>;

/// The gateway's answers about [`wanted_items`]. An item left out could not be checked.
#[derive(Debug, Clone, Default)]
pub struct Inventory {
    items: HashMap<Uuid, Item>,
    written_from_outside: HashMap<Uuid, Scripts>,
}

/// What the home inventory says about one item.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    /// There is certainly no such item.
    Absent,
    /// It is not in the part of the inventory that other grids can see, and no more was shown.
    Hidden,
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
    /// The resident's, but another grid may have put scripts into it that they have not chosen.
    FromAbroad {
        object: Option<&'a str>,
    },
    Hidden,
    Unchecked,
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
    pub fn insert(&mut self, item: Uuid, mut answer: Item) {
        if let Item::Present { object: Some(xml), .. } = &mut answer {
            avatar::repair_asset(xml);
        }
        self.items.insert(item, answer);
    }

    /// Records that another grid wrote what `item` holds. It then vouches only for `chosen`.
    pub fn written_from_outside(&mut self, item: Uuid, chosen: Scripts) {
        self.written_from_outside.insert(item, chosen);
    }

    /// The scripts in `item`, unless it cannot be read or has any that `owner` has not chosen.
    pub fn chosen_scripts(&self, item: Uuid, owner: Uuid) -> Option<Scripts> {
        self.standing(item, owner).asset().as_ref().map(scripts)
    }

    /// Whether another grid wrote `item`, and it may hold scripts that `owner` has not chosen.
    pub fn is_from_abroad(&self, item: Uuid, owner: Uuid) -> bool {
        matches!(self.standing(item, owner), Standing::FromAbroad { .. })
    }

    /// Whether the asset of `item` could be fetched.
    pub fn has_object(&self, item: Uuid) -> bool {
        matches!(self.items.get(&item), Some(Item::Present { object: Some(_), .. }))
    }

    pub(super) fn is_written_from_outside(&self, item: Uuid) -> bool {
        self.written_from_outside.contains_key(&item)
    }

    pub(super) fn standing(&self, item: Uuid, agent: Uuid) -> Standing<'_> {
        match self.items.get(&item) {
            _ if item.is_nil() => Standing::Refuted("it comes from no inventory item"),
            None | Some(Item::Unchecked) => Standing::Unchecked,
            Some(Item::Hidden) => Standing::Hidden,
            Some(Item::Absent) => Standing::Refuted("it is not in the home inventory"),
            Some(Item::Present { owner, .. }) if *owner != agent => {
                Standing::Refuted("its inventory item is someone else's")
            }
            Some(Item::Present { object, .. }) => {
                let owned = Standing::Owned { object: object.as_deref() };
                let holds_only = |chosen| {
                    owned.asset().is_some_and(|asset| {
                        asset.is_harmless_for(agent) && scripts(&asset).is_subset(chosen)
                    })
                };
                match self.written_from_outside.get(&item).is_none_or(holds_only) {
                    true => owned,
                    false => Standing::FromAbroad { object: object.as_deref() },
                }
            }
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

pub(super) fn scripts(object: &Object) -> Scripts {
    object.contents().filter(|content| can_run(content)).map(Content::asset).collect()
}

/// `asset`, to be worn in the place of `held`. `None` if someone else saved it: its permissions are
/// then the previous owner's, which only rezzing it narrows.
pub(super) fn as_worn(asset: &Object, held: &Readable, agent: Uuid) -> Option<Attachment> {
    if asset.prims().any(|prim| prim.fields.id("OwnerID") != agent) {
        return None;
    }
    let object = asset.worn_like(&held.object, fresh_ids(asset, held.item))?;
    let saved = asset.saved_states().into_iter().filter(|state| state.is_harmless_for(agent));
    let states = Vec::from_iter(saved.map(|state| state.pared(fresh_id(held.item, state.script))));
    Some(held.entry.revised(Some(object), &states, false))
}

/// New ids for every prim and content. Another grid could have chosen those of a prim or script at
/// home, and an asset has those of the object that it was copied from.
pub(super) fn fresh_ids<'a>(object: &Object<'a>, item: Uuid) -> Edits<'a> {
    let mut edits = Edits::default();
    for prim @ Prim { contents, .. } in object.prims() {
        edits.renumber(prim, fresh_id(item, prim.id));
        for content in contents {
            edits.set(content.fields.get("ItemID"), fresh_id(item, content.id));
        }
    }
    edits
}

pub(super) fn fresh_id(item: Uuid, id: Uuid) -> Uuid {
    crate::derived_id([item.into_bytes(), id.into_bytes()].as_flattened())
}

fn worn(avatar: &AvatarData) -> BTreeSet<Uuid> {
    avatar.attachments().iter().filter_map(|attachment| attachment.item().ok()).collect()
}

fn listed(avatar: &AvatarData) -> BTreeSet<Uuid> {
    avatar.appearance().unwrap_or_default().listed.iter().map(|listed| listed.item).collect()
}

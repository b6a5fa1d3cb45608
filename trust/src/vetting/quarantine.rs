//! What was held back, and the way to get it into a simulator again.

use gridward_wire::{Malformed, avatar::Attachment};
use uuid::Uuid;

use super::Finding;

/// The middle of a default region, above its default ground.
const LOADED_AT: [f32; 3] = [128.0, 128.0, 30.0];

/// An attachment that was not forwarded.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Held {
    /// The inventory item that it claimed; nil if none could be read.
    pub item: Uuid,
    /// Its name, printable.
    pub name: String,
    /// The first finding against it.
    pub reason: String,
    /// Its whole `attach_objects` entry, as JSON.
    pub object: Vec<u8>,
}

/// A held object in a form that OpenSimulator loads.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Export {
    /// A file for the region console's `load xml2`, which rezzes the object without starting it.
    pub xml2: String,
    /// The assets that it names, which the file does not contain.
    pub assets: Vec<Uuid>,
}

/// Converts a [`Held::object`], leaving out its script state and keyframes. An object that can
/// be read two ways is refused, since what would load is not what anyone inspected.
pub fn export(held: &[u8]) -> Result<Export, Malformed> {
    let entry = Attachment::parse(held)?;
    let object = entry.object()?;
    Ok(Export { xml2: object.to_scene(LOADED_AT), assets: object.assets().into_iter().collect() })
}

/// A held object as an inventory takes it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Released {
    /// The asset's XML.
    pub asset: String,
    /// Who made it.
    pub creator: Uuid,
    /// What its owner may do with every part of it.
    pub rights: i64,
    /// What the next owner may do.
    pub next_rights: i64,
}

/// Converts a [`Held::object`] for its owner's inventory, without its script state and keyframes.
pub fn release(held: &[u8]) -> Result<Released, Malformed> {
    /// All that an object gets whose masks cannot be read.
    const MOVE: i64 = 0x8_0000;
    let entry = Attachment::parse(held)?;
    let object = entry.object().ok();
    let common = |of_prim, of_content| {
        let masks = object.iter().flat_map(|object| {
            let prims = object.prims().map(move |prim| prim.fields.number(of_prim));
            // An object can be modified although its scripts cannot.
            prims.chain(object.contents().map(move |content| content.fields.number(of_content) | 0x4000))
        });
        masks.reduce(|all, mask| all & mask).unwrap_or(0) & i64::from(i32::MAX) | MOVE
    };
    let rights = common("OwnerMask", "CurrentPermissions");
    Ok(Released {
        asset: entry.to_asset()?,
        creator: object.as_ref().map(|object| object.root().fields.id("CreatorID")).unwrap_or_default(),
        rights,
        next_rights: rights & common("NextOwnerMask", "NextPermissions"),
    })
}

impl Held {
    pub(super) fn new(entry: &Attachment, name: String, reason: &Finding) -> Self {
        let item = entry.item().unwrap_or_default();
        Self { item, name, reason: reason.text.clone(), object: entry.as_it_came() }
    }
}

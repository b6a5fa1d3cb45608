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

impl Held {
    pub(super) fn new(entry: &Attachment, name: String, reason: &Finding) -> Self {
        let item = entry.item().unwrap_or_default();
        Self { item, name, reason: reason.text.clone(), object: entry.as_it_came() }
    }
}

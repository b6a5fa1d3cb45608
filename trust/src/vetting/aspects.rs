//! What a change in each field of an object means.

use gridward_wire::avatar::{Difference, Field};
use uuid::Uuid;

/// The meaning of one field's change. The text names it, as in "the colour of 'Hat' changed".
#[derive(Clone, Copy)]
pub(super) enum Aspect {
    /// Simulators change it on their own.
    Noise,
    Name,
    /// People and scripts change it.
    Ordinary(&'static str),
    Owner,
    Creator(&'static str),
    /// A creator's name and grid, which `HGAssetService.cs` adds to whatever leaves as an asset.
    CreatorAdded,
    /// A mask that a change of owner can only narrow.
    Rights,
    /// A mask that the inventory item can override.
    Sharing,
    /// Lets others put things into the prim.
    Opening(&'static str),
    /// An item that names another prim than the one that holds it.
    Parent,
}

pub(super) fn of_prim(change: &Difference, is_root: bool) -> Aspect {
    let what = match change.name {
        "LocalId"
        | "ParentID"
        | "RegionHandle"
        | "FolderID"
        | "UUID"
        | "InventorySerial"
        | "Flags"
        | "LinkNum"
        | "LastOwnerID"
        | "RezzerID"
        | "GroupPosition"
        | "Velocity"
        | "Acceleration"
        | "SitTargetPositionLL"
        | "SitTargetOrientationLL" => return Aspect::Noise,
        "AttachedPos" if !is_root => return Aspect::Noise,
        "OwnerID" => return Aspect::Owner,
        "CreatorID" | "CreatorData" => return creator(change),
        "CreationDate" => return Aspect::Creator("creation date"),
        "BaseMask" | "OwnerMask" => return Aspect::Rights,
        "GroupMask" | "EveryoneMask" | "NextOwnerMask" => return Aspect::Sharing,
        "ScriptAccessPin" if change.after.and_then(Field::number).is_some_and(|pin| pin != 0) => {
            return Aspect::Opening("script access PIN");
        }
        "AllowedDrop" if change.after.is_some_and(Field::is_set) => {
            return Aspect::Opening("permission to drop things in");
        }
        // These are written only when they hold something.
        "MediaUrl" => return Aspect::Ordinary("media"),
        "LinksetData" => return Aspect::Ordinary("stored data"),
        "DynAttrs" => return Aspect::Ordinary("stored attributes"),
        "SOPAnims" => return Aspect::Ordinary("animations"),
        _ if is_between_versions(change) => return Aspect::Noise,
        "Name" => return Aspect::Name,
        "Description" => "description",
        "Text" | "Color" => "floating text",
        "Scale" => "size",
        "OffsetPosition" | "AttachedPos" => "position",
        "RotationOffset" | "AngularVelocity" => "rotation",
        "GroupID" => "group",
        "TextureAnimation" => "texture animation",
        "ParticleSystem" => "particles",
        "SalePrice" | "ObjectSaleType" => "price",
        name if name.contains("Sound") => "sound",
        _ => "settings",
    };
    Aspect::Ordinary(what)
}

pub(super) fn of_shape(change: &Difference, is_root: bool) -> Aspect {
    Aspect::Ordinary(match change.name {
        "Media" => "media",
        "MatOvrd" => "materials",
        _ if is_between_versions(change) => return Aspect::Noise,
        "State" if is_root => "attachment point",
        "State" | "LastAttachPoint" => return Aspect::Noise,
        "TextureEntry" => "colour or texture",
        "SculptTexture" | "SculptType" | "SculptEntry" => "mesh",
        name if name.starts_with("Light") => "light",
        _ => "form",
    })
}

/// The asset, the type and a script's permissions are judged by the caller.
pub(super) fn of_content(change: &Difference, prim: Uuid) -> Aspect {
    match change.name {
        "OwnerID" => Aspect::Owner,
        "CreatorID" | "CreatorData" => creator(change),
        name if name.ends_with("Permissions") && mask(change.before) == mask(change.after) => Aspect::Noise,
        "BasePermissions" | "CurrentPermissions" => Aspect::Rights,
        "GroupPermissions" | "EveryonePermissions" | "NextPermissions" => Aspect::Sharing,
        _ if is_between_versions(change) => Aspect::Noise,
        "ParentID" | "ParentPartID" if change.after.and_then(Field::id) != Some(prim) => Aspect::Parent,
        "Name" => Aspect::Name,
        "Description" => Aspect::Ordinary("description"),
        _ => Aspect::Noise,
    }
}

/// Whether a [`Aspect::Rights`] mask gained no right.
pub(super) fn is_narrowed(change: &Difference) -> bool {
    /// Transfer, modify, copy and export. Rezzing sets and clears other bits freely.
    const RIGHTS: i32 = 0x1_e000;
    mask(change.after) & !mask(change.before) & RIGHTS == 0
}

/// A mask as a simulator reads it. It writes masks unsigned but reads them signed, and one that
/// is missing or too large grants everything (`TaskInventoryItem.cs`).
fn mask(field: Option<Field>) -> i32 {
    field.and_then(Field::number).and_then(|mask| mask.try_into().ok()).unwrap_or(i32::MAX)
}

fn creator(change: &Difference) -> Aspect {
    let is_blank = |field: Option<Field>| field.is_none_or(|field| field.text().is_empty());
    match (change.name, is_blank(change.before), is_blank(change.after)) {
        ("CreatorData", true, true) => Aspect::Noise,
        ("CreatorData", true, false) => Aspect::CreatorAdded,
        _ => Aspect::Creator("creator"),
    }
}

fn is_between_versions(change: &Difference) -> bool {
    change.before.is_none() || change.after.is_none()
}

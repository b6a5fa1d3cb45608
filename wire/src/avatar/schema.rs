//! The elements that `SceneObjectSerializer.cs` reads, in the order in which it writes them.

use Form::{Bytes, Colour, Flag, Id, Int, Long, Media, Physics, Real, Rotation, Section, Text, Tree, Vector};

/// At most 128 elements: a record notes those it has seen in a `u128`.
pub(super) type Schema = &'static [(&'static str, Form)];

/// What an element holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Text,
    Flag,
    Int,
    Long,
    Real,
    /// Base64.
    Bytes,
    /// A UUID: bare, or inside `<UUID>` or `<Guid>`.
    Id,
    Vector,
    Rotation,
    Colour,
    /// Elements that the simulator takes in whole.
    Tree,
    /// Elements with a reader of their own, which can lose its place (`SOPVehicle.cs`).
    Physics,
    /// An escaped XML document. A bad one makes the simulator skip the element after it.
    Media,
    /// Further records.
    Section,
}

/// Found by name anywhere in the document, or taken for a neighbour's child.
pub(super) const RESERVED: [&str; 6] =
    ["SceneObjectPart", "KeyframeMotion", "lnkstdt", "StartStr", "SavedScriptState", "TaskInventoryItem"];

#[rustfmt::skip]
pub(super) static PRIM: Schema = &[
    ("AllowedDrop", Flag), ("CreatorID", Id), ("CreatorData", Text), ("FolderID", Id),
    ("InventorySerial", Int), ("TaskInventory", Section), ("UUID", Id), ("LocalId", Long), ("Name", Text),
    ("Material", Int), ("PassTouches", Flag), ("PassCollisions", Flag), ("RegionHandle", Long),
    ("ScriptAccessPin", Int), ("GroupPosition", Vector), ("OffsetPosition", Vector),
    ("RotationOffset", Rotation), ("Velocity", Vector), ("AngularVelocity", Vector),
    ("Acceleration", Vector), ("Description", Text), ("Color", Colour), ("Text", Text), ("SitName", Text),
    ("TouchName", Text), ("LinkNum", Int), ("ClickAction", Int), ("Shape", Section), ("Scale", Vector),
    ("SitTargetOrientation", Rotation), ("SitTargetPosition", Vector), ("SitTargetPositionLL", Vector),
    ("SitTargetOrientationLL", Rotation), ("StandTarget", Vector), ("ParentID", Long),
    ("CreationDate", Int), ("Category", Int), ("SalePrice", Int), ("ObjectSaleType", Int),
    ("OwnershipCost", Int), ("GroupID", Id), ("OwnerID", Id), ("LastOwnerID", Id), ("RezzerID", Id),
    ("BaseMask", Int), ("OwnerMask", Int), ("GroupMask", Int), ("EveryoneMask", Int),
    ("NextOwnerMask", Int), ("Flags", Text), ("CollisionSound", Id), ("CollisionSoundVolume", Real),
    ("MediaUrl", Text), ("AttachedPos", Vector), ("DynAttrs", Tree), ("TextureAnimation", Bytes),
    ("ParticleSystem", Bytes), ("PayPrice0", Int), ("PayPrice1", Int), ("PayPrice2", Int),
    ("PayPrice3", Int), ("PayPrice4", Int), ("Buoyancy", Real), ("Force", Vector), ("Torque", Vector),
    ("VolumeDetectActive", Flag), ("Vehicle", Physics), ("PhysicsInertia", Physics),
    ("RotationAxisLocks", Int), ("PhysicsShapeType", Int), ("Density", Real), ("Friction", Real),
    ("Bounce", Real), ("GravityModifier", Real), ("CameraEyeOffset", Vector), ("CameraAtOffset", Vector),
    ("SoundID", Id), ("SoundGain", Real), ("SoundFlags", Int), ("SoundRadius", Real),
    ("SoundQueueing", Flag), ("SOPAnims", Bytes), ("SitActRange", Real),
    // Tranquillity keeps in the root prim what OpenSimulator keeps in `lnkstdt`.
    ("LinksetData", Text),
];

#[rustfmt::skip]
pub(super) static SHAPE: Schema = &[
    ("ProfileCurve", Int), ("TextureEntry", Bytes), ("ExtraParams", Bytes), ("PathBegin", Int),
    ("PathCurve", Int), ("PathEnd", Int), ("PathRadiusOffset", Int), ("PathRevolutions", Int),
    ("PathScaleX", Int), ("PathScaleY", Int), ("PathShearX", Int), ("PathShearY", Int), ("PathSkew", Int),
    ("PathTaperX", Int), ("PathTaperY", Int), ("PathTwist", Int), ("PathTwistBegin", Int), ("PCode", Int),
    ("ProfileBegin", Int), ("ProfileEnd", Int), ("ProfileHollow", Int), ("Scale", Vector), ("State", Int),
    ("LastAttachPoint", Int), ("ProfileShape", Text), ("HollowShape", Text), ("SculptTexture", Id),
    ("SculptType", Int), ("FlexiSoftness", Int), ("FlexiTension", Real), ("FlexiDrag", Real),
    ("FlexiGravity", Real), ("FlexiWind", Real), ("FlexiForceX", Real), ("FlexiForceY", Real),
    ("FlexiForceZ", Real), ("LightColorR", Real), ("LightColorG", Real), ("LightColorB", Real),
    ("LightColorA", Real), ("LightRadius", Real), ("LightCutoff", Real), ("LightFalloff", Real),
    ("LightIntensity", Real), ("FlexiEntry", Flag), ("LightEntry", Flag), ("SculptEntry", Flag),
    ("Media", Media), ("MatOvrd", Bytes),
];

#[rustfmt::skip]
pub(super) static CONTENT: Schema = &[
    ("AssetID", Id), ("BasePermissions", Long), ("CreationDate", Long), ("CreatorID", Id),
    ("CreatorData", Text), ("Description", Text), ("EveryonePermissions", Long), ("Flags", Long),
    ("GroupID", Id), ("GroupPermissions", Long), ("InvType", Int), ("ItemID", Id), ("OldItemID", Id),
    ("LastOwnerID", Id), ("Name", Text), ("NextPermissions", Long), ("OwnerID", Id),
    ("CurrentPermissions", Long), ("ParentID", Id), ("ParentPartID", Id), ("PermsGranter", Id),
    ("PermsMask", Int), ("Type", Int), ("OwnerChanged", Flag),
];

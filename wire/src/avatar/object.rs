//! A linked object, as `SceneObjectSerializer.cs` writes it for a teleport or for an asset.

use std::{borrow::Cow, collections::BTreeSet, fmt::Display};

use uuid::Uuid;

use super::{
    Field, Record,
    markup::{Reader, Tag},
    record::{Checked, unreserved, value},
    schema::{CONTENT, Form, PRIM, SHAPE},
};
use crate::Malformed;

const MAX_REPAIR_PASSES: usize = 8;

/// An object that a simulator would read as we do.
#[derive(Debug)]
pub struct Object<'a> {
    xml: &'a str,
    root: Prim<'a>,
    children: Vec<Prim<'a>>,
    /// The whole element, and the text inside it.
    keyframes: Option<(&'a str, &'a str)>,
    /// An asset's `GroupScriptStates` element.
    saved_states: Option<&'a str>,
    linkset_data: Option<&'a str>,
    start_string: Option<&'a str>,
}

/// One part of an object.
#[derive(Debug)]
#[non_exhaustive]
pub struct Prim<'a> {
    /// Its id, which is new each time the object is rezzed.
    pub id: Uuid,
    /// Its own fields.
    pub fields: Record<'a>,
    /// The fields of its `Shape`.
    pub shape: Record<'a>,
    /// Its scripts, notecards and so on.
    pub contents: Vec<Content<'a>>,
}

/// An item inside a prim.
#[derive(Debug)]
#[non_exhaustive]
pub struct Content<'a> {
    /// Its id, which is new each time the object is rezzed.
    pub id: Uuid,
    /// Its fields.
    pub fields: Record<'a>,
}

/// New values for some fields of one [`Object`]. Everything else keeps its bytes.
#[derive(Debug, Default)]
pub struct Edits<'a>(Vec<(&'a str, String)>);

impl<'a> Object<'a> {
    /// Reads an object asset. Unlike a worn object, it may hold saved script state.
    pub fn parse_asset(xml: &'a str) -> Result<Self, Malformed> {
        Self::read(xml.trim_start_matches('\u{feff}').trim_end_matches('\0'), true)
    }

    pub(super) fn parse(xml: &'a str) -> Result<Self, Malformed> {
        Self::read(xml, false)
    }

    /// The prim that the others are linked to.
    pub fn root(&self) -> &Prim<'a> {
        &self.root
    }

    /// Every prim, the root first.
    pub fn prims(&self) -> impl Iterator<Item = &Prim<'a>> {
        std::iter::once(&self.root).chain(&self.children)
    }

    /// The contents of every prim.
    pub fn contents(&self) -> impl Iterator<Item = &Content<'a>> {
        self.prims().flat_map(|prim| &prim.contents)
    }

    /// The scripts in every prim.
    pub fn scripts(&self) -> impl Iterator<Item = &Content<'a>> {
        self.contents().filter(|content| content.is_script())
    }

    /// The root's name.
    pub fn name(&self) -> Cow<'a, str> {
        self.root.fields.text("Name")
    }

    /// Where it is worn. `None` if a simulator would leave it standing in the region instead
    /// (`Scene.AddSceneObject`).
    pub fn attachment_point(&self) -> Option<u8> {
        const PRIMITIVE: i64 = 9;
        const LAST_POINT: u8 = 55;
        let point = u8::try_from(self.root.shape.number("State")).ok()?;
        (self.root.shape.number("PCode") == PRIMITIVE && (1..=LAST_POINT).contains(&point)).then_some(point)
    }

    /// Keyframed motion, in base64. A simulator hands this to .NET's `BinaryFormatter`, which
    /// builds whatever objects the data names (`KeyframeMotion.cs`).
    pub fn keyframes(&self) -> Option<&'a str> {
        self.keyframes.map(|(_, text)| text)
    }

    /// What scripts have stored in the object, in base64.
    pub fn linkset_data(&self) -> Option<&'a str> {
        self.linkset_data
    }

    /// The text that the object was rezzed with, still escaped.
    pub fn start_string(&self) -> Option<&'a str> {
        self.start_string
    }

    /// The state that an asset's scripts were saved with. It is empty if that cannot be read.
    pub fn saved_states(&self) -> Vec<super::ScriptState<'a>> {
        self.saved_states.and_then(|xml| super::state::read_saved(xml).ok()).unwrap_or_default()
    }

    /// Whether rezzing this asset has a simulator unpack nothing but plain values, and grant its
    /// scripts nothing but `wearer`'s own permissions, without debit.
    pub fn is_harmless_for(&self, wearer: Uuid) -> bool {
        let states = self.saved_states.map_or(Ok(Vec::new()), super::state::read_saved);
        self.keyframes.is_none()
            && states.is_ok_and(|states| states.iter().all(|state| state.is_harmless_for(wearer)))
    }

    /// The assets named directly: contents, meshes, sculpt maps, face textures and sounds.
    pub fn assets(&self) -> BTreeSet<Uuid> {
        let mut assets: BTreeSet<_> = self.contents().map(Content::asset).collect();
        for Prim { fields, shape, .. } in self.prims() {
            assets.extend([shape.id("SculptTexture"), fields.id("SoundID"), fields.id("CollisionSound")]);
            assets.extend(textures(&shape.get("TextureEntry").and_then(Field::bytes).unwrap_or_default()));
        }
        assets.remove(&Uuid::nil());
        assets
    }

    /// The XML with `edits` made; `None` if there are none.
    pub fn edited(&self, Edits(mut edits): Edits<'a>) -> Option<String> {
        edits.first()?;
        edits.sort_by_key(|(old, _)| old.as_ptr());
        let (mut xml, mut done) = (String::with_capacity(self.xml.len()), 0);
        for (old, new) in edits {
            let start = old.as_ptr().addr().wrapping_sub(self.xml.as_ptr().addr());
            if let Some(unchanged) = self.xml.get(done..start) {
                xml.extend([unchanged, &new]);
                done = start + old.len();
            }
        }
        Some(xml + self.xml.get(done..)?)
    }

    /// A file for the simulator's `load xml2` command: the object standing at `position`, no
    /// longer worn, and without its keyframes.
    pub fn to_scene(&self, [x, y, z]: [f32; 3]) -> String {
        let mut edits = Edits::default();
        for prim in self.prims() {
            edits.set(prim.shape.get("State"), 0);
            edits.set(prim.fields.get("GroupPosition"), format_args!("<X>{x}</X><Y>{y}</Y><Z>{z}</Z>"));
        }
        edits.0.extend(self.keyframes.map(|(element, _)| (element, String::new())));
        let xml = self.edited(edits).unwrap_or_else(|| self.xml.to_owned());
        // The loader takes the document's first node for the scene, so there is no declaration.
        let group = xml.find("<SceneObjectGroup").and_then(|at| xml.get(at..)).unwrap_or(&xml);
        format!("<scene>{group}</scene>\n")
    }

    /// An asset as a simulator would hand it over, worn where `place` is, with `edits` made. It has
    /// no saved script state and no keyframes.
    pub fn worn_like(&self, place: &Object, mut edits: Edits<'a>) -> Option<String> {
        let (root, there) = (&self.root, &place.root);
        edits.set(Some(root.shape.get("State")?), place.attachment_point()?);
        edits.set(root.fields.get("GroupPosition"), there.fields.get("GroupPosition")?.raw);
        let unwanted = self.keyframes.map(|(element, _)| element).into_iter().chain(self.saved_states);
        edits.0.extend(unwanted.map(|element| (element, String::new())));
        Some(self.edited(edits).unwrap_or_else(|| self.xml.to_owned()))
    }

    fn read(xml: &'a str, is_asset: bool) -> Result<Self, Malformed> {
        let (mut reader, group) = Reader::document(xml)?;
        if group.name != "SceneObjectGroup" {
            return Err(group.misplaced());
        }
        let first = reader.child(&group)?.ok_or_else(|| Malformed::new("the object has no prims"))?;
        let checked = &mut Default::default();
        let root = Prim::read_wrapped(&mut reader, &first, "RootPart", checked)?;
        let (mut children, mut keyframes, mut linkset_data, mut start_string) = (None, None, None, None);
        let mut saved_states = None;
        loop {
            let start = reader;
            let Some(tag) = reader.child(&group)? else { break };
            match tag.name {
                "OtherParts" if children.is_none() => {
                    let children = children.insert(Vec::new());
                    while let Some(tag) = reader.child(&tag)? {
                        children.push(Prim::read_wrapped(&mut reader, &tag, "Part", checked)?);
                    }
                }
                "KeyframeMotion" if keyframes.is_none() => {
                    let text = value(&mut reader, &tag, Form::Bytes)?;
                    keyframes = Some((reader.since(start), text));
                }
                "lnkstdt" if linkset_data.is_none() => linkset_data = Some(reader.leaf(&tag)?),
                "StartStr" if start_string.is_none() => start_string = Some(reader.leaf(&tag)?),
                "GroupScriptStates" if is_asset && saved_states.is_none() => {
                    // A simulator finds a prim or keyframes even in here.
                    reader.skip(&tag, |inner| {
                        if inner.name == "SavedScriptState" { Ok(()) } else { unreserved(inner) }
                    })?;
                    saved_states = Some(reader.since(start));
                }
                _ => _ = unreserved(&tag).and_then(|()| reader.skip(&tag, unreserved))?,
            }
        }
        reader.finish()?;
        let children = children.unwrap_or_default();
        let object = Self { xml, root, children, keyframes, saved_states, linkset_data, start_string };
        distinct(object.prims().map(|prim| prim.id), "prims")?;
        Ok(object)
    }
}

impl<'a> Prim<'a> {
    /// An asset wraps each prim in one more element.
    fn read_wrapped(
        reader: &mut Reader<'a>,
        tag: &Tag<'a>,
        wrapper: &str,
        checked: &mut [Checked<'a>; 3],
    ) -> Result<Self, Malformed> {
        if tag.name != wrapper {
            return Self::read(reader, tag, checked);
        }
        let inner = reader.child(tag)?.ok_or_else(|| tag.misplaced())?;
        let prim = Self::read(reader, &inner, checked)?;
        reader.child(tag)?.map_or(Ok(prim), |extra| Err(extra.misplaced()))
    }

    fn read(
        reader: &mut Reader<'a>,
        tag: &Tag<'a>,
        [of_prim, of_shape, of_item]: &mut [Checked<'a>; 3],
    ) -> Result<Self, Malformed> {
        if tag.name != "SceneObjectPart" {
            return Err(tag.misplaced());
        }
        let (mut shape, mut contents) = (None, Vec::new());
        let fields = Record::read(reader, tag, PRIM, of_prim, |reader, section| {
            if section.name == "Shape" {
                shape = Some(Record::read(reader, section, SHAPE, of_shape, |_, _| Ok(()))?);
                return Ok(());
            }
            while let Some(tag) = reader.child(section)? {
                contents.push(Content::read(reader, &tag, of_item)?);
            }
            Ok(())
        })?;
        distinct(contents.iter().map(|content| content.id), "items in one prim")?;
        let shape = shape.ok_or_else(|| Malformed::new("a prim has no shape"))?;
        Ok(Self { id: required_id(&fields, "UUID")?, fields, shape, contents })
    }
}

impl<'a> Content<'a> {
    /// The asset that holds its text, picture and so on.
    pub fn asset(&self) -> Uuid {
        self.fields.id("AssetID")
    }

    /// Its name.
    pub fn name(&self) -> Cow<'a, str> {
        self.fields.text("Name")
    }

    /// Whether it could run. Some simulator code goes by one type field and some by the other.
    pub fn is_script(&self) -> bool {
        matches!(self.fields.number("Type"), 10 | 11) || self.fields.number("InvType") == 10
    }

    /// Whether it is an object, which can hold scripts of its own.
    pub fn is_object(&self) -> bool {
        self.fields.number("Type") == 6 || matches!(self.fields.number("InvType"), 6 | 17)
    }

    fn read(reader: &mut Reader<'a>, tag: &Tag<'a>, checked: &mut Checked<'a>) -> Result<Self, Malformed> {
        if tag.name != "TaskInventoryItem" {
            return Err(tag.misplaced());
        }
        let fields = Record::read(reader, tag, CONTENT, checked, |_, _| Ok(()))?;
        Ok(Self { id: required_id(&fields, "ItemID")?, fields })
    }
}

impl<'a> Edits<'a> {
    /// Gives `prim` this id. Its contents are made to name it too, whatever they named before,
    /// because a simulator finds an item's prim that way.
    pub fn renumber(&mut self, prim: &Prim<'a>, id: Uuid) {
        let own =
            ["UUID", "FolderID"].into_iter().filter(|_| prim.id != id).map(|name| prim.fields.get(name));
        let parents =
            prim.contents.iter().flat_map(|it| ["ParentID", "ParentPartID"].map(|name| it.fields.get(name)));
        for field in own.chain(parents).flatten().filter(|field| field.id() != Some(id)) {
            self.set(Some(field), id);
        }
    }

    /// Gives a field, if it is there and not empty, a value that needs no escaping.
    pub fn set(&mut self, field: Option<Field<'a>>, value: impl Display) {
        let Some(Field { raw, .. }) = field.filter(|field| !field.raw.is_empty()) else { return };
        let value = value.to_string();
        if raw != value {
            self.0.push((raw, value));
        }
    }
}

/// Takes two faults of old versions out of an object asset, as a simulator reads past them.
pub fn repair_asset(xml: &mut String) {
    for (fault, mended) in [("xmlns:xmlns:", "xmlns:"), ("<Color />", "")] {
        // Each trip between such versions added one more prefix, and each pass halves them.
        for _ in 0..MAX_REPAIR_PASSES {
            if !xml.contains(fault) {
                break;
            }
            *xml = xml.replace(fault, mended);
        }
    }
}

fn required_id(fields: &Record, name: &str) -> Result<Uuid, Malformed> {
    fields.get(name).and_then(Field::id).ok_or_else(|| Malformed::new(format_args!("<{name}> is missing")))
}

pub(super) fn distinct(ids: impl Iterator<Item = Uuid>, what: &str) -> Result<(), Malformed> {
    let mut seen = BTreeSet::new();
    match ids.into_iter().find(|&id| !seen.insert(id)) {
        Some(id) => Err(Malformed::new(format_args!("two {what} have the id {id}"))),
        None => Ok(()),
    }
}

/// A texture entry opens with a default id, then has (face mask, id) pairs up to a zero mask. A
/// mask's bytes have their top bit set while more follow.
fn textures(mut entry: &[u8]) -> Vec<Uuid> {
    let mut ids = Vec::new();
    while let Some((id, rest)) = entry.split_first_chunk() {
        ids.push(Uuid::from_bytes(*id));
        let last = rest.iter().position(|byte| byte & 0x80 == 0).filter(|_| rest.first() != Some(&0));
        entry = last.and_then(|last| rest.get(last + 1..)).unwrap_or_default();
    }
    ids
}

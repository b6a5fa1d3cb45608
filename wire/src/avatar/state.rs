//! The saved state of running scripts (`SceneObjectGroup.Inventory.cs`, `XMRInstCapture.cs`).

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use uuid::Uuid;

use super::{
    markup::{Reader, Tag},
    memory,
    object::distinct,
};
use crate::{Malformed, json::parse_id};

/// The types of LSL's values. An engine builds any type that an event or a plug-in's data names.
const PLAIN_TYPES: [&str; 9] = [
    "list",
    "OpenMetaverse.UUID",
    "System.Boolean",
    "System.Double",
    "System.Int32",
    "System.Int64",
    "System.Single",
    "System.String",
    "System.UInt32",
];
const LSL_TYPES: [&str; 6] = ["LSLFloat", "LSLInteger", "LSLString", "Quaternion", "Vector3", "key"];

/// One script's memory, events and permissions. A simulator files it under `script` without
/// checking that the object holds such a script.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ScriptState<'a> {
    /// The script's item id.
    pub script: Uuid,
    /// The script's asset, if the engine names it.
    pub asset: Option<Uuid>,
    /// What the script may do once it resumes.
    pub grant: Grant,
    xml: &'a str,
    /// Whether only the `ScriptState` element in `xml` is passed on.
    is_pared: bool,
}

/// Permissions that an avatar has given a script.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Grant {
    /// Who gave them.
    pub granter: Uuid,
    /// LSL's `PERMISSION_*` bits.
    pub mask: i64,
}

impl Grant {
    /// Whether the script may take money.
    pub fn debits(self) -> bool {
        self.mask & 0x2 != 0
    }

    /// Whether the script may take the wearer's movement keys.
    pub fn takes_controls(self) -> bool {
        self.mask & 0x4 != 0
    }

    /// Whether the script may replace the wearer's walk and other movements.
    pub fn overrides_animations(self) -> bool {
        self.mask & 0x8000 != 0
    }
}

impl<'a> ScriptState<'a> {
    /// Whether it holds only plain values, and no permission but `wearer`'s own, without debit.
    pub fn is_harmless_for(&self, wearer: Uuid) -> bool {
        let Grant { granter, mask } = self.grant;
        (mask == 0 || granter == wearer && !self.grant.debits())
            && self.body().is_some_and(|(_, xml)| is_plain(xml))
    }

    /// The same state for `script`, without the compiled code that XEngine sends beside it.
    #[must_use]
    pub fn pared(self, script: Uuid) -> Self {
        Self { script, is_pared: true, ..self }
    }

    /// The engine, and the `ScriptState` element.
    fn body(&self) -> Option<(&'a str, &'a str)> {
        let mut reader = Reader::fragment(self.xml.trim_start());
        let state = reader.open().ok()?;
        let engine = state.attribute("Engine").filter(|name| matches!(*name, "YEngine" | "XEngine"))?;
        loop {
            let start = reader;
            let tag = reader.child(&state).ok()??;
            reader.skip(&tag, |_| Ok(())).ok()?;
            if tag.name == "ScriptState" {
                return Some((engine, reader.since(start).trim_start()));
            }
        }
    }

    fn to_xml(self) -> Cow<'a, str> {
        let Some((engine, body)) = self.is_pared.then(|| self.body()).flatten() else {
            return self.xml.into();
        };
        let (script, asset) = (self.script, self.asset.unwrap_or_default());
        format!(r#"<State Engine="{engine}" UUID="{script}" Asset="{asset}">{body}</State>"#).into()
    }
}

fn is_plain(body: &str) -> bool {
    let is_plain_type = |name: &str| match name.strip_prefix("OpenSim.Region.ScriptEngine.Shared.LSL_Types+")
    {
        Some(name) => LSL_TYPES.contains(&name),
        // What a sensor has found has a number for its type.
        None => PLAIN_TYPES.contains(&name) || name.parse::<i32>().is_ok(),
    };
    let check = |tag: &Tag| {
        tag.attribute("type").is_none_or(is_plain_type).then_some(()).ok_or_else(|| tag.misplaced())
    };
    let mut reader = Reader::fragment(body);
    let mut read = || {
        let root = reader.open()?;
        while let Some(tag) = reader.child(&root)? {
            check(&tag)?;
            let inside = reader.skip(&tag, check)?;
            if tag.name == "Snapshot" && !STANDARD.decode(inside).is_ok_and(|bytes| memory::is_plain(&bytes))
            {
                return Err(tag.misplaced());
            }
        }
        Ok(())
    };
    read().is_ok()
}

/// Reads an asset's `GroupScriptStates` element, which wraps each state in one more.
pub(super) fn read_saved(xml: &str) -> Result<Vec<ScriptState<'_>>, Malformed> {
    let (mut reader, mut states) = (Reader::fragment(xml.trim_start()), Vec::new());
    let list = reader.open()?;
    while let Some(saved) = reader.child(&list)? {
        loop {
            let start = reader;
            let Some(tag) = reader.child(&saved)? else { break };
            states.push(state(&mut reader, &tag, start)?);
        }
    }
    distinct(states.iter().map(|state| state.script), "script states")?;
    Ok(states)
}

pub(super) fn read(xml: &str) -> Result<Vec<ScriptState<'_>>, Malformed> {
    let mut states = Vec::new();
    if xml.is_empty() {
        return Ok(states);
    }
    let (mut reader, data) = Reader::document(xml)?;
    named(&data, "ScriptData")?;
    if let Some(list) = reader.child(&data)? {
        named(&list, "ScriptStates")?;
        loop {
            let start = reader;
            let Some(tag) = reader.child(&list)? else { break };
            states.push(state(&mut reader, &tag, start)?);
        }
        if let Some(extra) = reader.child(&data)? {
            return Err(extra.misplaced());
        }
    }
    reader.finish()?;
    distinct(states.iter().map(|state| state.script), "script states")?;
    Ok(states)
}

pub(super) fn write(states: &[ScriptState]) -> String {
    if states.is_empty() {
        return String::new();
    }
    let states: String = states.iter().map(|state| state.to_xml()).collect();
    format!(r#"<?xml version="1.0"?><ScriptData><ScriptStates>{states}</ScriptStates></ScriptData>"#)
}

fn state<'a>(
    reader: &mut Reader<'a>,
    tag: &Tag<'a>,
    start: Reader<'a>,
) -> Result<ScriptState<'a>, Malformed> {
    named(tag, "State")?;
    let (mut grant, mut has_body) = (None, false);
    reader.skip(tag, |inner| match inner.name {
        "ScriptState" if !has_body => {
            has_body = true;
            Ok(())
        }
        "Permissions" if grant.is_none() => {
            let mask = inner.attribute("mask").and_then(|mask| mask.parse::<i32>().ok());
            let mask = mask.ok_or_else(|| Malformed::new("a script's permissions are not a number"))?;
            grant = Some(Grant { granter: id(inner, "granter")?, mask: mask.into() });
            Ok(())
        }
        "ScriptData" | "ScriptStates" | "ScriptState" | "Permissions" => Err(inner.misplaced()),
        _ => Ok(()),
    })?;
    Ok(ScriptState {
        script: id(tag, "UUID")?,
        asset: tag.attribute("Asset").map(|_| id(tag, "Asset")).transpose()?,
        grant: grant.unwrap_or_default(),
        xml: reader.since(start),
        is_pared: false,
    })
}

fn named(tag: &Tag, name: &str) -> Result<(), Malformed> {
    if tag.name == name { Ok(()) } else { Err(tag.misplaced()) }
}

fn id(tag: &Tag, attribute: &str) -> Result<Uuid, Malformed> {
    (tag.attribute(attribute).and_then(parse_id))
        .ok_or_else(|| Malformed::new(format_args!("{attribute} of <{}> is not a UUID", tag.name)))
}

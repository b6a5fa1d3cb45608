//! The saved state of running scripts (`SceneObjectGroup.Inventory.cs`, `XMRInstCapture.cs`).

use uuid::Uuid;

use super::{
    markup::{Reader, Tag},
    object::distinct,
};
use crate::{Malformed, json::parse_id};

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
    let states: String = states.iter().map(|state| state.xml).collect();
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
    })
}

fn named(tag: &Tag, name: &str) -> Result<(), Malformed> {
    if tag.name == name { Ok(()) } else { Err(tag.misplaced()) }
}

fn id(tag: &Tag, attribute: &str) -> Result<Uuid, Malformed> {
    (tag.attribute(attribute).and_then(parse_id))
        .ok_or_else(|| Malformed::new(format_args!("{attribute} of <{}> is not a UUID", tag.name)))
}

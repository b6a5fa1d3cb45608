//! The checks that need nothing to compare with.

use std::collections::{HashMap, HashSet};

use gridward_wire::{
    Malformed,
    avatar::{Attachment, AvatarData, Object, ScriptState},
};
use uuid::Uuid;

use super::report::{Class, Finding, Findings, short};

/// An attachment that can be read only one way.
pub(super) struct Readable<'a> {
    pub(super) entry: &'a Attachment,
    pub(super) item: Uuid,
    pub(super) name: String,
    pub(super) object: Object<'a>,
    pub(super) states: Vec<ScriptState<'a>>,
}

impl<'a> Readable<'a> {
    pub(super) fn new(entry: &'a Attachment) -> Result<Self, Malformed> {
        let (item, object, states) = (entry.item()?, entry.object()?, entry.states()?);
        Ok(Self { entry, item, name: short(&object.name()), object, states })
    }

    pub(super) fn path(&self) -> String {
        format!("attachments/{}", self.item)
    }

    pub(super) fn finding(&self, class: Class, kind: &str, what: impl std::fmt::Display) -> Finding {
        Finding::new(class, kind, self.path(), format_args!("'{}' {what}", self.name))
    }

    /// Why this must not reach a simulator in any mode. `known` is a copy from the home grid.
    pub(super) fn unfit(&self, agent: Uuid, known: Option<&Object>) -> Option<Finding> {
        let owner = self.object.root().fields.id("OwnerID");
        let keyframes = self.object.keyframes();
        if owner != agent {
            // A simulator drops it, then gives its script state to the next object (`AttachmentsModule.cs`).
            let finding = self.finding(Class::Suspicious, "owner-changed", "belongs to someone else");
            Some(finding.before(agent).after(owner))
        } else if self.object.attachment_point().is_none() {
            let what = "has no attachment point, and would be left standing in the region";
            Some(self.finding(Class::Suspicious, "not-an-attachment", what))
        } else if keyframes.is_some() && keyframes != known.and_then(Object::keyframes) {
            let what = "carries keyframe data, which a simulator unpacks without checking";
            Some(self.finding(Class::Suspicious, "keyframes-added", what))
        } else {
            None
        }
    }

    /// Reports script state that is not for one of this object's scripts, now or when it `left`.
    pub(super) fn check_states(&self, left: Option<&Object>, findings: &mut Findings) {
        if self.states.is_empty() {
            return;
        }
        let scripts = self.object.scripts().chain(left.into_iter().flat_map(Object::scripts));
        let mut assets = HashMap::<_, Vec<_>>::new();
        scripts.for_each(|script| assets.entry(script.id).or_default().push(script.asset()));
        for state in &self.states {
            let (what, named) = match (assets.get(&state.script), state.asset) {
                (None, _) => ("carries state for a script that it does not hold", state.script),
                (Some(own), Some(asset)) if !own.contains(&asset) => {
                    ("carries state that a different script saved", asset)
                }
                _ => continue,
            };
            let mut finding = self.finding(Class::Suspicious, "foreign-state", what).after(named);
            finding.path = format!("{}/state/{}", self.path(), state.script);
            findings.push(finding);
        }
    }
}

/// The items and prims accepted so far. A simulator wears each once.
#[derive(Default)]
pub(super) struct Taken {
    items: HashSet<Uuid>,
    prims: HashSet<Uuid>,
}

impl Taken {
    pub(super) fn clash(&self, worn: &Readable) -> Option<Finding> {
        let what = if !worn.item.is_nil() && self.items.contains(&worn.item) {
            "claims the same inventory item as another attachment"
        } else if worn.object.prims().any(|prim| self.prims.contains(&prim.id)) {
            "uses the id of a prim in another attachment"
        } else {
            return None;
        };
        Some(worn.finding(Class::Suspicious, "identity-claimed", what))
    }

    pub(super) fn has(&self, item: Uuid) -> bool {
        self.items.contains(&item)
    }

    pub(super) fn add(&mut self, worn: &Readable) {
        self.items.insert(worn.item);
        self.prims.extend(worn.object.prims().map(|prim| prim.id));
    }
}

pub(super) fn ambiguities(avatar: &AvatarData, findings: &mut Findings) {
    for cause in avatar.ambiguities() {
        let text = format_args!("the avatar data can be read two ways: {cause}");
        findings.push(Finding::new(Class::Suspicious, "ambiguous", "document", text).after(cause));
    }
}

pub(super) fn unreadable(entry: &Attachment, name: &str, cause: &Malformed) -> Finding {
    let path = format_args!("attachments/{}", entry.item().unwrap_or_default());
    let text = format_args!("'{name}' is broken or can be read two ways: {cause}");
    Finding::new(Class::Suspicious, "ambiguous", path, text).after(cause)
}

/// A name even for an attachment that cannot be read.
pub(super) fn name_of(entry: &Attachment) -> String {
    entry.object().map_or_else(|_| "(unreadable object)".to_owned(), |object| short(&object.name()))
}

//! One attachment against a known copy of it: every prim, its contents and their permissions.

use std::{
    collections::HashMap,
    fmt::{self, Display},
};

use gridward_wire::avatar::{Content, Difference, Edits, Grant, Object, Prim, ScriptState};
use uuid::Uuid;

use super::{
    aspects::{self, Aspect},
    pairing::Pairing,
    report::{Class, Finding, Findings, short},
    screening::Readable,
};

/// Where the known copy comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Baseline {
    /// The object as it left.
    Snapshot,
    /// The inventory asset of something that was not worn when the avatar left.
    Asset,
    /// The inventory asset of something that may have been worn, and changed, since it was saved.
    /// Only what could bring a script in counts against it.
    LaggingAsset,
}

/// What a comparison found.
#[derive(Default)]
pub(super) struct Comparison<'a> {
    pub(super) findings: Findings,
    /// What gives the object the known copy's ids and creators back.
    pub(super) edits: Edits<'a>,
    /// The scripts that are still there, by the known copy's ids: the prim and id that each came with.
    pub(super) scripts: HashMap<Uuid, (Uuid, Uuid)>,
}

pub(super) fn compare<'a>(
    known: &'a Object<'a>,
    known_states: &[ScriptState],
    worn: &'a Readable<'a>,
    baseline: Baseline,
) -> Comparison<'a> {
    let grants = |states: &[ScriptState]| states.iter().map(|state| (state.script, state.grant)).collect();
    let mut walk = Walk {
        worn,
        baseline,
        rezzed_again: known.root().id != worn.object.root().id,
        old_grants: grants(known_states),
        new_grants: grants(&worn.states),
        found: Comparison::default(),
    };
    walk.object(known);
    walk.found
}

struct Walk<'a> {
    worn: &'a Readable<'a>,
    baseline: Baseline,
    /// Taking something off and wearing it again gives every prim and item a new id.
    rezzed_again: bool,
    old_grants: HashMap<Uuid, Grant>,
    new_grants: HashMap<Uuid, Grant>,
    found: Comparison<'a>,
}

impl<'a> Walk<'a> {
    fn object(&mut self, known: &'a Object<'a>) {
        let object = &self.worn.object;
        let mut prims = Pairing::new(known.prims().skip(1), object.prims().skip(1));
        prims.pairs.push((known.root(), object.root()));
        prims.by(|prim| prim.id);
        if self.rezzed_again {
            prims.by(|prim| (prim.fields.number("LinkNum"), prim.fields.text("Name")));
            prims.by(|prim| prim.fields.number("LinkNum"));
            prims.by(|_| ());
        }
        for (old, new) in prims.pairs {
            self.prim(old, new);
        }
        // Nothing can be linked or unlinked while it is worn.
        for prim in prims.removed {
            let place = self.place(prim);
            self.note(place.finding(Class::Suspicious, "prim-removed", "was removed").before(prim.id));
        }
        for prim in prims.added {
            let place = self.place(prim);
            self.note(place.finding(Class::Suspicious, "prim-added", "was added").after(prim.id));
        }
        for (name, what, old, new) in [
            ("lnkstdt", "stored data", known.linkset_data(), object.linkset_data()),
            ("StartStr", "start text", known.start_string(), object.start_string()),
        ] {
            if old.unwrap_or_default() != new.unwrap_or_default() {
                let path = format_args!("{}/{name}", self.worn.path());
                let text = format_args!("the {what} of '{}' changed", self.worn.name);
                self.note(Finding::new(Class::Ordinary, "object-changed", path, text).values(old, new));
            }
        }
    }

    fn prim(&mut self, old: &'a Prim<'a>, new: &'a Prim<'a>) {
        let place = self.place(new);
        let is_root = new.id == self.worn.object.root().id;
        let mut told = Vec::new();
        for change in old.fields.differences(&new.fields) {
            self.field(place, aspects::of_prim(&change, is_root), &change, &mut told);
        }
        for change in old.shape.differences(&new.shape) {
            self.field(place, aspects::of_shape(&change, is_root), &change, &mut told);
        }
        self.found.edits.renumber(new, old.id);

        let mut contents = Pairing::new(&old.contents, &new.contents);
        contents.by(|content| content.id);
        contents.by(|content| (content.asset(), content.name()));
        contents.by(|content| content.name());
        if self.rezzed_again {
            contents.by(|content| content.asset());
        }
        for (old_content, content) in contents.pairs {
            self.content(place.holding(content), old_content, content);
        }
        for content in contents.removed {
            let kind = if content.is_script() { "script-removed" } else { "content-removed" };
            let finding = place.holding(content).finding(Class::Ordinary, kind, "was removed");
            self.note(finding.before(content.asset()));
        }
        for content in contents.added {
            let class = if can_run(content) { Class::Suspicious } else { Class::Ordinary };
            let kind = if content.is_script() { "script-added" } else { "content-added" };
            self.note(place.holding(content).finding(class, kind, "was added").after(content.asset()));
        }
    }

    fn content(&mut self, place: Place, old: &Content<'a>, new: &Content<'a>) {
        let mut told = Vec::new();
        let mut replaced = old.id != new.id && !self.rezzed_again;
        for change in old.fields.differences(&new.fields) {
            replaced |= matches!(change.name, "AssetID" | "Type" | "InvType");
            self.field(place, aspects::of_content(&change, place.prim.id), &change, &mut told);
        }
        if old.id != new.id {
            self.found.edits.set(new.fields.get("ItemID"), old.id);
        }
        if replaced {
            let class = if can_run(old) || can_run(new) { Class::Suspicious } else { Class::Ordinary };
            let kind =
                if old.is_script() || new.is_script() { "script-replaced" } else { "content-replaced" };
            self.note(place.finding(class, kind, "was replaced").before(old.asset()).after(new.asset()));
        } else if new.is_script() {
            self.script(place, old, new);
        }
    }

    fn script(&mut self, place: Place, old: &Content, new: &Content) {
        self.found.scripts.insert(old.id, (place.prim.id, new.id));
        let (old_state, new_state) =
            (self.old_grants.get(&old.id).copied(), self.new_grants.get(&new.id).copied());
        let had = [Some(grant(old)), old_state];
        let is_new =
            |now: &Grant| !had.iter().flatten().any(|had| had.debits() && had.granter == now.granter);
        if let Some(now) =
            [Some(grant(new)), new_state].into_iter().flatten().find(|it| it.debits() && is_new(it))
        {
            let finding =
                place.finding(Class::Suspicious, "debit-granted", "gained permission to take money");
            self.note(finding.before(old_state.unwrap_or(grant(old)).mask).after(now.mask));
        }
        if old_state.is_some() && new_state.is_none() {
            self.note(
                place.finding(Class::Lost, "state-lost", "lost its running state").before("saved state"),
            );
        }
    }

    /// Reports one field. `told` keeps the several fields of one ordinary aspect to one finding.
    fn field(&mut self, place: Place, aspect: Aspect, change: &Difference<'a>, told: &mut Vec<&'static str>) {
        let from_asset = self.baseline != Baseline::Snapshot;
        let (class, kind, what) = match aspect {
            Aspect::Noise => return,
            Aspect::CreatorAdded => {
                self.found.edits.set(change.after, "");
                if self.rezzed_again {
                    return;
                }
                (Class::Ordinary, "object-changed", "creator's address")
            }
            // Rezzing applies the inventory item's owner and permissions to the asset.
            Aspect::Owner | Aspect::Sharing if from_asset => return,
            Aspect::Rights if from_asset && aspects::is_narrowed(change) => return,
            Aspect::Name => (Class::Ordinary, "renamed", "name"),
            Aspect::Ordinary(what) if told.contains(&what) => return,
            Aspect::Ordinary(what) => (Class::Ordinary, "object-changed", what),
            Aspect::Owner => (Class::Suspicious, "owner-changed", "owner"),
            Aspect::Parent => (Class::Suspicious, "identity-claimed", "parent prim"),
            Aspect::Creator(what) => (Class::Suspicious, "creator-changed", what),
            Aspect::Rights | Aspect::Sharing => (Class::Suspicious, "permissions-changed", "permissions"),
            Aspect::Opening(what) => (Class::Suspicious, "permissions-changed", what),
        };
        told.push(what);
        let text = match (aspect, change.before) {
            (Aspect::Name, Some(old)) => format!("{place} was renamed from '{}'", short(&old.text())),
            _ => format!("the {what} of {place} changed"),
        };
        let path = format_args!("{}/{}", place.path(), change.name);
        self.note(Finding::new(class, kind, path, text).values(change.before, change.after));
    }

    fn note(&mut self, finding: Finding) {
        let lag_explains = self.baseline == Baseline::LaggingAsset && !may_run_code(&finding);
        self.found.findings.push(match (self.baseline, finding.class) {
            (Baseline::Snapshot, _) => finding,
            (_, Class::Ordinary | Class::Lost) => return,
            (_, Class::Suspicious) => Finding {
                class: if lag_explains { Class::Ordinary } else { Class::Suspicious },
                text: format!("{}, compared with the copy in the home inventory", finding.text),
                ..finding
            },
        });
    }

    fn place(&self, prim: &'a Prim<'a>) -> Place<'a> {
        Place { worn: self.worn, prim, content: None }
    }
}

/// A prim or an item in it, shown as a person would name it.
#[derive(Clone, Copy)]
struct Place<'p> {
    worn: &'p Readable<'p>,
    prim: &'p Prim<'p>,
    content: Option<&'p Content<'p>>,
}

impl<'p> Place<'p> {
    fn holding(self, content: &'p Content<'p>) -> Self {
        Self { content: Some(content), ..self }
    }

    fn path(self) -> String {
        let content = self.content.map(|content| format!("/contents/{}", content.id)).unwrap_or_default();
        format!("{}/prims/{}{content}", self.worn.path(), self.prim.id)
    }

    fn finding(self, class: Class, kind: &str, what: &str) -> Finding {
        Finding::new(class, kind, self.path(), format_args!("{self} {what}"))
    }
}

impl Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(content) = self.content {
            write!(f, "{} '{}' in ", noun(content), short(&content.name()))?;
        }
        if self.prim.id != self.worn.object.root().id {
            write!(f, "prim '{}' of ", short(&self.prim.fields.text("Name")))?;
        }
        write!(f, "'{}'", self.worn.name)
    }
}

/// A script, or an object that a script could rez with scripts of its own.
pub(super) fn can_run(content: &Content) -> bool {
    content.is_script() || content.is_object()
}

/// Whether a suspicious finding is of a script that the known copy lacks, or of one that may take money.
fn may_run_code(finding: &Finding) -> bool {
    let kind = finding.kind.as_str();
    kind.starts_with("script-")
        || kind.starts_with("content-")
        || matches!(kind, "prim-added" | "debit-granted")
}

fn noun(content: &Content) -> &'static str {
    match content.fields.number("Type") {
        _ if content.is_script() => "script",
        _ if content.is_object() => "object",
        0 => "texture",
        1 => "sound",
        7 => "notecard",
        20 => "animation",
        _ => "item",
    }
}

fn grant(script: &Content) -> Grant {
    Grant { granter: script.fields.id("PermsGranter"), mask: script.fields.number("PermsMask") }
}

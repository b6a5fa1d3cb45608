//! A homecoming: who vouches for each attachment, and what is worn in the end.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
};

use gridward_wire::avatar::{Appearance, Attachment, AvatarData, Listed};
use uuid::Uuid;

use super::{
    Held, Inventory, Vetted,
    inventory::{self, MAX_WANTED, Standing},
    looks,
    notice::{self, Mends},
    objects::{self, Baseline, Comparison},
    report::{Class, Finding, Findings, Verdict},
    screening::{self, Readable, Taken},
};
use crate::Mode;

pub(super) fn vet(
    before: Option<&AvatarData>,
    after: &AvatarData,
    inventory: &Inventory,
    mode: Mode,
) -> Vetted {
    let departed = before.map_or(&[][..], AvatarData::attachments);
    let has = after.appearance();
    let claims = after.attachments().len() + has.as_ref().map_or(0, |has| has.listed.len());
    let mut review = Review {
        agent: before.unwrap_or(after).agent(),
        has_snapshot: before.is_some(),
        lenient: before.is_none() && claims <= MAX_WANTED,
        restoring: mode == Mode::Restore,
        inventory,
        departed: departed.iter().map(Departed::new).collect(),
        departed_prims: OnceCell::new(),
        taken: Taken::default(),
        findings: Findings::default(),
        worn: Vec::new(),
        held: Vec::new(),
        came: HashSet::new(),
        mends: Mends::default(),
        resumed: HashSet::new(),
    };
    screening::ambiguities(after, &mut review.findings);
    let had = before.and_then(AvatarData::appearance);
    if let Some(before) = before {
        review.identity(before, after);
    }
    for entry in after.attachments() {
        review.attachment(entry);
    }
    let listed = review.appearance(had.as_ref(), has.as_ref());

    let Review { findings, worn, held, mends, resumed, restoring, .. } = review;
    let avatar = match before {
        Some(before) if restoring => after.resuming(before, |script| resumed.contains(&script)),
        None if restoring => after.without_privileges(),
        _ => after.clone(),
    };
    let report = findings.into_report(if before.is_some() { Verdict::Clean } else { Verdict::NoBaseline });
    let notice = notice::for_resident(&report, &held, &mends, restoring);
    Vetted { avatar: avatar.wearing(worn, &listed), report, held, notice }
}

struct Review<'a> {
    agent: Uuid,
    has_snapshot: bool,
    /// With no snapshot, what could not be checked is not suspicious, unless it came in a flood that
    /// prevented the checking.
    lenient: bool,
    restoring: bool,
    inventory: &'a Inventory,
    departed: Vec<Departed<'a>>,
    /// The item that each prim in the snapshot belongs to. Seldom needed.
    departed_prims: OnceCell<HashMap<Uuid, Uuid>>,
    taken: Taken,
    findings: Findings,
    worn: Vec<Attachment>,
    held: Vec<Held>,
    /// The items of the attachments that came, whatever became of them.
    came: HashSet<Uuid>,
    mends: Mends,
    /// The scripts that go on from their state at departure.
    resumed: HashSet<Uuid>,
}

/// An attachment in the snapshot.
struct Departed<'a> {
    entry: &'a Attachment,
    item: Uuid,
    /// Only for a temporary attachment, which has no item to be known by.
    root: Option<Uuid>,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Missing,
    HeldBack,
    Returned { rezzed_again: bool },
}

impl<'a> Departed<'a> {
    fn new(entry: &'a Attachment) -> Self {
        let item = entry.item().unwrap_or_default();
        let root = item.is_nil().then(|| entry.object().ok().map(|object| object.root().id)).flatten();
        Self { entry, item, root, fate: Fate::Missing }
    }
}

impl Review<'_> {
    fn identity(&mut self, before: &AvatarData, after: &AvatarData) {
        if before.agent() != after.agent() {
            let text = "the data is another avatar's";
            let finding = Finding::new(Class::Suspicious, "another-avatar", "agent_uuid", text);
            self.findings.push(finding.before(before.agent()).after(after.agent()));
        }
        // A login's id is a secret, so neither value is shown.
        if before.session() != after.session() {
            let text = "the data is from another login";
            self.findings.push(Finding::new(Class::Suspicious, "another-login", "session_uuid", text));
        }
    }

    fn attachment(&mut self, entry: &Attachment) {
        let item = entry.item().unwrap_or_default();
        self.came.insert(item);
        let worn = Readable::new(entry);
        let root = worn.as_ref().ok().filter(|_| item.is_nil()).map(|worn| worn.object.root().id);
        let slot = self.departed.iter().position(|departed| {
            (departed.item, departed.root) == (item, root) && !matches!(departed.fate, Fate::Returned { .. })
        });
        let departed = slot.and_then(|slot| self.departed.get(slot)).map(|departed| departed.entry);

        let mut findings = Findings::default();
        let fate = match &worn {
            Ok(worn) => self.readable(worn, departed, &mut findings),
            Err(cause) => {
                let name = screening::name_of(departed.unwrap_or(entry));
                let finding = screening::unreadable(entry, &name, cause);
                self.held.push(Held::new(entry, name, &finding));
                findings.push(finding);
                Fate::HeldBack
            }
        };
        self.findings.append(findings);
        if let Some(departed) = slot.and_then(|slot| self.departed.get_mut(slot)) {
            departed.fate = fate;
        }
    }

    fn readable(&mut self, worn: &Readable, departed: Option<&Attachment>, findings: &mut Findings) -> Fate {
        let left = departed.and_then(|entry| Readable::new(entry).ok());
        let known = left.as_ref().map(|left| &left.object);
        if let Some(finding) = worn.unfit(self.agent, known) {
            self.held.push(Held::new(worn.entry, worn.name.clone(), &finding));
            findings.push(finding);
            return Fate::HeldBack;
        }

        let rezzed_again = known.is_some_and(|known| known.root().id != worn.object.root().id);
        let impostor = (self.taken.clash(worn))
            .or_else(|| (known.is_none() || rezzed_again).then(|| self.disguise(worn)).flatten());
        let is_newcomer = impostor.is_none() && left.is_none();
        let restored = match (impostor, &left) {
            (Some(finding), _) => {
                findings.push(finding);
                None
            }
            (None, Some(left)) => self.returning(worn, left, findings),
            (None, None) => self.newcomer(worn, findings),
        };
        worn.check_states(known, findings);

        // A newcomer has nothing to lose but its place, when its scripts could not be checked.
        let unchecked = findings.first(Class::Lost).filter(|_| is_newcomer);
        match findings.first(Class::Suspicious).or(unchecked) {
            Some(finding) if self.restoring => {
                self.held.push(Held::new(worn.entry, worn.name.clone(), finding));
                if is_newcomer && !self.has_snapshot {
                    self.fall_back_on_inventory(worn);
                }
                Fate::HeldBack
            }
            _ => {
                self.taken.add(worn);
                self.worn.push(restored.unwrap_or_else(|| worn.entry.clone()));
                Fate::Returned { rezzed_again }
            }
        }
    }

    /// Finds an object that left as one item and comes back as another.
    fn disguise(&self, worn: &Readable) -> Option<Finding> {
        let owners = self.departed_prims.get_or_init(|| {
            let objects = self.departed.iter().filter_map(|it| Some((it.entry.object().ok()?, it.item)));
            objects
                .flat_map(|(it, item)| it.prims().map(|prim| (prim.id, item)).collect::<Vec<_>>())
                .collect()
        });
        let item =
            worn.object.prims().filter_map(|prim| owners.get(&prim.id)).find(|&&it| it != worn.item)?;
        let finding = worn.finding(Class::Suspicious, "identity-claimed", "claims another item's id");
        Some(finding.before(item).after(worn.item))
    }

    /// An attachment that the snapshot has. When restoring, returns it as it is to be worn.
    fn returning(&mut self, worn: &Readable, left: &Readable, findings: &mut Findings) -> Option<Attachment> {
        let Comparison { findings: found, edits, scripts } =
            objects::compare(&left.object, &left.states, worn, Baseline::Snapshot);
        let changed = found.first(Class::Ordinary).is_some();
        findings.append(found);
        self.restoring.then(|| {
            let states: Vec<_> =
                left.states.iter().filter(|it| scripts.contains(&it.script)).copied().collect();
            self.resumed.extend(states.iter().map(|state| state.script));
            // The flag makes the simulator overwrite the inventory item, so it needs a cause.
            let modified = left.entry.modified() || (worn.entry.modified() && changed);
            worn.entry.revised(worn.object.edited(edits), &states, modified)
        })
    }

    /// An attachment that only the inventory can vouch for. It is never saved over its item.
    fn newcomer(&self, worn: &Readable, findings: &mut Findings) -> Option<Attachment> {
        let can_run = worn.object.contents().any(objects::can_run);
        let standing = self.inventory.standing(worn.item, self.agent);
        let doubt = match (standing.asset(), standing) {
            (Some(asset), _) => {
                let baseline = if self.has_snapshot { Baseline::Asset } else { Baseline::LaggingAsset };
                findings.append(objects::compare(&asset, &[], worn, baseline).findings);
                None
            }
            (_, Standing::Refuted(reason)) => Some(reason),
            (_, Standing::Unknown) if !self.lenient => Some("nothing at home vouches for it"),
            _ if !can_run => None,
            _ if self.has_snapshot => Some("its scripts could not be checked at home"),
            _ => {
                let what = "has scripts that could not be checked at home";
                findings.push(worn.finding(Class::Lost, "attachment-unchecked", what).after(&worn.name));
                None
            }
        };
        let scripts = match worn.object.scripts().count() {
            0 => String::new(),
            1 => " with a script".to_owned(),
            count => format!(" with {count} scripts"),
        };
        if let Some(doubt) = doubt {
            let what = format_args!("is a new attachment{scripts}, and {doubt}");
            findings.push(worn.finding(Class::Suspicious, "attachment-added", what).after(&worn.name));
        } else if self.has_snapshot {
            let what = "was put on from the home inventory";
            findings.push(worn.finding(Class::Ordinary, "attachment-added", what).after(&worn.name));
        }
        let object = || worn.object.edited(inventory::fresh_ids(&worn.object, worn.item));
        self.restoring.then(|| worn.entry.revised(object(), &[], false))
    }

    /// Wears the inventory's version of something held back, where there is no snapshot to wear.
    fn fall_back_on_inventory(&mut self, held: &Readable) {
        let standing = self.inventory.standing(held.item, self.agent);
        match standing.asset().and_then(|asset| inventory::as_worn(&asset, held, self.agent)) {
            Some(stored) => {
                self.taken.add(held);
                self.worn.push(stored);
                self.mends.from_inventory.push(held.name.clone());
            }
            None if matches!(standing, Standing::Refuted(_)) => {}
            None => self.mends.taken_off.push(held.name.clone()),
        }
    }

    /// Accounts for what did not come back. Returns what the next login is to rez.
    fn appearance(&mut self, had: Option<&Appearance>, has: Option<&Appearance>) -> Vec<Listed> {
        match (had, has) {
            (Some(had), Some(has)) => looks::compare(had, has, &mut self.findings),
            (Some(_), None) => {
                let text = "the whole appearance is missing";
                self.findings.push(Finding::new(Class::Lost, "appearance-lost", "packed_appearance", text));
            }
            (None, _) => {}
        }
        let was_listed = had.map_or(&[][..], |had| &had.listed);
        let is_listed = has.or(had).map_or(&[][..], |has| &has.listed);
        let put_back = self.absentees(is_listed);

        let mut listed: Vec<_> = is_listed.iter().filter_map(|it| self.listing(it, was_listed)).collect();
        listed.retain(|it| !put_back.contains(&it.item));
        listed.extend(was_listed.iter().filter(|it| put_back.contains(&it.item)));
        // Put back although the departure did not list it: the list that came is all there is.
        let unlisted =
            |it: &&Listed| put_back.contains(&it.item) && was_listed.iter().all(|was| was.item != it.item);
        listed.extend(is_listed.iter().filter(unlisted));
        if self.restoring {
            let mut seen = HashSet::new();
            listed.retain(|it| seen.insert(it.item));
        }
        listed
    }

    /// Wears the snapshot's version of what was lost or held back, and returns those items.
    fn absentees(&mut self, listed: &[Listed]) -> HashSet<Uuid> {
        let mut put_back = HashSet::new();
        for &Departed { entry, item, fate, .. } in &self.departed {
            if matches!(fate, Fate::Returned { .. }) {
                continue;
            }
            let name = screening::name_of(entry);
            if fate == Fate::Missing {
                let is_lost = listed.iter().any(|listed| listed.item == item);
                let (class, kind, what) = match is_lost {
                    true => {
                        (Class::Lost, "attachment-lost", "is still listed as worn, but did not come back")
                    }
                    false => (Class::Ordinary, "attachment-removed", "was taken off"),
                };
                let (path, text) = (format_args!("attachments/{item}"), format_args!("'{name}' {what}"));
                self.findings.push(Finding::new(class, kind, path, text).before(&name));
                if !(is_lost && self.restoring) {
                    continue;
                }
            }
            self.resumed.extend(entry.states().unwrap_or_default().iter().map(|state| state.script));
            self.worn.push(entry.clone());
            self.mends.put_back.push(name);
            put_back.insert(item);
        }
        put_back
    }

    /// Judges one entry of the list of attachments, and returns it as it is to be forwarded.
    fn listing(&mut self, listed: &Listed, was_listed: &[Listed]) -> Option<Listed> {
        let Listed { item, asset, .. } = *listed;
        let path = format!("listed/{item}");
        let departed = self.departed.iter().find(|departed| departed.item == item);
        if let Some(was) = was_listed.iter().find(|was| was.item == item) {
            // Only wearing something again looks its asset up again.
            let is_fresh = departed.is_none_or(|it| it.fate == Fate::Returned { rezzed_again: true });
            if asset != was.asset && !asset.is_nil() && !was.asset.is_nil() && !is_fresh {
                let text = format_args!("the list of attachments names another asset for item {item}");
                let finding = Finding::new(Class::Suspicious, "listing-changed", path, text);
                self.findings.push(finding.before(was.asset).after(asset));
            }
            let mut listed = *listed;
            listed.asset = if self.restoring { was.asset } else { asset };
            return Some(listed);
        }
        if departed.is_some() || self.came.contains(&item) {
            return (departed.is_some() || self.taken.has(item)).then_some(*listed);
        }
        let doubt = match self.inventory.standing(item, self.agent) {
            Standing::Refuted(reason) => reason,
            Standing::Unknown if !self.lenient => "nothing at home vouches for it",
            Standing::Unknown | Standing::Owned { .. } => return Some(*listed),
        };
        let text = format_args!("item {item} is listed to be worn at the next login, and {doubt}");
        self.findings.push(Finding::new(Class::Suspicious, "listing-added", path, text).after(asset));
        (!self.restoring).then_some(*listed)
    }
}

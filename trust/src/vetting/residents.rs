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
    newcomers::{self, Newcomer},
    notice::{self, Outcomes},
    objects::{self, Baseline, Comparison},
    report::{Class, Finding, Findings, Outcome, Verdict},
    screening::{self, Readable, Taken},
};
use crate::Mode;

const NO_VOUCHER: &str = "nothing at home vouches for it";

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
        is_flood: claims > MAX_WANTED,
        restoring: mode == Mode::Restore,
        inventory,
        departed: departed.iter().map(Departed::new).collect(),
        departed_prims: OnceCell::new(),
        taken: Taken::default(),
        findings: Findings::default(),
        worn: Vec::new(),
        held: Vec::new(),
        came: HashSet::new(),
        outcomes: Outcomes::new(),
        controllers: HashMap::new(),
        overrider_changed: before.is_none(),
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

    let Review { findings, worn, held, outcomes, resumed, restoring, controllers, .. } = review;
    let mut avatar = match before {
        Some(before) if restoring => after.resuming(before, |script| resumed.contains(&script)),
        None if restoring => after.without_privileges(),
        _ => after.clone(),
    };
    if restoring {
        avatar = avatar.controlled_like(after, |script| controllers.get(&script).copied());
    }
    if restoring && review.overrider_changed {
        avatar = avatar.moving_like(after);
    }
    let report = findings.into_report(if before.is_some() { Verdict::Clean } else { Verdict::NoBaseline });
    let notice = notice::for_resident(&report, &outcomes);
    Vetted { avatar: avatar.wearing(worn, &listed), report, held, notice }
}

struct Review<'a> {
    agent: Uuid,
    has_snapshot: bool,
    /// Whether more came than could be looked up.
    is_flood: bool,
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
    outcomes: Outcomes,
    /// The prim and id, from now on, of each newcomer's script that may keep the controls it has taken.
    controllers: HashMap<Uuid, (Uuid, Uuid)>,
    /// Whether the departure's movement animations are out of date.
    overrider_changed: bool,
    /// The scripts that go on from their state at departure.
    resumed: HashSet<Uuid>,
}

/// An attachment in the snapshot.
struct Departed<'a> {
    entry: &'a Attachment,
    item: Uuid,
    /// Only for a temporary attachment, which has no item to be known by.
    root: Option<Uuid>,
    status: Status,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Missing,
    HeldBack,
    Returned { rezzed_again: bool },
}

impl<'a> Departed<'a> {
    fn new(entry: &'a Attachment) -> Self {
        let item = entry.item().unwrap_or_default();
        let root = item.is_nil().then(|| entry.object().ok().map(|object| object.root().id)).flatten();
        Self { entry, item, root, status: Status::Missing }
    }
}

impl<'a> Review<'a> {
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
            (departed.item, departed.root) == (item, root)
                && !matches!(departed.status, Status::Returned { .. })
        });
        let departed = slot.and_then(|slot| self.departed.get(slot)).map(|departed| departed.entry);

        let mut findings = Findings::default();
        let name = worn
            .as_ref()
            .map_or_else(|_| screening::name_of(departed.unwrap_or(entry)), |worn| worn.name.clone());
        let (status, outcome) = match &worn {
            Ok(worn) => self.readable(worn, departed, &mut findings),
            Err(cause) => {
                let finding = screening::unreadable(entry, &name, cause);
                self.held.push(Held::new(entry, name.clone(), &finding));
                findings.push(finding);
                (Status::HeldBack, Some(Outcome::Held))
            }
        };
        // The snapshot's version takes the place of whatever is held back.
        let is_put_back = status == Status::HeldBack && departed.is_some();
        match if is_put_back { Some(Outcome::PutBack) } else { outcome } {
            Some(outcome) => {
                findings.end(
                    if outcome == Outcome::StillWorn { Class::Suspicious } else { Class::Ordinary },
                    outcome,
                );
                self.outcomes
                    .push((outcome, departed.filter(|_| is_put_back).map_or(name, screening::name_of)));
            }
            None if self.restoring => findings.end(Class::Lost, Outcome::PutBack),
            None => {}
        }
        self.findings.append(findings);
        if let Some(departed) = slot.and_then(|slot| self.departed.get_mut(slot)) {
            departed.status = status;
        }
    }

    /// Also returns the outcome, unless the thing is simply worn.
    fn readable(
        &mut self,
        worn: &Readable,
        departed: Option<&Attachment>,
        findings: &mut Findings,
    ) -> (Status, Option<Outcome>) {
        let left = departed.and_then(|entry| Readable::new(entry).ok());
        let known = left.as_ref().map(|left| &left.object);
        if let Some(finding) = worn.unfit(self.agent, known) {
            self.held.push(Held::new(worn.entry, worn.name.clone(), &finding));
            findings.push(finding);
            return (Status::HeldBack, Some(Outcome::Held));
        }

        let rezzed_again = known.is_some_and(|known| known.root().id != worn.object.root().id);
        let impostor = (self.taken.clash(worn))
            .or_else(|| (known.is_none() || rezzed_again).then(|| self.disguise(worn)).flatten());
        let (mut restored, mut newcomer) = (None, None);
        match (impostor, &left) {
            (Some(finding), _) => findings.push(finding),
            (None, Some(left)) => restored = self.returning(worn, left, findings),
            (None, None) => {
                let standing = self.standing(worn.item);
                let is_foreign = self.inventory.is_written_from_outside(worn.item);
                newcomer = Some(newcomers::judge(
                    worn,
                    self.agent,
                    (standing, is_foreign),
                    self.has_snapshot,
                    findings,
                ));
            }
        }
        worn.check_states(known, findings);

        let suspicious = findings.first(Class::Suspicious);
        let restored = match (suspicious, newcomer) {
            _ if !self.restoring => None,
            (Some(finding), newcomer) => {
                self.held.push(Held::new(worn.entry, worn.name.clone(), finding));
                let instead =
                    (newcomer.is_some() && !self.has_snapshot).then(|| self.fall_back_on_inventory(worn));
                return (Status::HeldBack, Some(instead.unwrap_or(Outcome::Held)));
            }
            (None, Some(Newcomer::TakenOff { outcome, only_copy })) => {
                self.held.extend(only_copy.map(|reason| Held::new(worn.entry, worn.name.clone(), &reason)));
                return (Status::HeldBack, Some(outcome));
            }
            (None, Some(Newcomer::Worn { entry, controllers })) => {
                self.overrider_changed |= overrides_animations(worn.entry);
                self.controllers.extend(controllers);
                Some(entry)
            }
            (None, None) => restored,
        };
        self.taken.add(worn);
        self.worn.push(restored.unwrap_or_else(|| worn.entry.clone()));
        (Status::Returned { rezzed_again }, suspicious.map(|_| Outcome::StillWorn))
    }

    /// What the inventory says of `item`, given what else is known of this trip.
    fn standing(&self, item: Uuid) -> Standing<'a> {
        match self.inventory.standing(item, self.agent) {
            Standing::Hidden | Standing::Unchecked if self.is_flood => Standing::Refuted(NO_VOUCHER),
            // Nothing can be put on abroad that other grids cannot see.
            Standing::Hidden if self.has_snapshot => Standing::Refuted(NO_VOUCHER),
            standing => standing,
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
                left.states.iter().filter(|it| scripts.contains_key(&it.script)).copied().collect();
            self.resumed.extend(states.iter().map(|state| state.script));
            // The flag makes the simulator overwrite the inventory item, so it needs a cause.
            let modified = left.entry.modified() || (worn.entry.modified() && changed);
            worn.entry.revised(worn.object.edited(edits), &states, modified)
        })
    }

    /// Wears the inventory's version of something held back, where there is no snapshot to wear.
    fn fall_back_on_inventory(&mut self, held: &Readable) -> Outcome {
        let standing = self.standing(held.item);
        match standing.asset().and_then(|asset| inventory::as_worn(&asset, held, self.agent)) {
            Some(stored) => {
                self.taken.add(held);
                self.worn.push(stored);
                Outcome::FromInventory
            }
            None if matches!(standing, Standing::Refuted(_)) => Outcome::Held,
            None => Outcome::TakenOff,
        }
    }

    /// Accounts for what did not come back. Returns what the next login is to rez.
    fn appearance(&mut self, had: Option<&Appearance>, has: Option<&Appearance>) -> Vec<Listed> {
        match (had, has) {
            (Some(had), Some(has)) => looks::compare(had, has, &mut self.findings),
            (Some(_), None) => {
                let text = "the whole appearance is missing";
                let finding = Finding::new(Class::Lost, "appearance-lost", "packed_appearance", text);
                self.findings.push(if self.restoring { finding.ending(Outcome::PutBack) } else { finding });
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
        for &Departed { entry, item, status, .. } in &self.departed {
            if matches!(status, Status::Returned { .. }) {
                continue;
            }
            let name = screening::name_of(entry);
            if status == Status::Missing {
                let is_lost = listed.iter().any(|listed| listed.item == item);
                let (class, kind, what) = match is_lost {
                    true => (
                        Class::Lost,
                        "attachment-lost",
                        "was lost on the way, although it is still listed as worn",
                    ),
                    false => (Class::Ordinary, "attachment-removed", "was taken off"),
                };
                let (path, text) = (format_args!("attachments/{item}"), format_args!("'{name}' {what}"));
                let finding = Finding::new(class, kind, path, text).before(&name);
                if !(is_lost && self.restoring) {
                    self.findings.push(finding);
                    self.overrider_changed |= overrides_animations(entry);
                    continue;
                }
                self.findings.push(finding.ending(Outcome::PutBack));
                self.outcomes.push((Outcome::PutBack, name));
            }
            self.resumed.extend(entry.states().unwrap_or_default().iter().map(|state| state.script));
            self.worn.push(entry.clone());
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
            let is_fresh = departed.is_none_or(|it| it.status == Status::Returned { rezzed_again: true });
            if asset != was.asset && !asset.is_nil() && !was.asset.is_nil() && !is_fresh {
                let text = format_args!("the list of attachments names another asset for item {item}");
                let finding = Finding::new(Class::Suspicious, "listing-changed", path, text);
                self.findings.push(finding.before(was.asset).after(asset).ending(self.undone()));
            }
            let mut listed = *listed;
            listed.asset = if self.restoring { was.asset } else { asset };
            return Some(listed);
        }
        if departed.is_some() || self.came.contains(&item) {
            return (departed.is_some() || self.taken.has(item)).then_some(*listed);
        }
        let (class, doubt) = match self.standing(item) {
            Standing::Refuted(reason) => (Class::Suspicious, reason),
            Standing::FromAbroad { .. } => (Class::Ordinary, "it has scripts from abroad"),
            Standing::Unchecked if self.has_snapshot => (Class::Lost, "it could not be checked at home"),
            Standing::Hidden | Standing::Unchecked | Standing::Owned { .. } => return Some(*listed),
        };
        let text = format_args!("item {item} is listed to be worn at the next login, and {doubt}");
        self.findings
            .push(Finding::new(class, "listing-added", path, text).after(asset).ending(self.undone()));
        (!self.restoring).then_some(*listed)
    }

    fn undone(&self) -> Outcome {
        if self.restoring { Outcome::PutBack } else { Outcome::StillWorn }
    }
}

fn overrides_animations(entry: &Attachment) -> bool {
    entry.states().unwrap_or_default().iter().any(|state| state.grant.overrides_animations())
}

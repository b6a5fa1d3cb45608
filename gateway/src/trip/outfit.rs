//! What a resident is dressed in at the next login.
//!
//! A viewer wears whatever Current Outfit links to, and the home grid rezzes whatever the items
//! that were last worn now hold. Other grids can write to both, so what they wrote is checked
//! when the journey ends.

use gridward_store::{Change, Unchecked};
use gridward_trust::{
    audit::{Entry, Kind},
    derived_id,
    vetting::{Class, Finding, Outcome, by_outcome},
};
use gridward_wire::{form::Form, text::printable};
use serde_json::json;
use uuid::Uuid;

use super::{Travel, cpu::work, inventory};
use crate::{
    grids::inventory::{CURRENT_OUTFIT, LINK, Lookup, OBJECT, SCRIPT, Stored, TRASH},
    refusal::Refusal,
};

/// The name of the step on a trip's record.
pub(crate) const STEP: &str = "outfit-checked";

/// How a journey has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Homecoming,
    Logout,
    /// The next login, after which there is no later chance.
    Login,
}

/// Checks each item that is due, and returns what to tell the resident. An item that cannot be
/// checked now stays due.
pub(crate) async fn check(
    travel: &Travel,
    avatar: Uuid,
    trip: Option<Uuid>,
    ending: Ending,
) -> Option<String> {
    let due = travel.store.unchecked_items(avatar).await.ok().filter(|due| !due.is_empty())?;
    let mut check =
        Check { travel, avatar, ending, findings: Vec::new(), told: Vec::new(), linked: Vec::new() };
    let mut changes = Vec::new();
    for unchecked in due {
        match check.item(unchecked).await {
            // The grid may not have made a write yet, so what looks untouched is looked at again at the login.
            Ok(is_changed) if !is_changed && ending != Ending::Login => {}
            Ok(_) => changes.push(Change::Checked { avatar, item: unchecked.item }),
            Err(error) => {
                tracing::info!(%avatar, item = %unchecked.item, %error, "an item is left for a later check")
            }
        }
    }
    changes.extend(check.linked.iter().map(|&item| Change::Worn { avatar, item }));
    let notice = Some(Vec::from_iter(by_outcome(&check.told)).join(" ")).filter(|text| !text.is_empty());
    let detail = json!({ "step": STEP, "note": notice, "findings": check.findings });
    changes.push(Change::Record(Entry {
        kind: Kind::Step,
        trip,
        avatar: Some(avatar),
        detail,
        ..Entry::default()
    }));
    travel.record_anyway(avatar, changes).await;
    notice
}

struct Check<'a> {
    travel: &'a Travel,
    avatar: Uuid,
    ending: Ending,
    findings: Vec<Finding>,
    told: Vec<(Outcome, String)>,
    /// The objects that stay in Current Outfit. They count as worn from now on.
    linked: Vec<Uuid>,
}

impl Check<'_> {
    /// Returns whether the item has another asset than it had.
    async fn item(&mut self, Unchecked { item, was, is_worn }: Unchecked) -> Result<bool, Refusal> {
        let service = self.travel.grids.public_inventory();
        let Some(stored) = service.item(self.avatar, item).await? else { return Ok(false) };
        let was = was.filter(|was| *was != stored.asset);
        if let Some(was) = was
            && (stored.kind == Some(SCRIPT)
                || stored.kind == Some(OBJECT) && self.is_from_abroad(item).await?)
        {
            let outcome = match is_worn {
                true => self.keep_both(item, &stored, was).await.map(|()| Outcome::BothKept)?,
                false => Outcome::LeftChanged,
            };
            self.note("item-scripts-changed", item, &stored, "had its scripts changed abroad", outcome);
        }
        let folder = service.folder(self.avatar, stored.folder).await?;
        if folder.is_some_and(|folder| folder.kind == Some(CURRENT_OUTFIT)) {
            self.in_outfit(item, &stored).await?;
        }
        Ok(was.is_some())
    }

    /// Moves an item out of Current Outfit, unless something vouches for what it would put on.
    async fn in_outfit(&mut self, item: Uuid, stored: &Stored) -> Result<(), Refusal> {
        let (travel, avatar, is_link) = (self.travel, self.avatar, stored.kind == Some(LINK));
        let target = if is_link { stored.asset } else { item };
        let is_vouched_for = match travel.grids.find_item(avatar, target).await? {
            Lookup::Found(found) if found.owner != avatar => false,
            Lookup::Found(found) if found.kind == Some(OBJECT) => {
                self.linked.push(target);
                !self.is_from_abroad(target).await?
            }
            Lookup::Found(found) => found.kind != Some(LINK) && !found.is_object(),
            // Another grid could add an item under that id later.
            Lookup::Absent => false,
            // Body parts and clothes outside the Suitcase are hidden too, and on no trip's record.
            Lookup::Hidden => {
                self.linked.push(target);
                true
            }
        };
        if is_vouched_for {
            return Ok(());
        }
        self.linked.retain(|linked| *linked != target);
        // The public service deletes nothing, so a link goes to the Trash.
        let service = travel.grids.public_inventory();
        let trash = if is_link { service.folder_for(avatar, TRASH).await? } else { None };
        let folder = match trash {
            Some(trash) => trash,
            None => service.suitcase(avatar).await?.unwrap_or_default(),
        };
        let form =
            Form::default().with("PRINCIPAL", avatar).with("IDLIST[]", item).with("DESTLIST[]", folder);
        service.write("MOVEITEMS", form).await?;
        self.note(
            "outfit-link-removed",
            target,
            stored,
            "was taken out of Current Outfit",
            Outcome::InSuitcase,
        );
        // Vetting has told of what was taken off on the way home.
        if self.ending == Ending::Homecoming {
            self.told.pop();
        }
        Ok(())
    }

    async fn is_from_abroad(&self, item: Uuid) -> Result<bool, Refusal> {
        let (avatar, ending) = (self.avatar, self.ending);
        let answer = inventory::ask(&self.travel.grids, &self.travel.store, avatar, vec![item]).await;
        work(move || match answer.is_from_abroad(item, avatar) {
            // A simulator uploads an asset after it has written the item.
            _ if !answer.has_object(item) && ending != Ending::Login => {
                Err(Refusal::Write("its asset has not come"))
            }
            is_from_abroad => Ok(is_from_abroad),
        })
        .await?
    }

    /// Gives an item its earlier asset back, after making a new item of the other grid's.
    async fn keep_both(&self, item: Uuid, stored: &Stored, was: Uuid) -> Result<(), Refusal> {
        let service = self.travel.grids.public_inventory();
        let copy = (stored.fields.clone())
            .with("ID", derived_id(format!("changed {item} {}", stored.asset)))
            .with("Folder", service.suitcase(self.avatar).await?.unwrap_or_default())
            .with("Name", format_args!("{:.46} (changed abroad)", stored.fields.text("Name")));
        service.write("ADDITEM", copy).await?;
        service.write("UPDATEITEM", stored.fields.clone().with("AssetID", was)).await
    }

    fn note(&mut self, kind: &str, item: Uuid, stored: &Stored, what: &str, outcome: Outcome) {
        let name = printable(stored.fields.text("Name"));
        let (path, text) = (format!("inventory/{item}"), format!("'{name}' {what}"));
        self.findings.push(Finding::new(Class::Ordinary, kind, path, text).ending(outcome));
        self.told.push((outcome, name));
    }
}

//! The changes that other grids make to a resident's inventory.

use std::time::SystemTime;

use gridward_net::Caller;
use gridward_store::{Change, Login, Unchecked};
use gridward_trust::{Mode, audit::Entry};
use gridward_wire::{Malformed, form::Form};
use uuid::Uuid;

use super::entry;
use crate::{
    grids::{
        Robust,
        inventory::{CURRENT_OUTFIT, LINK, Lookup, SCRIPT, Stored},
    },
    refusal::Refusal,
    routes::services::{
        Services,
        deliveries::{self, Verdict},
    },
    trip::{comparison, inventory, work},
};

/// In one read, move or deletion. Each costs up to three calls to the grid.
pub(super) const MAX_LISTED: usize = 2000;

/// A change that another grid asks for.
pub(super) struct Write {
    owner: Uuid,
    what: What,
}

enum What {
    AddItem {
        is_link: bool,
        item: Uuid,
        folder: Uuid,
        asset: Uuid,
    },
    UpdateItem {
        item: Uuid,
        folder: Uuid,
        asset: Uuid,
    },
    MoveItems {
        items: Vec<Uuid>,
        folders: Vec<Uuid>,
    },
    AddFolder {
        parent: Uuid,
    },
    ChangeFolder {
        folder: Uuid,
        parent: Uuid,
    },
    /// The grid decides: one that shows only the Suitcase refuses these.
    Delete {
        items: Vec<Uuid>,
        folders: Vec<Uuid>,
    },
}

impl Write {
    pub(super) async fn read(services: &Services, form: &Form) -> Result<Option<Self>, Refusal> {
        let list = |name| match form.ids(name)? {
            ids if ids.len() <= MAX_LISTED => Ok(ids),
            _ => Err(Malformed::new(format_args!("{name} lists at most {MAX_LISTED} ids"))),
        };
        let (method, asset) = (form.text("METHOD"), form.id("AssetID"));
        let what = match method {
            "ADDITEM" => What::AddItem {
                is_link: form.text("AssetType").parse() == Ok(LINK),
                item: form.id("ID")?,
                folder: form.id("Folder")?,
                asset: asset?,
            },
            "UPDATEITEM" => {
                What::UpdateItem { item: form.id("ID")?, folder: form.id("Folder")?, asset: asset? }
            }
            "ADDFOLDER" => What::AddFolder { parent: form.id("ParentID")? },
            "UPDATEFOLDER" | "MOVEFOLDER" => {
                What::ChangeFolder { folder: form.id("ID")?, parent: form.id("ParentID")? }
            }
            "MOVEITEMS" => match (list("IDLIST[]")?, list("DESTLIST[]")?) {
                (items, folders) if items.len() == folders.len() => What::MoveItems { items, folders },
                _ => return Err(Malformed::new("MOVEITEMS takes a folder for each item").into()),
            },
            "DELETEITEMS" => What::Delete { items: list("ITEMS[]")?, folders: Vec::new() },
            "DELETEFOLDERS" => What::Delete { items: Vec::new(), folders: list("FOLDERS[]")? },
            // It names no owner.
            "PURGEFOLDER" => {
                let folder = form.id("ID")?;
                let found = services.grids.public_inventory().folder(Uuid::nil(), folder).await?;
                let what = What::Delete { items: Vec::new(), folders: vec![folder] };
                return Ok(Some(Self { owner: found.map(|found| found.owner).unwrap_or_default(), what }));
            }
            _ => return Ok(None),
        };
        let owner =
            if method.starts_with("MOVE") || method.starts_with("DELETE") { "PRINCIPAL" } else { "Owner" };
        Ok(Some(Self { owner: form.id(owner)?, what }))
    }

    /// Judges the write and puts it on record, before the grid sees it. `None` refuses it.
    pub(super) async fn judge(
        &self,
        services: &Services,
        caller: &Caller,
        form: Form,
    ) -> Result<Option<Verdict>, Refusal> {
        let (owner, observing) = (self.owner, services.policy.load().observe_only());
        // The far simulator has the only copy of what it adds, unless that is a link.
        let is_property = matches!(self.what, What::AddItem { .. } | What::AddFolder { .. })
            && form.text("AssetType").parse() != Ok(LINK);
        let abroad = services
            .store
            .abroad(owner)
            .await
            .or_else(|error| if is_property { Ok(None) } else { Err(error) })?;
        let mut entry =
            Entry { trip: abroad.as_ref().and_then(|login| login.trip), ..entry(caller, &form, owner) };
        let is_delivery = is_property && (abroad.is_none() || !caller.own && !services.is_admitted(caller));
        let verdict = match &abroad {
            _ if is_delivery && observing => {
                services.may_contact(caller, None, None).map(|()| self.written())
            }
            _ if is_delivery => match deliveries::judge(services, caller, form.clone()).await {
                Ok(verdict) => return Ok(Some(verdict)),
                Err(refusal) => Err(refusal),
            },
            Some(login) => self.check(services, caller, login).await,
            None => Err(Refusal::Write("its owner is not abroad")),
        };
        let mut changes = match verdict {
            Ok(changes) => changes,
            Err(refusal @ (Refusal::Write(_) | Refusal::Policy(_) | Refusal::OverQuota)) => {
                let word = if observing { "Would refuse" } else { "Refused" };
                // Not as the trip's own reason: the trip went well.
                entry
                    .detail
                    .as_object_mut()
                    .map(|detail| detail.insert("refused".into(), format!("{word}: {refusal}").into()));
                if !observing {
                    services.journal.record(caller, refusal.code(), entry);
                    return Ok(None);
                }
                self.written()
            }
            Err(other) => return Err(other),
        };
        let dresses = changes.iter().any(|change| matches!(change, Change::Unchecked { .. }));
        changes.push(Change::Record(entry));
        deliveries::record_or_hold(services, caller, form, changes, is_property && !dresses || observing)
            .await
            .map(Some)
    }

    fn written(&self) -> Vec<Change> {
        match self.what {
            What::AddItem { asset, .. } | What::UpdateItem { asset, .. } => {
                vec![Change::WrittenOutside { avatar: self.owner, asset }]
            }
            _ => Vec::new(),
        }
    }

    /// Returns what must be remembered of a write that may go on.
    async fn check(
        &self,
        services: &Services,
        caller: &Caller,
        login: &Login,
    ) -> Result<Vec<Change>, Refusal> {
        services.may_contact(caller, None, None)?;
        let avatar = self.owner;
        let suitcase = Suitcase { service: services.grids.public_inventory(), owner: avatar };
        let (mut changes, mut unchecked) = (Vec::new(), Vec::new());
        let mut lands_in = |item, folder: Stored| {
            unchecked.extend((folder.kind == Some(CURRENT_OUTFIT)).then_some(Unchecked {
                item,
                was: None,
                is_worn: false,
            }));
        };
        match &self.what {
            &What::AddItem { item, folder, is_link, .. } => {
                lands_in(item, suitcase.folder(folder).await?);
                let is_taken = match services.grids.find_item(avatar, item).await? {
                    Lookup::Found(_) => true,
                    Lookup::Absent => false,
                    Lookup::Hidden => services.store.is_known_abroad(avatar, item).await,
                };
                if is_taken {
                    return Err(Refusal::Write("an item with that id exists"));
                }
                // A link holds an item's id, and no asset.
                changes = if is_link { Vec::new() } else { self.written() };
            }
            &What::UpdateItem { item, folder, asset } => {
                let stored = suitcase.item(item).await?;
                suitcase.folder(folder).await?;
                if stored.asset != asset {
                    changes = if stored.kind == Some(LINK) { Vec::new() } else { self.written() };
                    if stored.is_object() || matches!(stored.kind, Some(SCRIPT | LINK)) {
                        unchecked.push(replaced(services, login, (item, &stored), &mut changes).await?);
                    }
                }
            }
            What::MoveItems { items, folders } => {
                for (&item, &folder) in items.iter().zip(folders) {
                    suitcase.item(item).await?;
                    lands_in(item, suitcase.folder(folder).await?);
                }
            }
            // The grid itself refuses a folder's id that exists.
            &What::AddFolder { parent } => suitcase.takes_folders(parent).await?,
            &What::ChangeFolder { folder, parent } => {
                if suitcase.folder(folder).await?.folder != parent {
                    suitcase.takes_folders(parent).await?;
                }
            }
            What::Delete { items, folders } => {
                for &item in items {
                    suitcase.item(item).await?;
                }
                for &folder in folders {
                    suitcase.folder(folder).await?;
                }
            }
        }
        if !unchecked.is_empty()
            && !services.policy.load().observe_only()
            && comparison::mode_after(
                &services.policy,
                &services.store,
                avatar,
                &login.visited,
                SystemTime::now(),
            )
            .await
                == Mode::Restore
        {
            changes.extend(unchecked.into_iter().map(|unchecked| Change::Unchecked { avatar, unchecked }));
        }
        Ok(changes)
    }
}

/// An item gets another asset. The scripts that it has now stay its owner's choice, if they are.
async fn replaced(
    services: &Services,
    login: &Login,
    (item, stored): (Uuid, &Stored),
    changes: &mut Vec<Change>,
) -> Result<Unchecked, Refusal> {
    let (avatar, mut is_worn) = (login.avatar, false);
    if stored.is_object() {
        let answer = inventory::ask(&services.grids, &services.store, avatar, vec![item]).await;
        if let Some(mut scripts) = work(move || answer.chosen_scripts(item, avatar)).await? {
            scripts.extend(services.store.chosen_scripts(avatar, item).await?);
            changes.push(Change::Chosen { avatar, item, scripts });
        }
        // Without a snapshot, any item may be one that was worn out.
        is_worn = services.store.snapshot_on(login.trip.unwrap_or_default()).await?.is_none()
            || services.store.is_known_abroad(avatar, item).await;
    }
    Ok(Unchecked { item, was: Some(stored.asset), is_worn })
}

/// What the public service shows of one resident's inventory: as a rule, the Suitcase and Current Outfit.
struct Suitcase {
    service: Robust,
    owner: Uuid,
}

impl Suitcase {
    async fn folder(&self, folder: Uuid) -> Result<Stored, Refusal> {
        let found = self.service.folder(self.owner, folder).await?.filter(|found| found.owner == self.owner);
        found.ok_or(Refusal::Write("that folder is not in the Suitcase or Current Outfit"))
    }

    /// A viewer wears what is in the folders below Current Outfit too, and makes none there.
    async fn takes_folders(&self, parent: Uuid) -> Result<(), Refusal> {
        match self.folder(parent).await?.kind {
            Some(CURRENT_OUTFIT) => Err(Refusal::Write("Current Outfit takes no folders")),
            _ => Ok(()),
        }
    }

    async fn item(&self, item: Uuid) -> Result<Stored, Refusal> {
        let outside = Refusal::Write("that item is not in the Suitcase or Current Outfit");
        let found = self.service.item(self.owner, item).await?.filter(|found| found.owner == self.owner);
        let found = found.ok_or(outside.clone())?;
        match self.folder(found.folder).await {
            Err(Refusal::Write(_)) => Err(outside),
            held => held.map(|_| found),
        }
    }
}

//! Gifts, purchases and returned objects that reach a resident who is not abroad.
//!
//! The far simulator destroys its own copy whatever we answer (`Scene.GiveInventoryItem`). So a
//! delivery is taken, and one that may not be taken is kept in quarantine, with its assets.

use std::{net::IpAddr, time::SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use gridward_net::Caller;
use gridward_store::{Change, HELD_ASSET, StoreError};
use gridward_trust::{
    audit::{Entry, Kind, Outcome},
    derived_id,
    quota::Placement,
};
use gridward_wire::{form::Form, xmlrpc::Struct};
use serde_json::json;
use uuid::Uuid;

use super::Services;
use crate::{
    grids::{
        INVENTORY_OFFERED,
        inventory::{CURRENT_OUTFIT, LINK, Lookup},
    },
    refusal::Refusal,
};

/// The types of the root, in both spellings, of Current Outfit and of the Suitcase.
const SPECIAL_FOLDERS: [i32; 4] = [8, 9, CURRENT_OUTFIT, 100];
/// The asset types of links to an item and to a folder.
const LINKS: [i32; 2] = [LINK, 25];

/// What becomes of an `ADDITEM` or an `ADDFOLDER`.
pub(super) enum Verdict {
    /// The grid gets this form.
    Take(Form),
    /// The sender is told yes, so that it sends the assets too.
    Held,
}

pub(super) async fn judge(services: &Services, caller: &Caller, form: Form) -> Result<Verdict, Refusal> {
    let (owner, id, is_item) = (form.id("Owner")?, form.id("ID")?, form.text("METHOD") == "ADDITEM");
    let (field, barred) = if is_item { ("AssetType", &LINKS[..]) } else { ("Type", &SPECIAL_FOLDERS[..]) };
    if form.text(field).parse().ok().is_none_or(|kind| barred.contains(&kind)) {
        return Err(Refusal::Write("a link or a system folder is no delivery"));
    }
    let admitted = services.may_contact(caller, None, None);
    let admitted = admitted.and_then(|()| spend(services, caller, Placement::Taken, 1, 0));
    if let Err(refusal) = admitted {
        return match is_item {
            true => hold_item(services, caller, &form, refusal).await.map(|()| Verdict::Held),
            // Its items follow all the same.
            false => Err(refusal),
        };
    }

    // After a no, the sender tries the folder for the item's type, and then the Suitcase itself.
    let folder = form.id(if is_item { "Folder" } else { "ParentID" })?;
    let found = services.grids.public_inventory().folder(owner, folder).await?;
    if found.is_none_or(|found| found.owner != owner || found.kind == Some(CURRENT_OUTFIT)) {
        return Err(Refusal::Write("that folder is not in the Suitcase"));
    }
    // The grid refuses a folder's id that exists, but writes over an item's. Where it hides items
    // from us, only an id that the sender could not choose is surely free.
    let taken = Err(Refusal::Write("an item with that id exists"));
    let stored = match if is_item { services.grids.find_item(owner, id).await? } else { Lookup::Absent } {
        Lookup::Found(_) => return taken,
        Lookup::Absent => id,
        Lookup::Hidden => match services.grids.find_item(owner, renamed(id)).await? {
            Lookup::Found(_) => return taken,
            // A link in Current Outfit may be waiting for it.
            _ if services.store.is_known_abroad(owner, renamed(id)).await => Uuid::new_v4(),
            _ => renamed(id),
        },
    };
    let form = form.with("ID", stored);

    let mut entry = super::inventory::entry(caller, &form, owner);
    entry.detail.as_object_mut().map(|detail| detail.insert("delivery".into(), true.into()));
    let written = form.id("AssetID").ok().map(|asset| Change::WrittenOutside { avatar: owner, asset });
    record_or_hold(services, caller, form, written.into_iter().chain([Change::Record(entry)]).collect(), true)
        .await
}

/// Records an addition. An item that the record has no room for is held, since its sender keeps no copy.
pub(super) async fn record_or_hold(
    services: &Services,
    caller: &Caller,
    form: Form,
    changes: Vec<Change>,
    must_go_on: bool,
) -> Result<Verdict, Refusal> {
    match services.record_write(changes, must_go_on).await {
        Err(full @ StoreError::TableFull(_))
            if form.text("METHOD") == "ADDITEM" && form.text("AssetType").parse() != Ok(LINK) =>
        {
            hold_item(services, caller, &form, full.into()).await.map(|()| Verdict::Held)
        }
        recorded => Ok(recorded.map(|()| Verdict::Take(form))?),
    }
}

/// An offer names the item by the id that its sender gave it, which may not be the one that it has.
pub(crate) async fn follow_renaming(services: &Services, message: Struct) -> Struct {
    let offer = STANDARD.encode([INVENTORY_OFFERED]);
    let bucket = STANDARD.decode(message.text("binary_bucket").unwrap_or("")).unwrap_or_default();
    let offered = bucket.split_first().filter(|_| message.text("dialog") == Some(&offer));
    if let Some((kind, id)) = offered
        && let (Ok(id), Ok(to)) = (Uuid::from_slice(id).map(renamed), message.id("to_agent_id"))
        && let Ok(Lookup::Found(_)) = services.grids.find_item(to, id).await
    {
        let bucket = STANDARD.encode([&[*kind], id.as_bytes().as_slice()].concat());
        return message.with("binary_bucket", bucket).with("im_session_id", id);
    }
    message
}

/// The resident for whom an upload that is refused should be kept. An upload names nobody.
pub(super) async fn recipient(services: &Services, caller: &Caller) -> Option<Uuid> {
    let owner = services.hosts.served_by(caller.address)?;
    services.grids.public_inventory().suitcase(owner).await.ok().flatten().map(|_| owner)
}

/// Keeps an upload, whole.
pub(super) async fn hold_asset(
    services: &Services,
    caller: &Caller,
    owner: Uuid,
    (id, name): (Uuid, String),
    upload: Bytes,
    refusal: &Refusal,
) -> Result<(), Refusal> {
    hold(services, caller, owner, refusal, (id, name, HELD_ASSET.to_owned()), upload.into()).await
}

async fn hold_item(
    services: &Services,
    caller: &Caller,
    form: &Form,
    refusal: Refusal,
) -> Result<(), Refusal> {
    let owner = form.id("Owner")?;
    if services.grids.public_inventory().suitcase(owner).await?.is_none() {
        return Err(Refusal::Write("its owner does not live here"));
    }
    let reason = format!("A delivery from {} was not taken. {refusal}", caller.address);
    let object = json!({ "delivery": form.to_body() }).to_string().into();
    hold(services, caller, owner, &refusal, (form.id("ID")?, form.text("Name").to_owned(), reason), object)
        .await
}

async fn hold(
    services: &Services,
    caller: &Caller,
    avatar: Uuid,
    refusal: &Refusal,
    (item, name, reason): (Uuid, String, String),
    object: Vec<u8>,
) -> Result<(), Refusal> {
    let (now, trip) = (SystemTime::now(), case(caller.address, avatar));
    spend(services, caller, Placement::Held, 1, object.len())?;
    let about = Entry {
        trip: Some(trip),
        avatar: Some(avatar),
        from: services.hosts.grid_of(caller).map(|grid| grid.to_string()),
        outcome: Some(Outcome::Refused),
        detail: json!({ "delivery": name, "caller": caller.address }),
        ..Entry::default()
    };
    let record = Change::Record(Entry { kind: Kind::Refusal, ..refusal.to_entry(about) });
    let name = gridward_wire::text::printable(&name);
    Ok(services
        .store
        .commit_or_keep(now, vec![record, Change::Quarantine { trip, avatar, item, name, reason, object }])
        .await?)
}

/// The id under which one sender's deliveries to one resident are held. Every node finds the same.
fn case(sender: IpAddr, owner: Uuid) -> Uuid {
    derived_id(format!("delivery {sender} {owner}"))
}

fn renamed(item: Uuid) -> Uuid {
    derived_id(format!("item {item}"))
}

/// Counts a delivery against its sender's quota.
pub(super) fn spend(
    services: &Services,
    caller: &Caller,
    placement: Placement,
    things: u64,
    bytes: usize,
) -> Result<(), Refusal> {
    let spent = services.deliveries.lock().spend(caller.address, placement, things, bytes, SystemTime::now());
    spent.or(Err(Refusal::OverQuota))
}

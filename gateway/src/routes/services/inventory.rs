//! `/xinventory`, through which other grids read and write a travelling resident's Suitcase.
//!
//! Stock asks nobody who they are, and judges a write by the folder that the caller claims
//! (`HGSuitcaseInventoryService`). Here it is judged by where the item really is.

use std::time::SystemTime;

use gridward_trust::audit::{Entry, Kind};
use gridward_wire::{Malformed, avatar, avatar::AvatarData, form::Form, gzip};
use http::StatusCode;
use http_body_util::Either;
use serde_json::json;
use uuid::Uuid;

use super::{FORM, MAX_FORM_BYTES, Services, deliveries, deliveries::Verdict};
use crate::{
    cluster::Message,
    grids::Robust,
    http::{Caller, Request, Response, body, reply},
    refusal::Refusal,
    store::{Change, Login},
};

/// Each costs two calls to the grid.
const MAX_MOVED_ITEMS: usize = 2000;
const STOCKS_NO: &str = r#"<?xml version="1.0"?><ServerResponse><RESULT>False</RESULT></ServerResponse>"#;

/// A change that another grid asks for.
struct Write {
    owner: Uuid,
    what: What,
}

enum What {
    AddItem { item: Uuid, folder: Uuid },
    UpdateItem { item: Uuid, folder: Uuid },
    MoveItems { items: Vec<Uuid>, folders: Vec<Uuid> },
    AddFolder { parent: Uuid },
    ChangeFolder { folder: Uuid, parent: Uuid },
}

pub(crate) async fn handle(
    services: &Services,
    caller: &Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, incoming) = request.into_parts();
    let text = body::read_plain(&head.headers, incoming, MAX_FORM_BYTES).await?;
    let form = read_form(&text)?;
    let method = form.text("METHOD");
    if let Ok(avatar) = form.id("PRINCIPAL").or_else(|_| form.id("Owner")) {
        if services.hosts.served_by(caller.address) != Some(avatar) {
            services.cluster.tell(Message::Serves(caller.address, avatar));
        }
        services.hosts.serves(caller.address, avatar);
    }
    let no = || Ok(reply::with_body(StatusCode::OK, "text/xml", STOCKS_NO));
    let form = match Write::read(&form)? {
        Some(write) => match judge(services, caller, &write, form).await? {
            Some(Verdict::Take(form)) => form,
            Some(Verdict::Held) => {
                return Ok(reply::with_body(StatusCode::OK, "text/xml", STOCKS_NO.replace("False", "True")));
            }
            None => return no(),
        },
        None if method.starts_with("GET") => {
            let finds_folder = matches!(method, "GETROOTFOLDER" | "GETFOLDERFORTYPE");
            match may_read(services, caller, form.id("PRINCIPAL").unwrap_or_default(), finds_folder).await {
                Ok(()) => form,
                Err(refusal) => {
                    services.journal.count(refusal.code());
                    return if finds_folder { stand_in_folder(&form) } else { no() };
                }
            }
        }
        // What is left deletes, purges or makes a whole inventory, and stock refuses those too.
        None => return no(),
    };
    Ok(services.upstream.resend(caller.address, head, FORM, form.to_body()).await?.map(Either::Left))
}

/// While a resident is at home, a far simulator needs only to find the folder for a delivery.
async fn may_read(
    services: &Services,
    caller: &Caller,
    owner: Uuid,
    finds_folder: bool,
) -> Result<(), Refusal> {
    services.may_contact(caller, None, None)?;
    let is_open = finds_folder || caller.own || services.policy.load().observe_only();
    // A store that cannot be read must not empty a traveller's inventory.
    if is_open || services.store.abroad(owner).await != Ok(None) { Ok(()) } else { Err(Refusal::AtHome) }
}

/// A folder that does not exist. With none, a blocked grid would destroy what it has for a
/// resident without even sending it.
fn stand_in_folder(form: &Form) -> Result<Response, Refusal> {
    let (owner, kind) = (form.id("PRINCIPAL")?, form.text("TYPE").parse::<i16>().unwrap_or(-1));
    let (id, parent) = (Uuid::from_u64_pair(1, kind.cast_unsigned().into()), Uuid::nil());
    let folder = format!(
        r#"<?xml version="1.0"?><ServerResponse><folder type="List"><ParentID>{parent}</ParentID><Type>{kind}</Type><Version>1</Version><Name>Deliveries</Name><Owner>{owner}</Owner><ID>{id}</ID></folder></ServerResponse>"#
    );
    Ok(reply::with_body(StatusCode::OK, "text/xml", folder))
}

/// A call to one of Robust's services. Nearly any bytes are a form, so this is what makes one broken.
pub(super) fn read_form(text: &[u8]) -> Result<Form, Malformed> {
    // Each stray byte would go on as nine.
    str::from_utf8(text).map_err(|_| Malformed::new("the form is not UTF-8"))?;
    let form = Form::parse(text)?;
    if form.text("METHOD").is_empty() { Err(Malformed::new("METHOD is missing")) } else { Ok(form) }
}

/// The record of a write.
pub(super) fn entry(caller: &Caller, form: &Form, owner: Uuid) -> Entry {
    let detail = json!({
        "method": form.text("METHOD"),
        "id": form.id("ID").ok(),
        "name": form.text("Name"),
        "asset": form.id("AssetID").ok(),
        "caller": caller.address,
    });
    Entry { kind: Kind::InventoryWrite, avatar: Some(owner), detail, ..Entry::default() }
}

/// Judges a write and puts it on record, before the grid sees it. `None` refuses it.
async fn judge(
    services: &Services,
    caller: &Caller,
    write: &Write,
    form: Form,
) -> Result<Option<Verdict>, Refusal> {
    let observing = services.policy.load().observe_only();
    let is_addition = matches!(write.what, What::AddItem { .. } | What::AddFolder { .. });
    // A store that cannot be read must not cost anyone a delivery.
    let abroad = services
        .store
        .abroad(write.owner)
        .await
        .or_else(|error| if is_addition { Ok(None) } else { Err(error) })?;
    let mut entry =
        Entry { trip: abroad.as_ref().and_then(|login| login.trip), ..entry(caller, &form, write.owner) };
    let is_delivery = is_addition && (abroad.is_none() || !caller.own && !services.is_admitted(caller));
    let verdict = match &abroad {
        _ if is_delivery && observing => services.may_contact(caller, None, None),
        _ if is_delivery => match deliveries::judge(services, caller, form.clone()).await {
            Ok(verdict) => return Ok(Some(verdict)),
            Err(refusal) => Err(refusal),
        },
        Some(login) => check(services, caller, write, login).await,
        None => Err(Refusal::Write("its owner is not abroad")),
    };
    match verdict {
        Ok(()) => {}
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
        }
        Err(other) => return Err(other),
    }
    let written = match write.what {
        What::AddItem { item, .. } | What::UpdateItem { item, .. } => {
            Some(Change::WrittenOutside { avatar: write.owner, item })
        }
        _ => None,
    };
    services
        .store
        .commit(SystemTime::now(), written.into_iter().chain([Change::Record(entry)]).collect())
        .await?;
    services.hosts.wrote();
    services.cluster.tell(Message::Wrote);
    Ok(Some(Verdict::Take(form)))
}

async fn check(services: &Services, caller: &Caller, write: &Write, login: &Login) -> Result<(), Refusal> {
    services.may_contact(caller, None, None)?;
    let ((inventory, sees_all), owner) = (services.grids.inventory(), write.owner);
    let suitcase = Suitcase { service: services.grids.public_inventory(), owner };
    match &write.what {
        What::AddItem { item, folder } => {
            suitcase.holds_folder(*folder).await?;
            if inventory.item(owner, *item).await?.is_some()
                || !sees_all
                    && (wore_out(services, login, *item).await?
                        || services.store.has_travelled(owner, *item).await?)
            {
                return Err(Refusal::Write("an item with that id exists"));
            }
        }
        What::UpdateItem { item, folder } => {
            suitcase.holds_item(*item).await?;
            suitcase.holds_folder(*folder).await?;
        }
        What::MoveItems { items, folders } => {
            for (item, folder) in items.iter().zip(folders) {
                suitcase.holds_item(*item).await?;
                suitcase.holds_folder(*folder).await?;
            }
        }
        // The grid itself refuses a folder's id that exists.
        What::AddFolder { parent } => drop(suitcase.holds_folder(*parent).await?),
        What::ChangeFolder { folder, parent } => {
            if suitcase.holds_folder(*folder).await? != *parent {
                suitcase.holds_folder(*parent).await?;
            }
        }
    }
    Ok(())
}

/// A standalone hides items outside the Suitcase, and shows a worn one only after a delay. But
/// the ids that a far grid knows are those that the resident has worn abroad.
async fn wore_out(services: &Services, login: &Login, item: Uuid) -> Result<bool, Refusal> {
    let Some(packed) = services.store.snapshot_on(login.trip.unwrap_or_default()).await? else {
        return Ok(false);
    };
    let search = move || {
        let avatar = AvatarData::parse(&gzip::inflate(&packed, avatar::MAX_BYTES).ok()?).ok()?;
        let looks = avatar.appearance().unwrap_or_default();
        let worn = avatar.attachments().iter().filter_map(|attachment| attachment.item().ok());
        let mut items =
            worn.chain(looks.listed.iter().map(|it| it.item)).chain(looks.wearables.iter().map(|it| it.item));
        Some(items.any(|worn| worn == item))
    };
    Ok(crate::trip::cpu::work(search).await?.unwrap_or(false))
}

/// One resident's Suitcase and Current Outfit. The public service shows a folder only if it is there.
struct Suitcase {
    service: Robust,
    owner: Uuid,
}

impl Suitcase {
    /// Returns the folder's parent.
    async fn holds_folder(&self, folder: Uuid) -> Result<Uuid, Refusal> {
        let found = self.service.folder(self.owner, folder).await?.filter(|found| found.owner == self.owner);
        found
            .map(|found| found.folder)
            .ok_or(Refusal::Write("that folder is not in the Suitcase or Current Outfit"))
    }

    async fn holds_item(&self, item: Uuid) -> Result<(), Refusal> {
        let outside = Refusal::Write("that item is not in the Suitcase or Current Outfit");
        let found = self.service.item(self.owner, item).await?.filter(|found| found.owner == self.owner);
        match self.holds_folder(found.ok_or(outside.clone())?.folder).await {
            Err(Refusal::Write(_)) => Err(outside),
            held => held.map(drop),
        }
    }
}

impl Write {
    fn read(form: &Form) -> Result<Option<Self>, Refusal> {
        let what = match form.text("METHOD") {
            "ADDITEM" => What::AddItem { item: form.id("ID")?, folder: form.id("Folder")? },
            "UPDATEITEM" => What::UpdateItem { item: form.id("ID")?, folder: form.id("Folder")? },
            "ADDFOLDER" => What::AddFolder { parent: form.id("ParentID")? },
            "UPDATEFOLDER" | "MOVEFOLDER" => {
                What::ChangeFolder { folder: form.id("ID")?, parent: form.id("ParentID")? }
            }
            "MOVEITEMS" => match (form.ids("IDLIST[]")?, form.ids("DESTLIST[]")?) {
                (items, folders) if items.len() == folders.len() && items.len() <= MAX_MOVED_ITEMS => {
                    What::MoveItems { items, folders }
                }
                _ => {
                    let cause =
                        format_args!("MOVEITEMS takes up to {MAX_MOVED_ITEMS} items, each with a folder");
                    return Err(Malformed::new(cause).into());
                }
            },
            _ => return Ok(None),
        };
        let owner = if form.text("METHOD").starts_with("MOVE") { "PRINCIPAL" } else { "Owner" };
        Ok(Some(Self { owner: form.id(owner)?, what }))
    }
}

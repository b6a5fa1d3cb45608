//! `/xinventory`, through which other grids read and write a travelling resident's Suitcase.
//!
//! Stock asks nobody who they are, and judges a write by the folder that the caller claims
//! (`HGSuitcaseInventoryService`). Here it is judged by where the item really is.

mod writes;

use gridward_net::{Caller, Request, Response, body, client, full, reply, streamed};
use gridward_trust::audit::{Entry, Kind};
use gridward_wire::{Malformed, form::Form, json::parse_id};
use http::StatusCode;
use quick_cache::sync::Cache;
use serde_json::json;
use uuid::Uuid;

use self::writes::Write;
use super::{FORM, MAX_FORM_BYTES, Services, deliveries::Verdict};
use crate::{cluster::Message, refusal::Refusal, trip::cache};

const STOCKS_NO: &str = r#"<?xml version="1.0"?><ServerResponse><RESULT>False</RESULT></ServerResponse>"#;

/// The folders that travellers open in a day or so.
const MAX_FOLDERS: usize = 32_768;

/// Whose each folder is that another grid has read; `None` for one that the grid does not show.
pub(crate) struct FolderOwners(Cache<Uuid, Option<Uuid>>);

impl Default for FolderOwners {
    fn default() -> Self {
        Self(cache(MAX_FOLDERS))
    }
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
    note_reader(services, caller, &form);
    let no = || Ok(reply::with_body(StatusCode::OK, "text/xml", STOCKS_NO));
    let form = match Write::read(services, &form).await? {
        Some(write) => match write.judge(services, caller, form).await? {
            Some(Verdict::Take(form)) => form,
            Some(Verdict::Held) => {
                return Ok(reply::with_body(StatusCode::OK, "text/xml", STOCKS_NO.replace("False", "True")));
            }
            None => return no(),
        },
        None if method.starts_with("GET") => {
            match async {
                services.may_contact(caller, None, None)?;
                may_read(services, caller, &form).await
            }
            .await
            {
                Ok(()) => form,
                Err(refusal) => {
                    services.journal.count(refusal.code());
                    return if finds_folder(&form) { stand_in_folder(&form) } else { no() };
                }
            }
        }
        // What is left makes a whole inventory.
        None if services.policy.load().observe_only() => form,
        None => return no(),
    };
    let answer = services.inventory.resend(caller.address, head, FORM, form.to_body()).await?;
    if !goes_by_id(&form) || caller.own || services.policy.load().observe_only() {
        return Ok(answer.map(streamed));
    }
    // The grid answers these whoever owns the thing, so naming a traveller must not open another's Suitcase.
    let (head, answer) = answer.into_parts();
    let answer = client::read_reply(answer, MAX_FORM_BYTES).await.map_err(Refusal::GridDown)?;
    let (text, principal) = (String::from_utf8_lossy(&answer), form.id("PRINCIPAL")?.to_string());
    match text.split("<Owner>").skip(1).all(|rest| rest.starts_with(&principal)) {
        true => Ok(Response::from_parts(head, full(answer))),
        false => no(),
    }
}

/// The body to send on, if [`handle`] would pass this read and its answer on.
pub(crate) async fn passes(services: &Services, caller: &Caller, body: &[u8]) -> Option<String> {
    let form =
        read_form(body).ok().filter(|form| form.text("METHOD").starts_with("GET") && !goes_by_id(form))?;
    note_reader(services, caller, &form);
    (services.is_admitted(caller) && may_read(services, caller, &form).await.is_ok()).then(|| form.to_body())
}

/// An asset upload names nobody, so it is put down to the resident whom its simulator last asked about.
fn note_reader(services: &Services, caller: &Caller, form: &Form) {
    if let Ok(avatar) = form.id("PRINCIPAL").or_else(|_| form.id("Owner"))
        && services.hosts.served_by(caller.address) != Some(avatar)
    {
        services.cluster.tell(Message::Serves(caller.address, avatar));
        services.hosts.serves(caller.address, avatar);
    }
}

fn finds_folder(form: &Form) -> bool {
    matches!(form.text("METHOD"), "GETROOTFOLDER" | "GETFOLDERFORTYPE")
}

fn goes_by_id(form: &Form) -> bool {
    matches!(form.text("METHOD"), "GETITEM" | "GETMULTIPLEITEMS" | "GETFOLDER")
}

/// While a resident is at home, a far simulator needs only to find the folder for a delivery.
async fn may_read(services: &Services, caller: &Caller, form: &Form) -> Result<(), Refusal> {
    let is_open = finds_folder(form) || caller.own || services.policy.load().observe_only();
    let owner = form.id("PRINCIPAL").unwrap_or_default();
    if is_open || services.store.is_abroad(owner).await && owns_folders(services, owner, form).await? {
        Ok(())
    } else {
        Err(Refusal::AtHome)
    }
}

/// Only the Suitcase service asks whose folder it lists. With another, naming a traveller would open anyone's.
async fn owns_folders(services: &Services, owner: Uuid, form: &Form) -> Result<bool, Refusal> {
    let named = match form.text("METHOD") {
        "GETFOLDERCONTENT" | "GETFOLDERITEMS" => vec![form.text("FOLDER")],
        "GETMULTIPLEFOLDERSCONTENT" => Vec::from_iter(form.text("FOLDERS").splitn(writes::MAX_LISTED, ',')),
        _ => return Ok(true),
    };
    // The grid reads whatever is missing or misspelt as the zero id, which is the parent of every root folder.
    if !form.text("COUNT").is_empty() && form.text("COUNT").parse() != Ok(named.len()) {
        return Ok(false);
    }
    for text in named {
        let Some(folder) = parse_id(text).filter(|folder| !folder.is_nil()) else { return Ok(false) };
        let found = match services.folder_owners.0.get(&folder) {
            Some(known) => known,
            None => Box::pin(ask_owner(services, owner, folder)).await?,
        };
        if found.is_some_and(|found| found != owner) {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn ask_owner(services: &Services, reader: Uuid, folder: Uuid) -> Result<Option<Uuid>, Refusal> {
    let owner = services.grids.public_inventory().folder(reader, folder).await?.map(|found| found.owner);
    services.folder_owners.0.insert(folder, owner);
    Ok(owner)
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

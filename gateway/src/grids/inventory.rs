//! An inventory service, and the asset service beside it.

use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_wire::{form::Form, xml::Element};
use http::Method;
use uuid::Uuid;

use super::{Grids, Robust};
use crate::refusal::Refusal;

/// An object of 255 prims is about 1 MB as an asset.
const MAX_OBJECT_BYTES: usize = 16 << 20;

/// Types of assets and folders.
pub(crate) const OBJECT: i32 = 6;
pub(crate) const SCRIPT: i32 = 10;
pub(crate) const TRASH: i32 = 14;
pub(crate) const LINK: i32 = 24;
pub(crate) const CURRENT_OUTFIT: i32 = 46;
/// An inventory type that viewers wear as they do an object.
const ATTACHMENT: i32 = 17;

/// An inventory item or folder.
pub(crate) struct Stored {
    pub(crate) owner: Uuid,
    pub(crate) folder: Uuid,
    /// Nil for a folder. A link has the item that it points to.
    pub(crate) asset: Uuid,
    /// A folder's type, or an item's asset type.
    pub(crate) kind: Option<i32>,
    /// Everything, as the service takes it back.
    pub(crate) fields: Form,
}

/// What the home inventory has under an id.
pub(crate) enum Lookup {
    Found(Stored),
    Absent,
    /// Nothing in the Suitcase or worn. Only the public service could be asked.
    Hidden,
}

impl Grids {
    /// The service that other grids call.
    pub(crate) fn public_inventory(&self) -> Robust {
        Robust::open(self.own_service(&self.config.services.inventory))
    }

    pub(crate) fn public_assets(&self) -> Robust {
        Robust::open(self.own_service(&self.config.services.assets))
    }

    /// Asks the private service, which shows everything. Some grids keep that in another process.
    pub(crate) async fn find_item(&self, avatar: Uuid, item: Uuid) -> Result<Lookup, Refusal> {
        if let Some(private) = self.robust()
            && let Ok(found) = private.item(avatar, item).await
        {
            return Ok(found.map_or(Lookup::Absent, Lookup::Found));
        }
        Ok(self.public_inventory().item(avatar, item).await?.map_or(Lookup::Hidden, Lookup::Found))
    }

    /// The XML of an object asset.
    pub(crate) async fn object(&self, asset: Uuid) -> Option<String> {
        for service in self.robust().into_iter().chain([self.public_assets()]) {
            let call = service.request(Method::GET, &format!("assets/{asset}")).limit(MAX_OBJECT_BYTES);
            if let Ok(reply) = service.client.fetch(call).await {
                let asset = Element::parse(&reply).ok()?;
                return String::from_utf8(STANDARD.decode(asset.child("Data")?.text.trim()).ok()?).ok();
            }
        }
        None
    }
}

impl Robust {
    pub(crate) async fn item(&self, avatar: Uuid, item: Uuid) -> Result<Option<Stored>, Refusal> {
        let reply = self.get("GETITEM", avatar, ("ID", &item.to_string())).await?;
        Ok(reply.child("item").map(|item| Stored::read(item, "Folder", "AssetType")))
    }

    pub(crate) async fn folder(&self, avatar: Uuid, folder: Uuid) -> Result<Option<Stored>, Refusal> {
        let reply = self.get("GETFOLDER", avatar, ("ID", &folder.to_string())).await?;
        Ok(reply.child("folder").map(|folder| Stored::read(folder, "ParentID", "Type")))
    }

    /// The folder that other grids see as the avatar's root. The grid makes it when first asked.
    pub(crate) async fn suitcase(&self, avatar: Uuid) -> Result<Option<Uuid>, Refusal> {
        Ok(folder_id(&self.get("GETROOTFOLDER", avatar, ("ID", "")).await?))
    }

    pub(crate) async fn folder_for(&self, avatar: Uuid, kind: i32) -> Result<Option<Uuid>, Refusal> {
        Ok(folder_id(&self.get("GETFOLDERFORTYPE", avatar, ("TYPE", &kind.to_string())).await?))
    }

    /// Makes a change, which the service must take.
    pub(crate) async fn write(&self, method: &str, form: Form) -> Result<(), Refusal> {
        let reply = self.post("xinventory", form.with("METHOD", method).to_body()).await?;
        let is_taken = reply.child("RESULT").is_some_and(|result| result.text.eq_ignore_ascii_case("true"));
        is_taken.then_some(()).ok_or(Refusal::Write("the inventory service refused it"))
    }

    /// Stores an `AssetBase` document.
    pub(crate) async fn upload(&self, asset: Vec<u8>) -> Result<(), Refusal> {
        let call = self.request(Method::POST, "assets/").body("text/xml", asset);
        let reply = self.client.fetch(call).await.map_err(Refusal::GridDown)?;
        let id = Element::parse(&reply).ok().and_then(|id| id.text.parse::<Uuid>().ok());
        id.filter(|id| !id.is_nil()).map(drop).ok_or(Refusal::Write("the asset service refused it"))
    }

    async fn get(&self, method: &str, avatar: Uuid, what: (&str, &str)) -> Result<Element, Refusal> {
        self.call("xinventory", &[("METHOD", method), what, ("PRINCIPAL", &avatar.to_string())]).await
    }
}

impl Stored {
    /// Whether a viewer could attach it. Some code goes by one type field and some by the other.
    pub(crate) fn is_object(&self) -> bool {
        self.kind == Some(OBJECT) || matches!(self.fields.text("InvType").parse(), Ok(OBJECT | ATTACHMENT))
    }

    fn read(found: &Element, parent: &str, kind: &str) -> Self {
        let fields = found.children.iter().fold(Form::default(), |form, it| form.with(&it.name, &it.text));
        let id = |name| fields.id(name).unwrap_or_default();
        Self {
            owner: id("Owner"),
            folder: id(parent),
            asset: id("AssetID"),
            kind: fields.text(kind).parse().ok(),
            fields,
        }
    }
}

fn folder_id(reply: &Element) -> Option<Uuid> {
    reply.child("folder")?.child("ID")?.text.parse().ok()
}

//! Acts on what is held in quarantine.

use std::time::SystemTime;

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_store::{Change, HELD_ASSET, Held};
use gridward_trust::{derived_id, vetting};
use gridward_wire::{GridUrl, form::Form, json, xmlrpc::Struct};
use uuid::Uuid;

use super::{Operator, Unmet};
use crate::grids::{Grid, Grids, Robust, inventory::OBJECT};

/// The grid that keeps someone's inventory.
struct Home {
    grid: Grid,
    inventory: Robust,
    assets: Robust,
}

impl Operator {
    /// One held object, whole.
    pub(crate) async fn held(&self, number: i64) -> Result<(Held, Vec<u8>)> {
        Ok(self.store()?.held(number).await?.ok_or_else(|| not_held(number))?)
    }

    /// Puts a held object into its owner's Suitcase, and tells them. Doing it again makes no second item.
    pub(crate) async fn release(&self, number: i64) -> Result<Held> {
        self.see_through(async move |this| {
            this.serving_store()?;
            let (before, object) = this.held(number).await?;
            this.hand_over(&before, object).await.context("It stays in quarantine")?;
            let held =
                this.store()?.release(SystemTime::now(), number).await?.ok_or_else(|| not_held(number))?;
            if before.released.is_none() {
                this.record("release", &[format!("released number {number}")]).await?;
            }
            Ok(held)
        })
        .await
    }

    async fn hand_over(&self, held: &Held, object: Vec<u8>) -> Result<()> {
        let (store, owner) = (self.store()?, held.avatar);
        let story = store.story(held.trip).await?;
        let grid = story.as_ref().and_then(|story| story.trip.home.as_ref()?.parse().ok());
        let home = Home::of(&*self.grids()?, owner, grid).await?;
        if held.reason == HELD_ASSET {
            return Ok(home.assets.upload(object).await?);
        }
        let id = derived_id(format!("released {} {}", held.trip, held.number));
        if home.inventory.item(owner, id).await?.is_some() {
            return Ok(());
        }
        let delivery =
            json::object(&object).ok().and_then(|it| Some(it.get("delivery")?.as_str()?.to_owned()));
        let item = match delivery {
            Some(form) => {
                for asset in story.iter().flat_map(|story| &story.held).filter(|it| it.reason == HELD_ASSET) {
                    home.assets.upload(self.held(asset.number).await?.1).await?;
                }
                Form::parse(form.as_bytes())?
            }
            None => store_object(&home, held, &object, derived_id(format!("asset {id}"))).await?,
        };
        // Its scripts are still another grid's, until the owner wears it.
        let mark = Change::Released { avatar: owner, asset: item.id("AssetID")? };
        store.commit(SystemTime::now(), vec![mark]).await?;
        let suitcase = home.inventory.suitcase(owner).await?.context("its owner has no inventory there")?;
        let kind = item.text("AssetType").parse().unwrap_or_default();
        home.inventory.write("ADDITEM", item.with("ID", id).with("Folder", suitcase)).await?;
        let text = format!(
            "'{}' was released by the operator of {}. It is in My Suitcase.",
            held.name,
            self.grids()?.config.public_url.authority()
        );
        if home.grid.tell(owner, held.trip, &text).await {
            home.grid.offer(owner, id, kind, &held.name).await;
        }
        Ok(())
    }
}

impl Home {
    /// A visitor's grid says where its services are, as it does to a simulator that has a gift.
    async fn of(grids: &Grids, owner: Uuid, url: Option<GridUrl>) -> Result<Self> {
        let Some(url) = url.filter(|url| !grids.config.is_us(url)) else {
            return Ok(Self {
                grid: grids.own(),
                inventory: grids.public_inventory(),
                assets: grids.public_assets(),
            });
        };
        let grid = grids.stranger(&url);
        let urls = grid.rpc("get_server_urls", Struct::default().with("userID", owner)).await?;
        let service = |name| urls.parsed(name).map(|url| Robust::open(grids.stranger(&url)));
        Ok(Self {
            inventory: service("SRV_InventoryServerURI")?,
            assets: service("SRV_AssetServerURI")?,
            grid,
        })
    }
}

/// Stores a held attachment as `asset`, and returns the fields of an item for it.
async fn store_object(home: &Home, held: &Held, object: &[u8], asset: Uuid) -> Result<Form> {
    let released = vetting::release(object)?;
    let (data, owner) = (STANDARD.encode(&released.asset), held.avatar);
    let upload = format!(
        "<AssetBase><Data>{data}</Data><FullID><Guid>{asset}</Guid></FullID><ID>{asset}</ID><Name>Released</Name>\
         <Description /><Type>{OBJECT}</Type><CreatorID>{owner}</CreatorID></AssetBase>"
    );
    home.assets.upload(upload.into()).await?;
    let seconds = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let item = Form::default()
        .with("Owner", owner)
        .with("Name", &held.name)
        .with("Description", "Released from quarantine")
        .with("AssetID", asset)
        .with("AssetType", OBJECT)
        .with("InvType", OBJECT)
        .with("CreatorId", released.creator)
        .with("CreatorData", "")
        .with("CreationDate", seconds)
        .with("BasePermissions", released.rights)
        .with("CurrentPermissions", released.rights)
        .with("NextPermissions", released.next_rights)
        .with("GroupID", Uuid::nil())
        .with("GroupOwned", "False");
    let zeros = ["EveryOnePermissions", "GroupPermissions", "SalePrice", "SaleType", "Flags"];
    Ok(zeros.iter().fold(item, |item, name| item.with(name, 0)))
}

fn not_held(number: i64) -> Unmet {
    Unmet::Missing(format!(
        "nothing in quarantine has the number {number}; `gridward audit show TRIP` lists what a trip left there"
    ))
}

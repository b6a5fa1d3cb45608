//! The region ids that `link_region` has handed out.
//!
//! They differ from the real ones, because only a map search may be answered with a phantom: for
//! a landmark, the source checks that it lies inside the region returned. Simulators keep them
//! until they restart, so they are kept on disk too.

use std::collections::HashMap;

use gridward_wire::GridUrl;
use parking_lot::RwLock;
use ring::digest::{SHA256, digest};
use uuid::Uuid;

use crate::store::{Link, Store, StoreError};

pub(crate) struct Links {
    store: Store,
    issuer: GridUrl,
    /// Bounded by the store's table.
    known: RwLock<Known>,
}

#[derive(Default)]
struct Known {
    numbers: HashMap<Uuid, u32>,
    links: HashMap<u32, Link>,
}

impl Links {
    pub(crate) async fn load(store: Store, issuer: GridUrl) -> Result<Self, StoreError> {
        let links: HashMap<_, _> = store.links().await?.into_iter().collect();
        let numbers = links.iter().map(|(number, link)| (link.id, *number)).collect();
        Ok(Self { store, issuer, known: RwLock::new(Known { numbers, links }) })
    }

    /// The id for one of our own regions.
    pub(crate) async fn to_own(&self, region: Uuid) -> Result<Uuid, StoreError> {
        let id = self.derive(&self.issuer, &region.to_string());
        self.save(Link { id, grid: self.issuer.clone(), region, name: String::new() }).await
    }

    /// The id for a far region. It follows the name, which outlasts the far grid's own id.
    pub(crate) async fn to_far(&self, grid: &GridUrl, name: &str, region: Uuid) -> Result<Uuid, StoreError> {
        let id = self.derive(grid, &name.to_lowercase());
        self.save(Link { id, grid: grid.clone(), region, name: name.to_owned() }).await
    }

    pub(crate) fn by_id(&self, id: Uuid) -> Option<(u32, Link)> {
        let number = *self.known.read().numbers.get(&id)?;
        Some((number, self.by_number(number)?))
    }

    pub(crate) fn by_number(&self, number: u32) -> Option<Link> {
        self.known.read().links.get(&number).cloned()
    }

    async fn save(&self, link: Link) -> Result<Uuid, StoreError> {
        let id = link.id;
        if self.by_id(id).is_none_or(|(_, known)| known != link) {
            let number = self.store.save_link(link.clone()).await?;
            let mut known = self.known.write();
            known.numbers.insert(id, number);
            known.links.insert(number, link);
        }
        Ok(id)
    }

    fn derive(&self, grid: &GridUrl, region: &str) -> Uuid {
        let hash =
            digest(&SHA256, format!("{} {} {region}", self.issuer.authority(), grid.authority()).as_bytes());
        uuid::Builder::from_custom_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default()).into_uuid()
    }
}

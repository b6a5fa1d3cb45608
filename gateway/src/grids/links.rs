//! The region ids that `link_region` has handed out.
//!
//! They differ from the real ones, because only a map search may be answered with a transit region:
//! for a landmark, the source checks that it lies inside the region returned. Simulators keep them
//! until they restart, so they are kept on disk too.

use std::{
    collections::{HashMap, VecDeque},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use gridward_store::{Link, Store, StoreError};
use gridward_wire::GridUrl;
use parking_lot::RwLock;
use ring::digest::{SHA256, digest};
use tokio::sync::Mutex;
use uuid::Uuid;

/// Any map search can add one, so past this the oldest is dropped; searching again brings it back.
/// Half of the store's table, which leaves the rest to our own regions.
const MAX_FAR_LINKS: usize = 50_000;

pub(crate) struct Links {
    store: Store,
    issuer: GridUrl,
    /// Bounded by the store's table.
    known: RwLock<Known>,
    /// The numbers of far links, oldest first. Held while one is saved.
    far: Mutex<VecDeque<u32>>,
    max_far: usize,
    /// Where other nodes add links too: the highest number up to which all have been read.
    read_to: Option<AtomicU32>,
}

#[derive(Default)]
struct Known {
    numbers: HashMap<Uuid, u32>,
    links: HashMap<u32, Link>,
}

impl Links {
    /// If the database fails now, they are read when they are asked for.
    pub(crate) async fn load(store: Store, issuer: GridUrl) -> Self {
        let saved = store.links().await;
        let (read_to, saved) = (saved.is_err().then(AtomicU32::default), saved.unwrap_or_default());
        let far = saved.iter().filter(|(_, link)| link.grid != issuer).map(|(number, _)| *number).collect();
        let numbers = saved.iter().map(|(number, link)| (link.id, *number)).collect();
        let known = RwLock::new(Known { numbers, links: saved.into_iter().collect() });
        Self { store, issuer, known, far: Mutex::new(far), max_far: MAX_FAR_LINKS, read_to }
    }

    pub(crate) fn shared(self, is_shared: bool) -> Self {
        let highest = self.known.read().links.keys().max().copied().unwrap_or(0);
        Self { read_to: self.read_to.or(is_shared.then(|| highest.into())), ..self }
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

    /// Like [`Self::by_id`], for an id that another node may have handed out or changed.
    pub(crate) async fn find(&self, id: Uuid) -> Option<(u32, Link)> {
        // Our own regions' links never change.
        if let Some(read_to) = &self.read_to
            && self.by_id(id).is_none_or(|(_, link)| link.grid != self.issuer)
            && let Ok(saved) = self.store.links_beyond(read_to.load(Relaxed), id).await
        {
            let mut far = self.far.lock().await;
            let mut known = self.known.write();
            // If it is not among them, it has been dropped.
            known.numbers.remove(&id);
            for (number, link) in saved {
                far.extend(
                    (link.grid != self.issuer && !known.links.contains_key(&number)).then_some(number),
                );
                read_to.fetch_max(number, Relaxed);
                known.insert(number, link);
            }
            return known.by_id(id);
        }
        self.by_id(id)
    }

    pub(crate) fn by_id(&self, id: Uuid) -> Option<(u32, Link)> {
        self.known.read().by_id(id)
    }

    pub(crate) fn by_number(&self, number: u32) -> Option<Link> {
        self.known.read().links.get(&number).cloned()
    }

    async fn save(&self, link: Link) -> Result<Uuid, StoreError> {
        let id = link.id;
        if self.find(id).await.is_some_and(|(_, known)| known == link && known.grid.tls() == link.grid.tls())
        {
            return Ok(id);
        }
        let mut far = self.far.lock().await;
        let is_new_and_far = link.grid != self.issuer && self.by_id(id).is_none();
        let number = match far.front().copied().filter(|_| is_new_and_far && far.len() >= self.max_far) {
            Some(oldest) => {
                self.store.replace_link(oldest, link.clone()).await?;
                far.pop_front();
                oldest
            }
            None => self.store.save_link(link.clone()).await?,
        };
        far.extend(is_new_and_far.then_some(number));
        self.known.write().insert(number, link);
        Ok(id)
    }

    fn derive(&self, grid: &GridUrl, region: &str) -> Uuid {
        let hash =
            digest(&SHA256, format!("{} {} {region}", self.issuer.authority(), grid.authority()).as_bytes());
        uuid::Builder::from_custom_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default()).into_uuid()
    }
}

impl Known {
    fn by_id(&self, id: Uuid) -> Option<(u32, Link)> {
        let number = *self.numbers.get(&id)?;
        Some((number, self.links.get(&number)?.clone()))
    }

    fn insert(&mut self, number: u32, link: Link) {
        let id = link.id;
        if let Some(replaced) = self.links.insert(number, link) {
            self.numbers.remove(&replaced.id);
        }
        self.numbers.insert(id, number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_oldest_far_link_makes_way_and_our_own_never_do() {
        let (dir, far) = (tempfile::tempdir().unwrap(), "far.example".parse().unwrap());
        let store = Store::open(dir.path(), None).unwrap();
        let load = async || Links::load(store.clone(), "ours.example".parse().unwrap()).await;
        let links = Links { max_far: 2, ..load().await };
        let mut ids = vec![links.to_own(Uuid::max()).await.unwrap()];
        for name in ["first", "second", "third"] {
            ids.push(links.to_far(&far, name, Uuid::nil()).await.unwrap());
        }
        for links in [links, load().await] {
            assert_eq!(
                ids.iter().map(|id| links.by_id(*id).is_some()).collect::<Vec<_>>(),
                [true, false, true, true]
            );
        }
    }
}

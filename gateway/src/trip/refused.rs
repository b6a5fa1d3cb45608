//! Puts the right name on a refused traveller's record.

use std::time::SystemTime;

use gridward_net::{Caller, guard, task};
use gridward_store::Store;
use gridward_trust::audit::{Entry, Kind};
use gridward_wire::{GridUrl, xmlrpc::Struct};
use serde_json::json;
use uuid::Uuid;

use super::{Travel, record::Trip};
use crate::{grids::Grids, refusal::Refusal};

/// Records a refusal at a call that gives an avatar's id and no name. The name follows in a record of
/// its own, so that nobody waits for it.
pub(crate) fn by_id(travel: &Travel, caller: &Caller, refusal: &Refusal, about: Entry) {
    let Entry { trip, avatar, .. } = about;
    let home = about.home.as_ref().and_then(|home| home.parse::<GridUrl>().ok());
    // The journal's limit on records is the limit on these calls too.
    let is_recorded = travel.journal.try_refused(caller, refusal, about);
    let (true, Some(_), Some(avatar), Some(home)) = (is_recorded, trip, avatar, home) else { return };
    let (store, grids, caller) = (travel.store.clone(), travel.grids.clone(), caller.clone());
    let may_ask = matches!(refusal, Refusal::Policy(_));
    task::spawn(async move {
        let name = match known_name(&store, &grids, avatar, &home).await {
            None if may_ask => ask_home(&grids, &caller, avatar, &home).await,
            known => known,
        };
        if name.is_some() {
            let detail = json!({ "step": "name-looked-up" });
            let entry =
                Entry { kind: Kind::Step, trip, avatar: Some(avatar), name, detail, ..Entry::default() };
            store.note(SystemTime::now(), entry);
        }
    });
}

/// Records a refusal at a call that names a login. A resident who was erased while abroad is
/// refused for that very reason, and is not named again.
pub(super) async fn by_login(travel: &Travel, caller: &Caller, refusal: &Refusal, trip: &Trip) {
    let mut about = trip.entry(Kind::Refusal);
    if matches!(refusal, Refusal::UnknownLogin) && travel.store.was_erased(trip.session).await == Ok(true) {
        (about.avatar, about.name) = (None, None);
    }
    travel.journal.refused(caller, refusal, about);
}

async fn known_name(store: &Store, grids: &Grids, avatar: Uuid, home: &GridUrl) -> Option<String> {
    if !grids.config.is_us(home) {
        return store.name_of(avatar, home.clone()).await.ok()?;
    }
    store.logins_of(avatar).await.ok()?.into_iter().map(|login| login.name).find(|name| !name.is_empty())
}

/// The caller chooses `home`. So it is asked only if the policy lists it or the call came from its
/// own host, and nobody can aim the gateway at a third party.
async fn ask_home(grids: &Grids, caller: &Caller, avatar: Uuid, home: &GridUrl) -> Option<String> {
    let is_listed = grids.policy.load().grid_urls().any(|url| url == *home);
    if !is_listed && !guard::resolve(home, None).await.ok()?.iter().any(|at| at.ip() == caller.address) {
        return None;
    }
    let account =
        grids.at(home).ok()?.rpc("get_user_info", Struct::default().with("userID", avatar)).await.ok()?;
    Some(format!("{} {}", account.text("user_firstname")?, account.text("user_lastname")?))
}

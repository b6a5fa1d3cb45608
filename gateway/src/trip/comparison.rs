//! Compares what a resident wears home with what left, by whichever protocol they travel.

use crate::datadir::policy_file::LivePolicy;
use crate::store::Store;
use std::time::SystemTime;

use gridward_trust::{
    Mode,
    vetting::{self, Vetted},
};
use gridward_wire::{GridUrl, avatar::AvatarData};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Travel, cpu::work_on, inventory};
use crate::refusal::Refusal;

/// How strictly `avatar` is vetted, after the grids that it has `visited`.
pub(crate) async fn mode_after(
    policy: &LivePolicy,
    store: &Store,
    avatar: Uuid,
    visited: &[GridUrl],
) -> Mode {
    // A store that cannot be read must not strand anyone; it only makes the check stricter.
    match store.always_vet(avatar).await {
        Ok(false) => policy.load().vetting_after(visited, SystemTime::now()),
        Ok(true) | Err(_) => Mode::Restore,
    }
}

/// The result, and for the record, what was worn on each side.
pub(super) async fn compare(
    travel: &Travel,
    avatar: Uuid,
    before: Option<AvatarData>,
    after: AvatarData,
    mode: Mode,
) -> Result<(Vetted, Value), Refusal> {
    let size = after.size().max(before.as_ref().map_or(0, AvatarData::size));
    let list_wanted = move || (vetting::wanted_items(before.as_ref(), &after), before, after);
    let (wanted, before, after) = work_on(size, list_wanted).await?;
    // An item that the home is asked about comes with a whole object to read.
    let size = if wanted.is_empty() { size } else { usize::MAX };
    let inventory = inventory::ask(&travel.grids, &travel.store, avatar, wanted).await;
    let only_observes = travel.policy.load().observe_only();
    work_on(size, move || {
        let worn =
            json!({ "before": before.as_ref().map(vetting::manifest), "after": vetting::manifest(&after) });
        let vetted = vetting::homecoming(before.as_ref(), after.clone(), &inventory, mode);
        (if only_observes { vetted.only_observed(after) } else { vetted }, worn)
    })
    .await
}

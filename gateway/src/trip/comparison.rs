//! The snapshot of what a resident wears out, and its comparison with what they wear home, by whichever
//! protocol they travel.

use std::time::SystemTime;

use gridward_datadir::policy_file::LivePolicy;
use gridward_store::{Change, Store};
use gridward_trust::{
    Mode,
    audit::Entry,
    vetting::{
        Finding, Held, Report, Vetted, {self},
    },
};
use gridward_wire::{GridUrl, agent::Login, avatar::AvatarData, gzip};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Travel, cpu::work_on, inventory, payload::PackedAvatar, record};
use crate::refusal::Refusal;

/// A simulator lists 38.
const MAX_LISTED: usize = 100;

/// What to store of a resident who leaves home. `packed` is `avatar` as it was sent.
pub(super) async fn snapshot(
    login: Login,
    avatar: AvatarData,
    packed: PackedAvatar,
    entry: Entry,
) -> Result<Vec<Change>, Refusal> {
    let (manifest, packed) = work_on(avatar.size(), move || {
        let packed = if packed.gzipped { packed.bytes } else { gzip::deflate(&packed.bytes).into() };
        (vetting::manifest(&avatar), packed)
    })
    .await?;
    let mut changes = record::snapshot(login.session, packed, json!(manifest), entry);
    // Whoever wears scripts out from home has chosen them.
    let scripted =
        manifest.attachments.into_iter().filter(|worn| !worn.item.is_nil() && !worn.script_assets.is_empty());
    changes.extend(scripted.map(|worn| Change::Chosen {
        avatar: login.avatar,
        item: worn.item,
        scripts: worn.script_assets,
    }));
    Ok(changes)
}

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

/// Vets a resident, and says what to store. `others` are findings about what came with the avatar.
pub(super) async fn vet(
    travel: &Travel,
    avatar: Uuid,
    (before, after): (Option<AvatarData>, AvatarData),
    (mode, others): (Mode, Vec<Finding>),
    entry: Entry,
) -> Result<(Vetted, Vec<Change>), Refusal> {
    let has_snapshot = before.is_some();
    let (mut vetted, worn) = compare(travel, avatar, before, after, mode).await?;
    vetted.report = vetted.report.with(others);
    let mut changes =
        put_on_record(travel, &vetted.report, std::mem::take(&mut vetted.held), mode, worn, entry);
    // Without a snapshot, an item that is only listed may be one that does not exist yet.
    let listed = vetted.avatar.appearance().filter(|_| !has_snapshot).unwrap_or_default().listed;
    changes.extend(listed.iter().take(MAX_LISTED).map(|listed| Change::Worn { avatar, item: listed.item }));
    Ok((vetted, changes))
}

/// Logs and counts a vetting, and says what to store.
pub(super) fn put_on_record(
    travel: &Travel,
    report: &Report,
    held: Vec<Held>,
    mode: Mode,
    worn: Value,
    entry: Entry,
) -> Vec<Change> {
    tracing::info!(trip = entry.trip.map(tracing::field::display), verdict = %report.verdict, held = held.len(), "vetted");
    travel.journal.metrics.vetted(report.verdict, held.len());
    record::vetting(report, held, mode, worn, entry)
}

/// The result, and for the record, what was worn on each side.
async fn compare(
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

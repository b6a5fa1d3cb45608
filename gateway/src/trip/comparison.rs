//! The snapshot of what a resident wears out, and its comparison with what they wear home, by whichever
//! protocol they travel.

use std::time::SystemTime;

use gridward_datadir::policy_file::LivePolicy;
use gridward_store::{Change, Store};
use gridward_trust::{
    Mode,
    vetting::{self, Finding, Held, Report, Vetted},
};
use gridward_wire::{GridUrl, avatar::AvatarData, gzip};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Travel, cpu::work_on, inventory, payload::PackedAvatar, record::Trip};
use crate::{metrics::Metrics, refusal::Refusal};

/// A simulator lists 38 attachments and 60 clothes.
const MAX_LISTED: usize = 200;

/// What to store of a resident who leaves home. `packed` is `avatar` as it was sent.
pub(super) async fn snapshot(
    trip: &Trip,
    avatar: AvatarData,
    packed: PackedAvatar,
) -> Result<Vec<Change>, Refusal> {
    let worn = mark_worn(trip, &avatar);
    let (manifest, packed) = work_on(avatar.size(), move || {
        let packed = if packed.gzipped { packed.bytes } else { gzip::deflate(&packed.bytes).into() };
        (vetting::manifest(&avatar), packed)
    })
    .await?;
    Ok([worn, trip.snapshot(packed, manifest)].concat())
}

/// Notes the ids that another grid has seen, so that it adds nothing under them.
fn mark_worn(trip: &Trip, avatar: &AvatarData) -> Vec<Change> {
    let looks = avatar.appearance().unwrap_or_default();
    let items = looks.listed.iter().map(|it| it.item).chain(looks.wearables.iter().map(|it| it.item));
    items.take(MAX_LISTED).map(|item| Change::Worn { avatar: trip.avatar(), item }).collect()
}

/// How strictly `avatar` is vetted, after the grids that it has `visited`.
pub(crate) async fn mode_after(
    policy: &LivePolicy,
    store: &Store,
    avatar: Uuid,
    visited: &[GridUrl],
    now: SystemTime,
) -> Mode {
    // A store that cannot be read must not strand anyone; it only makes the check stricter.
    match store.always_vet(avatar).await {
        Ok(false) => policy.load().vetting_after(visited, now),
        Ok(true) | Err(_) => Mode::Restore,
    }
}

/// Vets a resident, and says what to store. `others` are findings about what came with the avatar.
pub(super) async fn vet(
    travel: &Travel,
    trip: &Trip,
    (before, after): (Option<AvatarData>, AvatarData),
    mode: Mode,
    others: Vec<Finding>,
) -> Result<(Vetted, Vec<Change>), Refusal> {
    let (avatar, has_snapshot) = (trip.avatar(), before.is_some());
    let size = after.size().max(before.as_ref().map_or(0, AvatarData::size));
    let list_wanted = move || (vetting::wanted_items(before.as_ref(), &after), before, after);
    let (wanted, before, after) = work_on(size, list_wanted).await?;
    // An item that the home is asked about comes with a whole object to read.
    let size = if wanted.is_empty() { size } else { usize::MAX };
    let inventory = inventory::ask(&travel.grids, &travel.store, avatar, wanted).await;
    let only_observes = travel.policy.load().observe_only();
    let compare = move || {
        let worn =
            json!({ "before": before.as_ref().map(vetting::manifest), "after": vetting::manifest(&after) });
        let vetted = vetting::homecoming(before.as_ref(), after.clone(), &inventory, mode);
        (if only_observes { vetted.only_observed(after) } else { vetted }, worn)
    };
    let (mut vetted, worn) = work_on(size, compare).await?;
    vetted.report = vetted.report.with(others);
    let held = std::mem::take(&mut vetted.held);
    let mut changes = put_on_record(&travel.journal.metrics, trip, &vetted.report, held, mode, worn);
    // Without a snapshot, an item that is only listed may be one that does not exist yet.
    if !has_snapshot {
        changes.extend(mark_worn(trip, &vetted.avatar));
    }
    Ok((vetted, changes))
}

/// Logs and counts a vetting, and says what to store.
pub(super) fn put_on_record(
    metrics: &Metrics,
    trip: &Trip,
    report: &Report,
    held: Vec<Held>,
    mode: Mode,
    worn: Value,
) -> Vec<Change> {
    tracing::info!(trip = %trip.id, verdict = %report.verdict, held = held.len(), "vetted");
    metrics.vetted(report.verdict, held.len());
    trip.vetting(report, held, mode, worn)
}

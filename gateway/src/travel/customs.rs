//! The avatar's data on its way through: Vetted Derez going out, Vetted Rez coming in.

use std::{sync::Arc, time::SystemTime};

use gridward_trust::{
    Mode,
    audit::{Direction, Entry, Kind},
    cookie::Rejection,
    vetting::{self, Held, Vetted},
};
use gridward_wire::{avatar::AvatarData, gzip, xmlrpc::Struct};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    comparison,
    journey::Journey,
    luggage::{self, Callback, Luggage, Parcel, Sent},
    rescue::Leg,
    workbench::work_on,
};
use crate::{
    net::budget::{Room, Share},
    refusal::Refusal,
    store::{Change, Login},
};

/// Reads, stores or vets the source's PUT. When this returns, the viewer may move.
pub(super) async fn receive(journey: &Journey, leg: &Leg, parcel: Parcel) -> Result<Luggage, Refusal> {
    let (original, mut room) = parcel.clone().open(Some(Room::new(Share::Known))).await?;
    // The stock handler believes the body and not the path.
    let login = journey.trip.login;
    if (original.agent(), original.session()) != (login.avatar, login.session) {
        let reason = Some("The avatar data names another avatar or login.".into());
        let entry = Entry { verdict: Some("suspicious".into()), reason, ..journey.entry(Kind::Refusal) };
        journey.gateway.store.note(SystemTime::now(), entry);
        return Err(Rejection::OtherAvatar.into());
    }
    let callback = original.callback().and_then(|url| Callback::check(url, login.avatar));

    let (vetted, changes) = match (journey.direction(), &journey.resident) {
        (Direction::Departure, _) => (None, derez(journey, original.clone(), parcel.clone()).await?),
        (_, Some(login)) => rez_resident(journey, login, original.clone()).await?,
        (_, None) => rez_visitor(journey, original.clone()).await?,
    };
    let (cleared, notice) = vetted.map_or((original, None), |vetted| (vetted.avatar, vetted.notice));
    // Packed while the disk is waited for, so that it is ready when the viewer is.
    let (recorded, cleared) = tokio::join!(
        journey.gateway.store.commit(SystemTime::now(), changes),
        luggage::pack(journey, leg, cleared)
    );
    if let Err(error) = recorded {
        if journey.direction() != Direction::Homecoming {
            return Err(error.into());
        }
        tracing::error!(trip = %journey.id(), %error, "a resident comes home vetted, but unrecorded");
    }
    let cleared = cleared?;
    room.iter_mut().try_for_each(|room| room.fit_unpacked(cleared.len()))?;
    Ok(Luggage { sent: Some(Arc::new(Sent { original: parcel, cleared, _room: room })), callback, notice })
}

/// Sends an instant message, which stays in the viewer's history where an alert would vanish.
pub(super) async fn tell_traveller(journey: &Journey, notice: &str) {
    /// A message from an object: shown in local chat, with nobody to reply to.
    const FROM_OBJECT: &str = "Ew==";
    const ZERO_BYTE: &str = "AA==";
    let seconds = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let message = Struct::default()
        .with("from_agent_id", journey.id())
        .with("from_agent_name", "Gridward")
        .with("to_agent_id", journey.trip.login.avatar)
        .with("im_session_id", journey.id())
        .with("timestamp", seconds)
        .with("message", crate::travellers::with_link(&journey.gateway, journey.id(), notice))
        .with("dialog", FROM_OBJECT)
        .with("from_group", "FALSE")
        .with("offline", ZERO_BYTE)
        .with("parent_estate_id", 0)
        .with("region_id", journey.target().region.id)
        .with("binary_bucket", ZERO_BYTE);
    let message = ["position_x", "position_y", "position_z"]
        .iter()
        .fold(message, |message, axis| message.with(axis, 0));
    let sent = journey.gateway.grids.own().rpc("grid_instant_message", message).await;
    let told = sent.is_ok_and(|answer| answer.is_true("success"));
    journey.note(if told { "traveller-told" } else { "traveller-not-told" }, None);
}

async fn derez(journey: &Journey, avatar: AvatarData, parcel: Parcel) -> Result<Vec<Change>, Refusal> {
    let (is_resident, size) = (journey.resident.is_some(), avatar.size());
    let packed = move || if parcel.gzipped { parcel.bytes } else { gzip::deflate(&parcel.bytes).into() };
    let pack = move || (json!(vetting::manifest(&avatar)), is_resident.then(packed));
    Ok(match work_on(size, pack).await? {
        (detail, None) => vec![Change::Record(Entry { detail, ..journey.entry(Kind::Manifest) })],
        (detail, Some(packed)) => vec![
            Change::Snapshot { session: journey.trip.login.session, trip: journey.id(), avatar_data: packed },
            Change::Record(Entry { detail, ..journey.entry(Kind::Snapshot) }),
        ],
    })
}

async fn rez_resident(
    journey: &Journey,
    login: &Login,
    after: AvatarData,
) -> Result<(Option<Vetted>, Vec<Change>), Refusal> {
    let gateway = &journey.gateway;
    let mode = comparison::mode_after(gateway, login.avatar, &login.visited).await;
    if mode == Mode::Off {
        return Ok((None, Vec::new()));
    }
    // By OGP, which goes the direct way, one of our own regions gives the avatar up only after the
    // agent has been created.
    let newer = match (&journey.snapshot, journey.trip.slot()) {
        (Ok(Some(_)), Some(_)) => None,
        _ => gateway.store.snapshot(journey.trip.login.session).await.ok().flatten(),
    };
    let snapshot = newer.map_or_else(|| journey.snapshot.clone(), |newer| Ok(Some(newer)));
    let before = match snapshot {
        // Outside the budget: filling that must not be a way to be vetted without the snapshot.
        Ok(Some(bytes)) => Parcel { bytes, gzipped: true }.open(None).await.map(|(before, _)| Some(before)),
        Ok(None) => Ok(None),
        Err(error) => Err(error.into()),
    };
    let before = before.unwrap_or_else(|error| {
        tracing::error!(trip = %journey.id(), %error, "cannot read the snapshot; vetting without it");
        None
    });
    let (vetted, worn) = comparison::compare(gateway, login.avatar, before, after, mode).await?;
    Ok(put_on_record(journey, vetted, mode, worn))
}

async fn rez_visitor(journey: &Journey, after: AvatarData) -> Result<(Option<Vetted>, Vec<Change>), Refusal> {
    let (limits, mode) = (journey.admission.limits(), journey.admission.vetting());
    let (detail, vetted) = work_on(after.size(), move || {
        (json!(vetting::manifest(&after)), vetting::visitor(after, limits, mode))
    })
    .await?;
    let (vetted, mut changes) = if mode == Mode::Off {
        (None, Vec::new())
    } else {
        put_on_record(journey, vetted, mode, Value::Null)
    };
    changes.insert(0, Change::Record(Entry { detail, ..journey.entry(Kind::Manifest) }));
    Ok((vetted, changes))
}

fn put_on_record(
    journey: &Journey,
    mut vetted: Vetted,
    mode: Mode,
    worn: Value,
) -> (Option<Vetted>, Vec<Change>) {
    let detail = json!({ "verdict": vetted.report.verdict, "mode": mode, "findings": vetted.report.findings, "worn": worn });
    let verdict = Some(vetted.report.verdict.to_string());
    tracing::info!(trip = %journey.id(), verdict, held = vetted.held.len(), "vetted");
    journey.gateway.metrics.vetted(vetted.report.verdict, vetted.held.len());
    let (trip, avatar) = (journey.id(), journey.trip.login.avatar);
    let held = vetted.held.drain(..).map(|held| quarantine(trip, avatar, held));
    let changes = std::iter::once(Change::Record(Entry { verdict, detail, ..journey.entry(Kind::Vetting) }))
        .chain(held)
        .collect();
    (Some(vetted), changes)
}

pub(super) fn quarantine(trip: Uuid, avatar: Uuid, held: Held) -> Change {
    Change::Quarantine {
        trip,
        avatar,
        item: held.item,
        name: held.name,
        reason: held.reason,
        object: held.object,
    }
}

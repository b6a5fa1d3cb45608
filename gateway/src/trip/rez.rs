//! The avatar's data on its way through: Vetted Derez going out, Vetted Rez coming in.

use std::{sync::Arc, time::SystemTime};

use gridward_net::budget::{Reservation, Share};
use gridward_store::{Change, Login};
use gridward_trust::{
    Mode,
    audit::{Direction, Entry, Kind},
    cookie::Rejection,
    vetting,
    vetting::Vetted,
};
use gridward_wire::avatar::AvatarData;
use serde_json::{Value, json};

use super::{
    admitted::Admitted,
    comparison,
    cpu::work_on,
    outfit, payload,
    payload::{Callback, PackedAvatar, Payload, Sent},
    report_link,
    rescue::Leg,
};
use crate::refusal::Refusal;

/// Reads, stores or vets the source's PUT. When this returns, the viewer may move.
pub(super) async fn receive(
    admitted: &Admitted,
    leg: &Leg,
    packed_avatar: PackedAvatar,
    now: SystemTime,
) -> Result<Payload, Refusal> {
    let (original, mut room) = packed_avatar.clone().open(Some(Reservation::new(Share::Known))).await?;
    // The stock handler believes the body and not the path.
    let login = admitted.handle.login;
    if (original.agent(), original.session()) != (login.avatar, login.session) {
        let reason = Some("The avatar data names another avatar or login.".into());
        let entry =
            Entry { verdict: Some("suspicious".into()), reason, ..admitted.trip.entry(Kind::Refusal) };
        admitted.travel.note(entry);
        return Err(Rejection::OtherAvatar.into());
    }
    let callback = original.callback().and_then(|url| Callback::check(url, login.avatar));

    let is_flying = original.is_flying();

    let (vetted, changes) = match (admitted.direction(), &admitted.resident) {
        (Direction::Departure, _) => (None, derez(admitted, original.clone(), packed_avatar.clone()).await?),
        (_, Some(login)) => rez_resident(admitted, login, original.clone(), now).await?,
        (_, None) => rez_visitor(admitted, original.clone()).await?,
    };
    let (cleared, notice) = vetted.map_or((original, None), |vetted| (vetted.avatar, vetted.notice));
    // Packed while the disk is waited for, so that it is ready when the viewer is.
    let (recorded, cleared) = tokio::join!(
        admitted.travel.record(admitted.direction() == Direction::Homecoming, changes),
        payload::pack(admitted, leg, cleared)
    );
    recorded?;
    let cleared = cleared?;
    room.iter_mut().try_for_each(|room| room.fit_unpacked(cleared.len()))?;
    Ok(Payload {
        sent: Some(Arc::new(Sent { original: packed_avatar, cleared, _room: room })),
        callback,
        notice,
        is_flying,
    })
}

/// Once the traveller has arrived: checks a resident's outfit, and tells them what has become of what.
pub(super) async fn follow_up(admitted: &Admitted, vetted: Option<String>) {
    let (travel, avatar) = (&admitted.travel, admitted.handle.login.avatar);
    let checked = match admitted.direction() {
        Direction::Homecoming => {
            outfit::check(travel, avatar, Some(admitted.trip.id), outfit::Ending::Homecoming).await
        }
        _ => None,
    };
    for notice in vetted.into_iter().chain(checked) {
        let told = travel
            .grids
            .own()
            .tell(avatar, admitted.trip.id, &report_link::append(travel, admitted.trip.id, &notice))
            .await;
        admitted.note(if told { "traveller-told" } else { "traveller-not-told" }, None);
    }
}

async fn derez(
    admitted: &Admitted,
    avatar: AvatarData,
    packed_avatar: PackedAvatar,
) -> Result<Vec<Change>, Refusal> {
    if admitted.resident.is_some() {
        return comparison::snapshot(&admitted.trip, avatar, packed_avatar).await;
    }
    let detail = work_on(avatar.size(), move || json!(vetting::manifest(&avatar))).await?;
    Ok(vec![Change::Record(Entry { detail, ..admitted.trip.entry(Kind::Manifest) })])
}

async fn rez_resident(
    admitted: &Admitted,
    login: &Login,
    after: AvatarData,
    now: SystemTime,
) -> Result<(Option<Vetted>, Vec<Change>), Refusal> {
    let travel = &admitted.travel;
    let mode = comparison::mode_after(&travel.policy, &travel.store, login.avatar, &login.visited, now).await;
    if mode == Mode::Off {
        return Ok((None, Vec::new()));
    }
    // By OGP, which goes the direct way, one of our own regions gives the avatar up only after the
    // agent has been created.
    let newer = match (&admitted.snapshot, admitted.handle.slot()) {
        (Ok(Some(_)), Some(_)) => None,
        _ => travel.store.snapshot(admitted.handle.login.session).await.ok().flatten(),
    };
    let snapshot = newer.map_or_else(|| admitted.snapshot.clone(), |newer| Ok(Some(newer)));
    let before = match snapshot {
        // Outside the budget: filling that must not be a way to be vetted without the snapshot.
        Ok(Some(bytes)) => {
            PackedAvatar { bytes, gzipped: true }.open(None).await.map(|(before, _)| Some(before))
        }
        Ok(None) => Ok(None),
        Err(error) => Err(error.into()),
    };
    let before = before.unwrap_or_else(|error| {
        tracing::error!(trip = %admitted.trip.id, %error, "cannot read the snapshot; vetting without it");
        None
    });
    let (vetted, changes) =
        comparison::vet(travel, &admitted.trip, (before, after), mode, Vec::new()).await?;
    Ok((Some(vetted), changes))
}

async fn rez_visitor(
    admitted: &Admitted,
    after: AvatarData,
) -> Result<(Option<Vetted>, Vec<Change>), Refusal> {
    let (limits, mode) = (admitted.admission.limits(), admitted.admission.vetting());
    let only_observes = admitted.travel.policy.load().observe_only();
    let (detail, mut vetted) = work_on(after.size(), move || {
        let (manifest, vetted) =
            (json!(vetting::manifest(&after)), vetting::visitor(after.clone(), limits, mode));
        (manifest, if only_observes { vetted.only_observed(after) } else { vetted })
    })
    .await?;
    let mut changes = vec![Change::Record(Entry { detail, ..admitted.trip.entry(Kind::Manifest) })];
    if mode == Mode::Off {
        return Ok((None, changes));
    }
    let (metrics, held) = (&admitted.travel.journal.metrics, std::mem::take(&mut vetted.held));
    changes.extend(comparison::put_on_record(
        metrics,
        &admitted.trip,
        &vetted.report,
        held,
        mode,
        Value::Null,
    ));
    Ok((Some(vetted), changes))
}

//! Residents who go to another grid by no trip of ours: onward from abroad, at a login, or from a
//! simulator without the hook. They meet the policy and the record, and that grid counts when they
//! come home, but they leave no snapshot.

use std::{sync::Arc, time::SystemTime};

use gridward_net::{Caller, task};
use gridward_store::Change;
use gridward_trust::{
    audit::{Direction, Entry, Kind, Outcome},
    policy::{Crossing, Way},
};
use gridward_wire::{GridUrl, agent::CircuitData, xmlrpc::Struct};
use serde_json::json;
use uuid::Uuid;

use super::{Travel, admission, diagnosis, identity, record, record::Trip, refused, url_text};
use crate::{cluster::messages::TripMessage, refusal::Refusal};

/// A `/homeagent/` call for `grid`.
pub(super) async fn send_off(
    travel: &Arc<Travel>,
    caller: &Caller,
    grid: GridUrl,
    circuit: CircuitData,
    now: SystemTime,
) -> Result<(), Refusal> {
    let (travel, caller) = (travel.clone(), caller.clone());
    // A task of its own, so that hanging up cannot keep a visit off the record.
    let launch = task::spawn(async move {
        let about = record::describe(&travel.config.public_url, Direction::Departure, &circuit, Some(&grid));
        let trip = Trip { id: Uuid::new_v4(), session: circuit.login().session, about };
        let launched = launch(&travel, &caller, &trip, grid, circuit, now).await;
        if let Err(refusal) = &launched {
            refused::by_login(&travel, &caller, refusal, &trip).await;
        }
        launched
    });
    launch.await.unwrap_or(Err(Refusal::ShuttingDown))
}

async fn launch(
    travel: &Travel,
    caller: &Caller,
    trip: &Trip,
    grid: GridUrl,
    mut circuit: CircuitData,
    now: SystemTime,
) -> Result<(), Refusal> {
    let session = trip.session;
    let source = circuit.source().and_then(|source| source.grid);
    let from_home = source.is_some_and(|source| travel.config.is_us(&source))
        && identity::may_send(travel, caller, circuit.login().avatar).await.is_ok();
    let login = identity::resident(travel, &circuit, from_home && caller.own).await?;
    if !from_home {
        identity::may_move(travel, caller, &login)?;
    }
    if !(from_home && caller.own) {
        identity::pin_services(travel, &mut circuit).await?;
    }
    let admission = admission::decide(travel, caller, &circuit, Some(&grid), None, true, now).await?;
    // OpenSimulator is about to call this address, and has no guard of its own.
    let far = travel.grids.stranger(&grid);
    far.client.may_call(&grid).await.map_err(|error| far.failed(error))?;

    admission::supersede(travel, session).await;
    let _launch = travel.home_calls.begin(session);
    let own = travel.grids.own();
    diagnosis::explained(travel, &circuit, &grid, own.home_agent(Some(caller.address), &circuit)).await?;
    // A move by OGP is on record already.
    if travel.ogp_moves.lead_to(session, Some(&grid))
        || travel.cluster.ask(TripMessage::LeadsTo { session, grid: grid.clone() }).await
    {
        return Ok(());
    }
    let mut entry = trip.admission(&admission);
    if from_home {
        record::name_simulator(&mut entry.detail, caller, &circuit);
    }
    put_on_record(travel, trip, from_home, grid, entry).await
}

/// A far grid's `verify_agent`, which is all that we see of a departure that a standalone or a
/// login service starts in-process.
pub(crate) async fn verify_agent(
    travel: &Travel,
    caller: &Caller,
    params: Struct,
    now: SystemTime,
) -> Result<Struct, Refusal> {
    let session = params.id("sessionID")?;
    let token = params.text("token").unwrap_or("").to_owned();
    let grid = identity::token_grid(&token);
    let answer = travel.grids.own().rpc_for(Some(caller.address), "verify_agent", params).await;
    let heard = diagnosis::heard(&answer);
    travel.inquiries.note(session, heard);
    travel.cluster.ask(TripMessage::Inquired { session, heard }).await;
    let answer = answer?;
    let is_far = |grid: &GridUrl| !travel.config.is_us(grid) && !travel.config.is_departures(grid);
    let Some(grid) = grid.filter(|grid| answer.is_true("result") && is_far(grid)) else { return Ok(answer) };
    // A departure that passed through us is on record already.
    if travel.home_calls.verified(session, &token)
        || travel.cluster.ask(TripMessage::Verified { session, token }).await
    {
        return Ok(answer);
    }
    let login = travel.store.login(session).await?;
    if login.as_ref().is_some_and(|login| login.abroad_at.as_ref() == Some(&grid)) {
        return Ok(answer);
    }

    // Someone already abroad is going on from there, and keeps their snapshot.
    let from_home = login.as_ref().is_none_or(|login| login.abroad_at.is_none());
    let from = login.as_ref().and_then(|login| login.abroad_at.as_ref()).and_then(url_text);
    let (ours, avatar) = (url_text(&travel.config.public_url), login.as_ref().map(|login| login.avatar));
    let about = Entry {
        avatar,
        name: login.map(|login| login.name),
        home: ours.clone(),
        direction: Some(Direction::Departure),
        from: from.or(ours),
        to: url_text(&grid),
        ..Entry::default()
    };
    let trip = Trip { id: Uuid::new_v4(), session, about };
    let user_level = admission::user_level(travel, avatar).await?;
    let crossing = Crossing {
        grid: Some(&grid),
        avatar,
        user_level,
        resident: true,
        complete: true,
        ..Crossing::new(Way::Out)
    };
    let decision = travel.policy.load().decide(&crossing, now);
    let allowed = async {
        let admission = decision?;
        admission::supersede(travel, session).await;
        if avatar.is_none() {
            travel.home_calls.early.insert(session, grid.clone());
            travel.cluster.ask(TripMessage::Early { session, grid: grid.clone() }).await;
        }
        let mut entry = trip.admission(&admission);
        // Only a standalone sends someone out unseen after their login, and it is one simulator.
        if let Some(detail) = entry.detail.as_object_mut().filter(|_| from_home && avatar.is_some()) {
            detail.insert("simulator".into(), json!({}));
        }
        put_on_record(travel, &trip, from_home, grid.clone(), entry).await
    };
    Ok(match allowed.await {
        Ok(()) => answer,
        Err(refusal) => {
            travel.journal.refused(caller, &refusal, trip.entry(Kind::Refusal));
            answer.with("result", "False")
        }
    })
}

/// What to store of a login that is only now being learned. It may have gone straight to another grid.
pub(crate) fn learn(travel: &Travel, session: Uuid, avatar: Uuid, name: String) -> Vec<Change> {
    let abroad = travel.home_calls.early.remove(&session).map(|(_, grid)| Change::Abroad { session, grid });
    [Change::Login { session, avatar, name }].into_iter().chain(abroad).collect()
}

async fn put_on_record(
    travel: &Travel,
    trip: &Trip,
    from_home: bool,
    grid: GridUrl,
    admitted: Entry,
) -> Result<(), Refusal> {
    let entry = Entry { outcome: Some(Outcome::Left), ..admitted };
    Ok(travel.record(false, trip.departure(from_home, grid, entry)).await?)
}

//! Residents who go to another grid by no trip of ours: onward from abroad, at a login, or from a
//! simulator without the hook. They meet the policy and the record, and that grid counts when they
//! come home, but they leave no snapshot.

use std::{sync::Arc, time::SystemTime};

use gridward_trust::{
    audit::{Direction, Entry, Outcome},
    policy::{Crossing, Way},
};
use gridward_wire::{GridUrl, agent::CircuitData, xmlrpc::Struct};
use serde_json::json;
use uuid::Uuid;

use super::{
    admission,
    elsewhere::Word,
    identity, journey,
    turned_away::{self, Heard},
    url_text,
};
use crate::{
    gateway::{Caller, Gateway},
    nodes,
    refusal::Refusal,
    store::Change,
};

/// A `/homeagent/` call for `grid`.
pub(super) async fn send_off(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    grid: GridUrl,
    circuit: CircuitData,
) -> Result<(), Refusal> {
    let (gateway, caller) = (gateway.clone(), caller.clone());
    // A task of its own, so that hanging up cannot keep a visit off the record.
    let launch = tokio::spawn(async move {
        let about = journey::describe(&gateway, Direction::Departure, &circuit, Some(&grid));
        let about = Entry { trip: Some(Uuid::new_v4()), ..about };
        let launched = launch(&gateway, &caller, grid, circuit, about.clone()).await;
        launched.inspect_err(|refusal| gateway.journal.refused(&caller, refusal, about))
    });
    launch.await.unwrap_or(Err(Refusal::ShuttingDown))
}

async fn launch(
    gateway: &Gateway,
    caller: &Caller,
    grid: GridUrl,
    mut circuit: CircuitData,
    about: Entry,
) -> Result<(), Refusal> {
    let session = circuit.login().session;
    let source = circuit.source().and_then(|source| source.grid);
    let from_home = caller.own && source.is_some_and(|source| gateway.config.is_us(&source));
    let login = identity::resident(gateway, &circuit, from_home).await?;
    identity::may_move(gateway, caller, &login)?;
    if !from_home {
        identity::pin_services(gateway, &mut circuit).await?;
    }
    let admission = admission::decide(gateway, caller, &circuit, Some(&grid), None, true).await?;
    // OpenSimulator is about to call this address, and has no guard of its own.
    let far = gateway.grids.stranger(&grid);
    far.client.may_call(&grid).await.map_err(|error| far.failed(error))?;

    admission::supersede(gateway, session).await;
    let _launch = gateway.travel.launches.begin(session);
    let own = gateway.grids.own();
    turned_away::explained(gateway, &circuit, &grid, own.home_agent(Some(caller.address), &circuit)).await?;
    // A move by OGP is on record already.
    if gateway.travel.passages.lead_to(session, Some(&grid))
        || nodes::ask(gateway, Word::LeadsTo { session, grid: grid.clone() }).await
    {
        return Ok(());
    }
    let mut entry = admission::admitted(about, &admission);
    if from_home {
        journey::name_simulator(&mut entry.detail, caller, &circuit);
    }
    record(gateway, session, from_home, grid, entry).await
}

/// A far grid's `verify_agent`, which is all that we see of a departure that a standalone or a
/// login service starts in-process.
pub(crate) async fn verify_agent(
    gateway: &Gateway,
    caller: &Caller,
    params: Struct,
) -> Result<Struct, Refusal> {
    let session = params.id("sessionID")?;
    let token = params.text("token").unwrap_or("").to_owned();
    let grid = identity::token_grid(&token);
    let answer = gateway.grids.own().rpc_for(Some(caller.address), "verify_agent", params).await;
    let heard = Heard::of(&answer);
    gateway.travel.inquiries.note(session, heard);
    nodes::ask(gateway, Word::Inquired { session, heard }).await;
    let answer = answer?;
    let is_far = |grid: &GridUrl| !gateway.config.is_us(grid) && !gateway.config.is_departures(grid);
    let Some(grid) = grid.filter(|grid| answer.is_true("result") && is_far(grid)) else { return Ok(answer) };
    // A departure that passed through us is on record already.
    if gateway.travel.launches.verified(session, &token)
        || nodes::ask(gateway, Word::Verified { session, token }).await
    {
        return Ok(answer);
    }
    let login = gateway.store.login(session).await?;
    if login.as_ref().is_some_and(|login| login.abroad_at.as_ref() == Some(&grid)) {
        return Ok(answer);
    }

    // Someone already abroad is going on from there, and keeps their snapshot.
    let from_home = login.as_ref().is_none_or(|login| login.abroad_at.is_none());
    let from = login.as_ref().and_then(|login| login.abroad_at.as_ref()).and_then(url_text);
    let (ours, avatar) = (url_text(&gateway.config.public_url), login.as_ref().map(|login| login.avatar));
    let about = Entry {
        trip: Some(Uuid::new_v4()),
        avatar,
        name: login.map(|login| login.name),
        home: ours.clone(),
        direction: Some(Direction::Departure),
        from: from.or(ours),
        to: url_text(&grid),
        ..Entry::default()
    };
    let user_level = admission::user_level(gateway, avatar).await?;
    let crossing = Crossing {
        grid: Some(&grid),
        avatar,
        user_level,
        resident: true,
        complete: true,
        ..Crossing::new(Way::Out)
    };
    let decision = gateway.policy.load().decide(&crossing, SystemTime::now());
    let allowed = async {
        let admission = decision?;
        admission::supersede(gateway, session).await;
        if avatar.is_none() {
            gateway.travel.launches.early.insert(session, grid.clone());
            nodes::ask(gateway, Word::Early { session, grid: grid.clone() }).await;
        }
        let mut entry = admission::admitted(about.clone(), &admission);
        // Only a standalone sends someone out unseen after their login, and it is one simulator.
        if let Some(detail) = entry.detail.as_object_mut().filter(|_| from_home && avatar.is_some()) {
            detail.insert("simulator".into(), json!({}));
        }
        record(gateway, session, from_home, grid.clone(), entry).await
    };
    Ok(match allowed.await {
        Ok(()) => answer,
        Err(refusal) => {
            gateway.journal.refused(caller, &refusal, about);
            answer.with("result", "False")
        }
    })
}

/// The grid to which a login that is only now being learned has gone straight.
pub(crate) fn gone_to(gateway: &Gateway, session: Uuid) -> Option<GridUrl> {
    gateway.travel.launches.early.remove(&session).map(|(_, grid)| grid)
}

async fn record(
    gateway: &Gateway,
    session: Uuid,
    from_home: bool,
    grid: GridUrl,
    admitted: Entry,
) -> Result<(), Refusal> {
    let entry = Entry { outcome: Some(Outcome::Left), ..admitted };
    // A snapshot from an earlier trip says nothing about what leaves home now.
    let fresh_start = from_home.then_some(Change::Home { session });
    let changes = fresh_start.into_iter().chain([Change::Record(entry), Change::Abroad { session, grid }]);
    Ok(gateway.store.commit(SystemTime::now(), changes.collect()).await?)
}

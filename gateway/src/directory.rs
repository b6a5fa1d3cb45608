//! Who is here, who is abroad, and where. See `docs/directory.md`.
//!
//! The store adds and updates entries in the same commit as the login or trip. What never passes
//! through the gateway, such as a visitor's logout or a crash, is found out by asking the grid.

mod messages;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use gridward_net::{Caller, task::Tasks};
use gridward_store::{Change, Stay, Store};
use gridward_trust::audit::{Entry, Kind};
use gridward_wire::{GridUrl, json::parse_id, xmlrpc::Struct};
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

pub(crate) use self::messages::{is_present, may_be_a_kick};
use crate::{cluster::Cluster, grids::Grids, refusal::Refusal};

/// After this long without a sign of life the grid is asked, at each round.
const ASK_AFTER: Duration = Duration::from_mins(2);
/// Leaves room for a few rounds, since someone in the middle of a teleport is in no region.
const EXPIRE_AFTER: Duration = Duration::from_mins(5);
const ROUND: Duration = Duration::from_mins(1);
const MAX_QUESTIONS_AT_ONCE: usize = 16;

/// What [`kick`] did.
#[derive(Debug, Serialize)]
pub(crate) struct Kicked {
    pub(crate) avatar: Uuid,
    /// Unknown for someone who was not listed.
    pub(crate) name: Option<String>,
    /// Whether a region had the avatar. If none did, only its online flag was cleared.
    pub(crate) was_present: bool,
}

/// Everyone, by id.
pub(crate) async fn who(store: &Store) -> Result<Vec<Stay>, Refusal> {
    Ok(store.stays().await?)
}

/// Whether `caller` is where this login was made. Every grid visited knows the session id.
///
/// A stock home says yes to its own address too (`UserAgentService.VerifyClient`), and any visitor's
/// script can call from there.
pub(crate) async fn is_viewer(
    grids: &Grids,
    caller: &Caller,
    home: &GridUrl,
    session: Uuid,
) -> Result<bool, Refusal> {
    Ok(!caller.is_borrowed && grids.at(home)?.verify_client(session, caller.address).await?)
}

/// Ends a stay on our own grid, or clears what a crash left of one.
///
/// `whom` is a short id, an avatar's id, or a name that only one entry has.
pub(crate) async fn kick(
    grids: &Grids,
    store: &Store,
    whom: &str,
    reason: &str,
    actor: Value,
) -> Result<Kicked, Refusal> {
    let (avatar, stay) = find(store, whom.trim()).await?;
    let own = grids.own();
    // Asked first, because a home grid passes a kick on to wherever its resident is.
    let place = own.rpc("locate_user", Struct::default().with("userID", avatar)).await?;
    let abroad = stay.as_ref().and_then(|stay| stay.abroad_at.clone()).or(place.parsed("URL").ok());
    let was_present = match abroad.filter(|grid| !grids.config.is_us(grid)) {
        Some(grid) if is_present(grids, Some(&grid), avatar).await => return Err(Refusal::Abroad(grid)),
        Some(_) => false,
        None => messages::kick(&own, avatar, reason).await?,
    };
    // Clears the online flag, a visitor's too, whichever session is named (`UserAgentService`).
    own.rpc("logout_agent", Struct::default().with("userID", avatar).with("sessionID", Uuid::nil())).await?;

    let name = stay.map(|stay| stay.avatar_name);
    let entry = Entry {
        kind: Kind::Operator,
        avatar: Some(avatar),
        name: name.clone(),
        code: Some(if was_present { "kick" } else { "ghost-cleared" }.into()),
        reason: Some(reason.to_owned()),
        detail: actor,
        ..Entry::default()
    };
    store.commit(SystemTime::now(), vec![Change::Kick { avatar }, Change::Record(entry)]).await?;
    Ok(Kicked { avatar, name, was_present })
}

/// Removes stale entries for as long as the gateway runs.
pub(crate) async fn watch(grids: Arc<Grids>, store: Store, cluster: Cluster) {
    loop {
        if cluster.leads()
            && let Err(refusal) = call_roll(&grids, &store, SystemTime::now()).await
        {
            tracing::warn!(%refusal, "cannot clear out the directory");
        }
        tokio::time::sleep(ROUND).await;
    }
}

/// Asks the grid about everyone who has been silent, and only then lets entries expire.
pub(crate) async fn call_roll(grids: &Arc<Grids>, store: &Store, now: SystemTime) -> Result<(), Refusal> {
    let mut silent = store.stays().await?;
    silent.retain(|stay| stay.seen < (now - ASK_AFTER).into());
    let (mut questions, mut present) = (Tasks::default(), Vec::new());
    for Stay { id, avatar, abroad_at, .. } in silent {
        if questions.count() == MAX_QUESTIONS_AT_ONCE {
            present.extend(questions.next().await.transpose()?.flatten());
        }
        let grids = grids.clone();
        questions.spawn(async move { is_present(&grids, abroad_at.as_ref(), avatar).await.then_some(id) });
    }
    present.extend(questions.all().await?.into_iter().flatten());
    Ok(store.expire_stays(now, present, now - EXPIRE_AFTER).await?)
}

async fn find(store: &Store, whom: &str) -> Result<(Uuid, Option<Stay>), Refusal> {
    let (avatar, id) = (parse_id(whom), whom.parse().ok());
    let mut stays = store.stays().await?;
    stays.retain(|stay| match (avatar, id) {
        // A visitor chooses its own name, and could choose another's number.
        (None, None) => stay.avatar_name.eq_ignore_ascii_case(whom),
        _ => Some(stay.avatar) == avatar || Some(stay.id) == id,
    });
    match (stays.pop(), avatar) {
        (stay, Some(avatar)) => Ok((avatar, stay)),
        (Some(stay), None) if stays.is_empty() => Ok((stay.avatar, Some(stay))),
        (Some(_), None) => Err(Refusal::Namesakes),
        (None, None) => Err(Refusal::NotListed),
    }
}

//! Learns which login belongs to which avatar, which stock never checks again after the login.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use gridward_net::{
    Caller, Reply, Response,
    body::parsed_size,
    budget::{Reservation, Share},
    client, full, task,
    task::Task,
};
use gridward_store::Change;
use gridward_wire::{llsd::Llsd, xmlrpc::Struct};
use tokio::time::timeout;
use uuid::Uuid;

use super::Public;
use crate::{
    refusal::Refusal,
    trip::{
        Travel,
        outfit::{self, Ending},
        untracked,
    },
};

/// A login's reply lists every inventory folder, at about 500 bytes each.
const MAX_REPLY_BYTES: usize = 128 << 20;

/// A login never waits longer for the database than this: to write, and to say whether an outfit needs a check.
const RECORD_WAIT: Duration = Duration::from_millis(100);
const READ_WAIT: Duration = Duration::from_millis(500);
/// How long a login waits for the check of its outfit. The check goes on after that.
const OUTFIT_WAIT: Duration = Duration::from_secs(20);
/// By then a viewer is in its region, and can be told things.
const ENTRY_TIME: Duration = Duration::from_secs(20);

/// Notes a successful login before the viewer hears of it, and passes the reply on unchanged.
pub(super) async fn learn(
    travel: &Arc<Travel>,
    caller: &Caller,
    viewer: Option<&str>,
    reply: http::Response<Reply>,
) -> Result<Response, Refusal> {
    let (head, body) = reply.into_parts();
    let body = client::read_reply(body, MAX_REPLY_BYTES).await.map_err(Refusal::GridDown)?;
    let bytes = body.clone();
    let learnt = task::blocking(move || {
        let mut room = Reservation::new(Share::Known);
        room.fit_unpacked(bytes.len() + parsed_size(&bytes)).ok().and_then(|()| read(&bytes))
    });
    if let Ok(Some((avatar, session, name))) = learnt.await {
        travel.history.note_viewer(avatar, viewer.unwrap_or_default(), Some(caller.address));
        let changes = untracked::learn(travel, session, avatar, name);
        // The record is queued at once, and written whether or not the login waits for it.
        if let Ok(Err(error)) =
            timeout(RECORD_WAIT, travel.store.commit_or_keep(SystemTime::now(), changes)).await
        {
            tracing::error!(%avatar, %error, "cannot record a login");
        }
        let wait = if travel.store.fault().is_some() { RECORD_WAIT } else { READ_WAIT };
        let due = timeout(wait, travel.store.unchecked_items(avatar)).await;
        if !matches!(&due, Ok(Ok(due)) if due.is_empty()) {
            let check = check_outfit(travel.clone(), avatar);
            _ = timeout(if matches!(due, Ok(Ok(_))) { OUTFIT_WAIT } else { Duration::ZERO }, check).await;
        }
    }
    Ok(Response::from_parts(head, full(body)))
}

/// For a journey that ended without a word. It ends when the outfit is safe to put on.
fn check_outfit(travel: Arc<Travel>, avatar: Uuid) -> Task<()> {
    task::spawn(async move {
        if let Some(notice) = outfit::check(&travel, avatar, None, Ending::Login).await {
            task::spawn(async move {
                tokio::time::sleep(ENTRY_TIME).await;
                travel.grids.own().tell(avatar, Uuid::max(), &notice).await
            });
        }
    })
}

/// `logout_agent`, which stock obeys for any pair of ids.
pub(super) async fn log_out(
    Public { services, travel, .. }: &Public,
    caller: &Caller,
    params: Struct,
) -> Result<Struct, Refusal> {
    let (avatar, session) = (params.id("userID")?, params.id("sessionID")?);
    let login = match travel.store.login(session).await {
        Err(_) if caller.own => None,
        login => login?,
    };
    match &login {
        Some(login) if login.avatar != avatar => return Err(Refusal::OtherAvatarsLogin),
        _ if caller.own || travel.policy.load().observe_only() => {}
        None => return Err(Refusal::UnknownLogin),
        // Every grid that this login has visited still knows its id.
        Some(login) if login.abroad_at.is_none() && !services.may_be_simulator(caller).await => {
            return Err(Refusal::NotAbroad);
        }
        Some(_) => {}
    }
    let answer = travel.grids.own().rpc_for(Some(caller.address), "logout_agent", params).await?;
    travel.store.commit_or_keep(SystemTime::now(), vec![Change::Logout { session }]).await?;
    let (travel, trip) = (travel.clone(), login.and_then(|login| login.trip));
    task::spawn(async move {
        if let Some(notice) = outfit::check(&travel, avatar, trip, Ending::Logout).await {
            travel.grids.own().tell(avatar, trip.unwrap_or_default(), &notice).await;
        }
    });
    Ok(answer)
}

/// The avatar, session and name in a reply of either encoding. A failed login has none.
fn read(reply: &[u8]) -> Option<(Uuid, Uuid, String)> {
    // The first name comes in quotes of its own.
    let name =
        |first: Option<&str>, last: Option<&str>| Some(format!("{} {}", first?.trim_matches('"'), last?));
    if let Ok(reply) = Struct::from_response(reply) {
        let name = name(reply.text("first_name"), reply.text("last_name"));
        return Some((reply.id("agent_id").ok()?, reply.id("session_id").ok()?, name.unwrap_or_default()));
    }
    let reply = Llsd::parse(reply).ok()?;
    let name = name(reply.get("first_name").text(), reply.get("last_name").text());
    Some((reply.get("agent_id").id()?, reply.get("session_id").id()?, name.unwrap_or_default()))
}

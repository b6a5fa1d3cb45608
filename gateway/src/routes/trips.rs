//! The calls below `/t/<cookie>/`, where the gateway plays a simulator.

use std::{sync::Arc, time::Duration};

use gridward_net::{
    Caller, Request, Response, body, budget::Share, full, listener::Deferred, reply, streamed,
};
use gridward_transit::Failure;
use gridward_trust::{
    audit::{Direction, Entry},
    cookie::{Attempt, Claims, Rejection},
};
use gridward_wire::{Malformed, agent::AccessQuery, json::parse_id, llsd::Llsd};
use http::{Method, StatusCode, header};
use tokio::sync::oneshot;
use uuid::Uuid;

use super::agents;
use crate::{
    cluster::relay::Holder,
    refusal::Refusal,
    trip::{
        Now, Travel, access, driver::Event, offer::trip_path, payload::PackedAvatar, refused, table::Handle,
        url_text,
    },
};

/// An access query is 500 bytes, and a viewer's list of capabilities 5 KB.
pub(crate) const MAX_SMALL_BYTES: usize = 64 << 10;
/// Viewers wait 60 s for a poll, and count an empty answer in under 10 s as an error.
const POLL_WAIT: Duration = Duration::from_secs(30);

/// `below` is the path after `/t/`.
pub(crate) async fn handle(
    travel: &Arc<Travel>,
    caller: &Caller,
    below: &str,
    request: Request,
) -> Result<Response, Refusal> {
    let (cookie, rest) = below.split_once('/').ok_or(Refusal::NoRoute)?;
    let claims = travel.cookies.load().open(cookie, &travel.config.public_url);
    // A bad cookie is refused where it arrives.
    if let Some(holder) =
        claims.as_ref().ok().and_then(|claims| travel.cluster.holder(request.extensions(), claims.trip))
    {
        return Box::pin(pass_to(holder, travel, caller, request)).await;
    }
    let segments: Vec<_> = rest.trim_end_matches('/').splitn(5, '/').collect();
    let id = |text: &str| parse_id(text).ok_or(Refusal::NoRoute);
    let trip = || travel.trips.get(claims.clone()?.trip).ok_or(Refusal::NoTrip);

    // The short calls are boxed, so that a poll, which stays open, is small.
    match (request.method().as_str(), segments.as_slice()) {
        ("QUERYACCESS", ["agent", avatar, region]) => {
            Box::pin(query_access(travel, caller, claims, id(avatar)?, id(region)?, request)).await
        }
        ("PUT", ["agent", avatar]) => {
            let taken = Box::pin(take_avatar(travel, caller, claims.clone(), id(avatar)?, request)).await;
            taken.inspect_err(|refusal| travel.journal.refused(caller, refusal, unbound(travel, claims.ok())))
        }
        ("POST", ["CAPS", seed]) => {
            let trip = trip().and_then(|trip| for_viewer(trip, seed.strip_suffix("0000")))?;
            Box::pin(seed_capability(travel, &trip, cookie, request)).await
        }
        ("POST", ["CE", caps_path]) => poll(&*for_viewer(trip()?, Some(caps_path))?, request).await,
        ("DELETE", ["agent", _, hop, "release"]) => tell(&*trip()?, Event::Release(id(hop)?)).await,
        ("DELETE", ["agent", _, _]) => {
            let trip = trip()?;
            trip.check_source(caller)?;
            match request.uri().query().and_then(|query| parse_id(query.strip_prefix("auth=")?)) {
                Some(session) if session == trip.login.session => {
                    tell(&trip, Event::Abort(Failure::SourceGaveUp)).await
                }
                _ => Err(Refusal::NoTrip),
            }
        }
        _ => Err(Refusal::NoRoute),
    }
}

/// Takes the call to the node that has its trip.
async fn pass_to(
    holder: Holder,
    travel: &Travel,
    caller: &Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, incoming) = request.into_parts();
    let is_query = head.method == "QUERYACCESS";
    // The small are read here: anyone can get a cookie, and the holder never sheds a node's connections.
    let body = if head.method == Method::PUT {
        streamed(incoming)
    } else {
        full(body::read(incoming, MAX_SMALL_BYTES).await?)
    };
    match holder.send(caller, http::Request::from_parts(head, body)).await {
        Err(refusal) if is_query => Ok(agents::not_passed(travel, refusal)),
        answer => answer,
    }
}

async fn query_access(
    travel: &Travel,
    caller: &Caller,
    claims: Result<Claims, Rejection>,
    avatar: Uuid,
    region: Uuid,
    request: Request,
) -> Result<Response, Refusal> {
    let text = read_small(Share::Anyone, request).await?;
    let query = AccessQuery::parse(&text)?;
    let home = query.home();
    let attempt = Attempt { avatar, home: home.as_ref(), region };
    let refusal =
        match async { access::query(travel, caller, claims.clone()?, attempt, &query, Now::read()).await }
            .await
        {
            Ok(answer) => return Ok(reply::json(StatusCode::OK, answer)),
            Err(refusal) => refusal,
        };
    // A refusal gets a trip id of its own, so that a replay cannot rewrite a real trip's story.
    let about = Entry { trip: Some(Uuid::new_v4()), avatar: Some(avatar), ..unbound(travel, claims.ok()) };
    let home = about.home.clone().or(home.as_ref().and_then(url_text));
    refused::by_id(travel, caller, &refusal, Entry { home, ..about });
    Ok(agents::answer(Err(refusal)))
}

async fn take_avatar(
    travel: &Arc<Travel>,
    caller: &Caller,
    claims: Result<Claims, Rejection>,
    avatar: Uuid,
    request: Request,
) -> Result<Response, Refusal> {
    let claims = claims?;
    let Some(trip) = travel.trips.get(claims.trip) else {
        return Err(if claims.direction == Direction::Departure && !caller.own {
            Refusal::NotOurSimulator
        } else if travel.store.is_spent(claims.trip).await? {
            Rejection::Replayed.into()
        } else {
            Refusal::NoTrip
        });
    };
    trip.check_source(caller)?;
    if avatar != trip.login.avatar {
        return Err(Rejection::OtherAvatar.into());
    }
    trip.claim_upload().await?;
    trip.created.send_replace(Some(Err(Rejection::Replayed.into())));

    tell(&trip, Event::Upload).await?;

    let (gzipped, incoming) = (body::is_gzipped(request.headers()), request.into_body());
    let bytes = match body::read_avatar(incoming, gzipped).await {
        Ok(bytes) => bytes,
        Err(error) => return tell(&trip, Event::Abort(Failure::AvatarRefused)).await.and(Err(error.into())),
    };
    let (answer, answered) = oneshot::channel();
    tell(&trip, Event::Avatar(Box::new((PackedAvatar { bytes, gzipped }, answer)))).await?;
    let (travel, caller) = (travel.clone(), caller.clone());
    Ok(Deferred::until(async move {
        match answered.await.unwrap_or(Ok(false)) {
            Ok(taken) => reply::json(StatusCode::OK, if taken { "True" } else { "False" }),
            Err(refusal) => {
                travel.journal.refused(&caller, &refusal, unbound(&travel, Some(trip.plan.claims.clone())));
                travel.journal.refuse(&refusal)
            }
        }
    }))
}

async fn seed_capability(
    travel: &Travel,
    trip: &Handle,
    cookie: &str,
    request: Request,
) -> Result<Response, Refusal> {
    let wanted = read_small(Share::Known, request).await?;
    if !matches!(Llsd::parse(&wanted)?, Llsd::Array(_)) {
        return Err(Malformed::new("a seed request is an array of names").into());
    }
    if trip.slot().is_some() {
        let path = trip_path(cookie);
        let queue =
            format!("{}{}CE/{}", travel.config.public_url, path.trim_start_matches('/'), trip.caps_path);
        return Ok(reply::llsd(StatusCode::OK, &Llsd::map([("EventQueueGet", Llsd::String(queue))])));
    }
    // On the direct way the source has sent the viewer to us for the real region's seed.
    let _ = trip.events.send(Event::Seed).await;
    let target = &trip.plan.target;
    let seed = target.region.url(&format!("CAPS/{}0000/", trip.caps_path));
    // The viewer must call for itself: up to 0.9.1.1 a region ends a visit whose seed is asked for
    // from another address, and takes no header's word for it (`Scene.CheckClient`).
    let mut moved = reply::text(StatusCode::TEMPORARY_REDIRECT, "");
    moved.headers_mut().insert(header::LOCATION, seed.try_into().map_err(Malformed::new)?);
    Ok(moved)
}

async fn poll(trip: &Handle, request: Request) -> Result<Response, Refusal> {
    let text = read_small(Share::Known, request).await?;
    let poll = Llsd::parse(&text)?;
    let ack = if let Llsd::Integer(ack) = poll.get("ack") { Some(*ack) } else { None };
    let (waiter, events) = oneshot::channel();
    let done = *poll.get("done") == Llsd::Boolean(true);
    tell(trip, Event::Poll(ack, (!done).then_some(waiter))).await?;
    match tokio::time::timeout(POLL_WAIT, events).await {
        Ok(Ok(events)) => Ok(reply::llsd(StatusCode::OK, &events)),
        // 404 tells a viewer to stop polling, and 502 to poll again.
        Ok(Err(_)) => Ok(reply::text(StatusCode::NOT_FOUND, "This event queue has closed.\n")),
        Err(_) => Ok(reply::text(StatusCode::BAD_GATEWAY, "No events.\n")),
    }
}

/// The trip, for someone who knows the secret that only its source and its viewer were told.
fn for_viewer(trip: Arc<Handle>, caps_path: Option<&str>) -> Result<Arc<Handle>, Refusal> {
    if caps_path == Some(&trip.caps_path) { Ok(trip) } else { Err(Refusal::NoTrip) }
}

async fn tell(trip: &Handle, event: Event) -> Result<Response, Refusal> {
    trip.events.send(event).await.map_err(|_| Refusal::NoTrip)?;
    Ok(reply::text(StatusCode::OK, ""))
}

async fn read_small(share: Share, request: Request) -> Result<bytes::Bytes, Refusal> {
    let (head, incoming) = request.into_parts();
    Ok(body::read_plain_for(share, &head.headers, incoming, MAX_SMALL_BYTES).await?)
}

/// What a cookie says of a call that is not, or not yet, part of a trip.
fn unbound(travel: &Travel, claims: Option<Claims>) -> Entry {
    let Some(claims) = claims else { return Entry::default() };
    let leaving = claims.direction == Direction::Departure;
    Entry {
        avatar: claims.avatar,
        home: claims.home.as_ref().and_then(url_text),
        direction: Some(claims.direction),
        from: if leaving { Some(claims.issuer) } else { claims.asker.or(claims.home) }
            .as_ref()
            .and_then(url_text),
        to: url_text(&claims.grid),
        region: travel.links.by_id(claims.region).map(|(_, link)| link.name).filter(|name| !name.is_empty()),
        ..Entry::default()
    }
}

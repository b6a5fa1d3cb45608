//! The calls below `/t/<cookie>/`, where the gateway plays a simulator.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use gridward_transit::Failure;
use gridward_trust::{
    audit::{Direction, Entry},
    cookie::{Attempt, Claims, Rejection},
};
use gridward_wire::{Malformed, agent::AccessQuery, json::parse_id, llsd, llsd::Llsd};
use http::{Method, StatusCode, header};
use tokio::sync::oneshot;
use uuid::Uuid;

use super::{
    access, doors,
    driver::{Event, Source},
    luggage::Parcel,
    offer::trip_path,
    table::OpenTrip,
    url_text,
};
use crate::{
    gateway::{Caller, Gateway},
    grids::Relation,
    net::{Request, Response, body, budget::Share, client::Call, listener::Held, reply},
    nodes::relay,
    public,
    refusal::Refusal,
};

/// An access query is 500 bytes, and a viewer's list of capabilities 5 KB.
pub(crate) const MAX_SMALL_BYTES: usize = 64 << 10;
/// Viewers wait 60 s for a poll, and count an empty answer in under 10 s as an error.
const POLL_WAIT: Duration = Duration::from_secs(30);
/// A stock seed checks the viewer's address with its home before it answers.
const SEED_WAIT: Duration = Duration::from_secs(30);

/// `below` is the path after `/t/`.
pub(crate) async fn handle(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    below: &str,
    request: Request,
) -> Result<Response, Refusal> {
    let (cookie, rest) = below.split_once('/').ok_or(Refusal::NoRoute)?;
    let claims = gateway.cookies.load().open(cookie, &gateway.config.public_url);
    let segments: Vec<_> = rest.trim_end_matches('/').splitn(5, '/').collect();
    let id = |text: &str| parse_id(text).ok_or(Refusal::NoRoute);
    let trip = || gateway.travel.trips.get(claims.clone()?.trip).ok_or(Refusal::NoTrip);

    // The short calls are boxed, so that a poll, which stays open, is small.
    match (request.method().as_str(), segments.as_slice()) {
        ("QUERYACCESS", ["agent", avatar, region]) => {
            Box::pin(query_access(gateway, caller, claims, id(avatar)?, id(region)?, request)).await
        }
        ("PUT", ["agent", avatar]) => {
            let taken = Box::pin(take_avatar(gateway, caller, claims.clone(), id(avatar)?, request)).await;
            taken.inspect_err(|refusal| {
                gateway.journal.refused(caller, refusal, unbound(gateway, claims.ok()))
            })
        }
        ("POST", ["CAPS", seed]) => {
            let trip = trip().and_then(|trip| for_viewer(trip, seed.strip_suffix("0000")))?;
            Box::pin(seed_capability(gateway, caller, &trip, cookie, request)).await
        }
        ("POST", ["CE", caps_path]) => poll(&*for_viewer(trip()?, Some(caps_path))?, request).await,
        ("DELETE", ["agent", _, hop, "release"]) => tell(&*trip()?, Event::Release(id(hop)?)).await,
        ("DELETE", ["agent", _, _]) => {
            let trip = trip()?;
            access::check_source(caller, &trip.plan.claims)?;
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

async fn query_access(
    gateway: &Gateway,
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
    let refusal = match async { access::query(gateway, caller, claims.clone()?, attempt, &query).await }.await
    {
        Ok(answer) => return Ok(reply::json(StatusCode::OK, answer)),
        Err(refusal) => refusal,
    };
    // A refusal gets a trip id of its own, so that a replay cannot rewrite a real trip's story.
    let about = Entry { trip: Some(Uuid::new_v4()), avatar: Some(avatar), ..unbound(gateway, claims.ok()) };
    gateway.journal.refused(caller, &refusal, about);
    Ok(doors::answer(Err(refusal)))
}

async fn take_avatar(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    claims: Result<Claims, Rejection>,
    avatar: Uuid,
    request: Request,
) -> Result<Response, Refusal> {
    let claims = claims?;
    access::check_source(caller, &claims)?;
    let Some(trip) = gateway.travel.trips.get(claims.trip) else {
        return Err(if gateway.store.is_spent(claims.trip).await? {
            Rejection::Replayed.into()
        } else {
            Refusal::NoTrip
        });
    };
    if avatar != trip.login.avatar {
        return Err(Rejection::OtherAvatar.into());
    }
    trip.answer().await?;
    if trip.avatar_sent.swap(true, Ordering::AcqRel) {
        return Err(Rejection::Replayed.into());
    }
    trip.created.send_replace(Some(Err(Rejection::Replayed.into())));

    tell(&trip, Event::Upload).await?;
    let is_relayed = relay::is_relayed(request.extensions());

    let (gzipped, incoming) = (body::is_gzipped(request.headers()), request.into_body());
    let bytes = match body::read_avatar(incoming, gzipped).await {
        Ok(bytes) => bytes,
        Err(refusal) => return tell(&trip, Event::Abort(Failure::AvatarRefused)).await.and(Err(refusal)),
    };
    let (answer, answered) = oneshot::channel();
    tell(&trip, Event::Avatar(Box::new((Parcel { bytes, gzipped }, Source { answer, is_relayed })))).await?;
    let (gateway, caller) = (gateway.clone(), caller.clone());
    Ok(Held::until(async move {
        match answered.await.unwrap_or(Ok(false)) {
            Ok(taken) => reply::json(StatusCode::OK, if taken { "True" } else { "False" }),
            Err(refusal) => {
                gateway.journal.refused(&caller, &refusal, unbound(&gateway, Some(trip.plan.claims.clone())));
                public::refuse(&gateway, &refusal)
            }
        }
    }))
}

async fn seed_capability(
    gateway: &Gateway,
    caller: &Caller,
    trip: &OpenTrip,
    cookie: &str,
    request: Request,
) -> Result<Response, Refusal> {
    // A partner's gateway passes its viewer's request on, and says whose it is.
    let relayed =
        request.headers().get(crate::net::proxy::FORWARDED_FOR).filter(|_| caller.partner.is_some());
    let viewer = relayed.and_then(|address| address.to_str().ok()?.trim_start_matches("0x").parse().ok());
    let wanted = read_small(Share::Known, request).await?;
    if !matches!(Llsd::parse(&wanted)?, Llsd::Array(_)) {
        return Err(Malformed::new("a seed request is an array of names").into());
    }
    if trip.slot().is_some() {
        let path = trip_path(cookie);
        let queue =
            format!("{}{}CE/{}", gateway.config.public_url, path.trim_start_matches('/'), trip.caps_path);
        return Ok(reply::llsd(StatusCode::OK, &Llsd::map([("EventQueueGet", Llsd::String(queue))])));
    }
    // On the direct way the source has sent the viewer to us for the real region's seed.
    let _ = trip.events.send(Event::Seed).await;
    let target = &trip.plan.target;
    let seed = target.region.url(&format!("CAPS/{}0000/", trip.caps_path));
    // Another gateway takes no stranger's word for the viewer's address, which its region checks.
    if target.grid.relation == Relation::Stranger && target.region.path != "/" {
        let mut moved = reply::text(StatusCode::TEMPORARY_REDIRECT, "");
        moved.headers_mut().insert(header::LOCATION, seed.try_into().map_err(Malformed::new)?);
        return Ok(moved);
    }
    let call = Call::new(Method::POST, seed)
        .on_behalf_of(viewer.unwrap_or(caller.address))
        .body(llsd::CONTENT_TYPE, wanted);
    let granted =
        target.grid.client.exchange(call.wait(SEED_WAIT)).await.map_err(|error| target.failed(error))?;
    Ok(reply::with_body(granted.status(), llsd::CONTENT_TYPE, granted.into_body()))
}

async fn poll(trip: &OpenTrip, request: Request) -> Result<Response, Refusal> {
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
fn for_viewer(trip: Arc<OpenTrip>, caps_path: Option<&str>) -> Result<Arc<OpenTrip>, Refusal> {
    if caps_path == Some(&trip.caps_path) { Ok(trip) } else { Err(Refusal::NoTrip) }
}

async fn tell(trip: &OpenTrip, event: Event) -> Result<Response, Refusal> {
    trip.events.send(event).await.map_err(|_| Refusal::NoTrip)?;
    Ok(reply::text(StatusCode::OK, ""))
}

async fn read_small(share: Share, request: Request) -> Result<bytes::Bytes, Refusal> {
    let (head, incoming) = request.into_parts();
    body::read_plain_for(share, &head.headers, incoming, MAX_SMALL_BYTES).await
}

/// What a cookie says of a call that is not, or not yet, part of a trip.
fn unbound(gateway: &Gateway, claims: Option<Claims>) -> Entry {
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
        region: gateway.links.by_id(claims.region).map(|(_, link)| link.name).filter(|name| !name.is_empty()),
        ..Entry::default()
    }
}

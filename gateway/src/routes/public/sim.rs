//! `GET /sim/<name>`: the REST map lookup. It checks permission, issues a cookie and stores nothing.

use std::time::SystemTime;

use gridward_net::{Caller, Request, Response, reply};
use gridward_trust::audit::{Direction, Entry, Timestamp};
use gridward_wire::{GridUrl, Malformed, json::parse_id, llsd::Llsd, xmlrpc::Struct};
use http::{HeaderValue, StatusCode, header};
use percent_encoding::percent_decode_str;
use uuid::Uuid;

use crate::{
    grids::Sighting,
    refusal::Refusal,
    trip::{
        Travel, access, offer,
        offer::{Offer, RegionRequest},
        refused,
    },
};

pub(super) async fn look_up(travel: &Travel, caller: &Caller, name: &str, request: Request) -> Response {
    let in_llsd = request
        .headers()
        .get(header::ACCEPT)
        .is_some_and(|accept| accept.to_str().is_ok_and(|text| text.contains("llsd")));
    let sighting = sight(travel, caller, name, request.uri().query().unwrap_or("")).await;
    let mut response = match (sighting, in_llsd) {
        (Ok(sighting), false) => {
            reply::json(StatusCode::OK, serde_json::to_vec(&sighting).unwrap_or_default())
        }
        (Ok(sighting), true) => reply::llsd(StatusCode::OK, &to_llsd(sighting)),
        (Err(refusal), false) => travel.journal.refuse_in_json(&refusal),
        (Err(refusal), true) => {
            travel.journal.count(refusal.code());
            let (error, reason) = (Llsd::String(refusal.code().into()), Llsd::String(refusal.to_string()));
            reply::llsd(refusal.status(), &Llsd::map([("error", error), ("reason", reason)]))
        }
    };
    // Each answer holds a cookie for one trip.
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

async fn sight(travel: &Travel, caller: &Caller, name: &str, query: &str) -> Result<Sighting, Refusal> {
    let name = percent_decode_str(name)
        .decode_utf8()
        .map_err(|_| Malformed::new("the region's name is not UTF-8"))?;
    let (avatar, home) = traveller(query)?;
    // Before the grid is asked, so that a blocked caller learns nothing of its regions.
    let region = Some(&*name).filter(|name| !name.is_empty());
    access::may_come_in(travel, caller, avatar, home.as_ref(), region, SystemTime::now()).inspect_err(
        |refusal| {
            let from = caller.partner.as_ref().or(home.as_ref()).map(GridUrl::to_string);
            let (to, region) = (Some(travel.config.public_url.to_string()), region.map(str::to_owned));
            let trip = avatar.map(|_| Uuid::new_v4());
            let about = Entry {
                trip,
                avatar,
                direction: Some(Direction::Arrival),
                from,
                to,
                region,
                ..Entry::default()
            };
            refused::by_id(
                travel,
                caller,
                refusal,
                Entry { home: home.as_ref().map(GridUrl::to_string), ..about },
            );
        },
    )?;

    let (_, link) = travel.grids.own_link(Struct::default().with("region_name", &name)).await?;
    let target = travel.grids.own_region(link.id).await?;
    // The asker has a phantom of its own, or wants none.
    let request = RegionRequest { asker: caller.partner.clone(), ..RegionRequest::direct(avatar, home) };
    let Offer { claims, cookie, region } = offer::make(travel, request, &target, SystemTime::now());
    Ok(Sighting {
        region_id: target.region.id,
        x: region.footprint.x,
        y: region.footprint.y,
        size_x: region.footprint.size_x,
        size_y: region.footprint.size_y,
        map_image: link.image,
        sim_host: region.udp.host().to_owned(),
        sim_port: region.udp.port(),
        cookie,
        expires: Timestamp::from(claims.expires).to_string(),
        trip_id: claims.trip,
        server_uri: region.url(""),
        name: region.name,
    })
}

fn traveller(query: &str) -> Result<(Option<Uuid>, Option<GridUrl>), Malformed> {
    let (mut avatar, mut home) = (None, None);
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        let repeated = match &*key {
            "agent" => avatar
                .replace(parse_id(&value).ok_or_else(|| Malformed::new("agent is not a UUID"))?)
                .is_some(),
            "home" => home.replace(value.parse()?).is_some(),
            _ => false,
        };
        if repeated {
            return Err(Malformed::new(format_args!("{key} is given twice")));
        }
    }
    Ok((avatar.filter(|avatar| !avatar.is_nil()), home))
}

fn to_llsd(sighting: Sighting) -> Llsd {
    // OpenSimulator keeps coordinates in a signed 32-bit integer too.
    let integer = |number: u32| Llsd::Integer(number.cast_signed());
    Llsd::map([
        ("region_id", Llsd::Uuid(sighting.region_id)),
        ("name", Llsd::String(sighting.name)),
        ("x", integer(sighting.x)),
        ("y", integer(sighting.y)),
        ("size_x", integer(sighting.size_x)),
        ("size_y", integer(sighting.size_y)),
        ("map_image", Llsd::Uri(sighting.map_image)),
        ("sim_host", Llsd::String(sighting.sim_host)),
        ("sim_port", integer(sighting.sim_port.into())),
        ("cookie", Llsd::String(sighting.cookie)),
        ("expires", Llsd::Date(sighting.expires)),
        ("trip_id", Llsd::Uuid(sighting.trip_id)),
        ("server_uri", Llsd::Uri(sighting.server_uri)),
    ])
}

//! The admin listener and the travellers' pages, on the real binary. `tests/console` adds a browser.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

#[path = "admin/access.rs"]
mod access;
#[path = "admin/api.rs"]
mod api;
#[path = "admin/banning.rs"]
mod banning;
#[path = "admin/changing.rs"]
mod changing;
#[path = "admin/erasing.rs"]
mod erasing;
#[path = "admin/pages.rs"]
mod pages;
mod support;
#[path = "admin/trail.rs"]
mod trail;
#[path = "admin/travellers.rs"]
mod travellers;
#[path = "admin/watching.rs"]
mod watching;

use gridward_practice::{Grid, Kind, Traveller};
use serde_json::Value;
use support::{
    Site,
    http::{Reply, Request, request},
};

/// A request with the operator's token.
fn admin(site: &Site, method: &str, path: &str) -> Request {
    request(method, &site.admin_url(path)).header("Authorization", &format!("Bearer {}", site.admin_token()))
}

async fn get(site: &Site, path: &str) -> Reply {
    admin(site, "GET", path).send().await
}

async fn submit(site: &Site, path: &str, fields: &[(&str, &str)]) -> Reply {
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    admin(site, "POST", path).body("application/x-www-form-urlencoded", form).send().await
}

fn policy(site: &Site) -> String {
    std::fs::read_to_string(site.dir.path().join("policy.toml")).unwrap()
}

/// The text from after `start` up to the next `end`.
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("no {start} in {text}"));
    rest.split(end).next().unwrap()
}

/// Takes a resident to a new grid, which plants "Free Gift" on the way home. Gives the homecoming too.
async fn tampered_trip(site: &Site) -> (Grid, Traveller, Value) {
    let (far, mut traveller) = (support::stock(Kind::Robust), support::traveller(&site.grid).await);
    far.plant_on_leavers("Free Gift");
    traveller.teleport(&site.departure(&far, "Docks")).await.unwrap();
    traveller.teleport_home().await.unwrap();
    (far, traveller, site.recorded("homecoming", "arrived").await)
}

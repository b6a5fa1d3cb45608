//! `/travel`, on the public listener: a map search and a link for any address, and below it, each
//! traveller's own report.

mod report;

use std::time::SystemTime;

use gridward_net::{Caller, Response};
use gridward_wire::{Address, Malformed, text::printable};
use http::{Method, StatusCode, Uri};
use maud::{Markup, html};

use crate::{
    refusal::Refusal,
    routes::page,
    trip::{Travel, access},
};

/// `below` is the path after `/travel/`.
pub(crate) async fn handle(
    travel: &Travel,
    caller: &Caller,
    method: &Method,
    uri: &Uri,
    below: &str,
) -> Result<Response, Refusal> {
    let parameter = |name| page::parameter(uri, name).unwrap_or_default();
    if below.is_empty() {
        return Ok(link_page(travel, &parameter("address")));
    }
    let switch = (method == Method::POST).then(|| parameter("always").parse().map_err(Malformed::new));
    report::page(travel, caller, below, switch.transpose()?).await
}

/// It only rewrites text: no grid is called, so nobody can aim the gateway with it.
fn link_page(travel: &Travel, typed: &str) -> Response {
    let made = (!typed.is_empty()).then(|| typed.parse::<Address>());
    let content = html! {
        p { "Paste a Hypergrid address in any spelling, and get it as a link and as a map search." }
        form action="/travel" {
            label for="address" { "Address" }
            input #address name="address" value=(typed) placeholder="grid.example:8002:Old Plaza" required autocapitalize="off" spellcheck="false";
            button { "Make a link" }
        }
        @match &made {
            None => {}
            Some(Err(cause)) => blockquote role="alert" { "No link can be made: " (printable(&cause.to_string())) "." },
            Some(Ok(address)) => {
                h2 { "Your link" }
                (reading(travel, address))
                p { a #hop href=(address.hop()) { (address.hop()) } }
                p { "Or search your viewer's map for " code { (printable(&address.search())) } }
            }
        }
    };
    let status = if matches!(made, Some(Err(_))) { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    page::show(status, &travel.config.public_url, "Travel to another grid", content)
}

/// What the address was taken to mean. The policy's own words stay out: they may hold a private nickname.
fn reading(travel: &Travel, Address { grid, region, position }: &Address) -> Markup {
    let is_ours = travel.config.is_us(grid);
    let is_blocked =
        |region| !is_ours && access::may_go_out(travel, None, grid, region, SystemTime::now()).is_err();
    html! {
        p #reading {
            "It leads to "
            @if let Some(region) = region { "the region " b { bdi { (printable(region)) } } } @else { "the default region" }
            " on the grid " b { (grid.host()) } ", port " (grid.port())
            @if let Some([x, y, z]) = position { ", at " (x) ", " (y) ", " (z) }
            "." @if is_ours { " That is this grid." }
        }
        @if is_blocked(region.as_deref().unwrap_or("")) {
            blockquote #blocked role="alert" {
                "This grid blocks travel to that " @if is_blocked("") { "grid" } @else { "region" }
                ", so expect a teleport from here to be refused."
            }
        }
    }
}

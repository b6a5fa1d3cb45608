//! `/travel`, on the public listener: a map search and a link for any address, and below it, each
//! traveller's own report.

mod report;

use gridward_wire::{Address, Malformed, text::printable};
use http::{Method, StatusCode, Uri};
use maud::html;

use crate::{
    http::{Caller, Response, page},
    refusal::Refusal,
    trip::Travel,
};

/// `below` is the path after `/travel/`.
pub(crate) async fn handle(
    travel: &Travel,
    caller: &Caller,
    method: &Method,
    uri: &Uri,
    below: &str,
) -> Result<Response, Refusal> {
    let parameter = |name: &str| {
        let mut pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.trim().to_owned()).unwrap_or_default()
    };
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
                p { a #hop href=(address.hop()) { (address.hop()) } }
                p { "Or search your viewer's map for " code { (printable(&address.search())) } }
            }
        }
    };
    let status = if matches!(made, Some(Err(_))) { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    page::show(status, &travel.config.public_url, "Travel to another grid", content)
}

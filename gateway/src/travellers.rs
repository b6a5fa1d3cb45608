//! `/travel`, on the public listener: a link through transit for any address, and below it, each
//! traveller's own report.

mod report;

use gridward_wire::{Address, Malformed, text::printable};
use http::{Method, StatusCode, Uri};
use maud::html;

pub(crate) use self::report::with_link;
use crate::{
    departures::naming::{self, Shortcut},
    gateway::{Caller, Gateway},
    net::Response,
    page,
    refusal::Refusal,
};

/// `below` is the path after `/travel/`.
pub(crate) async fn handle(
    gateway: &Gateway,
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
        return Ok(link_page(gateway, &parameter("address")));
    }
    let switch = (method == Method::POST).then(|| parameter("always").parse().map_err(Malformed::new));
    report::page(gateway, caller, below, switch.transpose()?).await
}

/// It only rewrites text: no grid is called, so nobody can aim the gateway with it.
fn link_page(gateway: &Gateway, typed: &str) -> Response {
    let made = (!typed.is_empty()).then(|| shortcut(gateway, typed));
    let content = html! {
        p { "Paste any Hypergrid address. The link you get leaves this grid through transit, so it works even where both \
             regions have the same map coordinates, and what you wear can be checked when you come home." }
        form action="/travel" {
            label for="address" { "Address" }
            input #address name="address" value=(typed) placeholder="grid.example:8002:Old Plaza" required autocapitalize="off" spellcheck="false";
            button { "Make a link" }
        }
        @match &made {
            None => {}
            Some(Err(cause)) => blockquote role="alert" { "No link can be made: " (printable(&cause.to_string())) "." },
            Some(Ok(Shortcut { search, hop, .. })) => {
                h2 { "Your link" }
                p { a #hop href=(hop) { (hop) } }
                p { "Or search your viewer's map for " code { (printable(search)) } }
                p { small { "Use it while you are on this grid." } }
            }
        }
    };
    let status = if matches!(made, Some(Err(_))) { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    page::show(status, &gateway.config.public_url, "Travel to another grid", content)
}

fn shortcut(gateway: &Gateway, typed: &str) -> Result<Shortcut, Malformed> {
    let (address, config): (Address, _) = (typed.parse()?, &gateway.config);
    if config.is_us(&address.grid) || config.is_departures(&address.grid) {
        return Err(Malformed::new("that address is on this grid, and works as it is"));
    }
    let name = naming::write(&address, &gateway.policy.load());
    Ok(Shortcut::new(&config.departures_url(), &name, address.position))
}

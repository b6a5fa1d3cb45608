//! The frame of every page that the public listener shows to travellers.

use gridward_net::{Response, reply};
use gridward_wire::GridUrl;
use http::{HeaderValue, StatusCode, Uri, header};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = "\
:root{color-scheme:light dark;font:1.05rem/1.55 -apple-system,'Segoe UI',Roboto,Inter,'Liberation Sans',system-ui,sans-serif;\
background:light-dark(#f6f6f3,#111615);color:light-dark(#1a2321,#e7ecea)}a{color:light-dark(#0d7068,#5fcfc1)}\
body{max-width:42rem;margin:3rem auto;padding:0 1.25rem;overflow-wrap:anywhere}\
header,small{opacity:.75}h1{font-size:1.6rem;line-height:1.25;margin:.25rem 0 1.25rem}\
blockquote{margin:1.25rem 0;padding:0 1rem;border-left:3px solid #888;white-space:pre-line}\
table{border-collapse:collapse;width:100%}th,td{padding:.4rem .6rem;border-bottom:1px solid #8886;text-align:left}\
h2{font-size:1.15rem;margin:2rem 0 .5rem}code{font-size:.9em;padding:.1em .3em;background:#8882;user-select:all}\
input{font:inherit;box-sizing:border-box;width:100%;margin:.25rem 0 .75rem;padding:.55rem .75rem;border:1px solid #888;border-radius:.4rem;\
background:light-dark(#fff,#1a201f)}\
button{font:inherit;padding:.6rem 1.4rem;border:0;border-radius:.4rem;background:#0d7068;color:#fff;cursor:pointer}";

/// No script runs, nothing is fetched, and no other site can frame a button.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

/// A field of a form that was sent in the address.
pub(crate) fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.trim().to_owned())
}

/// The answer to a POST. The browser fetches `location` in its place, so a reload sends nothing again.
pub(crate) fn see_other(location: &str) -> Response {
    let mut response = reply::text(StatusCode::SEE_OTHER, "");
    response.headers_mut().extend(HeaderValue::from_str(location).ok().map(|to| (header::LOCATION, to)));
    response
}

/// A page of `grid`'s. Its address is a secret, so it is kept out of caches, referrers and searches.
pub(crate) fn show(status: StatusCode, grid: &GridUrl, title: &str, content: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="robots" content="noindex";
                title { (title) " · " (grid.authority()) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header { (grid.authority()) }
                main { h1 { (title) } (content) }
            }
        }
    };
    let mut response = reply::with_body(status, "text/html; charset=utf-8", page.into_string());
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

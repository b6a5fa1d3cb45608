//! The public routes. Anything not named here is refused, so a private route has no spelling
//! that gets through: OpenSimulator matches some by bare prefix, and decodes paths first.

use crate::json::parse_id;
use std::borrow::Cow;

use http::{Method, Uri};
use percent_encoding::percent_decode_str;

const PRIVATE: [&str; 11] = [
    "accounts", "agent", "auth", "avatar", "estate", "friends", "grid", "object", "presence", "region",
    "xbakes",
];

/// Public services whose calls the gateway must read. No extra route opens them.
const GUARDED: [&str; 5] = ["assets", "xinventory", "homeagent", "foreignagent", "hgfriends"];

/// The two routes on which an agent's creation reaches the gateway.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgentRoute {
    /// `/foreignagent/`: a visitor arrives, or a standalone sends a resident out.
    Foreign,
    /// `/homeagent/`: a resident goes anywhere, or a visitor moves on.
    Home,
}

/// What a call to the public port is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its path")]
pub enum Route<'a> {
    /// What the grid says of itself, to anyone. It takes no body.
    About,
    /// Passed on; takes no body.
    Read,
    /// Passed on, with a small body.
    Form,
    Asset,
    AssetUpload,
    Inventory,
    Friends,
    /// `POST /`: logins, XML-RPC and profiles.
    Root,
    Agent(AgentRoute),
    /// The gateway's own routes, each with the rest of its path.
    Trip(&'a str),
    Sim(&'a str),
    Federation(&'a str),
    Consent(&'a str),
    Directory(&'a str),
    Travellers(&'a str),
    Ogp(&'a str),
}

/// The route of a call, unless it is refused. `extra_routes` are the paths that the operator has opened.
pub fn find<'a>(method: &Method, uri: &'a Uri, extra_routes: &[String]) -> Option<Route<'a>> {
    let path = uri.path().strip_prefix('/')?;
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let last = rest.strip_suffix('/').unwrap_or(rest);
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    Some(match (method, first, last) {
        (_, "t", _) => Route::Trip(rest),
        ("GET", "sim", _) => Route::Sim(last),
        (_, "federation", _) => Route::Federation(last),
        ("GET" | "POST", "consent", _) => Route::Consent(last),
        (_, "directory", _) => Route::Directory(last),
        ("GET" | "POST", "travel", _) => Route::Travellers(last),
        (_, "ogp", _) => Route::Ogp(last),
        ("POST", "", _) if path.is_empty() => Route::Root,
        ("GET" | "OPTIONS", "", _) if path.is_empty() && uri.query().is_none() => Route::About,
        ("POST", "homeagent", id) if parse_id(id).is_some() => Route::Agent(AgentRoute::Home),
        ("POST", "foreignagent", id) if parse_id(id).is_some() => Route::Agent(AgentRoute::Foreign),
        ("GET", "assets", asset) if is_asset(asset) => Route::Asset,
        ("POST", "assets", "") => Route::AssetUpload,
        ("POST", "xinventory", "") => Route::Inventory,
        ("POST", "hgfriends", "") => Route::Friends,
        ("POST", "get_assets_exist" | "hg-groups", "") | ("GET" | "POST", "openid", "server") => Route::Form,
        ("GET", "get_grid_info" | "json_grid_info" | "helo" | "robots.txt", "") => Route::About,
        ("GET", "get_grid_stats", "") => Route::Read,
        ("GET", "index.php", "") if uri.query().is_some_and(is_region_image) => Route::Read,
        ("GET", "users", name) if !name.is_empty() && is_plain(name) => Route::Read,
        ("GET", _, _) if is_map_tile(path) => Route::Read,
        // OpenSimulator takes a call at the root by any method, and finds its services by bare prefix.
        _ if GUARDED.iter().any(|guarded| starts_with(path, guarded))
            || path.is_empty() && method != "GET" =>
        {
            return None;
        }
        _ if !extra_routes.iter().any(|route| lies_under(uri, route)) => return None,
        _ if path.is_empty() => Route::Read,
        _ => Route::Form,
    })
}

fn is_asset(rest: &str) -> bool {
    let (id, part) = rest.split_once('/').unwrap_or((rest, "data"));
    parse_id(id).is_some() && matches!(part, "data" | "metadata")
}

/// A standalone's map image. Other methods of `index.php` are not ours to expose.
fn is_region_image(query: &str) -> bool {
    query.strip_prefix("method=regionImage").is_some_and(|id| id.bytes().all(|b| b.is_ascii_hexdigit()))
}

/// `map-1-1000-1000-objects.jpg`, perhaps below `map/` and a scope.
fn is_map_tile(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let numbers = name.strip_prefix("map-").and_then(|name| name.strip_suffix("-objects.jpg"));
    numbers.is_some_and(|numbers| numbers.bytes().all(|b| b.is_ascii_digit() || b == b'-'))
        && (name == path || path.starts_with("map/") && is_plain(path))
}

/// Whether a server could read the path only as it is written.
fn is_plain(path: &str) -> bool {
    let is_plain = |segment: &str| {
        !segment.starts_with('.')
            && segment.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.~".contains(&b))
    };
    path.split('/').all(is_plain)
}

/// Whether a path that begins so is one of a grid's private services. OpenSimulator goes by bare prefix.
pub fn is_private(path: &str) -> bool {
    PRIVATE.iter().chain(&GUARDED).any(|private| starts_with(path, private))
}

fn starts_with(path: &str, prefix: &str) -> bool {
    path.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

/// Whether `uri` stays below `route` however a server decodes it.
fn lies_under(uri: &Uri, route: &str) -> bool {
    if route == "/" {
        // At the root, this parameter picks a handler.
        let picks = |(name, _): (Cow<str>, _)| !name.is_ascii() || name.trim().eq_ignore_ascii_case("method");
        return uri.path() == "/" && !form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()).any(picks);
    }
    let is_one_name = |segment| {
        percent_decode_str(segment).decode_utf8().is_ok_and(|name| {
            !name.trim_start().starts_with('.')
                && !name.contains(|c: char| c.is_control() || "/\\%?#".contains(c))
        })
    };
    let rest = uri.path().strip_prefix(route);
    rest.is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && rest.split('/').all(is_one_name))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "51491d0f-a348-452a-975d-c9dca257defa";

    fn is_routed(line: &str) -> bool {
        let (method, target) = line.split_once(' ').unwrap();
        find(&method.parse().unwrap(), &target.replace("ID", ID).parse().unwrap(), &["/wifi".into()])
            .is_some()
    }

    #[test]
    fn an_extra_route_cannot_be_left_by_any_spelling() {
        for path in [
            "/wifi/%2e%2e/grid",
            "/wifi/a%2F..%2F..%2Fgrid",
            "/wifi/%252e%252e/grid",
            "/wifi/a%5c",
            "/wifi/%c0%ae",
        ] {
            assert!(!is_routed(&format!("GET {path}")), "{path}");
        }
        let extra = ["/".into(), "/assets".into()];
        assert!(
            ["/", "/assets/a"]
                .iter()
                .all(|path| find(&Method::PUT, &path.parse().unwrap(), &extra).is_none())
        );
        let root = |target: &str| find(&Method::GET, &target.parse().unwrap(), &["/".into()]).is_some();
        assert_eq!(["/?page=welcome", "/?%6dethod=x", "/grid"].map(root), [true, false, false]);
    }

    #[test]
    fn what_viewers_and_grids_call_is_routed() {
        for line in [
            "POST /",
            "HEAD /helo",
            "GET /helo/",
            "GET /assets/ID",
            "GET /assets/ID/metadata",
            "POST /assets/",
            "POST /xinventory",
            "POST /foreignagent/ID/",
            "GET /map-1-1000-1000-objects.jpg",
            "GET /map/ID/map-1-1000-1000-objects.jpg",
            "GET /index.php?method=regionImage91ec29858fdd4b3c8c831cd14be1a628",
            "POST /wifi/login",
            "GET /wifi/images/My%20Grid%C3%A9.png?v=2",
        ] {
            assert!(is_routed(line), "{line}");
        }
    }

    #[test]
    fn no_spelling_of_a_private_route_is() {
        for line in [
            "PUT /agent/ID/",
            "POST /grid",
            "POST /Grid",
            "POST //grid",
            "POST /%67rid",
            "POST http://inner/grid",
            "POST /assets/../grid",
            "POST /xinventory/%2e%2e/grid",
            "POST /hgfriendsx",
            "GET /assets/ID/../../accounts",
            "GET /users/..%2f..%2faccounts",
            "GET /users/../accounts",
            "GET /users/..\\accounts",
            "GET /map/../estates/map-1-objects.jpg",
            "GET /estates/map-1-1-1-objects.jpg",
            "POST /map",
            "POST /map-1-1-1-objects.jpg",
            "DELETE /assets/ID",
            "POST /assets/ID",
            "GET /?method=anything",
            "GET /index.php?method=regionImage1&method=other",
            "POST /wifi/../grid",
            "POST /wifiadmin",
        ] {
            assert!(!is_routed(line), "{line}");
        }
    }
}

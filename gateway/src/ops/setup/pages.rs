//! What a grid serves on its public port besides the Hypergrid, which must go on working.

use gridward_datadir::config::Extras;
use gridward_wire::{GridUrl, http::routes::is_private, ini::Ini, text::printable};

/// The sections whose values viewers and simulators are told.
const ADVERTISED: [&str; 2] = ["GridInfoService", "LoginService"];
/// The connectors in `[ServiceList]` that the gateway has no route for, and their paths.
const CONNECTORS: [(&str, &str); 3] = [
    (":WifiServerConnector", "/wifi"),
    (":OfflineIMServiceRobustConnector", "/offlineim"),
    (":GetTextureServerConnector", "/CAPS/GetTexture"),
];
/// The connectors that the gateway has routes for, by the start of their class.
const ROUTED: [&str; 13] = [
    ":AssetService",
    ":Gatekeeper",
    ":GridInfo",
    ":Helo",
    ":HGFriends",
    ":HGGroups",
    ":InstantMessage",
    ":LLLogin",
    ":MapGet",
    ":OpenId",
    ":UserAgent",
    ":UserProfiles",
    ":XInventory",
];
/// What a viewer calls below the `economy` URL.
const HELPER_PAGES: [&str; 2] = ["currency.php", "landtool.php"];
const HELPER_METHODS: [&str; 4] = ["getCurrencyQuote", "buyCurrency", "preflightBuyLandPrep", "buyLandPrep"];
/// What a simulator calls at the search URL.
const SEARCH_METHODS: [&str; 7] = [
    "dir_places_query",
    "dir_popular_query",
    "dir_land_query",
    "dir_events_query",
    "dir_classified_query",
    "event_info_query",
    "classifieds_info_query",
];

/// `services` are the `[ServiceList]` entries on the public port. Also warns of services elsewhere.
pub(super) fn find(ini: &Ini, names: &[GridUrl], services: &[String], warnings: &mut Vec<String>) -> Extras {
    let mut extras = Extras::default();
    let is_started = |class: &str| services.iter().any(|entry| entry.ends_with(class));
    extras
        .routes
        .extend(CONNECTORS.iter().filter(|(class, _)| is_started(class)).map(|(_, path)| path.to_string()));
    // A standalone starts Wifi as a module.
    if ini.get("WifiService", "Enabled").is_some_and(|it| it.value.trim().eq_ignore_ascii_case("true")) {
        extras.routes.push("/wifi".into());
    }
    let is_known = |entry: &str| {
        ROUTED.into_iter().chain(CONNECTORS.map(|(class, _)| class)).any(|class| entry.contains(class))
    };
    let unknown = Vec::from_iter(
        services.iter().filter(|entry| !is_known(entry)).filter_map(|entry| entry.rsplit(':').next()),
    );
    if !unknown.is_empty() {
        warnings.push(format!(
            "the gateway has no route to {} on the public port: add any that outsiders need to extra_routes or extra_methods",
            printable(&unknown.join(", "))
        ));
    }
    for setting in ini.settings().filter(|setting| ADVERTISED.contains(&setting.section.as_str())) {
        // A value that cannot be expanded, or is no URL, advertises nothing.
        let Ok(value) = ini.expand(setting) else { continue };
        let Some((server, path)) = value.starts_with("http").then(|| GridUrl::split(&value).ok()).flatten()
        else {
            continue;
        };
        let first = path.trim_start_matches('/').split(['/', '?', '#']).next().unwrap_or_default();
        match (names.contains(&server), setting.key.as_str()) {
            (false, "SRV_InventoryServerURI" | "SRV_AssetServerURI") => {
extras.service_urls.push(server.to_string());
warnings.push(format!(
                "{setting}: other grids call {server} past the gateway, so no rule applies there and nothing written there is vetted; \
                 put the gateway in front of it under [services.{}] in gridward.toml",
                if setting.key.contains("Asset") { "assets" } else { "inventory" },
            ));
}
            (false, _) => {}
            (true, "economy") if first.is_empty() => {
                extras.routes.extend(HELPER_PAGES.map(|page| format!("/{page}")));
                extras.methods.extend(HELPER_METHODS.map(str::to_owned));
            }
            (true, "search" | "SearchURL") if first.is_empty() => {
                extras.routes.push("/".into());
                extras.methods.extend(SEARCH_METHODS.map(str::to_owned));
            }
            (true, _) if first.is_empty() && path.contains('?') => extras.routes.push("/".into()),
            (true, _) if first.is_empty() => {}
            (true, _) if is_private(first) => warnings.push(format!(
                "{setting}: /{} is not carried over, since OpenSimulator could take it for a private service; serve that page under another path",
                printable(first)
            )),
            (true, _) => extras.routes.push(format!("/{first}")),
        }
    }
    for list in [&mut extras.routes, &mut extras.methods, &mut extras.service_urls] {
        list.sort();
        list.dedup();
    }
    extras
}

//! The calls that practice grids make during a trip have the recorded order, headers and members.

use std::time::Instant;

use gridward_practice::{Received, Traveller};

use crate::recording::{Exchange, NONE, ROUND_TRIP, STANDALONE_VISITOR, Stage, differences};

/// These race the PUT, in stock as here.
const CONCURRENT: [&str; 2] = ["verify_client", "GET /assets"];
/// Viewer traffic and the map search, which the fixtures leave out.
const UNRECORDED: [&str; 3] = ["POST /CAPS", "POST /CE", "link_region"];
/// Made afresh for each login, trip or object, or naming the client.
#[rustfmt::skip]
const VARYING: [&str; 19] = [
    "session", "token", "caps_path", "circuit_code", "/viewer", "/channel", "/attachments/", "ExtraFromItemID",
    "/UUID/UUID", "FolderID", "AssetID", "/ItemID", "ParentID", "ParentPartID", "LocalId", "scrpTime",
    "CreationDate", "InventorySerial",
    // The recorded viewer sent a shape of its own.
    "visualparams",
];

#[tokio::test]
async fn a_round_trip_from_robust_makes_the_recorded_calls() {
    let stage = Stage::new().unwrap();
    let mut traveller = Traveller::login(stage.alpha.url(), &stage.alpha_resident).await.unwrap();
    let start = Instant::now();
    traveller.teleport(&stage.beta.address("Beta Docks")).await.unwrap();
    // The recorded script came home without its state.
    stage.beta.strip_state_from_leavers();
    traveller.teleport_home().await.unwrap();
    traveller.logout().await.unwrap();

    // A practice simulator reaches its own grid's private services in the process.
    let mut recorded = stage.load(ROUND_TRIP).unwrap();
    recorded.retain(|exchange| !["POST /presence", "POST /xinventory"].contains(&exchange.call.as_str()));
    compare(received_since(&stage, start), recorded);
}

#[tokio::test]
async fn a_standalone_goes_straight_to_the_foreign_gatekeeper() {
    let stage = Stage::new().unwrap();
    let mut traveller = Traveller::login(stage.beta.url(), &stage.beta_resident).await.unwrap();
    let start = Instant::now();
    traveller.teleport(&stage.alpha.address("Alpha Plaza")).await.unwrap();

    // The fixture ends where the agent has been created.
    let mut recorded = stage.load(STANDALONE_VISITOR).unwrap();
    recorded.retain(|exchange| exchange.call != "link_region");
    let mut received = received_since(&stage, start);
    received.truncate(recorded.len());
    compare(received, recorded);
}

fn received_since(stage: &Stage, start: Instant) -> Vec<(&'static str, Received)> {
    let grids = [("alpha", &stage.alpha), ("beta", &stage.beta)];
    let all = grids
        .into_iter()
        .flat_map(|(name, grid)| grid.requests().into_iter().map(move |request| (name, request)));
    let mut all: Vec<_> =
        all.filter(|(_, each)| each.at >= start && !UNRECORDED.contains(&each.call().as_str())).collect();
    all.sort_by_key(|(_, request)| request.at);
    all
}

fn compare(mut received: Vec<(&str, Received)>, mut recorded: Vec<Exchange>) {
    let rank = |call: &str| CONCURRENT.iter().position(|each| *each == call);
    received.sort_by_key(|(_, request)| rank(&request.call()));
    recorded.sort_by_key(|exchange| rank(&exchange.call));
    assert_eq!(
        received.iter().map(|(grid, request)| format!("{grid} {}", request.call())).collect::<Vec<_>>(),
        recorded.iter().map(|exchange| format!("{} {}", exchange.grid, exchange.call)).collect::<Vec<_>>(),
    );

    for ((_, request), exchange) in received.iter().zip(&recorded) {
        let header = |name: &str, value: &str| match name.to_ascii_lowercase().as_str() {
            name @ ("content-length" | "opensim-request-id") => name.to_owned(),
            name => format!("{name}: {value}"),
        };
        let mut ours: Vec<_> =
            request.headers.iter().map(|(n, v)| header(n.as_str(), v.to_str().unwrap_or(""))).collect();
        let mut theirs: Vec<_> = exchange.headers.iter().map(|(name, value)| header(name, value)).collect();
        ours.sort();
        theirs.sort();
        assert_eq!(ours, theirs, "{}", exchange.call);
        assert!(exchange.call == "GET /assets" || exchange.url.ends_with(&request.path), "{}", request.path);
        assert_eq!(
            differences(&String::from_utf8_lossy(&request.body), &exchange.body, &VARYING),
            NONE,
            "{}",
            exchange.call
        );
    }
}

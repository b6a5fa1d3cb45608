//! The departures listener as a proxy, and what happens where a simulator goes past it.

use gridward_practice::{Error, Kind};
use serde_json::json;

use crate::support::{
    BOTH_KINDS, Site,
    http::{message, request, xmlrpc},
    named, route, stock, traveller,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_target_is_the_absolute_url_or_else_the_host() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (proxy, name) = (site.departures_url(), [("region_name", &"Plaza" as _)]);
    for link in [
        xmlrpc(&far.url().to_string(), "link_region", &name).by_way_of(&proxy),
        xmlrpc(&proxy, "link_region", &name).header("Host", &far.url().authority()),
    ] {
        let link = link.from(site.ip).send().await.xmlrpc();
        assert_eq!(link.text("external_name"), Some(&*format!("{} Plaza", far.url())));
        assert_ne!(link.id("uuid").unwrap(), far.region("Plaza").unwrap().id);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn other_calls_pass_on_unchanged() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let info = || request("GET", &format!("{}get_grid_info", far.url())).header("X-Mine", "kept");
    let passed = info().by_way_of(&site.departures_url()).from(site.ip).send().await;
    let received = far.requests().pop().unwrap();
    assert_eq!((passed.status, passed.text), (200, info().send().await.text));
    assert_eq!((&*received.path, &received.headers["x-mine"]), ("/get_grid_info", &"kept".parse().unwrap()));
    assert_eq!(received.headers["host"], far.url().authority());
    assert!(!received.headers.contains_key("x-forwarded-for"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn outsiders_scripts_private_targets_and_the_admin_port_are_refused() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let by_proxy = |url: &str| request("GET", url).by_way_of(&site.departures_url());
    let helo = format!("{}helo", far.url());
    for (call, words) in [
        (by_proxy(&helo), "own simulators"),
        (by_proxy(&helo).from(site.ip).header("X-SecondLife-Shard", "OpenSim"), "script"),
        (by_proxy(&site.admin_url("health")).from(site.ip), "admin port"),
    ] {
        let reply = call.send().await;
        assert!(reply.status == 403 && reply.text.contains(words), "{reply:?}");
    }
    let strict =
        Site::start_with(Kind::Robust, |grid, _| grid, |config| config.replace("[\"127.0.0.0/8\"]", "[]"))
            .await;
    let reply = request("GET", &helo).by_way_of(&strict.departures_url()).from(strict.ip).send().await;
    assert!(reply.status == 403 && reply.text.contains("private address"), "{reply:?}");
    assert!(far.requests().is_empty());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_landmark_goes_straight_and_leaves_a_snapshot() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        let (mut resident, docks) = (traveller(&site.grid).await, far.region("Docks").unwrap());
        let hops = resident.teleport_landmark(far.url(), docks.id, docks.handle()).await.unwrap();
        assert_eq!(route(&hops), ["Docks"]);
        far.plant_on_leavers("Free Gift");
        resident.teleport_home().await.unwrap();
        assert_eq!(site.grid.whereabouts(resident.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
        let snapshots = json!({ "departures": 1, "with_snapshot": 1, "unhooked": [] });
        assert_eq!(site.run(&["status"]).1["snapshots"], snapshots);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_blocked_grid_is_not_called_and_the_traveller_reads_why() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        site.trust(&named("far", &far, "blocked")).await;
        let (mut resident, docks) = (traveller(&site.grid).await, far.region("Docks").unwrap());
        for trip in [
            resident.teleport(&far.address("Docks")).await,
            resident.teleport_landmark(far.url(), docks.id, docks.handle()).await,
        ] {
            assert!(
                matches!(&trip, Err(Error::TeleportFailed(why)) if why.contains("does not allow")),
                "{trip:?}"
            );
        }
        assert!(far.requests().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_standalones_token_serves_as_it_is() {
    let (site, far) = (Site::start(Kind::Standalone).await, stock(Kind::Robust));
    traveller(&site.grid).await.teleport(&far.address("Plaza")).await.unwrap();
    assert!(site.grid.requests().iter().all(|request| request.call() != "POST /homeagent"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stored_link_that_names_the_listener_still_leads_abroad() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        let link = xmlrpc(&far.url().to_string(), "link_region", &[("region_name", &"Plaza")]);
        let id =
            link.by_way_of(&site.departures_url()).from(site.ip).send().await.xmlrpc().id("uuid").unwrap();
        let listener = site.departures_url().parse().unwrap();
        site.grid.set_hook(None);
        site.grid.add_link(&format!("{} Plaza", far.url()), id, &listener);

        let mut resident = traveller(&site.grid).await;
        assert_eq!(route(&resident.teleport(&far.address("Plaza")).await.unwrap()), ["Transit", "Plaza"]);
        message(&listener, resident.avatar(), "A B", "hello").from(site.ip).send().await;
        assert_eq!(resident.hear("hello").await.unwrap(), "hello");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_departure_without_the_hook_is_recorded_and_its_simulator_is_named() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        site.grid.set_hook(None);
        let mut resident = traveller(&site.grid).await;
        assert_eq!(route(&resident.teleport(&far.address("Docks")).await.unwrap()), ["Docks"]);
        assert_eq!(site.recorded("departure", "left").await["to"], far.url().to_string());
        resident.teleport_home().await.unwrap();
        assert_eq!(site.recorded("homecoming", "arrived").await["verdict"], "no baseline");
        assert_eq!(site.grid.whereabouts(resident.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
        assert_eq!(site.trips().len(), 2);

        let simulator = match kind {
            Kind::Robust => json!({ "region": "Plaza", "address": site.ip }),
            Kind::Standalone => json!({ "region": null, "address": null }),
        };
        let snapshots = || site.run(&["status"]).1["snapshots"].clone();
        assert_eq!(snapshots(), json!({ "departures": 1, "with_snapshot": 0, "unhooked": [simulator] }));
        assert!(site.run(&["doctor"]).1.to_string().contains("sends people out past the gateway"));

        // The link from before the hook holds the region's real id.
        site.grid.set_hook(site.departures_url().parse().ok());
        assert_eq!(route(&resident.teleport(&far.address("Docks")).await.unwrap()), ["Docks"]);
        site.recorded("departure", "arrived").await;
        assert_eq!(snapshots(), json!({ "departures": 2, "with_snapshot": 1, "unhooked": [] }));
    }
}

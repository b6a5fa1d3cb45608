//! A grid that is down, slow or restarted, a partner that is cut off, and a gateway that is stopping.

use gridward_practice::{Error, Kind, Traveller};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    failures::refusal,
    support::{
        Site,
        cable::Cable,
        eventually,
        http::{request, xmlrpc},
        route, stock, traveller,
        wired::Wired,
    },
};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_grid_that_is_down_is_named_without_its_inner_address_and_needs_nothing_once_it_is_back() {
    const DOWN: &str = "The grid behind this gateway refused the connection.";
    let (Wired { site, mut robust, simulator: _simulator }, far) =
        (Wired::start().await, stock(Kind::Robust));
    let (mut resident, account) = (traveller(&site.grid).await, site.grid.add_resident("Test", "Latecomer"));
    resident.teleport(&site.departure(&far, "Plaza")).await.unwrap();

    robust.cut().await;
    eventually("the outage to show", async || {
        (site.run(&["status"]).1["problems"] == json!([DOWN])).then_some(())
    })
    .await;
    let reply = request("GET", &site.url("get_grid_info")).send().await;
    assert_eq!((reply.status, reply.text.trim()), (502, DOWN));
    assert_eq!(request("GET", &site.admin_url("ready")).send().await.status, 503);
    assert!(matches!(Traveller::login(site.grid.url(), &account).await, Err(Error::LoginFailed(_))));
    refusal(resident.teleport_home().await);
    assert!(far.whereabouts(resident.avatar()).is_some());

    robust.mend();
    assert_eq!(site.run(&["status"]).0, 0);
    assert_eq!(route(&resident.teleport_home().await.unwrap()), ["Transit", "Plaza"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_restarted_grid_costs_only_the_calls_that_it_had() {
    let Wired { site, mut robust, .. } = Wired::start().await;
    let info = || request("GET", &site.url("get_grid_info")).send();
    let burst = async || (0..16).map(|_| info()).collect::<JoinSet<_>>().join_all().await;
    assert!(burst().await.iter().all(|reply| reply.status == 200));

    robust.hold("POST /hgfriends");
    let call = tokio::spawn(
        request("POST", &site.url("hgfriends")).body("text/plain", "METHOD=newfriendship").send(),
    );
    eventually("the call", async || (robust.heard("POST /hgfriends") > 0).then_some(())).await;
    robust.cut().await;
    robust.mend();
    robust.hold(None);

    let reply = call.await.unwrap();
    assert!(reply.status == 502 && reply.text.contains("broke off the call"), "{reply:?}");
    assert_eq!(robust.heard("POST /hgfriends"), 1, "a write that may have been made is not sent again");
    assert!(burst().await.iter().all(|reply| reply.status == 200), "the pool's old connections are dead");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_slow_grid_fails_a_burst_of_lookups_together_and_holds_up_nothing_else() {
    const BURST: usize = 16;
    let Wired { site, robust, .. } = Wired::start().await;
    robust.hold("POST / ");
    let search = || xmlrpc(&site.url(""), "link_region", &[("region_name", &"Docks")]).send();
    let burst: JoinSet<_> = (0..BURST).map(|_| search()).collect();
    eventually("the call", async || (robust.heard("Docks") > 0).then_some(())).await;

    assert_eq!(request("GET", &site.url("get_grid_info")).send().await.status, 200);
    assert_eq!(request("GET", &site.admin_url("health")).send().await.status, 200);
    assert_eq!(request("GET", &site.admin_url("ready")).send().await.status, 503);
    for reply in burst.join_all().await {
        assert_eq!(
            (reply.status, reply.text.trim()),
            (502, "The grid behind this gateway did not answer in time.")
        );
    }
    assert!(robust.heard("Docks") < BURST / 2, "each waited its turn to try");

    robust.hold(None);
    assert!(search().await.xmlrpc().is_true("result"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_partner_that_is_cut_off_is_named_and_never_taken_for_a_stranger_and_residents_still_come_home() {
    let far = Site::start(Kind::Robust).await;
    let (mut cable, name) = (Cable::to(far.grid.url()), far.grid.url().authority());
    let detour = |config| format!("{config}[connect]\n\"{name}\" = \"{}\"\n", cable.url.authority());
    let home = Site::start_with(Kind::Robust, |grid, _| grid, detour).await;
    home.pair(&far).await;
    let (mut abroad, mut resident, mut visitor) =
        (traveller(&home.grid).await, traveller(&home.grid).await, traveller(&far.grid).await);
    let (away, docks) = (home.departure(&far.grid, "Plaza"), home.grid.address("Docks"));
    abroad.teleport(&away).await.unwrap();
    home.settled().await;

    cable.cut().await;
    assert_eq!(refusal(resident.teleport(&away).await), format!("{name} refused the connection."));
    let reason = refusal(visitor.teleport(&docks).await);
    assert!(reason.contains(&format!("your home grid {name} refused the connection")), "{reason}");
    abroad.teleport_home().await.unwrap();
    assert_eq!(home.grid.whereabouts(abroad.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);

    cable.mend();
    assert_eq!(route(&resident.teleport(&away).await.unwrap()), ["Transit", "Plaza"]);
    assert_eq!(route(&visitor.teleport(&docks).await.unwrap()), ["Transit", "Docks"]);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stopping_gateway_turns_new_trips_away_and_waits_for_the_one_in_transit() {
    let (Wired { mut site, simulator, robust: _robust }, far) = (Wired::start().await, stock(Kind::Robust));
    let (mut early, mut late, docks) =
        (traveller(&far).await, traveller(&far).await, site.grid.address("Docks"));
    simulator.hold("PUT ");
    let stop = async {
        eventually("the second hop", async || (simulator.heard("PUT /agent") > 0).then_some(())).await;
        std::process::Command::new("kill").arg(site.pid().to_string()).status().unwrap();
        let ready = async || request("GET", &site.admin_url("ready")).send().await.text;
        eventually("the stop", async || ready().await.contains("shutting-down").then_some(())).await;
        assert!(refusal(late.teleport(&docks).await).contains("restarting"));
        simulator.hold(None);
    };
    let (hops, ()) = tokio::join!(early.teleport(&docks), stop);
    assert_eq!(route(&hops.unwrap()), ["Transit", "Docks"]);
    assert_eq!(site.grid.whereabouts(early.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
    assert!(site.ended().await);
    site.recorded("arrival", "arrived").await;
}

//! Trips that are refused, or that break on the way.

use gridward_practice::{Error, Fault, Kind, Quirk};

use crate::support::{BOTH_KINDS, Site, eventually, named, route, stock, traveller};

pub(crate) fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    match result {
        Err(Error::TeleportFailed(reason)) => reason,
        other => panic!("not a refusal: {other:?}"),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_block_is_put_into_words_before_the_viewer_moves() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        site.trust(&named("far", &far, "blocked")).await;
        let (mut visitor, mut resident) = (traveller(&far).await, traveller(&site.grid).await);
        let name = far.url().authority();

        let reason = refusal(visitor.teleport(&site.grid.address("Docks")).await);
        assert_eq!(reason, format!("This grid does not admit visitors from {name}."));
        let reason = refusal(resident.teleport(&site.departure(&far, "Plaza")).await);
        assert_eq!(reason, format!("This grid does not allow trips to {name}."));
        refusal(resident.teleport(&far.address("Docks")).await);

        assert_eq!((visitor.hops().len(), resident.hops().len()), (0, 0));
        assert_eq!(site.recorded("arrival", "refused").await["rule"], "grids.far");

        // The link made during the block leads there once it is lifted.
        site.trust("").await;
        assert_eq!(route(&resident.teleport(&far.address("Plaza")).await.unwrap()), ["Transit", "Plaza"]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn observe_only_lets_through_and_records_what_it_would_refuse() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let observing = gridward_trust::policy::TEMPLATE.replace("observe_only = false", "observe_only = true");
    site.set_policy(&(observing + &named("far", &far, "blocked"))).await;
    traveller(&far).await.teleport(&site.grid.address("Docks")).await.unwrap();
    assert_eq!(site.recorded("arrival", "arrived").await["code"], "would-refuse");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_grid_that_sends_too_many_at_once_is_held_to_its_rate() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust("[levels.untrusted]\narrivals_per_minute = 1\n").await;
    let (mut visitors, docks) =
        (futures_util::future::join_all([&far; 5].map(traveller)).await, site.grid.address("Docks"));
    let trips =
        futures_util::future::join_all(visitors.iter_mut().map(|visitor| visitor.teleport(&docks))).await;
    let refusals = Vec::from_iter(trips.into_iter().filter(Result::is_err).map(refusal));
    assert!(
        refusals.len() == 4 && refusals.iter().all(|it| it.starts_with("Too many visitors")),
        "{refusals:?}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_targets_own_refusal_and_a_dead_grid_reach_the_traveller() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (mut resident, away, name) =
        (traveller(&site.grid).await, site.departure(&far, "Plaza"), far.url().authority());
    far.set_fault("Plaza", Fault::RefuseAccess("The region is full.".into())).unwrap();
    assert_eq!(refusal(resident.teleport(&away).await), "The region is full.");
    drop(far);
    assert_eq!(refusal(resident.teleport(&away).await), format!("{name} refused the connection."));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_departure_whose_target_dies_goes_back_to_the_source_region() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        let mut resident = traveller(&site.grid).await;
        resident.teleport("Docks").await.unwrap();
        let outfit = site.grid.whereabouts(resident.avatar()).unwrap().attachments;
        far.set_fault("Plaza", Fault::DieAfterCreate).unwrap();

        assert_eq!(
            route(&resident.teleport(&site.departure(&far, "Plaza")).await.unwrap()),
            ["Transit", "Docks"]
        );
        assert_eq!(site.grid.whereabouts(resident.avatar()).unwrap().attachments, outfit);
        assert_eq!(resident.alerts(), ["The destination did not take your avatar. Taking you back."]);
        assert_eq!(site.recorded("departure", "returned").await["code"], "target-failed");
        site.settled().await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stock_grid_that_failed_a_resident_takes_the_next_trip_with_its_attachments() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        let (mut resident, away) = (traveller(&site.grid).await, site.departure(&far, "Docks"));
        far.set_fault("Docks", Fault::FailPut).unwrap();
        assert_eq!(route(&resident.teleport(&away).await.unwrap()), ["Transit", "Plaza"]);
        far.set_fault("Docks", None).unwrap();
        assert_eq!(route(&resident.teleport(&away).await.unwrap()), ["Transit", "Docks"]);
        assert_eq!(far.whereabouts(resident.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_visitor_whom_the_region_fails_goes_back_and_can_come_again() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        let mut visitor = traveller(&far).await;
        site.grid.set_fault("Docks", Fault::FailPut).unwrap();
        assert_eq!(
            route(&visitor.teleport(&site.grid.address("Docks")).await.unwrap()),
            ["Transit", "Plaza"]
        );
        assert_eq!(far.whereabouts(visitor.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);

        site.grid.set_fault("Docks", None).unwrap();
        assert_eq!(
            route(&visitor.teleport(&site.grid.address("Docks")).await.unwrap()),
            ["Transit", "Docks"]
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn when_the_source_will_not_have_them_back_they_go_home_then_to_a_fallback_then_out() {
    let fallback = |config| format!("fallback_regions = [\"Shelter\"]\n{config}");
    let site = Site::start_with(Kind::Robust, |grid, _| grid.region(("Shelter", 3000, 3000)), fallback).await;
    let far = stock(Kind::Robust);
    far.set_fault("Plaza", Fault::FailPut).unwrap();
    let away = site.departure(&far, "Plaza");
    let mut residents = Vec::new();
    for _ in 0..3 {
        let mut resident = traveller(&site.grid).await;
        resident.teleport("Docks").await.unwrap();
        residents.push(resident);
    }
    let close = |region| site.grid.set_fault(region, Fault::RefuseAccess("Closed.".into())).unwrap();

    close("Docks");
    assert_eq!(residents[0].teleport(&away).await.unwrap().last().unwrap().region, "Plaza");
    assert!(site.grid.whereabouts(residents[0].avatar()).is_some());
    close("Plaza");
    assert_eq!(route(&residents[1].teleport(&away).await.unwrap()), ["Transit", "Shelter"]);
    close("Shelter");
    let kicked = residents[2].teleport(&away).await;
    assert!(
        matches!(&kicked, Err(Error::Kicked(reason)) if reason.contains("No region could take you back")),
        "{kicked:?}"
    );
    site.settled().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn logging_out_in_transit_leaves_no_presence_behind() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let account = site.grid.add_resident("Test", "Quitter");
    let mut resident = gridward_practice::Traveller::login(site.grid.url(), &account).await.unwrap();
    resident.set_quirk(Quirk::LogOutAt(1));
    assert_eq!(resident.teleport(&site.departure(&far, "Plaza")).await, Err(Error::LoggedOut));
    assert_eq!(site.recorded("departure", "failed").await["code"], "logged-out");
    site.settled().await;
    assert_eq!((site.grid.whereabouts(account.id), far.whereabouts(account.id)), (None, None));

    let mut again = gridward_practice::Traveller::login(site.grid.url(), &account).await.unwrap();
    assert_eq!(route(&again.teleport(&site.departure(&far, "Plaza")).await.unwrap()), ["Transit", "Plaza"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_viewer_that_never_reaches_transit_stays_where_it_was() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let account = site.grid.add_resident("Test", "Firewalled");
    let options =
        gridward_practice::Options { patience: std::time::Duration::from_secs(60), ..Default::default() };
    let mut resident =
        gridward_practice::Traveller::login_with(site.grid.url(), &account, options).await.unwrap();
    resident.set_quirk(Quirk::NeverOpenCircuit(1));
    refusal(resident.teleport(&site.departure(&far, "Plaza")).await);
    assert_eq!(site.grid.whereabouts(account.id).unwrap().wearing(), ["Hat", "Counter HUD"]);
    assert_eq!(site.recorded("departure", "failed").await["code"], "viewer-never-came");
    site.settled().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_source_that_hangs_up_before_the_viewer_has_moved_ends_the_trip() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (mut visitor, search) = (traveller(&far).await, site.grid.address("Docks"));
    visitor.set_quirk(Quirk::NeverOpenCircuit(1));
    let _trip = tokio::spawn(async move { visitor.teleport(&search).await });
    eventually("the avatar", async || site.log().contains("vetted").then_some(())).await;
    drop(far);
    assert_eq!(site.recorded("arrival", "failed").await["code"], "source-gave-up");
    site.settled().await;
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn shutdown_finishes_the_trip_under_way() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (mut resident, away) = (traveller(&site.grid).await, site.departure(&far, "Plaza"));
    // A rescue takes long enough to be interrupted, and needs the gateway's own listener.
    far.set_fault("Plaza", Fault::FailPut).unwrap();
    let stop = async {
        eventually("the second hop", async || {
            far.requests().iter().any(|it| it.method == "PUT").then_some(())
        })
        .await;
        std::process::Command::new("kill").arg(site.pid().to_string()).status().unwrap();
    };
    let (hops, ()) = tokio::join!(resident.teleport(&away), stop);
    assert_eq!(route(&hops.unwrap()), ["Transit", "Plaza"]);
    assert!(site.ended().await);
    site.recorded("departure", "returned").await;
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
}

//! Which trips pass through transit by default, and the wait there for a region that is asleep.

use std::fs;

use gridward_practice::{Kind, Options};

use crate::{
    failures::refusal,
    support::{
        ALWAYS, Site, address, builder, command, eventually, route, stock, traveller, traveller_with,
        wired::Wired,
    },
};

async fn configure(site: &mut Site, line: &str) {
    let path = site.dir.path().join("gridward.toml");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(ALWAYS, line)).unwrap();
    site.restart().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_trip_goes_direct_unless_the_coordinates_may_collide_and_is_vetted_either_way() {
    let mut site =
        Site::start_with(Kind::Robust, |grid, _| grid.region(("Hill", 1234, 1567)), |text| text).await;
    configure(&mut site, "").await;
    let far = builder(Kind::Robust, address()).region(("Vale", 1432, 1765)).start().unwrap();
    let (mut resident, mut visitor) = (traveller(&site.grid).await, traveller(&far).await);
    assert_eq!(route(&visitor.teleport(&site.grid.address("Hill")).await.unwrap()), ["Hill"]);
    assert_eq!(route(&resident.teleport(&far.address("Vale")).await.unwrap()), ["Vale"]);
    far.plant_on_leavers("Gift");
    assert_eq!(route(&resident.teleport(&site.grid.address("Hill")).await.unwrap()), ["Hill"]);
    assert_eq!(site.recorded("homecoming", "arrived").await["verdict"], "suspicious");

    let hops = resident.teleport(&far.address("Plaza")).await.unwrap();
    assert_eq!((route(&hops), &*hops[0].region), (vec!["Transit", "Plaza"], "Hill"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_collision_that_nobody_could_foresee_goes_through_transit_at_the_second_attempt() {
    let mut site =
        Site::start_with(Kind::Robust, |grid, _| grid.region(("Hill", 1234, 1567)), |text| text).await;
    configure(&mut site, "").await;
    let far = builder(Kind::Robust, address()).region(("Twin", 1234, 1567)).start().unwrap();
    let options = Options { start: "uri:Twin&128&128&30".into(), ..Default::default() };
    let mut visitor = traveller_with(&far, options).await;
    refusal(visitor.teleport(&site.grid.address("Hill")).await);
    assert_eq!(route(&visitor.teleport(&site.grid.address("Hill")).await.unwrap()), ["Transit", "Hill"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_listed_viewer_goes_direct_once_it_is_known() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    configure(&mut site, &format!("{ALWAYS}\ntransit.direct_viewers = [\"PRACTICE\"]")).await;
    let (mut resident, mut visitor) = (traveller(&site.grid).await, traveller(&far).await);
    assert_eq!(route(&resident.teleport(&far.address("Docks")).await.unwrap()), ["Docks"]);
    assert!(refusal(visitor.teleport(&site.grid.address("Docks")).await).contains("Please teleport again"));
    assert_eq!(route(&visitor.teleport(&site.grid.address("Docks")).await.unwrap()), ["Docks"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn travellers_wait_for_a_region_that_is_asked_for_once() {
    let (Wired { site, mut simulator, robust: _robust }, far) = (Wired::start().await, stock(Kind::Robust));
    let (mut resident, mut visitor) = (traveller(&site.grid).await, traveller(&far).await);
    resident.teleport(&far.address("Docks")).await.unwrap();
    site.settled().await;
    simulator.cut().await;
    let log = || {
        String::from_utf8(command(site.dir.path(), &["audit", "export", "--log"]).output().unwrap().stdout)
            .unwrap()
    };
    let wake = async {
        eventually("both to wait", async || (log().matches("waiting").count() == 2).then_some(())).await;
        simulator.mend();
    };
    let plaza = site.grid.address("Plaza");
    let (home, visit, ()) = tokio::join!(resident.teleport_home(), visitor.teleport(&plaza), wake);
    for (traveller, hops) in [(&resident, home), (&visitor, visit)] {
        assert_eq!(route(&hops.unwrap()), ["Transit", "Plaza"]);
        assert!(traveller.alerts()[0].starts_with("Plaza is starting."), "{:?}", traveller.alerts());
        assert_eq!(site.grid.whereabouts(traveller.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
    }
    assert_eq!(log().matches("wake").count(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn past_the_wait_a_traveller_is_taken_back_with_everything() {
    let (Wired { mut site, mut simulator, robust: _robust }, far) =
        (Wired::start().await, stock(Kind::Robust));
    configure(&mut site, "transit.wait_seconds = 1").await;
    let mut visitor = traveller(&far).await;
    simulator.cut().await;
    let trip = visitor.teleport(&site.grid.address("Docks")).await;
    assert_eq!(route(&trip.unwrap()), ["Transit", "Plaza"]);
    assert_eq!(far.whereabouts(visitor.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
    assert_eq!(site.recorded("arrival", "returned").await["code"], "target-asleep");
}

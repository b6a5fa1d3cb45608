//! Trips that go well.

use gridward_practice::{Hop, Kind, Listener, Options, Traveller, Weather};

use crate::support::{BOTH_KINDS, Site, eventually, http::message, named, route, stock, traveller};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_visitor_arrives_through_transit_at_the_same_coordinates() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(kind));
        site.trust(&named("far", &far, "trusted")).await;
        let mut visitor = traveller(&far).await;
        let outfit = far.whereabouts(visitor.avatar()).unwrap().attachments;

        assert_eq!(
            route(&visitor.teleport(&site.grid.address("Plaza")).await.unwrap()),
            ["Transit", "Plaza"]
        );
        assert_eq!(site.grid.whereabouts(visitor.avatar()).unwrap().attachments, outfit);
        assert_eq!(visitor.open_circuits(), [visitor.region().unwrap()]);
        assert_eq!(far.whereabouts(visitor.avatar()), None);
        let trip = site.recorded("arrival", "arrived").await;
        assert_eq!((&trip["from"], &trip["region"]), (&far.url().to_string().into(), &"Plaza".into()));
        site.settled().await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_resident_leaves_and_comes_home_both_ways() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(Kind::Standalone));
        let mut resident = traveller(&site.grid).await;
        let outfit = site.grid.whereabouts(resident.avatar()).unwrap().attachments;
        let away = site.departure(&far, "Plaza");

        assert_eq!(route(&resident.teleport(&away).await.unwrap()), ["Transit", "Plaza"]);
        assert_eq!(far.whereabouts(resident.avatar()).unwrap().attachments, outfit);
        assert_eq!(route(&resident.teleport_home().await.unwrap()), ["Transit", "Plaza"]);
        assert_eq!(site.recorded("homecoming", "arrived").await["verdict"], "clean");

        // One link is enough for the plain address to go through transit too.
        assert_eq!(route(&resident.teleport(&far.address("Plaza")).await.unwrap()), ["Transit", "Plaza"]);
        assert_eq!(
            route(&resident.teleport(&site.grid.address("Docks")).await.unwrap()),
            ["Transit", "Docks"]
        );
        assert_eq!(site.grid.whereabouts(resident.avatar()).unwrap().attachments, outfit);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_avatars_phantoms_alternate() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (mut resident, away) = (traveller(&site.grid).await, site.departure(&far, "Plaza"));
    let mut phantoms = Vec::new();
    for _ in 0..4 {
        phantoms.push(resident.teleport(&away).await.unwrap().remove(0));
        phantoms.push(resident.teleport_home().await.unwrap().remove(0));
    }
    let differ = |pair: &[Hop]| pair[0].address != pair[1].address && pair[0].handle != pair[1].handle;
    assert!(phantoms.windows(2).all(differ), "{phantoms:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn strangers_take_two_phantoms_and_partners_one() {
    let (home, far) = (Site::start(Kind::Robust).await, Site::start(Kind::Standalone).await);
    let mut resident = traveller(&home.grid).await;
    let hops = resident.teleport(&home.departure(&far.grid, "Plaza")).await.unwrap();
    assert_eq!(route(&hops), ["Transit", "Transit", "Plaza"]);
    resident.teleport_home().await.unwrap();

    home.pair(&far).await;
    assert_eq!(
        route(&resident.teleport(&home.departure(&far.grid, "Plaza")).await.unwrap()),
        ["Transit", "Plaza"]
    );
    let trip = far.recorded("arrival", "arrived").await;
    let story = far.run(&["audit", "show", trip["id"].as_str().unwrap()]).1.to_string();
    assert!(story.contains(&format!("\"partner\":\"{}\"", home.grid.url())), "{story}");
    // Out by the partner's own departures, and so over mutual TLS again.
    assert_eq!(
        route(&resident.teleport(&far.departure(&home.grid, "Docks")).await.unwrap()),
        ["Transit", "Docks"]
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_landmark_goes_the_direct_way_and_is_still_vetted() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    resident.teleport(&site.departure(&far, "Plaza")).await.unwrap();
    far.plant_on_leavers("Gift");

    let docks = site.grid.region("Docks").unwrap();
    let hops = resident.teleport_landmark(site.grid.url(), docks.id, docks.handle()).await.unwrap();
    assert_eq!(route(&hops), ["Docks"]);
    assert_eq!(site.grid.whereabouts(resident.avatar()).unwrap().wearing(), ["Hat", "Counter HUD"]);
    assert_eq!(resident.open_circuits().len(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_grid_marked_direct_gets_no_phantom() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust(&(named("far", &far, "untrusted") + "direct = true\n")).await;
    let mut visitor = traveller(&far).await;
    assert_eq!(route(&visitor.teleport(&site.grid.address("Docks")).await.unwrap()), ["Docks"]);
    let mut resident = traveller(&site.grid).await;
    assert_eq!(route(&resident.teleport(&site.departure(&far, "Docks")).await.unwrap()), ["Docks"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_login_from_another_grid_begins_a_trip_without_a_query() {
    for direct in [false, true] {
        let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
        site.trust(&format!("{}direct = {direct}\n", named("far", &far, "untrusted"))).await;
        let start = format!("uri:Docks@{}&128&128&30", site.grid.url().authority());
        let resident = far.add_resident("Test", "Login");
        let visitor = Traveller::login_with(far.url(), &resident, Options { start, ..Options::default() })
            .await
            .unwrap();
        assert_eq!(route(&visitor.hops()), if direct { &["Docks"][..] } else { &["Transit", "Docks"] });
        site.recorded("arrival", "arrived").await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_visitor_moves_on_through_transit_and_messages_follow() {
    let (site, home, third) = (Site::start(Kind::Robust).await, stock(Kind::Standalone), stock(Kind::Robust));
    let mut visitor = traveller(&home).await;
    visitor.teleport(&site.grid.address("Plaza")).await.unwrap();
    assert_eq!(
        route(&visitor.teleport(&site.departure(&third, "Plaza")).await.unwrap()),
        ["Transit", "Plaza"]
    );

    message(home.url(), visitor.avatar(), "A B", "hello").send().await;
    assert_eq!(visitor.hear("hello").await.unwrap(), "hello");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_visitor_can_go_home_to_a_grid_that_has_since_been_blocked() {
    let (site, home) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut visitor = traveller(&home).await;
    visitor.teleport(&site.grid.address("Plaza")).await.unwrap();
    site.trust(&named("home", &home, "blocked")).await;
    assert_eq!(
        route(&visitor.teleport(&site.departure(&home, "Plaza")).await.unwrap()),
        ["Transit", "Plaza"]
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn lost_repeated_and_reordered_datagrams_strand_nobody() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut travellers = tokio::task::JoinSet::new();
    for seed in 0..8 {
        let (resident, url) =
            (site.grid.add_resident("Lossy", &format!("Line{seed}")), site.grid.url().clone());
        let away = site.departure(&far, "Plaza");
        travellers.spawn(async move {
            let weather = Weather { seed, loss: 0.2, duplication: 0.2, reordering: 0.3 };
            let mut traveller =
                Traveller::login_with(&url, &resident, Options { weather, ..Options::default() })
                    .await
                    .unwrap();
            // By place, since a name comes in a handshake that may be late.
            let rows = |hops: Vec<Hop>| hops.iter().map(|hop| hop.handle as u32 / 256).collect::<Vec<_>>();
            assert!(matches!(rows(traveller.teleport(&away).await.unwrap())[..], [1..=16, 1000]));
            assert!(matches!(rows(traveller.teleport_home().await.unwrap())[..], [1..=16, 1000]));
            traveller
        });
    }
    for traveller in travellers.join_all().await {
        eventually("old circuits to close", async || (traveller.open_circuits().len() == 1).then_some(()))
            .await;
        assert!(site.grid.whereabouts(traveller.avatar()).is_some());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_fullest_outfit_goes_out_and_comes_home() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let resident = site.grid.add_resident("Full", "Outfit");
    site.grid.dress(&resident, 38, 255);
    let patience = std::time::Duration::from_secs(180);
    let mut traveller =
        Traveller::login_with(site.grid.url(), &resident, Options { patience, ..Options::default() })
            .await
            .unwrap();
    let outfit = site.grid.whereabouts(resident.id).unwrap().attachments;
    assert_eq!(outfit.iter().map(|worn| worn.prims).sum::<usize>(), 38 * 255);

    traveller.teleport(&site.departure(&far, "Plaza")).await.unwrap();
    traveller.teleport_home().await.unwrap();
    assert_eq!(site.grid.whereabouts(resident.id).unwrap().attachments, outfit);
    assert_eq!(site.recorded("homecoming", "arrived").await["verdict"], "clean");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_sealed_simulator_serves_its_grid_and_viewers_but_no_outsider() {
    let inner = std::cell::RefCell::new(String::new());
    let seal = |builder: gridward_practice::Builder, ip| {
        let url = format!("{ip}:9000");
        *inner.borrow_mut() = format!(
            "[[simulators]]\nurl = \"{url}\"\nlisten = \"{url}\"\nupstream = \"{}\"\n",
            builder.inner_simulator_url()
        );
        builder.simulator_url(url.parse().unwrap())
    };
    let site = Site::start_with(Kind::Robust, seal, |config| config + &inner.borrow()).await;
    let far = stock(Kind::Robust);
    let mut resident = traveller(&site.grid).await;
    assert_eq!(route(&resident.teleport("Docks").await.unwrap()), ["Docks"]);
    resident.teleport(&site.departure(&far, "Plaza")).await.unwrap();
    resident.teleport_home().await.unwrap();

    let puts = || {
        site.grid
            .requests()
            .iter()
            .filter(|it| it.listener == Listener::Simulator && it.method == "PUT")
            .count()
    };
    let put = || {
        crate::support::http::request("PUT", &format!("http://{}:9000/agent/{}/", site.ip, resident.avatar()))
            .json(&serde_json::json!({}))
    };
    let before = puts();
    assert_eq!((put().send().await.status, puts()), (403, before));
    let script = put().from(site.ip).header("X-SecondLife-Shard", "OpenSim").send().await;
    assert_eq!((script.status, puts()), (403, before), "a script calls from the simulator's address");
    put().from(site.ip).send().await;
    assert_eq!(puts(), before + 1);
}

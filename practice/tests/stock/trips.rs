//! Trips between two practice grids with no gateway, which must go as they do between stock grids.

use std::time::Duration;

use gridward_practice::{
    Builder, Error, Fault, Grid, Kind, Options, Quirk, Region, Resident, Traveller, Weather,
};

const KINDS: [Kind; 2] = [Kind::Robust, Kind::Standalone];

struct World {
    alpha: Grid,
    beta: Grid,
    resident: Resident,
    traveller: Traveller,
}

impl World {
    async fn new(home: Kind, abroad: Kind) -> anyhow::Result<Self> {
        Self::with(home, abroad, 1, Options::default()).await
    }

    async fn with(home: Kind, abroad: Kind, hurry: u32, options: Options) -> anyhow::Result<Self> {
        let alpha = Builder::new(home)?.hurry(hurry).region(("Alpha Plaza", 1000, 1000)).region((
            "Alpha Park",
            1100,
            1000,
        ));
        let beta = Builder::new(abroad)?.hurry(hurry).region(("Beta Docks", 2000, 2000)).region((
            "Beta Twin",
            1000,
            1000,
        ));
        let (alpha, beta) = (alpha.start()?, beta.start()?);
        let resident = alpha.add_resident("Test", "Traveller");
        let traveller = Traveller::login_with(alpha.url(), &resident, options).await?;
        Ok(Self { alpha, beta, resident, traveller })
    }

    /// Teleports to one of beta's regions, and names the hops.
    async fn visit(&mut self, region: &str) -> Result<Vec<String>, Error> {
        Ok(self
            .traveller
            .teleport(&self.beta.address(region))
            .await?
            .into_iter()
            .map(|hop| hop.region)
            .collect())
    }

    /// Where the avatar is root, on alpha and on beta.
    fn places(&self) -> [Option<String>; 2] {
        [&self.alpha, &self.beta].map(|grid| Some(grid.whereabouts(self.resident.id)?.region))
    }
}

fn at_home() -> [Option<String>; 2] {
    [Some("Alpha Plaza".into()), None]
}

fn failure<T: std::fmt::Debug>(outcome: Result<T, Error>) -> String {
    match outcome {
        Err(Error::TeleportFailed(reason)) => reason,
        other => format!("not a TeleportFailed: {other:?}"),
    }
}

fn count(grid: &Grid, call: &str) -> usize {
    grid.requests().iter().filter(|request| request.call() == call).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn attachments_and_script_state_survive_a_round_trip() {
    for (home, abroad) in KINDS.into_iter().flat_map(|home| KINDS.map(|abroad| (home, abroad))) {
        let mut world = World::new(home, abroad).await.unwrap();
        let worn = world.alpha.whereabouts(world.resident.id).unwrap().attachments;
        assert!(worn[1].scripts[0].state.is_some());

        assert_eq!(world.visit("Beta Docks").await.unwrap(), ["Beta Docks"]);
        let visitor = world.beta.whereabouts(world.resident.id).unwrap();
        assert_eq!(visitor.name, format!("Test.Traveller @{}", world.alpha.url().authority()));
        assert_eq!(visitor.attachments, worn);
        assert_eq!(world.places(), [None, Some("Beta Docks".into())]);
        assert_eq!(world.traveller.open_circuits().len(), 1);

        world.traveller.teleport_home().await.unwrap();
        assert_eq!(world.alpha.whereabouts(world.resident.id).unwrap().attachments, worn);
        world.traveller.logout().await.unwrap();
        assert_eq!(world.places(), [None, None]);

        // Only Robust's simulator reaches its own user agent service over HTTP.
        let over_http = usize::from(home == Kind::Robust);
        assert_eq!(count(&world.alpha, "POST /homeagent"), 1 + over_http);
        assert_eq!(count(&world.alpha, "logout_agent"), over_http);
    }
}

#[tokio::test]
async fn the_same_coordinates_are_refused_before_the_target_is_asked() {
    let mut world = World::new(Kind::Robust, Kind::Standalone).await.unwrap();
    assert!(
        failure(world.visit("Beta Twin").await)
            .starts_with("Can't teleport to a region on same map position")
    );
    assert_eq!(count(&world.beta, "QUERYACCESS /agent"), 0);

    world.traveller.teleport("Alpha Park").await.unwrap();
    assert_eq!(world.visit("Beta Twin").await.unwrap(), ["Beta Twin"]);
}

#[tokio::test]
async fn a_destination_inside_the_current_footprint_disconnects_the_viewer() {
    let mut wide = Region::from(("Wide", 1000, 1000));
    wide.size = [512, 512];
    let alpha = Builder::new(Kind::Robust).unwrap().region(wide).start().unwrap();
    let beta = Builder::new(Kind::Robust).unwrap().region(("Inside", 1001, 1001)).start().unwrap();
    let mut traveller =
        Traveller::login(alpha.url(), &alpha.add_resident("Test", "Traveller")).await.unwrap();
    assert!(matches!(traveller.teleport(&beta.address("Inside")).await, Err(Error::Disconnected(_))));
}

#[tokio::test]
async fn hyperlinks_are_kept_by_name_and_by_id() {
    let mut world = World::new(Kind::Robust, Kind::Standalone).await.unwrap();
    let by_name = world.traveller.search(&world.beta.address("Beta Docks")).await.unwrap();
    assert_eq!(world.traveller.search(&world.beta.address("BETA DOCKS")).await.unwrap(), by_name);
    assert_eq!(count(&world.beta, "link_region"), 1);

    assert_eq!(world.traveller.search(&world.beta.url().authority()).await.unwrap(), by_name);
    assert_eq!(count(&world.beta, "link_region"), 2);
    assert_eq!(world.visit("Nowhere").await, Err(Error::NotFound));
}

#[tokio::test]
async fn a_landmark_must_lie_inside_the_region_returned() {
    let World { beta, mut traveller, alpha: _alpha, .. } =
        World::new(Kind::Standalone, Kind::Robust).await.unwrap();
    let docks = beta.region("Beta Docks").unwrap();
    let moved = traveller.teleport_landmark(beta.url(), docks.id, docks.handle() + 256).await;
    assert_eq!(failure(moved), "landmark region not found");
    let gone = traveller.teleport_landmark(beta.url(), uuid::Uuid::new_v4(), docks.handle()).await;
    assert_eq!(failure(gone), "The teleport destination could not be found.");

    let hops = traveller.teleport_landmark(beta.url(), docks.id, docks.handle()).await.unwrap();
    assert_eq!((hops[0].id, hops[0].handle), (docks.id, docks.handle()));
    assert_eq!(count(&beta, "link_region"), 0);
}

#[tokio::test]
async fn whatever_is_handed_back_is_worn_at_home() {
    let mut world = World::new(Kind::Robust, Kind::Standalone).await.unwrap();
    world.alpha.strip_state_from_leavers();
    world.beta.plant_on_leavers("Bug");
    world.visit("Beta Docks").await.unwrap();
    world.traveller.teleport(&world.alpha.address("Alpha Plaza")).await.unwrap();

    let home = world.alpha.whereabouts(world.resident.id).unwrap();
    assert_eq!(home.wearing(), ["Hat", "Counter HUD", "Bug"]);
    assert_eq!(home.attachments[1].scripts[0].state, None);
    assert_eq!(home.attachments[2].scripts[0].name, "listener");
}

#[tokio::test]
async fn a_generated_outfit_arrives_whole() {
    let mut world = World::new(Kind::Standalone, Kind::Standalone).await.unwrap();
    world.traveller.logout().await.unwrap();
    world.alpha.dress(&world.resident, 38, 3);
    world.traveller = Traveller::login(world.alpha.url(), &world.resident).await.unwrap();
    world.visit("Beta Docks").await.unwrap();
    let worn = world.beta.whereabouts(world.resident.id).unwrap().attachments;
    assert_eq!(worn.iter().map(|each| (each.prims, each.scripts.len())).collect::<Vec<_>>(), [(3, 1); 38]);
}

#[tokio::test]
async fn a_refusal_is_shown_verbatim() {
    let mut world = World::new(Kind::Robust, Kind::Robust).await.unwrap();
    world.beta.set_fault("Beta Docks", Fault::RefuseAccess("The region is full".into())).unwrap();
    assert_eq!(failure(world.visit("Beta Docks").await), "The region is full");
    world.beta.set_fault("Beta Docks", None).unwrap();
    assert_eq!(world.visit("Beta Docks").await.unwrap(), ["Beta Docks"]);
}

#[tokio::test]
async fn the_source_keeps_an_avatar_that_does_not_arrive() {
    let options = Options { settle: Duration::ZERO, ..Options::default() };
    let trouble = [
        (Some(Fault::FailPut), None),
        (Some(Fault::DieAfterCreate), None),
        (None, Some(Quirk::NeverOpenCircuit(1))),
        (None, Some(Quirk::IgnoreFinish(1))),
    ];
    for ((fault, quirk), abroad) in trouble.into_iter().zip(KINDS.into_iter().cycle()) {
        let mut world = World::with(Kind::Robust, abroad, 20, options.clone()).await.unwrap();
        world.beta.set_fault("Beta Docks", fault).unwrap();
        world.traveller.set_quirk(quirk);
        let reason = failure(world.visit("Beta Docks").await);
        assert!(reason.starts_with("Problems connecting to destination Beta Docks"), "{reason}");
        assert_eq!(world.places(), at_home());
    }
}

#[tokio::test]
async fn a_failed_arrival_makes_the_next_one_count_as_a_login() {
    let mut world = World::new(Kind::Robust, Kind::Robust).await.unwrap();
    world.beta.set_fault("Beta Docks", Fault::FailPut).unwrap();
    world.visit("Beta Docks").await.unwrap_err();
    world.beta.set_fault("Beta Docks", None).unwrap();
    world.visit("Beta Docks").await.unwrap_err();

    let flags = |post: &gridward_practice::Received| {
        serde_json::from_slice::<serde_json::Value>(&post.body).unwrap()["teleport_flags"].clone()
    };
    let posts: Vec<_> =
        world.beta.requests().iter().filter(|each| each.call() == "POST /agent").map(flags).collect();
    assert_eq!(posts, ["1073741952", "128"]);
}

#[tokio::test]
async fn a_hanging_put_leaves_the_viewer_waiting() {
    let options = Options { patience: Duration::from_secs(2), ..Options::default() };
    let mut world = World::with(Kind::Robust, Kind::Robust, 1, options).await.unwrap();
    world.beta.set_fault("Beta Docks", Fault::HangPut).unwrap();
    assert_eq!(world.visit("Beta Docks").await, Err(Error::TimedOut));
    assert_eq!((count(&world.beta, "PUT /agent"), world.places()), (1, [None, None]));
}

#[tokio::test]
async fn an_unclean_exit_abroad_is_refused_once() {
    let mut world = World::new(Kind::Robust, Kind::Standalone).await.unwrap();
    world.visit("Beta Docks").await.unwrap();
    world.traveller = Traveller::login(world.alpha.url(), &world.resident).await.unwrap();
    assert!(failure(world.visit("Beta Docks").await).contains("already logged in on the destination grid"));
    assert_eq!(world.visit("Beta Docks").await.unwrap(), ["Beta Docks"]);
}

#[tokio::test]
async fn a_second_login_kicks_the_first() {
    let world = World::new(Kind::Standalone, Kind::Standalone).await.unwrap();
    let second = Traveller::login(world.alpha.url(), &world.resident).await;
    assert!(matches!(second, Err(Error::LoginFailed(reason)) if reason.contains("already logged in")));
    assert_eq!(world.traveller.hear("nothing").await, Err(Error::Kicked("New login detected".into())));
}

#[tokio::test]
async fn logging_out_abroad_tells_home() {
    let mut world = World::new(Kind::Standalone, Kind::Robust).await.unwrap();
    world.traveller.set_quirk(Quirk::LogOutAt(1));
    assert_eq!(world.visit("Beta Docks").await, Err(Error::LoggedOut));
    world.traveller.logout().await.unwrap();
    assert_eq!(count(&world.alpha, "logout_agent"), 1);
}

#[tokio::test]
async fn a_login_on_another_grid_is_admitted_and_then_waits_in_vain_for_a_put() {
    let world = World::new(Kind::Robust, Kind::Robust).await.unwrap();
    let start = format!("uri:Beta Docks@{}&128&128&30", world.beta.url().authority());
    let options = Options { start, llsd_login: true, patience: Duration::from_secs(2), ..Options::default() };
    let resident = world.alpha.add_resident("Second", "Traveller");
    assert!(Traveller::login_with(world.alpha.url(), &resident, options).await.is_err());
    assert_eq!(world.beta.whereabouts(resident.id), None);
    assert_eq!((count(&world.beta, "POST /foreignagent"), count(&world.beta, "PUT /agent")), (1, 0));
}

#[tokio::test]
async fn bad_weather_only_slows_a_trip() {
    let mut trips = tokio::task::JoinSet::new();
    for seed in 0..8 {
        let weather = Weather { seed, loss: 0.2, duplication: 0.2, reordering: 0.3 };
        let options = Options { weather, settle: Duration::from_secs(10), ..Options::default() };
        trips.spawn(async move {
            let mut world = World::with(Kind::Robust, Kind::Standalone, 1, options).await.unwrap();
            assert_eq!(world.visit("Beta Docks").await.unwrap(), ["Beta Docks"]);
            world.traveller.teleport_home().await.unwrap();
            assert_eq!(world.places(), at_home());
        });
    }
    trips.join_all().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn trips_can_follow_each_other_at_once() {
    let mut world = World::new(Kind::Robust, Kind::Standalone).await.unwrap();
    for _ in 0..25 {
        assert_eq!(world.visit("Beta Docks").await.unwrap(), ["Beta Docks"]);
        assert_eq!(world.traveller.teleport_home().await.unwrap()[0].region, "Alpha Plaza");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn calls_come_from_the_chosen_addresses() {
    let [grid_ip, viewer_ip] = [2, 3].map(|host| std::net::Ipv4Addr::new(127, 0, 0, host));
    let alpha =
        Builder::on(Kind::Robust, grid_ip).unwrap().source_address(grid_ip).region(("Alpha", 1000, 1000));
    let beta = Builder::new(Kind::Standalone).unwrap().region(("Beta", 2000, 2000));
    let (alpha, beta) = (alpha.start().unwrap(), beta.start().unwrap());
    let options = Options { address: viewer_ip, ..Options::default() };
    let mut traveller =
        Traveller::login_with(alpha.url(), &alpha.add_resident("A", "B"), options).await.unwrap();
    traveller.teleport(&beta.address("Beta")).await.unwrap();
    let from = |call| beta.requests().into_iter().find(|request| request.call() == call).unwrap().peer;
    assert_eq!([from("PUT /agent"), from("POST /CAPS")], [grid_ip, viewer_ip]);
}

//! What the gateway adds to a trip, and how many it carries. Every trip is snapshotted or vetted,
//! and on disk before it is acknowledged.

use std::time::{Duration, Instant};

use gridward_practice::{Grid, Kind, Traveller};

use crate::{
    megabytes, processor_time,
    support::{Site, stock, traveller},
};

const TIMED_ROUND_TRIPS: usize = 500;
const CROWD: usize = 32;
const ROUND_TRIPS_EACH: usize = 100;

pub(crate) async fn run() {
    let (site, plain, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust), stock(Kind::Robust));
    tokio::time::sleep(Duration::from_secs(1)).await;
    println!("idle memory: {:.1} MB", megabytes(&site, "VmRSS"));

    // In turn, so that whatever else the machine is doing falls on both alike.
    let (mut direct, mut through) =
        (Commuter::new(&plain, far.address("Docks")).await, Commuter::through(&site, &far).await);
    let used = processor_time(&site);
    for _ in 0..TIMED_ROUND_TRIPS {
        direct.round_trip().await;
        through.round_trip().await;
    }
    let used = (processor_time(&site) - used) / (2 * TIMED_ROUND_TRIPS as u32);
    for (name, share) in [("median", 0.5), ("p99", 0.99)] {
        let (without, with) = (direct.quantile(share), through.quantile(share));
        println!(
            "trip, {name}: {without:.2?} direct, {with:.2?} through transit, {:.2?} added",
            with.saturating_sub(without)
        );
    }
    println!("gateway processor time a trip: {used:.2?}");

    let mut crowd = Vec::new();
    for _ in 0..CROWD {
        crowd.push(Commuter::through(&site, &far).await);
    }
    let (began, used) = (Instant::now(), processor_time(&site));
    let commute = async |mut commuter: Commuter| {
        for _ in 0..ROUND_TRIPS_EACH {
            commuter.round_trip().await;
        }
    };
    crowd.into_iter().map(commute).collect::<tokio::task::JoinSet<_>>().join_all().await;
    let (trips, took) = (2 * CROWD * ROUND_TRIPS_EACH, began.elapsed());
    println!(
        "{trips} trips by {CROWD} travellers: {:.0} a second, the gateway using {:.0}% of one core and {:.1} MB afterwards",
        trips as f64 / took.as_secs_f64(),
        100.0 * (processor_time(&site) - used).div_duration_f64(took),
        megabytes(&site, "VmRSS"),
    );
}

struct Commuter {
    traveller: Traveller,
    away: String,
    home: String,
    times: Vec<Duration>,
}

impl Commuter {
    async fn new(home: &Grid, away: String) -> Self {
        Self { traveller: traveller(home).await, away, home: home.address("Plaza"), times: Vec::new() }
    }

    async fn through(site: &Site, far: &Grid) -> Self {
        Self::new(&site.grid, site.departure(far, "Docks")).await
    }

    /// Each trip is timed from the map search until the circuits left behind have closed.
    async fn round_trip(&mut self) {
        for search in [&self.away, &self.home] {
            let began = Instant::now();
            self.traveller.teleport(search).await.unwrap();
            self.times.push(began.elapsed());
        }
    }

    fn quantile(&mut self, share: f64) -> Duration {
        self.times.sort();
        self.times[(self.times.len() as f64 * share) as usize]
    }
}

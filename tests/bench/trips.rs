//! What the gateway adds to a trip, and how many it carries. Every trip is snapshotted or vetted,
//! and on disk before it is acknowledged.

use std::time::{Duration, Instant};

use gridward_practice::{Grid, Kind, Traveller};
use parking_lot::Mutex;

use crate::{
    megabytes, processor_time,
    support::{Site, stock, traveller},
};

const TIMED_ROUND_TRIPS: usize = 500;
const CROWD: usize = 32;
const ROUND_TRIPS_EACH: usize = 100;

/// How long the grids and viewers have had nothing to do, and since when they have now. In a lone
/// traveller's trip they are then waiting for the gateway: its work, its disk and its wake-ups.
static STANDSTILL: Mutex<(Duration, Option<Instant>)> = Mutex::new((Duration::ZERO, None));

/// Puts every grid and viewer on one thread, and watches it.
pub(crate) fn run() {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .on_thread_park(|| STANDSTILL.lock().1 = Some(Instant::now()))
        .on_thread_unpark(|| {
            let (total, since) = &mut *STANDSTILL.lock();
            *total += since.take().map_or(Duration::ZERO, |since| since.elapsed());
        })
        .build();
    runtime.unwrap().block_on(measure());
}

async fn measure() {
    let (site, plain, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust), stock(Kind::Robust));
    tokio::time::sleep(Duration::from_secs(1)).await;
    println!("idle memory: {:.1} MB", megabytes(&site, "VmRSS"));

    // In turn, so that whatever else the machine is doing falls on both alike.
    let (mut direct, mut through) =
        (Commuter::new(&plain, far.address("Docks")).await, Commuter::through(&site, &far).await);
    let used = processor_time(&site);
    let in_turn = async move {
        for _ in 0..TIMED_ROUND_TRIPS {
            direct.round_trip().await;
            through.round_trip().await;
        }
        (direct, through)
    };
    let (mut direct, mut through) = tokio::spawn(in_turn).await.unwrap();
    let used = (processor_time(&site) - used) / (2 * TIMED_ROUND_TRIPS as u32);
    for (name, share) in [("median", 0.5), ("p99", 0.99)] {
        let (without, with) = (quantile(&mut direct.times, share), quantile(&mut through.times, share));
        println!(
            "{name}: a trip takes {with:.2?} through transit and {without:.2?} direct, {:.2?} added; \
             the gateway's own share is {:.2?} (by that method, {:.2?} with no gateway)",
            with.saturating_sub(without),
            quantile(&mut through.standstills, share),
            quantile(&mut direct.standstills, share),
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
    standstills: Vec<Duration>,
}

impl Commuter {
    async fn new(home: &Grid, away: String) -> Self {
        Self {
            traveller: traveller(home).await,
            away,
            home: home.address("Plaza"),
            times: Vec::new(),
            standstills: Vec::new(),
        }
    }

    async fn through(site: &Site, far: &Grid) -> Self {
        Self::new(&site.grid, site.departure(far, "Docks")).await
    }

    /// Each trip is timed from the map search until the circuits left behind have closed.
    async fn round_trip(&mut self) {
        for search in [&self.away, &self.home] {
            let (began, stood) = (Instant::now(), STANDSTILL.lock().0);
            self.traveller.teleport(search).await.unwrap();
            self.times.push(began.elapsed());
            self.standstills.push(STANDSTILL.lock().0 - stood);
        }
    }
}

fn quantile(times: &mut [Duration], share: f64) -> Duration {
    times.sort();
    times[(times.len() as f64 * share) as usize]
}

//! What the gateway adds to a trip, and how many it carries. Every trip is snapshotted or vetted,
//! and on disk before it is acknowledged.

use std::time::{Duration, Instant};

use gridward_practice::{Grid, Kind, Options, Traveller};
use parking_lot::Mutex;

use crate::{
    megabytes, processor_time,
    support::{Site, stock, traveller_with},
};

const TIMED_ROUND_TRIPS: usize = 500;
const CROWD: usize = 32;
const ROUND_TRIPS_EACH: usize = 100;

/// How long the grids and viewers have had nothing to do, and since when they have now. In a lone
/// traveller's trip they are then waiting for the gateway: its work, its disk and its wake-ups.
static STANDSTILL: Mutex<(Duration, Option<Instant>)> = Mutex::new((Duration::ZERO, None));

pub(crate) async fn run() {
    tokio::task::spawn_blocking(one_at_a_time).await.unwrap();
    in_a_crowd().await;
}

/// Puts every grid and viewer on one thread, and watches it.
fn one_at_a_time() {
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

    // In turn, so that whatever else the machine is doing falls on all alike.
    let mut commuters = Vec::new();
    for end in [End::Arrival, End::CircuitsClosed] {
        commuters.push([
            Commuter::new(&plain, far.address("Docks"), end).await,
            Commuter::through(&site, &far, end).await,
        ]);
    }
    let used = processor_time(site.pid());
    let in_turn = async move {
        for _ in 0..TIMED_ROUND_TRIPS {
            for commuter in commuters.as_flattened_mut() {
                commuter.round_trip().await;
            }
        }
        commuters
    };
    for [mut direct, mut through] in tokio::spawn(in_turn).await.unwrap() {
        for (name, share) in [("median", 0.5), ("p99", 0.99)] {
            let (without, with) = (quantile(&mut direct.times, share), quantile(&mut through.times, share));
            println!(
                "until {:?}, {name}: {with:.2?} through transit and {without:.2?} direct; \
                 the gateway's own share is {:.2?} (by that method, {:.2?} with no gateway)",
                through.end,
                quantile(&mut through.standstills, share),
                quantile(&mut direct.standstills, share),
            );
        }
    }
    println!(
        "gateway processor time a trip: {:.2?}",
        (processor_time(site.pid()) - used) / (4 * TIMED_ROUND_TRIPS as u32)
    );
}

/// With no gateway, the rate is the most that grids and viewers allow on this machine.
async fn in_a_crowd() {
    let (site, plain, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust), stock(Kind::Robust));
    let ways = [
        ("through transit", &site.grid, site.departure(&far, "Docks")),
        ("direct", &plain, far.address("Docks")),
    ];
    for (way, home, away) in ways {
        let mut crowd = Vec::new();
        for _ in 0..CROWD {
            crowd.push(Commuter::new(home, away.clone(), End::CircuitsClosed).await);
        }
        let used = || [site.pid(), std::process::id()].map(processor_time);
        let (began, before, trips) = (Instant::now(), used(), 2 * CROWD * ROUND_TRIPS_EACH);
        let commute = async |mut commuter: Commuter| {
            for _ in 0..ROUND_TRIPS_EACH {
                commuter.round_trip().await;
            }
        };
        crowd.into_iter().map(commute).collect::<tokio::task::JoinSet<_>>().join_all().await;
        let [gateway, others] = [0, 1].map(|whose| (used()[whose] - before[whose]) / trips as u32);
        println!(
            "{trips} trips {way} by {CROWD} travellers: {:.0} a second; \
             processor time a trip: the gateway {gateway:.2?}, grids and viewer {others:.2?}",
            trips as f64 / began.elapsed().as_secs_f64(),
        );
    }
}

/// Until when a trip is timed, from its map search.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum End {
    /// The avatar stands in the real region.
    Arrival,
    /// The arrival is on record too, and the regions left behind have closed their circuits.
    CircuitsClosed,
}

struct Commuter {
    traveller: Traveller,
    end: End,
    away: String,
    home: String,
    times: Vec<Duration>,
    standstills: Vec<Duration>,
}

impl Commuter {
    async fn new(home: &Grid, away: String, end: End) -> Self {
        let settle = if end == End::Arrival { Duration::ZERO } else { Options::default().settle };
        let traveller = traveller_with(home, Options { settle, ..Options::default() }).await;
        Self { traveller, end, away, home: home.address("Plaza"), times: Vec::new(), standstills: Vec::new() }
    }

    async fn through(site: &Site, far: &Grid, end: End) -> Self {
        Self::new(&site.grid, site.departure(far, "Docks"), end).await
    }

    async fn round_trip(&mut self) {
        for search in [&self.away, &self.home] {
            let (began, stood) = (Instant::now(), STANDSTILL.lock().0);
            self.traveller.teleport(search).await.unwrap();
            self.times.push(began.elapsed());
            self.standstills.push(STANDSTILL.lock().0 - stood);
            while self.traveller.open_circuits().len() > 1 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }
}

pub(crate) fn quantile(times: &mut [Duration], share: f64) -> Duration {
    times.sort();
    times[(times.len() as f64 * share) as usize]
}

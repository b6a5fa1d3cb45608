//! Memory and open files under mixed work, for `GRIDWARD_SOAK_MINUTES`.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use gridward_practice::{Fault, Kind};
use uuid::Uuid;

use crate::{
    faults::{damage, range::Range, routes},
    megabytes, setting,
    support::{http::request, stock, traveller},
};

const SAMPLES: u32 = 12;
/// Between two rounds of each kind of work, which is then still far more than a large grid has.
const PAUSE: Duration = Duration::from_millis(250);
const FILL_BYTES: usize = 128 << 10;

pub(crate) async fn run() {
    let length = Duration::from_mins(setting("GRIDWARD_SOAK_MINUTES", 2) as u64);
    let (range, failing) = (Range::open().await, stock(Kind::Robust));
    let (site, far) = (&range.wired.site, &range.far);
    failing.set_fault("Plaza", Fault::FailPut).unwrap();
    failing.set_fault("Docks", Fault::RefuseAccess("Closed.".into())).unwrap();
    let [away, dead_end, closed] = [(far, "Docks"), (&failing, "Plaza"), (&failing, "Docks")]
        .map(|(grid, region)| site.departure(grid, region));

    let began = Instant::now();
    let [trips, failures, lookups, broken] = [const { Cell::new(0_u64) }; 4];
    let goes_on = async || {
        tokio::time::sleep(PAUSE).await;
        began.elapsed() < length
    };
    // A new login each time, so that whatever is kept for one would pile up.
    let residents = async || {
        while goes_on().await {
            let mut resident = traveller(&site.grid).await;
            resident.teleport(&away).await.unwrap();
            resident.teleport_home().await.unwrap();
            resident.logout().await.unwrap();
            trips.update(|count| count + 2);
        }
    };
    let visitors = async || {
        while goes_on().await {
            let mut visitor = traveller(far).await;
            visitor.teleport(&site.grid.address("Docks")).await.unwrap();
            visitor.teleport(&away).await.unwrap();
            visitor.logout().await.unwrap();
            trips.update(|count| count + 2);
        }
    };
    let unlucky = async || {
        while goes_on().await {
            let mut resident = traveller(&site.grid).await;
            resident.teleport(&closed).await.unwrap_err();
            resident.teleport(&dead_end).await.unwrap();
            resident.logout().await.unwrap();
            failures.update(|count| count + 2);
        }
    };
    let strangers = async {
        while goes_on().await {
            let url = site.url(&format!("sim/Docks?agent={0}&home=http://{0}.test/", Uuid::new_v4()));
            assert_eq!(request("GET", &url).send().await.status, 200);
            lookups.update(|count| count + 1);
        }
    };
    let vandal = async {
        let routes = routes::all();
        let cases =
            damage::ALL.iter().flat_map(|(_, damage)| routes.iter().map(move |route| (damage, route)));
        for (damage, route) in cases.filter(|(damage, route)| damage.applies_to(route)).cycle() {
            if !goes_on().await {
                break;
            }
            let (call, _visitor) = range.aim(route).await;
            let reply = damage.inflict(call, route, FILL_BYTES).send().await;
            assert!((400..500).contains(&reply.status), "{route}: {reply:?}");
            [&range.wired.robust, &range.wired.simulator].into_iter().for_each(|cable| cable.forget());
            broken.update(|count| count + 1);
        }
    };
    // A policy reload, and an erasure with its scrub.
    let operator = async {
        while goes_on().await {
            let mut resident = traveller(&site.grid).await;
            resident.logout().await.unwrap();
            site.trust(&format!("\n[[rules]]\navatar = \"{}\"\nlevel = \"blocked\"\n", Uuid::new_v4())).await;
            assert_eq!(site.run(&["audit", "erase", &resident.avatar().to_string()]).0, 0);
            tokio::time::sleep(PAUSE * 80).await;
        }
    };
    let report = |when: &str| {
        let files = std::fs::read_dir(format!("/proc/{}/fd", site.pid())).unwrap().count();
        let [trips, failures, lookups, broken] = [&trips, &failures, &lookups, &broken].map(Cell::get);
        println!(
            "{when:>7}: {:5.1} MB, {files:3} files; {trips} trips, {failures} failed, {lookups} lookups, {broken} broken requests",
            megabytes(site, "VmRSS")
        );
    };
    let sampler = async {
        for sample in 0..=SAMPLES {
            tokio::time::sleep_until((began + length * sample / SAMPLES).into()).await;
            report(&format!("{} s", began.elapsed().as_secs()));
        }
    };
    tokio::join!(
        residents(),
        residents(),
        visitors(),
        unlucky(),
        unlucky(),
        strangers,
        vandal,
        operator,
        sampler
    );
    site.settled().await;
    report("at rest");
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
}

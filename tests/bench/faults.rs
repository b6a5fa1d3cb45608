//! The worst time and growth over the table of bad input, with every body as large as its route
//! allows. `GRIDWARD_FILL_KB` makes them smaller.

#[path = "../gateway/bad_input/damage.rs"]
pub(crate) mod damage;
#[path = "../gateway/bad_input/range.rs"]
pub(crate) mod range;
#[path = "../gateway/bad_input/routes.rs"]
pub(crate) mod routes;

use std::time::{Duration, Instant};

use self::range::Range;
use crate::{
    megabytes, setting,
    support::{Site, http::Request},
};

/// The limit in the table is for avatar data once inflated.
const MAX_PLAIN_AVATAR_BYTES: usize = 24 << 20;

/// Which process takes each request.
enum Gateway {
    Same,
    /// Memory that the allocator has kept from earlier requests would hide what this one takes.
    Fresh,
}

struct Cost {
    case: String,
    time: Duration,
    growth: f64,
    peak: f64,
}

pub(crate) async fn run() {
    let (mut range, most) = (Range::open().await, setting("GRIDWARD_FILL_KB", 1 << 20) << 10);
    let at_first = megabytes(&range.wired.site, "VmRSS");
    let costs = whole_table(&mut range, most, Gateway::Same).await;
    let peak = costs.iter().map(|cost| cost.peak).fold(0.0, f64::max);
    println!(
        "{} broken requests refused, none forwarded; back to back: {at_first:.1} MB before, {peak:.1} MB at most",
        costs.len()
    );

    let mut costs = whole_table(&mut range, most, Gateway::Fresh).await;
    costs.sort_by_key(|cost| cost.time);
    for Cost { case, time, .. } in costs.iter().rev().take(3) {
        println!("  slowest: {time:.0?}, {case}");
    }
    costs.sort_by(|a, b| a.growth.total_cmp(&b.growth));
    for Cost { case, growth, .. } in costs.iter().rev().take(3) {
        println!("  largest growth: {growth:.1} MB, {case}");
    }

    // Nothing tells these from a real one until all of it has come.
    for route in
        routes::all().iter().filter(|route| route.limit > 16 << 20 && route.reads != routes::Reads::Nothing)
    {
        range.wired.site.restart().await;
        let (call, _visitor) = range.aim(route).await;
        let limit = if route.line.starts_with("PUT agent") { MAX_PLAIN_AVATAR_BYTES } else { route.limit };
        let beginning: &[u8] = match route.content_type {
            "application/json" => b"{\"a\":\"",
            _ if route.line.contains("assets") => b"<AssetBase><Data>",
            _ => b"<llsd><binary>",
        };
        let mut body = beginning.to_vec();
        body.resize(limit.min(most), b'a');
        let case = format!("{:.0} MB really sent to {route}", body.len() as f64 / 1e6);
        let Cost { case, time, growth, .. } =
            measure(&range, case, call.body(route.content_type, body)).await;
        println!("  {case}: {time:.0?}, {growth:.1} MB");
    }
}

async fn whole_table(range: &mut Range, most: usize, gateway: Gateway) -> Vec<Cost> {
    let mut costs = Vec::new();
    for route in routes::all() {
        for (name, damage) in damage::ALL.iter().filter(|(_, damage)| damage.applies_to(&route)) {
            if let Gateway::Fresh = gateway {
                range.wired.site.restart().await;
            }
            let (call, _visitor) = range.aim(&route).await;
            costs
                .push(measure(range, format!("{name} to {route}"), damage.inflict(call, &route, most)).await);
        }
    }
    costs
}

/// The time runs from connecting until the connection has closed.
async fn measure(range: &Range, case: String, call: Request) -> Cost {
    let site = &range.wired.site;
    forget_peak(site);
    let (before, began) = (megabytes(site, "VmRSS"), Instant::now());
    let reply = call.send().await;
    let (time, peak) = (began.elapsed(), megabytes(site, "VmHWM"));
    assert!((400..500).contains(&reply.status), "{case}: {reply:?}");
    assert_eq!(range.forwarded(began), [""; 0], "{case}");
    Cost { case, time, growth: peak - before, peak }
}

fn forget_peak(site: &Site) {
    std::fs::write(format!("/proc/{}/clear_refs", site.pid()), "5").unwrap();
}

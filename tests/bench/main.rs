//! The figures in `docs/performance.md`. Linux only; `rates` also needs nginx and wrk, and
//! `memory` libfaketime.
//!
//! `cargo bench --bench figures [-- trips|rates|memory|soak|faults|housekeeping]`
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod faults;
mod housekeeping;
mod memory;
mod rates;
mod soak;
mod trips;

use std::{fs, time::Duration};

use support::Site;

/// As in `gridward demo`, where the practice grids also run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let runs = |part: &str| wanted.is_empty() || wanted.iter().any(|name| name == part);
    if runs("trips") {
        trips::run().await;
    }
    if runs("rates") {
        rates::run().await;
    }
    if runs("memory") {
        memory::run().await;
    }
    if runs("soak") {
        soak::run().await;
    }
    if runs("faults") {
        faults::run().await;
    }
    if runs("housekeeping") {
        housekeeping::run().await;
    }
}

/// A size that the environment may change.
fn setting(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap())
}

/// A line of the gateway's `/proc/<pid>/status`, in megabytes.
fn megabytes(site: &Site, line: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", site.pid())).unwrap();
    let kilobytes = status.lines().find_map(|text| text.strip_prefix(line)).unwrap();
    kilobytes.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// The processor time that a process has used, in the kernel's ticks of 10 ms.
fn processor_time(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks: u64 = stat.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
    Duration::from_millis(ticks * 10)
}

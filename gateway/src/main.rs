//! Gridward: a Hypergrid federation gateway for unmodified OpenSimulator grids.
//!
//! This crate owns the sockets, the clock, the files and the database. `docs/architecture.md` is
//! its map.

mod admin;
mod cli;
mod config;
mod consent;
mod demo;
mod departures;
mod directory;
mod doctor;
mod federation;
mod files;
mod gateway;
mod grids;
mod hosts;
mod journal;
mod keys;
mod metrics;
mod net;
mod nodes;
mod ogp;
mod page;
mod policy_file;
mod public;
mod refusal;
mod serve;
mod stock;
mod store;
mod travel;
mod travellers;
mod webhook;

use std::{env, process::ExitCode, thread};

/// A trip makes thousands of small allocations, and frees many of them on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<ExitCode> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    // The database, vetting and often OpenSimulator itself want a core too, and threads that take
    // turns on one spend much of it waking each other.
    if env::var_os("TOKIO_WORKER_THREADS").is_none() {
        runtime.worker_threads(thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1)));
    }
    Ok(runtime.enable_all().build()?.block_on(cli::run()))
}

//! Gridward: a Hypergrid federation gateway for unmodified OpenSimulator grids.
//!
//! This crate joins the decisions to the network, the clock, the files and the database.
//! `docs/architecture.md` is its map.

mod admin;
mod cli;
mod cluster;
mod directory;
mod grids;
mod metrics;
mod ogp;
mod ops;
mod partners;
mod refusal;
mod routes;
mod serve;
mod trip;

/// A trip makes thousands of small allocations, and frees many of them on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::io::Result<std::process::ExitCode> {
    // One core is left to OpenSimulator, and to the threads that vet and write. With a worker on every
    // core, the workers spend more on waking each other than the last one adds.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        runtime
            .worker_threads(std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1)));
    }
    Ok(runtime.enable_all().build()?.block_on(cli::run()))
}

//! Gridward: a Hypergrid federation gateway for unmodified OpenSimulator grids.
//!
//! This crate owns the sockets, the clock, the files and the database. `docs/architecture.md` is
//! its map.

mod admin;
mod cli;
mod cluster;
mod datadir;
mod directory;
mod grids;
mod http;
mod metrics;
mod ogp;
mod ops;
mod partners;
mod refusal;
mod routes;
mod serve;
mod store;
mod trip;

/// A trip makes thousands of small allocations, and frees many of them on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}

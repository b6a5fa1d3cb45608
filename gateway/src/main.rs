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

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}

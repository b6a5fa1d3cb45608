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
mod hook;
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

/// A trip makes thousands of small allocations, and frees many of them on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}

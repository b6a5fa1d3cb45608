//! Two gateways for one grid, behind HAProxy and on PostgreSQL.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../../store/src/tests/scratch.rs"]
mod scratch;
#[path = "../support/mod.rs"]
mod support;

mod callers;
mod losses;
mod pair;
mod sharing;
mod trips;

//! The real binary over real sockets, between practice grids.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod failures;
mod trips;

//! The real binary over real sockets, between practice grids.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod arrivals;
mod bad_input;
mod commands;
mod cookies;
mod crowds;
mod deliveries;
mod departures;
mod express;
mod failures;
mod faults;
mod floods;
mod homecomings;
mod leaks;
mod machine;
mod outages;
mod outfits;
mod partners;
mod passing;
mod storage;
mod trips;
mod upkeep;
mod ways;

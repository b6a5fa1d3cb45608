//! How many visitors and deliveries others may send.

mod arrivals;
mod deliveries;

pub use self::{
    arrivals::ArrivalRate,
    deliveries::{Deliveries, Placement},
};

/// A quota is used up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exceeded;

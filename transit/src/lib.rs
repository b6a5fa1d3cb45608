//! Phantom transit regions, and the state machine of a trip through one.
//!
//! No sockets and no clock: [`Trip`] takes events and the time, and hands back datagrams and
//! [`Action`]s for its driver to perform.

mod circuit;
mod event_queue;
mod phantom;
mod placement;
mod trip;

pub use event_queue::Hop;
pub use phantom::Phantom;
pub use placement::{MAX_SLOTS, is_near, is_popular, needs_stopover, place};
pub use trip::{Action, Failure, Origin, Outcome, Trip};

//! A trip's decisions: its direction, its way, its state machine, and the transit region ("phantom").
//!
//! No sockets and no clock: [`Teleport`] takes events and the time, and hands back datagrams and
//! [`Action`]s for its driver to perform.

mod circuit;
mod direction;
mod event_queue;
pub mod ogp;
mod phantom;
mod placement;
mod teleport;
mod way;

pub use direction::{AgentCall, ends_at_home};
pub use event_queue::Hop;
pub use phantom::Phantom;
pub use placement::{MAX_SLOTS, is_near, next_slot, place};
pub use teleport::{Action, Failure, Origin, Outcome, Teleport};
pub use way::Traveller;

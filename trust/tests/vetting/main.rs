//! Vetting, through its public API.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "test helpers")]

mod changes;
mod homecomings;
mod outfit;
mod properties;
mod recorded;
mod visitors;

//! The audit log: what is recorded, and how anyone can tell that it was not changed afterwards.
//!
//! An [`Entry`] is sealed into a [`Record`], whose hash covers every record before it. A signed
//! [`Checkpoint`] fixes the chain up to one record. The chain holds a salted digest of each entry
//! rather than the entry, so an entry can be forgotten without breaking it; a signed [`Removal`],
//! itself on the chain, says which were. [`Verifier`] checks all three.

mod chain;
mod entry;
pub mod export;
mod signed;
#[cfg(test)]
mod tests;
mod timestamp;
mod trip;
mod verify;

pub use chain::{Content, Head, Record};
pub use entry::{Direction, Entry, Kind, Outcome};
pub use signed::{Checkpoint, Removal, Signature};
pub use timestamp::Timestamp;
pub use trip::Trip;
pub use verify::{Fault, Verification, Verifier};

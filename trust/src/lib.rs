//! Gridward's decisions: policy, cookies, vetting and the audit chain. No I/O; time is an argument.

pub mod audit;
pub mod cookie;
pub mod import;
pub mod lists;
pub mod policy;
mod spreadsheet;
mod terms;
pub mod vetting;

pub use terms::{Level, Limits, Mode};

/// An id that follows from `seed`. It is a hash, so nobody can choose it.
pub fn derived_id(seed: impl AsRef<[u8]>) -> uuid::Uuid {
    let hash = ring::digest::digest(&ring::digest::SHA256, seed.as_ref());
    uuid::Builder::from_random_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default()).into_uuid()
}

//! Gridward's decisions: policy, cookies, quotas, vetting and the audit chain. No I/O; time is an argument.

pub mod audit;
pub mod cookie;
pub mod import;
mod levels;
pub mod lists;
pub mod policy;
pub mod quota;
mod spreadsheet;
pub mod vetting;

pub use levels::{Level, Limits, Mode};

/// An id that follows from `seed`. It is a hash, so nobody can choose it.
pub fn derived_id(seed: impl AsRef<[u8]>) -> uuid::Uuid {
    let hash = ring::digest::digest(&ring::digest::SHA256, seed.as_ref());
    uuid::Builder::from_random_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default()).into_uuid()
}

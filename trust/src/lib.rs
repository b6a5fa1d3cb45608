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

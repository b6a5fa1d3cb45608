//! Vetting, through its public API.

#![expect(clippy::unwrap_used, reason = "test helpers")]

mod recorded;

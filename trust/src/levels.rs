//! Trust levels, vetting modes and limits. The policy sets them and vetting applies them.

use serde::{Deserialize, Serialize};

/// How far a grid is trusted, least first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Refused.
    Blocked,
    /// Admitted and vetted.
    Untrusted,
    /// Admitted and believed.
    Trusted,
    /// Trusted, and known by key.
    Partner,
}

/// What vetting does with avatar data, mildest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// No comparison.
    Off,
    /// Findings are recorded; the avatar is worn as it came.
    Report,
    /// Suspicious things are held back and lost things put back.
    Restore,
}

/// The most that a visitor may wear in. `None` is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    /// Attachments.
    pub attachments: Option<u32>,
    /// Prims, over all attachments.
    pub prims: Option<u32>,
    /// Scripts, over all attachments.
    pub scripts: Option<u32>,
}

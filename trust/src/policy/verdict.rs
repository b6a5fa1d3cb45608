//! The question put to a policy, and its two answers.

use std::net::IpAddr;

use gridward_wire::GridUrl;
use uuid::Uuid;

use crate::{Level, Limits, Mode};

/// The direction of a crossing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Way {
    /// Into our grid.
    In,
    /// Out of our grid.
    Out,
}

impl Way {
    /// Coming in, then going out.
    pub const BOTH: [Self; 2] = [Self::In, Self::Out];

    /// `coming in` or `going out`.
    pub fn words(self) -> &'static str {
        if self == Self::In { "coming in" } else { "going out" }
    }
}

/// What is known of a crossing. A rule does not match on a fact that is missing.
#[derive(Debug, Clone, Copy)]
pub struct Crossing<'a> {
    /// Its direction.
    pub way: Way,
    /// Coming in, the visitor's home. Going out, the destination.
    pub grid: Option<&'a GridUrl>,
    /// Coming in, the grid that the traveller is leaving.
    pub via: Option<&'a GridUrl>,
    /// The traveller.
    pub avatar: Option<Uuid>,
    /// The client's address and the calling host's.
    pub addresses: &'a [IpAddr],
    /// The viewer's name and version; empty when the circuit names none.
    pub viewer: Option<&'a str>,
    /// The digest of the client's network card.
    pub mac: Option<&'a str>,
    /// The digest of the client's disk.
    pub id0: Option<&'a str>,
    /// The name of the target region.
    pub region: Option<&'a str>,
    /// The traveller's user level, known only of residents.
    pub user_level: Option<i32>,
    /// Whether `avatar` is one of ours.
    pub resident: bool,
    /// Whether `avatar` has agreed to our terms.
    pub consented: bool,
    /// Whether no more facts will come. Until then, nobody is refused whom a later fact could admit.
    pub complete: bool,
}

impl Crossing<'_> {
    /// A crossing of which nothing is known yet.
    pub fn new(way: Way) -> Self {
        Self {
            way,
            grid: None,
            via: None,
            avatar: None,
            addresses: &[],
            viewer: None,
            mac: None,
            id0: None,
            region: None,
            user_level: None,
            resident: false,
            consented: false,
            complete: false,
        }
    }
}

/// Built only by [`Policy::decide`](super::Policy::decide), so holding one proves that the check ran.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Admission {
    pub(super) level: Level,
    pub(super) rule: String,
    pub(super) vetting: Mode,
    pub(super) limits: Limits,
    pub(super) arrivals_per_minute: Option<u32>,
    pub(super) would_refuse: Option<Denial>,
}

impl Admission {
    /// The level at which the traveller is admitted; never [`Level::Blocked`].
    pub fn level(&self) -> Level {
        self.level
    }

    /// What decided. It holds no avatar id or address, so it can outlive an erasure.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// What to do with the avatar data.
    pub fn vetting(&self) -> Mode {
        self.vetting
    }

    /// The most that may be worn in. Residents, departures and observe-only mode have no limits.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The most arrivals from this grid in a minute, with the same exemptions as [`Self::limits`].
    pub fn arrivals_per_minute(&self) -> Option<u32> {
        self.arrivals_per_minute
    }

    /// The refusal that observe-only mode waived.
    pub fn would_refuse(&self) -> Option<&Denial> {
        self.would_refuse.as_ref()
    }
}

/// A refusal by the policy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Denial {
    pub(super) rule: String,
    pub(super) message: String,
    pub(super) needs_consent: bool,
}

impl Denial {
    /// What decided. It holds no avatar id or address, so it can outlive an erasure.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// What to tell the traveller.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the traveller would be admitted after agreeing.
    pub fn needs_consent(&self) -> bool {
        self.needs_consent
    }
}

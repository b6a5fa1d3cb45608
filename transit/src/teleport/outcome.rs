//! How trips end.

use std::fmt;

/// Where the traveller is when a trip is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// In the target region.
    Arrived,
    /// Still in the source region; the viewer never moved.
    Stayed(Failure),
    /// Brought from the phantom to a refuge.
    Returned(Failure),
    /// Logged out from the phantom.
    Ended(Failure),
}

/// Why a trip did not reach its target. `Display` words it for the traveller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// No circuit was opened to the phantom.
    ViewerNeverCame,
    /// The source sent no avatar data.
    AvatarNeverCame,
    /// The avatar data was unreadable, someone else's, or could not be put on record.
    AvatarRefused,
    /// The source closed the agent.
    SourceGaveUp,
    /// The same login began another trip.
    Superseded,
    /// The gateway is stopping.
    Stopping,
    /// The traveller cancelled.
    Cancelled,
    /// The traveller logged out.
    LoggedOut,
    /// The viewer never fetched the second `TeleportFinish`.
    ViewerStuck,
    /// The target did not take the avatar.
    TargetFailed,
    /// The target did not start while the traveller waited.
    TargetAsleep,
}

impl Failure {
    /// A stable word for records and metrics.
    pub fn code(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::ViewerNeverCame => ("viewer-never-came", "The viewer never reached the transit region."),
            Self::AvatarNeverCame => ("avatar-never-came", "The region you left never sent your avatar."),
            Self::AvatarRefused => ("avatar-refused", "Your avatar's data was not accepted."),
            Self::SourceGaveUp => ("source-gave-up", "The region you were leaving called the teleport off."),
            Self::Superseded => ("superseded", "You began another teleport."),
            Self::Stopping => ("stopping", "The gateway is restarting."),
            Self::Cancelled => ("cancelled", "You cancelled the teleport."),
            Self::LoggedOut => ("logged-out", "You logged out on the way."),
            Self::ViewerStuck => {
                ("viewer-stuck", "Your viewer did not ask the way on from the transit region.")
            }
            Self::TargetFailed => ("target-failed", "The destination did not take your avatar."),
            Self::TargetAsleep => ("target-asleep", "The destination did not start in time."),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.words().1)
    }
}

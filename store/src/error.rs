//! Why the store could not do something.

use std::io;

/// After any of these, nothing of the failed commit has been kept, with one exception: a server
/// that became [`Unavailable`](Self::Unavailable) may have finished the commit, whole, before it went.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the disk that holds the database is full")]
    DiskFull,
    #[error("the database is busy; try again shortly")]
    Busy,
    #[error("the database cannot be reached: {0}")]
    Unavailable(String),
    #[error("this cookie has been used already")]
    AlreadySpent,
    #[error("this login belongs to another avatar")]
    LoginMismatch,
    #[error("the database holds as many {0} as it may")]
    TableFull(&'static str),
    #[error(
        "the database was written by a newer Gridward (schema version {found}; this one knows up to \
         {known}): upgrade Gridward, or restore a backup made by this version"
    )]
    NewerSchema { found: i64, known: i64 },
    #[error("the database is damaged: {0}")]
    Damaged(String),
    #[error("cannot sign the audit log: {0}")]
    Unsigned(String),
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    /// Whether the same write may succeed later.
    pub(super) fn is_outage(&self) -> bool {
        matches!(self, Self::DiskFull | Self::Busy | Self::Unavailable(_) | Self::Damaged(_))
    }

    /// Without the database's own words, which can name inner hosts, users and files.
    pub fn for_strangers(&self) -> String {
        match self {
            Self::Unavailable(_) => "the database cannot be reached".into(),
            Self::Damaged(_) | Self::Unsigned(_) | Self::Other(_) => "the database has a fault".into(),
            plain => plain.to_string(),
        }
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull,
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<gridward_wire::Malformed> for StoreError {
    fn from(error: gridward_wire::Malformed) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<gridward_net::task::Stopped> for StoreError {
    fn from(error: gridward_net::task::Stopped) -> Self {
        Self::Other(format!("work on the database stopped: {error}"))
    }
}

//! Why a request could not be read or passed on.

use gridward_wire::Malformed;

use super::client::CallError;

#[derive(Debug)]
pub enum HttpError {
    Malformed(Malformed),
    /// With the most bytes that the route takes.
    TooLarge(usize),
    TooSlow,
    /// The body does not fit in the memory budget, or on the disk.
    Busy,
    /// The server behind the gateway failed.
    Upstream(CallError),
}

impl From<Malformed> for HttpError {
    fn from(cause: Malformed) -> Self {
        Self::Malformed(cause)
    }
}

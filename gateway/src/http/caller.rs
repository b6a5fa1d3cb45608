//! Who is calling.

use std::net::IpAddr;

use gridward_certs::Pin;
use gridward_wire::GridUrl;
use http::{Request, Version};

/// A simulator puts this header on every `llHTTPRequest`.
pub(crate) const FROM_SCRIPT: &str = "x-secondlife-shard";

/// Headers that mark a call made for somebody else: by a script, or by a proxy, this gateway included.
const BORROWED: [&str; 6] =
    [FROM_SCRIPT, "via", "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

/// Who makes one request. Asked anew each time, so that a revocation reaches open connections.
#[derive(Debug, Clone)]
pub(crate) struct Caller {
    pub(crate) address: IpAddr,
    /// One of the grid's own hosts.
    pub(crate) own: bool,
    /// Whether a script or a proxy makes the call, so that its address vouches for nothing.
    pub(crate) is_borrowed: bool,
    /// The partner whose key it holds.
    pub(crate) partner: Option<GridUrl>,
    /// The key that it holds, partner or not.
    pub(crate) key: Option<Pin>,
}

/// Whether a script or a proxy makes this request.
pub(crate) fn is_borrowed<B>(request: &Request<B>) -> bool {
    // nginx adds no header unless it is told to, but speaks HTTP/1.0, which no simulator does.
    request.version() == Version::HTTP_10 || BORROWED.iter().any(|name| request.headers().contains_key(*name))
}

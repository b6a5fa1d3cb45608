//! Who is calling.

use std::net::IpAddr;

use gridward_certs::Pin;
use gridward_wire::GridUrl;
use http::{Request, Version};

/// A simulator puts this header on every `llHTTPRequest`.
pub const FROM_SCRIPT: &str = "x-secondlife-shard";

/// Headers that mark a call made for somebody else: by a script, or by a proxy, this gateway included.
const BORROWED: [&str; 6] =
    [FROM_SCRIPT, "via", "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

/// Who makes one request. Asked anew each time, so that a revocation reaches open connections.
#[derive(Debug, Clone)]
pub struct Caller {
    pub address: IpAddr,
    /// One of the grid's own hosts.
    pub own: bool,
    /// Whether a script or a proxy makes the call, so that its address vouches for nothing.
    pub is_borrowed: bool,
    /// The partner whose key it holds.
    pub partner: Option<GridUrl>,
    /// The key that it holds, partner or not.
    pub key: Option<Pin>,
}

/// Whether a script or a proxy makes this request.
pub fn is_borrowed<B>(request: &Request<B>) -> bool {
    // nginx adds no header unless it is told to, but speaks HTTP/1.0, which no simulator does.
    request.version() == Version::HTTP_10 || BORROWED.iter().any(|name| request.headers().contains_key(*name))
}

/// Whether a script, or a gateway for another grid, makes this request. A trusted proxy passes both on.
pub fn is_on_anothers_word<B>(request: &Request<B>) -> bool {
    let headers = request.headers();
    headers.contains_key(FROM_SCRIPT)
        || headers.get_all("via").iter().any(|via| via.as_bytes().windows(8).any(|it| it == b"gridward"))
}

/// The client of a request from one of `proxies`: the last forwarded address that is not one of
/// theirs. Whatever stands before that, the client wrote itself.
pub fn behind<B>(proxies: &super::Ranges, peer: IpAddr, request: &Request<B>) -> Option<IpAddr> {
    proxies.contains(peer).then_some(())?;
    let lines = request.headers().get_all("x-forwarded-for").iter();
    let words = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b',')).rev();
    let mut hops = words
        .map(|word| Some(str::from_utf8(word).ok()?.trim().parse::<IpAddr>().ok()?.to_canonical()))
        .peekable();
    // A simulator may share its address with a proxy.
    let nearest = *hops.peek()?;
    hops.find(|hop| hop.is_none_or(|address| !proxies.contains(address))).unwrap_or(nearest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_names_the_client() {
        let proxies = crate::Ranges(vec!["10.0.0.0/8".parse().unwrap()]);
        let client = |peer: &str, forwarded: &str| {
            let request = Request::get("/").header("x-forwarded-for", forwarded).body(()).unwrap();
            behind(&proxies, peer.parse().unwrap(), &request).map(|address| address.to_string())
        };
        assert_eq!(client("10.0.0.1", "127.0.0.1, 192.0.2.7, 10.0.0.2").as_deref(), Some("192.0.2.7"));
        assert_eq!(client("10.0.0.1", "127.0.0.1, unknown"), None);
        assert_eq!(client("10.0.0.1", "10.0.0.3, 10.0.0.2").as_deref(), Some("10.0.0.2"));
        assert_eq!(client("192.0.2.7", "127.0.0.1"), None);
    }
}

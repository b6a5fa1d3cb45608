//! Passes a request on to OpenSimulator, and its reply back.

mod express;

use std::{net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use gridward_wire::{
    GridUrl, Malformed,
    http::heads::{FORWARDED_FOR, is_hop_by_hop, is_withheld},
};
use http::{HeaderMap, HeaderName, HeaderValue, Uri, Version, header, request::Parts};
use hyper::body::{Body as _, Incoming};

pub use self::express::Miss;
use super::{
    Body, Reply, Request, Response, body,
    client::{CallError, Client},
    connector::Stream,
    full,
    idle::{IdleConnections, Server},
    spool::Spool,
    streamed,
};
use crate::HttpError;

/// For a reply's head. It covers the upload, and a long poll's minute.
pub(super) const REPLY_WAIT: Duration = Duration::from_secs(300);

/// Mesh uploads are the largest thing that a viewer or a simulator sends.
pub const MAX_UPLOAD_BYTES: usize = 256 << 20;

/// A body up to this size is passed on only once it is whole, so a slow sender never reaches the grid.
const MAX_HELD_BYTES: u64 = 8 << 20;

/// A server behind the gateway.
pub struct Upstream {
    client: Client,
    server: Server,
    host: HeaderValue,
    /// The express lane's idle connections.
    spare: Arc<IdleConnections<Box<dyn Stream>>>,
}

impl Upstream {
    /// The server at `url`, which the world knows as `name`.
    pub fn new(client: Client, url: &GridUrl, name: &GridUrl) -> Result<Self, Malformed> {
        let host = name.authority().try_into().map_err(Malformed::new)?;
        Ok(Self { client, server: url.clone().into(), host, spare: IdleConnections::new() })
    }

    /// Streams both bodies. `limit` bounds the request's.
    pub async fn stream(
        &self,
        caller: IpAddr,
        request: Request,
        limit: usize,
    ) -> Result<Response, HttpError> {
        let (head, incoming) = request.into_parts();
        let body = upload(incoming, limit).await?;
        Ok(self.send(caller, head, body).await?.map(streamed))
    }

    /// Passes on a body that has been read and checked, as the type that it was checked as.
    pub async fn resend(
        &self,
        caller: IpAddr,
        mut head: Parts,
        content_type: &'static str,
        body: impl Into<Bytes>,
    ) -> Result<http::Response<Reply>, HttpError> {
        let body = body.into();
        relabel(&mut head.headers, content_type, body.len());
        self.send(caller, head, full(body)).await
    }

    /// The same for one that may be too large to hold.
    pub async fn resend_spooled(
        &self,
        caller: IpAddr,
        mut head: Parts,
        content_type: &'static str,
        body: Spool,
    ) -> Result<http::Response<Reply>, HttpError> {
        relabel(&mut head.headers, content_type, body.size());
        self.send(caller, head, body.into_upload()).await
    }

    async fn send(
        &self,
        caller: IpAddr,
        mut head: Parts,
        body: Body,
    ) -> Result<http::Response<Reply>, HttpError> {
        head.uri = head.uri.into_parts().path_and_query.map(Uri::from).unwrap_or_default();
        head.version = Version::HTTP_11;
        drop_headers(&mut head.headers, is_withheld);
        let caller = HeaderValue::try_from(forwarded_for(caller)).map_err(Malformed::new)?;
        head.headers.insert(const { HeaderName::from_static(FORWARDED_FOR) }, caller);
        head.headers.insert(header::HOST, self.host.clone());

        let sent = tokio::time::timeout(
            REPLY_WAIT,
            self.client.send_to(&self.server, http::Request::from_parts(head, body)),
        )
        .await;
        let mut response = sent.unwrap_or(Err(CallError::Timeout)).map_err(HttpError::Upstream)?;
        drop_headers(response.headers_mut(), |name, _| is_hop_by_hop(name));
        Ok(response)
    }
}

/// A request's body, to be passed on. `limit` bounds it.
pub async fn upload(incoming: Incoming, limit: usize) -> Result<Body, HttpError> {
    body::check_length(&incoming, limit)?;
    Ok(match incoming.size_hint().exact() {
        Some(0) => full(""),
        Some(length) if length > MAX_HELD_BYTES => streamed(incoming),
        // OpenSimulator takes no chunked bodies.
        _ => full(body::read(incoming, limit).await?),
    })
}

/// Passes one of our simulators' requests on to another grid's `server`, and streams the reply.
pub async fn forward(
    client: &Client,
    server: &GridUrl,
    mut head: Parts,
    body: Body,
) -> Result<Response, CallError> {
    head.version = Version::HTTP_11;
    // .NET adds a trace header to each request that the hook redirects.
    drop_headers(&mut head.headers, |name, _| is_hop_by_hop(name) || name == b"traceparent");
    let server = server.clone().into();
    let sent = client.send_to(&server, http::Request::from_parts(head, body));
    let mut response = tokio::time::timeout(REPLY_WAIT, sent).await.unwrap_or(Err(CallError::Timeout))?;
    drop_headers(response.headers_mut(), |name, _| is_hop_by_hop(name));
    Ok(response.map(streamed))
}

/// `address`, spelled so that OpenSimulator heeds it: it ignores a value of seven characters or
/// fewer (`HttpRequest.AddHeader`), and .NET reads these longer spellings as the same address.
pub(crate) fn forwarded_for(address: IpAddr) -> String {
    const SHORTEST_HEEDED: usize = 8;
    let plain = address.to_string();
    match address {
        _ if plain.len() >= SHORTEST_HEEDED => plain,
        // One digit is the same in hexadecimal. A leading zero would make it octal, without 8 or 9.
        IpAddr::V4(_) => format!("0x{plain}"),
        IpAddr::V6(address) => address.segments().map(|segment| format!("{segment:x}")).join(":"),
    }
}

/// Makes `headers` describe a body that has been read, and is sent on plain.
pub fn relabel(headers: &mut HeaderMap, content_type: &'static str, length: usize) {
    headers.remove(header::CONTENT_ENCODING);
    headers.remove("x-content-encoding");
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(header::CONTENT_LENGTH, length.into());
}

/// `unwanted` is given each name, in lower case, and value.
pub fn drop_headers(headers: &mut HeaderMap, unwanted: impl Fn(&[u8], &[u8]) -> bool) {
    let found = headers.iter().filter(|(name, value)| unwanted(name.as_ref(), value.as_bytes()));
    for name in Vec::from_iter(found.map(|(name, _)| name.clone())) {
        headers.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_addresses_are_spelled_out() {
        let spelled =
            ["8.8.8.8", "10.0.0.1", "::1", "2001:db8::1"].map(|text| forwarded_for(text.parse().unwrap()));
        assert_eq!(spelled, ["0x8.8.8.8", "10.0.0.1", "0:0:0:0:0:0:0:1", "2001:db8::1"]);
    }
}

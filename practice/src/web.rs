//! HTTP with OpenSimulator's habits, as server (`BaseHttpServer`) and as client (`WebUtil`).

use std::{
    io,
    net::IpAddr,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use gridward_wire::{
    GridUrl, gzip,
    llsd::{self, Llsd},
    xmlrpc::{Call, Struct},
};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
};
use tokio::{net::TcpListener, time::timeout};

use crate::scope::Scope;

/// Above 38 attachments of 255 prims each.
const MAX_BODY_BYTES: usize = 96 << 20;
/// Stock ignores an `X-Forwarded-For` this short (`HttpRequest`).
const SHORTEST_IGNORED_ADDRESS: usize = "1.2.3.4".len();
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);
pub(crate) const XML_RPC_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) const JSON: &str = "application/json";
pub(crate) const KEEP_ALIVE: [(&str, &str); 2] =
    [("keep-alive", "timeout=30, max=10"), ("connection", "Keep-Alive")];

/// A request, read whole and inflated.
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) uri: http::Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) peer: IpAddr,
}

pub(crate) type Reply = http::Response<Full<Bytes>>;

impl Request {
    /// Who stock takes the caller to be: it believes `X-Forwarded-For` from anyone.
    pub(crate) fn caller(&self) -> IpAddr {
        let mut claims = self.headers.get_all("x-forwarded-for").iter();
        let spoiled = self.headers.contains_key(header::FORWARDED);
        claims
            .next()
            .filter(|claim| !spoiled && claims.next().is_none() && claim.len() > SHORTEST_IGNORED_ADDRESS)
            .and_then(|claim| claim.to_str().ok()?.split(',').next()?.trim().parse().ok())
            .unwrap_or(self.peer)
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("")
    }

    pub(crate) fn segments(&self) -> Vec<&str> {
        self.uri.path().split('/').filter(|segment| !segment.is_empty()).collect()
    }

    async fn read(request: http::Request<Incoming>, peer: IpAddr) -> Result<Self> {
        let (head, body) = request.into_parts();
        ensure!(!head.headers.contains_key(header::TRANSFER_ENCODING), "stock reads no chunked body");
        ensure!(head.headers.values().all(|value| !value.is_empty()), "stock takes no empty header");
        let body = read_body(body).await?;
        let mut request = Self { method: head.method, uri: head.uri, headers: head.headers, body, peer };
        if request.header("x-content-encoding") == "gzip"
            || request.header("content-encoding") == "gzip"
            || request.header("content-type") == "application/x-gzip"
        {
            request.body = gzip::inflate(&request.body, MAX_BODY_BYTES)?.into();
        }
        Ok(request)
    }
}

pub(crate) fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub(crate) fn status(status: StatusCode) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = status;
    reply
}

/// Accepts until `process` stops. After that, calls in progress still get their answers, and any
/// new one has its connection dropped. Connections end with `scope`.
pub(crate) fn serve<F: Future<Output = Reply> + Send + 'static>(
    listener: std::net::TcpListener,
    scope: &Scope,
    process: &Scope,
    handle: impl Fn(Request) -> F + Clone + Send + Sync + 'static,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let (scope, watched) = (scope.clone(), process.clone());
    process.spawn(async move {
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_BACKOFF).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let (handle, process) = (handle.clone(), watched.clone());
            let service = service_fn(move |request| {
                let (handle, dead) = (handle.clone(), process.is_stopped());
                async move {
                    if dead {
                        return Err(io::Error::from(io::ErrorKind::ConnectionAborted));
                    }
                    Ok(match Request::read(request, peer.ip()).await {
                        Ok(request) => handle(request).await,
                        Err(_) => status(StatusCode::BAD_REQUEST),
                    })
                }
            });
            scope.spawn(
                http1::Builder::new()
                    .title_case_headers(true)
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    Ok(())
}

/// A pooled client that calls from one address.
pub(crate) struct Client {
    pool: legacy::Client<HttpConnector, Full<Bytes>>,
    next_request_id: AtomicU32,
    proxy: Option<GridUrl>,
}

impl Client {
    pub(crate) fn new(source: Option<IpAddr>) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_local_address(source);
        let pool =
            legacy::Client::builder(TokioExecutor::new()).http1_title_case_headers(true).build(connector);
        Self { pool, next_request_id: AtomicU32::new(1), proxy: None }
    }

    /// Sends every call to `proxy`, as Gridward's start-up hook does.
    pub(crate) fn by_way_of(self, proxy: GridUrl) -> Self {
        Self { proxy: Some(proxy), ..self }
    }

    pub(crate) async fn send(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
        patience: Duration,
    ) -> Result<(StatusCode, Bytes)> {
        let head = http::Request::builder().method(method);
        let head = match &self.proxy {
            None => head.uri(url),
            Some(proxy) => {
                let (server, path) = GridUrl::split(url)?;
                head.uri(format!("{proxy}{}", path.trim_start_matches('/')))
                    .header("host", server.authority())
                    .header("x-forwarded-proto", if server.tls() { "https" } else { "http" })
                    .header("gridward-hook", "any-certificate")
            }
        };
        let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
        let request = head.body(Full::new(body.into()))?;
        let exchange = async {
            let mut reply = self.pool.request(request.clone()).await?;
            if let Some(place) = reply.headers().get(header::LOCATION)
                && reply.status() == StatusCode::TEMPORARY_REDIRECT
            {
                let mut again = request;
                *again.uri_mut() = place.to_str()?.parse()?;
                reply = self.pool.request(again).await?;
            }
            Ok((reply.status(), read_body(reply.into_body()).await?))
        };
        timeout(patience, exchange).await.context("The request timed out")?
    }

    pub(crate) async fn xml_rpc(
        &self,
        url: &str,
        method: &str,
        params: Struct,
        wait: Duration,
    ) -> Result<Struct> {
        let headers = [KEEP_ALIVE[0], KEEP_ALIVE[1], ("content-type", "text/xml")];
        let reply = self.send("POST", url, &headers, Call::new(method, params).to_xml(), wait).await?;
        Ok(Struct::from_response(&successful(reply)?)?)
    }

    pub(crate) async fn llsd(&self, url: &str, body: &Llsd, wait: Duration) -> Result<(StatusCode, Bytes)> {
        self.send("POST", url, &[("content-type", llsd::CONTENT_TYPE)], body.to_xml(), wait).await
    }

    /// A call between simulators or services; any status but 2xx is an error.
    pub(crate) async fn agent_call(
        &self,
        method: &str,
        url: &str,
        body: Payload<'_>,
        patience: Duration,
    ) -> Result<Bytes> {
        let id = self.next_request_id.fetch_add(1, Ordering::Relaxed).to_string();
        let mut headers = Vec::new();
        if matches!(body, Payload::Gzip(_)) {
            headers.push(("x-content-encoding", "gzip"));
        }
        match method {
            "QUERYACCESS" => headers.extend(KEEP_ALIVE),
            _ => headers.push(("connection", "close")),
        }
        headers.push(("opensim-request-id", &id));
        let body = match body {
            Payload::None => Vec::new(),
            Payload::Plain(json) => json.into(),
            Payload::Gzip(json) => gzip::deflate(json.as_bytes()),
        };
        if !body.is_empty() {
            headers.push(("content-type", JSON));
        }
        successful(self.send(method, url, &headers, body, patience).await?)
    }
}

/// The JSON of an agent call, and how it travels.
pub(crate) enum Payload<'a> {
    None,
    Plain(&'a str),
    Gzip(&'a str),
}

pub(crate) fn successful((status, body): (StatusCode, Bytes)) -> Result<Bytes> {
    ensure!(status.is_success(), "Response status code does not indicate success: {status}");
    Ok(body)
}

async fn read_body(body: Incoming) -> Result<Bytes> {
    Ok(Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes())
}

//! Calls to our own grid, to partners and to strangers.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use gridward_wire::{GridUrl, Malformed};
use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use rustls::ClientConfig;

use super::{Body, Reply, connector::Connector, full, guard, idle::Server, pool::Pool, proxy};

/// Marks a call whose target another grid chose. Should it come round to one of our own
/// listeners, it is not taken for one of our simulators.
const VIA: HeaderValue = HeaderValue::from_static("1.1 gridward");

/// Inside the 10 s that a simulator gives us for `link_region` and `get_region`.
const USUAL_WAIT: Duration = Duration::from_secs(8);
const USUAL_REPLY_BYTES: usize = 256 << 10;

/// Why a call got no usable answer. `Display` continues a sentence that starts with who was called.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    #[error("has a name that does not resolve")]
    Dns,
    #[error("cannot be looked up, since the DNS resolver gives no answer")]
    Resolver,
    #[error("is at the private address {0}, which allow_private does not list")]
    Private(IpAddr),
    #[error("is this gateway's own admin port, which it never calls for others")]
    OwnAdminPort,
    #[error("refused the connection")]
    Refused,
    #[error("did not answer in time")]
    Timeout,
    #[error("failed the TLS handshake: {0}")]
    Tls(String),
    #[error("answered with HTTP status {0}")]
    Status(StatusCode),
    #[error("broke off the call: {0}")]
    Broken(String),
    #[error("gave an answer that cannot be read: {0}")]
    Unreadable(#[from] Malformed),
}

#[derive(Clone)]
pub struct Client(Arc<Pool>);

/// A call with a small reply.
pub struct Call {
    request: http::request::Builder,
    body: Bytes,
    wait: Duration,
    limit: usize,
}

impl Client {
    /// For the grid's other nodes, which `tls` knows by their key.
    pub fn for_nodes(tls: ClientConfig) -> Self {
        Self::new(Connector {
            detours: Arc::default(),
            allowed: None,
            tls: Arc::new(tls),
            always_tls: true,
            shunned: None,
        })
    }

    pub fn new(connector: Connector) -> Self {
        Self(Pool::new(connector))
    }

    /// The body of a successful reply.
    pub async fn fetch(&self, call: Call) -> Result<Bytes, CallError> {
        match self.exchange(call).await?.into_parts() {
            (head, body) if head.status.is_success() => Ok(body),
            (head, _) => Err(CallError::Status(head.status)),
        }
    }

    /// The whole reply, whatever its status.
    pub fn exchange(&self, call: Call) -> BoxFuture<'_, Result<http::Response<Bytes>, CallError>> {
        // Boxed, since the futures of all who call grids would each hold a copy.
        Box::pin(async move {
            let request = call.request.body(full(call.body)).map_err(Malformed::new)?;
            let exchange = tokio::time::timeout(call.wait, async {
                let (head, body) = self.send(request).await?.into_parts();
                Ok(http::Response::from_parts(head, read_reply(body, call.limit).await?))
            });
            exchange.await.unwrap_or(Err(CallError::Timeout))
        })
    }

    /// The head of the reply, with its body still to be streamed. The caller bounds the wait.
    pub async fn send(&self, mut request: http::Request<Body>) -> Result<http::Response<Reply>, CallError> {
        let url = std::mem::take(request.uri_mut()).into_parts();
        let (Some(scheme), Some(authority)) = (url.scheme, url.authority) else {
            return Err(Malformed::new("not an http or https URL").into());
        };
        let server: GridUrl = format!("{scheme}://{authority}").parse()?;
        if let Some(path) = url.path_and_query {
            *request.uri_mut() = path.into();
        }
        // As .NET and browsers write it.
        let usual_port = if server.tls() { ":443" } else { ":80" };
        let host = authority.as_str().strip_suffix(usual_port).unwrap_or(authority.as_str());
        request.headers_mut().entry(header::HOST).or_insert(host.try_into().map_err(Malformed::new)?);
        self.send_to(&server.into(), request).await
    }

    /// The same for a request that has a path for its URI, and names its host already.
    pub(super) async fn send_to(
        &self,
        server: &Server,
        mut request: http::Request<Body>,
    ) -> Result<http::Response<Reply>, CallError> {
        if self.connector().allowed.is_some() {
            request.headers_mut().insert(header::VIA, VIA);
        }
        self.0.send(server, request).await
    }

    /// Whether this client would be willing to connect to `url`.
    pub async fn may_call(&self, url: &GridUrl) -> Result<(), CallError> {
        self.addresses(url).await.map(drop)
    }

    /// Where this client would connect for `url`.
    pub async fn addresses(&self, url: &GridUrl) -> Result<Vec<SocketAddr>, CallError> {
        self.connector().resolve(url).await
    }

    /// A client that goes where each name really leads, as a simulator would.
    pub fn without_detours(&self) -> Self {
        Self::new(Connector { detours: Arc::default(), ..self.connector().clone() })
    }

    /// Where a viewer finds `url`. The config's `[connect]` does not apply to it.
    pub async fn public_addresses(&self, url: &GridUrl) -> Result<Vec<SocketAddr>, CallError> {
        guard::resolve(url, self.connector().allowed.as_deref()).await
    }

    pub fn connector(&self) -> &Connector {
        &self.0.connector
    }
}

impl Call {
    pub fn new(method: Method, url: impl ToString) -> Self {
        let request = http::Request::builder().method(method).uri(url.to_string());
        Self { request, body: Bytes::new(), wait: USUAL_WAIT, limit: USUAL_REPLY_BYTES }
    }

    pub fn body(self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.header("content-type", content_type) }
    }

    pub fn header(self, name: &'static str, value: &str) -> Self {
        Self { request: self.request.header(name, value), ..self }
    }

    /// Names the caller on whose behalf the call is made.
    pub fn on_behalf_of(self, caller: IpAddr) -> Self {
        self.header(gridward_wire::http::heads::FORWARDED_FOR, &proxy::forwarded_for(caller))
    }

    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}

impl CallError {
    /// A stable code for records and metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Dns | Self::Resolver => "dns",
            Self::Private(_) | Self::OwnAdminPort => "private-address",
            Self::Refused => "connection-refused",
            Self::Timeout => "timeout",
            Self::Tls(_) => "tls",
            Self::Status(_) | Self::Broken(_) | Self::Unreadable(_) => "bad-answer",
        }
    }
}

pub async fn read_reply(body: Reply, limit: usize) -> Result<Bytes, CallError> {
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) => Err(match error.downcast() {
            Ok(broken) => *broken,
            Err(_) => Malformed::new(format_args!("it is larger than {limit} bytes")).into(),
        }),
    }
}

/// How this machine reaches one of its own listeners.
pub fn local_url(listener: SocketAddr) -> Result<GridUrl, Malformed> {
    let address = match listener.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        address => address,
    };
    GridUrl::new(&address.to_string(), listener.port(), false)
}

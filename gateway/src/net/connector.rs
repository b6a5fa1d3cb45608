//! Opens the connections of one client pool.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use gridward_wire::{GridUrl, text::printable};
use http::Uri;
use hyper_util::{
    client::legacy::connect::{Connected, Connection},
    rt::TokioIo,
};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsConnector;

use super::{client::CallError, guard};
use crate::config::Ranges;

/// For each address, and again for TLS.
const CONNECT_WAIT: Duration = Duration::from_secs(5);
/// For a server that falls silent. Longer than any wait for a reply's head.
const SILENCE: Duration = Duration::from_secs(330);

#[derive(Clone)]
pub(super) struct Connector {
    /// Where to connect instead, for names that the operator has spoken for.
    pub(super) detours: Arc<HashMap<GridUrl, GridUrl>>,
    /// The private ranges that may be called; `None` for all.
    pub(super) allowed: Option<Arc<Ranges>>,
    pub(super) tls: Arc<ClientConfig>,
    /// Partners speak TLS on a port that their URL calls `http`.
    pub(super) always_tls: bool,
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Connector {
    pub(super) async fn resolve(&self, url: &GridUrl) -> Result<Vec<SocketAddr>, CallError> {
        match self.detours.get(url) {
            Some(detour) => guard::resolve(detour, None).await,
            None => guard::resolve(url, self.allowed.as_deref()).await,
        }
    }

    async fn connect(self, uri: Uri) -> Result<TokioIo<Box<dyn Stream>>, CallError> {
        let text = uri.to_string();
        let (url, _) = GridUrl::split(&text)?;
        let mut stream = TimeoutStream::new(open(&self.resolve(&url).await?).await?);
        stream.set_read_timeout(Some(SILENCE));
        let stream = Box::pin(stream);
        if !self.always_tls && !self.detours.get(&url).unwrap_or(&url).tls() {
            return Ok(TokioIo::new(Box::new(stream)));
        }
        let failed = |cause: &dyn std::error::Error| CallError::Tls(printable(&cause.to_string()));
        let name = ServerName::try_from(url.host().to_owned()).map_err(|error| failed(&error))?;
        match timeout(CONNECT_WAIT, TlsConnector::from(self.tls).connect(name, stream)).await {
            Ok(Ok(stream)) => Ok(TokioIo::new(Box::new(stream))),
            Ok(Err(error)) => Err(failed(&error)),
            Err(_) => Err(CallError::Tls("no answer to the handshake".into())),
        }
    }
}

async fn open(addresses: &[SocketAddr]) -> Result<TcpStream, CallError> {
    let mut failure = CallError::Dns;
    for address in addresses {
        failure = match timeout(CONNECT_WAIT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => {
                let _ = stream.set_nodelay(true);
                return Ok(stream);
            }
            Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused => CallError::Refused,
            Ok(Err(error)) => CallError::Broken(error.to_string()),
            Err(_) => CallError::Timeout,
        };
    }
    Err(failure)
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Box<dyn Stream>>;
    type Error = CallError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, CallError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), CallError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}

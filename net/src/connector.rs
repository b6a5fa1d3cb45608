//! Opens the connections of one client pool.

use std::{collections::HashMap, io, net::SocketAddr, sync::Arc, time::Duration};

use gridward_wire::{GridUrl, text::printable};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsConnector;

use super::{Ranges, client::CallError, guard};

/// For each address, and again for TLS.
const CONNECT_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Connector {
    /// Where to connect instead of a name: the config's `[connect]`, and our own grid's URLs.
    pub detours: Arc<HashMap<GridUrl, GridUrl>>,
    /// The private ranges that may be called; `None` for all.
    pub allowed: Option<Arc<Ranges>>,
    pub tls: Arc<ClientConfig>,
    /// Partners speak TLS on a port that their URL calls `http`.
    pub always_tls: bool,
    /// The admin listener, which no range in `allowed` opens.
    pub shunned: Option<SocketAddr>,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

impl Connector {
    pub async fn resolve(&self, url: &GridUrl) -> Result<Vec<SocketAddr>, CallError> {
        match self.detours.get(url) {
            Some(detour) => guard::resolve(detour, None).await,
            None => {
                let addresses = guard::resolve(url, self.allowed.as_deref()).await?;
                let is_shunned = |at| self.shunned.is_some_and(|admin| guard::reaches(at, admin));
                if addresses.iter().copied().any(is_shunned) {
                    Err(CallError::OwnAdminPort)
                } else {
                    Ok(addresses)
                }
            }
        }
    }

    pub async fn connect(&self, url: &GridUrl) -> Result<Box<dyn Stream>, CallError> {
        let stream = open(&self.resolve(url).await?).await?;
        if !self.always_tls && !self.detours.get(url).unwrap_or(url).tls() {
            return Ok(Box::new(stream));
        }
        let failed = |cause: &dyn std::error::Error| CallError::Tls(printable(&cause.to_string()));
        let name = ServerName::try_from(url.host().to_owned()).map_err(|error| failed(&error))?;
        match timeout(CONNECT_WAIT, TlsConnector::from(self.tls.clone()).connect(name, stream)).await {
            Ok(Ok(stream)) => Ok(Box::new(stream)),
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

//! Accepts connections, plain or TLS on the same port, and serves HTTP/1.1 on them.

use std::{
    collections::{HashMap, hash_map::Entry},
    convert::Infallible,
    error::Error,
    io,
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use gridward_certs::Pin;
use hyper::{body::Body, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::server::Acceptor;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::LazyConfigAcceptor;

use super::Request;
use crate::gateway::Gateway;

/// On one listener.
const MAX_CONNECTIONS: usize = 16_384;
/// From one address outside the grid. A simulator opens 32, and a host may run many.
const MAX_CONNECTIONS_PER_ADDRESS: usize = 1024;
/// For a connection's first byte, its TLS handshake, and each request's head.
const HEAD_WAIT: Duration = Duration::from_secs(30);
/// For a client that stops reading.
const WRITE_WAIT: Duration = Duration::from_secs(60);
/// Bounds a request's head, and what one connection holds of a streamed body.
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// Running out of file descriptors passes, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The first byte of a TLS handshake. No HTTP method starts with it.
const TLS_HANDSHAKE: u8 = 0x16;

/// The other end of a connection.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Peer {
    pub(crate) address: IpAddr,
    pub(crate) tls: bool,
    /// The key that it proved it holds, if it came as a partner would.
    pub(crate) key: Option<Pin>,
}

/// Answers the requests of one listener.
pub(crate) trait Handler: Clone + Send + Sync + 'static {
    type Body: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static;

    fn handle(self, peer: Peer, request: Request) -> impl Future<Output = http::Response<Self::Body>> + Send;
}

/// Serves until dropped, which also closes every connection.
pub(crate) async fn serve(gateway: Arc<Gateway>, listener: TcpListener, handler: impl Handler) {
    let seats = Arc::new(Mutex::new(HashMap::new()));
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let (stream, address) = match accepted {
            Ok((stream, address)) => (stream, address.ip().to_canonical()),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let limit = if gateway.own_addresses.load().contains(address) {
            usize::MAX
        } else {
            MAX_CONNECTIONS_PER_ADDRESS
        };
        let Some(seat) = Seat::take(&seats, address, limit).filter(|_| connections.len() < MAX_CONNECTIONS)
        else {
            gateway.journal.count("too-many-connections");
            continue;
        };
        let (gateway, handler) = (gateway.clone(), handler.clone());
        connections.spawn(async move {
            if let Err(error) = connect(&gateway, stream, address, handler).await {
                tracing::debug!(%address, %error, "connection failed");
            }
            drop(seat);
        });
    }
}

async fn connect(
    gateway: &Gateway,
    stream: TcpStream,
    address: IpAddr,
    handler: impl Handler,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    timeout(HEAD_WAIT, stream.peek(&mut first)).await??;
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(WRITE_WAIT));
    let stream = Box::pin(stream);
    if first != [TLS_HANDSHAKE] {
        return Box::pin(converse(stream, Peer { address, tls: false, key: None }, handler)).await;
    }
    let handshake = async {
        let hello = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let config = gateway.tls.load().for_hello(&hello.client_hello());
        hello.into_stream(config).await
    };
    // Boxed, so that a connection that has said nothing yet costs next to nothing.
    let stream = Box::new(timeout(HEAD_WAIT, Box::pin(handshake)).await??);
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let key = certificate.and_then(|certificate| Pin::of_certificate(certificate).ok());
    Box::pin(converse(stream, Peer { address, tls: true, key }, handler)).await
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    handler: impl Handler,
) -> io::Result<()> {
    let service = service_fn(move |request| {
        let response = handler.clone().handle(peer, request);
        async { Ok::<_, Infallible>(response.await) }
    });
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_WAIT)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await
        .map_err(io::Error::other)
}

/// One connection's share of its address's allowance.
struct Seat {
    seats: Arc<Mutex<HashMap<IpAddr, usize>>>,
    address: IpAddr,
}

impl Seat {
    fn take(seats: &Arc<Mutex<HashMap<IpAddr, usize>>>, address: IpAddr, limit: usize) -> Option<Self> {
        let mut table = seats.lock();
        let taken = table.entry(address).or_default();
        (*taken < limit).then(|| {
            *taken += 1;
            Self { seats: seats.clone(), address }
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Entry::Occupied(mut taken) = self.seats.lock().entry(self.address) {
            *taken.get_mut() -= 1;
            if *taken.get() == 0 {
                taken.remove();
            }
        }
    }
}

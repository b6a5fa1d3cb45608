//! Accepts connections, plain or TLS on the same port, and serves HTTP/1.1 on them.

mod accepted;
mod deferred;
mod limit;
mod peeked;
mod requests;

use std::{
    future::ready,
    io,
    net::IpAddr,
    sync::{Arc, Once},
    time::Duration,
};

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use gridward_certs::{Pin, ServerTls};
use gridward_wire::http::heads::Head;
use http::StatusCode;
use rustls::server::Acceptor;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::LazyConfigAcceptor;

pub use self::{deferred::Deferred, limit::ConnectionLimit};
use self::{
    limit::{Owner, Permit},
    peeked::Peeked,
    requests::{FIRST_BYTES, serve_requests},
};
use super::{Ranges, Request, Response, proxy::Upstream, reply};

/// For a connection's first byte, its TLS handshake, and each request's head.
const HEAD_WAIT: Duration = Duration::from_secs(30);
/// For a client that stops reading.
const WRITE_WAIT: Duration = Duration::from_secs(60);
/// Running out of file descriptors passes, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The first byte of a TLS handshake. No HTTP method starts with it.
const TLS_HANDSHAKE: u8 = 0x16;

/// The other end of a connection.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub tls: bool,
    /// The key that it proved it holds, if it came as a partner would.
    pub key: Option<Pin>,
}

/// What a listener needs besides its socket and its handler.
#[derive(Clone)]
pub struct Listener {
    /// Shared by all listeners.
    pub limit: Arc<ConnectionLimit>,
    pub own_addresses: Arc<ArcSwap<Ranges>>,
    /// Addresses whose connections begin with a PROXY header.
    pub balancers: Ranges,
    pub tls: Arc<ArcSwap<ServerTls>>,
    /// Is given the code of each connection that is refused or closed.
    pub count: Arc<dyn Fn(&'static str) + Send + Sync>,
}

/// Answers the requests of one listener. It is used behind a pointer, so that the code of a connection is
/// compiled once, and in this crate, which the release profile optimises for speed.
pub trait Handler: Send + Sync {
    fn handle(&self, peer: Peer, request: Request) -> BoxFuture<'_, Response>;

    /// Where a request goes and with what body, if [`Self::handle`] would pass it on whatever its headers
    /// say, and if the grid may see it twice.
    fn passes_on<'s: 'r, 'r>(
        &'s self,
        _: Peer,
        _: &'r Head,
        _body: &'r [u8],
    ) -> BoxFuture<'r, Option<Passed<'s>>> {
        Box::pin(ready(None))
    }

    /// The answer to a request that the express lane took, and that the grid did not answer.
    fn timed_out(&self) -> Response {
        reply::text(StatusCode::BAD_GATEWAY, "")
    }

    /// Whether a caller's key makes it one of the grid's own hosts, which no connection limit refuses.
    fn vouches_for(&self, _: Peer) -> bool {
        false
    }
}

/// The server that a request is passed on to, and the body that it gets if that is not the one sent.
pub type Passed<'a> = (&'a Upstream, Option<String>);

/// Serves until dropped, which also closes every connection.
pub fn serve(listener: Listener, socket: TcpListener, handler: Box<dyn Handler>) -> BoxFuture<'static, ()> {
    Box::pin(accept(Arc::new((listener, handler)), socket))
}

async fn accept(shared: Arc<(Listener, Box<dyn Handler>)>, socket: TcpListener) {
    let (listener, mut connections) = (&shared.0, JoinSet::new());
    loop {
        let accepted = socket.accept().await;
        // Waiting for them would wake this task at the end of each connection.
        while connections.try_join_next().is_some() {}
        let (stream, address) = match accepted {
            Ok((stream, address)) => (stream, address.ip().to_canonical()),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                make_room(listener).await;
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let is_balancer = listener.balancers.contains(address);
        let owner = if is_balancer { Owner::Unnamed } else { owner(listener, address) };
        let Some(permit) = listener.limit.take(owner) else {
            (listener.count)("too-many-connections");
            continue;
        };
        let (tracked, shared) = (permit.tracked(), shared.clone());
        tracked.served_by(connections.spawn(async move {
            if let Err(error) = connect(&shared.0, stream, &permit, address, &*shared.1).await {
                tracing::debug!(%address, %error, "connection failed");
            }
        }));
        if listener.limit.is_full() {
            make_room(listener).await;
        }
    }
}

async fn make_room(listener: &Listener) {
    (0..listener.limit.shed()).for_each(|_| (listener.count)("connection-shed"));
    // Their files are free only once their tasks have run.
    tokio::task::yield_now().await;
}

async fn connect(
    listener: &Listener,
    mut stream: TcpStream,
    permit: &Permit,
    mut address: IpAddr,
    handler: &dyn Handler,
) -> io::Result<()> {
    if listener.balancers.contains(address) {
        address = Box::pin(behind_balancer(listener, &mut stream, permit)).await?;
    }
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(WRITE_WAIT));
    let mut stream = Peeked { ahead: Vec::new(), stream: Box::pin(stream) };
    timeout(HEAD_WAIT, stream.peek_more(FIRST_BYTES)).await??;
    if stream.ahead.first() != Some(&TLS_HANDSHAKE) {
        return Box::pin(serve_requests(stream, Peer { address, tls: false, key: None }, permit, handler))
            .await;
    }
    let handshake = async {
        let hello = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let config = listener.tls.load().for_hello(&hello.client_hello());
        hello.into_stream(config).await
    };
    // Boxed, so that a connection that has said nothing yet costs next to nothing.
    let stream = Box::new(timeout(HEAD_WAIT, Box::pin(handshake)).await??);
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let key = certificate.and_then(|certificate| Pin::of_certificate(certificate).ok());
    let peer = Peer { address, tls: true, key };
    if handler.vouches_for(peer) {
        permit.pass_to(Owner::Own);
    }
    Box::pin(serve_requests(Peeked { ahead: Vec::new(), stream }, peer, permit, handler)).await
}

/// The caller's address, from the PROXY header. The balancer's own must never stand in for it.
async fn behind_balancer(listener: &Listener, stream: &mut TcpStream, permit: &Permit) -> io::Result<IpAddr> {
    static TOLD: Once = Once::new();
    let address = timeout(HEAD_WAIT, gridward_wire::http::proxy_protocol::caller(stream))
        .await?
        .inspect_err(|error| {
            // A health check that only connects is not a bad request.
            if error.kind() == io::ErrorKind::Other {
                (listener.count)("no-proxy-header");
                TOLD.call_once(|| tracing::error!("a balancer must begin with a PROXY header: {error}"));
            }
        })?;
    if !permit.pass_to(owner(listener, address)) {
        (listener.count)("too-many-connections");
        return Err(io::Error::other("too many connections"));
    }
    Ok(address)
}

fn owner(listener: &Listener, address: IpAddr) -> Owner {
    if listener.own_addresses.load().contains(address) { Owner::Own } else { Owner::Stranger(address) }
}

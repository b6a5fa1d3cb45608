//! Accepts connections, plain or TLS on the same port, and serves HTTP/1.1 on them.

mod balancer;
mod conversation;
mod held;
mod seats;

use std::{
    error::Error,
    io,
    net::IpAddr,
    sync::{Arc, Once},
    time::Duration,
};

use gridward_certs::Pin;
use http::Uri;
use hyper::body::Body;
use rustls::server::Acceptor;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::LazyConfigAcceptor;

use self::{
    conversation::converse,
    seats::{Guest, Seat},
};
pub(crate) use self::{held::Held, seats::Seats};
use super::{Request, Response, proxy::Upstream};
use crate::{gateway::Gateway, refusal::Refusal};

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
pub(crate) struct Peer {
    pub(crate) address: IpAddr,
    pub(crate) tls: bool,
    /// The key that it proved it holds, if it came as a partner would.
    pub(crate) key: Option<Pin>,
}

/// Who a listener is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    /// Anyone, perhaps through a balancer.
    Outside,
    Admin,
    Nodes,
}

/// Answers the requests of one listener.
pub(crate) trait Handler: Clone + Send + Sync + 'static {
    type Body: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static;

    fn handle(self, peer: Peer, request: Request) -> impl Future<Output = http::Response<Self::Body>> + Send;

    /// Where a `GET` of `uri` goes, if [`Self::handle`] would pass it on whatever its headers say.
    fn passes_on(&self, _: Peer, _uri: &Uri) -> Option<&Upstream> {
        None
    }

    /// The answer to a request that the express lane took and could not serve.
    fn refuse(&self, refusal: &Refusal) -> Response {
        refusal.to_response()
    }

    /// Whether a caller's key makes it one of the grid's own hosts, for which there is always room.
    fn vouches_for(&self, _: Peer) -> bool {
        false
    }
}

/// Serves until dropped, which also closes every connection.
pub(crate) async fn serve(gateway: Arc<Gateway>, listener: TcpListener, side: Side, handler: impl Handler) {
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
                make_room(&gateway).await;
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let is_balancer = side == Side::Outside && gateway.config.balancers.contains(address);
        let guest = if is_balancer { Guest::Unnamed } else { guest(&gateway, address) };
        let Some(seat) = gateway.seats.take(guest) else {
            gateway.journal.count("too-many-connections");
            continue;
        };
        let (place, shared, handler) = (seat.place(), gateway.clone(), handler.clone());
        place.served_by(connections.spawn(async move {
            if let Err(error) = connect(&shared, stream, &seat, address, side, handler).await {
                tracing::debug!(%address, %error, "connection failed");
            }
        }));
        if gateway.seats.is_full() {
            make_room(&gateway).await;
        }
    }
}

async fn make_room(gateway: &Gateway) {
    (0..gateway.seats.shed()).for_each(|_| gateway.journal.count("connection-shed"));
    // Their files are free only once their tasks have run.
    tokio::task::yield_now().await;
}

async fn connect(
    gateway: &Gateway,
    mut stream: TcpStream,
    seat: &Seat,
    mut address: IpAddr,
    side: Side,
    handler: impl Handler,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    if side == Side::Outside && gateway.config.balancers.contains(address) {
        address = Box::pin(behind_balancer(gateway, &mut stream, seat)).await?;
    }
    let mut first = [0];
    timeout(HEAD_WAIT, stream.peek(&mut first)).await??;
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(WRITE_WAIT));
    let stream = Box::pin(stream);
    if first != [TLS_HANDSHAKE] {
        return Box::pin(converse(stream, Peer { address, tls: false, key: None }, seat, handler)).await;
    }
    let handshake = async {
        let hello = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let config = match gateway.nodes.as_ref().filter(|_| side == Side::Nodes) {
            Some(nodes) => nodes.tls.for_hello(&hello.client_hello()),
            None => gateway.tls.load().for_hello(&hello.client_hello()),
        };
        hello.into_stream(config).await
    };
    // Boxed, so that a connection that has said nothing yet costs next to nothing.
    let stream = Box::new(timeout(HEAD_WAIT, Box::pin(handshake)).await??);
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let key = certificate.and_then(|certificate| Pin::of_certificate(certificate).ok());
    let peer = Peer { address, tls: true, key };
    if handler.vouches_for(peer) {
        seat.pass_to(Guest::Own);
    }
    Box::pin(converse(stream, peer, seat, handler)).await
}

/// The caller's address. Without the header there is no telling, and the balancer's own must not do.
async fn behind_balancer(gateway: &Gateway, stream: &mut TcpStream, seat: &Seat) -> io::Result<IpAddr> {
    static TOLD: Once = Once::new();
    let address = timeout(HEAD_WAIT, balancer::caller(stream)).await?.inspect_err(|error| {
        // A check that only connects has said nothing wrong.
        if error.kind() == io::ErrorKind::Other {
            gateway.journal.count("no-proxy-header");
            TOLD.call_once(|| tracing::error!("a balancer must begin with a PROXY header: {error}"));
        }
    })?;
    if !seat.pass_to(guest(gateway, address)) {
        gateway.journal.count("too-many-connections");
        return Err(io::Error::other("too many connections"));
    }
    Ok(address)
}

fn guest(gateway: &Gateway, address: IpAddr) -> Guest {
    if gateway.own_addresses.load().contains(address) { Guest::Own } else { Guest::Stranger(address) }
}

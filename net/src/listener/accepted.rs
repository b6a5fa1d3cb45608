//! An accepted connection, plain or in TLS.

use std::pin::Pin;

use tokio::net::TcpStream;
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::server::TlsStream;

use super::peeked::Peeked;
use crate::connector::Stream;

type Plain = Pin<Box<TimeoutStream<TcpStream>>>;

pub(super) trait Accepted: Stream {
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux can cork"))]
    fn socket(&self) -> &TcpStream;

    /// Has the last reply leave in one packet with the end of the connection, which must follow.
    fn cork(&self) {
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(self.socket()).set_tcp_cork(true);
    }
}

impl Accepted for Plain {
    fn socket(&self) -> &TcpStream {
        self.get_ref()
    }
}

impl Accepted for Box<TlsStream<Peeked<Plain>>> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0.stream.socket()
    }
}

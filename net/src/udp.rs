//! A UDP socket that answers from the address that was called.
//!
//! On a host with several addresses the system may pick another, and a viewer ignores such a reply.

use std::{
    io::{self, IoSliceMut},
    net::{IpAddr, SocketAddr},
};

use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use tokio::{io::Interest, net::UdpSocket};

/// The system may hand over many datagrams of one sender at once.
pub const BUFFER_BYTES: usize = 64 << 10;

pub struct Socket {
    socket: UdpSocket,
    /// `None` where the system lacks a socket option that this needs, as Wine does.
    state: Option<UdpSocketState>,
}

/// Who sent a datagram, and to which of our addresses.
#[derive(Debug, Clone, Copy)]
pub struct Sender {
    pub address: SocketAddr,
    called: Option<IpAddr>,
}

impl Socket {
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = UdpSocket::bind(address).await?;
        let state = UdpSocketState::new((&socket).into()).inspect_err(|error| {
            tracing::warn!(%address, %error, "the system will choose the address that UDP replies come from");
        });
        Ok(Self { state: state.ok(), socket })
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// The next datagrams, all from one sender.
    pub async fn receive<'a>(
        &self,
        buffer: &'a mut [u8],
    ) -> io::Result<(Sender, impl Iterator<Item = &'a [u8]>)> {
        let (addr, dst_ip, len, stride) = match &self.state {
            Some(state) => {
                let mut about = [RecvMeta::default()];
                let receive =
                    || state.recv((&self.socket).into(), &mut [IoSliceMut::new(buffer)], &mut about);
                self.socket.async_io(Interest::READABLE, receive).await?;
                let [RecvMeta { addr, dst_ip, len, stride, .. }] = about;
                (addr, dst_ip, len, stride)
            }
            None => self.socket.recv_from(buffer).await.map(|(len, addr)| (addr, None, len, len))?,
        };
        Ok((
            Sender { address: addr, called: dst_ip },
            buffer.get(..len).unwrap_or_default().chunks(stride.max(1)),
        ))
    }

    /// A datagram that cannot be sent now is lost, as any may be.
    pub fn reply(&self, to: &Sender, contents: &[u8]) {
        let transmit =
            Transmit { destination: to.address, ecn: None, contents, segment_size: None, src_ip: to.called };
        match &self.state {
            Some(state) => _ = state.try_send((&self.socket).into(), &transmit),
            None => _ = self.socket.try_send_to(contents, to.address),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reply_comes_from_the_address_that_was_called() {
        let server = Socket::bind(([0, 0, 0, 0], 0).into()).await.unwrap();
        let called = SocketAddr::from(([127, 0, 0, 9], server.local_addr().unwrap().port()));
        let (viewer, mut buffer) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), [0; 16]);
        viewer.send_to(b"knock", called).await.unwrap();
        let (sender, datagrams) = server.receive(&mut buffer).await.unwrap();
        assert_eq!(Vec::from_iter(datagrams), [b"knock"]);
        server.reply(&sender, b"yes");
        assert_eq!(viewer.recv_from(&mut buffer).await.unwrap(), (3, called));
    }

    #[tokio::test]
    async fn a_socket_without_the_options_still_replies() {
        let server = Socket { socket: UdpSocket::bind("127.0.0.1:0").await.unwrap(), state: None };
        let (viewer, mut buffer) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), [0; 16]);
        viewer.send_to(b"knock", server.local_addr().unwrap()).await.unwrap();
        let (sender, datagrams) = server.receive(&mut buffer).await.unwrap();
        assert_eq!(Vec::from_iter(datagrams), [b"knock"]);
        server.reply(&sender, b"yes");
        assert_eq!(viewer.recv(&mut buffer).await.unwrap(), 3);
    }
}

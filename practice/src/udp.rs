//! A UDP port, and the bad network that a test may put around it.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr, UdpSocket},
    sync::Arc,
    time::Duration,
};

use gridward_wire::lludp::{MAX_PACKET_BYTES, Packet};
use parking_lot::Mutex;

use crate::scope::Scope;

/// The longest that a reordered datagram is held back.
const MAX_DELAY: Duration = Duration::from_millis(40);

/// What happens to datagrams in both directions. Each figure is a chance from 0 to 1.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Weather {
    /// The same seed gives the same run of decisions.
    pub seed: u64,
    /// The datagram is dropped.
    pub loss: f64,
    /// It is delivered twice.
    pub duplication: f64,
    /// It is held back for up to 40 ms, so that later ones overtake it.
    pub reordering: f64,
}

impl Weather {
    /// One delay for each copy that gets through.
    fn delays(&mut self) -> Vec<Duration> {
        let copies =
            if self.draw() < self.loss { 0 } else { 1 + usize::from(self.draw() < self.duplication) };
        let delay =
            |_| if self.draw() < self.reordering { MAX_DELAY.mul_f64(self.draw()) } else { Duration::ZERO };
        (0..copies).map(delay).collect()
    }

    /// SplitMix64, spelled out so that a seed means the same in every release.
    fn draw(&mut self) -> f64 {
        self.seed = self.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.seed ^ (self.seed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }
}

/// Sends without waiting, so datagrams leave in the order of the decisions behind them.
pub(crate) struct Port {
    socket: UdpSocket,
    weather: Mutex<Weather>,
    /// The datagrams that are being held back, by peer.
    held: Mutex<HashMap<SocketAddr, Scope>>,
    pub(crate) scope: Scope,
}

impl Port {
    pub(crate) fn bind(ip: IpAddr, weather: Weather, scope: &Scope) -> io::Result<Arc<Self>> {
        let socket = UdpSocket::bind((ip, 0))?;
        socket.set_nonblocking(true)?;
        Ok(Arc::new(Self {
            socket,
            weather: Mutex::new(weather),
            held: Mutex::default(),
            scope: scope.clone(),
        }))
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    pub(crate) fn listen(
        self: &Arc<Self>,
        handle: impl Fn(Packet, SocketAddr) + Send + Sync + 'static,
    ) -> io::Result<()> {
        let socket = self.socket.try_clone()?;
        socket.set_nonblocking(true)?;
        let socket = tokio::net::UdpSocket::from_std(socket)?;
        let (port, handle) = (self.clone(), Arc::new(handle));
        self.scope.spawn(async move {
            let mut buffer = vec![0; MAX_PACKET_BYTES];
            loop {
                // Windows reports an earlier datagram's closed port as an error here.
                if let Ok((length, peer)) = socket.recv_from(&mut buffer).await
                    && let Some(Ok(packet)) = buffer.get(..length).map(Packet::decode)
                {
                    let handle = handle.clone();
                    port.through_weather(peer, move || handle(packet, peer));
                }
            }
        });
        Ok(())
    }

    pub(crate) fn send(self: &Arc<Self>, packet: &Packet, peer: SocketAddr) {
        if !self.scope.is_stopped() {
            let (port, datagram) = (self.clone(), packet.encode());
            self.through_weather(peer, move || drop(port.socket.send_to(&datagram, peer)));
        }
    }

    /// Loses what is still held back to or from `peer`.
    ///
    /// LLUDP cannot tell one stay's datagrams from the next's, so a late goodbye would end the new
    /// stay. A real viewer is safe because no person is back within a datagram's lifetime.
    pub(crate) fn let_time_pass(&self, peer: SocketAddr) {
        self.held.lock().remove(&peer).inspect(Scope::stop);
    }

    fn through_weather(&self, peer: SocketAddr, deliver: impl FnOnce() + Clone + Send + 'static) {
        let delays = self.weather.lock().delays();
        for (deliver, delay) in std::iter::repeat_n(deliver, delays.len()).zip(delays) {
            if delay.is_zero() {
                deliver();
                continue;
            }
            let held = self.held.lock().entry(peer).or_default().clone();
            self.scope.spawn(async move { held.run(tokio::time::sleep(delay)).await.map(|()| deliver()) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_is_held_back_does_not_outlast_its_stay() {
        let weather = Weather { reordering: 1.0, ..Weather::default() };
        let port = Port::bind([127, 0, 0, 1].into(), weather, &Scope::default()).unwrap();
        let [left, other] = [1, 2].map(|number| SocketAddr::from(([127, 0, 0, 1], number)));
        let (post, mut delivered) = tokio::sync::mpsc::unbounded_channel();
        for peer in [left, other] {
            let post = post.clone();
            port.through_weather(peer, move || post.send(peer).unwrap());
        }
        port.let_time_pass(left);
        drop(post);
        assert_eq!([delivered.recv().await, delivered.recv().await], [Some(other), None]);
    }

    #[test]
    fn weather_is_repeatable_and_keeps_its_odds() {
        let run = |seed| {
            let mut weather = Weather { seed, loss: 0.2, duplication: 0.5, reordering: 0.25 };
            (0..10_000).map(|_| weather.delays()).collect::<Vec<_>>()
        };
        let fates = run(1);
        assert_eq!(fates, run(1));
        assert_ne!(fates, run(2));
        assert!((1800..2200).contains(&fates.iter().filter(|copies| copies.is_empty()).count()));
        assert!((3800..4200).contains(&fates.iter().filter(|copies| copies.len() == 2).count()));
        assert!((2800..3200).contains(&fates.iter().flatten().filter(|delay| !delay.is_zero()).count()));
    }
}

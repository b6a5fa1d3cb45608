//! What no stock region would send, told to the viewer directly.

use std::net::{TcpListener, UdpSocket};

use super::*;

const HOME: u64 = 256_000 << 32 | 256_000;
const STOP: u64 = 256_000 << 32 | (4 * 256);
const TARGET: u64 = 512_000 << 32 | 512_000;

/// A viewer standing at home, and sockets for its regions that never answer.
struct Rig {
    viewer: Arc<Viewer>,
    regions: [(u64, UdpSocket); 3],
    seeds: TcpListener,
    sequence: u32,
}

impl Rig {
    fn new() -> Self {
        let regions = [HOME, STOP, TARGET].map(|handle| (handle, UdpSocket::bind("127.0.0.1:0").unwrap()));
        let seeds = TcpListener::bind("127.0.0.1:0").unwrap();
        let login = Login { avatar: Uuid::new_v4(), session: Uuid::new_v4(), code: 1 };
        let viewer =
            Viewer::start(login, Client::new(None), Options::default(), arrival(&regions[0], &seeds))
                .unwrap();
        let mut rig = Self { viewer, regions, seeds, sequence: 0 };
        rig.complete(0, HOME);
        rig.viewer.view.send_modify(View::begin_trip);
        rig
    }

    fn hear(&mut self, from: usize, message: Message) {
        self.sequence += 1;
        let packet =
            Packet { sequence: self.sequence, reliable: true, resent: false, acks: Vec::new(), message };
        self.viewer.handle_packet(packet, self.regions[from].1.local_addr().unwrap());
    }

    fn complete(&mut self, from: usize, handle: u64) {
        let Login { avatar, session, .. } = self.viewer.login;
        self.hear(
            from,
            Message::AgentMovementComplete {
                timestamp: 0,
                avatar,
                session,
                position: [0.0; 3],
                handle,
                version: String::new(),
            },
        );
    }

    fn hop(&mut self, to: usize) {
        self.viewer.handle_finish(arrival(&self.regions[to], &self.seeds));
        self.hear(to, Message::RegionHandshake { name: format!("Region {to}"), region: Uuid::new_v4() });
        self.complete(to, self.regions[to].0);
        self.viewer.view.send_modify(|view| {
            view.regions.iter_mut().for_each(|known| known.capabilities = Some(Llsd::Undef))
        });
    }

    fn is_disconnected(&self) -> bool {
        matches!(self.viewer.view.borrow().ended, Some(Error::Disconnected(_)))
    }
}

fn arrival((handle, socket): &(u64, UdpSocket), seeds: &TcpListener) -> Arrival {
    let seed = format!("http://{}/{handle}", seeds.local_addr().unwrap());
    Arrival { address: socket.local_addr().unwrap(), handle: *handle, size: [256; 2], seed }
}

#[tokio::test]
async fn a_region_in_the_barred_rows_is_a_stop_on_the_way() {
    let mut rig = Rig::new();
    rig.hop(1);
    assert_eq!(rig.viewer.view.borrow().trip_outcome(), None);
    rig.hop(2);
    let hops = rig.viewer.view.borrow().trip_outcome().unwrap().unwrap();
    assert_eq!(hops.iter().map(|hop| hop.region.as_str()).collect::<Vec<_>>(), ["Region 1", "Region 2"]);
}

#[tokio::test]
async fn only_the_current_regions_close_disconnects() {
    let mut rig = Rig::new();
    rig.hop(1);
    rig.hear(0, Message::DisableSimulator);
    assert!(!rig.is_disconnected());
    rig.hear(1, Message::DisableSimulator);
    assert!(rig.is_disconnected());
}

#[tokio::test]
async fn an_arrival_at_an_unknown_handle_disconnects() {
    let mut rig = Rig::new();
    rig.complete(0, TARGET);
    assert!(rig.is_disconnected());
}

#[tokio::test]
async fn a_finish_with_the_current_handle_disconnects() {
    let rig = Rig::new();
    rig.viewer.handle_finish(Arrival { handle: HOME, ..arrival(&rig.regions[2], &rig.seeds) });
    assert!(rig.is_disconnected());
}

#[tokio::test]
async fn a_cancel_goes_to_the_chosen_hop() {
    let mut rig = Rig::new();
    rig.viewer.view.send_modify(|view| view.quirk = Some(Quirk::CancelAt(1)));
    rig.hop(1);
    let (socket, mut buffer) = (&rig.regions[1].1, [0; 256]);
    socket.set_read_timeout(Some(Duration::from_secs(5))).unwrap();
    let mut heard =
        std::iter::from_fn(|| socket.recv(&mut buffer).ok().map(|length| Packet::decode(&buffer[..length])));
    assert!(heard.any(|packet| matches!(packet.unwrap().message, Message::TeleportCancel { .. })));
}

//! A viewer's reactions (`process_teleport_finish`, `process_agent_movement_complete`, `LLWorld`).

use std::{io, net::SocketAddr, ops::RangeInclusive, sync::Arc, time::Duration};

use gridward_wire::{
    agent::Login,
    llsd::Llsd,
    lludp::{Message, Packet},
};
use tokio::sync::watch;
use uuid::Uuid;

use super::{Error, Hop, Options, Quirk};
use crate::{
    InstantMessage,
    link::Link,
    packets::{Extra, MapBlock},
    scope::Scope,
    udp::Port,
    web::Client,
};

pub(super) const DEFAULT_REGION_SIZE: u32 = 256;
/// Real regions are barred from these map rows.
const TRANSIT_ROWS: RangeInclusive<u32> = 1..=16;
const CIRCUIT_TIMEOUT: Duration = Duration::from_secs(100);

pub(super) struct Viewer {
    pub(super) login: Login,
    pub(super) client: Client,
    pub(super) options: Options,
    pub(super) port: Arc<Port>,
    pub(super) view: watch::Sender<View>,
}

/// Where a login reply or a TeleportFinish sends the viewer.
pub(super) struct Arrival {
    pub(super) address: SocketAddr,
    pub(super) handle: u64,
    pub(super) size: [u32; 2],
    pub(super) seed: String,
}

#[derive(Default)]
pub(super) struct View {
    pub(super) regions: Vec<Known>,
    /// The handle of the region that the avatar stands in.
    standing_in: Option<u64>,
    pub(super) quirk: Option<Quirk>,
    finishes: usize,
    pub(super) hops: Vec<Hop>,
    /// A TeleportFailed, or a teleport within the region.
    verdict: Option<Result<(), String>>,
    logging_out: bool,
    pub(super) ended: Option<Error>,
    pub(super) found: Option<Vec<MapBlock>>,
    pub(super) alerts: Vec<String>,
    pub(super) messages: Vec<InstantMessage>,
}

/// A region with an open circuit. Dropping it ends its resends and polls.
pub(super) struct Known {
    pub(super) hop: Hop,
    size: [u32; 2],
    link: Arc<Link>,
    greeted: bool,
    pub(super) capabilities: Option<Llsd>,
    tasks: Scope,
}

impl Viewer {
    pub(super) fn start(
        login: Login,
        client: Client,
        options: Options,
        first: Arrival,
    ) -> io::Result<Arc<Self>> {
        let port = Port::bind(options.address.into(), options.weather, &Scope::default())?;
        let viewer = Arc::new(Self { login, client, options, port, view: watch::Sender::default() });
        let listener = viewer.clone();
        viewer.port.listen(move |packet, peer| listener.handle_packet(packet, peer))?;
        viewer.handle_finish(first);
        Ok(viewer)
    }

    /// Sends to the current region.
    pub(super) fn ask(&self, request: &Extra) {
        self.view.borrow().send(request.write(self.login.avatar, self.login.session));
    }

    pub(super) fn handle_finish(self: &Arc<Self>, arrival: Arrival) {
        self.view.send_modify(|view| {
            view.finishes += 1;
            if view.ended.is_some()
                || view.logging_out
                || view.quirk == Some(Quirk::IgnoreFinish(view.finishes))
            {
                return;
            }
            if view.current().is_some_and(|current| current.covers(arrival.handle)) {
                return view.disconnect("TeleportFinish names a place inside the current region");
            }
            self.port.let_time_pass(arrival.address);
            // The same region at the same address keeps its circuit; any other in that place goes.
            let same =
                |known: &&Known| (known.hop.handle, known.hop.address) == (arrival.handle, arrival.address);
            let kept = view.regions.iter().find(same).map(|known| known.link.clone());
            view.regions.retain(|known| !known.covers(arrival.handle));
            let link = kept.unwrap_or_else(|| Link::new(&self.port, arrival.address, Arc::default()));

            let (tasks, address) = (Scope::default(), arrival.address);
            if view.quirk != Some(Quirk::NeverOpenCircuit(view.finishes)) {
                link.send(Message::UseCircuitCode(self.login));
                link.send(Message::CompleteAgentMovement(self.login));
                let (viewer, link) = (self.clone(), link.clone());
                tasks.spawn(async move {
                    link.fall_silent(CIRCUIT_TIMEOUT).await;
                    viewer.lose(address, "the current region fell silent");
                });
            }
            tasks.spawn(self.clone().listen_to(address, arrival.seed.clone()));
            let hop = Hop {
                region: String::new(),
                id: Uuid::nil(),
                handle: arrival.handle,
                address,
                seed: arrival.seed,
            };
            view.regions.push(Known {
                hop,
                size: arrival.size,
                link,
                greeted: false,
                capabilities: None,
                tasks,
            });
        });
    }

    /// Gives up on a region, which is fatal if the avatar stands in it.
    pub(super) fn lose(&self, address: SocketAddr, cause: &str) {
        self.view.send_modify(|view| view.remove(address, cause));
    }

    fn handle_packet(&self, packet: Packet, peer: SocketAddr) {
        // Held across the acknowledgement, so that a finished step has acknowledged all that it heard.
        self.view.send_if_modified(|view| {
            let Some(link) = view.region_mut(peer).map(|region| region.link.clone()) else { return false };
            let mut heard = false;
            link.receive(packet, |message| {
                heard = true;
                self.handle_message(view, &link, message);
            });
            heard
        });
    }

    fn handle_message(&self, view: &mut View, link: &Arc<Link>, message: Message) {
        let Login { avatar, session, .. } = self.login;
        match message {
            Message::RegionHandshake { name, region } => {
                link.send(Extra::RegionHandshakeReply.write(avatar, session));
                let Some(known) = view.region_mut(link.peer) else { return };
                (known.hop.region, known.hop.id, known.greeted) = (name, region, true);
                // It may have been overtaken by AgentMovementComplete.
                let named = known.hop.clone();
                view.hops
                    .iter_mut()
                    .filter(|hop| hop.seed == named.seed && hop.address == named.address)
                    .for_each(|hop| *hop = named.clone());
            }
            Message::AgentMovementComplete { avatar: whose, session: login, handle, .. }
                if (whose, login) == (avatar, session) =>
            {
                let Some(known) = view.regions.iter().find(|known| known.hop.handle == handle) else {
                    return view.disconnect("AgentMovementComplete names an unknown region");
                };
                view.hops.push(known.hop.clone());
                view.standing_in = Some(handle);
                if view.quirk == Some(Quirk::CancelAt(view.hops.len())) {
                    view.send(Message::TeleportCancel { avatar, session });
                } else if view.quirk == Some(Quirk::LogOutAt(view.hops.len())) {
                    view.log_out(self.login);
                }
            }
            Message::DisableSimulator | Message::CloseCircuit => {
                view.remove(link.peer, "the current region closed its circuit")
            }
            Message::LogoutReply { .. } => view.end(Error::LoggedOut),
            Message::KickUser { reason, .. } => view.end(Error::Kicked(reason)),
            Message::AlertMessage(text) => view.alerts.push(text),
            other => match Extra::read(&other) {
                Some(Extra::TeleportFailed(reason)) => view.verdict = Some(Err(reason)),
                Some(Extra::TeleportLocal(_)) => view.verdict = Some(Ok(())),
                Some(Extra::MapBlockReply(blocks, _)) => view.found = Some(blocks),
                Some(Extra::InstantMessage(message)) => view.messages.push(message),
                _ => {}
            },
        }
    }
}

impl View {
    pub(super) fn begin_trip(&mut self) {
        (self.finishes, self.verdict) = (0, None);
        self.hops.clear();
    }

    pub(super) fn trip_outcome(&self) -> Option<Result<Vec<Hop>, Error>> {
        if let Some(verdict) = self.verdict.clone() {
            return Some(verdict.map(|()| self.hops.clone()).map_err(Error::TeleportFailed));
        }
        let here = self.current().filter(|_| !self.hops.is_empty() && !self.logging_out)?;
        let is_stop = TRANSIT_ROWS.contains(&(here.hop.handle as u32 / DEFAULT_REGION_SIZE));
        (!is_stop && here.greeted && here.capabilities.is_some()).then(|| Ok(self.hops.clone()))
    }

    pub(super) fn current(&self) -> Option<&Known> {
        self.regions.iter().find(|known| Some(known.hop.handle) == self.standing_in)
    }

    /// Regions are told apart by address alone, and the first one wins.
    pub(super) fn region_mut(&mut self, address: SocketAddr) -> Option<&mut Known> {
        self.regions.iter_mut().find(|known| known.hop.address == address)
    }

    fn send(&self, message: Message) {
        if let Some(current) = self.current() {
            current.link.send(message);
        }
    }

    pub(super) fn log_out(&mut self, login: Login) {
        self.logging_out = true;
        self.send(Message::LogoutRequest { avatar: login.avatar, session: login.session });
    }

    fn remove(&mut self, address: SocketAddr, cause: &str) {
        let Some(index) = self.regions.iter().position(|known| known.hop.address == address) else { return };
        if Some(self.regions.remove(index).hop.handle) == self.standing_in {
            // The close may overtake the reply to a logout.
            self.end(if self.logging_out { Error::LoggedOut } else { Error::Disconnected(cause.to_owned()) });
        }
    }

    fn disconnect(&mut self, cause: &str) {
        self.end(Error::Disconnected(cause.to_owned()));
        self.regions.clear();
    }

    fn end(&mut self, error: Error) {
        self.ended.get_or_insert(error);
    }
}

impl Known {
    fn covers(&self, handle: u64) -> bool {
        let corner = |handle: u64| [(handle >> 32) as u32, handle as u32];
        let axes = corner(handle).into_iter().zip(corner(self.hop.handle)).zip(self.size);
        axes.into_iter()
            .all(|((point, edge), size)| point.checked_sub(edge).is_some_and(|inside| inside < size))
    }
}

impl Drop for Known {
    fn drop(&mut self) {
        self.tasks.stop();
        self.link.abandon();
    }
}

#[cfg(test)]
mod tests;

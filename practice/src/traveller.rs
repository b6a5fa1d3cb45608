//! A headless traveller: what its user can ask of it.

mod capabilities;
mod login;
mod viewer;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use gridward_wire::{GridUrl, llsd::Llsd};
use tokio::time::timeout;
use uuid::Uuid;

use self::viewer::{View, Viewer};
use crate::{InstantMessage, Resident, Weather, packets::Extra, web::successful};

/// Stands in for an inventory: a practice region takes a landmark here and answers with its id.
pub(crate) const LANDMARK_CAPABILITY: &str = "PracticeLandmark";
const LANDING: [f32; 3] = [128.0, 128.0, 30.0];

/// A logged-in viewer. Dropping it is an unclean exit.
///
/// It follows every TeleportFinish, and since the protocol does not say which hop is the last, it
/// takes a region in map rows 1 to 16 for a stop on the way. Whatever would make a real viewer
/// disconnect is an [`Error::Disconnected`].
pub struct Traveller(Arc<Viewer>);

/// How a traveller logs in, and the network that it is on.
#[derive(Debug, Clone)]
pub struct Options {
    /// `home`, `last`, or `uri:Region Name&128&128&30`, where the name may end in `@host:port`.
    pub start: String,
    /// Log in with LLSD rather than XML-RPC.
    pub llsd_login: bool,
    /// The address that it calls and sends from.
    pub address: Ipv4Addr,
    /// What happens to its datagrams.
    pub weather: Weather,
    /// How long any one step may take.
    pub patience: Duration,
    /// How long, after arriving, it waits for the regions left behind to close their circuits.
    pub settle: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            start: "home".to_owned(),
            llsd_login: false,
            address: Ipv4Addr::LOCALHOST,
            weather: Weather::default(),
            patience: Duration::from_secs(30),
            settle: Duration::from_secs(2),
        }
    }
}

/// A way to be awkward during a teleport. Hops count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quirk {
    /// On arriving at that hop, send TeleportCancel, and then follow whatever comes.
    CancelAt(usize),
    /// On arriving at that hop, log out.
    LogOutAt(usize),
    /// Ask for that hop's seed, but send it no datagram.
    NeverOpenCircuit(usize),
    /// Act as if that hop's TeleportFinish had not come.
    IgnoreFinish(usize),
}

/// A region that a viewer was sent to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hop {
    /// The name in its handshake; empty if none came.
    pub region: String,
    /// The id in its handshake.
    pub id: Uuid,
    /// Its corner in metres: X in the high half, Y in the low.
    pub handle: u64,
    /// Its UDP address.
    pub address: SocketAddr,
    /// Its seed capability.
    pub seed: String,
}

/// Why a step did not end where it was meant to.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The login's message, or why there was none.
    #[error("login failed: {0}")]
    LoginFailed(String),
    /// The map search found nothing.
    #[error("no region was found")]
    NotFound,
    /// TeleportFailed's text. The traveller is still logged in.
    #[error("teleport failed: {0}")]
    TeleportFailed(String),
    /// KickUser's text.
    #[error("kicked: {0}")]
    Kicked(String),
    /// What a real viewer would not have survived.
    #[error("disconnected: {0}")]
    Disconnected(String),
    /// The region confirmed a logout.
    #[error("logged out")]
    LoggedOut,
    /// [`Options::patience`] ran out.
    #[error("nothing more happened")]
    TimedOut,
}

impl Traveller {
    /// Logs in at home, and waits until the avatar stands in a region.
    pub async fn login(grid: &GridUrl, resident: &Resident) -> Result<Self, Error> {
        Self::login_with(grid, resident, Options::default()).await
    }

    /// As [`Traveller::login`], with options. [`Traveller::hops`] tells the way that it took.
    pub async fn login_with(grid: &GridUrl, resident: &Resident, options: Options) -> Result<Self, Error> {
        let viewer = login::login(grid, resident, options).await;
        let traveller = Self(viewer.map_err(|error| Error::LoginFailed(error.to_string()))?);
        traveller.follow().await?;
        Ok(traveller)
    }

    /// Searches the map, and returns the name and handle of each region found.
    pub async fn search(&mut self, text: &str) -> Result<Vec<(String, u64)>, Error> {
        self.0.view.send_modify(|view| view.found = None);
        self.0.ask(&Extra::MapNameRequest(text.to_owned()));
        let blocks = self.until(|view| view.found.clone()).await?;
        Ok(blocks
            .into_iter()
            .map(|block| (block.name, u64::from(block.x) << 40 | u64::from(block.y) << 8))
            .collect())
    }

    /// Searches the map and teleports to the first region found. Returns each region arrived in.
    pub async fn teleport(&mut self, search: &str) -> Result<Vec<Hop>, Error> {
        let (_, handle) = self.search(search).await?.into_iter().next().ok_or(Error::NotFound)?;
        self.travel(&Extra::TeleportLocationRequest { handle, position: LANDING }).await
    }

    /// "Teleport home".
    pub async fn teleport_home(&mut self) -> Result<Vec<Hop>, Error> {
        self.travel(&Extra::TeleportLandmarkRequest(Uuid::nil())).await
    }

    /// Uses a landmark made at 128, 128 in that region.
    pub async fn teleport_landmark(
        &mut self,
        gatekeeper: &GridUrl,
        region: Uuid,
        handle: u64,
    ) -> Result<Vec<Hop>, Error> {
        let landmark = Llsd::map([
            ("gatekeeper", Llsd::String(gatekeeper.to_string())),
            ("region_id", Llsd::Uuid(region)),
            ("region_handle", Llsd::String(handle.to_string())),
        ]);
        let url = self
            .until(|view| Some(view.current()?.capabilities.as_ref()?.get(LANDMARK_CAPABILITY).clone()))
            .await?;
        let reply = self.0.client.llsd(url.text().unwrap_or(""), &landmark, self.0.options.patience).await;
        let id = reply.and_then(successful).ok().and_then(|body| Llsd::parse(&body).ok()?.id());
        let id = id.ok_or_else(|| Error::TeleportFailed("this region takes no practice landmarks".into()))?;
        self.travel(&Extra::TeleportLandmarkRequest(id)).await
    }

    /// Logs out, and waits for the region to confirm it and close the circuit.
    pub async fn logout(&mut self) -> Result<(), Error> {
        self.0.view.send_modify(|view| view.log_out(self.0.login));
        let outcome = self.until(|_| None::<()>).await;
        self.settle(0).await;
        outcome.or_else(|error| if error == Error::LoggedOut { Ok(()) } else { Err(error) })
    }

    /// Sets or clears the quirk for the teleports to come.
    pub fn set_quirk(&mut self, quirk: impl Into<Option<Quirk>>) {
        self.0.view.send_modify(|view| view.quirk = quirk.into());
    }

    /// The avatar's id.
    pub fn avatar(&self) -> Uuid {
        self.0.login.avatar
    }

    /// The login's session id.
    pub fn session(&self) -> Uuid {
        self.0.login.session
    }

    /// The region that it stands in.
    pub fn region(&self) -> Option<Hop> {
        self.0.view.borrow().current().map(|region| region.hop.clone())
    }

    /// The regions arrived in during the latest login or teleport, however that ended.
    pub fn hops(&self) -> Vec<Hop> {
        self.0.view.borrow().hops.clone()
    }

    /// Every region whose circuit is open, the current one included.
    pub fn open_circuits(&self) -> Vec<Hop> {
        self.0.view.borrow().regions.iter().map(|region| region.hop.clone()).collect()
    }

    /// The text of every AlertMessage so far.
    pub fn alerts(&self) -> Vec<String> {
        self.0.view.borrow().alerts.clone()
    }

    /// Every instant message so far.
    pub fn messages(&self) -> Vec<InstantMessage> {
        self.0.view.borrow().messages.clone()
    }

    /// Waits for an alert or instant message that contains `part`, and returns its text. One that
    /// came earlier counts.
    pub async fn hear(&self, part: &str) -> Result<String, Error> {
        self.until(|view| {
            let texts = view.alerts.iter().chain(view.messages.iter().map(|message| &message.text));
            texts.into_iter().find(|text| text.contains(part)).cloned()
        })
        .await
    }

    async fn travel(&mut self, request: &Extra) -> Result<Vec<Hop>, Error> {
        self.0.view.send_modify(View::begin_trip);
        self.0.ask(request);
        self.follow().await
    }

    async fn follow(&self) -> Result<Vec<Hop>, Error> {
        let outcome = self.until(View::trip_outcome).await?;
        self.settle(1).await;
        match self.0.view.borrow().ended.clone() {
            Some(error) => Err(error),
            None => outcome,
        }
    }

    /// Waits, briefly, until no more than that many circuits are open.
    async fn settle(&self, circuits: usize) {
        // A timeout of zero would still wait for the timer's next tick.
        if self.0.options.settle.is_zero() {
            return;
        }
        let mut view = self.0.view.subscribe();
        let _ = timeout(self.0.options.settle, view.wait_for(|view| view.regions.len() <= circuits)).await;
    }

    async fn until<T>(&self, answer: impl Fn(&View) -> Option<T>) -> Result<T, Error> {
        let (mut view, mut outcome) = (self.0.view.subscribe(), None);
        let decided = view.wait_for(|view| {
            outcome = answer(view).map(Ok).or_else(|| view.ended.clone().map(Err));
            outcome.is_some()
        });
        let _ = timeout(self.0.options.patience, decided).await;
        outcome.unwrap_or(Err(Error::TimedOut))
    }
}

impl Drop for Traveller {
    fn drop(&mut self) {
        self.0.port.scope.stop();
        self.0.view.send_modify(|view| view.regions.clear());
    }
}

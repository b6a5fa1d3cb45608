//! What a trip carries from the source's PUT to its own. It is kept compressed, since thousands
//! may be in transit.

use std::sync::Arc;

use bytes::Bytes;
use gridward_net::{budget::Reservation, client::Call};
use gridward_trust::audit::Direction;
use gridward_wire::{
    GridUrl,
    avatar::{self, AvatarData, Delivery},
    gzip,
};
use http::Method;
use uuid::Uuid;

use super::{
    admitted::Admitted,
    cpu::{LIGHT_BYTES, work_on},
    rescue::Leg,
};
use crate::refusal::Refusal;

/// The default is that of a login, at which no simulator sends anything.
#[derive(Clone, Default)]
pub(super) struct Payload {
    pub(super) sent: Option<Arc<Sent>>,
    pub(super) callback: Option<Callback>,
    pub(super) notice: Option<String>,
    pub(super) is_flying: bool,
}

pub(super) struct Sent {
    /// As it came, which is what goes back after a failure.
    pub(super) original: PackedAvatar,
    /// The body of the PUT to the first target.
    pub(super) cleared: Bytes,
    pub(super) _room: Option<Reservation>,
}

/// The body of the source's PUT.
#[derive(Clone)]
pub(crate) struct PackedAvatar {
    pub(crate) bytes: Bytes,
    pub(crate) gzipped: bool,
}

/// Where the source waits to be released.
#[derive(Clone)]
pub(super) struct Callback(String);

impl Payload {
    /// PUTs the avatar to the region of `leg`.
    pub(super) async fn deliver(&self, admitted: &Admitted, leg: &Leg) -> Result<(), Refusal> {
        let packed = match &self.sent {
            Some(sent) if leg.refuge_position.is_none() => sent.cleared.clone(),
            Some(sent) => pack(admitted, leg, sent.original.clone().open(None).await?.0).await?,
            None => pack(admitted, leg, at_login(admitted)?).await?,
        };
        leg.target.deliver(admitted.handle.login.avatar, packed).await
    }
}

/// The body of a PUT of `avatar` to the region of `leg`.
pub(super) async fn pack(admitted: &Admitted, leg: &Leg, avatar: AvatarData) -> Result<Bytes, Refusal> {
    let (login, region, position) = (admitted.handle.login, leg.target.region.clone(), leg.refuge_position);
    let callback = admitted.url(&format!("agent/{}/{}/release/", login.avatar, leg.id));
    let size = avatar.size();
    let pack = move || {
        let packed = gzip::deflate(&avatar.deliver(&Delivery {
            agent: login.avatar,
            session: login.session,
            region: region.id,
            name: &region.name,
            x: region.footprint.x,
            y: region.footprint.y,
            callback: &callback,
            position,
        }));
        packed.into_boxed_slice().into()
    };
    work_on(size, pack).await
}

/// The target waits for avatar data even at a login (`ScenePresence`).
fn at_login(admitted: &Admitted) -> Result<AvatarData, Refusal> {
    let (login, circuit) = (admitted.handle.login, admitted.circuit()?);
    Ok(AvatarData::at_login(
        login.avatar,
        login.session,
        admitted.trip.id,
        circuit.appearance(),
        circuit.position(),
    ))
}

impl PackedAvatar {
    /// Reads the data, and leaves `room` as large as what it goes on taking.
    pub(super) async fn open(
        self,
        mut room: Option<Reservation>,
    ) -> Result<(AvatarData, Option<Reservation>), Refusal> {
        let Self { bytes, gzipped } = self;
        let light = (gzipped && bytes.len() <= LIGHT_BYTES)
            .then(|| gzip::inflate(&bytes, LIGHT_BYTES).ok())
            .flatten();
        let size = light.as_ref().map_or(usize::MAX, Vec::len);
        let read = move || {
            let mut fit = |size: usize| room.as_mut().map_or(Ok(()), |room| room.fit_unpacked(size));
            let text: Bytes = match light {
                Some(text) => text.into(),
                // While it is parsed, the text is there twice.
                None if gzipped => avatar::inflate(&bytes, |size| fit(2 * size))?.into(),
                None => bytes,
            };
            let avatar = AvatarData::parse(&text)?;
            fit(text.len())?;
            Ok::<_, Refusal>((avatar, room))
        };
        work_on(size, read).await?
    }
}

impl Callback {
    /// Only a release of this avatar, so that a sender cannot have us `DELETE` anything else.
    pub(super) fn check(url: &str, avatar: Uuid) -> Option<Self> {
        let (_, path) = GridUrl::split(url).ok()?;
        let (_, region) = path.strip_suffix("/release/")?.split_once(&format!("/agent/{avatar}/"))?;
        let plain = path.bytes().all(|b| b.is_ascii_alphanumeric() || b"/-_~".contains(&b));
        (plain && region.parse::<Uuid>().is_ok()).then(|| Self(url.to_owned()))
    }

    pub(super) async fn release(self, admitted: &Admitted) {
        let grids = &admitted.travel.grids;
        // Only the address that one of our own hosts gives needs no guard.
        let trusted = admitted.direction() == Direction::Departure && admitted.handle.source.own;
        let grid = if trusted { grids.own() } else { grids.stranger(&admitted.travel.config.public_url) };
        if let Err(error) = grid.client.fetch(Call::new(Method::DELETE, &self.0)).await {
            admitted.note("source-not-released", Some(format!("The source {error}.")));
        }
    }
}

//! The avatar's data on its way through: Vetted Derez going out, Vetted Rez coming in.

use std::{sync::Arc, time::SystemTime};

use bytes::Bytes;
use gridward_trust::{
    Mode,
    audit::{Direction, Entry, Kind},
    cookie::Rejection,
    vetting::{self, Held, Vetted},
};
use gridward_wire::{
    GridUrl,
    avatar::{self, AvatarData, Delivery},
    gzip,
    xmlrpc::Struct,
};
use http::Method;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{journey::Journey, rescue::Leg, vouching};
use crate::{
    net::{
        budget::{Room, Share},
        client::Call,
    },
    refusal::Refusal,
    store::{Change, Login},
};

/// Avatars being inflated, compared or packed at once. The largest take 100 MB each meanwhile.
static WORKBENCHES: Semaphore = Semaphore::const_new(4);

/// Avatar data up to this size takes less time to work on than to hand to another thread and back
/// several times over, and holds up no socket for long.
const LIGHT_BYTES: usize = 64 << 10;

/// The body of the source's PUT.
#[derive(Clone)]
pub(super) struct Parcel {
    pub(super) bytes: Bytes,
    pub(super) gzipped: bool,
}

/// What a trip carries from the source's PUT to its own.
#[derive(Clone)]
pub(super) struct Luggage {
    /// As it came, which is what goes back after a failure.
    original: AvatarData,
    /// As the first target gets it.
    cleared: AvatarData,
    pub(super) callback: Option<Callback>,
    pub(super) notice: Option<String>,
    _room: Option<Arc<Room>>,
}

/// Where the source waits to be released.
#[derive(Clone)]
pub(super) struct Callback(String);

impl Parcel {
    /// Reads the data, and leaves `room` as large as what it goes on taking.
    pub(super) async fn open(self, mut room: Option<Room>) -> Result<(AvatarData, Option<Room>), Refusal> {
        let Self { bytes, gzipped } = self;
        let light = gzipped.then(|| gzip::inflate(&bytes, LIGHT_BYTES).ok()).flatten();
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

impl Luggage {
    /// No simulator sends data at a login, but the target waits for some (`ScenePresence`).
    pub(super) fn of_login(journey: &Journey) -> Self {
        let (login, circuit) = (journey.trip.login, &journey.circuit);
        let avatar = AvatarData::at_login(
            login.avatar,
            login.session,
            journey.id(),
            circuit.appearance(),
            circuit.position(),
        );
        Self { original: avatar.clone(), cleared: avatar, callback: None, notice: None, _room: None }
    }
}

/// Reads, stores or vets the source's PUT. When this returns, the viewer may move.
pub(super) async fn receive(journey: &Journey, parcel: Parcel) -> Result<Luggage, Refusal> {
    let (original, room) = parcel.clone().open(Some(Room::new(Share::Known))).await?;
    // The stock handler believes the body and not the path.
    let login = journey.trip.login;
    if (original.agent(), original.session()) != (login.avatar, login.session) {
        let reason = Some("The avatar data names another avatar or login.".into());
        let entry = Entry { verdict: Some("suspicious".into()), reason, ..journey.entry(Kind::Refusal) };
        journey.gateway.store.note(SystemTime::now(), entry);
        return Err(Rejection::OtherAvatar.into());
    }
    let callback = original.callback().and_then(|url| Callback::check(url, login.avatar));

    let (vetted, changes) = match (journey.direction(), &journey.resident) {
        (Direction::Departure, _) => (None, derez(journey, original.clone(), parcel).await?),
        (_, Some(login)) => rez_resident(journey, login, original.clone()).await?,
        (_, None) => rez_visitor(journey, original.clone()).await?,
    };
    if let Err(error) = journey.gateway.store.commit(SystemTime::now(), changes).await {
        if journey.direction() != Direction::Homecoming {
            return Err(error.into());
        }
        tracing::error!(trip = %journey.id(), %error, "a resident comes home vetted, but unrecorded");
    }
    let (cleared, notice) = vetted.map_or((original.clone(), None), |vetted| (vetted.avatar, vetted.notice));
    Ok(Luggage { original, cleared, callback, notice, _room: room.map(Arc::new) })
}

/// PUTs the avatar to the region of `leg`.
pub(super) async fn deliver(journey: &Journey, leg: &Leg, luggage: &Luggage) -> Result<(), Refusal> {
    let (login, region, position) = (journey.trip.login, leg.target.region.clone(), leg.refuge_position);
    let avatar = if position.is_some() { &luggage.original } else { &luggage.cleared }.clone();
    let callback = journey.url(&format!("agent/{}/{}/release/", login.avatar, leg.id));
    let size = avatar.size();
    let pack = move || {
        gzip::deflate(&avatar.deliver(&Delivery {
            agent: login.avatar,
            session: login.session,
            region: region.id,
            name: &region.name,
            x: region.footprint.x,
            y: region.footprint.y,
            callback: &callback,
            position,
        }))
    };
    leg.target.deliver(login.avatar, work_on(size, pack).await?).await
}

/// Sends an instant message, which stays in the viewer's history where an alert would vanish.
pub(super) async fn tell_traveller(journey: &Journey, notice: &str) {
    /// A message from an object: shown in local chat, with nobody to reply to.
    const FROM_OBJECT: &str = "Ew==";
    const ZERO_BYTE: &str = "AA==";
    let seconds = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let message = Struct::default()
        .with("from_agent_id", journey.id())
        .with("from_agent_name", "Gridward")
        .with("to_agent_id", journey.trip.login.avatar)
        .with("im_session_id", journey.id())
        .with("timestamp", seconds)
        .with("message", crate::travellers::with_link(&journey.gateway, journey.id(), notice))
        .with("dialog", FROM_OBJECT)
        .with("from_group", "FALSE")
        .with("offline", ZERO_BYTE)
        .with("parent_estate_id", 0)
        .with("region_id", journey.target().region.id)
        .with("binary_bucket", ZERO_BYTE);
    let message = ["position_x", "position_y", "position_z"]
        .iter()
        .fold(message, |message, axis| message.with(axis, 0));
    let sent = journey.gateway.grids.own().rpc("grid_instant_message", message).await;
    let told = sent.is_ok_and(|answer| answer.is_true("success"));
    journey.note(if told { "traveller-told" } else { "traveller-not-told" }, None);
}

async fn derez(journey: &Journey, avatar: AvatarData, parcel: Parcel) -> Result<Vec<Change>, Refusal> {
    let (is_resident, size) = (journey.resident.is_some(), avatar.size());
    let packed = move || if parcel.gzipped { parcel.bytes } else { gzip::deflate(&parcel.bytes).into() };
    let pack = move || (json!(vetting::manifest(&avatar)), is_resident.then(packed));
    Ok(match work_on(size, pack).await? {
        (detail, None) => vec![Change::Record(Entry { detail, ..journey.entry(Kind::Manifest) })],
        (detail, Some(packed)) => vec![
            Change::Snapshot { session: journey.trip.login.session, trip: journey.id(), avatar_data: packed },
            Change::Record(Entry { detail, ..journey.entry(Kind::Snapshot) }),
        ],
    })
}

async fn rez_resident(
    journey: &Journey,
    login: &Login,
    after: AvatarData,
) -> Result<(Option<Vetted>, Vec<Change>), Refusal> {
    let gateway = &journey.gateway;
    // A store that cannot be read must not strand anyone; it only makes the check stricter.
    let mode = match gateway.store.always_vet(login.avatar).await {
        Ok(false) => gateway.policy.load().vetting_after(&login.visited, SystemTime::now()),
        Ok(true) | Err(_) => Mode::Restore,
    };
    if mode == Mode::Off {
        return Ok((None, Vec::new()));
    }
    // By OGP, one of our own regions gives the avatar up only after the agent has been created.
    let snapshot = match gateway.store.snapshot(journey.trip.login.session).await {
        Ok(None) | Err(_) => journey.snapshot.clone(),
        newer => newer,
    };
    let before = match snapshot {
        // Outside the budget: filling that must not be a way to be vetted without the snapshot.
        Ok(Some(bytes)) => Parcel { bytes, gzipped: true }.open(None).await.map(|(before, _)| Some(before)),
        Ok(None) => Ok(None),
        Err(error) => Err(error.into()),
    };
    let before = before.unwrap_or_else(|error| {
        tracing::error!(trip = %journey.id(), %error, "cannot read the snapshot; vetting without it");
        None
    });
    let wanted = vetting::wanted_items(before.as_ref(), &after);
    // An item that the home was asked about comes with a whole object to read.
    let size = if wanted.is_empty() {
        after.size().max(before.as_ref().map_or(0, AvatarData::size))
    } else {
        usize::MAX
    };
    let inventory = vouching::ask(gateway, login.avatar, wanted).await;
    let (worn, vetted) = work_on(size, move || {
        let worn =
            json!({ "before": before.as_ref().map(vetting::manifest), "after": vetting::manifest(&after) });
        (worn, vetting::homecoming(before.as_ref(), after, &inventory, mode))
    })
    .await?;
    Ok(put_on_record(journey, vetted, mode, worn))
}

async fn rez_visitor(journey: &Journey, after: AvatarData) -> Result<(Option<Vetted>, Vec<Change>), Refusal> {
    let (limits, mode) = (journey.admission.limits(), journey.admission.vetting());
    let (detail, vetted) = work_on(after.size(), move || {
        (json!(vetting::manifest(&after)), vetting::visitor(after, limits, mode))
    })
    .await?;
    let (vetted, mut changes) = if mode == Mode::Off {
        (None, Vec::new())
    } else {
        put_on_record(journey, vetted, mode, Value::Null)
    };
    changes.insert(0, Change::Record(Entry { detail, ..journey.entry(Kind::Manifest) }));
    Ok((vetted, changes))
}

fn put_on_record(
    journey: &Journey,
    mut vetted: Vetted,
    mode: Mode,
    worn: Value,
) -> (Option<Vetted>, Vec<Change>) {
    let detail = json!({ "verdict": vetted.report.verdict, "mode": mode, "findings": vetted.report.findings, "worn": worn });
    let verdict = json!(vetted.report.verdict).as_str().map(str::to_owned);
    tracing::info!(trip = %journey.id(), verdict, held = vetted.held.len(), "vetted");
    journey.gateway.metrics.vetted(vetted.report.verdict, vetted.held.len());
    let (trip, avatar) = (journey.id(), journey.trip.login.avatar);
    let held = vetted.held.drain(..).map(|held| quarantine(trip, avatar, held));
    let changes = std::iter::once(Change::Record(Entry { verdict, detail, ..journey.entry(Kind::Vetting) }))
        .chain(held)
        .collect();
    (Some(vetted), changes)
}

pub(super) fn quarantine(trip: Uuid, avatar: Uuid, held: Held) -> Change {
    Change::Quarantine {
        trip,
        avatar,
        item: held.item,
        name: held.name,
        reason: held.reason,
        object: held.object,
    }
}

/// As [`work`], but on the spot if it is light.
async fn work_on<T: Send + 'static>(
    size: usize,
    job: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    if size <= LIGHT_BYTES { Ok(job()) } else { work(job).await }
}

/// Runs work whose cost grows with the avatar away from the threads that serve sockets.
pub(crate) async fn work<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
    let bench = WORKBENCHES.acquire().await.map_err(|_| Refusal::Busy)?;
    let job = move || (job(), drop(bench)).0;
    tokio::task::spawn_blocking(job).await.map_err(|_| Refusal::ShuttingDown)
}

impl Callback {
    /// Only a release of this avatar, so that a sender cannot have us `DELETE` anything else.
    fn check(url: &str, avatar: Uuid) -> Option<Self> {
        let (_, path) = GridUrl::split(url).ok()?;
        let (_, region) = path.strip_suffix("/release/")?.split_once(&format!("/agent/{avatar}/"))?;
        let plain = path.bytes().all(|b| b.is_ascii_alphanumeric() || b"/-_~".contains(&b));
        (plain && region.parse::<Uuid>().is_ok()).then(|| Self(url.to_owned()))
    }

    pub(super) async fn release(self, journey: &Journey) {
        let grids = &journey.gateway.grids;
        // A departure's PUT came from our own simulator. Any other address goes through the guard.
        let trusted = journey.direction() == Direction::Departure;
        let grid = if trusted { grids.own() } else { grids.stranger(&journey.gateway.config.public_url) };
        if let Err(error) = grid.client.fetch(Call::new(Method::DELETE, &self.0)).await {
            journey.note("source-not-released", Some(format!("The source {error}.")));
        }
    }
}

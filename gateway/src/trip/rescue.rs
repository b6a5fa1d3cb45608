//! Brings a traveller out of the phantom when the second hop has failed.
//!
//! The gateway then does what any source simulator does, by the public port of each grid. That
//! goes for our own grid too, so a refuge here is an ordinary arrival with its policy and vetting.

use std::time::Duration;

use gridward_store::Change;
use gridward_transit::Hop;
use gridward_trust::audit::Direction;
use gridward_wire::{
    agent::{AccessQuery, parse_vector},
    region::Footprint,
    xmlrpc::Struct,
};
use uuid::Uuid;

use super::{admitted::Admitted, way};
use crate::{
    grids::{Relation, Target},
    refusal::Refusal,
};

/// The source looks for its release four times a second, and must have closed its presence
/// before it is asked to make a new one (`EntityTransferModule.TransferAgent_V2`).
const SOURCE_CLOSES: Duration = Duration::from_millis(1500);
/// Where the traveller stood in the source region is not told. A region lifts them above ground.
const LANDING: [f32; 3] = [128.0, 128.0, 0.0];
/// "Teleport home" may be answered with a phantom, which may by chance stand where ours does.
const HOME_ATTEMPTS: usize = 4;

/// One attempt to put the avatar in a region.
#[derive(Clone)]
pub(super) struct Leg {
    pub(super) target: Target,
    /// Told to this target alone, for its release.
    pub(super) id: Uuid,
    /// Where to stand, if this is a refuge and not the region asked for.
    pub(super) refuge_position: Option<[f32; 3]>,
}

/// How far the search has got: the source region, then home, then each fallback region.
#[derive(Default)]
pub(super) struct Rescue {
    tried: usize,
}

impl Leg {
    pub(super) fn first(target: Target) -> Self {
        Self { target, id: Uuid::new_v4(), refuge_position: None }
    }
}

impl Rescue {
    /// The next region in which an agent could be created.
    pub(super) async fn find_refuge(&mut self, admitted: &Admitted) -> Option<(Leg, Hop)> {
        if self.tried == 0 {
            tokio::time::sleep(SOURCE_CLOSES).await;
        }
        loop {
            let found = match self.tried {
                0 => source(admitted).await,
                1 => home(admitted).await,
                n => fallback(admitted, admitted.travel.config.fallback_regions.get(n - 2)?).await,
            };
            self.tried += 1;
            match async { launch(admitted, found?).await }.await {
                Ok(refuge) => return Some(refuge),
                Err(refusal) => admitted.note("refuge-refused", Some(refusal.to_string())),
            }
        }
    }
}

/// Closes an agent that will never be present. A dead target cannot be told, and need not be.
pub(super) async fn close_agent(admitted: &Admitted, target: &Target) {
    let _ = target.close_agent(admitted.handle.login).await;
    if let Some(robust) = admitted.travel.grids.robust().filter(|_| target.grid.relation == Relation::Own) {
        let visitor = admitted.direction() == Direction::Arrival;
        let cleared = async { robust.clear_presence(&admitted.circuit()?, target.region.id, visitor).await };
        if let Err(refusal) = cleared.await {
            admitted.note("presence-not-cleared", Some(refusal.to_string()));
        }
    }
}

/// Does what the last region of a login does when it closes.
pub(super) async fn log_out(admitted: &Admitted) {
    let (travel, login) = (&admitted.travel, admitted.handle.login);
    let params = Struct::default().with("userID", login.avatar).with("sessionID", login.session);
    if let Err(refusal) = async { travel.grids.at(&admitted.home)?.rpc("logout_agent", params).await }.await {
        admitted.note("home-not-told", Some(refusal.to_string()));
    }
    if admitted.resident.is_some() {
        travel.record_anyway(login.avatar, vec![Change::Logout { session: login.session }]).await;
    }
}

async fn source(admitted: &Admitted) -> Result<(Target, [f32; 3]), Refusal> {
    let source = admitted.circuit()?.source().and_then(|source| Some((source.grid?, source.region)));
    let (grid, region) = source.ok_or_else(|| Refusal::Target("There is no source region.".into()))?;
    Ok((admitted.travel.grids.stranger(&grid).get_region(region, Some(traveller(admitted))).await?, LANDING))
}

async fn home(admitted: &Admitted) -> Result<(Target, [f32; 3]), Refusal> {
    let (avatar, home) = traveller(admitted);
    if admitted.wait.is_some() && admitted.direction() == Direction::Homecoming {
        let (grids, own) = (&admitted.travel.grids, admitted.travel.grids.own());
        let region =
            own.target(&own.rpc("get_home_region", Struct::default().with("userID", avatar)).await?)?;
        if grids.is_asleep(&region, avatar).await {
            return Err(Refusal::Target("Going home would be another wait.".into()));
        }
    }
    let home = admitted.travel.grids.stranger(home);
    for _ in 0..HOME_ATTEMPTS {
        let answer = home.rpc("get_home_region", Struct::default().with("userID", avatar)).await?;
        let target = home.target(&answer)?;
        if is_clear(admitted, &target) {
            return Ok((target, answer.text("position").and_then(parse_vector).unwrap_or(LANDING)));
        }
    }
    Err(Refusal::UnknownRegion(home.url))
}

async fn fallback(admitted: &Admitted, name: &str) -> Result<(Target, [f32; 3]), Refusal> {
    let grids = &admitted.travel.grids;
    // By its real id, which is answered without a second phantom.
    let real = grids.own().link_region(name).await?.id;
    Ok((
        grids
            .stranger(&admitted.travel.config.public_url)
            .get_region(real, Some(traveller(admitted)))
            .await?,
        LANDING,
    ))
}

async fn launch(admitted: &Admitted, (target, position): (Target, [f32; 3])) -> Result<(Leg, Hop), Refusal> {
    if !is_clear(admitted, &target) {
        return Err(Refusal::Target(format!("{} stands where the transit region does.", target.region.name)));
    }
    let (avatar, home) = traveller(admitted);
    target.query_access(avatar, &AccessQuery::new(home, position)).await?;
    let mut circuit = admitted.circuit()?;
    circuit.renew(Uuid::new_v4(), position);
    circuit.set_destination(&target.region);
    circuit.set_gatekeeper(&target.grid.url);
    circuit.set_teleport_flags(super::admission::VIA_HOME);
    let grids = &admitted.travel.grids;
    // Our own regions' addresses are our own grid's word, and need no guard.
    let seen_by =
        if admitted.travel.config.is_us(&target.grid.url) { grids.own() } else { target.grid.clone() };
    let hop = way::hop(&admitted.travel, &Target { grid: seen_by, region: target.region.clone() }, &circuit)
        .await?;
    grids.stranger(home).home_agent(None, &circuit).await?;
    admitted.note("refuge", Some(target.region.name.clone()));
    Ok((Leg { target, id: Uuid::new_v4(), refuge_position: Some(position) }, hop))
}

fn is_clear(admitted: &Admitted, target: &Target) -> bool {
    admitted
        .handle
        .plan
        .claims
        .berth
        .is_none_or(|at| !Footprint::cell(at.x, at.y).overlaps(&target.region.footprint))
}

fn traveller(admitted: &Admitted) -> (Uuid, &gridward_wire::GridUrl) {
    (admitted.handle.login.avatar, &admitted.home)
}

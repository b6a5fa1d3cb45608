//! The agent domain's sequences: first placement, teleport and logout, plain or vetted.
//!
//! Regions hand an avatar straight to one another, as the draft has it, unless the agent domain
//! needs to see the data: to keep it as it leaves one of our regions, or because it is to be vetted.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use gridward_net::Caller;
use gridward_transit::ogp::{
    capabilities::Purpose,
    presence::{Move, Status},
};
use gridward_trust::{Mode, vetting::entities};
use gridward_wire::{
    GridUrl,
    llsd::Llsd,
    ogp::{Cargo, Derez, Grant, Introduction, Landing, Place},
};
use tokio::sync::{mpsc, oneshot};

use super::{Capability, Ogp, agent::Agent, calls, grant};
use crate::{
    directory,
    refusal::{Fault, Refusal},
    trip::{ogp_move, ogp_move::OgpMove},
};

/// A stock region waits 30 s for the viewer, and 25 s more for it to enter.
const VIEWER_CONNECTS: Duration = Duration::from_secs(60);
/// For a region to send the avatar's data once it has been told to derez.
const INTAKE_LIFETIME: Duration = Duration::from_secs(30);

/// Where an agent has been placed.
pub(super) struct Placement {
    /// The region's public seed.
    pub(super) region: String,
    /// `None` on our own grid.
    abroad: Option<GridUrl>,
    /// `None` where the region cannot be told to derez.
    derez: Option<String>,
    /// What went in, if the way out is to be vetted.
    baseline: Option<Cargo>,
    since: Instant,
    /// What the viewer was told.
    answer: Llsd,
}

/// Leads from a rez capability of the agent domain's own to the move that is waiting for the data.
#[derive(Clone)]
pub(super) struct Intake(mpsc::Sender<Delivery>);

struct Delivery {
    cargo: Option<Cargo>,
    onward: Option<String>,
    answer: oneshot::Sender<Result<Landing, Refusal>>,
}

/// One move of one agent.
struct Mover<'a> {
    domain: &'a Ogp,
    agent: &'a Agent,
    from: Option<Arc<Placement>>,
    ogp_move: OgpMove<'a>,
    /// Where the data goes; `None` at a logout, when the agent domain keeps it.
    rez: Option<&'a str>,
    position: [f32; 3],
    vetted_entry: bool,
    /// The data as it was sent on, if it passed through us.
    sent: Option<Cargo>,
}

/// `rez_avatar/place`.
pub(super) async fn place(
    domain: &Ogp,
    caller: &Caller,
    agent: &Agent,
    place: Place,
) -> Result<Llsd, Refusal> {
    in_turn(domain, agent, Move::ToRegion, async |from| {
        if let Some(at) =
            from.clone().filter(|at| at.region == place.region && (at.baseline.is_some() || !place.vetted))
        {
            return Ok((at.answer.clone(), Some(at)));
        }
        let (mut mover, who) =
            Mover::begin(domain, caller, agent, from, Some(&place.region), place.position).await?;
        let granted = async {
            let grant = calls::request(domain, &place.region, &who).await?;
            mover
                .ogp_move
                .check_region(caller, &who.to_circuit()?, &grant.region_name, SystemTime::now())
                .await
                .map(|()| grant)
        };
        let grant = match granted.await {
            Ok(grant) => grant,
            Err(refusal) => return mover.ogp_move.end(Err(refusal), "").await,
        };
        mover.ogp_move.join(grant.trip);
        let Grant { rez, derez, can_derez, .. } = &grant;
        let mover = Mover { rez: Some(rez), vetted_entry: place.vetted, ..mover };
        mover.enter(place.region.clone(), can_derez.then(|| derez.clone()), Some(&grant)).await
    })
    .await
}

/// `rez_avatar/vetted_derez`, for a client that has made the request itself.
pub(super) async fn vetted_derez(
    domain: &Ogp,
    caller: &Caller,
    agent: &Agent,
    derez: Derez,
) -> Result<Llsd, Refusal> {
    in_turn(domain, agent, Move::ToRegion, async |from| {
        let from = Some(from.ok_or(Fault::NotPlaced)?);
        derez.next_derez.iter().try_for_each(|next| calls::check_same_side(domain, &derez.rez, next))?;
        let region = derez.region.clone().unwrap_or(calls::grid_of(&derez.rez)?.to_string());
        let (mover, _) = Mover::begin(domain, caller, agent, from, Some(&derez.rez), derez.position).await?;
        let mover = Mover { rez: Some(&derez.rez), vetted_entry: true, ..mover };
        mover.enter(region, derez.next_derez.clone(), None).await
    })
    .await
}

/// `agent/logout`: the agent domain is the destination, and then the login ends.
pub(super) async fn log_out(domain: &Ogp, caller: &Caller, agent: &Agent) -> Result<Llsd, Refusal> {
    in_turn(domain, agent, Move::Out, async |from| {
        let (mut mover, _) = Mover::begin(domain, caller, agent, from, None, [128.0, 128.0, 30.0]).await?;
        match mover.run().await {
            // A region that has died must not keep its visitors logged in.
            Ok(_) | Err(Refusal::Unreachable(..)) => {}
            Err(refusal) => return mover.ogp_move.end(Err(refusal), "").await,
        }
        mover.ogp_move.log_out().await?;
        Ok((Llsd::map([("connect", Llsd::Boolean(true))].into_iter().chain(mover.ogp_move.vetting())), None))
    })
    .await
}

/// Finds out what has happened to an agent outside OGP. Says whether its login still stands.
pub(super) async fn catch_up(domain: &Ogp, agent: &Agent) -> Result<bool, Refusal> {
    let at = match agent.state.lock().presence.status() {
        Status::Online(at) => Some(at.clone()),
        _ => None,
    };
    let is_live = agent.is_live(domain).await?;
    if let Some(at) = at {
        let is_gone = !is_live
            || at.derez.is_none()
                && at.since.elapsed() > VIEWER_CONNECTS
                && !directory::is_present(
                    &domain.travel.grids,
                    at.abroad.as_ref(),
                    agent.credentials.login.avatar,
                )
                .await;
        agent.state.lock().presence.lose(|still| is_gone && Arc::ptr_eq(still, &at));
    }
    Ok(is_live)
}

/// Runs `make_move` as the agent's one move. It gives the answer, and where the agent then is.
async fn in_turn(
    domain: &Ogp,
    agent: &Agent,
    what: Move,
    make_move: impl AsyncFnOnce(Option<Arc<Placement>>) -> Result<(Llsd, Option<Arc<Placement>>), Refusal>,
) -> Result<Llsd, Refusal> {
    if !catch_up(domain, agent).await? {
        return Err(Refusal::UnknownLogin);
    }
    let from = agent.state.lock().presence.begin(what).or(Err(Fault::Moving))?;
    let moved = make_move(from).await;
    let mut state = agent.state.lock();
    let (answer, at) = moved.inspect_err(|_| state.presence.fail())?;
    state.last = at.as_ref().map(|at| at.region.clone()).or(state.last.take());
    state.presence.succeed(at);
    Ok(answer)
}

impl<'a> Mover<'a> {
    /// Everything that can be refused before any region is asked. `to` is a capability there.
    async fn begin(
        domain: &'a Ogp,
        caller: &'a Caller,
        agent: &'a Agent,
        from: Option<Arc<Placement>>,
        to: Option<&str>,
        position: [f32; 3],
    ) -> Result<(Self, Introduction), Refusal> {
        let session = agent.credentials.login.session;
        let login = domain.travel.store.login(session).await?.ok_or(Refusal::UnknownLogin)?;
        let abroad = from.as_ref().map_or(login.abroad_at, |from| from.abroad.clone());
        match &from {
            Some(from) if from.derez.is_none() => return Err(Fault::CannotDerez.into()),
            // A second agent would have the grid kick the first, and so end the login.
            None if directory::is_present(&domain.travel.grids, abroad.as_ref(), login.avatar).await => {
                return Err(Fault::InWorld.into());
            }
            _ => {}
        }
        let (home, entities) =
            (domain.travel.config.public_url.clone(), agent.state.lock().stored.entities.clone());
        let who = Introduction::new(agent.credentials.clone(), &login.name, home, position, &entities);
        let far = to.map(calls::grid_of).transpose()?.filter(|grid| !domain.travel.config.is_us(grid));
        let ogp_move =
            OgpMove::begin(&domain.travel, caller, &who.to_circuit()?, abroad, far, SystemTime::now())
                .await?;
        Ok((
            Self { domain, agent, from, ogp_move, rez: None, position, vetted_entry: false, sent: None },
            who,
        ))
    }

    async fn enter(
        mut self,
        region: String,
        derez: Option<String>,
        grant: Option<&Grant>,
    ) -> Result<(Llsd, Option<Arc<Placement>>), Refusal> {
        let landing = self.run().await;
        let landing = self.ogp_move.end(landing, grant.map_or("", |grant| &grant.region_name)).await?;
        let members =
            || landing.members().into_iter().chain(grant.into_iter().flat_map(Grant::for_the_viewer));
        let placement = Placement {
            region,
            abroad: self.ogp_move.far().cloned(),
            derez,
            baseline: self.sent.filter(|_| self.vetted_entry),
            since: Instant::now(),
            answer: Llsd::map(members()),
        };
        Ok((Llsd::map(members().chain(self.ogp_move.vetting())), Some(Arc::new(placement))))
    }

    /// Gets the avatar from where it is to where it is going.
    async fn run(&mut self) -> Result<Landing, Refusal> {
        if let Some(from) = self.from.clone()
            && let Some(derez) = &from.derez
        {
            let is_plain = from.abroad.is_some() && from.baseline.is_none() && !self.vetted_entry;
            let landing = match self.rez.filter(|_| is_plain) {
                Some(rez) => calls::derez(self.domain, derez, rez, self.position).await?,
                None => self.take_from(&from, derez).await?,
            };
            if let Some(landing) = landing {
                return Ok(landing);
            }
        }
        // No region has the avatar, so the agent domain acts as the current one.
        let stored = self.agent.state.lock().stored.clone();
        let cargo = self.ogp_move.readdress(stored, self.position).await?;
        self.send_on(cargo).await
    }

    /// Has the region derez to us. What happened to the data counts, whatever the region then says.
    async fn take_from(&mut self, from: &Placement, derez: &str) -> Result<Option<Landing>, Refusal> {
        let (domain, (intake, mut deliveries)) = (self.domain, mpsc::channel(1));
        let purpose = Purpose::new(self.ogp_move.id(), "rez_avatar/vetted_rez");
        let ours = grant(domain, purpose, Capability::VettedRez(Intake(intake)), INTAKE_LIFETIME)?;
        let position = self.position;
        let asking = async {
            let answer = calls::derez(domain, derez, &ours, position).await;
            // This closes the channel, unless the data has come.
            domain.revoke(purpose);
            answer
        };
        let taking = async {
            let Delivery { cargo, onward, answer } = deliveries.recv().await?;
            let landing = match onward {
                Some(onward) if Some(&*onward) != self.rez => Err(Fault::OtherRez.into()),
                _ => self.clear(from, cargo).await,
            };
            let _ = answer.send(landing.clone());
            Some(landing)
        };
        match tokio::join!(asking, taking) {
            (_, Some(landing)) => landing.map(Some),
            (Ok(Some(_)), None) => Err(Fault::NothingSent.into()),
            (answer, None) => answer,
        }
    }

    /// Vetted Rez, where it is due, and then on.
    async fn clear(&mut self, from: &Placement, cargo: Option<Cargo>) -> Result<Landing, Refusal> {
        let (login, stored) = (self.agent.credentials.login, self.agent.state.lock().stored.clone());
        let cargo = cargo.unwrap_or_else(|| stored.clone());
        self.ogp_move.check_whose(&cargo).await?;
        let policy = self.domain.travel.policy.load_full();
        let (before, mode) = match (&from.baseline, &from.abroad) {
            (Some(baseline), _) => {
                (baseline, if policy.observe_only() { Mode::Report } else { Mode::Restore })
            }
            // Stored data is later sent on as ours, and is not vetted again.
            (None, Some(_)) => {
                (&stored, ogp_move::vetting_of(&self.domain.travel, login, SystemTime::now()).await?)
            }
            (None, None) => (&stored, Mode::Off),
        };
        let vetted = entities::vet(login.avatar, Some(&before.entities), cargo.entities, mode);
        let cargo = Cargo { entities: vetted.entities, ..cargo };
        let cargo = self.ogp_move.vet(before, cargo, vetted.findings, mode).await?;
        self.send_on(cargo).await
    }

    /// Vetted Derez: the data is kept before the next region gets it.
    async fn send_on(&mut self, cargo: Cargo) -> Result<Landing, Refusal> {
        let landing = match self.rez {
            Some(rez) => {
                self.ogp_move.keep(&cargo).await?;
                calls::rez(self.domain, rez, &cargo, self.position).await?
            }
            None => Landing::at(self.position),
        };
        self.agent.state.lock().stored = cargo.clone();
        self.sent = Some(cargo);
        Ok(landing)
    }
}

impl Intake {
    /// `onward` is the `rez_avatar/rez` that the region names, if any.
    pub(super) async fn take(self, cargo: Option<Cargo>, onward: Option<String>) -> Result<Landing, Refusal> {
        let (answer, answered) = oneshot::channel();
        self.0.try_send(Delivery { cargo, onward, answer }).map_err(|_| Fault::NoCapability)?;
        answered.await.unwrap_or(Err(Fault::NoCapability.into()))
    }
}

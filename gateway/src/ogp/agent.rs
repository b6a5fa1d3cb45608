//! A resident's login as an OGP agent, and the resources that its seed capability leads to.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use gridward_net::Caller;
use gridward_transit::ogp::{
    capabilities::Purpose,
    presence::{Presence, Status},
};
use gridward_wire::{
    agent::Login,
    llsd::Llsd,
    ogp::{Cargo, Credentials, Derez, Entities, Place, Wanted},
    xmlrpc::Struct,
};
use parking_lot::Mutex;
use uuid::Uuid;

use super::{Capability, Ogp, Unread, grant, in_protocol, placing, placing::Placement, seed_url};
use crate::{
    directory,
    refusal::{Fault, Refusal},
};

/// From the last time that a capability was asked for.
const LIFETIME: Duration = Duration::from_hours(24);

const SEED: &str = "seed";
/// What a seed grants.
const RESOURCES: [(&str, Resource); 6] = [
    ("agent/info", Resource::Info),
    ("agent/session", Resource::Session),
    ("agent/entities", Resource::Entities),
    ("agent/logout", Resource::Logout),
    ("rez_avatar/place", Resource::Place),
    ("rez_avatar/vetted_derez", Resource::VettedDerez),
];

#[derive(Debug, Clone, Copy)]
pub(super) enum Resource {
    Seed,
    Info,
    Session,
    Entities,
    Logout,
    Place,
    VettedDerez,
}

/// Each avatar's latest agent. An agent lives as long as one of its capabilities does.
#[derive(Default)]
pub(super) struct Agents(Mutex<HashMap<Uuid, Weak<Agent>>>);

pub(super) struct Agent {
    pub(super) credentials: Credentials,
    /// Who proved the login.
    viewer: Caller,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub(super) presence: Presence<Arc<Placement>>,
    /// The last that the agent domain saw, for the next placement that no region supplies.
    pub(super) stored: Cargo,
    /// The public seed of the last region entered.
    pub(super) last: Option<String>,
}

/// The seed capability of whoever proves a live login on our grid.
pub(crate) async fn log_in(domain: &Ogp, caller: &Caller, body: &Llsd) -> Result<String, Refusal> {
    let credentials = Credentials::read(body)?;
    if !is_live(domain, credentials.login, caller).await? {
        return Err(Refusal::NotLoggedIn);
    }
    let purpose = Purpose::new(credentials.login.session, SEED);
    let (agent, replaced) = domain.agents.find_or_make(credentials, caller)?;
    // One agent for each avatar, or every login would hold its avatar data for a day.
    if let Some(holder) = replaced {
        for name in RESOURCES.map(|(name, _)| name).into_iter().chain([SEED]) {
            for brief in [false, true] {
                domain.revoke(Purpose { holder, name, brief });
            }
        }
    }
    grant(domain, purpose, Capability::Agent(agent, Resource::Seed), LIFETIME)
}

async fn is_live(domain: &Ogp, login: Login, caller: &Caller) -> Result<bool, Refusal> {
    let known = domain.travel.store.login(login.session).await?;
    Ok(known.is_some_and(|known| known.avatar == login.avatar)
        && directory::is_viewer(
            &domain.travel.grids,
            caller,
            &domain.travel.config.public_url,
            login.session,
        )
        .await?)
}

impl Agents {
    pub(super) fn has(&self, avatar: Uuid) -> bool {
        self.0.lock().get(&avatar).is_some_and(|agent| agent.strong_count() > 0)
    }

    /// What a resident's login is known to control.
    pub(super) fn entities_of(&self, login: Login) -> Entities {
        let agent = self.0.lock().get(&login.avatar).and_then(Weak::upgrade);
        let agent = agent.filter(|agent| agent.credentials.login.session == login.session);
        agent.map_or_else(|| Cargo::bare(login.avatar), |agent| agent.state.lock().stored.clone()).entities
    }

    /// With the session of the agent that a new one replaces.
    fn find_or_make(
        &self,
        credentials: Credentials,
        viewer: &Caller,
    ) -> Result<(Arc<Agent>, Option<Uuid>), Fault> {
        let Login { avatar, session, .. } = credentials.login;
        let mut agents = self.0.lock();
        let mut state = State { presence: Presence::offline(), stored: Cargo::bare(avatar), last: None };
        let mut replaced = None;
        if let Some(earlier) = agents.get(&avatar).and_then(Weak::upgrade) {
            if earlier.credentials.login == credentials.login {
                return Ok((earlier, None));
            }
            let left = earlier.state.lock();
            match left.presence.status() {
                Status::Offline => state.stored = left.stored.clone(),
                _ if earlier.credentials.login.session == session => return Err(Fault::OtherAgent),
                _ => {}
            }
            state.last.clone_from(&left.last);
            replaced = Some(earlier.credentials.login.session);
        }
        let agent = Arc::new(Agent { credentials, viewer: viewer.clone(), state: Mutex::new(state) });
        if agents.len() == agents.capacity() {
            agents.retain(|_, agent| agent.strong_count() > 0);
        }
        agents.insert(avatar, Arc::downgrade(&agent));
        Ok((agent, replaced))
    }
}

impl Agent {
    pub(super) async fn answer(
        self: Arc<Self>,
        domain: &Arc<Ogp>,
        caller: &Caller,
        resource: Resource,
        request: Unread,
    ) -> Result<Llsd, Refusal> {
        match resource {
            Resource::Seed => self.seed(domain, Wanted::read(&*request.posted().await?)?).await,
            Resource::Info => {
                request.got()?;
                self.info(domain).await
            }
            Resource::Session => {
                request.got()?;
                self.session(domain).await
            }
            Resource::Entities => {
                if request.got().is_err() {
                    self.set_entities(Entities::read(&*request.posted().await?)?)?;
                }
                Ok(Llsd::map(self.state.lock().stored.entities.members()))
            }
            Resource::Logout => {
                request.posted().await?;
                in_protocol(domain, placing::log_out(domain, caller, &self).await)
            }
            Resource::Place => {
                let place = Place::read(&*request.posted().await?)?;
                in_protocol(domain, placing::place(domain, caller, &self, place).await)
            }
            Resource::VettedDerez => {
                let derez = Derez::read(&*request.posted().await?)?;
                in_protocol(domain, placing::vetted_derez(domain, caller, &self, derez).await)
            }
        }
    }

    /// Whether the login still stands. A logout in the viewer, or a kick, does not pass through OGP.
    pub(super) async fn is_live(&self, domain: &Ogp) -> Result<bool, Refusal> {
        is_live(domain, self.credentials.login, &self.viewer).await
    }

    async fn seed(self: &Arc<Self>, domain: &Ogp, wanted: Wanted) -> Result<Llsd, Refusal> {
        if !self.is_live(domain).await? {
            return Err(Fault::NoCapability.into());
        }
        let chosen = wanted.expires_in.map(|seconds| Duration::from_secs(seconds.into()).min(LIFETIME));
        let mut granted = Vec::new();
        for (name, resource) in
            RESOURCES.into_iter().filter(|(name, _)| wanted.names.iter().any(|n| n == name))
        {
            let purpose = Purpose { holder: self.credentials.login.session, name, brief: chosen.is_some() };
            let capability = Capability::Agent(self.clone(), resource);
            granted.push((name, Llsd::Uri(grant(domain, purpose, capability, chosen.unwrap_or(LIFETIME))?)));
        }
        Ok(Llsd::map([("capabilities", Llsd::map(granted))]))
    }

    async fn info(&self, domain: &Ogp) -> Result<Llsd, Refusal> {
        let avatar = self.credentials.login.avatar;
        let home = domain
            .travel
            .grids
            .own()
            .rpc("get_home_region", Struct::default().with("userID", avatar))
            .await?;
        // No name means the default region, which is where someone without a home starts.
        let home = seed_url(domain, home.text("region_name").unwrap_or(""));
        let last = self.state.lock().last.clone().unwrap_or_else(|| home.clone());
        let location = Llsd::map([("home", Llsd::Uri(home)), ("last", Llsd::Uri(last))]);
        Ok(Llsd::map([("agent_id", Llsd::Uuid(avatar)), ("login_location", location)]))
    }

    async fn session(&self, domain: &Ogp) -> Result<Llsd, Refusal> {
        placing::catch_up(domain, self).await?;
        let status = |word: &str| ("status", Llsd::String(word.into()));
        let presence = match self.state.lock().presence.status() {
            Status::Offline => Llsd::map([status("offline")]),
            Status::PendingLogin => Llsd::map([status("pending_login")]),
            Status::PendingLogoff => Llsd::map([status("pending_logoff")]),
            Status::Online(at) => Llsd::map([
                status("online"),
                ("public_region_seed_capability", Llsd::Uri(at.region.clone())),
                ("region_url", Llsd::Uri(at.region.clone())),
            ]),
        };
        Ok(Llsd::map(self.credentials.members().into_iter().chain([("presence", presence)])))
    }

    fn set_entities(&self, entities: Entities) -> Result<(), Fault> {
        if entities.list().iter().any(|entity| entity.owner != self.credentials.login.avatar) {
            return Err(Fault::OtherOwner);
        }
        let mut state = self.state.lock();
        if !matches!(state.presence.status(), Status::Offline) {
            return Err(Fault::Placed);
        }
        state.stored.entities = entities;
        Ok(())
    }
}

//! The region domain: our regions' public seeds, and request, rez and derez.

use std::{
    slice,
    sync::Arc,
    time::{Duration, SystemTime},
};

use gridward_net::{Caller, task};
use gridward_transit::ogp::capabilities::Purpose;
use gridward_trust::{cookie::Attempt, vetting::entities};
use gridward_wire::{
    Malformed,
    llsd::Llsd,
    ogp::{self, Cargo, Derez, Grant, Introduction, Landing},
    xmlrpc::Struct,
};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use uuid::Uuid;

use super::{Capability, Ogp, calls, grant};
use crate::{
    refusal::{Fault, Refusal},
    trip::{Now, access, offer, offer::RegionRequest, ogp_arrival::OgpArrival, ogp_move},
};

/// As long as a trip waits for the avatar's data.
const REZ_LIFETIME: Duration = Duration::from_secs(30);
const DEREZ_LIFETIME: Duration = Duration::from_hours(24);
const DEREZ: &str = "rez_avatar/derez";

/// An agent in one of our regions, from its request to its derez.
pub(super) struct Occupant {
    arrival: OgpArrival,
    who: Introduction,
}

/// The public seed capability of one of our regions.
pub(crate) fn seed_url(domain: &Ogp, region: &str) -> String {
    format!("{}ogp/region/{}", domain.travel.config.public_url, utf8_percent_encode(region, NON_ALPHANUMERIC))
}

/// The request capability is a cookie for whoever comes, so a stranger's asking stores nothing.
pub(super) async fn seed(domain: &Ogp, caller: &Caller, name: &str) -> Result<Llsd, Refusal> {
    let name = percent_decode_str(name)
        .decode_utf8()
        .map_err(|_| Malformed::new("the region's name is not UTF-8"))?;
    // Before the grid is asked, so that a blocked caller learns nothing of its regions.
    access::may_come_in(
        &domain.travel,
        caller,
        None,
        None,
        Some(&*name).filter(|name| !name.is_empty()),
        SystemTime::now(),
    )?;
    let (_, link) = domain.travel.grids.own_link(Struct::default().with("region_name", &name)).await?;
    let request = RegionRequest::direct(None, None);
    let cookie = offer::make(
        &domain.travel,
        request,
        &domain.travel.grids.own_region(link.id).await?,
        SystemTime::now(),
    )
    .cookie;
    let request = Llsd::Uri(format!("{}ogp/request/{cookie}", domain.travel.config.public_url));
    Ok(Llsd::map([("capabilities", Llsd::map([(ogp::REQUEST, request)]))]))
}

/// The region that a request capability stands for.
pub(super) fn open(domain: &Ogp, cookie: &str) -> Result<Uuid, Fault> {
    let claims = domain
        .travel
        .cookies
        .load()
        .open(cookie, &domain.travel.config.public_url)
        .map_err(|_| Fault::NoCapability)?;
    let anyone = Attempt { avatar: Uuid::nil(), home: None, region: claims.region };
    claims.check(&anyone, SystemTime::now()).map(|()| claims.region).map_err(|_| Fault::NoCapability)
}

pub(super) async fn request(
    domain: &Arc<Ogp>,
    caller: &Caller,
    region: Uuid,
    body: &Llsd,
) -> Result<Llsd, Refusal> {
    let who = Introduction::read(body, &domain.travel.config.public_url)?;
    let occupant = Arc::new(Occupant {
        arrival: OgpArrival::open(&domain.travel, caller, region, &who, Now::read()).await?,
        who,
    });
    let (trip, region) = (occupant.arrival.id(), &occupant.arrival.target().region);
    let grant = Grant {
        rez: grant(domain, Purpose::new(trip, ogp::REZ), Capability::Rez(occupant.clone()), REZ_LIFETIME)?,
        derez: occupant.grant_derez(domain, REZ_LIFETIME)?,
        can_derez: occupant.arrival.can_derez(),
        seed: occupant.arrival.hop.seed.clone(),
        sim_host: region.udp.host().to_owned(),
        sim_ip: occupant.arrival.hop.udp.ip().to_string(),
        sim_port: region.udp.port().into(),
        // A gatekeeper does not tell a region's rating, and the stricter of the two misleads less.
        sim_access: "Mature".into(),
        region_id: region.id,
        region_name: region.name.clone(),
        region_x: region.footprint.x,
        region_y: region.footprint.y,
        trip: Some(trip),
    };
    Ok(grant.write())
}

impl Occupant {
    pub(super) async fn rez(
        self: Arc<Self>,
        domain: &Arc<Ogp>,
        cargo: Option<Cargo>,
    ) -> Result<Landing, Refusal> {
        let login = self.who.credentials.login;
        let cargo = cargo.unwrap_or_else(|| Cargo::bare(login.avatar));
        let (before, mode) = match domain.travel.config.is_us(&self.who.home) {
            true => (
                Some(domain.agents.entities_of(login)),
                ogp_move::vetting_of(&domain.travel, login, SystemTime::now()).await?,
            ),
            false => (
                None,
                domain.travel.policy.load().vetting_after(slice::from_ref(&self.who.home), SystemTime::now()),
            ),
        };
        let vetted = entities::vet(login.avatar, before.as_ref(), cargo.entities, mode);
        let cargo = Cargo { entities: vetted.entities, ..cargo };

        let arrival =
            self.arrival.hand_over(&domain.travel, cargo, self.who.position, vetted.findings).await?;
        self.grant_derez(domain, DEREZ_LIFETIME)?;
        let (domain, trip) = (domain.clone(), self.arrival.id());
        // A task of its own, so that the findings are recorded even if the caller hangs up.
        let arrival =
            task::spawn(
                async move { arrival.await.inspect_err(|_| domain.revoke(Purpose::new(trip, DEREZ))) },
            );
        // A stock region answers only once the viewer is in, and the viewer waits for our answer.
        if self.arrival.can_derez() {
            arrival.await??;
        }
        Ok(Landing::at(self.who.position))
    }

    /// The avatar stays until the other side has said yes.
    pub(super) async fn derez(
        &self,
        domain: &Ogp,
        caller: &Caller,
        derez: Derez,
    ) -> Result<Landing, Refusal> {
        let to = calls::grid_of(&derez.rez)?;
        self.arrival.check_taker(&domain.travel, caller, &to).await?;
        if domain.travel.config.is_us(&self.who.home) && !domain.travel.config.is_us(&to) {
            access::may_go_out(
                &domain.travel,
                Some(self.who.credentials.login.avatar),
                &to,
                "",
                SystemTime::now(),
            )?;
        }
        let cargo = self.arrival.fetch(derez.position).await?;
        let landing = calls::rez(domain, &derez.rez, &cargo, derez.position).await?;
        self.arrival.let_go(&domain.travel, &to).await;
        Ok(landing)
    }

    fn grant_derez(self: &Arc<Self>, domain: &Ogp, lifetime: Duration) -> Result<String, Refusal> {
        grant(domain, Purpose::new(self.arrival.id(), DEREZ), Capability::Derez(self.clone()), lifetime)
    }
}

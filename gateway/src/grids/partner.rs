//! The federation protocol's messages, and the calling side of it. See `docs/federation.md`.

use gridward_net::client::{Call, CallError};
use gridward_wire::{
    GridUrl, Malformed,
    region::{Footprint, Hyperlink, Region},
    xmlrpc::Struct,
};
use http::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::{Grid, Relation, Target};
use crate::refusal::Refusal;

/// The answer to `GET /sim/<name>`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sighting {
    pub(crate) region_id: Uuid,
    pub(crate) name: String,
    pub(crate) x: u32,
    pub(crate) y: u32,
    pub(crate) size_x: u32,
    pub(crate) size_y: u32,
    pub(crate) map_image: String,
    pub(crate) sim_host: String,
    pub(crate) sim_port: u16,
    pub(crate) cookie: String,
    pub(crate) expires: String,
    /// What to call the region on this trip.
    pub(crate) trip_id: Uuid,
    /// Where the trip's calls go.
    pub(crate) server_uri: String,
}

/// The body of `POST /federation/confirm`: is this visitor really yours, and coming to us?
#[derive(Serialize, Deserialize)]
pub(crate) struct Confirmation {
    pub(crate) avatar: Uuid,
    pub(crate) session: Uuid,
    pub(crate) token: String,
}

impl Grid {
    /// Finds a region for the map, by REST at a partner and by XML-RPC anywhere else.
    pub(crate) async fn find(&self, name: &str) -> Result<Hyperlink, Refusal> {
        if self.relation != Relation::Partner {
            return self.link_region(name).await;
        }
        let Sighting { region_id, x, y, size_x, size_y, map_image, name, .. } =
            self.sight(name, None).await?;
        Ok(Hyperlink {
            id: region_id,
            footprint: Footprint { x, y, size_x, size_y },
            image: map_image,
            external_name: name,
        })
    }

    /// Finds a region for one trip. `id` is what [`Self::find`] gave, or nil.
    pub(crate) async fn aim(
        &self,
        name: &str,
        id: Uuid,
        traveller: Option<(Uuid, &GridUrl)>,
    ) -> Result<Target, Refusal> {
        if self.relation == Relation::Partner {
            let region = self.sight(name, traveller).await?.to_region(&self.url);
            return Ok(Target { grid: self.clone(), region: self.found(region)? });
        }
        // A simulator keeps a link until it restarts, and the region may since have got a new id.
        if !id.is_nil() {
            match self.get_region(id, traveller).await {
                Err(Refusal::UnknownRegion(_)) => {}
                found => return found,
            }
        }
        self.get_region(self.link_region(name).await?.id, traveller).await
    }

    pub(crate) async fn sight(
        &self,
        name: &str,
        traveller: Option<(Uuid, &GridUrl)>,
    ) -> Result<Sighting, Refusal> {
        let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let query =
            traveller.map(|(avatar, home)| format!("?agent={avatar}&home={}", encode(&home.to_string())));
        let url = format!("{}sim/{}{}", self.url, encode(name), query.unwrap_or_default());
        self.ask(Call::new(Method::GET, url)).await
    }

    pub(crate) async fn confirm(&self, confirmation: &Confirmation) -> Result<(), Refusal> {
        self.post::<serde::de::IgnoredAny>("federation/confirm", confirmation).await.map(drop)
    }

    /// POSTs JSON to a gateway's route.
    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T, Refusal> {
        let body = serde_json::to_vec(body).map_err(Malformed::new)?;
        self.ask(Call::new(Method::POST, format!("{}{route}", self.url)).body("application/json", body)).await
    }

    /// Reads a gateway's JSON answer. Its refusal becomes ours, with its own message.
    pub(crate) async fn ask<T: DeserializeOwned>(&self, call: Call) -> Result<T, Refusal> {
        #[derive(Deserialize)]
        struct Refused {
            error: String,
            reason: String,
        }
        let (head, body) = self.client.exchange(call).await.map_err(|error| self.failed(error))?.into_parts();
        if head.status == StatusCode::OK {
            return serde_json::from_slice(&body).map_err(|error| self.failed(Malformed::new(error)));
        }
        Err(match serde_json::from_slice(&body) {
            Ok(Refused { error, .. }) if error == "unknown-region" => {
                Refusal::UnknownRegion(self.url.clone())
            }
            Ok(Refused { reason, .. }) => Refusal::Target(reason),
            Err(_) => self.failed(CallError::Status(head.status)),
        })
    }
}

impl Sighting {
    /// The calls go to `partner` whatever `server_uri` says, so that they stay inside mutual TLS.
    fn to_region(&self, partner: &GridUrl) -> Result<Option<Region>, Malformed> {
        let region = Region {
            id: self.trip_id,
            name: self.name.clone(),
            footprint: Footprint { x: self.x, y: self.y, size_x: self.size_x, size_y: self.size_y },
            udp: GridUrl::new(&self.sim_host, self.sim_port, false)?,
            server: partner.clone(),
            path: format!("/t/{}/", self.cookie),
        };
        // Read back, for the checks that any gatekeeper's answer gets.
        Region::read(&region.write(Struct::default()))
    }
}

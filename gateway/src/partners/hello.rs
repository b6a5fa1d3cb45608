//! `GET /federation/hello`: how a gateway introduces itself, and shows that it holds its key.

use std::{net::IpAddr, time::SystemTime};

use gridward_certs::Pin;
use gridward_net::{Caller, client::Call};
use gridward_trust::audit::Timestamp;
use gridward_wire::GridUrl;
use http::Method;
use serde::{Deserialize, Serialize};

use super::Partners;
use crate::{
    grids::{Grid, Grids},
    refusal::Refusal,
};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) url: GridUrl,
    pub(crate) aliases: Vec<GridUrl>,
    pub(crate) departures: GridUrl,
    /// UDP ports, on the host of `url` unless there is a `transit_host`.
    pub(crate) transit: Vec<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) transit_host: Option<String>,
    /// Milliseconds since 1970.
    pub(crate) time: i64,
    pub(crate) your_ip: IpAddr,
    /// Whether the caller's key is a partner's.
    pub(crate) partner: bool,
    /// The pin of its key. Outside mutual TLS that is only a claim.
    #[serde(default)]
    pub(crate) key: Option<String>,
}

impl Hello {
    pub(crate) fn to(partners: &Partners, caller: &Caller) -> Self {
        let config = &partners.config;
        Self {
            url: config.public_url.clone(),
            aliases: config.aliases.clone(),
            departures: config.public_url.at(config.listen.departures.port(), false),
            transit: config.listen.transit.iter().map(|address| address.port()).collect(),
            transit_host: Some(config.transit_url(1).host().to_owned())
                .filter(|host| host != config.public_url.host()),
            time: Timestamp::from(SystemTime::now()).millis(),
            your_ip: caller.address,
            partner: caller.partner.is_some(),
            key: partners.grids.own_key().map(|key| key.to_string()),
        }
    }

    pub(crate) async fn of(grid: &Grid) -> Result<Self, Refusal> {
        grid.ask(Call::new(Method::GET, format!("{}federation/hello", grid.url))).await
    }

    /// The hello of the gateway at `url`, provided that it holds `key` and calls that URL its own.
    /// Without the second, a port forwarded to another gateway would pass for its owner.
    pub(crate) async fn proven(grids: &Grids, url: &GridUrl, key: Pin) -> Result<Self, Refusal> {
        let hello = Self::of(&grids.holder(url, key)?).await?;
        if hello.url == *url || hello.aliases.contains(url) {
            return Ok(hello);
        }
        let (asked, named) = (url.authority(), hello.url.authority());
        Err(Refusal::Pairing(format!("the gateway at {asked} calls itself {named}")))
    }
}

//! The `ogp` member of what `demo --keep` prints.

use std::net::Ipv4Addr;

use anyhow::Context;
use gridward_net::Caller;
use gridward_wire::{llsd::Llsd, xmlrpc::Struct};
use serde_json::{Value, json};

use super::Site;
use crate::ogp;

impl Site {
    /// Logs a new resident in as a viewer would, but connects to no region, so it starts unplaced.
    pub(super) async fn describe_ogp(&self) -> anyhow::Result<Value> {
        let (gateway, resident) = (&self.running.gateway, self.grid.add_resident("Test", "Agent"));
        let params =
            [("first", &*resident.first), ("last", &resident.last), ("passwd", "any"), ("mac", "demo")];
        let params = params.into_iter().fold(Struct::default(), |all, (name, text)| all.with(name, text));
        let login = gateway.grids.stranger(self.grid.url()).rpc("login_to_simulator", params).await?;
        let proof = Llsd::map(
            login.members().filter_map(|(name, _)| Some((name, Llsd::String(login.text(name)?.into())))),
        );
        let viewer = Caller {
            address: Ipv4Addr::LOCALHOST.into(),
            own: true,
            is_borrowed: false,
            partner: None,
            key: None,
        };
        let seed = ogp::log_in(&gateway.ogp, &viewer, &proof).await;
        Ok(json!({
            "agent_seed": seed.context("the OGP resident could not log in")?,
            "region_seeds": self.regions.iter().map(|(name, ..)| ogp::seed_url(&gateway.ogp, name)).collect::<Vec<_>>(),
        }))
    }
}

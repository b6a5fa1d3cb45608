//! Looks a region up on another grid.

use std::time::SystemTime;

use gridward_trust::policy::{Crossing, Way};
use gridward_wire::Address;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    grids::{Grids, Relation},
    refusal::Refusal,
};

pub(crate) async fn look_up(grids: &Grids, address: &Address, agent: Option<Uuid>) -> Result<Value, Refusal> {
    let (grid, region) = (grids.at(&address.grid)?, address.region.as_deref());
    if grid.relation != Relation::Own {
        let crossing = Crossing { grid: Some(&grid.url), avatar: agent, region, ..Crossing::new(Way::Out) };
        grids.policy.load().decide(&crossing, SystemTime::now())?;
    }
    if grid.relation == Relation::Partner {
        let mut found = json!(
            grid.sight(region.unwrap_or(""), agent.map(|agent| (agent, &grids.config.public_url))).await?
        );
        found.as_object_mut().map(|found| found.insert("via".into(), "rest".into()));
        return Ok(found);
    }
    let link = grid.link_region(region.unwrap_or("")).await?;
    // Naming no avatar, so that another gateway answers with the real place.
    let region = grid.get_region(link.id, None).await?.region;
    Ok(json!({
        "region_id": link.id,
        "name": region.name,
        "x": region.footprint.x,
        "y": region.footprint.y,
        "size_x": region.footprint.size_x,
        "size_y": region.footprint.size_y,
        "map_image": link.image,
        "sim_host": region.udp.host(),
        "sim_port": region.udp.port(),
        "via": "xmlrpc",
    }))
}

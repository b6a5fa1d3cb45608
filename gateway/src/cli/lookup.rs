//! `gridward lookup`.

use std::{path::Path, process::ExitCode, sync::Arc, time::SystemTime};

use arc_swap::ArcSwap;
use gridward_trust::policy::{Crossing, Policy, Way};
use gridward_wire::{Address, region::CELL, text::printable};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    config::Config,
    grids::{Grids, Relation},
    policy_file,
    refusal::Refusal,
};

#[derive(clap::Args)]
#[group(id = "lookup")]
pub(super) struct Args {
    #[command(flatten)]
    address: super::address::Args,
    /// Ask on behalf of this resident
    #[arg(long, value_name = "UUID")]
    agent: Option<Uuid>,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let (address, config) = (args.address.parse()?, Arc::new(Config::load(dir)?));
    let policy = Arc::new(policy_file::load(dir)?);
    let grids = Grids::new(dir, config.clone(), Arc::new(ArcSwap::new(policy.clone())))?;
    let found = look_up(&grids, &config, &policy, &address, args.agent).await;
    match &found {
        Ok(region) => super::print(json, region, describe(region))?,
        Err(refusal) => {
            super::print(json, &json!({ "error": refusal.code(), "reason": refusal.to_string() }), refusal)?
        }
    }
    Ok(super::exit(found.is_ok()))
}

async fn look_up(
    grids: &Grids,
    config: &Config,
    policy: &Policy,
    address: &Address,
    agent: Option<Uuid>,
) -> Result<Value, Refusal> {
    let (grid, region) = (grids.at(&address.grid)?, address.region.as_deref());
    if grid.relation != Relation::Own {
        let crossing = Crossing { grid: Some(&grid.url), avatar: agent, region, ..Crossing::new(Way::Out) };
        policy.decide(&crossing, SystemTime::now())?;
    }
    if grid.relation == Relation::Partner {
        let mut found =
            json!(grid.sight(region.unwrap_or(""), agent.map(|agent| (agent, &config.public_url))).await?);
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

fn describe(region: &Value) -> String {
    let text = |key| printable(region.get(key).and_then(Value::as_str).unwrap_or(""));
    let number = |key| region.get(key).and_then(Value::as_u64).unwrap_or(0);
    let [x, y] = ["x", "y"].map(|axis| number(axis) / u64::from(CELL));
    let via = if text("via") == "rest" { "REST over mutual TLS, from a partner" } else { "XML-RPC" };
    format!(
        "Region     {}\nPlace      {x},{y} ({} × {} m)\nSimulator  {}:{}\nMap image  {}\nFound by   {via}",
        text("name"),
        number("size_x"),
        number("size_y"),
        text("sim_host"),
        number("sim_port"),
        text("map_image"),
    )
}

//! `gridward lookup`.

use std::{path::Path, process::ExitCode};

use gridward_wire::{region::CELL, text::printable};
use serde_json::Value;
use uuid::Uuid;

use crate::ops::{Operator, lookup::look_up};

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
    let (address, grids) = (args.address.parse()?, Operator::at_command_line(dir).grids()?);
    match look_up(&grids, &address, args.agent).await {
        Ok(region) => super::print(json, &region, describe(&region)).map(|()| ExitCode::SUCCESS),
        Err(refusal) => super::refused(json, &refusal),
    }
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

//! `gridward link`.

use std::{path::Path, process::ExitCode};

use gridward_wire::text::printable;
use serde_json::json;

use crate::{
    config::Config,
    departures::naming::{self, Shortcut},
    policy_file,
};

#[derive(clap::Args)]
#[group(id = "link")]
pub(super) struct Args {
    #[command(flatten)]
    address: super::address::Args,
}

pub(super) fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let (address, config) = (args.address.parse()?, Config::load(dir)?);
    anyhow::ensure!(!config.is_us(&address.grid), "that address is on this grid, and needs no link");
    let name = naming::write(&address, &policy_file::load(dir)?);
    let Shortcut { search, hop, console } = Shortcut::new(&config.departures_url(), &name, address.position);
    let text = format!(
        "Search the map for    {}\nor open               {hop}\nor link it in advance {}",
        printable(&search),
        printable(&console),
    );
    super::print(json, &json!({ "search": search, "hop": hop, "console": console }), text)?;
    Ok(ExitCode::SUCCESS)
}

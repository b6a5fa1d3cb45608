//! `gridward link`.

use std::{path::Path, process::ExitCode};

use gridward_datadir::config::Config;
use gridward_wire::text::printable;
use serde_json::json;

/// A hyperlink needs a free cell of its own in row 0, below this column.
const COLUMNS: u32 = 32_767;

#[derive(clap::Args)]
#[group(id = "link")]
pub(super) struct Args {
    #[command(flatten)]
    address: super::address::Args,
}

pub(super) fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let (address, config) = (args.address.parse()?, Config::load(dir)?);
    anyhow::ensure!(!config.is_us(&address.grid), "that address is on this grid, and needs no link");
    let (search, hop) = (address.search(), address.hop());
    let column = search.bytes().fold(0, |hash, byte| (hash * 31 + u32::from(byte)) % COLUMNS);
    let console = format!("link-region {column} 0 {address}");
    let text = format!(
        "Search the map for    {}\nor open               {hop}\nor link it in advance {}",
        printable(&search),
        printable(&console),
    );
    super::print(json, &json!({ "search": search, "hop": hop, "console": console }), text)?;
    Ok(ExitCode::SUCCESS)
}

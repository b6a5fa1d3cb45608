//! `gridward kick`. It calls the grid itself, so the gateway need not be running.

use std::{path::Path, process::ExitCode};

use gridward_wire::text::printable;
use serde_json::json;

use crate::{config::Config, directory, gateway::Gateway};

#[derive(clap::Args)]
pub(super) struct Args {
    /// An id or a name from `gridward who`, or any avatar's UUID
    whom: String,
    /// What the traveller reads
    #[arg(long, default_value = "The grid's operator has ended your visit.")]
    reason: String,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let gateway = Gateway::open(dir, Config::load(dir)?).await?;
    match directory::kick(&gateway, &args.whom, &args.reason).await {
        Ok(kicked) => {
            let name = kicked.name.as_deref().map_or(kicked.avatar.to_string(), printable);
            let text = match kicked.was_present {
                true => format!("{name} has been logged out."),
                false => format!("{name} was in no region, and is now marked offline."),
            };
            super::print(json, &kicked, text)?;
            Ok(ExitCode::SUCCESS)
        }
        Err(refusal) if refusal.status().is_server_error() => Err(refusal.into()),
        Err(refusal) => {
            let reason = refusal.to_string();
            super::print(json, &json!({ "error": refusal.code(), "reason": reason }), &reason)?;
            Ok(super::exit(false))
        }
    }
}

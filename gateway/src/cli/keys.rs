//! `gridward keys`.

use std::{path::Path, process::ExitCode};

use serde_json::json;

use crate::keys;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the key that partners pin (the default)
    Show,
    /// Make a new cookie key now; a running gateway also does so daily
    RotateCookies,
}

pub(super) fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    match args.command.unwrap_or(Command::Show) {
        Command::Show => {
            let pin = keys::identity(dir)?.pin().to_string();
            super::print(json, &json!({ "key": pin }), &pin)?;
        }
        Command::RotateCookies => {
            keys::rotate_cookies(dir)?;
            super::print(
                json,
                &json!({ "rotated": true }),
                "New cookies use a new key. Those under way stay good.",
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

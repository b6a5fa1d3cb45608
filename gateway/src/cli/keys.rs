//! `gridward keys`.

use std::{path::Path, process::ExitCode};

use gridward_datadir::keys;
use serde_json::json;

use crate::ops::Operator;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the key that partners pin (the default)
    Show,
    /// Replace that key; partners follow without pairing again
    Rotate,
    /// Make a new cookie key now; a running gateway also does so daily
    RotateCookies,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    match args.command.unwrap_or(Command::Show) {
        Command::Show => {
            let pin = keys::identity(dir)?.pin().to_string();
            super::print(json, &json!({ "key": pin }), &pin)?;
        }
        Command::Rotate => {
            let (pin, warning) = Operator::at_command_line(dir).rotate_identity().await?;
            warning.iter().for_each(|warning| anstream::eprintln!("{warning}"));
            let text = format!(
                "This gateway's key is now {pin}\nThe running gateway tells each partner, as soon as it can be reached."
            );
            super::print(json, &json!({ "key": pin.to_string() }), text)?;
        }
        Command::RotateCookies => {
            let warning = Operator::at_command_line(dir).rotate_cookies().await?;
            warning.iter().for_each(|warning| anstream::eprintln!("{warning}"));
            super::print(
                json,
                &json!({ "rotated": true }),
                "New cookies use a new key. Those under way stay good.",
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

//! `gridward kick`.

use std::{path::Path, process::ExitCode};

use gridward_wire::text::printable;

use crate::{ops::Operator, refusal::Refusal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// An id or a name from `gridward who`, or any avatar's UUID
    whom: String,
    /// What the traveller reads
    #[arg(long, default_value = "The grid's operator has ended your visit.")]
    reason: String,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    match Operator::at_command_line(dir).kick(args.whom, args.reason).await {
        Ok(kicked) => {
            let name = kicked.name.as_deref().map_or(kicked.avatar.to_string(), printable);
            let text = match kicked.was_present {
                true => format!("{name} has been logged out."),
                false => format!("{name} was in no region, and is now marked offline."),
            };
            super::print(json, &kicked, text)?;
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => match error.downcast::<Refusal>()? {
            refusal if refusal.status().is_server_error() => Err(refusal.into()),
            refusal => super::refused(json, &refusal),
        },
    }
}

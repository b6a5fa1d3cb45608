//! `gridward kick`.

use std::{path::Path, process::ExitCode};

use gridward_wire::text::printable;

use crate::{directory::Kicked, ops::Operator, refusal::Refusal};

const FAREWELL: &str = "The grid's operator has ended your visit.";

#[derive(clap::Args)]
pub(super) struct Args {
    /// A number or a name from `gridward who`, First.Last @grid, or any avatar's id
    #[arg(required_unless_present = "blocked")]
    whom: Vec<String>,
    /// Every visitor who is here, and whom the policy now refuses
    #[arg(long, conflicts_with = "whom")]
    blocked: bool,
    /// What the traveller reads
    #[arg(long)]
    reason: Option<String>,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let (operator, whom) = (Operator::at_command_line(dir), args.whom.join(" "));
    if args.blocked {
        let kicked = operator.send_home(args.reason).await?;
        let text = match kicked.is_empty() {
            true => "Nobody is here whom the policy refuses.".to_owned(),
            false => Vec::from_iter(kicked.iter().map(outcome)).join("\n"),
        };
        return super::print(json, &serde_json::json!({ "kicked": kicked }), text)
            .map(|()| ExitCode::SUCCESS);
    }
    match operator.kick(whom.clone(), args.reason.unwrap_or(FAREWELL.to_owned())).await {
        Ok(kicked) => super::print(json, &kicked, outcome(&kicked)).map(|()| ExitCode::SUCCESS),
        Err(error) => match error.downcast::<Refusal>()? {
            refusal if refusal.status().is_server_error() => Err(refusal.into()),
            refusal @ Refusal::NotListed => {
                let text = format!("{} is not here. `gridward who` lists those who are.", printable(&whom));
                super::print(json, &refusal.to_json(), text).map(|()| super::exit(false))
            }
            refusal => super::refused(json, &refusal),
        },
    }
}

fn outcome(kicked: &Kicked) -> String {
    let name = kicked.name.as_deref().map_or(kicked.avatar.to_string(), printable);
    match (kicked.was_present, &kicked.name) {
        (true, _) => format!("{name} has been logged out."),
        (false, Some(_)) => format!("{name} was listed but in no region, and is now marked offline."),
        (false, None) => format!("{name} is not here, so nobody was logged out."),
    }
}

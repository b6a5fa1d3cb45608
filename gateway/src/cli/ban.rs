//! `gridward ban`.

use std::{path::Path, process::ExitCode};

use crate::ops::{
    Operator, Unmet,
    people::{Ban, Banned},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A name, First.Last @grid, an avatar's id, a universal id, or a number from `gridward who`
    #[arg(required = true)]
    who: Vec<String>,
    /// How long: a span such as 12h or "7 days", or a date (UTC). Left out, for good
    #[arg(long = "for", value_name = "WHEN")]
    length: Option<String>,
    /// A private note
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// What they are told, now and when they try again
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// Also ban the machine that they last came from, by its MAC and ID0
    #[arg(long)]
    device: bool,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let [length, note, message] = [args.length, args.note, args.message].map(Option::unwrap_or_default);
    let ban = Ban { who: args.who.join(" "), length, note, message, device: args.device };
    let banned = match Operator::at_command_line(dir).ban(ban).await {
        Ok(banned) => banned,
        Err(error) => {
            let reason = error.downcast::<Unmet>()?.to_string();
            let refusal = serde_json::json!({ "error": "not-listed", "reason": reason });
            return super::print(json, &refusal, reason).map(|()| super::exit(false));
        }
    };
    let Banned { person, changed, kicked, has_device } = &banned;
    let mut lines = super::trust::lines(changed);
    lines.push(match kicked {
        true => format!("{person} is banned, and has been logged out."),
        false => format!("{person} is banned. Nobody was logged out."),
    });
    lines.extend(has_device.then(|| "To ban their machine too, run this again with --device.".to_owned()));
    super::print(json, &banned, lines.join("\n")).map(|()| ExitCode::SUCCESS)
}

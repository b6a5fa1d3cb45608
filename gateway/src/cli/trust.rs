//! `gridward trust`: reading and changing the policy.

mod exchange;
mod explain;
mod set;

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
    time::SystemTime,
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    datadir::policy_file::PolicyFile,
    ops::{
        Operator,
        policy::{Changed, describe, load},
    },
};

/// The most lines of one kind that a report prints. `--json` has them all.
const MAX_LINES_SHOWN: usize = 40;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the default, the named grids and the rules
    List,
    /// Give a level to a grid, host, address, avatar or viewer
    Set(Box<set::Set>),
    /// Remove a rule, or a named grid with its keys and its rules
    Remove(set::Whom),
    /// Print a code with which another grid becomes a partner
    Invite(super::invite::Invite),
    /// Become partners with the grid that sent a code
    Accept(super::invite::Accept),
    /// Take back the last change
    Undo,
    /// Add rules from an ini file, a DreamGrid ban list, CSV, a plain list or an export
    Import(exchange::Import),
    /// Print the policy in a form that `import` reads back
    Export(exchange::Export),
    /// Say whether a crossing would be admitted, and why (exit 0 admitted, 1 refused)
    Explain(Box<explain::Explain>),
}

/// What a command has to say, in both forms.
struct Report {
    text: String,
    json: Value,
    status: ExitCode,
}

pub(crate) async fn run(args: Args, dir: &Path, json: bool) -> Result<ExitCode> {
    let (operator, now) = (Operator::at_command_line(dir), SystemTime::now());
    let report = match args.command {
        Command::List => {
            let (lines, json) = describe::list(&load(dir, now)?, now);
            Report::new(lines, json)
        }
        Command::Set(set) => operator.edit_policy(set.plan(), false).await?.into(),
        Command::Remove(whom) => operator.edit_policy(|_, _| whom.subject().removal(), false).await?.into(),
        Command::Invite(invite) => return invite.run(&operator, json).await,
        Command::Accept(accept) => return accept.run(&operator, json).await,
        Command::Undo => {
            let kept = operator.undo(None).await?.1.display().to_string();
            Report::new([format!("Undone. The policy as it was is kept in {kept}.")], json!({ "kept": kept }))
        }
        Command::Import(import) => import.run(&operator).await?.into(),
        Command::Export(export) => export.run(&PolicyFile::in_dir(dir))?,
        Command::Explain(explain) => explain.run(&load(dir, now)?, now)?,
    };
    let text = if json { format!("{}\n", report.json) } else { report.text };
    match io::stdout().write_all(text.as_bytes()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(report.status),
    }
}

impl Report {
    fn new(lines: impl IntoIterator<Item = String>, json: Value) -> Self {
        Self { text: lines.into_iter().map(|line| line + "\n").collect(), json, status: ExitCode::SUCCESS }
    }
}

impl From<Changed> for Report {
    fn from(changed: Changed) -> Self {
        let Changed { changes, warnings, dry_run } = &changed;
        let mut lines = shortened(changes);
        lines.extend(shortened(warnings).iter().map(|warning| format!("note: {warning}")));
        if *dry_run {
            lines.push("This was a dry run: nothing was changed.".to_owned());
        } else if changes.is_empty() {
            lines.push("Nothing was changed.".to_owned());
        }
        Self::new(lines, json!(changed))
    }
}

fn shortened(lines: &[String]) -> Vec<String> {
    let hidden = lines.len().saturating_sub(MAX_LINES_SHOWN);
    let more = (hidden > 0).then(|| format!("… and {hidden} more"));
    lines.iter().take(MAX_LINES_SHOWN).cloned().chain(more).collect()
}

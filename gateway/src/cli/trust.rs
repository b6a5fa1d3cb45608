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
use gridward_datadir::policy_file::PolicyFile;
use serde_json::{Value, json};

use crate::ops::{
    Operator,
    policy::{Changed, describe, load},
};

/// The most changes that a report prints. `--json` has them all.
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
    /// List the invites that are open, or withdraw one
    Invites(super::invite::Invites),
    /// Become partners with the grid that sent a code
    Accept(super::invite::Accept),
    /// Take back the last change
    Undo,
    /// Add rules from an ini file, a DreamGrid ban list, CSV, a plain list or an export
    Import(exchange::Import),
    /// List the imports, or show what one of them left out
    Imports(exchange::Imports),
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
        Command::Set(set) => set.run(&operator).await?.into(),
        Command::Remove(whom) => {
            operator.edit_policy(Box::new(|_, _| whom.subject().removal()), false).await?.into()
        }
        Command::Invite(invite) => return invite.run(&operator, json).await,
        Command::Invites(invites) => return invites.run(&operator, json).await,
        Command::Accept(accept) => return accept.run(&operator, json).await,
        Command::Undo => {
            let (changes, kept) = operator.undo(None).await?;
            let (mut lines, kept) = (shortened(&changes), kept.display().to_string());
            lines.push(format!("Undone. The policy as it was is kept in {kept}."));
            Report::new(lines, json!({ "changes": changes, "kept": kept }))
        }
        Command::Import(import) => import.run(&operator).await?.into(),
        Command::Imports(imports) => imports.run(&operator).await?,
        Command::Export(export) => export.run(&PolicyFile::in_dir(dir))?,
        Command::Explain(explain) => explain.run(&operator).await?,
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
        Self::new(lines(&changed), json!(changed))
    }
}

/// What an edit did, for people.
pub(super) fn lines(changed: &Changed) -> Vec<String> {
    let Changed { changes, afterwards, warnings, blocked_here, dry_run, .. } = changed;
    let mut lines = [shortened(changes), afterwards.clone()].concat();
    lines.extend(warnings.iter().map(|warning| format!("note: {warning}")));
    if !blocked_here.is_empty() {
        lines.extend(shortened(&Vec::from_iter(
            blocked_here.iter().map(|it| format!("blocked, but still here: {it}")),
        )));
        lines.extend((!dry_run).then(|| "To send them home, run: gridward kick --blocked".to_owned()));
    }
    if *dry_run {
        lines.extend(changes.is_empty().then(|| "Nothing would change.".to_owned()));
        lines.push("This was a dry run: nothing was changed.".to_owned());
    } else if changes.is_empty() {
        lines.push("Nothing was changed.".to_owned());
    }
    lines
}

fn shortened(lines: &[String]) -> Vec<String> {
    let hidden = lines.len().saturating_sub(MAX_LINES_SHOWN);
    let more = (hidden > 0).then(|| format!("… and {hidden} more"));
    lines.iter().take(MAX_LINES_SHOWN).cloned().chain(more).collect()
}

//! `gridward trust`: reading and changing the policy.

mod exchange;
mod explain;
mod list;
mod set;
mod sources;

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
    time::SystemTime,
};

use anyhow::Result;
use gridward_trust::policy::Edited;
use serde_json::{Value, json};

pub(crate) use self::{
    exchange::import_edit,
    explain::{Explain, place},
    list::{plain_words, run as list},
    set::{Set, Whom},
};
use crate::{
    config::Config,
    policy_file::{Loaded, PolicyFile},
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
pub(crate) struct Report {
    pub(crate) text: String,
    pub(crate) json: Value,
    status: ExitCode,
}

pub(crate) async fn run(args: Args, dir: &Path, json: bool) -> Result<ExitCode> {
    let (file, now) = (PolicyFile::in_dir(dir), SystemTime::now());
    let report = match args.command {
        Command::List => list::run(&load(dir, now)?, now),
        Command::Set(set) => Report::of_edit(&file.edit(&set.edit(&file, now)?, now)?),
        Command::Remove(whom) => Report::of_edit(&file.edit(&whom.removal()?, now)?),
        Command::Invite(invite) => return invite.run(dir, json),
        Command::Accept(accept) => return accept.run(dir, json).await,
        Command::Undo => {
            let kept = file.undo()?.display().to_string();
            Report::new([format!("Undone. The policy as it was is kept in {kept}.")], json!({ "kept": kept }))
        }
        Command::Import(import) => import.run(&file, now)?,
        Command::Export(export) => export.run(&file)?,
        Command::Explain(explain) => explain.run(&load(dir, now)?, now)?,
    };
    let text = if json { format!("{}\n", report.json) } else { report.text };
    match io::stdout().write_all(text.as_bytes()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(report.status),
    }
}

/// The policy, with a warning too if this grid cannot apply all of it.
pub(super) fn load(dir: &Path, now: SystemTime) -> Result<Loaded> {
    const NO_LEVELS: &str = "rules with user_level match nobody here, since only Robust tells a resident's \
        level: set private_url, or write them without it";
    let mut loaded = PolicyFile::in_dir(dir).load(now)?;
    if loaded.policy.uses_user_levels() && Config::load(dir).is_ok_and(|config| config.private_url.is_none())
    {
        loaded.warnings.push(NO_LEVELS.to_owned());
    }
    Ok(loaded)
}

impl Report {
    fn new(lines: impl IntoIterator<Item = String>, json: Value) -> Self {
        Self { text: lines.into_iter().map(|line| line + "\n").collect(), json, status: ExitCode::SUCCESS }
    }

    fn of_edit(edited: &Edited) -> Self {
        Self::of_changes(&edited.changes, &edited.warnings, false)
    }

    fn of_changes(changes: &[String], warnings: &[String], dry_run: bool) -> Self {
        let mut lines = shortened(changes);
        lines.extend(shortened(warnings).iter().map(|warning| format!("note: {warning}")));
        if dry_run {
            lines.push("This was a dry run: nothing was changed.".to_owned());
        } else if changes.is_empty() {
            lines.push("Nothing was changed.".to_owned());
        }
        Self::new(lines, json!({ "changes": changes, "warnings": warnings, "dry_run": dry_run }))
    }
}

fn shortened(lines: &[String]) -> Vec<String> {
    let hidden = lines.len().saturating_sub(MAX_LINES_SHOWN);
    let more = (hidden > 0).then(|| format!("… and {hidden} more"));
    lines.iter().take(MAX_LINES_SHOWN).cloned().chain(more).collect()
}

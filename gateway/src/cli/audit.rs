//! `gridward audit`: reads, checks and prunes the record of crossings.

mod export;
mod filter;
mod list;
mod quarantine;
mod show;
mod verify;

use std::{io, io::Write, path::Path, process::ExitCode};

use gridward_store::Store;
use gridward_trust::audit::export::json_line;
use gridward_wire::text::{count, printable};
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use crate::ops::Operator;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List trips, newest first
    List(list::Args),
    /// Tell one trip's story
    Show(show::Args),
    /// Write out trips, the whole log, a checkpoint or a quarantined object
    Export(export::Args),
    /// Check that the log has not been changed (exit 0 if intact, 1 if not)
    Verify(verify::Args),
    /// Go on without the records that a deleted, emptied or replaced database has lost
    AcceptLoss,
    /// Remove everything about one person, for good
    Erase {
        /// The avatar's id, as `audit show` gives it. A name will not do: anyone can take one
        avatar: Uuid,
    },
    /// List the objects that wait in quarantine, newest first
    Quarantine {
        /// Go on from the number that ended the page before
        #[arg(long, value_name = "NUMBER")]
        before: Option<i64>,
    },
    /// Delete a quarantined object that is not to be released
    Dismiss {
        /// The object's number, as `audit quarantine` gives it
        number: i64,
    },
    /// Clear a quarantined object, so that its owner may wear it home
    Release {
        /// The object's number, as `audit show` gives it
        number: i64,
    },
}

pub(crate) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::List(args) => list::run(args, dir, json).await?,
        Command::Show(args) => show::run(args, &open(dir)?, json).await?,
        Command::Export(args) => export::run(args, dir, json).await?,
        Command::Verify(args) => return verify::run(args, dir, json).await,
        Command::AcceptLoss => {
            let accepted = Operator::at_command_line(dir).accept_loss().await?;
            let text =
                if accepted { "The loss is accepted, and on record." } else { "No records are missing." };
            super::print(json, &json!({ "accepted": accepted }), text)?;
        }
        Command::Erase { avatar } => erase(avatar, dir, json).await?,
        Command::Quarantine { before } => quarantine::list(before, dir, json).await?,
        Command::Dismiss { number } => quarantine::dismiss(number, dir, json).await?,
        Command::Release { number } => release(number, dir, json).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn open(dir: &Path) -> anyhow::Result<Store> {
    Operator::at_command_line(dir).store().cloned()
}

async fn erase(avatar: Uuid, dir: &Path, json: bool) -> anyhow::Result<()> {
    let operator = Operator::at_command_line(dir);
    let warnings = operator.erasure_warnings(avatar).await?;
    let erased = operator.erase(avatar).await?;
    if json {
        return print_json(&json!({ "erased": erased, "warnings": warnings }));
    }
    let mut out = io::stdout();
    warnings.iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))?;
    if erased.records + erased.other == 0 {
        writeln!(out, "Nothing is kept about {avatar}.")?;
    } else {
        let (trips, records) = (count(erased.trips, "trip"), count(erased.records, "record"));
        writeln!(out, "Erased {trips}, {records} and {}.", count(erased.other, "other item"))?;
        writeln!(out, "Backups, exports and the policy are not touched.")?;
    }
    if erased.mentions_kept > 0 {
        writeln!(
            out,
            "Kept {} of other people in which the id occurs.",
            count(erased.mentions_kept, "record")
        )?;
    }
    Ok(())
}

async fn release(number: i64, dir: &Path, json: bool) -> anyhow::Result<()> {
    let held = Operator::at_command_line(dir).release(number).await?;
    if json {
        return print_json(&json!({ "released": held }));
    }
    let name = printable(&held.name);
    writeln!(io::stdout(), "Released '{name}': it is in its owner's My Suitcase.")?;
    Ok(())
}

fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", json_line(value))?)
}

//! `gridward audit`: reads, checks and prunes the record of crossings.

mod export;
mod filter;
mod list;
mod show;
mod verify;

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
    time::SystemTime,
};

use anyhow::{Context, ensure};
use gridward_trust::audit::export::json_line;
use gridward_wire::text::printable;
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use crate::{
    config::{self, Config},
    store::{self, Store},
};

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
    /// Remove everything about one person, for good
    Erase {
        /// The avatar's id, as `audit show` gives it. A name will not do: anyone can take one
        avatar: Uuid,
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
        Command::Erase { avatar } => erase(avatar, &open(dir)?, json).await?,
        Command::Release { number } => release(number, &open(dir)?, json).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Opens the store, but never starts one in a directory that is not a gateway's. A backup's own file
/// is opened, whichever database its config names.
pub(super) fn open(dir: &Path) -> anyhow::Result<Store> {
    let cannot_read = || format!("cannot read {}", dir.display());
    let has_file = store::has_file(dir).with_context(cannot_read)?;
    ensure!(
        has_file || dir.join(config::FILE_NAME).try_exists().with_context(cannot_read)?,
        "{} is not a gateway's directory: name one with --dir, or make one with `gridward init`",
        dir.display()
    );
    let mut url = Config::database_in(dir)?;
    if let Some(url) = url.take_if(|_| has_file) {
        let file = dir.join(store::FILE_NAME);
        writeln!(io::stderr(), "Using {}, which has not been moved into {url}.", file.display())?;
    }
    Store::open(dir, url.as_ref()).with_context(|| store::cannot_open(dir, url.as_ref()))
}

async fn erase(avatar: Uuid, store: &Store, json: bool) -> anyhow::Result<()> {
    let erased = store.erase(SystemTime::now(), avatar).await;
    let erased = erased.context("the erasure is not complete, and can safely be run again")?;
    if json {
        return print_json(&json!({ "erased": erased }));
    }
    let mut out = io::stdout();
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

async fn release(number: i64, store: &Store, json: bool) -> anyhow::Result<()> {
    let held = store.release(SystemTime::now(), number).await?.with_context(|| not_held(number))?;
    if json {
        return print_json(&json!({ "released": held }));
    }
    let name = printable(&held.name);
    writeln!(io::stdout(), "Released '{name}': a homecoming now lets this very object through.")?;
    writeln!(
        io::stdout(),
        "To load it into a region: gridward audit export --held {number} --output object.xml"
    )?;
    Ok(())
}

fn not_held(number: i64) -> String {
    format!(
        "nothing in quarantine has the number {number}; `gridward audit show TRIP` lists what a trip left there"
    )
}

fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", json_line(value))?)
}

/// "1 trip", "2 trips".
fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

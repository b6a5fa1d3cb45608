//! The command line. Every command exits with 0 for good, 1 for a finding or a refusal, and 2 if
//! it could not run.

mod address;
mod audit;
mod backup;
mod ban;
mod check;
mod demo;
mod doctor;
mod init;
mod invite;
mod keys;
mod kick;
mod link;
mod lookup;
mod manual;
mod move_database;
mod serve;
#[cfg(windows)]
mod service;
mod status;
mod trust;
mod vet;
mod who;

use std::{
    fmt::Display,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, parser::ValueSource};
use serde::Serialize;
use serde_json::json;

use crate::refusal::Refusal;

const FINDING: u8 = 1;
const COULD_NOT_RUN: u8 = 2;

/// A Hypergrid federation gateway for unmodified OpenSimulator grids.
#[derive(Parser)]
#[command(name = "gridward", version)]
struct Cli {
    /// The gateway's directory: config, policy, keys and database
    #[arg(long, global = true, env = "GRIDWARD_DIR", default_value = "gridward-data")]
    dir: PathBuf,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a traveller cross between two practice grids, on this machine alone
    Demo(demo::Args),
    /// Write keys, a config, a policy and the simulators' hook. Run again, it writes only the hook
    Init(init::Args),
    /// Run the gateway
    Serve(serve::Args),
    /// Install or remove the Windows service
    #[cfg(windows)]
    Service(service::Args),
    /// Ask the running gateway how it is
    Status,
    /// Check the files, and say in plain words who can come in and go out
    Check,
    /// Find out why teleports fail: here, or on the way to an address
    Doctor(doctor::Args),
    /// See and change who may come in and go out
    Trust(trust::Args),
    /// List who is here, and which residents are abroad
    Who,
    /// End someone's stay on this grid, or clear a ghost
    Kick(kick::Args),
    /// Ban someone, and log them out if they are here
    Ban(ban::Args),
    /// Look a region up on another grid
    Lookup(lookup::Args),
    /// Print the map search and the hop:// link for an address
    Link(link::Args),
    /// Read a Hypergrid address in any spelling; uses no network
    Address(address::Args),
    /// Compare two AgentData files, plain or gzipped
    Vet(vet::Args),
    /// Read, export, verify and erase the record of crossings
    Audit(audit::Args),
    /// Show this gateway's key, or rotate it
    Keys(keys::Args),
    /// Copy the database, keys, config and policy; safe while serving
    Backup(backup::Args),
    /// Move gridward.db into the empty PostgreSQL database that the config names
    MoveDatabase,
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Print the man page
    Manual(manual::Manual),
}

pub(crate) async fn run() -> ExitCode {
    let matches = Cli::command().get_matches();
    let Cli { dir, json, command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // The default and the environment name a real gateway's directory, which is no place for a demo.
    let typed_dir = (matches.value_source("dir") == Some(ValueSource::CommandLine)).then_some(&*dir);
    // `audit verify`, the one with a verdict, sees to its own exit status.
    let only_lists =
        matches!(command, Command::Audit(_) | Command::Who | Command::Completions(_) | Command::Manual(_));
    let result = match command {
        Command::Demo(args) => demo::run(args, typed_dir, json).await,
        Command::Init(args) => init::run(args, &dir, json),
        Command::Serve(args) => serve::run(args, &dir, json).await,
        #[cfg(windows)]
        Command::Service(args) => service::run(args, &dir, json),
        Command::Status => status::run(&dir, json).await,
        Command::Who => who::run(&dir, json).await,
        Command::Kick(args) => kick::run(args, &dir, json).await,
        Command::Ban(args) => ban::run(args, &dir, json).await,
        Command::Trust(args) => trust::run(args, &dir, json).await,
        Command::Check => check::run(&dir, json),
        Command::Doctor(args) => doctor::run(args, &dir, json).await,
        Command::Lookup(args) => lookup::run(args, &dir, json).await,
        Command::Link(args) => link::run(args, &dir, json),
        Command::Address(args) => address::run(args, json),
        Command::Vet(args) => vet::run(args, json),
        Command::Audit(args) => audit::run(args, &dir, json).await,
        Command::Keys(args) => keys::run(args, &dir, json).await,
        Command::Backup(args) => backup::run(args, &dir, json).await,
        Command::MoveDatabase => move_database::run(&dir, json),
        Command::Completions(args) => args.run(json),
        Command::Manual(args) => args.run(json),
    };
    result.unwrap_or_else(|error| {
        // `gridward audit list | head` is no failure, but a verdict cut short is not a good one.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return if only_lists { ExitCode::SUCCESS } else { ExitCode::from(COULD_NOT_RUN) };
        }
        if json {
            let _ = print(true, &json!({ "error": format!("{error:#}") }), "");
        }
        let _ = writeln!(anstream::stderr(), "gridward: {error:#}");
        ExitCode::from(COULD_NOT_RUN)
    })
}

/// Prints a command's result, for programs or for people.
fn print(json: bool, value: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
    match json {
        true => Ok(writeln!(io::stdout(), "{}", serde_json::to_string(value)?)?),
        false => Ok(writeln!(anstream::stdout(), "{text}")?),
    }
}

/// Prints a refusal, which is a finding and no failure to run.
fn refused(json: bool, refusal: &Refusal) -> anyhow::Result<ExitCode> {
    print(json, &refusal.to_json(), refusal).map(|()| exit(false))
}

/// The lines of a table with no borders.
fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::NOTHING).set_header(headings).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

/// A time for people.
fn minute(at: gridward_trust::audit::Timestamp) -> String {
    format!("{at:.16} UTC").replacen('T', " ", 1)
}

fn exit(good: bool) -> ExitCode {
    if good { ExitCode::SUCCESS } else { ExitCode::from(FINDING) }
}

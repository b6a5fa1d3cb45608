//! `audit verify`.

use std::{
    io,
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, bail, ensure};
use gridward_certs::Pin;
use gridward_datadir::{files, keys};
use gridward_store::StoreError;
use gridward_trust::audit::{Fault, Verification, Verifier, export::Line};
use gridward_wire::{Malformed, text::count};

use super::{open, print_json};
use crate::cli;

/// Room for the longest record, which is the erasure of some millions.
const MAX_LINE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Check a file from `audit export --log` rather than the database
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// A file of checkpoints from `audit export --checkpoint`, which the log must agree with
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Believe this key, rather than those in the gateway's directory; repeat it for each key
    #[arg(long, value_name = "sha256:…")]
    key: Vec<Pin>,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let keys = if args.key.is_empty() {
        keys::own_pins(dir)
            .context("no key to check signatures with: give --dir, or the gateway's key with --key")?
    } else {
        args.key
    };
    let mut verifier = gridward_store::verifier(keys);
    for path in &args.checkpoint {
        add_checkpoints(&mut verifier, path)?;
    }
    let found = match &args.file {
        Some(path) => check_file(verifier, path)?,
        None => check_database(verifier, dir).await?,
    };
    let printed = if json {
        print_json(&found)
    } else {
        print(&found, !args.checkpoint.is_empty()).map_err(Into::into)
    };
    // A failure to print may pass for success, as with a closed pipe, so a fault comes first.
    if found.intact {
        printed?;
    }
    Ok(cli::exit(found.intact))
}

async fn check_database(mut verifier: Verifier, dir: &Path) -> anyhow::Result<Verification> {
    match open(dir) {
        Ok(store) => Ok(store.verify(verifier).await?),
        Err(error) => {
            let Some(damage @ StoreError::Damaged(_)) = error.downcast_ref() else { return Err(error) };
            verifier.fault(Fault::Storage(Malformed::new(damage).to_string()));
            Ok(verifier.finish())
        }
    }
}

fn check_file(mut verifier: Verifier, path: &Path) -> anyhow::Result<Verification> {
    let (mut is_signed, mut has_records) = (false, false);
    read_lines(path, |line| {
        match line {
            Ok(Line::Checkpoint(checkpoint)) => {
                is_signed = true;
                verifier.checkpoint(&checkpoint);
            }
            Ok(Line::Record(record)) => {
                has_records = true;
                verifier.record(&record);
            }
            Err(cause) => verifier.fault(Fault::Storage(cause.to_string())),
        }
        Ok(())
    })?;
    ensure!(is_signed || has_records, "{} is not a log from `gridward audit export --log`", path.display());
    if !is_signed {
        verifier.fault(Fault::Storage("the file has no checkpoint, so anyone could have written it".into()));
    }
    Ok(verifier.finish())
}

fn add_checkpoints(verifier: &mut Verifier, path: &Path) -> anyhow::Result<()> {
    let mut found = false;
    read_lines(path, |line| {
        if let Line::Checkpoint(checkpoint) = line? {
            found = true;
            verifier.checkpoint(&checkpoint);
        }
        Ok(())
    })?;
    ensure!(found, "{} holds no checkpoint", path.display());
    Ok(())
}

/// Gives `each` every line that is not blank.
fn read_lines(
    path: &Path,
    mut each: impl FnMut(Result<Line, Malformed>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut read = || {
        let (mut file, mut bytes) = (BufReader::new(files::open_text(path)?), Vec::new());
        for number in 1.. {
            bytes.clear();
            match file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? as u64 {
                0 => break,
                MAX_LINE_BYTES => bail!("line {number} is longer than any record"),
                _ => {}
            }
            let text = String::from_utf8_lossy(&bytes);
            if !text.trim().is_empty() {
                each(
                    Line::parse(&text)
                        .map_err(|cause| Malformed::new(format_args!("line {number}: {cause}"))),
                )?;
            }
        }
        Ok(())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn print(found: &Verification, has_kept_checkpoint: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if !found.intact {
        writeln!(out, "NOT intact: {}.", count(found.fault_count, "fault"))?;
        found.faults.iter().try_for_each(|fault| writeln!(out, "  {fault}"))?;
        if found.fault_count > found.faults.len() as u64 {
            writeln!(out, "  and {} more", found.fault_count - found.faults.len() as u64)?;
        }
        return Ok(());
    }
    if found.records == 0 {
        return writeln!(out, "Intact: the log is empty.");
    }
    writeln!(out, "Intact: records {} to {}.", found.first, found.last)?;
    if found.removed > 0 {
        writeln!(out, "Emptied by signed erasure or retention: {}.", count(found.removed, "record"))?;
    }
    if found.signed_through < found.last {
        writeln!(
            out,
            "Not yet under a checkpoint: records from {}.",
            (found.signed_through + 1).max(found.first)
        )?;
    }
    if found.outlived_checkpoints > 0 {
        writeln!(
            out,
            "Older than the log, so of no use: {}.",
            count(found.outlived_checkpoints, "checkpoint")
        )?;
    }
    if !has_kept_checkpoint {
        writeln!(out, "To rule out a cut tail too, give --checkpoint a checkpoint that was kept elsewhere.")?;
    }
    Ok(())
}

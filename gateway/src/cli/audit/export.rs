//! `audit export`.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, ensure};
use gridward_certs::Pin;
use gridward_store::{Store, TripFilter};
use gridward_trust::{
    audit::{
        Record,
        export::{BYTE_ORDER_MARK, ENTRY_COLUMNS, Line, TRIP_COLUMNS, entry_cells, json_line, trip_cells},
    },
    vetting,
};
use gridward_wire::text::count;
use tempfile::NamedTempFile;

use super::filter::Filter;
use crate::ops::Operator;

/// Trips in memory at once.
const PAGE: usize = 1000;

type Out = BufWriter<Box<dyn Write + Send>>;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("other").args(["log", "checkpoint", "held"]).conflicts_with("Filter")))]
pub(super) struct Args {
    /// Every record rather than a row for each trip. As JSON Lines it can be verified elsewhere
    #[arg(long)]
    log: bool,
    /// A signed checkpoint, to keep somewhere safer than this machine
    #[arg(long)]
    checkpoint: bool,
    /// A quarantined object, as a file for the region console's `load xml2`
    #[arg(long, value_name = "NUMBER")]
    held: Option<i64>,
    /// The quarantined object exactly as it came, with its script state
    #[arg(long, requires = "held")]
    raw: bool,
    /// [default: csv for trips; jsonl for the log, or with --json]
    #[arg(long, conflicts_with_all = ["checkpoint", "held"])]
    format: Option<Format>,
    /// A new file to write, rather than standard output. As CSV it starts with the mark that Excel needs
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Jsonl,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<()> {
    let Some(path) = args.output.clone() else {
        ensure!(
            args.held.is_none() || !io::stdout().is_terminal(),
            "an object from another grid is not fit for a terminal: name a file with --output"
        );
        return export(args, dir, json, BufWriter::new(Box::new(io::stdout()))).await;
    };
    // The file is its owner's alone, and gets its name only once it is whole.
    let cannot_write = || format!("cannot write {}", path.display());
    ensure!(!path.exists(), "{} exists already", path.display());
    let draft = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(""))).with_context(cannot_write)?;
    export(args, dir, json, BufWriter::new(Box::new(draft.as_file().try_clone()?))).await?;
    draft.as_file().sync_all().with_context(cannot_write)?;
    draft.persist_noclobber(&path).map_err(|failure| failure.error).with_context(cannot_write)?;
    Ok(())
}

async fn export(args: Args, dir: &Path, json: bool, mut out: Out) -> anyhow::Result<()> {
    let operator = Operator::at_command_line(dir);
    let store = operator.store()?;
    let format = args.format.unwrap_or(if json || args.log { Format::Jsonl } else { Format::Csv });
    // Programs read standard output, and few of them expect the mark.
    if format == Format::Csv && args.output.is_some() && args.held.is_none() && !args.checkpoint {
        out.write_all(BYTE_ORDER_MARK.as_bytes())?;
    }
    if let Some(number) = args.held {
        out.write_all(&held(&operator, number, args.raw).await?)?;
    } else if args.checkpoint {
        let checkpoint = store.checkpoint(SystemTime::now()).await?.context("the log is still empty")?;
        eprintln!("Signed at record {} by {}", checkpoint.seq, Pin::of(&checkpoint.signature.key));
        write_line(&mut out, Line::Checkpoint(checkpoint))?;
    } else if !args.log {
        trips(store, args.filter.resolve(&operator).await?, format, &mut out).await?;
    } else if format == Format::Csv {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(ENTRY_COLUMNS)?;
        return Ok(store.export_log(table, write_row).await??.flush()?);
    } else {
        // A full disk is a good reason to export, so it must not prevent it.
        match store.checkpoint(SystemTime::now()).await {
            Ok(Some(checkpoint)) => eprintln!("Signed by {}", Pin::of(&checkpoint.signature.key)),
            Ok(None) => {}
            Err(error) => eprintln!("The latest records are not signed: {error}"),
        }
        out = store.export_log(out, write_line).await??;
    }
    Ok(out.flush()?)
}

async fn trips(store: &Store, filter: TripFilter, format: Format, out: &mut Out) -> anyhow::Result<()> {
    let mut after = None;
    loop {
        let page = store.trips(filter.clone(), after, PAGE).await?;
        if format == Format::Csv {
            let mut table = csv::Writer::from_writer(&mut *out);
            if after.is_none() {
                table.write_record(TRIP_COLUMNS)?;
            }
            page.trips.iter().try_for_each(|trip| table.write_record(trip_cells(trip))).map_err(io_error)?;
            table.flush()?;
        } else {
            page.trips.iter().try_for_each(|trip| writeln!(out, "{}", json_line(trip)))?;
        }
        after = page.next;
        if after.is_none() {
            return Ok(());
        }
    }
}

async fn held(operator: &Operator, number: i64, raw: bool) -> anyhow::Result<Vec<u8>> {
    let (_, object) = operator.held(number).await?;
    if raw {
        return Ok(object);
    }
    let export =
        vetting::export(&object).context("this object cannot be made loadable; --raw gives it as it came")?;
    if !export.assets.is_empty() {
        eprintln!("It names {}, which the file does not contain.", count(export.assets.len(), "asset"));
    }
    Ok(export.xml2.into_bytes())
}

fn write_line(out: &mut Out, line: Line) -> io::Result<()> {
    writeln!(out, "{}", line.encode().map_err(io::Error::other)?)
}

fn write_row(table: &mut csv::Writer<Out>, line: Line) -> io::Result<()> {
    if let Line::Record(Record { seq, at, content: Some(content), .. }) = line {
        table.write_record(entry_cells(seq, at, &serde_json::from_str(&content.entry)?)).map_err(io_error)?;
    }
    Ok(())
}

/// Keeps the kind, which csv's own conversion drops, so that a closed pipe is seen as one.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

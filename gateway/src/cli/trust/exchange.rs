//! `trust import`, `trust imports` and `trust export`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use gridward_datadir::policy_file::PolicyFile;
use gridward_trust::{
    Level,
    import::{Format, to_csv},
};
use gridward_wire::text::printable;
use serde_json::json;

use super::Report;
use crate::ops::{
    Operator,
    policy::{Changed, import},
};

#[derive(clap::Args)]
pub(super) struct Imports {
    /// Show the lines that this import left out
    name: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Import {
    /// The file; with --retract, the name of its source
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take back every rule that came from this source
    #[arg(long, conflicts_with_all = ["format", "level", "source", "skip_unreadable"])]
    retract: bool,
    /// The file's format, when it is not told rightly from its text
    #[arg(long)]
    format: Option<ImportFormat>,
    /// The level of entries that give none
    #[arg(long, default_value = "blocked")]
    level: Level,
    /// The name to take the import back by [default: the file's name]
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Import the rest although some lines cannot be read
    #[arg(long)]
    skip_unreadable: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ImportFormat {
    Ini,
    Dreamgrid,
    Csv,
    Plain,
    Toml,
}

#[derive(clap::Args)]
pub(super) struct Export {
    #[arg(long, default_value = "toml")]
    format: ExportFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ExportFormat {
    /// The whole policy
    Toml,
    /// Only the rules, without nicknames or keys
    Csv,
}

impl Import {
    pub(super) async fn run(self, operator: &Operator) -> Result<Changed> {
        let Self { file, dry_run, retract, format, level, source, skip_unreadable } = self;
        if retract {
            return operator.retract(file.to_string_lossy().into_owned(), dry_run).await;
        }
        ensure!(source.as_ref().is_none_or(|name| !name.trim().is_empty()), "--source needs a name");
        let (input, source, format) =
            (import::Input::File(file), source.unwrap_or_default(), format.map(Format::from));
        operator.import(import::Import { input, source, format, level, skip_unreadable }, dry_run).await
    }
}

impl Imports {
    pub(super) async fn run(self, operator: &Operator) -> Result<Report> {
        let mut imports = operator.imports().await?;
        if let Some(name) = &self.name {
            imports.retain(|import| import.name == *name);
            ensure!(!imports.is_empty(), "no import is called {}", printable(name));
        }
        let rows = imports.iter().map(|import| {
            let rules =
                format!("{}{}", import.rules, if import.closes_default { ", and the default" } else { "" });
            let added = import.added.clone().unwrap_or("-".into());
            [printable(&import.name), rules, added, import.left_out.len().to_string()]
        });
        let mut lines = match imports.is_empty() {
            true => vec!["Nothing is imported.".to_owned()],
            false => crate::cli::table(["NAME", "RULES", "ADDED", "NOTES"], rows),
        };
        let notes = imports.iter().filter(|_| self.name.is_some()).flat_map(|import| &import.left_out);
        lines.extend(notes.map(|note| format!("note: {}", printable(note))));
        Ok(Report::new(lines, json!({ "imports": imports })))
    }
}

impl From<ImportFormat> for Format {
    fn from(format: ImportFormat) -> Self {
        match format {
            ImportFormat::Ini => Self::Ini,
            ImportFormat::Dreamgrid => Self::DreamGrid,
            ImportFormat::Csv => Self::Csv,
            ImportFormat::Plain => Self::Plain,
            ImportFormat::Toml => Self::Policy,
        }
    }
}

impl Export {
    pub(super) fn run(&self, file: &PolicyFile) -> Result<Report> {
        let text = file.text()?;
        let policy = file.parse(&text)?;
        let (format, text) = match self.format {
            ExportFormat::Toml => ("toml", text),
            ExportFormat::Csv => ("csv", String::from_utf8(to_csv(&policy)?)?),
        };
        let json = json!({ "format": format, "text": text });
        Ok(Report { text, ..Report::new([], json) })
    }
}

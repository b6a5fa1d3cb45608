//! `trust import` and `trust export`.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Result, bail, ensure};
use gridward_trust::{
    Level,
    import::{self, Format},
    policy::{Edit, Rule},
};
use serde_json::json;

use super::{Report, shortened, sources::Sources};
use crate::{
    files::read_bytes,
    policy_file::{MAX_FILE_BYTES, PolicyFile, read_text},
    stock,
};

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
    pub(super) fn run(&self, file: &PolicyFile, now: SystemTime) -> Result<Report> {
        let sources = Sources::load(file);
        let source = self.source.clone().unwrap_or_else(|| sources.name_for(&self.file));
        let (edit, mut warnings) = match self.retract {
            true => (Some(self.retraction(file, source)?), Vec::new()),
            false => self.read(source)?,
        };
        let Some(edit) = edit else { return Ok(Report::of_changes(&[], &warnings, self.dry_run)) };
        if let Edit::Import(source, _) = &edit
            && self.source.is_none()
            && !sources.knows(source)
        {
            self.lifts_nothing(file, &edit, source, now)?;
        }
        let mut edited = if self.dry_run { file.preview(&edit, now) } else { file.edit(&edit, now) }?;
        match &edit {
            Edit::Import(name, _) if !self.dry_run && self.source.is_none() => {
                sources.save(file, name, Some(&self.file))?
            }
            Edit::Retract(name) if !self.dry_run => sources.save(file, name, None)?,
            _ => {}
        }
        warnings.append(&mut edited.warnings);
        Ok(Report::of_changes(&edited.changes, &warnings, self.dry_run))
    }

    /// For an import under a name whose earlier rules may be from another file.
    fn lifts_nothing(&self, file: &PolicyFile, edit: &Edit, source: &str, now: SystemTime) -> Result<()> {
        let (before, after) = (file.parse(&file.text()?)?, file.preview(edit, now)?.policy);
        let kept: HashSet<_> = after.rules().iter().map(Rule::conditions).collect();
        let lifted = before.rules().iter().filter(|rule| !kept.contains(rule.conditions())).count();
        ensure!(
            lifted == 0 || self.dry_run,
            "nothing was imported: that would lift {lifted} rules of an earlier import called {source}. Give \
             --source {source} to replace that import, or another name to keep both"
        );
        Ok(())
    }

    /// The path that was imported will do for the name.
    fn retraction(&self, file: &PolicyFile, source: String) -> Result<Edit> {
        let given = self.file.to_string_lossy();
        let policy = file.parse(&file.text()?)?;
        let is_source =
            policy.rules().iter().any(|rule| rule.source().is_some_and(|own| own.starts_with(&*given)));
        Ok(Edit::Retract(if is_source { given.into_owned() } else { source }))
    }

    fn read(&self, source: String) -> Result<(Option<Edit>, Vec<String>)> {
        let path = &*self.file;
        ensure!(self.level != Level::Partner, "a partner is known by key, which a list cannot give");
        ensure!(path.is_file() || !path.exists(), "{} is not a regular file", path.display());
        let import = match self.format(path)? {
            Format::Policy => return Ok((Some(Edit::Merge(read_text(path)?)), Vec::new())),
            Format::Ini => from_ini(path)?,
            Format::Csv => import::csv(&read_text(path)?, self.level),
            Format::DreamGrid => import::dreamgrid(&read_text(path)?, self.level),
            _ => import::plain(&read_text(path)?, self.level),
        };
        let place = path.display().to_string();
        if !import.faults.is_empty() && !self.skip_unreadable {
            let faults = Vec::from_iter(import.faults.iter().map(|fault| format!("{place}, {fault}")));
            let faults = shortened(&faults).join("\n");
            bail!(
                "nothing was imported: mend the file, name its --format, or give --skip-unreadable\n{faults}"
            );
        }
        Ok(import_edit(import, &place, source))
    }

    fn format(&self, path: &Path) -> Result<Format> {
        Ok(match self.format {
            Some(ImportFormat::Ini) => Format::Ini,
            Some(ImportFormat::Dreamgrid) => Format::DreamGrid,
            Some(ImportFormat::Csv) => Format::Csv,
            Some(ImportFormat::Plain) => Format::Plain,
            Some(ImportFormat::Toml) => Format::Policy,
            // The other readers quote what they cannot read, and an ini file holds passwords.
            None if stock::source_name(path).to_lowercase().split('.').skip(1).any(|part| part == "ini") => {
                Format::Ini
            }
            None => Format::of(&encoding_rs::UTF_8.decode(&read_bytes(path, MAX_FILE_BYTES)?).0),
        })
    }
}

/// The edit for the readable part of the file at `place`, and what to say of the rest.
pub(crate) fn import_edit(
    mut import: import::Import,
    place: &str,
    source: String,
) -> (Option<Edit>, Vec<String>) {
    let mut warnings = std::mem::take(&mut import.warnings);
    warnings.extend(import.faults.iter().map(|fault| format!("skipped {place}, {fault}")));
    if import.rules.is_empty() && !import.closes_arrivals {
        // An empty download must not lift every ban that its source gave before.
        warnings.push(format!("{place} holds no rules"));
        return (None, warnings);
    }
    (Some(Edit::Import(source, import)), warnings)
}

fn from_ini(path: &Path) -> Result<import::Import> {
    let (ini, warnings) = stock::read_ini(path)?;
    let mut import = import::ini(&ini)?;
    import.warnings.extend(warnings);
    if !import.rules.is_empty() || import.closes_arrivals {
        import.warnings.push(stock::STILL_ENFORCED.to_owned());
    }
    Ok(import)
}

impl Export {
    pub(super) fn run(&self, file: &PolicyFile) -> Result<Report> {
        let text = file.text()?;
        let policy = file.parse(&text)?;
        let (format, text) = match self.format {
            ExportFormat::Toml => ("toml", text),
            ExportFormat::Csv => ("csv", String::from_utf8(import::to_csv(&policy)?)?),
        };
        let json = json!({ "format": format, "text": text });
        Ok(Report { text, ..Report::new([], json) })
    }
}

//! `trust import` and `trust export`.

use std::{collections::HashSet, path::PathBuf};

use anyhow::{Result, ensure};
use gridward_trust::{
    Level,
    import::{Format, to_csv},
    policy::{Edit, Policy, Rule},
};
use serde_json::json;

use super::Report;
use crate::{
    datadir::{import_sources::Sources, policy_file::PolicyFile},
    ops::{
        Operator,
        policy::{Changed, import},
    },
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
    pub(super) async fn run(self, operator: &Operator) -> Result<Changed> {
        let Self { file: path, dry_run, retract, format, level, source: named, skip_unreadable } = self;
        let file = PolicyFile::in_dir(&operator.dir);
        let sources = Sources::load(&file);
        let source = named.clone().unwrap_or_else(|| sources.name_for(&path));
        if retract {
            // The path that was imported will do for the name.
            let (given, name) = (path.to_string_lossy().into_owned(), source.clone());
            let plan = move |policy: &Policy, _| {
                let is_source = policy
                    .rules()
                    .iter()
                    .any(|rule| rule.source().is_some_and(|own| own.starts_with(&given)));
                Ok(Edit::Retract(if is_source { given } else { name }))
            };
            let changed = operator.edit_policy(plan, dry_run).await?;
            return if dry_run { Ok(changed) } else { sources.save(&file, &source, None).map(|()| changed) };
        }
        let (input, format) = (import::Input::File(path.clone()), format.map(Format::from));
        let (edit, warnings) =
            import::Import { input, source: source.clone(), format, level, skip_unreadable }.read()?;
        let Some(edit) = edit else { return Ok(Changed { warnings, dry_run, ..Changed::default() }) };
        let is_by_file_name = named.is_none() && matches!(edit, Edit::Import(..)) && !dry_run;
        let may_be_anothers = is_by_file_name && !sources.knows(&source);
        let plan =
            move |policy: &Policy, _| if may_be_anothers { lifting_nothing(edit, policy) } else { Ok(edit) };
        let changed = operator.edit_policy(plan, dry_run).await?;
        if is_by_file_name {
            sources.save(&file, &source, Some(&path))?;
        }
        Ok(Changed { warnings: [warnings, changed.warnings].concat(), ..changed })
    }
}

/// For an import under a name whose earlier rules may be from another file.
fn lifting_nothing(edit: Edit, policy: &Policy) -> Result<Edit> {
    if let Edit::Import(source, import) = &edit {
        let kept: HashSet<_> = import.rules.iter().map(Rule::conditions).collect();
        let is_earlier =
            |rule: &&Rule| rule.source().is_some_and(|own| own.split(", from ").next() == Some(source));
        let lifted =
            policy.rules().iter().filter(is_earlier).filter(|rule| !kept.contains(rule.conditions())).count();
        ensure!(
            lifted == 0,
            "nothing was imported: that would lift {lifted} rules of an earlier import called {source}. Give \
             --source {source} to replace that import, or another name to keep both"
        );
    }
    Ok(edit)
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

//! Imports by their names: making one, listing them, and taking one back.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use gridward_datadir::{import_notes, import_sources::Sources, policy_file::PolicyFile};
use gridward_trust::policy::{Edit, Edited, Policy, Rule};
use serde::Serialize;

use super::{
    Changed,
    import::{Import, Input},
};
use crate::ops::Operator;

/// An import that the policy holds.
#[derive(Default, Serialize)]
pub(crate) struct Imported {
    pub(crate) name: String,
    pub(crate) rules: usize,
    /// Whether it closed the default for coming in.
    pub(crate) closes_default: bool,
    /// The date of its newest rule.
    pub(crate) added: Option<String>,
    /// Printable lines on what it left out, or read in a way that may surprise.
    pub(crate) left_out: Vec<String>,
}

impl Operator {
    /// `None` if the list holds no rules. The lines are those that [`Import::read`] gives.
    pub(crate) async fn preview_import(&self, import: Import) -> Result<(Option<Edited>, Vec<String>)> {
        let (edit, notes) = self.on_policy(|_, _| import.read()).await?;
        let Some(edit) = edit else { return Ok((None, notes)) };
        Ok((Some(self.preview(Box::new(|_, _| Ok(edit))).await?), notes))
    }

    /// A file that is given no `source` goes by its own name, as [`Sources`] keeps them apart.
    pub(crate) async fn import(&self, mut import: Import, dry_run: bool) -> Result<Changed> {
        self.see_through(async move |this| {
            let sources = Sources::load(&PolicyFile::in_dir(&this.dir));
            let unnamed = match &import.input {
                Input::File(path) if import.source.is_empty() => Some(path.clone()),
                _ => None,
            };
            if let Some(path) = &unnamed {
                import.source = sources.name_for(path);
            }
            let source = import.source.clone();
            let (edit, notes) = this.on_policy(|_, _| import.read()).await?;
            let Some(edit) = edit else {
                return Ok(Changed { warnings: notes, dry_run, ..Changed::default() });
            };
            let is_kept = !dry_run;
            let may_be_anothers = is_kept && unnamed.is_some() && !sources.knows(&source);
            let plan = move |policy: &Policy, _| {
                if may_be_anothers { lifting_nothing(edit, policy) } else { Ok(edit) }
            };
            let mut changed = this.edit_policy(Box::new(plan), dry_run).await?;
            changed.warnings.splice(0..0, notes);
            if is_kept {
                let notes = changed.warnings.clone();
                let keep = move |file: &PolicyFile, _| {
                    unnamed.map(|path| sources.save(file, &source, Some(&path))).transpose()?;
                    let policy = file.parse(&file.text()?)?;
                    import_notes::save(file, &source, &notes, &Vec::from_iter(by_name(&policy).into_keys()))
                };
                let failed = this.on_policy(keep).await.err();
                changed
                    .warnings
                    .extend(failed.map(|error| format!("its name and notes were not kept: {error:#}")));
            }
            Ok(changed)
        })
        .await
    }

    /// The path that was imported will do for the name.
    pub(crate) async fn retract(&self, given: String, dry_run: bool) -> Result<Changed> {
        let find = move |file: &PolicyFile, _| {
            let policy = file.parse(&file.text()?)?;
            let is_name = policy.every_rule().any(|rule| rule.is_from(&given));
            Ok(if is_name { given } else { Sources::load(file).name_for(&PathBuf::from(given)) })
        };
        let name = self.on_policy(find).await?;
        let edit = Edit::Retract(name.clone());
        let changed = self.edit_policy(Box::new(|_, _| Ok(edit)), dry_run).await?;
        if !dry_run {
            self.on_policy(move |file, _| Sources::load(file).save(file, &name, None)).await?;
        }
        Ok(changed)
    }

    pub(crate) async fn imports(&self) -> Result<Vec<Imported>> {
        self.on_policy(|file, _| {
            let policy = file.parse(&file.text()?)?;
            let noted = |(name, imported): (&str, _)| Imported {
                name: name.to_owned(),
                left_out: import_notes::load(file, name),
                ..imported
            };
            Ok(by_name(&policy).into_iter().map(noted).collect())
        })
        .await
    }
}

fn by_name(policy: &Policy) -> BTreeMap<&str, Imported> {
    let mut imports = BTreeMap::<_, Imported>::new();
    for (name, rule) in policy.every_rule().skip(1).filter_map(|rule| Some((rule.import()?, rule))) {
        let import = imports.entry(name).or_default();
        let added = rule.attributes().into_iter().find(|(key, _)| *key == "added").map(|(_, date)| date);
        (import.rules, import.added) = (import.rules + 1, import.added.take().max(added));
    }
    if let Some(name) = policy.default_rule().import() {
        imports.entry(name).or_default().closes_default = true;
    }
    imports
}

/// For an import under a name whose earlier rules may be from another file.
fn lifting_nothing(edit: Edit, policy: &Policy) -> Result<Edit> {
    if let Edit::Import(source, import) = &edit {
        let kept: HashSet<_> = import.rules.iter().map(Rule::conditions).collect();
        let earlier = policy.rules().iter().filter(|rule| rule.is_from(source));
        let lifted = earlier.filter(|rule| !kept.contains(rule.conditions())).count();
        ensure!(
            lifted == 0,
            "nothing was imported: that would lift {lifted} rules of an earlier import called {source}. Give \
             --source {source} to replace that import, or another name to keep both"
        );
    }
    Ok(edit)
}

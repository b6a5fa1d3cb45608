//! Changes to a policy's text, which keep its comments and its layout.

mod document;
mod imports;
mod target;

use std::time::SystemTime;

use self::document::{Document, Place};
use super::{
    Condition, Fault, Grid, Policy, PolicyError, Rule, Way, grid::check_nickname, rule::moment_text,
};
use crate::import::Import;

/// One change.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Edit {
    /// Sets keys, making the grid or rule if it is new. An empty list of values removes its key.
    Set(Target, Vec<(&'static str, Vec<String>)>),
    /// Removes a rule, or a grid with every rule that names it.
    Remove(Target),
    /// Adds rules under the name of their source, in place of any that came from it before.
    Import(String, Import),
    /// Takes back all that came from a source.
    Retract(String),
    /// Copies in another policy's text as it is written. Grids and rules that are here already stay.
    Merge(String),
}

/// What an edit is about.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Target {
    /// `[default]`.
    Default,
    /// `[grids.NICKNAME]`.
    Grid(String),
    /// The rule with just these conditions, or the named grid if they are only its URL.
    Rule(Vec<Condition>),
}

/// A policy after an edit.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Edited {
    /// The new file.
    pub text: String,
    /// What it parses to.
    pub policy: Policy,
    /// A printable line for each thing that changed.
    pub changes: Vec<String>,
    /// Printable sentences on what the edit does not do.
    pub warnings: Vec<String>,
}

/// Why an edit was not made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EditError {
    /// The policy was broken before.
    #[error(transparent)]
    Broken(#[from] PolicyError),
    /// The edit makes no sense, or would break the policy.
    #[error(transparent)]
    Refused(#[from] Fault),
}

impl Edit {
    /// Makes the change. What it returns always parses.
    pub fn apply(&self, text: &str, now: SystemTime) -> Result<Edited, EditError> {
        self.apply_to(&Policy::parse(text)?, text, now)
    }

    /// The same, for a caller that has parsed `text` into `before` already.
    pub fn apply_to(&self, before: &Policy, text: &str, now: SystemTime) -> Result<Edited, EditError> {
        let mut editor = Editor {
            before,
            document: Document::parse(text)?,
            now,
            changes: Vec::new(),
            warnings: Vec::new(),
        };
        let mut set = None;
        match self {
            Self::Set(target, settings) => set = Some(editor.set(target, settings)?),
            Self::Remove(target) => editor.remove(target)?,
            Self::Import(source, import) => editor.import(source, import)?,
            Self::Retract(source) => editor.retract(source)?,
            Self::Merge(other) => editor.merge(other)?,
        }
        let Editor { document, mut changes, mut warnings, .. } = editor;
        let text = document.finish();
        let policy = Policy::parse(&text).map_err(|error| Fault { cause: error.cause, mend: error.mend })?;
        if let Some(rule) = set.and_then(|target| policy.rule_for(&target)) {
            changes.push(format!("set {}", rule.summary()));
            warnings.extend(policy.caveats(rule, now));
        }
        Ok(Edited { text, policy, changes, warnings })
    }
}

struct Editor<'a> {
    before: &'a Policy,
    document: Document,
    now: SystemTime,
    changes: Vec<String>,
    warnings: Vec<String>,
}

impl Editor<'_> {
    fn set(&mut self, target: &Target, settings: &[(&str, Vec<String>)]) -> Result<Target, Fault> {
        let target = self.before.resolve(target);
        let old: Vec<_> = self.before.rules_for(&target).collect();
        let (level_settings, others): (Vec<_>, Vec<_>) =
            settings.iter().partition(|(key, _)| ["level", "in", "out"].contains(key));
        let is_new_level = !level_settings.is_empty();
        let mut levels = Rule::default();
        for way in [Way::In, Way::Out] {
            // What has lapsed does not come back with a change to the other way.
            let kept = old.iter().filter(|rule| !is_new_level || rule.is_live(self.now));
            levels.give(way, kept.filter_map(|rule| rule.level(way)).min());
        }
        for (key, values) in level_settings {
            values.iter().try_for_each(|value| levels.set(key, value))?;
        }

        let place = self.place_for(&target)?;
        // A new grid reads best with its URL first.
        let (urls, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|(key, _)| *key == "url");
        urls.iter().for_each(|(key, values): &&(&str, Vec<String>)| self.document.set(&place, key, values));
        self.document.set_levels(&place, &levels);
        if is_new_level {
            // The level is now the operator's own, and lasts until they say otherwise.
            for key in ["expires", "source", "was_in"] {
                self.document.set(&place, key, &[]);
            }
        }
        for (key, values) in others {
            self.document.set(&place, key, values);
        }
        if old.is_empty() {
            self.document.set(&place, "added", &[self.today()]);
        }
        Ok(target)
    }

    /// The one table that speaks for `target` from now on. Others that did are removed.
    fn place_for(&mut self, target: &Target) -> Result<Place, Fault> {
        let mut same = self.before.places_of(target).into_iter();
        let place = match target {
            Target::Default => Place::Default,
            Target::Grid(nickname) => check_nickname(nickname).map(|()| Place::Grid(nickname.clone()))?,
            Target::Rule(conditions) => match same.next() {
                Some(place) => Place::Rule(place),
                None => self.document.add_rule(conditions),
            },
        };
        self.remove_rules(same.collect());
        Ok(place)
    }

    fn remove(&mut self, target: &Target) -> Result<(), Fault> {
        let target = self.before.resolve(target);
        let mut places = self.before.places_of(&target);
        match &target {
            Target::Default => return Err(Fault::new("the default cannot be removed", "set it instead")),
            Target::Grid(nickname) => {
                let known: Vec<_> = self.before.grids.iter().map(Grid::nickname).collect();
                let grid = self
                    .before
                    .grid_named(nickname)
                    .ok_or_else(|| Fault::unknown("nickname", nickname, &known))?;
                places.extend(
                    self.before.places(|rule| {
                        grid.rule.conditions().iter().all(|own| rule.conditions().contains(own))
                    }),
                );
                self.changes.push(format!("removed {}", grid.rule.summary()));
                self.document.remove_grid(nickname);
            }
            Target::Rule(conditions) if places.is_empty() => {
                let cause = format!("there is no rule for just {}", rule_with(conditions));
                return Err(Fault::new(cause, "`gridward trust list` shows the rules"));
            }
            Target::Rule(_) => {}
        }
        self.remove_rules(places);
        Ok(())
    }

    fn add(&mut self, rule: &Rule) {
        let place = self.document.add_rule(rule.conditions());
        for (key, value) in rule.attributes() {
            self.document.set(&place, key, &[value]);
        }
        self.changes.push(format!("added {}", rule.summary()));
    }

    fn remove_rules(&mut self, mut places: Vec<usize>) {
        places.sort_unstable();
        places.dedup();
        let rules = places.iter().filter_map(|&place| self.before.rules().get(place));
        self.changes.extend(rules.map(|rule| format!("removed {}", rule.summary())));
        self.document.remove_rules(&places);
    }

    fn today(&self) -> String {
        moment_text(self.now).chars().take_while(|c| *c != 'T').collect()
    }
}

fn ways(rule: &Rule) -> impl Iterator<Item = Way> {
    [Way::In, Way::Out].into_iter().filter(|way| rule.level(*way).is_some())
}

fn rule_with(conditions: &[Condition]) -> Rule {
    let mut rule = Rule::default();
    conditions.iter().for_each(|condition| rule.require(condition.clone()));
    rule
}

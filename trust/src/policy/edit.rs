//! Changes to a policy's text, which keep its comments and its layout.

mod document;
mod imports;
mod levels;
mod target;

use std::time::SystemTime;

use self::{
    document::{Document, Place},
    levels::Levels,
};
use super::{
    Condition, Fault, Grid, Policy, PolicyError, Rule, Way, condition::Test, grid, grid::check_nickname,
    rule::moment_text,
};
use crate::{Level, import::Import};

/// One change.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Edit {
    /// Sets keys, making the grid or rule if it is new. An empty list of values removes its key.
    ///
    /// A level with `expires` lies over what stood before, which comes back. One without replaces it.
    Set(Target, Vec<(&'static str, Vec<String>)>),
    /// Removes a rule, or a grid with every rule that names it.
    Remove(Target),
    /// Adds rules under the name of their source, in place of any that came from it before.
    Import(String, Import),
    /// Takes back all that came from a source.
    Retract(String),
    /// Copies in another policy's text, under the name of its source. Grids and rules that are here
    /// already stay. A policy that has none takes the text as it is written, as when it is restored.
    Merge(String, String),
    /// Several edits, made as one.
    All(Vec<Edit>),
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
    /// The [difference](Policy::difference). If there is none, the text is as it was.
    pub changes: Vec<String>,
    /// Printable sentences on what holds once an end date has passed.
    pub afterwards: Vec<String>,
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
        let mut edited = self.make(before, text, now)?;
        edited.changes = before.difference(&edited.policy, now);
        if edited.changes.is_empty() {
            (edited.text, edited.policy) = (text.to_owned(), before.clone());
        }
        let is_closed = |policy: &Policy, way| policy.default_level(way, now) == Level::Blocked;
        for way in
            Way::BOTH.into_iter().filter(|way| is_closed(before, *way) && !is_closed(&edited.policy, *way))
        {
            edited.warnings.push(format!("this opens {} to every grid that no rule blocks", way.words()));
        }
        Ok(edited)
    }

    /// All but the difference.
    fn make(&self, before: &Policy, text: &str, now: SystemTime) -> Result<Edited, EditError> {
        let mut editor = Editor { before, document: Document::parse(text)?, now, warnings: Vec::new() };
        let mut set = None;
        match self {
            Self::Set(target, settings) => set = Some(editor.set(target, settings)?),
            Self::Remove(target) => editor.remove(target)?,
            Self::Import(source, import) => editor.import(source, import)?,
            Self::Retract(source) => editor.retract(source)?,
            Self::Merge(source, other) => editor.merge(source, other)?,
            Self::All(edits) => {
                let mut all = editor.finish()?;
                for edit in edits {
                    let next = edit.make(&all.policy, &all.text, now)?;
                    all.afterwards.extend(next.afterwards);
                    all.warnings.extend(next.warnings);
                    (all.text, all.policy) = (next.text, next.policy);
                }
                return Ok(all);
            }
        }
        let mut edited = editor.finish()?;
        if let Some(rule) = set.and_then(|target| edited.policy.rule_for(&target)) {
            edited.afterwards = edited.policy.afterwards(rule, now);
            edited.warnings.extend(edited.policy.caveats(rule, now));
        }
        Ok(edited)
    }
}

struct Editor<'a> {
    before: &'a Policy,
    document: Document,
    now: SystemTime,
    warnings: Vec<String>,
}

impl Editor<'_> {
    fn finish(self) -> Result<Edited, Fault> {
        let text = self.document.finish();
        let policy = Policy::parse(&text).map_err(|error| Fault { cause: error.cause, mend: error.mend })?;
        Ok(Edited { text, policy, changes: Vec::new(), afterwards: Vec::new(), warnings: self.warnings })
    }

    fn set(&mut self, target: &Target, settings: &[(&str, Vec<String>)]) -> Result<Target, Fault> {
        let (before, levels) = (self.before, Levels::read(settings)?);
        let target = before.resolve(target);
        let mut twins = before.places_of(&target);
        let (place, old) = match &target {
            Target::Default
                if levels.until().is_some()
                    && !levels.gives_level()
                    && before.default.temporary().is_empty() =>
            {
                return Err(Fault::new(
                    "the default cannot end",
                    "give the level that is to hold until then",
                ));
            }
            Target::Default => (Place::Default, Some(&before.default)),
            Target::Grid(nickname) => {
                check_nickname(nickname)?;
                twins.extend(self.take_over_urls(nickname, settings));
                (Place::Grid(nickname.clone()), before.grid_named(nickname).map(Grid::rule))
            }
            Target::Rule(conditions) if twins.is_empty() => (self.document.add_rule(conditions), None),
            Target::Rule(_) => {
                let first = twins.remove(0);
                (Place::Rule(first), before.rules().get(first))
            }
        };

        // A new grid reads best with its URL first.
        let others = settings.iter().filter(|(key, _)| !Levels::KEYS.contains(key));
        let (urls, others): (Vec<_>, Vec<_>) = others.partition(|(key, _)| *key == "url");
        urls.iter().for_each(|(key, values)| self.document.set(&place, key, values));
        self.change_levels(&place, old.unwrap_or(&Rule::default()), &levels, false);
        others.iter().for_each(|(key, values)| self.document.set(&place, key, values));
        if old.is_none() {
            self.document.set(&place, "added", &[self.today()]);
        }
        twins.retain(|&twin| {
            before
                .rules()
                .get(twin)
                .is_some_and(|old| !self.change_levels(&Place::Rule(twin), old, &levels, true))
        });
        self.remove_rules(twins);
        Ok(target)
    }

    /// Says whether the entry still gives a level.
    fn change_levels(&mut self, place: &Place, old: &Rule, levels: &Levels, is_twin: bool) -> bool {
        let mut new = old.clone();
        levels.apply(&mut new, is_twin, self.now);
        if new != *old {
            self.document.set_timelines(place, &new);
        }
        let gist = |rule: &Rule| (Way::BOTH.map(|way| rule.level(way)), rule.expires);
        let is_adopted = gist(&new) != gist(old) || levels.gives_level() && levels.until().is_none();
        if is_adopted && !is_twin {
            // The level is now the operator's own, and no import takes it back.
            ["source", "was_in"].into_iter().for_each(|key| self.document.set(place, key, &[]));
        }
        match levels.until().filter(|_| new == *old && levels.gives_level() && !is_twin) {
            Some(end) if end <= self.now => self.warnings.push("that end date has passed".to_owned()),
            Some(_) => self.warnings.push(format!(
                "{old} is {} already{}; to move its end, give an end date and no level",
                old.levels_from(self.now),
                old.import()
                    .map(|name| format!(", for as long as the import {name} stands"))
                    .unwrap_or_default()
            )),
            None => {}
        }
        ways(&new).next().is_some()
    }

    /// The places of the rules for just a URL that `settings` give to a grid. They are its rules from now on.
    fn take_over_urls(&mut self, nickname: &str, settings: &[(&str, Vec<String>)]) -> Vec<usize> {
        let given = settings.iter().filter(|(key, _)| *key == "url").flat_map(|(_, values)| values);
        let Some(url) = given.filter_map(|url| grid::url(url).ok()).next_back() else { return Vec::new() };
        if let Some(known) = self.before.grid_named(nickname) {
            if known.answers_to(&url) {
                return Vec::new();
            }
            self.warnings.push(format!(
                "{nickname} is {} now; its level, keys and rules go to {url}. For another grid, choose another nickname",
                known.url
            ));
        }
        self.before
            .places(|rule| matches!(rule.conditions(), [Condition(Test::Url(own))] if grid::same(own, &url)))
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
        self.document.set_temporary(&place, rule);
    }

    fn remove_rules(&mut self, mut places: Vec<usize>) {
        places.sort_unstable();
        places.dedup();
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

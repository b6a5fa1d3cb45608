//! Edits that bring in many rules, and take them back.

use std::collections::HashSet;

use super::{
    Editor,
    document::{Document, Place},
    ways,
};
use crate::{
    Level,
    import::Import,
    policy::{Fault, Grid, Policy, Rule, Way, rule},
};

/// Stands between an import's name and the source that its file gave for the rule.
const FROM: &str = ", from ";

impl Editor<'_> {
    pub(super) fn import(&mut self, source: &str, import: &Import) -> Result<(), Fault> {
        if source.trim().is_empty() {
            return Err(Fault::new("an import needs a name to be taken back by", "give its source"));
        }
        let reopened = self.take_back(source);
        let own = self.before.rules().iter().filter(|rule| rule.source().is_none() && rule.is_live(self.now));
        let own: HashSet<_> =
            own.flat_map(|rule| ways(rule).map(move |way| (rule.conditions(), way))).collect();
        let mut seen = HashSet::new();
        for rule in &import.rules {
            let named =
                self.before.named_by(rule.conditions()).map(Grid::rule).filter(|own| own.is_live(self.now));
            let mut new = rule.clone();
            for way in ways(rule) {
                if own.contains(&(rule.conditions(), way))
                    || named.is_some_and(|own| own.level(way).is_some())
                {
                    new.give(way, None);
                }
            }
            if new != *rule {
                self.warnings.push(format!("{rule}: your own rule stands"));
            }
            let gist = (rule.conditions(), new.level(Way::In), new.level(Way::Out), new.expires);
            if ways(&new).next().is_none() || !seen.insert(gist) {
                continue;
            }
            new.set(
                "source",
                &rule.source().map_or(source.to_owned(), |first| format!("{source}{FROM}{first}")),
            )?;
            new.added = new.added.or(Some(rule::moment(&self.today())?));
            self.add(&new);
        }
        let arrivals = reopened.unwrap_or(self.before.default_level(Way::In));
        if import.closes_arrivals && arrivals != Level::Blocked {
            self.set_default_arrivals(Level::Blocked, Some((source, arrivals)));
        }
        Ok(())
    }

    pub(super) fn retract(&mut self, source: &str) -> Result<(), Fault> {
        self.take_back(source);
        if self.changes.is_empty() {
            let mut known: Vec<_> = self.before.rules().iter().filter_map(Rule::source).collect();
            known.sort_unstable();
            known.dedup();
            return Err(Fault::unknown("source", source, &known));
        }
        Ok(())
    }

    /// Returns the default for arrivals, if that is put back.
    fn take_back(&mut self, source: &str) -> Option<Level> {
        let is_from = |rule: &Rule| {
            let rest = rule.source().and_then(|own| own.strip_prefix(source));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(FROM))
        };
        self.remove_rules(self.before.places(is_from));
        let was = self.before.default_was_in.filter(|_| is_from(&self.before.default))?;
        self.set_default_arrivals(was, None);
        Some(was)
    }

    fn set_default_arrivals(&mut self, level: Level, import: Option<(&str, Level)>) {
        let mut default = self.before.default.clone();
        default.give(Way::In, Some(level));
        self.document.set_levels(&Place::Default, &default);
        self.document.set(&Place::Default, "source", import.map(|(source, _)| source.to_owned()).as_slice());
        self.document.set(&Place::Default, "was_in", import.map(|(_, was)| was.to_string()).as_slice());
        self.changes.push(format!("set the default for coming in: {level}"));
    }

    pub(super) fn merge(&mut self, text: &str) -> Result<(), Fault> {
        let other = Policy::parse(text).map_err(|error| {
            Fault::new(
                format_args!("line {} of the imported policy: {}", error.line, error.cause),
                error.mend,
            )
        })?;
        let theirs = Document::parse(text)?;
        self.document.copy_settings(&theirs, &other.default);
        if other.default.attributes() != self.before.default.attributes() {
            self.changes.push(format!("set {}", other.default.summary()));
        }
        if other.observe_only != self.before.observe_only {
            self.changes.push(format!("set observe_only: {}", other.observe_only));
        }
        for level in [Level::Untrusted, Level::Trusted, Level::Partner] {
            if other.terms(level) != self.before.terms(level) {
                self.changes.push(format!("set the terms of {level} grids"));
            }
        }
        for grid in &other.grids {
            match self.before.grid_named(&grid.nickname) {
                Some(ours) if ours.answers_to(&grid.url) => {
                    self.warnings.push(format!("{}: your own entry stands", grid.rule));
                }
                Some(ours) => {
                    let cause = format!("`{}` is {} here, but {} there", grid.nickname, ours.url, grid.url);
                    return Err(Fault::new(cause, "rename one of them"));
                }
                None => {
                    self.document.copy_grid(&theirs, &grid.nickname);
                    self.changes.push(format!("added {}", grid.rule.summary()));
                }
            }
        }
        let ours: HashSet<_> = self.before.rules().iter().map(Rule::conditions).collect();
        let held: HashSet<_> = self.before.rules().iter().map(Rule::summary).collect();
        for rule in other.rules() {
            if !ours.contains(rule.conditions()) {
                self.add(rule);
            } else if !held.contains(&rule.summary()) {
                self.warnings.push(format!("{rule}: your own rule stands"));
            }
        }
        Ok(())
    }
}

//! Edits that bring in many rules, and take them back.

use std::collections::{HashMap, HashSet};

use super::{
    Editor,
    document::{Document, Place},
    rule_with, ways,
};
use crate::{
    Level,
    import::Import,
    policy::{Fault, Grid, Policy, Rule, Way, rule},
};

/// Stands between an import's name and the source that its file gave for the rule.
const FROM: &str = ", from ";

impl Rule {
    /// The name of the import that it came with.
    pub fn import(&self) -> Option<&str> {
        self.source()?.split(FROM).next()
    }

    /// Whether taking back `source` takes it back.
    pub fn is_from(&self, source: &str) -> bool {
        let rest = self.source().and_then(|own| own.strip_prefix(source));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(FROM))
    }

    /// Its source, once it has come with the import of this name.
    fn source_within(&self, import: &str) -> String {
        self.source().map_or(import.to_owned(), |first| format!("{import}{FROM}{first}"))
    }
}

impl Policy {
    /// The default, each named grid's rule, and every other rule.
    pub fn every_rule(&self) -> impl Iterator<Item = &Rule> {
        [&self.default].into_iter().chain(self.grids.iter().map(Grid::rule)).chain(self.rules())
    }
}

impl Editor<'_> {
    pub(super) fn import(&mut self, source: &str, import: &Import) -> Result<(), Fault> {
        if source.trim().is_empty() {
            return Err(Fault::new("an import needs a name to be taken back by", "give its source"));
        }
        let (reopened, now) = (self.take_back(source), self.now);
        let earlier = self.before.rules().iter().filter(|rule| rule.is_from(source));
        let mut earlier: HashMap<_, _> = earlier.map(|rule| (rule.conditions(), rule)).collect();
        // A block with an end date does not keep out the rule that is to hold after it.
        let stands = |own: &Rule, way| {
            own.timeline(way, now)
                .iter()
                .any(|period| period.level != Level::Blocked || period.until.is_none())
        };
        let own = self.before.rules().iter().filter(|rule| rule.source().is_none());
        let own =
            own.flat_map(|rule| Way::BOTH.map(|way| stands(rule, way).then_some((rule.conditions(), way))));
        let own: HashSet<_> = own.flatten().collect();
        let (mut seen, mut kept) = (HashSet::new(), Vec::new());
        for rule in &import.rules {
            let named = self.before.named_by(rule.conditions()).map(Grid::rule);
            let mut new = rule.clone();
            for way in ways(rule) {
                if own.contains(&(rule.conditions(), way)) || named.is_some_and(|own| stands(own, way)) {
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
            new.set("source", &rule.source_within(source))?;
            let old = earlier.get(rule.conditions());
            new.added = new.added.or(old.and_then(|old| old.added)).or(Some(rule::moment(&self.today())?));
            new.set_temporary(old.map(|old| old.temporary().to_vec()).unwrap_or_default());
            self.add(&new);
            kept.push(rule.conditions());
        }
        kept.into_iter().for_each(|conditions| _ = earlier.remove(conditions));
        self.keep_temporary(|rule| rule.is_from(source) && earlier.contains_key(rule.conditions()));
        let arrivals = reopened.or(self.before.default.level(Way::In)).unwrap_or(Level::Blocked);
        if import.closes_arrivals && arrivals != Level::Blocked {
            self.set_default_arrivals(Level::Blocked, Some((source, arrivals)));
        }
        Ok(())
    }

    pub(super) fn retract(&mut self, source: &str) -> Result<(), Fault> {
        let all = || self.before.every_rule();
        if !all().any(|rule| rule.is_from(source)) {
            let mut known: Vec<_> = all().filter_map(Rule::import).collect();
            known.sort_unstable();
            known.dedup();
            return Err(Fault::unknown("source", source, &known));
        }
        self.take_back(source);
        self.keep_temporary(|rule| rule.is_from(source));
        for grid in self.before.grids.iter().filter(|grid| grid.rule.is_from(source)) {
            let names_it =
                |rule: &Rule| grid.rule.conditions().iter().all(|own| rule.conditions().contains(own));
            let is_adopted = !grid.rule.temporary().is_empty()
                || self.before.rules().iter().any(|rule| !rule.is_from(source) && names_it(rule));
            if is_adopted {
                self.document.set(&Place::Grid(grid.nickname.clone()), "source", &[]);
                self.warnings
                    .push(format!("{} stays, since you have made rules of your own for it", grid.nickname));
            } else {
                self.document.remove_grid(&grid.nickname);
            }
        }
        Ok(())
    }

    /// Returns the default for arrivals, if that is put back.
    fn take_back(&mut self, source: &str) -> Option<Level> {
        self.remove_rules(self.before.places(|rule| rule.is_from(source)));
        let was = self.before.default_was_in.filter(|_| self.before.default.is_from(source))?;
        self.set_default_arrivals(was, None);
        Some(was)
    }

    /// What the operator laid over an imported rule is their own, and outlives that rule.
    fn keep_temporary(&mut self, is_gone: impl Fn(&Rule) -> bool) {
        for old in self.before.rules().iter().filter(|rule| !rule.temporary().is_empty() && is_gone(rule)) {
            let mut own = rule_with(old.conditions());
            own.set_temporary(old.temporary().to_vec());
            own.set_timelines(Way::BOTH.map(|way| own.timeline(way, self.now)));
            if ways(&own).next().is_some() {
                self.add(&own);
            }
        }
    }

    fn set_default_arrivals(&mut self, level: Level, import: Option<(&str, Level)>) {
        let mut default = self.before.default.clone();
        default.give(Way::In, Some(level));
        self.document.set_levels(&Place::Default, &default);
        self.document.set(&Place::Default, "source", import.map(|(source, _)| source.to_owned()).as_slice());
        self.document.set(&Place::Default, "was_in", import.map(|(_, was)| was.to_string()).as_slice());
    }

    pub(super) fn merge(&mut self, source: &str, text: &str) -> Result<(), Fault> {
        let other = Policy::parse(text).map_err(|error| {
            Fault::new(
                format_args!("line {} of the imported policy: {}", error.line, error.cause),
                error.mend,
            )
        })?;
        let theirs = Document::parse(text)?;
        let is_named = self.before.every_rule().count() > 1 && !source.trim().is_empty();
        self.document.copy_settings(&theirs, &other.default);
        if is_named {
            self.warnings.push("the default, the levels and observe_only are copied too, and only `gridward trust undo` takes those back".into());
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
                    self.document.copy_grid(&theirs, grid);
                    if is_named {
                        let place = Place::Grid(grid.nickname.clone());
                        self.document.set(&place, "source", &[grid.rule.source_within(source)]);
                    }
                }
            }
        }
        let ours: HashSet<_> = self.before.rules().iter().map(Rule::conditions).collect();
        let held: HashSet<_> = self.before.rules().iter().map(Rule::summary).collect();
        for rule in other.rules() {
            if !ours.contains(rule.conditions()) {
                let mut new = rule.clone();
                if is_named {
                    new.set("source", &rule.source_within(source))?;
                }
                self.add(&new);
            } else if !held.contains(&rule.summary()) {
                self.warnings.push(format!("{rule}: your own rule stands"));
            }
        }
        Ok(())
    }
}

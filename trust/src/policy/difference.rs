//! Everything in which two policies differ. Previews, undo and the log all take their words from here.

use std::{collections::HashMap, fmt::Display, time::SystemTime};

use gridward_wire::text::printable;

use super::{Condition, Grid, Policy, Rule, Terms, Way};
use crate::Level;

/// The settings that are set, by their keys in the file.
type Settings = Vec<(&'static str, String)>;

/// The default, a named grid or a rule.
struct Entry<'a> {
    rule: &'a Rule,
    levels: String,
    settings: Settings,
}

impl Policy {
    /// A printable line for each thing that `after` says otherwise, from `now` on.
    ///
    /// Comments, the order of the file and the dates in `added` make no difference.
    pub fn difference(&self, after: &Self, now: SystemTime) -> Vec<String> {
        let mut lines = Vec::new();
        if self.observe_only != after.observe_only {
            lines.push(match after.observe_only {
                true => "set observe_only: true, so nobody is refused, whatever the rules say".to_owned(),
                false => "set observe_only: false, so the rules are enforced".to_owned(),
            });
        }
        for level in [Level::Untrusted, Level::Trusted, Level::Partner] {
            let [old, new] = [self, after].map(|policy| terms(policy.terms(level)));
            lines.extend(changed(format_args!("the terms of {level} grids"), &old, &new));
        }

        let mut subjects = HashMap::<(bool, &[Condition]), [Vec<Entry>; 2]>::new();
        let mut order = Vec::new();
        for (is_after, policy) in [(false, self), (true, after)] {
            for (is_named, entry) in policy.entries(now) {
                let key = (is_named, entry.rule.conditions());
                let [old, new] = subjects.entry(key).or_insert_with(|| {
                    order.push(key);
                    Default::default()
                });
                if is_after { new } else { old }.push(entry);
            }
        }
        for [mut old, mut new] in order.iter().filter_map(|key| subjects.remove(key)) {
            // Several imports may each have a rule for the same thing.
            new.retain(|entry| {
                old.iter().position(|other| other.says(entry)).map(|at| old.remove(at)).is_none()
            });
            let mut new = new.into_iter();
            for was in old {
                match new.next() {
                    Some(is) => lines.extend(was.changed_to(&is)),
                    None => lines.push(format!("removed {was}")),
                }
            }
            lines.extend(new.map(|entry| format!("added {entry}")));
        }
        lines
    }

    /// Each with whether it is a named grid.
    fn entries(&self, now: SystemTime) -> impl Iterator<Item = (bool, Entry<'_>)> {
        let was_in = Vec::from_iter(self.default_was_in.map(|level| ("was_in", level.to_string())));
        let grids = self.grids.iter().map(move |grid| (true, Entry::new(&grid.rule, of_grid(grid), now)));
        let rules = self.rules().iter().map(move |rule| (false, Entry::new(rule, Vec::new(), now)));
        [(false, Entry::new(&self.default, was_in, now))].into_iter().chain(grids).chain(rules)
    }
}

impl<'a> Entry<'a> {
    fn new(rule: &'a Rule, mut settings: Settings, now: SystemTime) -> Self {
        let from = if rule.is_live(now) { now } else { SystemTime::UNIX_EPOCH };
        let [inward, outward] = Way::BOTH.map(|way| {
            let periods = rule.timeline(way, from).into_iter().filter_map(|period| {
                let until = period.until.filter(|_| !rule.temporary().is_empty());
                let until = until.map(|end| format!(" until {}", super::readable(end)));
                Some(format!("“{}”{}", period.message?, until.unwrap_or_default()))
            });
            Vec::from_iter(periods).join(", then ")
        });
        let speaks = |way| !rule.timeline(way, from).is_empty();
        let messages = match inward == outward || !speaks(Way::In) || !speaks(Way::Out) {
            true => vec![("message", inward.max(outward))],
            false => vec![("message coming in", inward), ("message going out", outward)],
        };
        settings.extend(messages.into_iter().filter(|(_, text)| !text.is_empty()));
        for (key, value) in rule.attributes() {
            match key {
                "note" => settings.push((key, format!("“{value}”"))),
                "source" | "publish" => settings.push((key, value)),
                "message" | "expires" if !speaks(Way::In) && !speaks(Way::Out) => settings.push((key, value)),
                _ => {}
            }
        }
        Self { rule, levels: rule.levels_from(now), settings }
    }

    fn says(&self, other: &Self) -> bool {
        self.levels == other.levels && self.settings == other.settings
    }

    fn changed_to(&self, new: &Self) -> Vec<String> {
        let levels = (self.levels != new.levels)
            .then(|| format!("set {}: {} (was {})", new.rule, new.levels, self.levels));
        levels.into_iter().chain(changed(new.rule, &self.settings, &new.settings)).collect()
    }
}

impl Display for Entry<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: {}", self.rule, self.levels)?;
        let settings = self.settings.iter().map(|(key, value)| format!("{key}: {}", printable(value)));
        if self.settings.is_empty() {
            Ok(())
        } else {
            write!(f, " ({})", Vec::from_iter(settings).join("; "))
        }
    }
}

fn changed(subject: impl Display, old: &Settings, new: &Settings) -> Vec<String> {
    let value =
        |settings: &Settings, key| settings.iter().find(|(own, _)| *own == key).map(|it| it.1.clone());
    let cleared = old.iter().filter(|(key, _)| value(new, *key).is_none());
    let cleared = cleared.map(|(key, was)| format!("cleared {key} of {subject} (was {})", printable(was)));
    let set = new.iter().filter(|setting| !old.contains(setting)).map(|(key, is)| {
        let was = value(old, *key).map(|was| format!(" (was {})", printable(&was)));
        format!("set {key} of {subject}: {}{}", printable(is), was.unwrap_or_default())
    });
    set.chain(cleared).collect()
}

/// Every field is named here and in [`terms`], so that a new one cannot be left out of previews.
fn of_grid(grid: &Grid) -> Settings {
    let Grid { nickname: _, url, aliases, keys, direct, vetting, follow, vouches_as, rule: _ } = grid;
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    those_set([
        ("url", Some(url.to_string())),
        ("aliases", list(aliases.iter().map(ToString::to_string).collect())),
        ("keys", list(keys.clone())),
        ("direct", text(direct.then_some(true))),
        ("vetting", text(*vetting)),
        ("follow", text(Some(follow).filter(|steps| **steps > 0))),
        ("vouches_as", text(*vouches_as)),
    ])
}

fn terms(terms: &Terms) -> Settings {
    let Terms { vetting, limits, arrivals_per_minute, export_assets, locate_residents, consent } = *terms;
    let crate::Limits { attachments, prims, scripts } = limits;
    those_set([
        ("vetting", text(Some(vetting))),
        ("arrivals_per_minute", text(arrivals_per_minute)),
        ("max_attachments", text(attachments)),
        ("max_prims", text(prims)),
        ("max_scripts", text(scripts)),
        ("export_assets", text(Some(export_assets))),
        ("locate_residents", text(Some(locate_residents))),
        ("consent", text(Some(consent))),
    ])
}

fn those_set<const N: usize>(settings: [(&'static str, Option<String>); N]) -> Settings {
    settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn text(value: Option<impl Display>) -> Option<String> {
    value.map(|value| value.to_string())
}

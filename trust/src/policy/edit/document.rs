//! The policy file as TOML with its comments. No operation here loses one.

use toml_edit::{ArrayOfTables, Datetime, Decor, DocumentMut, InlineTable, Item, RawString, Table, Value};

use crate::policy::{Condition, Fault, Grid, Rule, Way};

pub(super) struct Document {
    toml: DocumentMut,
    has_crlf: bool,
}

pub(super) enum Place {
    Default,
    Grid(String),
    /// Counted among the `[[rules]]`.
    Rule(usize),
}

impl Document {
    /// `text` must be a policy, so that each table has the shape expected here.
    pub(super) fn parse(text: &str) -> Result<Self, Fault> {
        let toml =
            text.replace("\r\n", "\n").parse().map_err(|error| Fault::new(error, "edit the file by hand"))?;
        Ok(Self { toml, has_crlf: text.contains("\r\n") })
    }

    pub(super) fn finish(self) -> String {
        let text = self.toml.to_string();
        if self.has_crlf { text.replace('\n', "\r\n") } else { text }
    }

    /// Sets a key, or with no values removes it.
    pub(super) fn set(&mut self, place: &Place, key: &str, values: &[String]) {
        let value = match values {
            [] => None,
            [one] if !["keys", "aliases"].contains(&key) => Some(typed(key, one)),
            several => Some(several.iter().collect()),
        };
        if let Some(table) = self.table(place) {
            put(table, key, value);
        }
    }

    /// Writes `level`, or `in` and `out` where they differ or the table has them already.
    pub(super) fn set_levels(&mut self, place: &Place, rule: &Rule) {
        let Some(table) = self.table(place) else { return };
        let (inbound, outbound) = (rule.level(Way::In), rule.level(Way::Out));
        let joined = inbound == outbound && !table.contains_key("in") && !table.contains_key("out");
        for (key, level, is_used) in
            [("level", inbound, joined), ("in", inbound, !joined), ("out", outbound, !joined)]
        {
            put(table, key, level.filter(|_| is_used).map(|level| level.to_string().into()));
        }
    }

    /// Writes a rule's levels, its end date, its message and the changes that lie over it.
    pub(super) fn set_timelines(&mut self, place: &Place, rule: &Rule) {
        self.set_levels(place, rule);
        let attributes = rule.attributes();
        for key in ["expires", "message"] {
            let value = attributes.iter().find(|(own, _)| *own == key).map(|(_, value)| value.clone());
            self.set(place, key, value.as_slice());
        }
        self.set_temporary(place, rule);
    }

    pub(super) fn set_temporary(&mut self, place: &Place, rule: &Rule) {
        const KEY: &str = "temporary";
        let Some(table) = self.table(place) else { return };
        // By hand they may have been written under headings of their own.
        let headed = match table.get(KEY) {
            Some(Item::Table(layer)) => Some(comments_of(layer)),
            Some(Item::ArrayOfTables(layers)) => Some(layers.iter().map(comments_of).collect()),
            _ => None,
        };
        if let Some(comments) = headed {
            table.remove(KEY);
            annotate(table, &comments);
        }
        let inline = |layer: &Rule| {
            InlineTable::from_iter(layer.attributes().into_iter().map(|(key, text)| (key, typed(key, &text))))
        };
        let layers = rule.temporary();
        put(table, KEY, (!layers.is_empty()).then(|| layers.iter().map(inline).collect()));
    }

    pub(super) fn add_rule(&mut self, conditions: &[Condition]) -> Place {
        let mut table = Table::new();
        for condition in conditions {
            put(&mut table, condition.key(), Some(typed(condition.key(), &condition.to_string())));
        }
        let Some(rules) = self.rules() else { return Place::Rule(0) };
        rules.push(table);
        Place::Rule(rules.len() - 1)
    }

    /// `places` are in rising order.
    pub(super) fn remove_rules(&mut self, places: &[usize]) {
        let Some(rules) = places.first().and_then(|_| self.rules()) else { return };
        let mut orphans = Vec::new();
        for (place, table) in std::mem::take(rules).into_iter().enumerate() {
            if places.binary_search(&place).is_ok() {
                orphans.push((table.position(), comments_of(&table)));
            } else {
                rules.push(table);
            }
        }
        orphans.into_iter().rev().for_each(|(position, comments)| self.leave(position, &comments));
    }

    pub(super) fn remove_grid(&mut self, nickname: &str) {
        let removed = child(&mut self.toml, "grids").and_then(|grids| {
            child(grids, nickname);
            grids.remove(nickname)?.into_table().ok()
        });
        if let Some(table) = removed {
            self.leave(table.position(), &comments_of(&table));
        }
    }

    pub(super) fn copy_grid(&mut self, other: &Self, grid: &Grid) {
        let theirs = other.toml.get("grids").and_then(|grids| grids.get(grid.nickname()));
        let place = Place::Grid(grid.nickname().to_owned());
        if let Some(ours) = self.table(&place) {
            copy(ours, theirs, &["temporary"]);
        }
        self.set_temporary(&place, grid.rule());
    }

    /// Takes over `observe_only`, `[default]` and `[levels]`.
    pub(super) fn copy_settings(&mut self, other: &Self, default: &Rule) {
        let observes = other.toml.get("observe_only").and_then(Item::as_value).cloned();
        let was_set = self.toml.contains_key("observe_only");
        put(&mut self.toml, "observe_only", observes.or(was_set.then(|| false.into())));
        self.set_levels(&Place::Default, default);
        if let Some(ours) = self.table(&Place::Default) {
            copy(ours, other.toml.get("default"), &["level", "in", "out", "temporary"]);
        }
        self.set_temporary(&Place::Default, default);
        for level in ["untrusted", "trusted", "partner"] {
            let theirs = other.toml.get("levels").and_then(|levels| levels.get(level));
            let is_ours = self.toml.get("levels").is_some_and(|levels| levels.get(level).is_some());
            if (is_ours || theirs.is_some())
                && let Some(ours) = child(&mut self.toml, "levels").and_then(|levels| child(levels, level))
            {
                copy(ours, theirs, &[]);
            }
        }
    }

    fn table(&mut self, place: &Place) -> Option<&mut Table> {
        match place {
            Place::Default => child(&mut self.toml, "default"),
            Place::Grid(nickname) => child(child(&mut self.toml, "grids")?, nickname),
            Place::Rule(place) => self.rules()?.get_mut(*place),
        }
    }

    /// The `[[rules]]`, however they were written.
    fn rules(&mut self) -> Option<&mut ArrayOfTables> {
        if !self.toml.get("rules").is_some_and(Item::is_array_of_tables) {
            let comments = comments_at(&self.toml, "rules");
            let mut rules = match self.toml.remove("rules").map(Item::into_array_of_tables) {
                Some(Ok(rules)) => rules,
                Some(Err(lone)) => lone.into_table().into_iter().collect(),
                None => ArrayOfTables::new(),
            };
            match rules.get_mut(0) {
                Some(first) => annotate(first, &comments),
                None => self.leave(None, &comments),
            }
            self.toml.insert("rules", rules.into());
        }
        self.toml.get_mut("rules")?.as_array_of_tables_mut()
    }

    /// Leaves the comments of a removed table where it stood.
    fn leave(&mut self, position: Option<isize>, comments: &str) {
        if comments.is_empty() {
            return;
        }
        let headed = self.toml.iter_mut().flat_map(|(name, item)| -> Vec<&mut Table> {
            if name.get() == "default" {
                return item.as_table_mut().into_iter().collect();
            }
            match item {
                Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
                Item::Table(table) => table.iter_mut().filter_map(|(_, item)| item.as_table_mut()).collect(),
                _ => Vec::new(),
            }
        });
        let later = headed.filter(|table| position.is_some() && table.position() > position);
        if let Some(next) = later.min_by_key(|table| table.position()) {
            let above = format!("\n{comments}\n{}", text(next.decor().prefix()).trim_start_matches('\n'));
            next.decor_mut().set_prefix(above);
        } else {
            let trailing = format!("\n{comments}{}", text(Some(self.toml.trailing())));
            self.toml.set_trailing(trailing);
        }
    }
}

/// The table at `key`, made if it is missing and given a heading if it was written inline.
fn child<'a>(parent: &'a mut Table, key: &str) -> Option<&'a mut Table> {
    if !parent.get(key).is_some_and(Item::is_table) {
        let comments = comments_at(parent, key);
        let mut table = parent.remove(key).and_then(|item| item.into_table().ok()).unwrap_or_default();
        table.set_implicit(comments.is_empty());
        annotate(&mut table, &comments);
        parent.insert(key, table.into());
    }
    parent.get_mut(key)?.as_table_mut()
}

/// Makes `ours` hold the keys of `theirs` and no others, except that `spared` keys are left alone.
fn copy(ours: &mut Table, theirs: Option<&Item>, spared: &[&str]) {
    let theirs = theirs.and_then(Item::as_table_like);
    let keys = ours.iter().chain(theirs.into_iter().flat_map(|theirs| theirs.iter()));
    for key in keys.map(|(key, _)| key.to_owned()).filter(|key| !spared.contains(&&**key)).collect::<Vec<_>>()
    {
        put(ours, &key, theirs.and_then(|theirs| theirs.get(&key)?.as_value()).cloned());
    }
}

/// A comment beside the old value stays beside the new. One that loses its place moves above the heading.
fn put(table: &mut Table, key: &str, new: Option<Value>) {
    match (table.get_mut(key).and_then(Item::as_value_mut), new) {
        (Some(old), Some(mut new)) => {
            let inner = comments_within(old);
            *new.decor_mut() = old.decor().clone();
            *old = new;
            annotate(table, &inner);
        }
        (Some(_), None) => {
            annotate(table, &comments_at(table, key));
            table.remove(key);
        }
        (None, Some(mut new)) => {
            new.decor_mut().clear();
            table.insert(key, new.into());
        }
        (None, None) => {}
    }
}

/// The parser reads `"30"` as `30`, so a value that does not convert is left for it to refuse.
fn typed(key: &str, text: &str) -> Value {
    let value = match key {
        "expires" | "added" => text.parse::<Datetime>().map(Value::from).ok(),
        "user_level" | "follow" => text.parse::<i64>().map(Value::from).ok(),
        "direct" | "publish" => text.parse::<bool>().map(Value::from).ok(),
        _ => None,
    };
    value.unwrap_or_else(|| text.into())
}

fn annotate(table: &mut Table, comments: &str) {
    if !comments.is_empty() {
        let above = table.decor().prefix().map_or("\n", |prefix| text(Some(prefix)));
        let above = format!("{above}{comments}");
        table.decor_mut().set_prefix(above);
    }
}

fn comments_of(table: &Table) -> String {
    comments(table.decor()) + &table.iter().map(|(key, _)| comments_at(table, key)).collect::<String>()
}

fn comments_at(table: &Table, key: &str) -> String {
    let Some((key, Item::Value(value))) = table.get_key_value(key) else { return String::new() };
    comments(key.leaf_decor()) + &comments_within(value) + &comments(value.decor())
}

fn comments_within(value: &Value) -> String {
    let Some(array) = value.as_array() else { return String::new() };
    array
        .iter()
        .map(|item| comments(item.decor()))
        .chain([comment_lines(text(Some(array.trailing())))])
        .collect()
}

fn comments(decor: &Decor) -> String {
    comment_lines(text(decor.prefix())) + &comment_lines(text(decor.suffix()))
}

fn comment_lines(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| line.starts_with('#')).flat_map(|line| [line, "\n"]).collect()
}

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

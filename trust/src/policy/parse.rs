//! Reads the policy file. Every fault gets its line and a mend, which derived readers cannot give.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    Condition, Fault, Grid, Policy, PolicyError, Rule, Terms,
    condition::Test,
    grid,
    index::Rules,
    rule::{self, Origin},
};
use crate::{Level, Mode};

/// Unlike every other kind of rule, a pattern is slow to load: it must be compiled.
const MAX_VIEWER_PATTERNS: usize = 1000;
/// Changes with an end date that lie over one entry. Each decision looks through them.
const MAX_TEMPORARY: usize = 32;
/// The furthest that a chain of vouching is followed.
const MAX_FOLLOW_STEPS: u8 = 3;

const TOP_KEYS: [&str; 6] = ["version", "observe_only", "default", "levels", "grids", "rules"];
const TEMPORARY: &str = "temporary";
const TEMPORARY_KEYS: [&str; 5] = ["level", "in", "out", "expires", "message"];
const DEFAULT_KEYS: [&str; 8] = ["level", "in", "out", "message", "note", "source", "was_in", TEMPORARY];
const GRID_KEYS: [&str; 7] = ["url", "aliases", "keys", "direct", "vetting", "follow", "vouches_as"];
const TERMS_KEYS: [&str; 8] = [
    "vetting",
    "arrivals_per_minute",
    "max_attachments",
    "max_prims",
    "max_scripts",
    "export_assets",
    "locate_residents",
    "consent",
];

type Result<T, E = PolicyError> = std::result::Result<T, E>;

pub(super) fn policy(text: &str) -> Result<Policy> {
    let lines = Lines(text.match_indices('\n').map(|(offset, _)| offset).collect());
    let document = DeTable::parse(text).map_err(|error| {
        let line = lines.at(error.span().map_or(0, |span| span.start));
        let is_lookalike = |c: &char| !c.is_ascii() && (c.is_whitespace() || "“”„‘’".contains(*c));
        let mend = match text.lines().nth(line - 1).and_then(|line| line.chars().find(is_lookalike)) {
            Some(c) => format!("type a plain space or quote in place of U+{:04X}", u32::from(c)),
            None => r#"write each setting once, as key = "value", and start comments with #"#.to_owned(),
        };
        Fault::new(error.message(), mend).at(line)
    })?;
    let document = Spanned::new(0..0, DeValue::Table(document.into_inner()));
    let top = Entry { key: "the file", value: &document, lines: &lines };
    check_version(top)?;

    let mut policy = Policy {
        observe_only: false,
        default: Rule::default(),
        default_was_in: None,
        untrusted: Terms::vetted(Mode::Restore),
        trusted: Terms::vetted(Mode::Report),
        partner: Terms::vetted(Mode::Off),
        grids: Vec::new(),
        grid_by_url: HashMap::new(),
        rules: Rules::default(),
        hearsay: Rules::default(),
    };
    let mut listed = Vec::new();
    for entry in top.table()? {
        match entry.key {
            "version" => {}
            "observe_only" => policy.observe_only = entry.read(rule::switch)?,
            "default" => default(entry, &mut policy)?,
            "levels" => levels(entry, &mut policy)?,
            "grids" => grids(entry, &mut policy)?,
            "rules" => listed = entry.list().collect(),
            _ => return Err(entry.unknown(&TOP_KEYS)),
        }
    }
    if policy.default.origin != Origin::Default {
        return Err(
            top.fault("there is no [default]", r#"add one, with in = "untrusted" and out = "untrusted""#)
        );
    }
    policy.rules = rules(&listed, &policy.grids)?;
    Ok(policy)
}

fn check_version(top: Entry) -> Result<()> {
    let Some(entry) = top.table()?.find(|entry| entry.key == "version") else {
        return Err(top.fault("the file does not say its version", "start it with `version = 1`"));
    };
    match entry.read(count)? {
        1 => Ok(()),
        other => {
            Err(entry.fault(format_args!("this Gridward reads version 1, not {other}"), "upgrade Gridward"))
        }
    }
}

fn default(table: Entry, policy: &mut Policy) -> Result<()> {
    if let Some(entry) = table.table()?.find(|entry| !DEFAULT_KEYS.contains(&entry.key)) {
        return Err(entry.unknown(&DEFAULT_KEYS));
    }
    let default = rule_of(table.table()?.filter(|entry| entry.key != "was_in"), Origin::Default)?;
    if [super::Way::In, super::Way::Out].into_iter().any(|way| default.level(way).is_none()) {
        return Err(table.fault("[default] needs a level for each way", "give both `in` and `out`"));
    }
    if default.gives(Level::Partner) {
        return Err(table.fault("a stranger cannot be a partner, which is known by key", r#"use "trusted""#));
    }
    let was_in = table.table()?.find(|entry| entry.key == "was_in");
    policy.default_was_in = was_in.map(|entry| entry.read(rule::level)).transpose()?;
    policy.default = default;
    Ok(())
}

fn levels(tables: Entry, policy: &mut Policy) -> Result<()> {
    for table in tables.table()? {
        let terms = match table.key {
            "untrusted" => &mut policy.untrusted,
            "trusted" => &mut policy.trusted,
            "partner" => &mut policy.partner,
            _ => return Err(table.unknown(&["untrusted", "trusted", "partner"])),
        };
        for entry in table.table()? {
            match entry.key {
                "vetting" => terms.vetting = entry.read(rule::mode)?,
                "arrivals_per_minute" => terms.arrivals_per_minute = Some(entry.read(rate)?),
                "max_attachments" => terms.limits.attachments = Some(entry.read(count)?),
                "max_prims" => terms.limits.prims = Some(entry.read(count)?),
                "max_scripts" => terms.limits.scripts = Some(entry.read(count)?),
                "export_assets" => terms.export_assets = entry.read(rule::switch)?,
                "locate_residents" => terms.locate_residents = entry.read(rule::switch)?,
                "consent" => terms.consent = entry.read(rule::switch)?,
                _ => return Err(entry.unknown(&TERMS_KEYS)),
            }
        }
    }
    Ok(())
}

fn grids(tables: Entry, policy: &mut Policy) -> Result<()> {
    let mut tables: Vec<_> = tables.table()?.collect();
    tables.sort_by_key(Entry::line);
    let mut owners = HashMap::new();
    for (place, table) in tables.into_iter().enumerate() {
        let grid = named_grid(table)?;
        let urls = grid.urls().map(|url| format!("the URL {}", grid::identity(url).authority()));
        let keys = grid.keys.iter().map(|pin| format!("the key {pin}"));
        for name in urls.chain(keys).chain([format!("the nickname {}", table.key.to_ascii_lowercase())]) {
            if let Some(other) = owners.insert(name.clone(), table.key).filter(|other| *other != table.key) {
                let cause = format!("{name} belongs to both `{other}` and `{}`", table.key);
                return Err(table.fault(cause, "keep one grid, and list its other URLs in `aliases`"));
            }
        }
        policy.grid_by_url.extend(grid.urls().map(|url| (grid::identity(url).into_owned(), place)));
        policy.grids.push(grid);
    }
    Ok(())
}

fn named_grid(table: Entry) -> Result<Grid> {
    grid::check_nickname(table.key).map_err(|fault| fault.at(table.line()))?;
    let is_known = |key| key == TEMPORARY || GRID_KEYS.contains(&key) || Rule::ATTRIBUTES.contains(&key);
    if let Some(entry) = table.table()?.find(|entry| !is_known(entry.key)) {
        return Err(entry.unknown(&[&GRID_KEYS[..], &Rule::ATTRIBUTES].concat()));
    }
    let Some(url) = table.table()?.find(|entry| entry.key == "url") else {
        return Err(
            table.fault(format_args!("the grid `{}` has no `url`", table.key), "add its gatekeeper's URL")
        );
    };
    let attributes = table.table()?.filter(|entry| is_known(entry.key) && !GRID_KEYS.contains(&entry.key));
    let mut grid = Grid {
        nickname: table.key.to_owned(),
        url: url.read(grid::url)?,
        aliases: Vec::new(),
        keys: Vec::new(),
        direct: false,
        vetting: None,
        follow: 0,
        vouches_as: None,
        rule: rule_of(attributes, Origin::Grid(table.key.to_owned()))?,
    };
    grid.rule.require(Condition(Test::Named(table.key.to_ascii_lowercase())));
    for entry in table.table()? {
        match entry.key {
            "aliases" => {
                grid.aliases = entry.list().map(|item| item.read(grid::url)).collect::<Result<_>>()?
            }
            "keys" => grid.keys = entry.list().map(|item| item.read(grid::pin)).collect::<Result<_>>()?,
            "direct" => grid.direct = entry.read(rule::switch)?,
            "vetting" => grid.vetting = Some(entry.read(rule::mode)?),
            "follow" => grid.follow = entry.read(steps)?,
            "vouches_as" => grid.vouches_as = Some(entry.read(vouched_level)?),
            _ => {}
        }
    }
    if grid.rule.gives(Level::Partner) && grid.keys.is_empty() {
        let mend = r#"add its pin to `keys`, pair with `gridward trust invite`, or make it "trusted""#;
        return Err(table.fault(format_args!("the partner `{}` has no key", table.key), mend));
    }
    Ok(grid)
}

fn rules(tables: &[Entry], grids: &[Grid]) -> Result<Rules> {
    let nicknames: HashSet<_> = grids.iter().map(|grid| grid.nickname.to_ascii_lowercase()).collect();
    let mut rules = Vec::with_capacity(grids.len() + tables.len());
    rules.extend(grids.iter().map(|grid| grid.rule.clone()));
    let mut patterns = 0;
    for table in tables {
        let line = table.line();
        let rule = rule_of(table.table()?, Origin::Line(line))?;
        rule.check().map_err(|fault| fault.at(line))?;
        for condition in rule.conditions() {
            match &condition.0 {
                Test::Named(nickname) if !nicknames.contains(nickname) => {
                    let known: Vec<_> = grids.iter().map(Grid::nickname).collect();
                    return Err(Fault::unknown("nickname", nickname, &known).at(line));
                }
                Test::Viewer(_) | Test::ViewerExcept(_) => patterns += 1,
                _ => {}
            }
        }
        if patterns > MAX_VIEWER_PATTERNS {
            let cause = format!("there are more than {MAX_VIEWER_PATTERNS} viewer patterns");
            return Err(table.fault(cause, "join some with |"));
        }
        rules.push(rule);
    }
    Ok(Rules::new(rules))
}

fn rule_of<'a>(entries: impl Iterator<Item = Entry<'a>>, origin: Origin) -> Result<Rule> {
    let mut rule = Rule::default();
    let (mut both_ways, mut one_way) = (false, false);
    for entry in entries {
        both_ways |= entry.key == "level";
        one_way |= entry.key == "in" || entry.key == "out";
        if both_ways && one_way {
            return Err(
                entry.fault("`level` sets both ways, and so does not go with `in` or `out`", "keep one form")
            );
        }
        match entry.key {
            TEMPORARY if entry.list().count() > MAX_TEMPORARY => {
                let cause = format!("more than {MAX_TEMPORARY} changes with an end date lie over one entry");
                return Err(entry.fault(cause, "set a level with no end date, which replaces them"));
            }
            TEMPORARY => rule.set_temporary(entry.list().map(temporary).collect::<Result<_>>()?),
            _ => entry.read(|value| rule.set(entry.key, value))?,
        }
    }
    rule.origin = origin;
    Ok(rule)
}

fn temporary(table: Entry) -> Result<Rule> {
    const MEND: &str = r#"write temporary = [{ in = "blocked", expires = 2027-01-31 }]"#;
    let incomplete = || table.fault("a temporary change needs a level and an end date", MEND);
    let mut entries = table.table().map_err(|_| incomplete())?;
    if let Some(entry) = entries.find(|entry| !TEMPORARY_KEYS.contains(&entry.key)) {
        return Err(entry.unknown(&TEMPORARY_KEYS));
    }
    let layer = rule_of(Vec::from_iter(table.table()?).into_iter(), Origin::Draft)?;
    let has_level = super::Way::BOTH.into_iter().any(|way| layer.level(way).is_some());
    if has_level && layer.expires.is_some() { Ok(layer) } else { Err(incomplete()) }
}

fn count(text: &str) -> Result<u32, Fault> {
    text.trim()
        .parse()
        .map_err(|_| Fault::new(format_args!("`{text}` is not a count"), "write a whole number"))
}

fn rate(text: &str) -> Result<u32, Fault> {
    match count(text)? {
        0 => Err(Fault::new(
            "a rate of 0 would admit nobody",
            "remove the line for no limit, or block the grids",
        )),
        rate => Ok(rate),
    }
}

fn steps(text: &str) -> Result<u8, Fault> {
    let steps = rule::switch(text).map(u8::from).ok().or_else(|| text.trim().parse().ok());
    steps.filter(|steps| *steps <= MAX_FOLLOW_STEPS).ok_or_else(|| {
        let mend = format!("write true for one step, or a number up to {MAX_FOLLOW_STEPS}");
        Fault::new(format_args!("a list cannot be followed for `{text}` steps"), mend)
    })
}

fn vouched_level(text: &str) -> Result<Level, Fault> {
    match rule::level(text)? {
        level @ (Level::Untrusted | Level::Trusted) => Ok(level),
        level => Err(Fault::new(
            format_args!("a list cannot vouch for a grid as {level}"),
            "use trusted or untrusted",
        )),
    }
}

/// The offset of each line break.
struct Lines(Vec<usize>);

impl Lines {
    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}

/// A key and its value, which knows its line.
#[derive(Clone, Copy)]
struct Entry<'a> {
    key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
    lines: &'a Lines,
}

impl<'a> Entry<'a> {
    fn table(self) -> Result<impl Iterator<Item = Self>> {
        let Some(table) = self.value.get_ref().as_table() else {
            let mend = "put its keys under a heading such as [default], [grids.NICKNAME] or [[rules]]";
            return Err(self.fault(format_args!("`{}` should be a table", self.key), mend));
        };
        Ok(table.iter().map(move |(key, value)| Self { key: key.get_ref(), value, ..self }))
    }

    /// The items of an array; a lone value is a list of one.
    fn list(self) -> impl Iterator<Item = Self> {
        let items = self.value.get_ref().as_array().map_or(std::slice::from_ref(self.value), |items| items);
        items.iter().map(move |value| Self { value, ..self })
    }

    /// Reads a single value through its text, so that `"30"` is as good as `30`.
    fn read<T>(self, parse: impl FnOnce(&str) -> Result<T, Fault>) -> Result<T> {
        let text = match self.value.get_ref() {
            DeValue::String(text) => Cow::Borrowed(&**text),
            DeValue::Integer(number) => number.to_string().into(),
            DeValue::Float(number) => number.as_str().into(),
            DeValue::Boolean(switch) => switch.to_string().into(),
            DeValue::Datetime(moment) => moment.to_string().into(),
            DeValue::Array(_) | DeValue::Table(_) => {
                let cause = format!("`{}` takes one value", self.key);
                return Err(self.fault(cause, "for several, write a rule for each"));
            }
        };
        parse(&text).map_err(|fault| fault.at(self.line()))
    }

    fn line(&self) -> usize {
        self.lines.at(self.value.span().start)
    }

    fn fault(self, cause: impl std::fmt::Display, mend: impl std::fmt::Display) -> PolicyError {
        Fault::new(cause, mend).at(self.line())
    }

    fn unknown(self, known: &[&str]) -> PolicyError {
        if TOP_KEYS.contains(&self.key) {
            return self
                .fault(format_args!("`{}` is out of place", self.key), "move it above the first [heading]");
        }
        Fault::unknown("key", self.key, known).at(self.line())
    }
}

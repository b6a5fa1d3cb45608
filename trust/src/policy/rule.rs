//! A rule: conditions, the level they give each way, and where it came from.

mod timeline;

use std::{fmt, time::SystemTime};

use gridward_wire::{GridUrl, text::printable};
use time::{Date, OffsetDateTime, Time, UtcOffset, format_description::well_known::Rfc3339};
use toml::value::{Datetime, Offset};

pub use self::timeline::Period;
use super::{
    Condition, Fault, Way,
    condition::{Facts, Test},
};
use crate::{Level, Mode};

/// Conditions that must all hold, and the level that they give. It prints as its conditions.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rule {
    /// In the order of [`Condition::KEYS`].
    conditions: Vec<Condition>,
    inbound: Option<Level>,
    outbound: Option<Level>,
    pub(crate) expires: Option<SystemTime>,
    pub(crate) added: Option<SystemTime>,
    note: Option<String>,
    message: Option<String>,
    source: Option<String>,
    publish: bool,
    /// Levels with an end date that lie over its own, the first to end first.
    temporary: Vec<Rule>,
    pub(crate) origin: Origin,
}

/// Where a rule stands.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    /// In no file yet.
    #[default]
    Draft,
    Default,
    Grid(String),
    Line(usize),
    /// In a followed list: the partner's nickname, then each grid that was vouched for on the way.
    List(Vec<String>),
}

impl Rule {
    /// The keys of a rule that are not conditions.
    pub const ATTRIBUTES: [&str; 9] =
        ["level", "in", "out", "expires", "note", "message", "source", "added", "publish"];

    /// Sets a condition or an attribute from its text, as a file or a command gives it.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Fault> {
        let words = || Some(value.to_owned()).filter(|text| !text.trim().is_empty());
        match key {
            "level" => (self.inbound, self.outbound) = (Some(level(value)?), Some(level(value)?)),
            "in" => self.inbound = Some(level(value)?),
            "out" => self.outbound = Some(level(value)?),
            "expires" => self.expires = Some(moment(value)?),
            "added" => self.added = Some(moment(value)?),
            "note" => self.note = words(),
            "message" => self.message = words(),
            "source" => self.source = words(),
            "publish" => self.publish = switch(value)?,
            _ if Condition::KEYS.contains(&key) => self.require(Condition::parse(key, value)?),
            _ => return Err(Fault::unknown("key", key, &[&Condition::KEYS[..], &Self::ATTRIBUTES].concat())),
        }
        Ok(())
    }

    /// Adds a condition, in place of any with the same key.
    pub fn require(&mut self, condition: Condition) {
        self.conditions.retain(|old| old.key() != condition.key());
        self.conditions.reserve_exact(1);
        self.conditions.push(condition);
        self.conditions.sort_by_key(|new| Condition::KEYS.iter().position(|key| *key == new.key()));
    }

    /// What must hold.
    pub fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    /// Its own level for this way, whatever the date and whatever lies over it. See [`Self::level_at`].
    pub fn level(&self, way: Way) -> Option<Level> {
        match way {
            Way::In => self.inbound,
            Way::Out => self.outbound,
        }
    }

    /// The import that it came with.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    /// The operator's private note.
    pub fn note(&self) -> Option<&str> {
        self.note.as_deref()
    }

    /// The attributes that are set, as text that [`Self::set`] reads back.
    pub fn attributes(&self) -> Vec<(&'static str, String)> {
        let level = |level: Option<Level>| level.map(|level| level.to_string());
        let both = self.inbound == self.outbound;
        let values = [
            level(self.inbound.filter(|_| both)),
            level(self.inbound.filter(|_| !both)),
            level(self.outbound.filter(|_| !both)),
            self.expires.map(moment_text),
            self.note.clone(),
            self.message.clone(),
            self.source.clone(),
            self.added.map(moment_text),
            self.publish.then(|| true.to_string()),
        ];
        Self::ATTRIBUTES.into_iter().zip(values).filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// One printable line: whom it is for, its levels and its expiry.
    pub fn summary(&self) -> String {
        format!("{self}: {}", self.levels_from(SystemTime::UNIX_EPOCH))
    }

    /// Whether it can stand as one of the `[[rules]]`.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        let has = |key| self.conditions.iter().any(|condition| condition.key() == key);
        let (cause, mend) = if self.conditions.is_empty() {
            ("this rule has no condition", "add one, such as `grid` or `avatar`; [default] is for everyone")
        } else if self.inbound.or(self.outbound).is_none() {
            ("this rule gives no level", "add `level`, or `in` or `out`")
        } else if has("grid") && has("host") {
            ("this rule has both `grid` and `host`", "keep one of them")
        } else if self.gives(Level::Partner) && !has("grid") {
            ("only a grid can be a partner", "use \"trusted\"")
        } else if self.publish && self.only_grids().is_none() {
            ("only a rule for a whole grid or host can be published", "remove `publish`")
        } else {
            return Ok(());
        };
        Err(Fault::new(cause, mend))
    }

    /// Its condition, if it has just one and that names grids.
    pub(crate) fn only_grids(&self) -> Option<&Condition> {
        match &self.conditions[..] {
            [only] => only.grid_precision().map(|_| only),
            _ => None,
        }
    }

    pub(crate) fn is_published(&self) -> bool {
        self.publish
    }

    pub(super) fn give(&mut self, way: Way, level: Option<Level>) {
        match way {
            Way::In => self.inbound = level,
            Way::Out => self.outbound = level,
        }
    }

    pub(crate) fn gives(&self, level: Level) -> bool {
        self.layers().any(|layer| [layer.inbound, layer.outbound].contains(&Some(level)))
    }

    pub(super) fn matches(&self, facts: &Facts, now: SystemTime) -> bool {
        self.applies(facts, now) && self.conditions.iter().all(|test| test.holds(facts) == Some(true))
    }

    /// Whether it does not match, but would on facts that are still to come.
    pub(super) fn may_yet_match(&self, facts: &Facts, now: SystemTime) -> bool {
        self.applies(facts, now)
            && self.conditions.iter().all(|test| test.holds(facts) != Some(false))
            && !self.matches(facts, now)
    }

    fn applies(&self, facts: &Facts, now: SystemTime) -> bool {
        self.level_at(facts.crossing.way, now).is_some()
    }

    /// Whether it names all that `wider` does, and more or more closely.
    pub(super) fn refines(&self, wider: &Self) -> bool {
        let implies = |a: &Self, b: &Self| {
            b.conditions.iter().all(|outer| a.conditions.iter().any(|inner| inner.implies(outer)))
        };
        implies(self, wider) && !implies(wider, self)
    }

    /// Its name in the audit record: where it stands and what kind it is, but never whom it names.
    pub(super) fn name(&self) -> String {
        match &self.origin {
            Origin::Draft | Origin::Default => "default".to_owned(),
            Origin::Grid(nickname) => format!("grids.{nickname}"),
            Origin::List(chain) => format!("list of {}", chain.join(" > ")),
            Origin::Line(line) => {
                let keys: Vec<_> = self.conditions.iter().map(Condition::key).collect();
                format!("{} rule at line {line}", keys.join("+"))
            }
        }
    }

    /// What a traveller whom it blocks is told.
    pub(super) fn refusal(&self, way: Way, grid: Option<&GridUrl>, now: SystemTime) -> String {
        let mut blocks = self.timeline(way, now);
        blocks.truncate(blocks.iter().take_while(|period| period.level == Level::Blocked).count());
        if let Some(message) = blocks.first().and_then(|block| block.message.as_ref()) {
            return printable(message);
        }
        let name = |otherwise: &str| grid.map_or(otherwise.to_owned(), GridUrl::authority);
        let words = match (self.conditions.last().map(|condition| &condition.0), way) {
            (Some(Test::Viewer(_) | Test::ViewerExcept(_)), _) => "This grid does not allow your viewer.",
            (Some(Test::Region(_)), Way::In) => "That region is closed to visitors from your grid.",
            (Some(Test::Region(_)), Way::Out) => "This grid does not allow trips to that region.",
            (Some(Test::Avatar(_) | Test::Mac(_) | Test::Id0(_) | Test::UserLevel(_)), Way::In) => {
                "You are not allowed to visit this grid."
            }
            (Some(Test::Avatar(_) | Test::Mac(_) | Test::Id0(_) | Test::UserLevel(_)), Way::Out) => {
                "Your account is not allowed to travel to that grid."
            }
            (Some(Test::Address(_)), Way::In) => "This grid does not admit visitors from your network.",
            (_, Way::In) => &format!("This grid does not admit visitors from {}.", name("your grid")),
            (_, Way::Out) => &format!("This grid does not allow trips to {}.", name("that grid")),
        };
        // A list's expiry is no promise: its next issue may say the same.
        match blocks.last().and_then(|block| block.until).filter(|_| !matches!(self.origin, Origin::List(_)))
        {
            Some(expires) => format!("{words} The block ends {}.", readable(expires)),
            None => words.to_owned(),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<_> = self.conditions.iter().map(|test| format!("{} {test}", test.key())).collect();
        f.write_str(&if parts.is_empty() { "the default".to_owned() } else { printable(&parts.join(", ")) })
    }
}

const LEVELS: [(&str, Level); 4] = [
    ("blocked", Level::Blocked),
    ("untrusted", Level::Untrusted),
    ("trusted", Level::Trusted),
    ("partner", Level::Partner),
];
const MODES: [(&str, Mode); 3] = [("off", Mode::Off), ("report", Mode::Report), ("restore", Mode::Restore)];

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        LEVELS.iter().filter(|(_, level)| level == self).try_for_each(|(word, _)| f.pad(word))
    }
}

impl std::str::FromStr for Level {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self, Fault> {
        level(text)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        MODES.iter().filter(|(_, mode)| mode == self).try_for_each(|(word, _)| f.pad(word))
    }
}

pub(super) fn level(text: &str) -> Result<Level, Fault> {
    one_of("level", text, &LEVELS)
}

pub(super) fn mode(text: &str) -> Result<Mode, Fault> {
    one_of("vetting mode", text, &MODES)
}

pub(super) fn switch(text: &str) -> Result<bool, Fault> {
    one_of("setting", text, &[("true", true), ("false", false)])
}

fn one_of<T: Copy>(what: &str, text: &str, choices: &[(&str, T)]) -> Result<T, Fault> {
    match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim())) {
        Some((_, choice)) => Ok(*choice),
        None => Err(Fault::unknown(what, text, &choices.iter().map(|(word, _)| *word).collect::<Vec<_>>())),
    }
}

/// A TOML date or date-time. A bare date is the start of that day, and no offset means UTC.
pub fn moment(text: &str) -> Result<SystemTime, Fault> {
    let read = || {
        let text = text.trim().to_uppercase();
        let Datetime { date, time, offset } = text.trim_end_matches(" UTC").replace('/', "-").parse().ok()?;
        let date = date.filter(|date| date.year >= 1970)?;
        let date = Date::from_calendar_date(date.year.into(), date.month.try_into().ok()?, date.day).ok()?;
        let time =
            time.map_or(Ok(Time::MIDNIGHT), |t| Time::from_hms(t.hour, t.minute, t.second.unwrap_or(0)));
        let minutes = if let Some(Offset::Custom { minutes }) = offset { minutes } else { 0 };
        let offset = UtcOffset::from_whole_seconds(i32::from(minutes) * 60).ok()?;
        date.with_time(time.ok()?).assume_offset(offset).checked_to_offset(UtcOffset::UTC)
    };
    read().map(SystemTime::from).ok_or_else(|| {
        Fault::new(format_args!("`{text}` is not a date"), "write 2027-01-31 or 2027-01-31 18:00, in UTC")
    })
}

pub(crate) fn moment_text(moment: SystemTime) -> String {
    let moment = OffsetDateTime::from(moment).truncate_to_second();
    if moment.time() == Time::MIDNIGHT {
        return moment.date().to_string();
    }
    moment.format(&Rfc3339).unwrap_or_default()
}

/// A moment for people, which a policy reads back: `2027-01-31 18:00 UTC`, or at midnight the date alone.
pub fn readable(moment: SystemTime) -> String {
    let text = moment_text(moment);
    match text.strip_suffix(":00Z").or(text.strip_suffix('Z')) {
        Some(time) => format!("{} UTC", time.replace('T', " ")),
        None => text,
    }
}

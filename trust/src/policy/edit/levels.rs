//! What new levels, a new end date or a new message do to a rule's timelines.

use std::time::SystemTime;

use crate::{
    Level,
    policy::{Fault, Period, Rule, Way, rule},
};

/// The part of an edit's settings that has to do with time. In `until` and `message`, an inner `None` clears.
#[derive(Default)]
pub(super) struct Levels {
    given: Rule,
    until: Option<Option<SystemTime>>,
    message: Option<Option<String>>,
}

impl Levels {
    pub(super) const KEYS: [&str; 5] = ["level", "in", "out", "expires", "message"];

    pub(super) fn read(settings: &[(&str, Vec<String>)]) -> Result<Self, Fault> {
        let mut levels = Self::default();
        for (key, values) in settings.iter().filter(|(key, _)| Self::KEYS.contains(key)) {
            let value = values.last().filter(|value| !value.trim().is_empty());
            match *key {
                "expires" => levels.until = Some(value.map(|text| rule::moment(text)).transpose()?),
                "message" => levels.message = Some(value.cloned()),
                _ => values.iter().try_for_each(|value| levels.given.set(key, value))?,
            }
        }
        Ok(levels)
    }

    pub(super) fn gives_level(&self) -> bool {
        Way::BOTH.into_iter().any(|way| self.given.level(way).is_some())
    }

    pub(super) fn until(&self) -> Option<SystemTime> {
        self.until.flatten()
    }

    /// Changes the rule that speaks for the subject from now on, or with `is_twin` another with the same
    /// conditions. Among those the lowest level holds, so a twin must give way too.
    pub(super) fn apply(&self, rule: &mut Rule, is_twin: bool, now: SystemTime) {
        // An end date alone revives a rule that has lapsed. A level for one way does not revive the other.
        let from = if self.gives_level() || rule.is_live(now) { now } else { SystemTime::UNIX_EPOCH };
        let before = Way::BOTH.map(|way| rule.timeline(way, from));
        let mut timelines = before.clone();
        if self.gives_level() {
            self.give(&mut timelines, is_twin, now);
        } else {
            self.amend(&mut timelines);
        }
        if timelines != before {
            rule.set_timelines(timelines);
        }
    }

    fn give(&self, timelines: &mut [Vec<Period>; 2], is_twin: bool, now: SystemTime) {
        let (until, is_new) = (self.until(), timelines.iter().all(Vec::is_empty));
        for (way, periods) in Way::BOTH.into_iter().zip(timelines) {
            let Some(level) = self.given.level(way) else {
                // The lasting message is shared by both ways, and stays only for a block.
                if let Some(last) = periods.last_mut().filter(|last| until.is_none() && last.until.is_none())
                {
                    let kept = last.message.take().filter(|_| last.level == Level::Blocked);
                    last.message = self.message.clone().flatten().or(kept);
                }
                continue;
            };
            let same = periods.first().filter(|top| (top.level, top.until) == (level, until));
            let message = self.message.clone().unwrap_or_else(|| same?.message.clone());
            let period = Period { level, until, message };
            match until {
                None if is_twin => periods.clear(),
                None => *periods = vec![period],
                Some(_) if is_twin && periods.is_empty() => {}
                Some(end) if end <= now && !is_new => {}
                Some(_) => periods.insert(0, period),
            }
        }
    }

    /// An end date moves the ends that there are, or else ends all. A message is for the blocks, if any.
    fn amend(&self, timelines: &mut [Vec<Period>; 2]) {
        let any_top = |test: fn(&Period) -> bool| timelines.iter().filter_map(|it| it.first()).any(test);
        let (is_dated, blocks) =
            (any_top(|top| top.until.is_some()), any_top(|top| top.level == Level::Blocked));
        let is_lasting_block = any_top(|top| top.level == Level::Blocked && top.until.is_none());
        for periods in timelines {
            if let Some(message) = &self.message {
                for (place, period) in periods.iter_mut().enumerate() {
                    let is_meant = place == 0 && (!blocks || period.level == Level::Blocked);
                    if is_meant || is_lasting_block && period.until.is_none() {
                        period.message.clone_from(message);
                    }
                }
            }
            if let Some((until, top)) = self.until.zip(periods.first_mut())
                && top.until.is_some() == is_dated
            {
                top.until = until;
            }
        }
    }
}

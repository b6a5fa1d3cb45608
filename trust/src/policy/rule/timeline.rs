//! What a rule says over time. A change with an end date lies over what stood before, for each way.

use std::time::SystemTime;

use super::{Rule, readable};
use crate::{Level, policy::Way};

/// A level that holds for one way, from the end of the period before it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Period {
    /// The level.
    pub level: Level,
    /// When it ends, if it does.
    pub until: Option<SystemTime>,
    /// What a traveller whom it blocks is told.
    pub message: Option<String>,
}

impl Rule {
    /// The level that it gives at `now`, if it speaks of this way then.
    pub fn level_at(&self, way: Way, now: SystemTime) -> Option<Level> {
        self.layers().find(|layer| layer.holds_at(now) && layer.level(way).is_some())?.level(way)
    }

    /// Whether any of it has not expired.
    pub fn is_live(&self, now: SystemTime) -> bool {
        self.layers().any(|layer| layer.holds_at(now))
    }

    /// What it gives from `now` on, in order.
    pub fn timeline(&self, way: Way, now: SystemTime) -> Vec<Period> {
        let live = self.layers().filter(|layer| layer.holds_at(now));
        tidy(live.filter_map(|layer| {
            Some(Period { level: layer.level(way)?, until: layer.expires, message: layer.message.clone() })
        }))
    }

    /// Its levels from `now` on, in words. A rule that has expired gives those that it had.
    pub fn levels_from(&self, now: SystemTime) -> String {
        let from = if self.is_live(now) { now } else { SystemTime::UNIX_EPOCH };
        let [inward, outward] = Way::BOTH.map(|way| self.timeline(way, from));
        let words = |periods: &[Period], way: &str| {
            let until = |period: &Period| period.until.map(|end| format!(" until {}", readable(end)));
            let mut parts = Vec::<(Level, String)>::new();
            for period in periods {
                parts.pop_if(|(level, _)| *level == period.level);
                let way = if parts.is_empty() { way } else { "" };
                let text = format!("{}{way}{}", period.level, until(period).unwrap_or_default());
                parts.push((period.level, text));
            }
            Vec::from_iter(parts.into_iter().map(|(_, text)| text)).join(", then ")
        };
        match (&inward[..], &outward[..]) {
            ([], []) => "no level of its own".to_owned(),
            _ if words(&inward, "") == words(&outward, "") => words(&inward, ""),
            (_, []) => words(&inward, " coming in"),
            ([], _) => words(&outward, " going out"),
            ([_], [_]) => format!("{}, {}", words(&inward, " coming in"), words(&outward, " going out")),
            _ => format!("{}; {}", words(&inward, " coming in"), words(&outward, " going out")),
        }
    }

    /// The changes that lie over it, the first to end first. They have no conditions.
    pub(crate) fn temporary(&self) -> &[Self] {
        &self.temporary
    }

    /// What holds at `now`, as rules with nothing over them: one, or one for each way.
    pub(crate) fn present(&self, now: SystemTime) -> Vec<Self> {
        let mut flat = self.clone();
        flat.set_timelines(Way::BOTH.map(|way| self.timeline(way, now).into_iter().take(1).collect()));
        flat.unstacked()
    }

    /// Each layer as a rule of its own.
    pub(crate) fn unstacked(&self) -> Vec<Self> {
        let whole = |layer: &Self| Self {
            inbound: layer.inbound,
            outbound: layer.outbound,
            expires: layer.expires,
            message: layer.message.clone(),
            temporary: Vec::new(),
            ..self.clone()
        };
        self.layers().filter(|layer| layer.inbound.or(layer.outbound).is_some()).map(whole).collect()
    }

    /// The periods that last longest become its own levels, and the rest lie over them.
    pub(in crate::policy) fn set_timelines(&mut self, timelines: [Vec<Period>; 2]) {
        let mut layers = Vec::<Self>::new();
        for (way, periods) in Way::BOTH.into_iter().zip(timelines) {
            for Period { level, until, message } in tidy(periods) {
                // A rule has one lasting message, for both ways.
                let fits =
                    |layer: &Self| layer.expires == until && (until.is_none() || layer.message == message);
                if !layers.iter().any(fits) {
                    layers.push(Self { expires: until, message: message.clone(), ..Self::default() });
                }
                if let Some(layer) = layers.iter_mut().find(|layer| fits(layer)) {
                    layer.give(way, Some(level));
                    layer.message = layer.message.take().or(message);
                }
            }
        }
        layers.sort_by_key(|layer| end(layer.expires));
        let Self { inbound, outbound, expires, message, .. } = layers.pop().unwrap_or_default();
        (self.inbound, self.outbound, self.expires, self.message) = (inbound, outbound, expires, message);
        self.temporary = layers;
    }

    pub(in crate::policy) fn set_temporary(&mut self, mut layers: Vec<Self>) {
        layers.sort_by_key(|layer| layer.expires);
        self.temporary = layers;
    }

    /// From the top down.
    pub(in crate::policy) fn layers(&self) -> impl Iterator<Item = &Self> {
        self.temporary.iter().chain([self])
    }

    fn holds_at(&self, now: SystemTime) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }
}

/// Drops the periods that an earlier one outlasts, and joins those that say the same.
fn tidy(periods: impl IntoIterator<Item = Period>) -> Vec<Period> {
    let mut kept = Vec::<Period>::new();
    for period in periods {
        if kept.last().is_some_and(|last| end(last.until) >= end(period.until)) {
            continue;
        }
        kept.pop_if(|last| {
            last.level == period.level && (last.message.is_none() || last.message == period.message)
        });
        kept.push(period);
    }
    kept
}

/// Orders ends, with no end last.
fn end(until: Option<SystemTime>) -> (bool, Option<SystemTime>) {
    (until.is_none(), until)
}

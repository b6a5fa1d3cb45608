//! One change to one rule or named grid.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use gridward_trust::{
    import::recognise,
    policy::{Condition, Edit, Policy, Target},
};
use gridward_wire::text::printable;
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use crate::ops::search::span;

/// The settings that only a grid with a nickname has.
const OF_NAMED_GRID: [&str; 7] = ["url", "aliases", "keys", "direct", "vetting", "follow", "vouches_as"];

/// Whom a change is for.
pub(crate) struct Subject {
    /// `default`, a nickname, or a condition.
    pub(crate) who: String,
    pub(crate) and: Vec<String>,
}

impl Subject {
    pub(crate) fn removal(&self) -> Result<Edit> {
        Ok(Edit::Remove(self.target()?))
    }

    /// `settings` are keys of the policy file with their values. One with no value is left as it is,
    /// and a blank note or message is cleared.
    pub(crate) fn set(
        &self,
        mut settings: Vec<(&'static str, Vec<String>)>,
        policy: &Policy,
        now: SystemTime,
    ) -> Result<Edit> {
        settings.retain(|(_, values)| !values.is_empty());
        let target = self.target()?;
        let known = policy.grid_named(&self.who).or_else(|| policy.grid_at(&self.who.parse().ok()?));
        let needs_nickname = settings.iter().any(|(key, values)| {
            OF_NAMED_GRID.contains(key)
                || ["level", "in", "out"].contains(key) && values.concat().eq_ignore_ascii_case("partner")
        });
        match &target {
            Target::Grid(nickname) if known.is_none() && settings.iter().all(|(key, _)| *key != "url") => {
                bail!("no grid is called `{}` yet: give its --url", printable(nickname));
            }
            Target::Rule(_) if needs_nickname && known.is_none() => {
                bail!("this needs a grid with a nickname: gridward trust set NICKNAME LEVEL --url URL");
            }
            _ => {}
        }
        ensure!(!settings.is_empty(), "give a level: partner, trusted, untrusted or blocked");
        if let Some((_, when)) = settings.iter_mut().find(|(key, _)| *key == "expires") {
            *when = Vec::from_iter(expiry(&when.concat(), now)?);
        }
        for (_, values) in settings.iter_mut().filter(|(key, _)| ["note", "message"].contains(key)) {
            values.retain(|text| !text.trim().is_empty());
        }
        Ok(Edit::Set(target, settings))
    }

    pub(crate) fn target(&self) -> Result<Target> {
        let is_word = |text: &str| !text.contains(['.', ':']) && recognise(text).is_err();
        if self.and.is_empty() && is_word(&self.who) {
            let is_default = self.who.eq_ignore_ascii_case("default");
            return Ok(if is_default { Target::Default } else { Target::Grid(self.who.clone()) });
        }
        let mut conditions = Vec::<Condition>::new();
        for text in [&self.who].into_iter().chain(&self.and) {
            let new = if is_word(text) { Condition::parse("grid", text) } else { recognise(text) }?;
            let key = new.key();
            ensure!(
                conditions.iter().all(|old| old.key() != key),
                "a rule names one {key}: make a rule for each"
            );
            conditions.push(new);
        }
        Ok(Target::Rule(conditions))
    }
}

/// Turns a span into a moment. A date is left for the policy to read.
fn expiry(when: &str, now: SystemTime) -> Result<Option<String>> {
    if when.trim().eq_ignore_ascii_case("never") {
        return Ok(None);
    }
    let Some(span) = span(when) else { return Ok(Some(when.to_owned())) };
    let end = span.try_into().ok().and_then(|span| OffsetDateTime::from(now).checked_add(span));
    let end = end.context("that expiry is too far off: use `never`")?;
    // Seconds only make a long span harder to read.
    let end =
        if span < Duration::from_hours(1) { end.truncate_to_second() } else { end.truncate_to_minute() };
    Ok(Some(end.format(&Rfc3339)?))
}

//! `trust set` and `trust remove`.

use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use gridward_trust::{
    import::recognise,
    policy::{Condition, Edit, Target},
};
use gridward_wire::{GridUrl, text::printable};
use time::{Duration, OffsetDateTime, format_description::well_known::Rfc3339};

use crate::policy_file::PolicyFile;

const NAMED_GRID: &str = "For a grid with a nickname";

#[derive(Default, clap::Args)]
pub(crate) struct Whom {
    /// `default`, a nickname, a grid's URL, a host, *.domain, an address or range, an avatar's id, or
    /// one of mac:, id0:, viewer:, viewer_except:, region: and user_level: with its value
    pub(crate) who: String,
    /// A further condition, in the same forms, such as region:Vault
    #[arg(long, value_name = "WHO")]
    pub(crate) and: Vec<String>,
}

#[derive(Default, clap::Args)]
pub(crate) struct Set {
    #[command(flatten)]
    pub(crate) whom: Whom,
    /// partner, trusted, untrusted or blocked, both ways
    pub(crate) level: Option<String>,
    /// The level for coming in
    #[arg(long = "in", value_name = "LEVEL")]
    pub(crate) inbound: Option<String>,
    /// The level for going out
    #[arg(long = "out", value_name = "LEVEL")]
    pub(crate) outbound: Option<String>,
    /// When it ends: a date (UTC), a span such as 30m, 12h, 7d or 2w, or `never`
    #[arg(long, value_name = "WHEN")]
    pub(crate) expires: Option<String>,
    /// A private note
    #[arg(long, value_name = "TEXT")]
    pub(crate) note: Option<String>,
    /// What a refused traveller is told
    #[arg(long, value_name = "TEXT")]
    pub(crate) message: Option<String>,
    /// Put it on the list that partners can follow
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(crate) publish: Option<bool>,

    /// Its gatekeeper
    #[arg(long, help_heading = NAMED_GRID)]
    pub(crate) url: Option<GridUrl>,
    /// Another URL that it goes by; repeat to give them all
    #[arg(long, value_name = "URL", help_heading = NAMED_GRID)]
    pub(crate) alias: Vec<GridUrl>,
    /// The pin of its key; repeat to give them all
    #[arg(long, value_name = "PIN", help_heading = NAMED_GRID)]
    pub(crate) key: Vec<String>,
    /// Skip the transit hop
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = NAMED_GRID)]
    pub(crate) direct: Option<bool>,
    /// off, report or restore, in place of its level's
    #[arg(long, value_name = "MODE", help_heading = NAMED_GRID)]
    pub(crate) vetting: Option<String>,
    /// Follow a partner's list this many steps; 0 stops following
    #[arg(long, value_name = "STEPS", num_args = 0..=1, default_missing_value = "1", help_heading = NAMED_GRID)]
    pub(crate) follow: Option<u8>,
    /// The highest level that its list can give: trusted or untrusted
    #[arg(long, value_name = "LEVEL", help_heading = NAMED_GRID)]
    pub(crate) vouches_as: Option<String>,
}

impl Whom {
    pub(crate) fn removal(&self) -> Result<Edit> {
        Ok(Edit::Remove(self.target()?))
    }

    fn target(&self) -> Result<Target> {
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

impl Set {
    pub(crate) fn edit(&self, file: &PolicyFile, now: SystemTime) -> Result<Edit> {
        let target = self.whom.target()?;
        let of_any = [
            ("level", texts(&self.level)),
            ("in", texts(&self.inbound)),
            ("out", texts(&self.outbound)),
            ("note", texts(&self.note)),
            ("message", texts(&self.message)),
            ("publish", texts(&self.publish)),
        ];
        let of_named_grid = [
            ("url", texts(&self.url)),
            ("aliases", texts(&self.alias)),
            ("keys", texts(&self.key)),
            ("direct", texts(&self.direct)),
            ("vetting", texts(&self.vetting)),
            ("follow", texts(&self.follow)),
            ("vouches_as", texts(&self.vouches_as)),
        ];
        let policy = file.parse(&file.text()?)?;
        let known =
            policy.grid_named(&self.whom.who).or_else(|| policy.grid_at(&self.whom.who.parse().ok()?));
        let is_partner =
            |level: &Option<String>| level.as_ref().is_some_and(|l| l.eq_ignore_ascii_case("partner"));
        let needs_nickname = of_named_grid.iter().any(|(_, values)| !values.is_empty())
            || [&self.level, &self.inbound, &self.outbound].into_iter().any(is_partner);
        match &target {
            Target::Grid(nickname) if known.is_none() && self.url.is_none() => {
                bail!("no grid is called `{}` yet: give its --url", printable(nickname));
            }
            Target::Rule(_) if needs_nickname && known.is_none() => {
                bail!("this needs a grid with a nickname: gridward trust set NICKNAME LEVEL --url URL");
            }
            _ => {}
        }
        let given = of_any.into_iter().chain(of_named_grid).filter(|(_, values)| !values.is_empty());
        let mut settings: Vec<_> = given.collect();
        if let Some(when) = &self.expires {
            settings.push(("expires", Vec::from_iter(expiry(when, now)?)));
        }
        ensure!(!settings.is_empty(), "give a level: partner, trusted, untrusted or blocked");
        Ok(Edit::Set(target, settings))
    }
}

fn texts<'a, T: ToString + 'a>(values: impl IntoIterator<Item = &'a T>) -> Vec<String> {
    values.into_iter().map(ToString::to_string).collect()
}

/// Turns a span into a moment. A date is left for the policy to read.
fn expiry(when: &str, now: SystemTime) -> Result<Option<String>> {
    if when.eq_ignore_ascii_case("never") {
        return Ok(None);
    }
    let units = [('m', Duration::MINUTE), ('h', Duration::HOUR), ('d', Duration::DAY), ('w', Duration::WEEK)];
    let span = units
        .into_iter()
        .find_map(|(letter, unit)| Some(unit * when.strip_suffix(letter)?.parse::<u32>().ok()?));
    let Some(span) = span else { return Ok(Some(when.to_owned())) };
    let end =
        OffsetDateTime::from(now).checked_add(span).context("that expiry is too far off: use `never`")?;
    Ok(Some(end.truncate_to_second().format(&Rfc3339)?))
}

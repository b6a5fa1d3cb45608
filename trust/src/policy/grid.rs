//! A grid that the policy knows by a nickname.

use std::{borrow::Cow, time::SystemTime};

use gridward_wire::GridUrl;

use super::{Fault, Rule, Way};
use crate::{Level, Mode};

/// Far above any grid's name.
const MAX_NICKNAME_BYTES: usize = 64;

/// A `[grids.NICKNAME]` table.
#[derive(Debug, Clone)]
pub struct Grid {
    pub(super) nickname: String,
    pub(super) url: GridUrl,
    pub(super) aliases: Vec<GridUrl>,
    pub(super) keys: Vec<String>,
    pub(super) direct: bool,
    pub(super) vetting: Option<Mode>,
    pub(super) follow: u8,
    pub(super) vouches_as: Option<Level>,
    pub(super) rule: Rule,
}

impl Grid {
    /// The nickname as it was written.
    pub fn nickname(&self) -> &str {
        &self.nickname
    }

    /// Where it is called.
    pub fn url(&self) -> &GridUrl {
        &self.url
    }

    /// The other URLs that it goes by.
    pub fn aliases(&self) -> &[GridUrl] {
        &self.aliases
    }

    /// The pins of its keys, each `sha256:` and 64 lower-case hex digits.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// Whether trips to it, and its residents' trips to us, skip the transit hop.
    pub fn direct(&self) -> bool {
        self.direct
    }

    /// Its own vetting mode, in place of its level's.
    pub fn vetting(&self) -> Option<Mode> {
        self.vetting
    }

    /// How many steps of its list are followed; 0 when none is.
    pub fn follow(&self) -> u8 {
        self.follow
    }

    /// The highest level that its list can give.
    pub fn vouches_as(&self) -> Level {
        self.vouches_as.unwrap_or(Level::Trusted)
    }

    /// Its levels, expiry and notes.
    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// Whether `url` is its URL or one of its aliases.
    pub fn answers_to(&self, url: &GridUrl) -> bool {
        self.urls().any(|own| same(own, url))
    }

    pub(crate) fn urls(&self) -> impl Iterator<Item = &GridUrl> {
        std::iter::once(&self.url).chain(&self.aliases)
    }

    pub(super) fn is_partner(&self, now: SystemTime) -> bool {
        Way::BOTH.into_iter().any(|way| self.is_partner_for(way, now))
    }

    pub(super) fn is_partner_for(&self, way: Way, now: SystemTime) -> bool {
        self.rule.level_at(way, now) == Some(Level::Partner)
    }
}

/// Ports 80 and 443 are one, so that `https://` does not slip past a rule for `http://`.
pub(super) fn identity(url: &GridUrl) -> Cow<'_, GridUrl> {
    if url.port() == 443 { Cow::Owned(url.at(80, false)) } else { Cow::Borrowed(url) }
}

pub(super) fn same(a: &GridUrl, b: &GridUrl) -> bool {
    identity(a) == identity(b)
}

pub(super) fn is_nickname(text: &str) -> bool {
    (1..=MAX_NICKNAME_BYTES).contains(&text.len())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
}

pub(super) fn check_nickname(text: &str) -> Result<(), Fault> {
    if text.eq_ignore_ascii_case("default") {
        let cause = format!("`{text}` cannot be a nickname");
        return Err(Fault::new(cause, "choose another, since `trust set default` means every other grid"));
    }
    if is_nickname(text) {
        return Ok(());
    }
    Err(Fault::new(
        format_args!("`{text}` cannot be a nickname"),
        format_args!("use up to {MAX_NICKNAME_BYTES} letters, digits, - and _"),
    ))
}

pub(super) fn url(text: &str) -> Result<GridUrl, Fault> {
    text.parse().map_err(|cause| Fault::new(cause, "write it like http://grid.example:8002"))
}

pub(super) fn pin(text: &str) -> Result<String, Fault> {
    let pin = text.trim().to_ascii_lowercase();
    match pin.strip_prefix("sha256:") {
        Some(hex) if hex.len() == 64 && hex.bytes().all(|b| b.is_ascii_hexdigit()) => Ok(pin),
        _ => Err(Fault::new(format_args!("`{text}` is not a key pin"), "write sha256: and 64 hex digits")),
    }
}

//! The things that a rule can ask of a crossing.

use std::{borrow::Cow, fmt, net::IpAddr, ops::RangeInclusive};

use gridward_wire::GridUrl;
use ipnet::{IpNet, Ipv4Net};
use regex::{Regex, RegexBuilder};
use uuid::Uuid;

use super::{Crossing, Fault, Grid, grid};

/// Of a viewer's name, which another grid gives. Real ones have under 100, and a pattern's time grows with it.
const MAX_VIEWER_BYTES: usize = 1024;
/// The most memory that one compiled viewer pattern may take.
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// One thing that must hold for a rule to match. It prints as its value in the file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Condition(pub(super) Test);

/// Text is kept in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Test {
    Named(String),
    Url(GridUrl),
    Host(String),
    /// A host and all below it.
    Domain(String),
    Address(IpNet),
    Avatar(Uuid),
    Viewer(Pattern),
    ViewerExcept(Pattern),
    Mac(String),
    Id0(String),
    Region(String),
    UserLevel(RangeInclusive<i32>),
}

#[derive(Debug, Clone)]
pub(super) struct Pattern(Regex);

/// A crossing, made ready for comparing.
pub(super) struct Facts<'a> {
    pub(super) crossing: Crossing<'a>,
    pub(super) named: Option<&'a Grid>,
    pub(super) nickname: Option<Cow<'a, str>>,
    pub(super) mac: Option<Cow<'a, str>>,
    pub(super) id0: Option<Cow<'a, str>>,
    pub(super) region: Option<Cow<'a, str>>,
}

impl Condition {
    /// The keys of a rule that are conditions.
    pub const KEYS: [&str; 10] = [
        "grid",
        "host",
        "address",
        "avatar",
        "viewer",
        "viewer_except",
        "mac",
        "id0",
        "region",
        "user_level",
    ];

    /// Reads the value of one of [`Self::KEYS`].
    pub fn parse(key: &str, value: &str) -> Result<Self, Fault> {
        let text = value.trim();
        if text.is_empty() {
            return Err(Fault::new(format_args!("`{key}` is empty"), "give it a value, or remove the rule"));
        }
        if text.contains(char::is_control) {
            return Err(Fault::new(format_args!("`{text}` has a control character in it"), "remove it"));
        }
        Ok(Self(match key {
            "grid" if grid::is_nickname(text) => Test::Named(text.to_ascii_lowercase()),
            "grid" => Test::Url(grid::url(text)?),
            "host" => host(text)?,
            "address" => Test::Address(range(text)?),
            "avatar" => Test::Avatar(text.parse().map_err(|_| {
                Fault::new(format_args!("`{text}` is not an avatar's id"), "write the UUID, not the name")
            })?),
            "viewer" => Test::Viewer(Pattern::new(value)?),
            "viewer_except" => Test::ViewerExcept(Pattern::new(value)?),
            "mac" => Test::Mac(digest(text)?),
            "id0" => Test::Id0(digest(text)?),
            "region" => Test::Region(text.to_lowercase()),
            "user_level" => Test::UserLevel(user_levels(text)?),
            _ => return Err(Fault::unknown("condition", key, &Self::KEYS)),
        }))
    }

    /// Which of [`Self::KEYS`] it is.
    pub fn key(&self) -> &'static str {
        match self.0 {
            Test::Named(_) | Test::Url(_) => "grid",
            Test::Host(_) | Test::Domain(_) => "host",
            Test::Address(_) => "address",
            Test::Avatar(_) => "avatar",
            Test::Viewer(_) => "viewer",
            Test::ViewerExcept(_) => "viewer_except",
            Test::Mac(_) => "mac",
            Test::Id0(_) => "id0",
            Test::Region(_) => "region",
            Test::UserLevel(_) => "user_level",
        }
    }

    /// `None` when the fact is not known.
    pub(super) fn holds(&self, facts: &Facts) -> Option<bool> {
        let crossing = &facts.crossing;
        let any_url = |test: &dyn Fn(&GridUrl) -> bool| crossing.grid.map(|_| facts.urls().any(test));
        match &self.0 {
            Test::Named(nickname) => crossing.grid.map(|_| facts.nickname.as_deref() == Some(nickname)),
            Test::Url(own) => any_url(&|url| grid::same(own, url)),
            Test::Host(host) => any_url(&|url| url.host() == host),
            Test::Domain(domain) => any_url(&|url| domains(url.host()).any(|above| above == domain)),
            // Another address may always turn up later.
            Test::Address(range) => facts.addresses().any(|address| range.contains(&address)).then_some(true),
            Test::Avatar(avatar) => crossing.avatar.map(|id| id == *avatar),
            Test::Viewer(pattern) => crossing.viewer.map(|viewer| pattern.0.is_match(viewer)),
            Test::ViewerExcept(pattern) => crossing.viewer.map(|viewer| !pattern.0.is_match(viewer)),
            Test::Mac(own) => facts.mac.as_ref().map(|mac| mac == own),
            Test::Id0(own) => facts.id0.as_ref().map(|id0| id0 == own),
            Test::Region(own) => facts.region.as_ref().map(|region| region == own),
            Test::UserLevel(levels) => crossing.user_level.map(|level| levels.contains(&level)),
        }
    }

    /// Whether this says at least as much as `wider`, given that both hold of one crossing.
    pub(super) fn implies(&self, wider: &Self) -> bool {
        match (&self.0, &wider.0) {
            (Test::Address(inner), Test::Address(outer)) => outer.contains(inner),
            (Test::UserLevel(inner), Test::UserLevel(outer)) => {
                outer.contains(inner.start()) && outer.contains(inner.end())
            }
            _ => match (self.grid_precision(), wider.grid_precision()) {
                (Some(inner), Some(outer)) => inner >= outer,
                _ => self.key() == wider.key(),
            },
        }
    }

    /// How closely it names a grid, if it names grids at all.
    pub(super) fn grid_precision(&self) -> Option<usize> {
        match &self.0 {
            Test::Named(_) | Test::Url(_) => Some(usize::MAX),
            Test::Host(_) => Some(usize::MAX - 1),
            Test::Domain(domain) => Some(domain.len()),
            _ => None,
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Test::Named(text) | Test::Host(text) | Test::Mac(text) | Test::Id0(text) | Test::Region(text) => {
                f.write_str(text)
            }
            Test::Url(url) => url.fmt(f),
            Test::Domain(domain) => write!(f, "*.{domain}"),
            Test::Address(range) if range.prefix_len() == range.max_prefix_len() => range.addr().fmt(f),
            Test::Address(range) => range.fmt(f),
            Test::Avatar(id) => id.fmt(f),
            Test::Viewer(pattern) | Test::ViewerExcept(pattern) => pattern.0.fmt(f),
            Test::UserLevel(levels) => match (*levels.start(), *levels.end()) {
                (low, high) if low == high => low.fmt(f),
                (i32::MIN, high) => write!(f, "..{high}"),
                (low, i32::MAX) => write!(f, "{low}.."),
                (low, high) => write!(f, "{low}..{high}"),
            },
        }
    }
}

impl<'a> Facts<'a> {
    pub(super) fn new(crossing: Crossing<'a>, named: Option<&'a Grid>) -> Self {
        let lower = |text: Option<&'a str>| {
            let text = text?.trim();
            let is_lower = text.is_ascii() && !text.bytes().any(|byte| byte.is_ascii_uppercase());
            Some(if is_lower { text.into() } else { text.to_lowercase().into() })
        };
        let viewer = crossing.viewer.and_then(|name| name.get(..name.floor_char_boundary(MAX_VIEWER_BYTES)));
        Self {
            crossing: Crossing { viewer, ..crossing },
            named,
            nickname: lower(named.map(Grid::nickname)),
            mac: lower(crossing.mac),
            id0: lower(crossing.id0),
            region: lower(crossing.region),
        }
    }

    /// Every URL that the grid goes by.
    pub(super) fn urls(&self) -> impl Iterator<Item = &'a GridUrl> {
        let unnamed = self.crossing.grid.filter(|_| self.named.is_none());
        self.named.into_iter().flat_map(Grid::urls).chain(unnamed)
    }

    /// The callers' addresses, and the grid's when its URL is one.
    pub(super) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.crossing
            .addresses
            .iter()
            .map(IpAddr::to_canonical)
            .chain(self.crossing.grid.and_then(GridUrl::ip))
    }
}

impl Pattern {
    /// Unanchored and in any case, as `GatekeeperService.cs` matches `DeniedClients`.
    fn new(text: &str) -> Result<Self, Fault> {
        let built = RegexBuilder::new(text).case_insensitive(true).size_limit(MAX_PATTERN_BYTES).build();
        built.map(Self).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Fault::new(
                format_args!("`{text}` is not a regular expression that can be used ({cause})"),
                "put \\ before punctuation that is meant literally, and use `viewer_except` for look-ahead",
            )
        })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Eq for Pattern {}

impl std::hash::Hash for Pattern {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.as_str().hash(state);
    }
}

/// `a.b.c`, `b.c`, `c`.
pub(super) fn domains(host: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(host), |host| Some(host.split_once('.')?.1))
}

fn host(text: &str) -> Result<Test, Fault> {
    let below = text.strip_prefix("*.");
    let url = GridUrl::new(below.unwrap_or(text), 80, false).map_err(|_| {
        Fault::new(
            format_args!("`{text}` is not a host"),
            "write grid.example or *.grid.example; for a URL use `grid`, for a range `address`",
        )
    })?;
    let host = url.host().to_owned();
    Ok(if below.is_some() { Test::Domain(host) } else { Test::Host(host) })
}

fn range(text: &str) -> Result<IpNet, Fault> {
    let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
        Fault::new(format_args!("`{text}` is not an address or range"), "write 192.0.2.7 or 192.0.2.0/24")
    })?;
    // Callers are compared in canonical form, which `::ffff:192.0.2.7` would never match.
    let unmapped = match (range.addr().to_canonical(), range.prefix_len().checked_sub(96)) {
        (IpAddr::V4(address), Some(prefix)) => Ipv4Net::new(address, prefix).map_or(range, IpNet::V4),
        _ => range,
    };
    Ok(unmapped.trunc())
}

fn digest(text: &str) -> Result<String, Fault> {
    if text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b':') {
        return Ok(text.to_ascii_lowercase());
    }
    Err(Fault::new(
        format_args!("`{text}` is not a MAC or ID0"),
        "copy one digest, as the grid's log shows it",
    ))
}

fn user_levels(text: &str) -> Result<RangeInclusive<i32>, Fault> {
    let (low, high) = text.split_once("..").unwrap_or((text, text));
    let bound = |text: &str, open| if text.is_empty() { Ok(open) } else { text.trim().parse() };
    match (bound(low, i32::MIN), bound(high, i32::MAX)) {
        (Ok(low), Ok(high)) if low <= high => Ok(low..=high),
        _ => Err(Fault::new(
            format_args!("`{text}` is not a user level"),
            r#"write 0, or a range such as "0..99" or "100..""#,
        )),
    }
}

//! Rules from the files that operators already have.

mod lines;
mod stock;
mod table;

use gridward_wire::text::printable;

pub use lines::{dreamgrid, plain};
pub use stock::ini;
pub use table::{csv, to_csv};

use crate::policy::{Condition, Fault, PolicyError, Rule};

/// What a file gave. [`Edit::Import`](crate::policy::Edit::Import) adds it to a policy.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Import {
    /// In the order of the file.
    pub rules: Vec<Rule>,
    /// Whether the file keeps out visitors from every grid that it does not name.
    pub closes_arrivals: bool,
    /// Printable sentences on what was left out, or may not mean what its author thought.
    pub warnings: Vec<String>,
    /// The lines that could not be read.
    pub faults: Vec<PolicyError>,
}

/// The kinds of file that can be imported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// OpenSimulator's settings.
    Ini,
    /// A DreamGrid ban list.
    DreamGrid,
    /// A table with a header row.
    Csv,
    /// One grid, host, address or avatar on each line.
    Plain,
    /// A Gridward policy.
    Policy,
}

impl Format {
    /// Tells a file's format from its text, since names such as `bans.txt` say nothing.
    pub fn of(text: &str) -> Self {
        let lines = || numbered(text).map(|(_, line)| line).filter(|line| !is_comment(line));
        let is_heading = |line: &str| {
            let name = line.strip_prefix('[').and_then(|rest| rest.split_once(']'));
            name.is_some_and(|(name, _)| !name.contains(':'))
        };
        if lines().any(|line| line.split_once('=').is_some_and(|(key, _)| key.trim() == "version")) {
            Self::Policy
        } else if lines().next().is_some_and(is_heading) {
            Self::Ini
        } else if table::has_header(text) {
            Self::Csv
        } else if lines::is_dreamgrid(lines()) {
            Self::DreamGrid
        } else {
            Self::Plain
        }
    }
}

impl Import {
    fn warn(&mut self, place: impl std::fmt::Display, remark: impl std::fmt::Display) {
        self.warnings.push(format!("{place}: {}", printable(&remark.to_string())));
    }

    fn add(&mut self, line: usize, rule: Result<Rule, Fault>) {
        match rule.and_then(|rule| rule.check().map(|()| rule)) {
            Ok(rule) => self.rules.push(rule),
            Err(fault) => self.faults.push(fault.at(line)),
        }
    }
}

/// Tells what a value names from its shape: a URL, host, address, avatar id, or `KIND:value`.
///
/// A host without a port stands for every port, since whoever writes one seldom means port 80.
pub fn recognise(value: &str) -> Result<Condition, Fault> {
    let value = value.trim();
    if let Some((key, rest)) = labelled(value) {
        return Condition::parse(key, rest);
    }
    // A visitor's full id is `uuid;home;name`.
    let id = value.split(';').next().unwrap_or(value);
    if id.contains('-') && id.parse::<uuid::Uuid>().is_ok() {
        return Condition::parse("avatar", id);
    }
    refuse_name(value)?;
    let looks_numeric =
        value.contains('.') && value.bytes().all(|b| b.is_ascii_digit() || b"./*-".contains(&b));
    match Condition::parse("address", value) {
        address if address.is_ok() || looks_numeric => address,
        _ if value.contains(':') => Condition::parse("grid", value),
        _ if value.contains('.') => Condition::parse("host", value.trim_end_matches('/')),
        _ => Err(Fault::new(
            format_args!("`{value}` is not a URL, host, address or avatar id"),
            "if it is something else, put mac:, id0:, viewer: or region: before it",
        )),
    }
}

/// Top-level domains that are in use, and that IANA does not list.
const PRIVATE_DOMAINS: [&str; 9] =
    ["example", "home", "internal", "invalid", "lan", "local", "localdomain", "localhost", "test"];

/// A fault if `value` is written as an avatar's name: `First.Last`, or any name with `@grid` after it.
fn refuse_name(value: &str) -> Result<(), Fault> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(char::is_alphanumeric);
    let is_dotted = value.split_once('.').is_some_and(|(first, last)| {
        // Nobody writes a top-level domain with just its first letter a capital.
        let is_surname = last.starts_with(char::is_uppercase) && last.contains(char::is_lowercase);
        let ending = last.to_lowercase();
        let is_domain = tld::exist(&ending) || PRIVATE_DOMAINS.contains(&&*ending) || !last.is_ascii();
        is_word(first) && is_word(last) && last.starts_with(char::is_alphabetic) && (is_surname || !is_domain)
    });
    let has_home = value.split_once('@').is_some_and(|(name, _)| !name.contains(':'));
    if is_dotted || has_home { Err(name_fault(value, "host")) } else { Ok(()) }
}

/// `key` is what else it might be.
fn name_fault(value: &str, key: &str) -> Fault {
    Fault::new(
        format_args!("`{value}` looks like a person's name"),
        format_args!(
            "give the avatar's id, or ban the name with `gridward ban`; for a {key}, put {key}: before it"
        ),
    )
}

/// `MAC:…` and DreamGrid's `ID:…`, or any other condition's key.
fn labelled(value: &str) -> Option<(&'static str, &str)> {
    let (label, rest) = value.split_once(':')?;
    let label = if label.trim().eq_ignore_ascii_case("id") { "id0" } else { label.trim() };
    Some((Condition::KEYS.into_iter().find(|key| key.eq_ignore_ascii_case(label))?, rest))
}

/// The lines that are not blank, trimmed, with their numbers.
fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    (1..).zip(lines.map(str::trim)).filter(|(_, line)| !line.is_empty())
}

fn is_comment(line: &str) -> bool {
    line.starts_with(['#', ';']) || line.starts_with("//")
}

/// Someone else's words, without the control characters that a terminal would obey.
fn one_line(text: &str) -> String {
    text.split(char::is_control).map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

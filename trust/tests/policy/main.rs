//! The policy, through its public interface.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod decisions;
mod edits;
mod end_dates;
mod faults;
mod imports;
mod lists;
mod previews;

use std::time::{Duration, SystemTime};

use gridward_trust::{
    Level,
    import::{self, recognise},
    policy::{Crossing, Edit, Edited, Policy, Target, Way},
};
use gridward_wire::GridUrl;

const AVATAR: uuid::Uuid = uuid::uuid!("11111111-2222-4333-8444-555555555555");
const OPEN: &str = "version = 1\n[default]\nlevel = 'untrusted'\n";
const CLOSED: &str = "version = 1\n[default]\nlevel = 'blocked'\n";
const DAY: Duration = Duration::from_secs(24 * 3600);

/// The start of 2030.
fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000)
}

fn url(text: &str) -> GridUrl {
    text.parse().unwrap()
}

fn pin(digit: char) -> String {
    format!("sha256:{}", String::from(digit).repeat(64))
}

/// Each rule is written on one line, with `; ` between its keys.
fn policy(head: &str, rules: &[&str]) -> Policy {
    let rules: String =
        rules.iter().map(|rule| format!("\n[[rules]]\n{}\n", rule.replace("; ", "\n"))).collect();
    Policy::parse(&format!("{head}{rules}")).unwrap()
}

fn arrival(grid: &GridUrl) -> Crossing<'_> {
    Crossing { grid: Some(grid), complete: true, ..Crossing::new(Way::In) }
}

fn level(policy: &Policy, crossing: Crossing) -> Level {
    policy.decide(&crossing, now()).map_or(Level::Blocked, |admission| admission.level())
}

fn level_from(policy: &Policy, grid: &str) -> Level {
    level(policy, arrival(&url(grid)))
}

fn rule(value: &str) -> Target {
    Target::Rule(vec![recognise(value).unwrap()])
}

fn set(target: Target, settings: &[(&'static str, &str)]) -> Edit {
    Edit::Set(target, settings.iter().map(|(key, value)| (*key, vec![(*value).to_owned()])).collect())
}

fn apply(text: &str, edit: Edit) -> Edited {
    edit.apply(text, now()).unwrap()
}

fn list(source: &str, text: &str) -> Edit {
    Edit::Import(source.to_owned(), import::plain(text, Level::Blocked))
}

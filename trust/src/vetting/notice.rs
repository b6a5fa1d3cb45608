//! What the traveller is told.

use super::{Class, Held, Outcome, Report};

/// Room for four lists and a reason, within the 900 bytes that a viewer's message holds.
const MAX_LIST_BYTES: usize = 70;
const MAX_REASON_BYTES: usize = 160;

/// The things that were not simply worn as they came, by name.
pub(super) type Outcomes = Vec<(Outcome, String)>;

/// Lost script state is routine and mended unseen, so it alone earns no notice.
pub(super) fn for_resident(report: &Report, outcomes: &Outcomes) -> Option<String> {
    let suspicious = report.findings.iter().find(|finding| finding.class == Class::Suspicious);
    let alarm = suspicious.map(|finding| {
        format!("Something unexpected happened on your trip: {}.", cut(&finding.text, MAX_REASON_BYTES))
    });
    let sentences = Vec::from_iter(alarm.into_iter().chain(by_outcome(outcomes)));
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// One sentence for each outcome, which names the things that had it.
pub fn by_outcome(outcomes: &[(Outcome, String)]) -> impl Iterator<Item = String> {
    Outcome::ALL.into_iter().filter_map(|outcome| {
        let names = Vec::from_iter(outcomes.iter().filter(|it| it.0 == outcome).map(|it| &it.1));
        (!names.is_empty()).then(|| format!("{}: {}.", list(names.into_iter()), outcome.in_words()))
    })
}

pub(super) fn for_visitor(held: &[Held]) -> Option<String> {
    let reason = cut(&held.first()?.reason, MAX_REASON_BYTES);
    let names = list(held.iter().map(|held| &held.name));
    Some(format!("Not worn on this grid: {names}. Reason: {reason}. Your inventory is unchanged."))
}

fn list<'a>(mut names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let mut text = names.next().map(|name| format!("'{}'", cut(name, MAX_LIST_BYTES))).unwrap_or_default();
    while let Some(name) = names.next() {
        if text.len() + name.len() > MAX_LIST_BYTES {
            return format!("{text} and {} more", names.len() + 1);
        }
        text = format!("{text}, '{name}'");
    }
    text
}

fn cut(text: &str, limit: usize) -> String {
    match text.split_at_checked(text.floor_char_boundary(limit)) {
        Some((start, rest)) if !rest.is_empty() => format!("{start}…"),
        _ => text.to_owned(),
    }
}

//! What the traveller is told.

use super::{Class, Held, Report};

/// Room for three lists and a reason, within the 900 bytes that a viewer's message holds.
const MAX_LIST_BYTES: usize = 120;
const MAX_REASON_BYTES: usize = 250;

/// What became of attachments that were lost or held back, by name.
#[derive(Default)]
pub(super) struct Mends {
    /// Worn as the snapshot has them.
    pub(super) put_back: Vec<String>,
    /// Worn as the home inventory has them.
    pub(super) from_inventory: Vec<String>,
    /// Not worn, although the resident may well own them.
    pub(super) taken_off: Vec<String>,
}

/// Lost script state is routine and mended unseen, so it alone earns no notice.
pub(super) fn for_resident(report: &Report, held: &[Held], mends: &Mends, restoring: bool) -> Option<String> {
    let mut sentences = Vec::new();
    let suspicious = report.findings.iter().find(|finding| finding.class == Class::Suspicious);
    if let Some(first) = held.first().filter(|_| suspicious.is_some()) {
        let (names, reason) =
            (list(held.iter().map(|held| &held.name)), cut(&first.reason, MAX_REASON_BYTES));
        sentences.push(format!("Held back on your way home: {names}. Reason: {reason}."));
        sentences.push("Nothing was deleted: your grid's operator can release it.".to_owned());
    } else if let Some(finding) = suspicious {
        let outcome = if restoring { "This was undone" } else { "This was recorded" };
        let reason = cut(&finding.text, MAX_REASON_BYTES);
        sentences.push(format!("Something unexpected happened on your trip: {reason}. {outcome}."));
    }
    for (names, before, after) in [
        (&mends.put_back, "Put back as it was when you left", ""),
        (&mends.from_inventory, "Worn as your inventory has it", ""),
        (
            &mends.taken_off,
            "Taken off, since it could not be checked",
            " Please wear it again from your inventory.",
        ),
    ] {
        sentences.extend((!names.is_empty()).then(|| format!("{before}: {}.{after}", list(names.iter()))));
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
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

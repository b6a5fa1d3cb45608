//! Lists with one value on each line.

use super::{Import, is_comment, labelled, name_fault, numbered, one_line, recognise};
use crate::{
    Level,
    policy::{Condition, Fault, Rule},
};

/// Reads lines of `value`, `value # note` or `value|note`, giving each `level` both ways.
pub fn plain(text: &str, level: Level) -> Import {
    let mut import = Import::default();
    for (number, line) in numbered(text).filter(|(_, line)| !is_comment(line)) {
        let (value, note) = split(line);
        import.add(number, recognise(value).and_then(|condition| rule(condition, level, note)));
    }
    import
}

/// Reads a DreamGrid ban list: lines of `value|comment`, where a value of no other shape is a viewer's name.
pub fn dreamgrid(text: &str, level: Level) -> Import {
    let mut import = Import::default();
    for (number, line) in numbered(text).filter(|(_, line)| !is_comment(line)) {
        let place = format!("line {number}");
        let (value, note) = split(line);
        let value = value.trim();
        if labelled(value).map_or(value, |(_, rest)| rest).trim().is_empty() {
            import.warn(place, "there is no value, so it bans nobody");
            continue;
        }
        let condition = match recognise(value) {
            Err(_) if is_two_names(value) => Err(name_fault(value, "viewer")),
            Err(_) if is_viewer_name(value) => {
                import.warn(place, format_args!("`{value}` is taken as part of a viewer's name"));
                Condition::parse("viewer", &regex::escape(value))
            }
            recognised => recognised,
        };
        import.add(number, condition.and_then(|condition| rule(condition, level, note)));
    }
    import
}

/// DreamGrid writes a `|` on every line. A stray one in a plain list must not turn its typos into viewers.
pub(super) fn is_dreamgrid<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let has_bar = |line: &str| line.strip_prefix(split(line).0).is_some_and(|rest| rest.starts_with('|'));
    let (with, all) = lines.fold((0, 0), |(with, all), line| (with + usize::from(has_bar(line)), all + 1));
    with > 1 && with * 2 > all
}

/// A line's value and its note. In a viewer pattern, `|` is a choice.
fn split(line: &str) -> (&str, &str) {
    let is_pattern = labelled(line).is_some_and(|(key, _)| key.starts_with("viewer"));
    let (value, note) = line.split_once(|c| c == '#' || c == '|' && !is_pattern).unwrap_or((line, ""));
    (if is_pattern { value.trim_end_matches('|') } else { value }, note.trim_end_matches('|'))
}

/// `First Last`.
fn is_two_names(value: &str) -> bool {
    let is_name = |word: &str| {
        word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_alphanumeric() || "-_'".contains(c))
    };
    matches!(Vec::from_iter(value.split_whitespace())[..], [first, last] if is_name(first) && is_name(last))
}

/// A mistyped URL, address or digest must be a fault, not a ban on a viewer that does not exist.
fn is_viewer_name(value: &str) -> bool {
    let is_digest = value.len() == 32 && value.bytes().all(|b| b.is_ascii_hexdigit());
    let first_word = value.split_whitespace().next().unwrap_or(value);
    value.starts_with(char::is_alphabetic)
        && !value.contains([':', '/', '=', '@'])
        && !first_word.contains('.')
        && !is_digest
}

fn rule(condition: Condition, level: Level, note: &str) -> Result<Rule, Fault> {
    let mut rule = Rule::default();
    rule.require(condition);
    rule.set("level", &level.to_string())?;
    rule.set("note", &one_line(note))?;
    Ok(rule)
}

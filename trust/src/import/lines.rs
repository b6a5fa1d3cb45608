//! Lists with one value on each line.

use super::{Import, is_comment, labelled, numbered, one_line, recognise};
use crate::{
    Level,
    policy::{Condition, Fault, Rule},
};

/// Reads lines of `value` or `value # note`, giving each `level` both ways.
pub fn plain(text: &str, level: Level) -> Import {
    let mut import = Import::default();
    for (number, line) in numbered(text).filter(|(_, line)| !is_comment(line)) {
        let (value, note) = line.split_once('#').unwrap_or((line, ""));
        import.add(number, recognise(value).and_then(|condition| rule(condition, level, note)));
    }
    import
}

/// Reads a DreamGrid ban list: lines of `value|comment`, where a value of no other shape is a viewer's name.
pub fn dreamgrid(text: &str, level: Level) -> Import {
    let mut import = Import::default();
    for (number, line) in numbered(text).filter(|(_, line)| !is_comment(line)) {
        let place = format!("line {number}");
        let (value, note) = line.split_once(['|', '#']).unwrap_or((line, ""));
        let value = value.trim();
        if labelled(value).map_or(value, |(_, rest)| rest).trim().is_empty() {
            import.warn(place, "there is no value, so it bans nobody");
            continue;
        }
        let condition = match recognise(value) {
            Err(_) if is_viewer_name(value) => {
                import.warn(place, format_args!("`{value}` is taken as part of a viewer's name"));
                Condition::parse("viewer", &regex::escape(value))
            }
            recognised => recognised,
        };
        import
            .add(number, condition.and_then(|condition| rule(condition, level, note.trim_end_matches('|'))));
    }
    import
}

pub(super) fn is_dreamgrid(line: &str) -> bool {
    let value = line.split('#').next().unwrap_or(line);
    value.contains('|') || value.starts_with("MAC:") || value.starts_with("ID:")
}

/// A mistyped URL, address or digest must be a fault, not a ban on a viewer that does not exist.
fn is_viewer_name(value: &str) -> bool {
    let is_digest = value.len() == 32 && value.bytes().all(|b| b.is_ascii_hexdigit());
    let first_word = value.split_whitespace().next().unwrap_or(value);
    value.starts_with(char::is_alphabetic)
        && !value.contains([':', '/', '='])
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

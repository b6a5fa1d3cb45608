//! Keeps text from other grids harmless on terminals and in logs.

/// Longer than any name, address or refusal that a person reads.
pub const MAX_PRINTED_CHARS: usize = 500;

/// One bounded line, with control and direction-changing characters spelled out as escapes.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len().min(MAX_PRINTED_CHARS));
    let mut chars = text.chars();
    for c in chars.by_ref().take(MAX_PRINTED_CHARS) {
        if steers_the_display(c) {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    if chars.next().is_some() {
        line.push('…');
    }
    line
}

fn steers_the_display(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// "1 trip", "2 trips".
pub fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_and_line_breaks_are_spelled_out() {
        assert_eq!(printable("a\u{1b}[2J\nb\u{202e}é"), "a\\u{1b}[2J\\nb\\u{202e}é");
    }

    #[test]
    fn long_text_is_cut_on_a_character() {
        assert_eq!(printable(&"é".repeat(600)), "é".repeat(MAX_PRINTED_CHARS) + "…");
    }
}

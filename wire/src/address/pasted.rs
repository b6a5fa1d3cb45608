//! Finds an address among what mail, chat and web pages put around it.

/// Marks that enclose a link.
const PAIRS: [(char, char); 10] = [
    ('<', '>'),
    ('(', ')'),
    ('[', ']'),
    ('"', '"'),
    ('\'', '\''),
    ('`', '`'),
    ('“', '”'),
    ('„', '“'),
    ('‘', '’'),
    ('«', '»'),
];
/// A zero-width space, a word joiner, a byte-order mark, a soft hyphen and the two marks of direction.
const INVISIBLE: [char; 6] = ['\u{200b}', '\u{2060}', '\u{feff}', '\u{ad}', '\u{200e}', '\u{200f}'];

/// The address in `pasted`, or all of it if no part looks like one.
pub(super) fn isolate(pasted: &str) -> String {
    let text = pasted.replace(INVISIBLE, "").replace(['\u{a0}', '\t'], " ");
    let text = text.trim();
    let (before, address) = text.split_at(start(text));
    let opened = before.chars().rev().find_map(|mark| PAIRS.iter().find(|(open, _)| *open == mark));
    // An apostrophe in the words before it opens nothing.
    let opened = opened.filter(|(open, _)| *open != '\'' || before.ends_with('\''));
    let address = opened.and_then(|(open, close)| enclosed(address, *open, *close)).unwrap_or(address);
    // A name may end in `!`, so that goes only where there is a sentence for it to end.
    let ends_sentence = |c| matches!(c, '.' | ',' | ';' | ' ') || (c == '!' && before.contains(' '));
    address.trim_end_matches(ends_sentence).to_owned()
}

/// Where the first word with a scheme or a `host:` begins, past any marks that open it.
fn start(text: &str) -> usize {
    let mut offset = 0;
    let mut words = text.split_inclusive(char::is_whitespace).map(|word| {
        let bare = match word.split_once(']') {
            Some((ipv6, _)) if ipv6.trim_start_matches('[').parse::<std::net::Ipv6Addr>().is_ok() => word,
            _ => word.trim_start_matches(PAIRS.map(|(open, _)| open)),
        };
        offset += word.len();
        (offset - bare.len(), bare)
    });
    let is_address = |word: &str| {
        let (head, rest) = word.split_once([':', '|']).unwrap_or_default();
        rest.starts_with("//")
            || rest.starts_with("!!")
            || head.starts_with('[')
            || head == "localhost"
            || head.trim_end_matches('.').contains('.')
    };
    let first = words.next().unwrap_or_default();
    std::iter::once(first).chain(words).find(|(_, word)| is_address(word)).unwrap_or(first).0
}

/// `text` up to the mark that closes one opened before it. A name may have a pair of its own.
fn enclosed(text: &str, open: char, close: char) -> Option<&str> {
    let (inside, _) = text.rsplit_once(close)?;
    (open == close || inside.matches(open).count() <= inside.matches(close).count()).then_some(inside)
}

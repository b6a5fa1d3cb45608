//! The part of XML that simulators write, and nothing else.
//!
//! A general parser fits badly here. It must accept `&#x1;`, which .NET writes and XML forbids,
//! and refuse much that XML allows (comments, CDATA, DTDs, namespaces), because OpenSimulator's
//! readers trip over those in ways that change what they read. It also runs over tens of
//! megabytes while a teleport waits.

use std::borrow::Cow;

use crate::Malformed;

/// Objects nest six deep, and the LLSD inside them about as much again.
const MAX_DEPTH: usize = 32;
/// Script state has up to a dozen on one element.
const MAX_ATTRIBUTES: usize = 32;

/// The only prefixes declared, on every prim, and never used (`SceneObjectSerializer.cs`).
const DECLARATIONS: [(&str, &str); 2] = [
    ("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance"),
    ("xmlns:xsd", "http://www.w3.org/2001/XMLSchema"),
];

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    rest: &'a str,
}

/// A start tag.
#[derive(Clone, Copy)]
pub(super) struct Tag<'a> {
    pub(super) name: &'a str,
    /// Written `<name/>`.
    pub(super) empty: bool,
    attributes: &'a str,
}

impl<'a> Reader<'a> {
    /// Reads as far as the document element's start tag.
    pub(super) fn document(text: &'a str) -> Result<(Self, Tag<'a>), Malformed> {
        let mut reader = Self { rest: text };
        if reader.eat("<?xml") {
            while reader.attribute()?.is_some() {}
            reader.expect("?>")?;
        }
        reader.skip_space();
        let root = reader.open()?;
        Ok((reader, root))
    }

    /// Reads a piece that was checked as part of its document.
    pub(super) fn fragment(text: &'a str) -> Self {
        Self { rest: text }
    }

    pub(super) fn finish(mut self) -> Result<(), Malformed> {
        self.skip_space();
        if self.rest.is_empty() { Ok(()) } else { Err(self.unexpected()) }
    }

    /// The next child of `parent`, which may hold no text. `None` has read the end tag.
    #[inline]
    pub(super) fn child(&mut self, parent: &Tag) -> Result<Option<Tag<'a>>, Malformed> {
        if parent.empty {
            return Ok(None);
        }
        self.skip_space();
        if self.rest.starts_with("</") {
            self.close(parent.name).map(|()| None)
        } else {
            self.open().map(Some)
        }
    }

    /// The text of `tag`, which may hold no elements, still escaped.
    #[inline]
    pub(super) fn leaf(&mut self, tag: &Tag) -> Result<&'a str, Malformed> {
        if tag.empty {
            return Ok(self.take(0));
        }
        let text = self.text(b'<')?;
        self.close(tag.name)?;
        Ok(text)
    }

    /// Reads to the end of `tag`, showing each element inside to `check`. Returns what was inside.
    pub(super) fn skip(
        &mut self,
        tag: &Tag<'a>,
        mut check: impl FnMut(&Tag<'a>) -> Result<(), Malformed>,
    ) -> Result<&'a str, Malformed> {
        let start = *self;
        let mut inside = self.since(start);
        let mut open = if tag.empty { Vec::new() } else { vec![tag.name] };
        while let Some(name) = open.last() {
            self.text(b'<')?;
            if self.rest.starts_with("</") {
                inside = self.since(start);
                self.close(name)?;
                open.pop();
                continue;
            }
            let inner = self.open()?;
            check(&inner)?;
            if open.len() == MAX_DEPTH {
                return Err(Malformed::new(format_args!("XML nested deeper than {MAX_DEPTH}")));
            }
            open.extend((!inner.empty).then_some(inner.name));
        }
        Ok(inside)
    }

    /// Whether an element comes next, rather than text or an end tag.
    pub(super) fn at_element(&self) -> bool {
        matches!(self.rest.trim_ascii_start().as_bytes(), [b'<', next, ..] if *next != b'/')
    }

    /// What has been read since `earlier` was copied from this reader.
    pub(super) fn since(&self, earlier: Self) -> &'a str {
        earlier.rest.get(..earlier.rest.len() - self.rest.len()).unwrap_or_default()
    }

    #[inline]
    pub(super) fn open(&mut self) -> Result<Tag<'a>, Malformed> {
        self.expect("<")?;
        let name = self.name()?;
        if self.eat(">") {
            return Ok(Tag { name, empty: false, attributes: "" });
        }
        self.rest_of_tag(name)
    }

    fn rest_of_tag(&mut self, name: &'a str) -> Result<Tag<'a>, Malformed> {
        let (start, mut seen) = (*self, Vec::new());
        while let Some(attribute @ (key, _)) = self.attribute()? {
            let plain = !key.contains(':') && key != "xmlns";
            if !(plain || DECLARATIONS.contains(&attribute)) || seen.contains(&key) {
                return Err(Malformed::new(format_args!("<{name}> has an unexpected attribute {key}")));
            }
            if seen.len() == MAX_ATTRIBUTES {
                return Err(Malformed::new(format_args!("<{name}> has over {MAX_ATTRIBUTES} attributes")));
            }
            seen.push(key);
        }
        let (attributes, empty) = (self.since(start), self.eat("/"));
        self.expect(">")?;
        Ok(Tag { name, empty, attributes })
    }

    fn attribute(&mut self) -> Result<Option<(&'a str, &'a str)>, Malformed> {
        let start = *self;
        self.skip_space();
        if self.since(start).is_empty() || !self.rest.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Ok(None);
        }
        let start = *self;
        self.name()?;
        if self.eat(":") {
            self.name()?;
        }
        let key = self.since(start);
        self.skip_space();
        self.expect("=")?;
        self.skip_space();
        let (quote, end) = if self.rest.starts_with('\'') { ("'", b'\'') } else { ("\"", b'"') };
        self.expect(quote)?;
        let value = self.text(end)?;
        self.expect(quote)?;
        Ok(Some((key, value)))
    }

    #[inline]
    fn close(&mut self, name: &str) -> Result<(), Malformed> {
        let start = *self;
        if self.eat("</") && self.eat(name) {
            self.skip_space();
            if self.eat(">") {
                return Ok(());
            }
        }
        Err(start.unexpected())
    }

    #[inline]
    fn name(&mut self) -> Result<&'a str, Malformed> {
        if !self.rest.as_bytes().first().is_some_and(|&first| first.is_ascii_alphabetic() || first == b'_') {
            return Err(self.unexpected());
        }
        Ok(self.take_while(|byte| is(&NAME, byte)))
    }

    /// Text up to `end` or the next tag.
    #[inline]
    fn text(&mut self, end: u8) -> Result<&'a str, Malformed> {
        let start = *self;
        loop {
            self.take_while(|byte| is(&PLAIN, byte));
            match self.rest.as_bytes().first() {
                Some(&byte) if byte == end || byte == b'<' => return Ok(self.since(start)),
                _ => self.special_character()?,
            }
        }
    }

    fn special_character(&mut self) -> Result<(), Malformed> {
        let length = match self.rest.chars().next() {
            Some('&') => reference(self.rest).map(|(_, length)| length),
            Some(']') if self.rest.starts_with("]]>") => None,
            Some('\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}') | None => None,
            Some(other) => Some(other.len_utf8()),
        };
        self.take(length.ok_or_else(|| self.unexpected())?);
        Ok(())
    }

    #[inline]
    fn skip_space(&mut self) {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
    }

    #[inline]
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().position(|byte| !wanted(byte)).unwrap_or(self.rest.len()))
    }

    #[inline]
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(length).unwrap_or_default();
        self.rest = rest;
        taken
    }

    #[inline]
    pub(super) fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    fn expect(&mut self, text: &str) -> Result<(), Malformed> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected()) }
    }

    #[cold]
    fn unexpected(&self) -> Malformed {
        if self.rest.is_empty() {
            return Malformed::new("the XML ends early");
        }
        let excerpt: String = self.rest.chars().take(30).collect();
        Malformed::new(format_args!("XML that no simulator writes, at \"{excerpt}\""))
    }
}

impl<'a> Tag<'a> {
    /// An attribute's value, still escaped.
    pub(super) fn attribute(&self, wanted: &str) -> Option<&'a str> {
        let mut reader = Reader::fragment(self.attributes);
        std::iter::from_fn(|| reader.attribute().ok()?)
            .find_map(|(key, value)| (key == wanted).then_some(value))
    }

    pub(super) fn misplaced(&self) -> Malformed {
        Malformed::new(format_args!("<{}> is repeated or out of place", self.name))
    }
}

/// Resolves the references in text that a [`Reader`] returned.
pub(super) fn unescape(mut text: &str) -> Cow<'_, str> {
    if !text.contains('&') {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    while let Some((head, tail)) = text.find('&').and_then(|at| text.split_at_checked(at)) {
        let (character, length) = reference(tail).unwrap_or(('&', 1));
        plain.push_str(head);
        plain.push(character);
        text = tail.get(length..).unwrap_or_default();
    }
    (plain + text).into()
}

/// The character for the reference that `text` starts with, and the reference's length.
fn reference(text: &str) -> Option<(char, usize)> {
    let end = text.bytes().take("&#x0010FFFF;".len()).position(|byte| byte == b';')?;
    let character = match text.get(1..end)? {
        "lt" => '<',
        "gt" => '>',
        "amp" => '&',
        "quot" => '"',
        "apos" => '\'',
        other => {
            let number = other.strip_prefix('#').filter(|number| !number.contains('+'))?;
            let (digits, radix) = number.strip_prefix('x').map_or((number, 10), |digits| (digits, 16));
            char::from_u32(u32::from_str_radix(digits, radix).ok()?)?
        }
    };
    Some((character, end + 1))
}

/// A table of the bytes that match a pattern, which is quicker than matching it.
macro_rules! bytes {
    ($pattern:pat) => {{
        let (mut table, mut byte) = ([false; 256], 0);
        #[expect(clippy::indexing_slicing, reason = "evaluated while compiling")]
        while byte < table.len() {
            table[byte] = matches!(byte as u8, $pattern);
            byte += 1;
        }
        table
    }};
}

static NAME: [bool; 256] = bytes!(b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.' | b'-');
/// All but controls, `"`, `&`, `'`, `<`, `]`, and the first byte of U+FFFE and U+FFFF.
static PLAIN: [bool; 256] = bytes!(
    b'\t' | b'\n' | b'\r' | b' ' | b'!' | b'#'..=b'%' | b'('..=b';' | b'='..=b'\\' | b'^'..=0xee | 0xf0..
);

#[inline]
fn is(table: &[bool; 256], byte: u8) -> bool {
    table.get(usize::from(byte)) == Some(&true)
}

//! A small XML tree for RPC-sized documents.

use std::{borrow::Cow, fmt::Write};

use quick_xml::{Reader, escape::resolve_predefined_entity, events::Event};

use crate::Malformed;

/// A login reply, the deepest real document, nests about 20.
pub const MAX_DEPTH: usize = 64;

/// An element without its attributes, which none of these formats needs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Element {
    /// The tag's name, prefix included.
    pub name: String,
    /// The text directly inside, unescaped.
    pub text: String,
    /// The elements directly inside.
    pub children: Vec<Element>,
}

impl Element {
    /// Reads a UTF-8 document. The caller bounds its length, and with that the size of the tree.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let bad = |cause: &dyn std::fmt::Display| Malformed::new(format_args!("bad XML: {cause}"));
        let mut reader = Reader::from_str(str::from_utf8(bytes).map_err(|e| bad(&e))?);
        reader.config_mut().expand_empty_elements = true;
        let mut current = Self::default();
        let mut parents = Vec::new();
        loop {
            match reader.read_event().map_err(|e| bad(&e))? {
                Event::Start(_) if parents.len() == MAX_DEPTH => {
                    return Err(bad(&format_args!("nested deeper than {MAX_DEPTH}")));
                }
                Event::Start(tag) => {
                    let child = Self { name: tag.name().0.to_owned(), ..Self::default() };
                    parents.push(std::mem::replace(&mut current, child));
                }
                Event::End(_) => {
                    let parent = parents.pop().ok_or_else(|| bad(&"an end tag too many"))?;
                    let child = std::mem::replace(&mut current, parent);
                    current.children.push(child);
                }
                Event::Text(text) => current.text.push_str(&text),
                Event::CData(text) => current.text.push_str(&text),
                Event::GeneralRef(name) => match name.resolve_char_ref().map_err(|e| bad(&e))? {
                    Some(c) => current.text.push(c),
                    None => {
                        let text =
                            resolve_predefined_entity(&name).ok_or_else(|| bad(&"an unknown entity"))?;
                        current.text.push_str(text);
                    }
                },
                Event::DocType(_) => return Err(bad(&"a DTD is not allowed")),
                Event::Eof => break,
                _ => {}
            }
        }
        if !parents.is_empty() {
            return Err(bad(&"it ends inside an element"));
        }
        match <[Self; 1]>::try_from(current.children) {
            Ok([root]) if current.text.trim().is_empty() => Ok(root),
            _ => Err(bad(&"not exactly one root element")),
        }
    }

    /// The first child of that name.
    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }
}

/// Appends `<tag>text</tag>`.
pub(crate) fn push_leaf(out: &mut String, tag: &str, text: &str) {
    let _ = write!(out, "<{tag}>{}</{tag}>", escape(text));
}

fn escape(text: &str) -> Cow<'_, str> {
    // XML 1.0 cannot carry these at all, and a viewer drops a whole document that has one.
    let forbidden =
        |c: char| (c < ' ' && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{fffe}' | '\u{ffff}');
    match text.contains(forbidden) {
        true => quick_xml::escape::partial_escape(text.replace(forbidden, "\u{fffd}")),
        false => quick_xml::escape::partial_escape(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_as_dotnet_writes_it() {
        let root = Element::parse("\u{feff}<?xml version=\"1.0\"?>\n<a>x &amp;&#x1; y<b/></a>\n".as_bytes())
            .unwrap();
        assert_eq!((root.text.as_str(), root.children.len()), ("x &\u{1} y", 1));
    }

    #[test]
    fn bad_documents_are_refused_with_their_cause() {
        for (text, cause) in [
            ("<a>".repeat(100_000).as_str(), "nested deeper"),
            ("<a><b></b>", "ends inside"),
            ("<a/><a/>", "one root"),
            ("", "one root"),
            ("<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>", "DTD"),
            ("<a>&e;</a>", "unknown entity"),
        ] {
            let error = Element::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn markup_in_text_stays_text() {
        let mut out = String::new();
        push_leaf(&mut out, "a", "</a><b>&\u{1}");
        assert_eq!(Element::parse(out.as_bytes()).unwrap().text, "</a><b>&\u{fffd}");
    }
}

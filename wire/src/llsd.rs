//! LLSD in its XML form, which viewers use for capabilities and the event queue.

mod json;

use std::collections::HashSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use uuid::Uuid;

use crate::{
    Malformed,
    xml::{Element, push_leaf},
};

/// The media type of LLSD XML.
pub const CONTENT_TYPE: &str = "application/llsd+xml";

/// An LLSD value. Maps keep their order.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "the variants are LLSD's own types")]
pub enum Llsd {
    Undef,
    Boolean(bool),
    Integer(i32),
    Real(f64),
    Uuid(Uuid),
    String(String),
    Uri(String),
    Date(String),
    Binary(Vec<u8>),
    Array(Vec<Llsd>),
    Map(Vec<(String, Llsd)>),
}

impl Llsd {
    /// Reads an `<llsd>` document.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut root = Element::parse(bytes)?;
        if root.name != "llsd" || root.children.len() > 1 {
            return Err(Malformed::new("bad LLSD: not one value inside <llsd>"));
        }
        root.children.pop().map_or(Ok(Self::Undef), read)
    }

    /// An `<llsd>` document.
    pub fn to_xml(&self) -> String {
        let mut out = String::from("<llsd>");
        self.write(&mut out);
        out + "</llsd>"
    }

    /// A map of these entries.
    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    /// A map's entry. As in LLSD itself, what is not there is undefined.
    pub fn get(&self, key: &str) -> &Self {
        let Self::Map(entries) = self else { return &Self::Undef };
        entries.iter().find(|(known, _)| known == key).map_or(&Self::Undef, |(_, value)| value)
    }

    /// A string's or URI's text.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Uri(text) => Some(text),
            _ => None,
        }
    }

    /// A UUID, also when it was sent as a string.
    pub fn id(&self) -> Option<Uuid> {
        match self {
            Self::Uuid(id) => Some(*id),
            other => other.text()?.parse().ok(),
        }
    }

    fn write(&self, out: &mut String) {
        match self {
            Self::Undef => out.push_str("<undef/>"),
            Self::Boolean(value) => push_leaf(out, "boolean", if *value { "1" } else { "0" }),
            Self::Integer(value) => push_leaf(out, "integer", &value.to_string()),
            Self::Real(value) => push_leaf(out, "real", &value.to_string()),
            Self::Uuid(id) => push_leaf(out, "uuid", &id.to_string()),
            Self::String(text) => push_leaf(out, "string", text),
            Self::Uri(text) => push_leaf(out, "uri", text),
            Self::Date(text) => push_leaf(out, "date", text),
            Self::Binary(bytes) => push_leaf(out, "binary", &STANDARD.encode(bytes)),
            Self::Array(items) => {
                out.push_str("<array>");
                items.iter().for_each(|item| item.write(out));
                out.push_str("</array>");
            }
            Self::Map(entries) => {
                out.push_str("<map>");
                for (key, value) in entries {
                    push_leaf(out, "key", key);
                    value.write(out);
                }
                out.push_str("</map>");
            }
        }
    }
}

fn read(element: Element) -> Result<Llsd, Malformed> {
    let Element { name, text, children } = element;
    let bad = || Malformed::new(format_args!("bad LLSD: <{name}> cannot hold {:?}", text.trim()));
    // An empty scalar is its type's zero.
    let number = if text.trim().is_empty() { "0" } else { text.trim() };
    Ok(match name.as_str() {
        "array" => Llsd::Array(children.into_iter().map(read).collect::<Result<_, _>>()?),
        "map" => read_map(children)?,
        _ if !children.is_empty() => {
            return Err(Malformed::new(format_args!("bad LLSD: elements in <{name}>")));
        }
        "undef" => Llsd::Undef,
        "boolean" if number == "1" || number.eq_ignore_ascii_case("true") => Llsd::Boolean(true),
        "boolean" if number == "0" || number.eq_ignore_ascii_case("false") => Llsd::Boolean(false),
        "boolean" => return Err(bad()),
        "integer" => Llsd::Integer(number.parse().map_err(|_| bad())?),
        "real" => Llsd::Real(number.parse().map_err(|_| bad())?),
        "uuid" if text.trim().is_empty() => Llsd::Uuid(Uuid::nil()),
        "uuid" => Llsd::Uuid(text.trim().parse().map_err(|_| bad())?),
        "binary" => {
            Llsd::Binary(STANDARD.decode(text.split_whitespace().collect::<String>()).map_err(|_| bad())?)
        }
        "string" => Llsd::String(text),
        "uri" => Llsd::Uri(text),
        "date" => Llsd::Date(text),
        _ => return Err(Malformed::new(format_args!("bad LLSD: <{name}> is not a type"))),
    })
}

fn read_map(children: Vec<Element>) -> Result<Llsd, Malformed> {
    let mut entries = Vec::new();
    let mut seen = HashSet::new();
    let mut children = children.into_iter();
    while let Some(key) = children.next() {
        let Some(value) = children.next().filter(|_| key.name == "key" && key.children.is_empty()) else {
            return Err(Malformed::new("bad LLSD: a map is keys and values in turn"));
        };
        if !seen.insert(key.text.clone()) {
            return Err(Malformed::new(format_args!("bad LLSD: the key {:?} is repeated", key.text)));
        }
        entries.push((key.text, read(value)?));
    }
    Ok(Llsd::Map(entries))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_survives_a_round_trip() {
        let value = Llsd::map([
            ("z", Llsd::Array(vec![Llsd::Undef, Llsd::Boolean(true), Llsd::Integer(-7), Llsd::Real(0.5)])),
            ("<a>", Llsd::Array(vec![Llsd::Uuid(Uuid::max()), Llsd::Binary(vec![0, 255])])),
            ("t", Llsd::Array(vec![Llsd::String(" & ".into()), Llsd::Uri("http://g/?a&b".into())])),
        ]);
        assert_eq!(Llsd::parse(value.to_xml().as_bytes()).unwrap(), value);
    }

    #[test]
    fn empty_scalars_are_zero() {
        let value = Llsd::parse(b"<llsd><array><integer/><boolean/><uuid/></array></llsd>").unwrap();
        assert_eq!(value, Llsd::Array(vec![Llsd::Integer(0), Llsd::Boolean(false), Llsd::Uuid(Uuid::nil())]));
    }

    #[test]
    fn wrong_shapes_are_refused() {
        for body in [
            "<integer>x</integer>",
            "<map><key>a</key></map>",
            "<map><undef/><undef/></map>",
            "<map><key>a</key><undef/><key>a</key><undef/></map>",
            "<string><b/></string>",
            "<undef/><undef/>",
        ] {
            assert!(Llsd::parse(format!("<llsd>{body}</llsd>").as_bytes()).is_err(), "{body}");
        }
    }
}

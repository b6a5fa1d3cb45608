//! JSON that can be read only one way.
//!
//! Parsers disagree about which of two equal keys wins, so a gateway that checks one and forwards
//! both has checked nothing. Here a repeated key is an error.

use std::{
    cell::{Cell, RefCell},
    fmt,
};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::{Malformed, text::printable};

/// Real messages nest five deep. OpenSimulator's parser recurses, and dies on deep input.
pub const MAX_DEPTH: usize = 32;
/// A parsed value is far larger than its text. Circuit data has about 1,000.
pub const MAX_VALUES: usize = 50_000;
/// One is enough for a verdict.
const MAX_REPEATS_NOTED: usize = 8;

/// Reads a JSON object, keeping the order of its members.
pub fn object(bytes: &[u8]) -> Result<Map<String, Value>, Malformed> {
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let repeats = RefCell::default();
    let value = Noting { depth: 0, values: &Cell::new(0), repeats: &repeats }
        .deserialize(&mut reader)
        .and_then(|value| reader.end().map(|()| value))
        .map_err(|error| Malformed::new(format_args!("bad JSON: {error}")))?;
    match (value, repeats.take().pop()) {
        (_, Some(repeat)) => Err(Malformed::new(format_args!("bad JSON: {repeat}"))),
        (Value::Object(members), None) => Ok(members),
        _ => Err(Malformed::new("bad JSON: not an object")),
    }
}

/// A text member. OpenSimulator leaves out empty text, so a missing member is empty.
pub(crate) fn text<'a>(members: &'a Map<String, Value>, key: &str) -> Result<&'a str, Malformed> {
    match members.get(key) {
        None | Some(Value::Null) => Ok(""),
        Some(Value::String(text)) => Ok(text),
        Some(_) => Err(Malformed::new(format_args!("{key} is not text"))),
    }
}

/// An id member. OpenSimulator leaves out the zero id, so a missing member is nil.
pub(crate) fn id(members: &Map<String, Value>, key: &str) -> Result<Uuid, Malformed> {
    match text(members, key)? {
        "" => Ok(Uuid::nil()),
        id => parse_id(id).ok_or_else(|| Malformed::new(format_args!("{key} is not a UUID"))),
    }
}

/// Only the hyphenated form: OpenSimulator reads some other spellings as the zero id.
pub fn parse_id(text: &str) -> Option<Uuid> {
    text.parse::<uuid::fmt::Hyphenated>().ok().map(Uuid::from)
}

/// Any value, within bounds, noting repeated keys.
#[derive(Clone, Copy)]
pub(crate) struct Noting<'a> {
    pub(crate) depth: usize,
    pub(crate) values: &'a Cell<usize>,
    pub(crate) repeats: &'a RefCell<Vec<String>>,
}

impl Noting<'_> {
    pub(crate) fn count<E: Error>(self) -> Result<(), E> {
        if self.values.replace(self.values.get() + 1) >= MAX_VALUES {
            return Err(Error::custom(format_args!("more than {MAX_VALUES} values")));
        }
        Ok(())
    }

    pub(crate) fn note(self, key: &str) {
        self.note_as(key, "repeated");
    }

    /// serde_json gives some keys a meaning of its own, and would not write back what was read.
    pub(crate) fn is_reserved(self, key: &str) -> bool {
        let is_reserved = key.starts_with("$serde_json::");
        if is_reserved {
            self.note_as(key, "reserved");
        }
        is_reserved
    }

    fn note_as(self, key: &str, fault: &str) {
        let mut repeats = self.repeats.borrow_mut();
        if repeats.len() < MAX_REPEATS_NOTED {
            repeats.push(format!("the key \"{}\" is {fault}", printable(key)));
        }
    }
}

impl<'de> DeserializeSeed<'de> for Noting<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(Error::custom(format_args!("nested deeper than {MAX_DEPTH}")));
        }
        self.count()?;
        reader.deserialize_any(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> Visitor<'de> for Noting<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut reader: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = reader.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut reader: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = reader.next_key::<String>()? {
            if members.contains_key(&key) {
                self.note(&key);
            }
            let value = reader.next_value_seed(self)?;
            if !self.is_reserved(&key) {
                members.insert(key, value);
            }
        }
        Ok(Value::Object(members))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(text: &str) -> String {
        object(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn a_repeated_key_is_refused_however_it_is_spelled() {
        assert!(cause(r#"{"a":{"id":1,"\u0069d":2}}"#).contains(r#"the key "id" is repeated"#));
    }

    #[test]
    fn depth_and_size_are_bounded() {
        assert!(cause(&format!(r#"{{"a":{}"#, "[".repeat(100_000))).contains("nested deeper than 32"));
        assert!(cause(&format!(r#"{{"a":[{}0]}}"#, "0,".repeat(MAX_VALUES))).contains("more than 50000"));
    }

    #[test]
    fn only_one_whole_object_is_accepted() {
        assert_eq!(cause("[]"), "bad JSON: not an object");
        assert!(cause("{}{}").contains("trailing"));
    }
}

//! The JSON of avatar data.
//!
//! Unlike [`crate::json`] this gets past a repeated key, so that the traveller is not stranded:
//! the last value is kept, as in OpenSimulator, and the repetition is noted.

use std::{
    cell::{Cell, RefCell},
    fmt,
};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, value::RawValue};

use super::Attachment;
use crate::{
    Malformed,
    json::{MAX_DEPTH, MAX_VALUES},
    text::printable,
};

/// A simulator wears 38.
const MAX_ATTACHMENTS: usize = 256;
/// One is enough for a verdict.
const MAX_REPEATS_NOTED: usize = 8;

pub(super) struct Document {
    /// All but `attach_objects`.
    pub(super) members: Map<String, Value>,
    pub(super) attachments: Vec<Attachment>,
    pub(super) ambiguities: Vec<String>,
}

pub(super) fn read(body: &[u8]) -> Result<Document, Malformed> {
    let (values, repeats) = (Cell::new(0), RefCell::default());
    let mut reader = serde_json::Deserializer::from_slice(body);
    reader
        .deserialize_map(Top(Noting { depth: 1, values: &values, repeats: &repeats }))
        .and_then(|document| reader.end().map(|()| document))
        .map_err(bad_json)
}

/// Reads one entry of `attach_objects` on its own.
pub(super) fn read_attachment(entry: &str) -> Result<Attachment, Malformed> {
    attachment(entry, &Cell::new(0))
}

fn attachment(entry: &str, values: &Cell<usize>) -> Result<Attachment, Malformed> {
    let repeats = RefCell::default();
    let mut reader = serde_json::Deserializer::from_str(entry);
    let value = Noting { depth: 2, values, repeats: &repeats }.deserialize(&mut reader);
    match value.and_then(|value| reader.end().map(|()| value)).map_err(bad_json)? {
        Value::Object(members) => Attachment::from_members(&members, repeats.take().pop(), entry),
        _ => Err(Malformed::new("an entry of attach_objects is not an object")),
    }
}

fn bad_json(error: serde_json::Error) -> Malformed {
    Malformed::new(format_args!("bad avatar data: {error}"))
}

struct Top<'a>(Noting<'a>);

impl<'de> Visitor<'de> for Top<'_> {
    type Value = Document;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an AgentData object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut reader: A) -> Result<Document, A::Error> {
        let (mut members, mut attachments) = (Map::new(), None);
        while let Some(key) = reader.next_key::<String>()? {
            let repeated = if key == "attach_objects" {
                self.0.count()?;
                attachments.replace(reader.next_value_seed(Entries(self.0.values))?).is_some()
            } else {
                members.insert(key.clone(), reader.next_value_seed(self.0)?).is_some()
            };
            if repeated {
                self.0.note(&key);
            }
        }
        let attachments = attachments.unwrap_or_default();
        Ok(Document { members, attachments, ambiguities: self.0.repeats.take() })
    }
}

struct Entries<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Entries<'_> {
    type Value = Vec<Attachment>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Entries<'_> {
    type Value = Vec<Attachment>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array in attach_objects")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut reader: A) -> Result<Self::Value, A::Error> {
        let mut attachments = Vec::new();
        while let Some(entry) = reader.next_element::<&RawValue>()? {
            if attachments.len() == MAX_ATTACHMENTS {
                return Err(Error::custom(format_args!("more than {MAX_ATTACHMENTS} attachments")));
            }
            attachments.push(attachment(entry.get(), self.0).map_err(Error::custom)?);
        }
        Ok(attachments)
    }
}

/// Any value, within bounds, noting repeated keys.
#[derive(Clone, Copy)]
struct Noting<'a> {
    depth: usize,
    values: &'a Cell<usize>,
    repeats: &'a RefCell<Vec<String>>,
}

impl Noting<'_> {
    fn count<E: Error>(self) -> Result<(), E> {
        if self.values.replace(self.values.get() + 1) >= MAX_VALUES {
            return Err(Error::custom(format_args!("more than {MAX_VALUES} values")));
        }
        Ok(())
    }

    fn note(self, key: &str) {
        let mut repeats = self.repeats.borrow_mut();
        if repeats.len() < MAX_REPEATS_NOTED {
            repeats.push(format!("the key \"{}\" is repeated", printable(key)));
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
            members.insert(key, reader.next_value_seed(self)?);
        }
        Ok(Value::Object(members))
    }
}

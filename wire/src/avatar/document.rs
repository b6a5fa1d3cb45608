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
use crate::{Malformed, json::Noting};

/// A simulator wears 38.
const MAX_ATTACHMENTS: usize = 256;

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
                let value = reader.next_value_seed(self.0)?;
                !self.0.is_reserved(&key) && members.insert(key.clone(), value).is_some()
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

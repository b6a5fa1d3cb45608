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
    // To find each entry's own text takes a second pass over it, and only an irregular entry needs that.
    let document = read_with(body, false)?;
    if document.attachments.iter().all(Attachment::is_regular) { Ok(document) } else { read_with(body, true) }
}

fn read_with(body: &[u8], keeps_text: bool) -> Result<Document, Malformed> {
    let (values, repeats) = (Cell::new(0), RefCell::default());
    let mut reader = serde_json::Deserializer::from_slice(body);
    reader
        .deserialize_map(Top { noting: Noting { depth: 1, values: &values, repeats: &repeats }, keeps_text })
        .and_then(|document| reader.end().map(|()| document))
        .map_err(bad_json)
}

/// Reads one entry of `attach_objects` on its own.
pub(super) fn read_attachment(entry: &str) -> Result<Attachment, Malformed> {
    attachment(entry, &Cell::new(0))
}

fn attachment(text: &str, values: &Cell<usize>) -> Result<Attachment, Malformed> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let entry = Entry { values, text }.deserialize(&mut reader);
    entry.and_then(|entry| reader.end().map(|()| entry)).map_err(bad_json)
}

fn bad_json(error: serde_json::Error) -> Malformed {
    Malformed::new(format_args!("bad avatar data: {error}"))
}

struct Top<'a> {
    noting: Noting<'a>,
    keeps_text: bool,
}

impl<'de> Visitor<'de> for Top<'_> {
    type Value = Document;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an AgentData object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut reader: A) -> Result<Document, A::Error> {
        let (mut members, mut attachments) = (Map::new(), None);
        while let Some(key) = reader.next_key::<String>()? {
            let repeated = if key == "attach_objects" {
                self.noting.count()?;
                attachments.replace(reader.next_value_seed(Entries(&self))?).is_some()
            } else {
                let value = reader.next_value_seed(self.noting)?;
                !self.noting.is_reserved(&key) && members.insert(key.clone(), value).is_some()
            };
            if repeated {
                self.noting.note(&key);
            }
        }
        let attachments = attachments.unwrap_or_default();
        Ok(Document { members, attachments, ambiguities: self.noting.repeats.take() })
    }
}

struct Entries<'a>(&'a Top<'a>);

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
        let (values, mut attachments) = (self.0.noting.values, Vec::new());
        let mut next = || match self.0.keeps_text {
            true => reader
                .next_element::<&RawValue>()?
                .map(|text| attachment(text.get(), values).map_err(Error::custom))
                .transpose(),
            false => reader.next_element_seed(Entry { values, text: "" }),
        };
        while let Some(entry) = next()? {
            if attachments.len() == MAX_ATTACHMENTS {
                return Err(Error::custom(format_args!("more than {MAX_ATTACHMENTS} attachments")));
            }
            attachments.push(entry);
        }
        Ok(attachments)
    }
}

struct Entry<'a> {
    values: &'a Cell<usize>,
    /// What the entry is read from, if that is known.
    text: &'a str,
}

impl<'de> DeserializeSeed<'de> for Entry<'_> {
    type Value = Attachment;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Attachment, D::Error> {
        let repeats = RefCell::default();
        let Value::Object(members) =
            (Noting { depth: 2, values: self.values, repeats: &repeats }).deserialize(reader)?
        else {
            return Err(Error::custom("an entry of attach_objects is not an object"));
        };
        Attachment::from_members(&members, repeats.take().pop(), self.text).map_err(Error::custom)
    }
}

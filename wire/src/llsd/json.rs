//! LLSD in its JSON form. Ids, URIs, dates and binary are all strings there, the last in base64.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::Llsd;
use crate::{Malformed, json};

impl Llsd {
    /// Reads a JSON object as a map.
    pub fn parse_json(bytes: &[u8]) -> Result<Self, Malformed> {
        json::object(bytes).map(|members| read(Value::Object(members)))
    }

    /// A JSON document.
    pub fn to_json(&self) -> String {
        write(self).to_string()
    }
}

fn read(value: Value) -> Llsd {
    match value {
        Value::Null => Llsd::Undef,
        Value::Bool(value) => Llsd::Boolean(value),
        Value::Number(number) => match number.as_i64().map(i32::try_from) {
            Some(Ok(integer)) => Llsd::Integer(integer),
            _ => number.as_f64().map_or(Llsd::Undef, Llsd::Real),
        },
        Value::String(text) => Llsd::String(text),
        Value::Array(items) => Llsd::Array(items.into_iter().map(read).collect()),
        Value::Object(members) => {
            Llsd::Map(members.into_iter().map(|(key, item)| (key, read(item))).collect())
        }
    }
}

fn write(value: &Llsd) -> Value {
    match value {
        Llsd::Undef => Value::Null,
        Llsd::Boolean(value) => (*value).into(),
        Llsd::Integer(value) => (*value).into(),
        Llsd::Real(value) => (*value).into(),
        Llsd::Uuid(id) => id.to_string().into(),
        Llsd::String(text) | Llsd::Uri(text) | Llsd::Date(text) => text.as_str().into(),
        Llsd::Binary(bytes) => STANDARD.encode(bytes).into(),
        Llsd::Array(items) => items.iter().map(write).collect(),
        Llsd::Map(entries) => entries.iter().map(|(key, item)| (key.as_str(), write(item))).collect(),
    }
}

//! The members of avatar data, each kept as text: a trip changes a few and passes on the rest.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, value::RawValue};

/// In the order in which they came, and no key twice. Cloning copies no text.
#[derive(Clone, Default)]
pub(super) struct Members(Vec<(Arc<str>, Arc<RawValue>)>);

impl Members {
    pub(super) fn new(members: &Map<String, Value>) -> Self {
        Self(members.iter().filter_map(|(key, value)| Some((key.as_str().into(), text(value)?))).collect())
    }

    pub(super) fn get(&self, key: &str) -> Option<Value> {
        let (_, value) = self.0.iter().find(|(known, _)| **known == *key)?;
        serde_json::from_str(value.get()).ok()
    }

    /// A member that is there already keeps its place.
    pub(super) fn set(&mut self, key: &str, value: impl Serialize) {
        match (self.0.iter_mut().find(|(known, _)| **known == *key), text(value)) {
            (Some((_, old)), Some(value)) => *old = value,
            (None, Some(value)) => self.0.push((key.into(), value)),
            (_, None) => {}
        }
    }

    pub(super) fn remove(&mut self, keys: &[&str]) {
        self.0.retain(|(key, _)| !keys.contains(&&**key));
    }

    /// Takes over the member `key` from `other`, if that has one.
    pub(super) fn copy(&mut self, other: &Self, key: &str) {
        if let Some(member) = other.0.iter().find(|(known, _)| **known == *key) {
            self.remove(&[key]);
            self.0.push(member.clone());
        }
    }

    pub(super) fn size(&self) -> usize {
        self.0.iter().map(|(key, value)| key.len() + value.get().len()).sum()
    }
}

impl Serialize for Members {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        writer.collect_map(self.0.iter().map(|(key, value)| (&**key, &**value)))
    }
}

/// Only a map with keys that are not text has none, and JSON gives no such map.
fn text(value: impl Serialize) -> Option<Arc<RawValue>> {
    serde_json::value::to_raw_value(&value).ok().map(Arc::from)
}

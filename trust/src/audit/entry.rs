//! What one record says.

use std::{collections::BTreeSet, fmt, str::FromStr};

use gridward_wire::Malformed;
use serde::{
    Deserialize, Serialize,
    de::value::{Error, StrDeserializer},
};
use serde_json::{Value, json};
use uuid::{Uuid, fmt::Hyphenated};

use super::{Timestamp, export::json_line};

/// Longer than any name, URL or reason that a person reads.
const MAX_FIELD_BYTES: usize = 2048;
/// Room for ten thousand findings.
pub(super) const MAX_DETAIL_BYTES: usize = 4 << 20;
/// An item and two owners for each thing that an avatar can wear.
const MAX_MENTIONS: usize = 128;
const ERASED_LINE: &str = "(a line about someone who was erased)";

/// One thing that happened. Fill it with struct-update syntax.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// What happened.
    pub kind: Kind,
    /// The trip that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trip: Option<Uuid>,
    /// The traveller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub avatar: Option<Uuid>,
    /// The traveller's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The traveller's home grid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    /// Which way the traveller is going.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direction: Option<Direction>,
    /// The grid left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Every grid that a resident has been on since leaving home, if there were several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub visited: Vec<String>,
    /// The grid entered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The region entered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The policy rule that decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// A stable word for the reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// The reason, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How the trip stands after this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// Vetting's verdict: `clean`, `suspicious` or `no baseline`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<String>,
    /// Whatever else this kind carries.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub detail: Value,
}

/// The sorts of thing that are recorded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A region lookup that led to a trip.
    Lookup,
    /// The policy let a traveller through.
    Admission,
    /// Something was refused.
    Refusal,
    /// A stage of a trip, for its timeline.
    #[default]
    Step,
    /// What a resident wore out was stored.
    Snapshot,
    /// An avatar was compared; the detail is the report.
    Vetting,
    /// What a visitor brought in or took out.
    Manifest,
    /// A trip ended.
    End,
    /// Another grid wrote to a resident's inventory.
    InventoryWrite,
    /// Another grid stored an asset.
    AssetWrite,
    /// A visitor agreed to the grid's terms; the detail has their hash.
    Consent,
    /// The policy changed.
    PolicyChange,
    /// Anonymous refusals; the detail counts them.
    Flood,
    /// The operator cleared a quarantined object.
    Release,
    /// One person's records were erased; the detail is a [`Removal`](super::Removal).
    Erasure,
    /// Old records were removed; the detail is a [`Removal`](super::Removal).
    Retention,
    /// Any other act of the operator.
    Operator,
}

/// Which way a trip goes, seen from our grid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// A visitor comes in.
    Arrival,
    /// A resident comes back.
    Homecoming,
    /// Someone goes out.
    Departure,
}

/// How a trip stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// Under way.
    #[default]
    Open,
    /// The traveller reached the target.
    Arrived,
    /// Turned away.
    Refused,
    /// Broke off.
    Failed,
    /// Brought back after a failed second hop.
    Returned,
    /// Handed to another grid without passing through the gateway, so the end is not known.
    Left,
}

impl Entry {
    /// The ids in it that may be people's, but for that of its trip's own traveller. The lists of what
    /// someone wears name only things.
    pub fn mentions(&self) -> BTreeSet<Uuid> {
        let detail = match (&self.detail, self.kind) {
            (_, Kind::Lookup | Kind::Snapshot | Kind::Manifest) => Vec::new(),
            (Value::Object(parts), _) => {
                parts.iter().filter(|(key, _)| *key != "worn").map(|it| it.1).collect()
            }
            (other, _) => vec![other],
        };
        let texts = [&self.name, &self.region, &self.rule, &self.reason].into_iter().flatten().cloned();
        let mut ids = BTreeSet::from_iter(self.avatar);
        for text in texts.chain(detail.into_iter().map(Value::to_string)) {
            let windows = text.as_bytes().windows(Hyphenated::LENGTH);
            ids.extend(windows.filter_map(|window| Uuid::try_parse_ascii(window).ok()));
        }
        // Other grids choose most texts, and must not make a record costly to write.
        if !matches!(self.kind, Kind::Operator | Kind::PolicyChange) {
            ids = ids.into_iter().take(MAX_MENTIONS).chain(self.avatar).collect();
        }
        ids.retain(|id| !id.is_nil() && (self.trip.is_none() || self.avatar != Some(*id)));
        ids
    }

    /// A copy of a list of changes, without the lines that name `avatar`. `first` says which record
    /// it stands in for. `None` if this is no such list, or names the avatar elsewhere too.
    pub fn without(mut self, avatar: Uuid, first: (u64, Timestamp)) -> Option<Self> {
        let id = avatar.to_string();
        let is_named_in = |text: String| text.to_ascii_lowercase().contains(&id);
        let detail = self.detail.as_object_mut()?;
        for line in detail.get_mut("changes")?.as_array_mut()? {
            if is_named_in(line.to_string()) {
                *line = ERASED_LINE.into();
            }
        }
        detail.entry("copy_of").or_insert(json!({ "seq": first.0, "at": first.1 }));
        (!is_named_in(json_line(&self))).then_some(self)
    }

    /// Cuts the entry down to its bounds and gives the text that the chain will cover.
    ///
    /// It is cut rather than refused because other grids choose much of it, and must not be able to
    /// keep a trip off the record, or a resident from coming home, by being long-winded.
    pub(super) fn bound_and_encode(&mut self) -> String {
        let Self { name, home, from, to, region, rule, code, reason, verdict, .. } = self;
        for text in [name, home, from, to, region, rule, code, reason, verdict].into_iter().flatten() {
            if text.len() > MAX_FIELD_BYTES {
                text.truncate(text.floor_char_boundary(MAX_FIELD_BYTES));
                text.push('…');
            }
        }
        let text = json_line(self);
        // A removal's list is ours, and the log would not verify without it.
        if text.len() <= MAX_DETAIL_BYTES || matches!(self.kind, Kind::Erasure | Kind::Retention) {
            return text;
        }
        self.detail = json!({ "omitted_bytes": text.len() });
        json_line(self)
    }
}

/// Prints and parses each enum as the word that serde gives it.
macro_rules! words {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.serialize(f)
            }
        }

        impl FromStr for $name {
            type Err = Malformed;

            fn from_str(word: &str) -> Result<Self, Malformed> {
                Self::deserialize(StrDeserializer::<Error>::new(word)).map_err(Malformed::new)
            }
        }
    )*};
}

words!(Kind, Direction, Outcome);

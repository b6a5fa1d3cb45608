//! The log and its trips as text that is safe on a terminal and in a spreadsheet.

use std::fmt::{Display, Write};

use gridward_wire::{Malformed, text::printable};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Checkpoint, Content, Entry, Record, Timestamp, Trip};

/// Starts a CSV file. Without it, Excel reads UTF-8 in the machine's own code page.
pub const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The heading over [`trip_cells`].
pub const TRIP_COLUMNS: [&str; 16] = [
    "id",
    "began",
    "updated",
    "avatar",
    "name",
    "home",
    "direction",
    "from",
    "to",
    "region",
    "outcome",
    "verdict",
    "rule",
    "code",
    "reason",
    "visited",
];

/// The heading over [`entry_cells`].
pub const ENTRY_COLUMNS: [&str; 18] = [
    "seq",
    "at",
    "kind",
    "trip",
    "avatar",
    "name",
    "home",
    "direction",
    "from",
    "to",
    "region",
    "outcome",
    "verdict",
    "rule",
    "code",
    "reason",
    "detail",
    "visited",
];

/// One line of an exported log, in JSON. Checkpoints come first, so that a file cut short shows it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Line {
    /// `{"checkpoint":{…}}`
    Checkpoint(Checkpoint),
    /// `{"seq","at","entry","salt","digest","hash"}`, without `entry` and `salt` once removed.
    Record(Record),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckpointLine {
    checkpoint: Checkpoint,
}

/// Unknown fields are refused because no hash would cover them.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordLine<'a> {
    seq: u64,
    at: Timestamp,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    entry: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    salt: Option<Salt>,
    #[serde(with = "hex")]
    digest: [u8; 32],
    #[serde(with = "hex")]
    hash: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct Salt(#[serde(with = "hex")] [u8; 16]);

impl Line {
    /// Reads one line.
    pub fn parse(text: &str) -> Result<Self, Malformed> {
        if let Ok(CheckpointLine { checkpoint }) = serde_json::from_str(text) {
            return Ok(Self::Checkpoint(checkpoint));
        }
        let RecordLine { seq, at, entry, salt, digest, hash } = serde_json::from_str(text)
            .map_err(|error| Malformed::new(format_args!("neither a record nor a checkpoint: {error}")))?;
        let content = match (salt, entry) {
            (Some(Salt(salt)), Some(entry)) => Some(Content { salt, entry: entry.get().to_owned() }),
            (None, None) => None,
            _ => return Err(Malformed::new("a record has both an entry and a salt, or neither")),
        };
        Ok(Self::Record(Record { seq, at, content, digest, hash }))
    }

    /// Writes one line, without its line break. Fails only for an entry that is no longer JSON.
    pub fn encode(self) -> Result<String, Malformed> {
        match self {
            Self::Checkpoint(checkpoint) => Ok(json_line(&CheckpointLine { checkpoint })),
            Self::Record(Record { seq, at, content, digest, hash }) => {
                let entry = content.as_ref().map(|content| serde_json::from_str(&content.entry)).transpose();
                let entry = entry.map_err(|_| Malformed::new(format_args!("record {seq} is not JSON")))?;
                let salt = content.as_ref().map(|content| Salt(content.salt));
                Ok(json_line(&RecordLine { seq, at, entry, salt, digest, hash }))
            }
        }
    }
}

/// Compact JSON, in which the characters that steer a terminal are escaped even where JSON allows them.
pub fn json_line(value: &impl Serialize) -> String {
    // Only a map with keys that are not text can fail to serialise.
    let json = serde_json::to_string(value).unwrap_or_default();
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    let mut line = String::with_capacity(json.len());
    for c in json.chars() {
        if c >= '\x7f' && !printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            let _ = write!(line, "\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    line
}

/// A trip as a row of CSV cells.
pub fn trip_cells(trip: &Trip) -> [String; 16] {
    [
        trip.id.to_string(),
        trip.began.to_string(),
        trip.updated.to_string(),
        cell(&trip.avatar),
        cell(&trip.name),
        cell(&trip.home),
        cell(&trip.direction),
        cell(&trip.from),
        cell(&trip.to),
        cell(&trip.region),
        trip.outcome.to_string(),
        cell(&trip.verdict),
        cell(&trip.rule),
        cell(&trip.code),
        cell(&trip.reason),
        defuse(&trip.visited.join(" ")),
    ]
}

/// An entry as a row of CSV cells.
pub fn entry_cells(seq: u64, at: Timestamp, entry: &Entry) -> [String; 18] {
    [
        seq.to_string(),
        at.to_string(),
        entry.kind.to_string(),
        cell(&entry.trip),
        cell(&entry.avatar),
        cell(&entry.name),
        cell(&entry.home),
        cell(&entry.direction),
        cell(&entry.from),
        cell(&entry.to),
        cell(&entry.region),
        cell(&entry.outcome),
        cell(&entry.verdict),
        cell(&entry.rule),
        cell(&entry.code),
        cell(&entry.reason),
        if entry.detail.is_null() { String::new() } else { defuse(&json_line(&entry.detail)) },
        defuse(&entry.visited.join(" ")),
    ]
}

fn cell(value: &Option<impl Display>) -> String {
    value.as_ref().map(|value| defuse(&printable(&value.to_string()))).unwrap_or_default()
}

/// Puts an apostrophe wherever a spreadsheet could start a formula: at the start, and after a
/// semicolon, which is the separator in much of the world.
fn defuse(text: &str) -> String {
    text.split_inclusive(';')
        .flat_map(|part| [if crate::spreadsheet::starts_formula(part) { "'" } else { "" }, part])
        .collect()
}

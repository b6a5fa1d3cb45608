//! Wall time, to the millisecond.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use gridward_wire::Malformed;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

const DAY_MILLIS: i64 = 86_400_000;
/// The end of the year 9999, the last that RFC 3339 can write.
const MAX_MILLIS: i64 = 253_402_300_799_999;

/// Milliseconds since 1970, written as RFC 3339 in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Times before 1970 or after 9999 are moved to the nearer end.
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(0, MAX_MILLIS))
    }

    /// Milliseconds since 1970.
    pub fn millis(self) -> i64 {
        self.0
    }

    /// The time `span` earlier.
    pub fn minus(self, span: Duration) -> Self {
        Self::from_millis(self.0 - whole_millis(span))
    }

    /// The time `span` later.
    pub fn plus(self, span: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(whole_millis(span)))
    }

    /// The midnight, in UTC, that began this day.
    pub fn midnight(self) -> Self {
        Self(self.0 - self.0 % DAY_MILLIS)
    }
}

fn whole_millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::from_millis(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, whole_millis))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let time = OffsetDateTime::UNIX_EPOCH + Duration::from_millis(self.0.unsigned_abs());
        let (hour, minute, second, milli) = time.to_hms_milli();
        f.pad(&format!("{}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z", time.date()))
    }
}

/// Reads RFC 3339, or a bare date as its midnight in UTC.
impl FromStr for Timestamp {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let parse = |text: &str| OffsetDateTime::parse(text, &Rfc3339);
        let time = parse(text).or_else(|_| parse(&format!("{text}T00:00:00Z")));
        let time = time.map_err(|_| {
            Malformed::new(format_args!("{text:?} is not a time such as 2026-03-01 or 2026-03-01T14:30:00Z"))
        })?;
        Ok(Self::from_millis(time.unix_timestamp() * 1000 + i64::from(time.millisecond())))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

//! Times as people type them.

use std::time::{Duration, SystemTime};

use gridward_trust::audit::Timestamp;
use gridward_wire::Malformed;

/// A length of time, such as `30m`, `7D` or `2 weeks`.
pub(crate) fn span(text: &str) -> Option<Duration> {
    humantime::parse_duration(&text.trim().to_lowercase()).ok().filter(|_| text.contains(char::is_alphabetic))
}

/// A date, a time, or a span ago.
pub(crate) fn moment(text: &str) -> Result<Timestamp, Malformed> {
    span(text).map_or_else(|| text.parse(), |ago| Ok(Timestamp::from(SystemTime::now()).minus(ago)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_read_in_any_case_and_a_date_is_none() {
        assert_eq!(["7d", "7D", "7 days", " 1w "].map(span), [Some(Duration::from_hours(7 * 24)); 4]);
        assert_eq!(["2027-03-01", "2027-03-01T14:30:00Z", "0", "soon"].map(span), [None; 4]);
    }
}

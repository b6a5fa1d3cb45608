//! Times as people type them.

use std::time::{Duration, SystemTime};

use gridward_trust::audit::Timestamp;
use gridward_wire::Malformed;

/// A length of time, such as `30m`, `7D` or `2 weeks`.
pub(crate) fn span(text: &str) -> Option<Duration> {
    humantime::parse_duration(&text.trim().to_lowercase()).ok().filter(|_| text.contains(char::is_alphabetic))
}

/// A date, a time in RFC 3339 or as any page prints one, or a span ago. Without a zone it is in UTC.
pub(crate) fn moment(text: &str) -> Result<Timestamp, Malformed> {
    moment_at(text, SystemTime::now().into())
}

fn moment_at(text: &str, now: Timestamp) -> Result<Timestamp, Malformed> {
    let words = text.trim().to_lowercase().replace("just now", "1 min");
    if let Some(ago) = span(words.trim_end_matches("ago")) {
        return Ok(now.minus(ago));
    }
    let time = Vec::from_iter(words.split_whitespace().filter(|word| !["at", "utc"].contains(word)));
    let time = time.join("T").to_uppercase();
    let read = ["", "Z", ":00Z"].into_iter().find_map(|end| format!("{time}{end}").parse().ok());
    read.ok_or_else(|| {
        Malformed::new(format_args!("{text:?} is not a time such as 2026-03-01, 2026-03-01 14:30 or 7d"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_any_page_prints_it() {
        let at = |text: &str| text.parse::<Timestamp>().unwrap();
        for text in [
            "2027-03-01 14:30",
            "2027-03-01 14:30:00 UTC",
            "2027-03-01 at 14:30 UTC",
            "2027-03-01T14:30",
            "2027-03-01T14:30:00.000Z",
            "2027-03-01T15:30:00+01:00",
            "3 h ago",
            "180 min ago",
            "3H",
        ] {
            assert_eq!(moment_at(text, at("2027-03-01T17:30:00Z")), Ok(at("2027-03-01T14:30:00Z")), "{text}");
        }
        assert!(["yesterday", "2027-03-01 25:00", "ago", "7"].iter().all(|text| moment(text).is_err()));
    }

    #[test]
    fn a_span_is_read_in_any_case_and_a_date_is_none() {
        assert_eq!(["7d", "7D", "7 days", " 1w "].map(span), [Some(Duration::from_hours(7 * 24)); 4]);
        assert_eq!(["2027-03-01", "2027-03-01T14:30:00Z", "0", "soon"].map(span), [None; 4]);
    }
}

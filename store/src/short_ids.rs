//! Which short id a newcomer gets.

use std::time::Duration;

use gridward_trust::audit::Timestamp;

/// How long an id rests before it is used again, so that whoever still holds the number is told
/// that it is gone, and not about someone else.
pub(crate) const QUIET_TIME: Duration = Duration::from_hours(1);
/// Six digits. Zero is never an id.
const MAX_ID: u32 = 999_999;

/// The ids that have been given out so far.
pub(crate) struct Issued {
    pub highest: u32,
    /// The one that has been free the longest, and since when.
    pub(crate) longest_free: Option<(u32, Timestamp)>,
}

impl Issued {
    /// An old id where one has rested, which keeps ids short. `None` when all are taken or resting.
    pub(crate) fn next(&self, now: Timestamp) -> Option<u32> {
        let rested = self.longest_free.filter(|(_, since)| *since <= now.minus(QUIET_TIME));
        rested.map(|(id, _)| id).or((self.highest < MAX_ID).then(|| self.highest + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: i64 = 1_800_000_000_000;

    fn next(highest: u32, freed_ago: Duration) -> Option<u32> {
        let now = Timestamp::from_millis(NOON);
        Issued { highest, longest_free: Some((3, now.minus(freed_ago))) }.next(now)
    }

    #[test]
    fn an_id_is_used_again_only_after_its_quiet_time() {
        assert_eq!(next(7, QUIET_TIME - Duration::from_millis(1)), Some(8));
        assert_eq!(next(7, QUIET_TIME), Some(3));
    }

    #[test]
    fn a_full_directory_does_not_cut_the_quiet_time_short() {
        assert_eq!(next(MAX_ID, Duration::ZERO), None);
    }
}

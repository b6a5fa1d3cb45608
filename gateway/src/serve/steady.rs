//! The time by which old records are removed.

use std::time::{Duration, Instant, SystemTime};

/// More than any time service corrects in passing.
const JUMP: Duration = Duration::from_hours(1);
/// Long enough to notice a wrong date. A clock that was behind, and has been put right, waits as long.
const PROBATION: Duration = Duration::from_hours(24);

/// The system's time, except that a jump ahead is believed only once it has lasted. A mistyped year
/// would otherwise erase the log, every snapshot, and the memory of spent cookies.
pub(super) struct SteadyClock {
    believed: SystemTime,
    since: Instant,
}

impl SteadyClock {
    pub(super) fn new() -> Self {
        Self { believed: SystemTime::now(), since: Instant::now() }
    }

    pub(super) fn now(&mut self) -> SystemTime {
        self.judge(SystemTime::now(), Instant::now())
    }

    fn judge(&mut self, shown: SystemTime, at: Instant) -> SystemTime {
        let passed = at - self.since;
        if shown > self.believed + passed + JUMP && passed < PROBATION {
            return self.believed + passed;
        }
        *self = Self { believed: shown, since: at };
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);
    const YEAR: Duration = Duration::from_hours(365 * 24);

    #[test]
    fn a_jump_ahead_is_believed_after_a_day_and_a_jump_back_at_once() {
        let mut clock = SteadyClock::new();
        let SteadyClock { believed: date, since: start } = clock;
        assert_eq!(clock.judge(date + YEAR, start + MINUTE), date + MINUTE);
        assert_eq!(clock.judge(date + 3 * MINUTE, start + 2 * MINUTE), date + 3 * MINUTE, "put right");
        assert_eq!(clock.judge(date + YEAR, start + PROBATION), date + PROBATION + MINUTE);
        assert_eq!(clock.judge(date + YEAR, start + PROBATION + 2 * MINUTE), date + YEAR);
        assert_eq!(clock.judge(date, start + PROBATION + 3 * MINUTE), date);
    }
}

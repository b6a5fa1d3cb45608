//! The one budget for what requests hold in memory: bodies as sent, inflated and parsed.
//!
//! Neither share can take all of it, so strangers cannot starve a trip. The last of each share is
//! for requests of ordinary size, so a few large ones cannot keep a login out.

use parking_lot::Mutex;

use crate::HttpError;

const MIB: usize = 1 << 20;
const TOTAL_BYTES: usize = 1024 * MIB;
const KEPT_FOR_ORDINARY_BYTES: usize = 256 * MIB;

static BUDGET: Budget = Budget::new();

/// On whose account memory is held.
#[derive(Debug, Clone, Copy)]
pub enum Share {
    Anyone,
    /// Admitted trips, the operator, and our own grid's replies.
    Known,
}

/// Memory that counts against the budget until this is dropped.
pub struct Reservation {
    budget: &'static Budget,
    share: Share,
    bytes: usize,
}

/// What each share holds.
struct Budget(Mutex<[usize; 2]>);

struct Bounds {
    most: usize,
    /// The largest request that is ordinary, while its sender can still drag it out, and afterwards.
    ordinary_as_sent: usize,
    ordinary_unpacked: usize,
}

impl Reservation {
    pub fn new(share: Share) -> Self {
        Self { budget: &BUDGET, share, bytes: 0 }
    }

    /// Resizes this for a body of which `bytes` have come.
    pub(crate) fn fit_sent(&mut self, bytes: usize) -> Result<(), HttpError> {
        self.resize(bytes, bytes <= self.share.bounds().ordinary_as_sent)
    }

    /// Resizes this for the `bytes` that a whole body takes once inflated and parsed.
    pub fn fit_unpacked(&mut self, bytes: usize) -> Result<(), HttpError> {
        self.resize(bytes, bytes <= self.share.bounds().ordinary_unpacked)
    }

    /// Never waits: requests that each hold some and want more would wait for one another.
    fn resize(&mut self, bytes: usize, is_ordinary: bool) -> Result<(), HttpError> {
        let most = self.share.bounds().most - if is_ordinary { 0 } else { KEPT_FOR_ORDINARY_BYTES };
        let [anyone, known] = &mut *self.budget.0.lock();
        let (own, other) = match self.share {
            Share::Anyone => (anyone, *known),
            Share::Known => (known, *anyone),
        };
        let wanted = (*own - self.bytes).saturating_add(bytes);
        if bytes > self.bytes && wanted > most.min(TOTAL_BYTES - other) {
            return Err(HttpError::Busy);
        }
        (*own, self.bytes) = (wanted, bytes);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // Shrinking is never refused.
        let _ = self.resize(0, true);
    }
}

impl Budget {
    const fn new() -> Self {
        Self(Mutex::new([0; 2]))
    }
}

impl Share {
    fn bounds(self) -> Bounds {
        match self {
            // A login is 4 KB. Even a full listener of those that never end cannot use up the rest.
            Self::Anyone => {
                Bounds { most: 512 * MIB, ordinary_as_sent: 15 << 10, ordinary_unpacked: MIB / 2 }
            }
            Self::Known => Bounds { most: 768 * MIB, ordinary_as_sent: MIB / 4, ordinary_unpacked: 2 * MIB },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes reservations of `bytes` until one is refused.
    fn fill(budget: &'static Budget, share: Share, bytes: usize) -> Vec<Reservation> {
        let take = || {
            let mut room = Reservation { budget, share, bytes: 0 };
            room.fit_unpacked(bytes).ok().map(|()| room)
        };
        std::iter::from_fn(take).collect()
    }

    #[test]
    fn large_requests_leave_room_for_ordinary_ones_and_strangers_leave_room_for_trips() {
        static BUDGET: Budget = Budget::new();
        let large = fill(&BUDGET, Share::Anyone, MIB);
        let ordinary = fill(&BUDGET, Share::Anyone, MIB / 2);
        let trips = fill(&BUDGET, Share::Known, 4 * MIB);
        assert_eq!((large.len(), ordinary.len(), trips.len()), (256, 512, 128));
        assert!(fill(&BUDGET, Share::Known, 1).is_empty(), "the shares come out of one total");
        drop((large, ordinary, trips));
        assert_eq!(*BUDGET.0.lock(), [0, 0]);
    }

    #[test]
    fn trips_leave_room_for_logins() {
        static BUDGET: Budget = Budget::new();
        let trips = fill(&BUDGET, Share::Known, MIB);
        assert_eq!((trips.len(), fill(&BUDGET, Share::Anyone, MIB / 2).len()), (768, 512));
    }

    #[test]
    fn a_body_that_is_still_coming_is_ordinary_only_while_it_is_small() {
        static BUDGET: Budget = Budget::new();
        let _large = fill(&BUDGET, Share::Anyone, MIB);
        let mut room = Reservation { budget: &BUDGET, share: Share::Anyone, bytes: 0 };
        assert!(room.fit_sent(4 << 10).is_ok());
        assert!(matches!(room.fit_sent(64 << 10), Err(HttpError::Busy)));
        assert!(room.fit_unpacked(64 << 10).is_ok());
    }
}

//! The queue in front of the writer. It holds notes back, so that they share the sync of a commit.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use super::{Commit, Job, StoreError, stopped};

/// How long a note waits for a commit to share a sync with. A crash can lose that much of them.
pub(crate) const MAX_NOTE_DELAY: Duration = Duration::from_millis(100);
/// Several seconds of work at 500 trips a second.
pub(crate) const MAX_QUEUED: usize = 16_384;
/// Places that notes may not take, so that they never crowd out a trip.
const KEPT_FOR_COMMITS: usize = MAX_QUEUED / 4;
/// Places beyond those of commits, so that a full queue can still be flushed.
const KEPT_FOR_OTHER_WORK: usize = 1024;
/// Commits that share one sync. More would only make the first of them wait longer.
pub(super) const MAX_GROUP: usize = 256;

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    wake: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    /// How many of the jobs somebody is waiting for.
    awaited: usize,
    /// The writer has set no alarm, so even a note must wake it.
    is_asleep: bool,
    is_closed: bool,
}

impl Queue {
    pub(super) fn push(&self, job: Job) -> Result<(), StoreError> {
        let room = match job {
            Job::Commit(Commit { reply: None, .. }) => MAX_QUEUED - KEPT_FOR_COMMITS,
            Job::Commit(_) => MAX_QUEUED,
            Job::Alone(_) | Job::GiveUp(_) => MAX_QUEUED + KEPT_FOR_OTHER_WORK,
        };
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(stopped());
        }
        if state.jobs.len() >= room {
            return Err(StoreError::Busy);
        }
        state.awaited += usize::from(job.due().is_none());
        state.jobs.push_back(job);
        let must_wake = state.is_asleep || state.is_pressing();
        drop(state);
        if must_wake {
            self.wake.notify_one();
        }
        Ok(())
    }

    /// Waits for a group that is due, and adds it to `jobs`. With `patience` it may add none. False
    /// once closed and empty.
    pub(super) fn take(&self, jobs: &mut Vec<Job>, patience: Option<Duration>) -> bool {
        let mut state = self.state.lock();
        // After one group, more is likely. A note that comes before this alarm is due only after it.
        let alarm = Instant::now() + patience.unwrap_or(MAX_NOTE_DELAY);
        while !state.is_pressing() {
            let until = state.jobs.front().and_then(Job::due).unwrap_or(alarm);
            if Instant::now() < until {
                self.wake.wait_until(&mut state, until);
            } else if state.jobs.is_empty() && patience.is_none() {
                state.is_asleep = true;
                self.wake.wait(&mut state);
                state.is_asleep = false;
            } else {
                break;
            }
        }
        let count = state.jobs.len().min(MAX_GROUP);
        let State { jobs: queued, awaited, .. } = &mut *state;
        jobs.extend(queued.drain(..count).inspect(|job| *awaited -= usize::from(job.due().is_none())));
        count > 0 || !state.is_closed
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state.lock().jobs.is_empty()
    }

    /// What is queued can still be taken.
    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.wake.notify_one();
    }
}

impl State {
    fn is_pressing(&self) -> bool {
        self.awaited > 0 || self.jobs.len() >= MAX_GROUP || self.is_closed
    }
}

impl Job {
    /// When a note must be written. Nothing else may wait at all.
    fn due(&self) -> Option<Instant> {
        match self {
            Self::Commit(Commit { reply: None, queued, .. }) => Some(*queued + MAX_NOTE_DELAY),
            _ => None,
        }
    }
}

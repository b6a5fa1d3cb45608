//! The thread that writes, and the queue in front of it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread::{self, JoinHandle},
    time::Instant,
};

use gridward_trust::audit::{Entry, Timestamp};
use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot};

use super::{
    Change, StoreError, change,
    database::{self, MAX_WAIT},
    log::Log,
};

/// Several seconds of work at 500 trips a second.
pub(super) const MAX_QUEUED: usize = 16_384;
/// Places in the queue that notes may not take, so that they never crowd out a trip.
const KEPT_FOR_COMMITS: usize = MAX_QUEUED / 4;
/// Commits that share one sync. More would only make the first of them wait longer.
const MAX_GROUP: usize = 256;

pub(super) struct Writer {
    // Dropped in this order: closing the queue is what ends the thread.
    queue: mpsc::Sender<Job>,
    _thread: Joined,
    lost_notes: LostNotes,
}

enum Job {
    Commit(Commit),
    /// Work that runs its own transactions.
    Alone(Box<dyn FnOnce(&mut Connection) + Send>),
}

struct Commit {
    at: Timestamp,
    changes: Vec<Change>,
    queued: Instant,
    /// `None` for a note.
    reply: Option<oneshot::Sender<Result<(), StoreError>>>,
}

#[derive(Clone, Default)]
struct LostNotes(Arc<AtomicU64>);

struct Joined(Option<JoinHandle<()>>);

impl Writer {
    pub(super) fn spawn(db: Connection) -> Result<Self, StoreError> {
        let (queue, jobs) = mpsc::channel(MAX_QUEUED);
        let lost_notes = LostNotes::default();
        let worker = Worker { db, lost_notes: lost_notes.clone() };
        let thread = thread::Builder::new().name("store".into()).spawn(|| worker.run(jobs))?;
        Ok(Self { queue, _thread: Joined(Some(thread)), lost_notes })
    }

    pub(super) async fn commit(&self, at: Timestamp, changes: Vec<Change>) -> Result<(), StoreError> {
        let (reply, result) = oneshot::channel();
        self.offer(Commit { at, changes, queued: Instant::now(), reply: Some(reply) })?;
        result.await.map_err(|_| stopped())?
    }

    pub(super) fn note(&self, at: Timestamp, entry: Entry) {
        let note = Commit { at, changes: vec![Change::Record(entry)], queued: Instant::now(), reply: None };
        let has_room = self.queue.capacity() > KEPT_FOR_COMMITS;
        if let Err(error) = if has_room { self.offer(note) } else { Err(StoreError::Busy) } {
            self.lost_notes.count(&error);
        }
    }

    /// Runs `work` after everything queued so far, with nothing beside it.
    pub(super) async fn alone<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, result) = oneshot::channel();
        let job = Job::Alone(Box::new(|db| drop(reply.send(work(db)))));
        self.queue.send_timeout(job, MAX_WAIT).await.map_err(|_| StoreError::Busy)?;
        result.await.map_err(|_| stopped())?
    }

    pub(super) fn lost_notes(&self) -> u64 {
        self.lost_notes.0.load(Ordering::Relaxed)
    }

    fn offer(&self, commit: Commit) -> Result<(), StoreError> {
        self.queue.try_send(Job::Commit(commit)).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => StoreError::Busy,
            mpsc::error::TrySendError::Closed(_) => stopped(),
        })
    }
}

struct Worker {
    db: Connection,
    lost_notes: LostNotes,
}

impl Worker {
    fn run(mut self, mut queue: mpsc::Receiver<Job>) {
        let (mut jobs, mut group) = (Vec::new(), Vec::new());
        while queue.blocking_recv_many(&mut jobs, MAX_GROUP) > 0 {
            for job in jobs.drain(..) {
                match job {
                    Job::Commit(commit) if commit.reply.is_some() && commit.queued.elapsed() > MAX_WAIT => {
                        self.answer(commit, Err(StoreError::Busy));
                    }
                    Job::Commit(commit) => group.push(commit),
                    Job::Alone(work) => {
                        self.settle(std::mem::take(&mut group));
                        work(&mut self.db);
                    }
                }
            }
            self.settle(std::mem::take(&mut group));
        }
    }

    /// Writes a group and answers each commit in it.
    fn settle(&mut self, mut group: Vec<Commit>) {
        if group.is_empty() {
            return;
        }
        match self.write(&mut group) {
            Ok(results) => {
                group.into_iter().zip(results).for_each(|(commit, result)| self.answer(commit, result))
            }
            // One commit may be to blame, such as a snapshot too large for the room left: halve the
            // group until it fails alone.
            Err(error) if group.len() > 1 && error != StoreError::Busy => {
                let later = group.split_off(group.len() / 2);
                self.settle(group);
                self.settle(later);
            }
            Err(error) => group.into_iter().for_each(|commit| self.answer(commit, Err(error.clone()))),
        }
    }

    fn write(&mut self, group: &mut [Commit]) -> Result<Vec<Result<(), StoreError>>, StoreError> {
        let tx = database::begin(&mut self.db)?;
        let mut log = Log::open(&tx)?;
        let mut results = Vec::with_capacity(group.len());
        for commit in group {
            // Anyone can replay a cookie, so that is found before writing, and costs the rest nothing.
            if change::spends_twice(&tx, &commit.changes)? {
                results.push(Err(StoreError::AlreadySpent));
            } else {
                change::apply(&tx, &mut log, commit.at, &mut commit.changes)?;
                results.push(Ok(()));
            }
        }
        tx.commit()?;
        Ok(results)
    }

    fn answer(&self, commit: Commit, result: Result<(), StoreError>) {
        match (commit.reply, result) {
            (Some(reply), result) => drop(reply.send(result)),
            (None, Err(error)) => self.lost_notes.count(&error),
            (None, Ok(())) => {}
        }
    }
}

impl LostNotes {
    fn count(&self, error: &StoreError) {
        let lost = self.0.fetch_add(1, Ordering::Relaxed) + 1;
        // The usual cause is a full disk, which a line for each would not help.
        if lost <= 10 || lost.is_multiple_of(1000) {
            tracing::error!(lost, "an audit record was not written: {error}");
        }
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

fn stopped() -> StoreError {
    StoreError::Other("the database's writer has stopped".into())
}

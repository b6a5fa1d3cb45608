//! The thread that writes.

mod queue;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread::{self, JoinHandle},
    time::Instant,
};

use gridward_trust::audit::{Entry, Timestamp};
use tokio::sync::oneshot;

pub(super) use self::queue::MAX_NOTE_DELAY;
#[cfg(test)]
pub(super) use self::queue::MAX_QUEUED;
use self::queue::Queue;
use super::{
    Change, StoreError, change,
    log::Log,
    sql::{Connection, MAX_WAIT},
};

pub(super) struct Writer {
    queue: Arc<Queue>,
    thread: Option<JoinHandle<()>>,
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

impl Writer {
    pub(super) fn spawn(db: Connection) -> Result<Self, StoreError> {
        let queue = Arc::new(Queue::default());
        let lost_notes = LostNotes::default();
        let worker = Worker { db, queue: queue.clone(), lost_notes: lost_notes.clone() };
        let thread = thread::Builder::new().name("store".into()).spawn(|| worker.run())?;
        Ok(Self { queue, thread: Some(thread), lost_notes })
    }

    pub(super) async fn commit(&self, at: Timestamp, changes: Vec<Change>) -> Result<(), StoreError> {
        let (reply, result) = oneshot::channel();
        self.queue.push(Job::Commit(Commit { at, changes, queued: Instant::now(), reply: Some(reply) }))?;
        result.await.map_err(|_| stopped())?
    }

    pub(super) fn note(&self, at: Timestamp, entry: Entry) {
        let note = Commit { at, changes: vec![Change::Record(entry)], queued: Instant::now(), reply: None };
        if let Err(error) = self.queue.push(Job::Commit(note)) {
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
        self.queue.push(job)?;
        result.await.map_err(|_| stopped())?
    }

    pub(super) fn lost_notes(&self) -> u64 {
        self.lost_notes.0.load(Ordering::Relaxed)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }
}

struct Worker {
    db: Connection,
    queue: Arc<Queue>,
    lost_notes: LostNotes,
}

impl Worker {
    fn run(mut self) {
        let (mut jobs, mut group) = (Vec::new(), Vec::new());
        while self.queue.take(&mut jobs) {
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
            Err(error)
                if group.len() > 1 && !matches!(error, StoreError::Busy | StoreError::Unavailable(_)) =>
            {
                let later = group.split_off(group.len() / 2);
                self.settle(group);
                self.settle(later);
            }
            Err(error) => group.into_iter().for_each(|commit| self.answer(commit, Err(error.clone()))),
        }
    }

    fn write(&mut self, group: &mut [Commit]) -> Result<Vec<Result<(), StoreError>>, StoreError> {
        let tx = self.db.write()?;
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

impl Drop for Writer {
    fn drop(&mut self) {
        self.queue.close();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl Drop for Worker {
    /// Should the thread die, nobody is left waiting for it.
    fn drop(&mut self) {
        self.queue.close();
        while self.queue.take(&mut Vec::new()) {}
    }
}

fn stopped() -> StoreError {
    StoreError::Other("the database's writer has stopped".into())
}

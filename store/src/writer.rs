//! The thread that writes.

mod backlog;
mod queue;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use gridward_trust::audit::{Entry, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

pub(super) use self::queue::MAX_NOTE_DELAY;
#[cfg(test)]
pub(super) use self::queue::MAX_QUEUED;
use self::{
    backlog::Backlog,
    queue::{MAX_GROUP, Queue},
};
use super::{
    Change, StoreError, change,
    log::Log,
    sql::{Connection, MAX_WAIT, Place},
};

/// While the database fails.
const RETRY_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Writer {
    queue: Arc<Queue>,
    thread: Option<JoinHandle<()>>,
    pub(super) state: Arc<State>,
}

/// What the writer has found.
#[derive(Default)]
pub(super) struct State {
    /// Why the last write failed, until one succeeds and nothing is left waiting.
    pub(super) fault: Mutex<Option<StoreError>>,
    /// Commits that nobody could be made to repeat, and that were not written.
    pub(super) lost: AtomicU64,
    /// Commits that wait for the fault to pass.
    pub(super) waiting: AtomicU64,
    /// Counts transactions, so that a reader can tell that nothing has changed.
    pub(super) generation: AtomicU64,
    pub(super) written: Notify,
    pub(super) ended: Notify,
}

type Work = Box<dyn FnOnce(Result<&mut Connection, StoreError>) + Send>;
pub(super) type Answer = oneshot::Receiver<Result<(), StoreError>>;

enum Job {
    Commit(Commit),
    /// Hands over the backlog.
    GiveUp(oneshot::Sender<Vec<(Timestamp, Vec<Change>)>>),
    /// Work that runs its own transactions.
    Alone(Work),
}

struct Commit {
    at: Timestamp,
    changes: Vec<Change>,
    queued: Instant,
    /// `None` for a note, and once it has been answered.
    reply: Option<oneshot::Sender<Result<(), StoreError>>>,
    /// Whether it is kept through an outage, and written afterwards.
    is_kept: bool,
    /// Its size in the backlog, once it has been there.
    bytes: Option<usize>,
}

impl Writer {
    /// If `opened` is an error, the writer goes on trying to open `place`.
    pub(super) fn spawn(place: Place, opened: Result<Connection, StoreError>) -> Result<Self, StoreError> {
        let (queue, state) = (Arc::<Queue>::default(), Arc::<State>::default());
        *state.fault.lock() = opened.as_ref().err().cloned();
        let (db, backlog) = (opened.ok(), Backlog::default());
        let worker = Worker { place, db, queue: queue.clone(), state: state.clone(), backlog, blocked: None };
        let thread = thread::Builder::new().name("store".into()).spawn(|| worker.run())?;
        Ok(Self { queue, thread: Some(thread), state })
    }

    pub(super) fn commit(
        &self,
        at: Timestamp,
        changes: Vec<Change>,
        is_kept: bool,
    ) -> Result<Answer, StoreError> {
        let (reply, answer) = oneshot::channel();
        self.push(Commit { at, changes, queued: Instant::now(), reply: Some(reply), is_kept, bytes: None })
            .map(|()| answer)
    }

    pub(super) fn note(&self, at: Timestamp, entry: Entry) {
        let changes = vec![Change::Record(entry)];
        _ = self.push(Commit {
            at,
            changes,
            queued: Instant::now(),
            reply: None,
            is_kept: true,
            bytes: None,
        });
    }

    /// Runs `work` after everything queued so far, with nothing beside it.
    pub(super) async fn alone<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, result) = oneshot::channel();
        self.queue.push(Job::Alone(Box::new(|db| drop(reply.send(db.and_then(work))))))?;
        result.await.map_err(|_| stopped())?
    }

    /// Takes out the commits that wait for the database.
    pub(super) async fn give_up(&self) -> Result<Vec<(Timestamp, Vec<Change>)>, StoreError> {
        let (reply, backlog) = oneshot::channel();
        self.queue.push(Job::GiveUp(reply))?;
        backlog.await.map_err(|_| stopped())
    }

    pub(super) fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    fn push(&self, commit: Commit) -> Result<(), StoreError> {
        let is_kept = commit.is_kept;
        let pushed = self.queue.push(Job::Commit(commit));
        pushed.as_ref().err().into_iter().filter(|_| is_kept).for_each(|error| self.state.lose(1, error));
        pushed
    }
}

struct Worker {
    place: Place,
    db: Option<Connection>,
    queue: Arc<Queue>,
    state: Arc<State>,
    backlog: Backlog,
    /// Set for the rest of a round once a commit has been kept, since none may overtake it.
    blocked: Option<StoreError>,
}

impl Worker {
    fn run(mut self) {
        let (mut jobs, mut group) = (Vec::new(), Vec::new());
        while self.queue.take(&mut jobs, self.state.has_fault().then_some(RETRY_EVERY)) {
            self.blocked = None;
            if self.state.has_fault() {
                self.catch_up();
            }
            for job in jobs.drain(..) {
                match job {
                    Job::Commit(commit) if !commit.is_kept && commit.queued.elapsed() > MAX_WAIT => {
                        self.answer(commit, Err(StoreError::Busy));
                    }
                    Job::Commit(commit) => group.push(commit),
                    Job::GiveUp(reply) => {
                        self.settle(std::mem::take(&mut group));
                        _ = reply
                            .send(self.backlog.take().map(|commit| (commit.at, commit.changes)).collect());
                    }
                    Job::Alone(work) => {
                        self.settle(std::mem::take(&mut group));
                        work(self.connection());
                        self.state.generation.fetch_add(1, Relaxed);
                    }
                }
            }
            self.settle(std::mem::take(&mut group));
            self.state.waiting.store(self.backlog.len() as u64, Relaxed);
        }
        if let Some(error) = self.state.fault.lock().as_ref().filter(|_| self.backlog.len() > 0) {
            self.state.lose(self.backlog.len() as u64, error);
        }
    }

    /// Writes what was kept, or with nothing kept, finds out whether the database is back.
    fn catch_up(&mut self) {
        let mut kept = self.backlog.take();
        if kept.len() == 0 {
            self.blocked = self.write(&mut []).err();
        }
        while kept.len() > 0 {
            self.settle(kept.by_ref().take(MAX_GROUP).collect());
        }
        if self.blocked.is_none() && self.state.fault.lock().take().is_some() {
            tracing::info!("the database can be written again");
        }
    }

    /// Writes a group and answers each commit in it.
    fn settle(&mut self, mut group: Vec<Commit>) {
        if group.is_empty() {
            return;
        }
        match self.blocked.clone().map_or_else(|| self.write(&mut group), Err) {
            Ok(results) => {
                group.into_iter().zip(results).for_each(|(commit, result)| self.answer(commit, result))
            }
            // One commit may be to blame, such as a snapshot too large for the room left: halve the
            // group until it fails alone.
            Err(error)
                if group.len() > 1
                    && self.blocked.is_none()
                    && !matches!(error, StoreError::Busy | StoreError::Unavailable(_)) =>
            {
                let later = group.split_off(group.len() / 2);
                self.settle(group);
                self.settle(later);
            }
            Err(error) => {
                if error.is_outage() && self.state.fault.lock().replace(error.clone()).is_none() {
                    tracing::error!("cannot write to the database: {error}");
                }
                group.into_iter().for_each(|commit| self.answer(commit, Err(error.clone())))
            }
        }
    }

    fn connection(&mut self) -> Result<&mut Connection, StoreError> {
        let db = self.db.take().map_or_else(|| self.place.open(), Ok)?;
        Ok(self.db.insert(db))
    }

    fn write(&mut self, group: &mut [Commit]) -> Result<Vec<Result<(), StoreError>>, StoreError> {
        let tx = self.connection()?.write()?;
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
        self.state.generation.fetch_add(1, Relaxed);
        self.state.written.notify_one();
        Ok(results)
    }

    fn answer(&mut self, mut commit: Commit, mut result: Result<(), StoreError>) {
        let reply = commit.reply.take();
        match result.clone().err().filter(|_| commit.is_kept) {
            Some(error) if error.is_outage() => {
                if !self.backlog.keep(commit) {
                    self.state.lose(1, &error);
                    result = Err(StoreError::TableFull("unwritten records"));
                }
                self.blocked = Some(error);
            }
            Some(error) if reply.as_ref().is_none_or(oneshot::Sender::is_closed) => {
                self.state.lose(1, &error)
            }
            _ => {}
        }
        reply.into_iter().for_each(|reply| _ = reply.send(result.clone()));
    }
}

impl State {
    pub(super) fn has_fault(&self) -> bool {
        self.fault.lock().is_some()
    }

    fn lose(&self, count: u64, error: &StoreError) {
        let lost = self.lost.fetch_add(count, Relaxed) + count;
        // The usual cause is a full disk, which a line for each would not help.
        if lost <= 10 || count > 1 || lost.is_multiple_of(1000) {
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
        self.state.ended.notify_one();
        self.queue.close();
        while self.queue.take(&mut Vec::new(), None) {}
    }
}

pub(super) fn stopped() -> StoreError {
    StoreError::Other("the database's writer has stopped".into())
}

//! A few connections for reading.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use gridward_net::task;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    StoreError,
    sql::{Connection, MAX_WAIT, Place, Transaction},
};

/// Boxed, so that each query does not compile its own copy of the waiting.
type Work<T> = Box<dyn FnOnce(&mut Connection) -> Result<T, StoreError> + Send>;

/// Connections are opened when first needed.
pub(super) struct Readers {
    place: Place,
    turns: Arc<Semaphore>,
    idle: Arc<Mutex<Vec<Connection>>>,
}

/// The right to use one connection.
struct Turn {
    place: Place,
    idle: Arc<Mutex<Vec<Connection>>>,
    _permit: OwnedSemaphorePermit,
}

impl Readers {
    pub(super) fn new(place: &Place, most: usize) -> Self {
        Self { place: place.clone(), turns: Arc::new(Semaphore::new(most)), idle: Arc::default() }
    }

    /// Runs `query` on the database as it stands at one moment.
    pub(super) fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Transaction) -> Result<T, StoreError> + Send + 'static,
    ) -> impl Future<Output = Result<T, StoreError>> {
        self.lend(|db| query(&db.read()?))
    }

    /// As [`Self::read`], for one small row of a table that every trip uses.
    ///
    /// SQLite has that in memory and makes no reader wait for a writer, so it answers on the spot
    /// in less time than waking another thread takes.
    pub(super) async fn glance<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Transaction) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        if let Place::Sqlite(_) = self.place
            && let Ok(_turn) = self.turns.try_acquire()
            && let Some(mut db) = { self.idle.lock().pop() }
        {
            let result = db.read().and_then(|moment| query(&moment));
            self.idle.lock().push(db);
            return result;
        }
        self.read(query).await
    }

    /// Runs `work`, which begins its own transactions.
    pub(super) fn lend<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> impl Future<Output = Result<T, StoreError>> {
        self.run(Box::new(work))
    }

    async fn run<T: Send + 'static>(&self, work: Work<T>) -> Result<T, StoreError> {
        let turn = self.turn().await?;
        task::blocking(move || {
            let mut db = turn.connection()?;
            let result = work(&mut db);
            turn.end(db);
            result
        })
        .await?
    }

    fn turn(&self) -> BoxFuture<'_, Result<Turn, StoreError>> {
        Box::pin(async {
            let Ok(Ok(_permit)) = timeout(MAX_WAIT, self.turns.clone().acquire_owned()).await else {
                return Err(StoreError::Busy);
            };
            Ok(Turn { place: self.place.clone(), idle: self.idle.clone(), _permit })
        })
    }
}

impl Turn {
    fn connection(&self) -> Result<Connection, StoreError> {
        let spare = self.idle.lock().pop();
        spare.map_or_else(|| self.place.connect(), Ok)
    }

    fn end(self, db: Connection) {
        self.idle.lock().push(db);
    }
}

//! A few connections for reading.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{sync::Semaphore, task, time::timeout};

use super::{
    StoreError,
    sql::{Connection, MAX_WAIT, Place, Transaction},
};

/// Connections are opened when first needed.
pub(super) struct Readers {
    place: Place,
    turns: Arc<Semaphore>,
    idle: Arc<Mutex<Vec<Connection>>>,
}

impl Readers {
    pub(super) fn new(place: &Place, most: usize) -> Self {
        Self { place: place.clone(), turns: Arc::new(Semaphore::new(most)), idle: Arc::default() }
    }

    /// Runs `query` on the database as it stands at one moment.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Transaction) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.lend(|db| query(&db.read()?)).await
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
    pub(super) async fn lend<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let Ok(Ok(turn)) = timeout(MAX_WAIT, self.turns.clone().acquire_owned()).await else {
            return Err(StoreError::Busy);
        };
        let (place, idle) = (self.place.clone(), self.idle.clone());
        let reading = task::spawn_blocking(move || {
            let spare = idle.lock().pop();
            let mut db = spare.map_or_else(|| place.connect(), Ok)?;
            let result = work(&mut db);
            idle.lock().push(db);
            drop(turn);
            result
        });
        reading
            .await
            .map_err(|error| StoreError::Other(format!("a read of the database stopped: {error}")))?
    }
}

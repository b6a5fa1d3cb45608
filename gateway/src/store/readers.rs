//! A few connections for reading, used off the async threads.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::{sync::Semaphore, task, time::timeout};

use super::{
    StoreError,
    database::{self, MAX_WAIT},
};

/// Connections are opened when first needed.
pub(super) struct Readers {
    path: PathBuf,
    turns: Arc<Semaphore>,
    idle: Arc<Mutex<Vec<Connection>>>,
}

impl Readers {
    pub(super) fn new(path: &Path, most: usize) -> Self {
        Self { path: path.to_owned(), turns: Arc::new(Semaphore::new(most)), idle: Arc::default() }
    }

    /// Runs `query` on the database as it stands at one moment.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let Ok(Ok(turn)) = timeout(MAX_WAIT, self.turns.clone().acquire_owned()).await else {
            return Err(StoreError::Busy);
        };
        let (path, idle) = (self.path.clone(), self.idle.clone());
        let reading = task::spawn_blocking(move || {
            let spare = idle.lock().pop();
            let mut db = spare.map_or_else(|| database::connect(&path), Ok)?;
            let result = query(&*db.transaction()?);
            idle.lock().push(db);
            drop(turn);
            result
        });
        reading
            .await
            .map_err(|error| StoreError::Other(format!("a read of the database stopped: {error}")))?
    }
}

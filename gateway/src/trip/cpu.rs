//! Where work is done whose cost grows with what another grid sent.

use gridward_net::task;
use tokio::sync::Semaphore;

use crate::refusal::Refusal;

/// Avatars being inflated, compared or packed at once. The largest take 100 MB each meanwhile.
static THREADS: Semaphore = Semaphore::const_new(4);

/// Avatar data up to this size takes less time to work on than to hand to another thread and back
/// several times over, and holds up no socket for long.
pub(super) const LIGHT_BYTES: usize = 64 << 10;

/// Runs work whose cost grows with the avatar away from the threads that serve sockets.
pub(crate) async fn work<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
    let permit = THREADS.acquire().await.map_err(|_| Refusal::Busy)?;
    let job = move || (job(), drop(permit)).0;
    Ok(task::blocking(job).await?)
}

/// As [`work`], but on the spot if it is light.
pub(super) async fn work_on<T: Send + 'static>(
    size: usize,
    job: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    if size <= LIGHT_BYTES { Ok(job()) } else { work(job).await }
}

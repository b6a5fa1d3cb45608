//! Tasks, with their types erased.
//!
//! tokio's machinery is compiled anew for each type of task, which slows the build. Here all tasks have one
//! type, for the price of a few small allocations.

use std::{
    any::Any,
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::task::{AbortHandle, JoinError, JoinHandle, JoinSet};

type Output = Box<dyn Any + Send>;

/// Gives a task's output. Dropping it leaves the task running.
pub struct Task<T>(JoinHandle<Output>, PhantomData<fn() -> T>);

/// Tasks that end when this is dropped.
pub struct Tasks<T>(JoinSet<Output>, PhantomData<fn() -> T>);

/// A task panicked, or the runtime is shutting down.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.as_ref().map_or("a task gave the wrong type".into(), JoinError::to_string))]
pub struct Stopped(Option<JoinError>);

pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> Task<T> {
    fn start(task: BoxFuture<'static, Output>) -> JoinHandle<Output> {
        tokio::spawn(task)
    }
    Task(start(erase(Box::pin(task))), PhantomData)
}

/// Runs `work` away from the threads that serve sockets.
pub fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
    fn start(work: Box<dyn FnOnce() -> Output + Send>) -> JoinHandle<Output> {
        tokio::task::spawn_blocking(work)
    }
    Task(start(Box::new(|| Box::new(work()))), PhantomData)
}

impl<T: 'static> Future for Task<T> {
    type Output = Result<T, Stopped>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Self::Output> {
        self.0.poll_unpin(cx).map(restore)
    }
}

impl<T> Default for Tasks<T> {
    fn default() -> Self {
        Self(JoinSet::new(), PhantomData)
    }
}

impl<T: Send + 'static> Tasks<T> {
    pub fn spawn(&mut self, task: impl Future<Output = T> + Send + 'static) -> AbortHandle {
        fn start(tasks: &mut JoinSet<Output>, task: BoxFuture<'static, Output>) -> AbortHandle {
            tasks.spawn(task)
        }
        start(&mut self.0, erase(Box::pin(task)))
    }

    /// Those whose output has not been taken.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Waits for any one to end.
    pub async fn next(&mut self) -> Option<Result<T, Stopped>> {
        self.0.join_next().await.map(restore)
    }

    /// Drops the output of those that have ended.
    pub fn forget_ended(&mut self) {
        while self.0.try_join_next().is_some() {}
    }

    /// Waits for all, and gives their output in the order in which they end.
    pub async fn all(mut self) -> Result<Vec<T>, Stopped> {
        let mut outputs = Vec::new();
        while let Some(output) = self.next().await {
            outputs.push(output?);
        }
        Ok(outputs)
    }

    /// Stops them all, and waits until they are gone.
    pub async fn stop(&mut self) {
        self.0.shutdown().await;
    }
}

fn erase<T: Send + 'static>(task: BoxFuture<'static, T>) -> BoxFuture<'static, Output> {
    Box::pin(async { Box::new(task.await) as Output })
}

fn restore<T: 'static>(ended: Result<Output, JoinError>) -> Result<T, Stopped> {
    // Only `spawn` and `blocking` name a task's type, so the cast cannot fail.
    ended
        .map_err(Some)
        .and_then(|output| output.downcast().map(|output| *output).or(Err(None)))
        .map_err(Stopped)
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_task_gives_its_output_or_its_panic() {
        assert_eq!(spawn(async { "here" }).await.unwrap(), "here");
        assert_eq!(blocking(|| vec![7]).await.unwrap(), [7]);
        // An output that is itself erased stays whole.
        assert!(spawn(async { Box::new(7_u8) as Output }).await.unwrap().is::<u8>());
        assert!(blocking::<()>(|| panic!("a bug")).await.unwrap_err().to_string().contains("a bug"));
    }

    #[tokio::test]
    async fn a_task_outlives_its_handle_but_not_its_set() {
        let [(alone, from_alone), (member, from_member)] = [(); 2].map(|()| oneshot::channel());
        drop(spawn(async { alone.send(()) }));
        Tasks::default().spawn(async { member.send(()) });
        assert_eq!((from_alone.await.is_ok(), from_member.await.is_ok()), (true, false));
    }

    #[tokio::test]
    async fn a_missing_output_is_not_passed_over() {
        let mut tasks = Tasks::default();
        tasks.spawn(async { 7 });
        tasks.spawn(async { panic!("a bug") });
        assert!(tasks.all().await.is_err());
    }
}

//! Tasks that end together.

use std::pin::Pin;

use tokio::sync::watch;

/// Clones share one fate: [`Scope::stop`] ends the tasks of all.
#[derive(Clone, Default)]
pub(crate) struct Scope(watch::Sender<bool>);

impl Scope {
    pub(crate) fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        // Boxed, since tokio compiles its machinery anew for each type of task.
        self.start(Box::pin(async { drop(task.await) }));
    }

    fn start(&self, task: Pin<Box<dyn Future<Output = ()> + Send>>) {
        let scope = self.clone();
        tokio::spawn(async move { scope.run(task).await.is_some() });
    }

    /// Runs `task` until it ends or the scope stops.
    pub(crate) async fn run<T>(&self, task: impl Future<Output = T>) -> Option<T> {
        let mut stopped = self.0.subscribe();
        tokio::select! {
            biased;
            () = async { drop(stopped.wait_for(|stopped| *stopped).await) } => None,
            output = task => Some(output),
        }
    }

    pub(crate) fn stop(&self) {
        self.0.send_replace(true);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        *self.0.borrow()
    }
}

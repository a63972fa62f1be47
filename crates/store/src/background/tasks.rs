//! The store's tasks, so that closing can wait for them and dropping can end them.

use bucketlog_types::{Error, ErrorKind, Result};
use tokio::{sync::RwLock, task::JoinHandle};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

pub(crate) struct Tasks {
    tracker: TaskTracker,
    /// No new work begins.
    stopping: CancellationToken,
    /// Work under way ends at its next step.
    aborted: CancellationToken,
    /// Shared by the calls that stopping waits for.
    admitted: RwLock<()>,
}

impl Default for Tasks {
    fn default() -> Self {
        let aborted = CancellationToken::new();
        Self {
            tracker: TaskTracker::new(),
            stopping: aborted.child_token(),
            aborted,
            admitted: RwLock::default(),
        }
    }
}

impl Tasks {
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        self.tracker
            .spawn(self.aborted.clone().run_until_cancelled_owned(work))
    }

    /// Waits for `work`, which goes on even if the caller does not.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.spawn(work)
            .await
            .ok()
            .flatten()
            .unwrap_or_else(|| Err(closing()))
    }

    /// Waits for `work`, unless the store begins to close.
    pub async fn until_stopping<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.stopping
            .run_until_cancelled(work)
            .await
            .unwrap_or_else(|| Err(closing()))
    }

    /// Does `work` unless the store has begun to close. If it is done, that is before [`Self::drain`] returns.
    pub async fn admit<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _admitted = self.admitted.try_read().map_err(|_| closing())?;
        self.check_not_stopping()?;
        work.await
    }

    /// Stops, and waits for the work that was admitted.
    pub async fn drain(&self) {
        self.stop();
        drop(self.admitted.write().await);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    pub fn check_not_stopping(&self) -> Result<()> {
        if self.is_stopping() {
            Err(closing())
        } else {
            Ok(())
        }
    }

    fn stop(&self) {
        self.stopping.cancel();
    }

    pub fn abort(&self) {
        self.aborted.cancel();
    }

    pub fn abort_on_drop(&self) -> DropGuard {
        self.aborted.clone().drop_guard()
    }

    /// Stops, and waits for the tasks.
    pub async fn finish(&self) {
        self.stop();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

fn closing() -> Error {
    Error::new(ErrorKind::Unavailable, "the store is closing")
}

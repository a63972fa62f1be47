//! The scheduler runs the other parts' work and knows none of it. Closing can wait for that work,
//! and dropping can end it.

mod jobs;

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use bucketlog_types::{Error, ErrorKind, Result};
use futures_util::{FutureExt, future::BoxFuture};
pub(crate) use jobs::Job;
use jobs::Jobs;
use tokio::{
    sync::RwLock,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub(crate) struct Scheduler {
    jobs: Jobs,
    tracker: TaskTracker,
    /// No new work begins.
    stopping: CancellationToken,
    /// Mirrors `stopping`, whose lock a push should not have to take.
    is_stopping: AtomicBool,
    /// Work under way ends at its next step.
    aborted: CancellationToken,
    /// Shared by the calls that stopping waits for.
    admitted: RwLock<()>,
}

impl Default for Scheduler {
    fn default() -> Self {
        let aborted = CancellationToken::new();
        Self {
            jobs: Jobs::default(),
            tracker: TaskTracker::new(),
            stopping: aborted.child_token(),
            is_stopping: AtomicBool::new(false),
            aborted,
            admitted: RwLock::default(),
        }
    }
}

impl Scheduler {
    /// Begins `work` at once, as a task that goes on whether or not its outcome is awaited.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let work = (self.aborted.clone()).run_until_cancelled_owned(contain_panic(work));
        let outcome =
            |ended: Result<Option<_>, _>| ended.ok().flatten().unwrap_or_else(|| Err(closing()));
        self.tracker.spawn(work).map(outcome).boxed()
    }

    /// Sleeps, and fails once the store begins to close.
    pub async fn rest(&self, time: Duration) -> Result<()> {
        self.until_stopping(sleep(time).map(Ok)).await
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
        self.is_stopping.load(SeqCst)
    }

    pub fn check_not_stopping(&self) -> Result<()> {
        if self.is_stopping() {
            Err(closing())
        } else {
            Ok(())
        }
    }

    fn stop(&self) {
        self.is_stopping.store(true, SeqCst);
        self.stopping.cancel();
    }

    pub fn abort(&self) {
        self.stop();
        self.aborted.cancel();
    }

    /// Stops, and gives the tasks `grace` to end. Then it ends them, and names the jobs among them.
    pub async fn finish(&self, grace: Duration) -> Vec<Job> {
        self.stop();
        self.tracker.close();
        if timeout(grace, self.tracker.wait()).await.is_ok() {
            return Vec::new();
        }
        let unfinished = self.running();
        self.abort();
        self.tracker.wait().await;
        unfinished
    }
}

/// Ends the scheduler's work when it is dropped.
pub(crate) struct AbortOnDrop(pub Arc<Scheduler>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Turns a panic into an error, so that it fails one store's work and nothing else.
pub(crate) async fn contain_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref().copied());
        let message = format!("the work panicked: {}", text.unwrap_or("no message"));
        Err(Error::new(ErrorKind::Unavailable, message))
    })
}

fn closing() -> Error {
    Error::new(ErrorKind::Unavailable, "the store is closing")
}

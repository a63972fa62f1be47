//! Does work ahead of a consumer, and only as far ahead as that consumer needs.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll},
};

use bucketlog_types::{Error, ErrorKind, Result};
use futures_util::{
    FutureExt, Stream, StreamExt,
    stream::{self, BoxStream, Fuse},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

/// How far one stage of reading may run ahead: in one stream, and in all streams together.
#[derive(Clone)]
pub(super) struct Allowance {
    for_a_stream: usize,
    /// A stream's first task needs no permit, so streams that stall can slow others but never stop them.
    shared: Arc<Semaphore>,
}

impl Allowance {
    pub fn new(for_a_stream: usize, for_all: usize) -> Self {
        Self {
            for_a_stream,
            shared: Arc::new(Semaphore::new(for_all)),
        }
    }
}

/// Runs `work` on each item as a task, and gives the results in order.
///
/// One task runs at first. That doubles, within `allowance`, each time the consumer has to wait, so a
/// slow consumer holds little memory and a fast one hides a slow bucket. Dropping the stream ends the tasks.
pub(super) fn ahead<In, Out, Work>(
    items: impl Stream<Item = Result<In>> + Send + 'static,
    allowance: &Allowance,
    work: impl Fn(In) -> Work + Send + 'static,
) -> BoxStream<'static, Result<Out>>
where
    Out: Send + 'static,
    Work: Future<Output = Result<Out>> + Send + 'static,
{
    let tasks = items.map(move |item| {
        let work = item.map(&work);
        AbortOnDropHandle::new(tokio::spawn(async { work?.await }))
    });
    let mut window = Window {
        unstarted: tasks.boxed().fuse(),
        running: VecDeque::new(),
        size: 1,
        allowance: allowance.clone(),
        permits: Vec::new(),
        has_waited: false,
    };
    stream::poll_fn(move |context| window.poll_next(context)).boxed()
}

type Task<T> = AbortOnDropHandle<Result<T>>;

struct Window<T> {
    unstarted: Fuse<BoxStream<'static, Task<T>>>,
    running: VecDeque<Task<T>>,
    size: usize,
    allowance: Allowance,
    /// One for each running task but the first.
    permits: Vec<OwnedSemaphorePermit>,
    /// Whether the wait for the first running task has already widened the window.
    has_waited: bool,
}

impl<T> Window<T> {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        self.fill(context);
        let Some(first) = self.running.front_mut() else {
            return if self.unstarted.is_done() {
                Poll::Ready(None)
            } else {
                Poll::Pending
            };
        };
        let outcome = first.poll_unpin(context);
        if outcome.is_ready() {
            self.running.pop_front();
        } else if !self.has_waited {
            self.size = (self.size * 2).min(self.allowance.for_a_stream);
        }
        self.has_waited = outcome.is_pending();
        self.fill(context);
        outcome.map(|joined| {
            Some(joined.unwrap_or_else(|cause| {
                Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("a download ended early: {cause}"),
                ))
            }))
        })
    }

    fn fill(&mut self, context: &mut Context<'_>) {
        while self.running.len() < self.size {
            if self.permits.len() < self.running.len() {
                let Ok(permit) = Arc::clone(&self.allowance.shared).try_acquire_owned() else {
                    break;
                };
                self.permits.push(permit);
            }
            let Poll::Ready(Some(task)) = self.unstarted.poll_next_unpin(context) else {
                break;
            };
            self.running.push_back(task);
        }
        self.permits.truncate(self.running.len().saturating_sub(1));
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::atomic::{AtomicUsize, Ordering},
        time::Duration,
    };

    use futures_util::TryStreamExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn stalled_streams_share_one_allowance_and_stop_no_other() {
        let (allowance, started) = (Allowance::new(16, 20), Arc::new(AtomicUsize::new(0)));
        let numbers = || {
            let started = Arc::clone(&started);
            ahead(stream::iter(0..100).map(Ok), &allowance, move |number| {
                started.fetch_add(1, Ordering::Relaxed);
                tokio::time::sleep(Duration::from_secs(1)).map(move |()| Ok(number))
            })
        };
        let mut stalled = Vec::from_iter((0..10).map(|_| numbers()));
        for stream in &mut stalled {
            assert_eq!(stream.by_ref().take(50).count().await, 50);
        }
        assert_eq!(started.load(Ordering::Relaxed), 10 * (50 + 1) + 20);
        assert_eq!(
            numbers().try_collect::<Vec<_>>().await.unwrap(),
            Vec::from_iter(0..100)
        );

        drop(stalled);
        assert_eq!(allowance.shared.available_permits(), 20);
    }
}

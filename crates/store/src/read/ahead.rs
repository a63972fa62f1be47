//! Does work ahead of a consumer, and only as far ahead as that consumer needs.

use std::{
    collections::VecDeque,
    task::{Context, Poll},
};

use bucketlog_types::{Error, ErrorKind, Result};
use futures_util::{
    FutureExt, Stream, StreamExt,
    stream::{self, BoxStream, Fuse},
};
use tokio_util::task::AbortOnDropHandle;

/// Runs `work` on each item as a task, and gives the results in order.
///
/// One task runs at first. That doubles, up to `most`, each time the consumer has to wait, so a slow
/// consumer holds little memory and a fast one hides a slow bucket. Dropping the stream ends the tasks.
pub(super) fn ahead<In, Out, Work>(
    items: impl Stream<Item = Result<In>> + Send + 'static,
    most: usize,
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
        most,
        has_waited: false,
    };
    stream::poll_fn(move |context| window.poll_next(context)).boxed()
}

type Task<T> = AbortOnDropHandle<Result<T>>;

struct Window<T> {
    unstarted: Fuse<BoxStream<'static, Task<T>>>,
    running: VecDeque<Task<T>>,
    size: usize,
    most: usize,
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
            self.size = (self.size * 2).min(self.most);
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
        while self.running.len() < self.size
            && let Poll::Ready(Some(task)) = self.unstarted.poll_next_unpin(context)
        {
            self.running.push_back(task);
        }
    }
}

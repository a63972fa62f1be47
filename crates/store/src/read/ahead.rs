//! Does work ahead of a consumer, and only as far ahead as that consumer needs.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bucketlog_types::{Error, ErrorKind, Result};
use futures_util::{
    FutureExt, Stream, StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use crate::{MemoryAccount, Reservation};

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

/// Why a stage is asked for its next item.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    /// The consumer waits for it, so it may wait for memory.
    Now,
    /// It is only read ahead, if memory is spare. If not, the stage is pending and wakes nobody, and
    /// is asked again once the item is needed.
    Later,
}

type Next<T> = Poll<Option<Result<T>>>;
type PollNext<T> = dyn FnMut(&mut Context<'_>, Need) -> Next<T> + Send;

/// A stream that is told its [`Need`]. It may be asked again after its end.
pub(super) struct Stage<T>(Box<PollNext<T>>);

impl<T: Send + 'static> Stage<T> {
    pub fn new(items: impl Stream<Item = Result<T>> + Send + 'static) -> Self {
        let mut items = items.fuse().boxed();
        Self(Box::new(move |context, _| items.poll_next_unpin(context)))
    }

    pub fn flat_map<Out: Send + 'static>(
        mut self,
        mut split: impl FnMut(T) -> Vec<Out> + Send + 'static,
    ) -> Stage<Out> {
        let mut parts = Vec::new().into_iter();
        Stage(Box::new(move |context, need| {
            loop {
                if let Some(part) = parts.next() {
                    return Poll::Ready(Some(Ok(part)));
                }
                match ready!((self.0)(context, need)?) {
                    Some(item) => parts = split(item).into_iter(),
                    None => return Poll::Ready(None),
                }
            }
        }))
    }

    /// Runs `work` on each item as a task, with a reservation of its `cost`, and gives the results in order.
    ///
    /// One task runs at first. That doubles, within `allowance`, each time the consumer has to wait, so a
    /// slow consumer holds little memory and a fast one hides a slow bucket. Dropping the stage ends the tasks.
    pub fn ahead<Out, Work>(
        self,
        allowance: &Allowance,
        account: &MemoryAccount,
        cost: impl Fn(&T) -> u64 + Send + 'static,
        work: impl Fn(T, Reservation) -> Work + Clone + Send + 'static,
    ) -> Stage<Out>
    where
        Out: Send + 'static,
        Work: Future<Output = Result<Out>> + Send + 'static,
    {
        let mut window = Window {
            unstarted: self.tasks(account.clone(), cost, work),
            running: VecDeque::new(),
            size: 1,
            allowance: allowance.clone(),
            permits: Vec::new(),
            has_waited: false,
            has_started_all: false,
        };
        Stage(Box::new(move |context, need| {
            window.poll_next(context, need)
        }))
    }

    /// Starts a task each time that it is asked, unless the task must wait for memory and is not yet needed.
    fn tasks<Out, Work>(
        mut self,
        account: MemoryAccount,
        cost: impl Fn(&T) -> u64 + Send + 'static,
        work: impl Fn(T, Reservation) -> Work + Clone + Send + 'static,
    ) -> Stage<Task<Out>>
    where
        Out: Send + 'static,
        Work: Future<Output = Result<Out>> + Send + 'static,
    {
        let mut put_off = None;
        Stage(Box::new(move |context, need| {
            if put_off.is_none() {
                put_off = ready!((self.0)(context, need)?);
            }
            let Some(item) = put_off.take() else {
                return Poll::Ready(None);
            };
            let bytes = cost(&item);
            let spare = account.reserve_spare(bytes);
            if spare.is_none() && need == Need::Later {
                put_off = Some(item);
                return Poll::Pending;
            }
            let (account, work) = (account.clone(), work.clone());
            let task = tokio::spawn(async move {
                let reservation = match spare {
                    Some(reservation) => reservation,
                    None => account.reserve(bytes).await?,
                };
                work(item, reservation).await
            });
            Poll::Ready(Some(Ok(AbortOnDropHandle::new(task))))
        }))
    }

    pub fn into_stream(mut self) -> BoxStream<'static, Result<T>> {
        stream::poll_fn(move |context| (self.0)(context, Need::Now)).boxed()
    }
}

type Task<T> = AbortOnDropHandle<Result<T>>;

struct Window<T> {
    unstarted: Stage<Task<T>>,
    /// An earlier stage's error keeps its place among the tasks.
    running: VecDeque<Result<Task<T>>>,
    size: usize,
    allowance: Allowance,
    /// One for each running task but the first.
    permits: Vec<OwnedSemaphorePermit>,
    /// Whether the wait for the first running task has already widened the window.
    has_waited: bool,
    has_started_all: bool,
}

impl<T> Window<T> {
    fn poll_next(&mut self, context: &mut Context<'_>, need: Need) -> Next<T> {
        self.fill(context, need);
        let outcome = match self.running.front_mut() {
            None if self.has_started_all => return Poll::Ready(None),
            None => return Poll::Pending,
            Some(Err(cause)) => Poll::Ready(Err(cause.clone())),
            Some(Ok(first)) => first.poll_unpin(context).map(|joined| {
                joined.unwrap_or_else(|cause| {
                    let message = format!("a download ended early: {cause}");
                    Err(Error::new(ErrorKind::Unavailable, message))
                })
            }),
        };
        if outcome.is_ready() {
            self.running.pop_front();
        } else if !self.has_waited {
            self.size = (self.size * 2).min(self.allowance.for_a_stream);
        }
        self.has_waited = outcome.is_pending();
        self.fill(context, Need::Later);
        outcome.map(Some)
    }

    fn fill(&mut self, context: &mut Context<'_>, need: Need) {
        while self.running.len() < self.size {
            if self.permits.len() < self.running.len() {
                let Ok(permit) = Arc::clone(&self.allowance.shared).try_acquire_owned() else {
                    break;
                };
                self.permits.push(permit);
            }
            let is_next = self.running.is_empty();
            match (self.unstarted.0)(context, if is_next { need } else { Need::Later }) {
                Poll::Ready(Some(task)) => self.running.push_back(task),
                end_or_pending => {
                    self.has_started_all = end_or_pending.is_ready();
                    break;
                }
            }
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
    use crate::ReadMemory;

    #[tokio::test(start_paused = true)]
    async fn stalled_streams_share_one_allowance_and_stop_no_other() {
        let (allowance, started) = (Allowance::new(16, 20), Arc::new(AtomicUsize::new(0)));
        let numbers = || {
            let started = Arc::clone(&started);
            let work = move |number, _| {
                started.fetch_add(1, Ordering::Relaxed);
                tokio::time::sleep(Duration::from_secs(1)).map(move |()| Ok(number))
            };
            let account = ReadMemory::new(1).account_for_reading_ahead();
            let numbers = Stage::new(stream::iter(0..100).map(Ok));
            (numbers.ahead(&allowance, &account, |_| 0, work)).into_stream()
        };
        let mut stalled = Vec::from_iter((0..10).map(|_| numbers()));
        for stream in &mut stalled {
            assert_eq!(stream.by_ref().take(50).count().await, 50);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(started.load(Ordering::Relaxed), 10 * (50 + 1) + 20);
        assert_eq!(
            numbers().try_collect::<Vec<_>>().await.unwrap(),
            Vec::from_iter(0..100)
        );

        drop(stalled);
        assert_eq!(allowance.shared.available_permits(), 20);
    }
}

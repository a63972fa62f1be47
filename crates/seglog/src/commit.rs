//! The handle on a write that is under way.

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
};

use parking_lot::{Condvar, Mutex};

use crate::{Error, ErrorKind, Result, Seq, threads::OnceLock};

/// A batch that has its place in the log and may not be on disk yet.
///
/// Call [`wait`](Self::wait) from a thread, or `.await` it on any runtime. Both give the batch's
/// first sequence number. Dropping it does not cancel the write.
///
/// After an error the batch is not readable. It is gone for good once
/// [`resume`](crate::TransactionLog::resume) succeeds; if the process stops before that, the
/// next opening finds either all of it or none.
#[derive(Clone)]
#[must_use = "a write is not durable until its commit has succeeded"]
pub struct Commit {
    first_seq: Seq,
    signal: Option<Arc<Signal>>,
}

impl Commit {
    /// A commit that has already succeeded.
    pub fn done(first_seq: Seq) -> Self {
        Self {
            first_seq,
            signal: None,
        }
    }

    /// A commit whose outcome the [`Completer`] gives later.
    pub fn pending(first_seq: Seq) -> (Self, Completer) {
        let signal = Signal::new(None);
        (Self::on(first_seq, &signal), Completer(signal))
    }

    pub(crate) fn on(first_seq: Seq, signal: &Arc<Signal>) -> Self {
        Self {
            first_seq,
            signal: Some(Arc::clone(signal)),
        }
    }

    /// The number of the batch's first entry, or the log's next number if the batch is empty.
    pub fn first_seq(&self) -> Seq {
        self.first_seq
    }

    /// Blocks until the batch is committed, or has failed.
    ///
    /// # Errors
    ///
    /// `DiskFull` or `Io` if this write or an earlier one failed, and `Closed` if the log gave it
    /// up.
    pub fn wait(&self) -> Result<Seq> {
        if let Some(signal) = &self.signal {
            signal.wait()?;
        }
        Ok(self.first_seq)
    }

    /// The outcome, if it is known by now.
    pub fn outcome(&self) -> Option<Result<Seq>> {
        let outcome = match &self.signal {
            Some(signal) => signal.outcome.get()?.clone(),
            None => Ok(()),
        };
        Some(outcome.map(|()| self.first_seq))
    }
}

impl Future for Commit {
    type Output = Result<Seq>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(signal) = &self.signal {
            signal.poll(context.waker());
        }
        self.outcome().map_or(Poll::Pending, Poll::Ready)
    }
}

impl fmt::Debug for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Commit")
            .field("first_seq", &self.first_seq)
            .field("outcome", &self.outcome())
            .finish()
    }
}

/// Gives a [`Commit::pending`] its outcome. Dropping it unused fails the commit.
pub struct Completer(Arc<Signal>);

impl Completer {
    /// Wakes all who wait for the commit.
    pub fn complete(self, outcome: Result<()>) {
        self.0.complete(outcome);
    }
}

impl Drop for Completer {
    fn drop(&mut self) {
        if !self.0.is_complete() {
            let message = "the log gave up the write before it was committed";
            self.0.complete(Err(Error::new(ErrorKind::Closed, message)));
        }
    }
}

impl fmt::Debug for Completer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Completer")
    }
}

/// Whoever does the work behind a [`Signal`]. It lets a waiter lend its thread.
pub(crate) trait Driver: Send + Sync {
    /// A thread is about to sleep on `signal`, and may do the work instead.
    fn waited_for(&self, signal: &Signal);
    /// A task has polled `signal`, and will be woken when it completes. `waker` has it poll again.
    fn polled(&self, signal: &Signal, waker: &Waker);
}

/// One outcome, shared by all the commits that succeed or fail together.
pub(crate) struct Signal {
    outcome: OnceLock<Result<()>>,
    sleepers: Mutex<Sleepers>,
    changed: Condvar,
    driver: Option<Weak<dyn Driver>>,
}

#[derive(Default)]
struct Sleepers {
    wakers: Vec<Waker>,
    /// One thread should offer itself to the driver again.
    summoned: bool,
}

impl Signal {
    pub fn new(driver: Option<Weak<dyn Driver>>) -> Arc<Self> {
        Arc::new(Self {
            outcome: OnceLock::new(),
            sleepers: Mutex::default(),
            changed: Condvar::new(),
            driver,
        })
    }

    pub fn is_complete(&self) -> bool {
        self.outcome.get().is_some()
    }

    /// Sets the outcome, unless there is one already.
    pub fn complete(&self, outcome: Result<()>) {
        self.settle(outcome);
        self.wake();
    }

    /// The first half of `complete`, which runs nobody else's code and so is safe under a lock.
    pub fn settle(&self, outcome: Result<()>) {
        self.outcome.get_or_init(|| outcome);
    }

    /// Has one sleeping thread, or the next that would sleep, offer itself to the driver again.
    pub fn summon(&self) {
        self.sleepers.lock().summoned = true;
        self.changed.notify_one();
    }

    /// The second half of `complete`.
    pub fn wake(&self) {
        let wakers = std::mem::take(&mut self.sleepers.lock().wakers);
        self.changed.notify_all();
        wakers.into_iter().for_each(Waker::wake);
    }

    fn driver(&self) -> Option<Arc<dyn Driver>> {
        self.driver.as_ref()?.upgrade()
    }

    pub fn wait(&self) -> Result<()> {
        loop {
            if let Some(outcome) = self.outcome.get() {
                return outcome.clone();
            }
            if let Some(driver) = self.driver() {
                driver.waited_for(self);
            }
            let mut sleepers = self.sleepers.lock();
            while !self.is_complete() && !std::mem::take(&mut sleepers.summoned) {
                self.changed.wait(&mut sleepers);
            }
        }
    }

    fn poll(&self, waker: &Waker) {
        if self.is_complete() {
            return;
        }
        if let Some(driver) = self.driver() {
            driver.polled(self, waker);
        }
        let mut sleepers = self.sleepers.lock();
        // Looking at the latest few keeps a task that polls again and again from piling up wakers,
        // without making a large group quadratic.
        let mut latest = sleepers.wakers.iter().rev().take(64);
        if !self.is_complete() && !latest.any(|known| known.will_wake(waker)) {
            sleepers.wakers.push(waker.clone());
        }
    }
}

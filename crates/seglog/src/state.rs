//! State in memory that a log brings back after a crash.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll},
    thread::JoinHandle,
};

use parking_lot::{Condvar, Mutex, RwLock};

use crate::{
    Commit, Entry, Error, ErrorKind, NewEntry, OwnedEntry, Result, Seq, TransactionLog,
    clock::Clock,
    commit::{Driver, Signal},
    entry::resolve,
};

/// State that is built by applying a log's entries in order.
pub trait State: Send + Sync + 'static {
    /// Applies one committed entry.
    ///
    /// The entry is already in the log, so check an update before submitting it. An error here
    /// stops the state machine, and will stop the next replay too.
    fn apply(&mut self, entry: Entry<'_>) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;
}

/// Options for [`StateMachine::open_with`].
#[derive(Clone, Debug)]
pub struct StateOptions {
    background_threads: bool,
    clock: Clock,
}

impl Default for StateOptions {
    fn default() -> Self {
        Self {
            background_threads: true,
            clock: Clock::default(),
        }
    }
}

impl StateOptions {
    /// With `false` no thread is started: whoever waits for an update, or polls it, applies it
    /// and those before it. That blocks, so it is for simulations.
    #[must_use]
    pub fn background_threads(mut self, allowed: bool) -> Self {
        self.background_threads = allowed;
        self
    }

    /// Takes the timestamps of updates from `now`, in milliseconds since the Unix epoch.
    #[must_use]
    pub fn clock(mut self, now: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        self.clock = Clock::new(now);
        self
    }
}

/// Keeps a [`State`] in step with a log: an update is committed first, and applied afterwards.
///
/// All writes to the log must go through it. Dropping it waits for the updates under way.
pub struct StateMachine<S: State> {
    shared: Arc<Shared<S>>,
    applier: Option<JoinHandle<()>>,
}

struct Shared<S> {
    log: Arc<dyn TransactionLog>,
    state: RwLock<S>,
    queue: Mutex<Queue>,
    queued: Condvar,
    /// Held from taking an update to applying it, which keeps updates in order.
    turn: Mutex<()>,
    options: StateOptions,
}

#[derive(Default)]
struct Queue {
    updates: VecDeque<Update>,
    /// Why the state no longer matches the log.
    rejection: Option<Error>,
    stopping: bool,
}

/// It keeps copies of its entries, because compaction may drop them before they are applied.
struct Update {
    commit: Commit,
    entries: Vec<OwnedEntry>,
    applied: Arc<Signal>,
}

impl<S: State> StateMachine<S> {
    /// Replays `log` onto `initial`. This blocks.
    pub fn open(log: Arc<dyn TransactionLog>, initial: S) -> Result<Self> {
        Self::open_with(log, initial, StateOptions::default())
    }

    /// Like [`open`](Self::open), with options.
    pub fn open_with(
        log: Arc<dyn TransactionLog>,
        mut initial: S,
        options: StateOptions,
    ) -> Result<Self> {
        log.try_for_each(|entry| apply(&mut initial, entry))?;
        let shared = Arc::new(Shared {
            log,
            state: RwLock::new(initial),
            queue: Mutex::default(),
            queued: Condvar::new(),
            turn: Mutex::new(()),
            options,
        });
        let mut applier = None;
        if shared.options.background_threads {
            let shared = Arc::clone(&shared);
            applier = Some(crate::spawn("seglog-apply", move || shared.run())?);
        }
        Ok(Self { shared, applier })
    }

    /// Submits `batch` to the log without blocking. Readers see all of it at once, or none.
    ///
    /// A batch whose write fails is not applied, and updates go on after the log's
    /// [`resume`](TransactionLog::resume).
    pub fn submit(&self, batch: &[NewEntry<'_>]) -> Result<Applied> {
        // Stamped here, so that the state sees the same timestamps now as in a replay.
        let now = self.shared.options.clock.now();
        let stamp = |new: &NewEntry<'_>| new.timestamp.unwrap_or(now);
        let batch: Vec<_> = batch.iter().map(|e| e.with_timestamp(stamp(e))).collect();
        let driver: Weak<Shared<S>> = Arc::downgrade(&self.shared);
        let applied = Signal::new(Some(driver));

        let mut queue = self.shared.queue.lock();
        if let Some(rejection) = &queue.rejection {
            return Err(rejection.clone());
        }
        let commit = self.shared.log.submit(&batch)?;
        let first_seq = commit.first_seq();
        let handle = Applied(Commit::on(first_seq, &applied));
        queue.updates.push_back(Update {
            commit,
            entries: resolve(&batch, first_seq, now).map(Into::into).collect(),
            applied,
        });
        self.shared.queued.notify_one();
        Ok(handle)
    }

    /// Looks at the state. Updates wait meanwhile, so `look` must not wait for one.
    pub fn read<R>(&self, look: impl FnOnce(&S) -> R) -> R {
        look(&self.shared.state.read())
    }

    /// The log, for compacting, resuming and closing it.
    pub fn log(&self) -> &Arc<dyn TransactionLog> {
        &self.shared.log
    }
}

impl<S: State> Drop for StateMachine<S> {
    fn drop(&mut self) {
        self.shared.queue.lock().stopping = true;
        self.shared.queued.notify_one();
        match self.applier.take() {
            Some(applier) => drop(applier.join()),
            None => self.shared.run(),
        }
    }
}

impl<S: State> Shared<S> {
    fn run(&self) {
        loop {
            while self.apply_next() {}
            let mut queue = self.queue.lock();
            while queue.updates.is_empty() {
                if queue.stopping {
                    return;
                }
                self.queued.wait(&mut queue);
            }
        }
    }

    /// Settles the oldest update; false if there is none.
    fn apply_next(&self) -> bool {
        let _turn = self.turn.lock();
        let Some(update) = self.queue.lock().updates.pop_front() else {
            return false;
        };
        let outcome = update.commit.wait();
        let outcome = outcome.and_then(|_| self.apply_all(&update.entries));
        update.applied.complete(outcome);
        true
    }

    fn apply_all(&self, entries: &[OwnedEntry]) -> Result<()> {
        if let Some(rejection) = &self.queue.lock().rejection {
            return Err(rejection.clone());
        }
        // A panic must not leave those who wait asleep for ever.
        catch_unwind(AssertUnwindSafe(|| {
            let state = &mut *self.state.write();
            entries.iter().try_for_each(|e| apply(state, e.as_entry()))
        }))
        .unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::Rejected,
                "applying an update panicked",
            ))
        })
        .inspect_err(|rejection| self.queue.lock().rejection = Some(rejection.clone()))
    }
}

impl<S: State> Driver for Shared<S> {
    fn waited_for(&self, signal: &Signal) {
        if !self.options.background_threads {
            while !signal.is_complete() && self.apply_next() {}
        }
    }

    fn polled(&self, signal: &Signal) {
        self.waited_for(signal);
    }
}

fn apply(state: &mut impl State, entry: Entry<'_>) -> Result<()> {
    state.apply(entry).map_err(|cause| {
        let message = format!("cannot apply entry {} of the log: {cause}", entry.seq);
        Error::new(ErrorKind::Rejected, message)
    })
}

/// An update on its way to the log and then to the state.
///
/// Wait for it or `.await` it, as with a [`Commit`]. Dropping it does not cancel the update.
#[derive(Clone, Debug)]
#[must_use = "an update is neither durable nor visible until this has succeeded"]
pub struct Applied(Commit);

impl Applied {
    /// The number of the update's first entry.
    pub fn first_seq(&self) -> Seq {
        self.0.first_seq()
    }

    /// Blocks until the update is committed and applied, or has failed.
    pub fn wait(&self) -> Result<Seq> {
        self.0.wait()
    }

    /// The outcome, if it is known by now.
    pub fn outcome(&self) -> Option<Result<Seq>> {
        self.0.outcome()
    }
}

impl Future for Applied {
    type Output = Result<Seq>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context)
    }
}

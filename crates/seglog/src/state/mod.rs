//! State in memory that a log brings back after a crash.

mod applied;
mod options;

use std::{
    collections::VecDeque,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::{Arc, Weak},
    task::{Context, Waker},
};

use parking_lot::{Condvar, Mutex, RwLock};

use crate::{
    Commit, Entry, Error, ErrorKind, NewEntry, OwnedEntry, Result, Seq, TransactionLog,
    commit::{Driver, Signal},
    entry::resolve,
    threads::{self, JoinHandle},
};
pub use applied::Applied;
pub use options::StateOptions;

const MAX_WAITING_UPDATES: usize = 1 << 20;

/// State that is built by applying a log's entries in order.
pub trait State: Send + Sync + 'static {
    /// Applies one committed entry.
    ///
    /// # Errors
    ///
    /// The entry is already in the log, so check an update before submitting it. An error here
    /// stops the state machine, and will stop the next replay too.
    fn apply(&mut self, entry: Entry<'_>) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;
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
    /// The state, and the number of the last entry that was applied to it.
    state: RwLock<(S, Seq)>,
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
    ///
    /// # Errors
    ///
    /// `Rejected` if the state refuses an entry, or those of any [read](TransactionLog#errors).
    pub fn open(log: Arc<dyn TransactionLog>, initial: S) -> Result<Self> {
        Self::open_with(log, initial, StateOptions::default())
    }

    /// Like [`open`](Self::open), with options.
    ///
    /// # Errors
    ///
    /// Also `FellBehind`, if the log does not go on from the snapshot.
    pub fn open_with(
        log: Arc<dyn TransactionLog>,
        initial: S,
        options: StateOptions,
    ) -> Result<Self> {
        let state = replay(&log, initial, options.snapshot)?;
        let shared = Arc::new(Shared {
            log,
            state: RwLock::new(state),
            queue: Mutex::default(),
            queued: Condvar::new(),
            turn: Mutex::new(()),
            options,
        });
        let mut applier = None;
        if shared.options.background_threads {
            let shared = Arc::clone(&shared);
            applier = Some(threads::spawn("seglog-apply", move || shared.run())?);
        }
        Ok(Self { shared, applier })
    }

    /// Submits `batch` to the log without blocking. Readers see all of it at once, or none.
    ///
    /// A batch whose write fails is not applied, and updates go on after the log's
    /// [`resume`](TransactionLog::resume).
    ///
    /// # Errors
    ///
    /// `Busy` while too many updates wait, `Rejected` once the state has refused one, or those of
    /// [`TransactionLog::submit`]. Nothing was written.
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
        if queue.updates.len() >= MAX_WAITING_UPDATES {
            let message = "too many updates are still to be applied; wait for earlier ones";
            return Err(Error::new(ErrorKind::Busy, message));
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
        self.snapshot(|state, _| look(state))
    }

    /// Like [`read`](Self::read), with the number that a copy of this state would
    /// [replay after](StateOptions::replay_after).
    pub fn snapshot<R>(&self, look: impl FnOnce(&S, Seq) -> R) -> R {
        let (state, seq) = &*self.shared.state.read();
        look(state, *seq)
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
            Some(applier) => threads::join(applier),
            None => self.shared.run(),
        }
    }
}

impl<S: State> Shared<S> {
    fn run(&self) {
        loop {
            while self.apply_next(|_| true) {}
            let mut queue = self.queue.lock();
            while queue.updates.is_empty() {
                if queue.stopping {
                    return;
                }
                self.queued.wait(&mut queue);
            }
        }
    }

    /// Settles the oldest update if it `is_due`; false if there is none.
    fn apply_next(&self, is_due: fn(&mut Update) -> bool) -> bool {
        let _turn = self.turn.lock();
        let Some(update) = self.queue.lock().updates.pop_front_if(is_due) else {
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
            while !signal.is_complete() && self.apply_next(|_| true) {}
        }
    }

    fn polled(&self, signal: &Signal, waker: &Waker) {
        // The log's commits may come from a task on this very thread, so none is waited for.
        let is_oldest_settled = || {
            let oldest = (self.queue.lock().updates.front()).map(|update| update.commit.clone());
            let mut context = Context::from_waker(waker);
            oldest.is_some_and(|commit| pin!(commit).poll(&mut context).is_ready())
        };
        while !self.options.background_threads && !signal.is_complete() && is_oldest_settled() {
            self.apply_next(|update| update.commit.outcome().is_some());
        }
    }
}

fn replay<S: State>(
    log: &Arc<dyn TransactionLog>,
    initial: S,
    snapshot: Option<Seq>,
) -> Result<(S, Seq)> {
    let forgotten = log.horizon().unwrap_or_default().through;
    let covered = snapshot.unwrap_or_default();
    if snapshot.is_some() && !(forgotten..log.next_seq()).contains(&covered) {
        let message = format!(
            "the log does not go on from entry {covered}, where the snapshot ends; use its latest snapshot"
        );
        return Err(Error::new(ErrorKind::FellBehind, message));
    }
    let mut state = (initial, covered.max(forgotten));
    let mut cursor = log.entries(covered.next()..=Seq::MAX)?;
    while let Some(entry) = cursor.next_entry()? {
        apply(&mut state, entry)?;
    }
    Ok(state)
}

fn apply((state, applied): &mut (impl State, Seq), entry: Entry<'_>) -> Result<()> {
    *applied = entry.seq.max(*applied);
    state.apply(entry).map_err(|cause| {
        let message = format!("cannot apply entry {} of the log: {cause}", entry.seq);
        Error::new(ErrorKind::Rejected, message).around(cause)
    })
}

impl<S: State> fmt::Debug for StateMachine<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateMachine").finish_non_exhaustive()
    }
}

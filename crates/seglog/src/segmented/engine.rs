//! Group commit: one thread at a time leads, and writes and syncs for all.
//!
//! A thread that waits for a commit leads if nobody does, so a lone writer never changes threads.
//! The background thread leads for tasks, and for commits that nobody waits for.
//!
//! Locks are taken in this order: `compaction`, `appender`, then the catalog's or `queue`.

use std::{
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    task::Waker,
    time::Duration,
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Options, appender::Appender, catalog::Catalog, queue::Queue, round::Round};
use crate::{
    Commit, CompactionReport, Error, NewEntry, Result, Seq, Tail,
    commit::{Driver, Signal},
    threads::AtomicBool,
};

/// How often the background thread looks for forgotten commits while batches keep coming.
/// Looking, rather than being woken for each, keeps it off the path of a thread that waits.
const LOOK_EVERY: Duration = Duration::from_millis(2);

pub struct Engine {
    pub options: Options,
    pub catalog: Catalog,
    /// Held by a compaction. It keeps the latest round that found nothing to do, and would find
    /// nothing later either.
    pub compaction: Mutex<Option<Round>>,
    pub last_scheduled: Mutex<Option<Result<CompactionReport>>>,
    appender: Mutex<Appender>,
    queue: Mutex<Queue>,
    /// Wakes the background thread.
    work: Condvar,
    /// Mirrors `Queue::closed`, for loops that must not take its lock.
    closing: AtomicBool,
}

impl Engine {
    pub fn new(catalog: Catalog, appender: Appender, options: Options) -> Arc<Self> {
        let (committed, assigned) =
            catalog.look(|view| (view.manifest.last_committed, view.manifest.last_assigned));
        Arc::new_cyclic(|engine: &Weak<Self>| Self {
            queue: Mutex::new(Queue::new(committed, assigned, &options, engine.clone())),
            options,
            catalog,
            compaction: Mutex::default(),
            last_scheduled: Mutex::default(),
            appender: Mutex::new(appender),
            work: Condvar::new(),
            closing: AtomicBool::new(false),
        })
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.closing.load(Relaxed) {
            return Err(Error::closed());
        }
        if self.options.read_only {
            return Err(Error::invalid("the log is open for reading only"));
        }
        Ok(())
    }

    pub fn submit(&self, batch: &[NewEntry<'_>], tail: Option<Tail>) -> Result<Commit> {
        self.check_writable()?;
        let now = self.options.clock.now();
        let mut queue = self.queue.lock();
        let commit = queue.submit(batch, tail, now)?;
        queue.busy = true;
        if queue.asleep || queue.groups.len() > 1 {
            self.work.notify_one();
        }
        Ok(commit)
    }

    pub fn next_seq(&self) -> Seq {
        self.queue.lock().last_assigned.next()
    }

    /// Uses the appender. If that leaves it failed, so are all pending writes.
    pub fn with_appender<R>(&self, action: impl FnOnce(&mut Appender) -> R) -> R {
        let mut appender = self.appender.lock();
        let result = action(&mut appender);
        if let Some(failure) = &appender.failure {
            let failed = self.queue.lock().fail(failure);
            drop(appender);
            failed.iter().for_each(|signal| signal.wake());
        }
        result
    }

    /// Writes the oldest group, unless there is none or another thread leads.
    fn lead(&self, queue: &mut MutexGuard<'_, Queue>) -> bool {
        if queue.has_leader || queue.groups.is_empty() {
            return false;
        }
        queue.has_leader = true;
        let written = MutexGuard::unlocked(queue, || {
            self.with_appender(|appender| {
                // Taken under the appender's lock, so that no failure or resume can come between.
                let mut group = self.queue.lock().groups.pop_front()?;
                let outcome = appender.append(&mut group.frames, &self.catalog);
                self.queue.lock().note_outcome(&group.frames, &outcome);
                group.signal.settle(outcome);
                Some(group)
            })
        });
        queue.has_leader = false;
        // Whoever sleeps on a later group must now lead it.
        queue.groups.iter().for_each(|group| group.signal.summon());
        if queue.groups.iter().any(|group| group.awaited) {
            self.work.notify_one();
        }
        if let Some(group) = written {
            queue.recycle(group.frames);
            MutexGuard::unlocked(queue, || group.signal.wake());
        }
        true
    }

    /// The background thread's life.
    pub fn run(&self) {
        let mut queue = self.queue.lock();
        while !queue.closed {
            let oldest = queue.groups.front();
            let is_due = oldest.is_some_and(|group| group.awaited || group.noticed);
            if (is_due || queue.groups.len() > 1) && self.lead(&mut queue) {
                continue;
            }
            if !std::mem::take(&mut queue.busy) && queue.groups.is_empty() {
                queue.asleep = true;
                self.work.wait(&mut queue);
                queue.asleep = false;
            } else {
                // A group that has just come is left, for one look, to whoever may wait for it.
                if let Some(group) = queue.groups.front_mut() {
                    group.noticed = true;
                }
                self.work.wait_for(&mut queue, LOOK_EVERY);
            }
        }
    }

    pub fn sync(&self) -> Result<()> {
        self.submit(&[], None)?.wait()?;
        self.with_appender(|appender| appender.sync(&self.catalog))
    }

    pub fn resume(&self) -> Result<()> {
        if self.queue.lock().failure.is_none() && !self.closing.load(Relaxed) {
            return Ok(());
        }
        self.with_appender(|appender| {
            self.check_writable()?;
            if appender.failure.is_some() {
                appender.resume(self.next_seq().previous(), &self.catalog)?;
                let committed = self.catalog.look(|view| view.manifest.last_committed);
                let mut queue = self.queue.lock();
                (queue.failure, queue.last_accepted) = (None, committed);
            }
            Ok(())
        })
    }

    /// Refuses new work, and tells the background thread and any compaction to end.
    pub fn begin_closing(&self) {
        self.closing.store(true, Relaxed);
        self.queue.lock().closed = true;
        self.work.notify_all();
    }

    /// Writes what is pending, and leaves the mark of a clean close.
    pub fn finish_closing(&self) -> Result<()> {
        let newest = self
            .queue
            .lock()
            .groups
            .back()
            .map(|group| Arc::clone(&group.signal));
        let drained = newest.map_or(Ok(()), |signal| signal.wait());
        let _no_compaction = self.compaction.lock();
        let mut appender = self.appender.lock();
        let mut closed = Ok(());
        if !self.options.read_only {
            closed = appender.close(self.next_seq().previous(), &self.catalog);
        }
        appender.active = None;
        self.catalog.close();
        drained.and(closed)
    }
}

impl Driver for Engine {
    fn waited_for(&self, signal: &Signal) {
        let mut queue = self.queue.lock();
        while !signal.is_complete() && self.lead(&mut queue) {}
    }

    fn polled(&self, signal: &Signal, _: &Waker) {
        if !self.options.background_threads {
            // The outcome stays in the signal, where the task finds it.
            let _ = signal.wait();
            return;
        }
        let queue = &mut *self.queue.lock();
        let mut newest_first = queue.groups.iter_mut().rev();
        if let Some(group) = newest_first.find(|group| std::ptr::eq(&*group.signal, signal)) {
            group.awaited = true;
            if !queue.has_leader {
                self.work.notify_one();
            }
        }
    }
}

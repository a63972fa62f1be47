//! The persister: it seals batches, and sees them into the bucket and out of the buffer.
//!
//! Every step can be repeated, by anyone, after a crash at any point. A batch is emptied only once
//! its object is in the bucket, the bucket is known to be still ours, and the commit is synced.

mod round;
mod upload;

use std::{pin::pin, sync::Arc, time::Duration};

use bucketlog_buffer::{Buffer, Lock, StoreState};
use bucketlog_reporting::Reporting;
use bucketlog_types::{Offset, Result, StoreName};
use round::Round;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{
    Options, Parts,
    bucket_log::BucketLog,
    fence::Fence,
    memory_bound::MemoryBound,
    read_only::ReadOnlyBucket,
    rulebook::Rulebook,
    schedule::{Job, Scheduler},
    states::States,
    steady::SteadyClock,
};

const PERSIST: &str = "upload the records";

/// The most records that are being uploaded at a time, over all stores.
const UPLOAD_MEBIBYTES: u32 = 96;

const FLUSH_LOCK: Duration = Duration::from_secs(3);

/// A lock's holder may be another node, which wakes nobody here.
const LOCK_POLL: Duration = Duration::from_millis(25);

pub(crate) struct Persister {
    buffer: Arc<dyn Buffer>,
    reporting: Arc<dyn Reporting>,
    bucket: ReadOnlyBucket,
    log: Option<Arc<BucketLog>>,
    fence: Arc<Fence>,
    scheduler: Arc<Scheduler>,
    rules: Arc<Rulebook>,
    steady: Arc<SteadyClock>,
    lease: Duration,
    memory: MemoryBound,
    released: Notify,
}

impl Persister {
    pub fn new(
        parts: &Parts,
        options: &Options,
        rules: &Arc<Rulebook>,
        fence: &Arc<Fence>,
        scheduler: &Arc<Scheduler>,
        steady: &Arc<SteadyClock>,
    ) -> Self {
        Self {
            buffer: Arc::clone(&parts.buffer),
            reporting: Arc::clone(&parts.reporting),
            bucket: parts.read_only_bucket(),
            log: parts.bucket_log(),
            fence: Arc::clone(fence),
            scheduler: Arc::clone(scheduler),
            rules: Arc::clone(rules),
            steady: Arc::clone(steady),
            lease: options.lease,
            memory: MemoryBound::new(UPLOAD_MEBIBYTES),
            released: Notify::new(),
        }
    }

    /// Persists the store's sealed batches in the background.
    pub fn start(self: &Arc<Self>, store: StoreName) {
        let (persister, job) = (Arc::clone(self), Job::OfStore(PERSIST, store.clone()));
        self.scheduler.start(job.clone(), async move || {
            loop {
                let _slot = persister.scheduler.bucket_slot().await;
                // Boxed, so that thousands of stores that wait for a slot take little memory.
                if Box::pin(persister.round(&store)).await? != Round::More {
                    return Ok(());
                }
                persister.scheduler.note_outcome(&job, None);
            }
        });
    }

    /// Starts each store that has a sealed batch, or whose last round failed.
    pub async fn start_due(self: &Arc<Self>) -> Result<()> {
        let oldest = self.buffer.get_prepared(None, 1).await?;
        let due = oldest.into_iter().map(|batch| batch.key.store);
        (due.chain(self.scheduler.failing(PERSIST))).for_each(|store| self.start(store));
        Ok(())
    }

    /// Returns once all the records of `state` have left the buffer.
    pub async fn flush(self: &Arc<Self>, state: &StoreState) -> Result<()> {
        if state.emptied == state.count {
            return Ok(());
        }
        self.fence.loss().map_or(Ok(()), Err)?;
        // As a task of its own, it gives the lock back even if this caller goes away.
        let seal = || {
            let (persister, store) = (Arc::clone(self), state.name.clone());
            (self.scheduler).spawn(async move { persister.try_seal(&store).await })
        };
        while !seal().await? {
            sleep(LOCK_POLL).await;
        }
        self.persist_up_to(state, state.count).await
    }

    /// Like [`flush`](Self::flush), but leaves the open batch open.
    pub async fn flush_sealed(self: &Arc<Self>, state: &StoreState) -> Result<()> {
        let sealed = (self.buffer.get_prepared(Some(&state.name), usize::MAX)).await?;
        let end = sealed
            .last()
            .map_or(Offset::ZERO, |batch| batch.key.range.end);
        self.persist_up_to(state, end).await
    }

    /// Seals the store's open batch, or gives `false` if another is doing so.
    pub async fn try_seal(&self, store: &StoreName) -> Result<bool> {
        let lock = Lock::Flush(store.clone());
        let Some(lease) = self.buffer.lock(lock, FLUSH_LOCK).await? else {
            return Ok(false);
        };
        let sealed = self.buffer.prepare_to_persist(store).await;
        self.buffer.unlock(lease).await.ok();
        sealed.map(|_| true)
    }

    /// Waits until this process lets records out of the buffer.
    pub async fn released(&self) {
        self.released.notified().await;
    }

    /// Wakes those who wait for records to leave the buffer.
    pub fn note_released(&self) {
        self.released.notify_waiters();
    }

    /// Returns once the records below `end`, which are sealed, have left the buffer, by whoever's work.
    async fn persist_up_to(self: &Arc<Self>, state: &StoreState, end: Offset) -> Result<()> {
        let mut last_round = Ok(Round::More);
        loop {
            let mut released = pin!(self.released.notified());
            if (self.buffer.state_in(&state.name, state.generation).await?).emptied >= end {
                return Ok(());
            }
            if last_round? != Round::More {
                timeout(LOCK_POLL, &mut released).await.ok();
                last_round = Ok(Round::More);
                continue;
            }
            // As a task of its own, it gives its leases back even if this caller goes away.
            let (persister, store) = (Arc::clone(self), state.name.clone());
            let round = async move { persister.round(&store).await };
            last_round = self.scheduler.spawn(round).await;
            if last_round != Ok(Round::Busy) {
                let job = Job::OfStore(PERSIST, state.name.clone());
                self.scheduler.note_outcome(&job, last_round.as_ref().err());
            }
        }
    }
}

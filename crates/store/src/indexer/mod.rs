//! The indexer keeps a store's [index](crate::index) up with its objects.
//!
//! It goes a `step` at a time, each under the store's lock. The `plan` says whether that is to `build` a
//! segment from records, or to `join` some. Both hand their `zones` and their pages to a `writer`.

mod build;
mod join;
mod plan;
mod step;
mod timer;
mod writer;
mod zones;

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZero,
    sync::Arc,
    thread,
    time::Duration,
};

use bucketlog_buffer::Buffer;
use bucketlog_reporting::Reporting;
use bucketlog_types::{Error, ErrorKind, Indexed, Offset, Result, StoreName};
use parking_lot::Mutex;
use plan::Goal;
use step::Progress;
use tokio::sync::Semaphore;

use crate::{
    Options, Parts, ReadMemory, fence::Fence, index::Finder, object_check::CheckMemory,
    read::Reader, read_only::ReadOnlyBucket, rulebook::Rulebook, schedule::Scheduler,
    states::States,
};

/// Each step holds up to about 100 MiB.
const STEPS_AT_ONCE: usize = 2;

/// A lock's holder may be another node, which wakes nobody here.
const LOCK_POLL: Duration = Duration::from_millis(100);

/// How many steps in a row may come to nothing, because the store or its index has changed under them.
const SETBACKS: usize = 16;

pub(crate) struct Indexer {
    buffer: Arc<dyn Buffer>,
    reporting: Arc<dyn Reporting>,
    bucket: ReadOnlyBucket,
    rules: Arc<Rulebook>,
    fence: Arc<Fence>,
    scheduler: Arc<Scheduler>,
    reader: Arc<Reader>,
    finder: Arc<Finder>,
    memory: ReadMemory,
    /// Shared by all the indexes that are being checked, which takes no turn.
    checks: CheckMemory,
    stretch_bytes: u64,
    lease: Duration,
    turns: Semaphore,
    marks: Mutex<BTreeMap<StoreName, timer::Mark>>,
    /// The stores with a segment of which much has been trimmed.
    to_shrink: Mutex<BTreeSet<StoreName>>,
}

impl Indexer {
    pub fn new(
        parts: &Parts,
        options: &Options,
        rules: &Arc<Rulebook>,
        fence: &Arc<Fence>,
        scheduler: &Arc<Scheduler>,
        (reader, finder): (&Arc<Reader>, &Arc<Finder>),
        memory: &ReadMemory,
    ) -> Self {
        Self {
            buffer: Arc::clone(&parts.buffer),
            reporting: Arc::clone(&parts.reporting),
            bucket: parts.read_only_bucket(),
            rules: Arc::clone(rules),
            fence: Arc::clone(fence),
            scheduler: Arc::clone(scheduler),
            reader: Arc::clone(reader),
            finder: Arc::clone(finder),
            memory: memory.clone(),
            checks: CheckMemory::of(memory),
            stretch_bytes: options.stretch_bytes(),
            lease: options.lease,
            turns: Semaphore::new(STEPS_AT_ONCE),
            marks: Mutex::default(),
            to_shrink: Mutex::default(),
        }
    }

    /// Mends the store's index, and brings it up to the records that are persisted now, on all cores.
    pub async fn index(self: &Arc<Self>, store: StoreName) -> Result<Indexed> {
        self.scheduler.check_not_stopping()?;
        let indexer = Arc::clone(self);
        // As a task of its own, it gives the lock back even if this caller goes away.
        let indexing = self.scheduler.spawn(async move {
            let state = indexer.buffer.live_state(&store).await?;
            let mended = indexer.mend(&state).await?;
            let goal = Goal {
                end: state.emptied,
                purge_below: state.first_offset,
                threads: thread::available_parallelism().map_or(1, NonZero::get),
                is_asked_for: true,
            };
            let mut indexed = indexer.reach(&store, goal).await?.unwrap_or_default();
            indexed.mended += mended;
            Ok(indexed)
        });
        indexing.await
    }

    /// Removes all files of the store's index, and tells whether it had any.
    pub async fn drop_index(self: &Arc<Self>, store: StoreName) -> Result<bool> {
        self.scheduler.check_not_stopping()?;
        let indexer = Arc::clone(self);
        let dropping = self.scheduler.spawn(async move {
            indexer.buffer.live_state(&store).await?;
            let existed = indexer.remove(&store, |_| true).await;
            indexer.marks.lock().remove(&store);
            existed
        });
        dropping.await
    }

    /// Takes steps until the index is at `goal`. Unless that is asked for, it gives `None` if another holds the lock.
    async fn reach(&self, store: &StoreName, goal: Goal) -> Result<Option<Indexed>> {
        let (mut setbacks, mut mended, mut damaged_objects) = (0, 0, Vec::new());
        while setbacks < SETBACKS {
            if !goal.is_asked_for {
                self.give_way().await?;
            }
            match self.try_step(store, goal).await? {
                None if !goal.is_asked_for => return Ok(None),
                None => self.scheduler.rest(LOCK_POLL).await?,
                Some(Progress::Made(damaged)) => {
                    setbacks = 0;
                    if let Some(key) = damaged {
                        if !goal.is_asked_for {
                            tracing::warn!("{}", Indexed::warning(store, &key.to_string()));
                        }
                        damaged_objects.push(key.to_string());
                    }
                }
                Some(Progress::Setback) => setbacks += 1,
                Some(Progress::Mended(segments)) => {
                    (setbacks, mended) = (setbacks + 1, mended + segments)
                }
                Some(Progress::Done(mut indexed)) => {
                    indexed.mended = mended;
                    indexed.damaged_objects = damaged_objects;
                    return Ok(Some(indexed));
                }
            }
        }
        let message = format!("store {store} is changing faster than it can be indexed; try again");
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    /// Rewrites the segments of which a trim has just taken much, if the cleaner has [met](Self::note_trimmed) any.
    pub async fn shrink(self: &Arc<Self>, store: StoreName) {
        if !self.to_shrink.lock().remove(&store) {
            return;
        }
        let indexer = Arc::clone(self);
        let shrinking = self.scheduler.spawn(async move {
            let goal = Goal::in_the_background(Offset::ZERO);
            // The trim is done all the same, and the timer tries again.
            if !matches!(indexer.reach(&store, goal).await, Ok(Some(_))) {
                indexer.to_shrink.lock().insert(store);
            }
            Ok(())
        });
        shrinking.await.ok();
    }
}

//! The merger joins neighbouring small objects into wide ones. `docs/reference/retention.md` tells users of it.
//!
//! A `pass` finishes the `leftovers` of earlier merges, and then goes through the catalog. `choice`
//! says which objects belong together, `gather` gets them, and `replace` has a merge's steps.

mod choice;
mod gather;
mod leftovers;
mod pass;
mod replace;
mod timer;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bucketlog_buffer::{Buffer, Lock};
use bucketlog_reporting::Reporting;
use bucketlog_types::{Error, ErrorKind, Generation, Offset, Result, StoreName};
use parking_lot::Mutex;
use pass::Pass;
use tokio::sync::{OnceCell, Semaphore};

use crate::{
    Merged, Options, Parts, catalog::Catalog, damage::KnownDamage, fence::Fence,
    read_only::ReadOnlyBucket, rulebook::Rulebook, schedule::Scheduler, states::States,
};

/// A pass asks the bucket five times in a row, even if it finds nothing to merge.
const PASSES_AT_ONCE: usize = 8;
/// Each holds its records in memory.
const MERGES_AT_ONCE: usize = 2;

/// A lock's holder may be another node, which wakes nobody here.
const LOCK_POLL: Duration = Duration::from_millis(100);

/// How often a pass begins anew because the store has changed under it.
const ATTEMPTS: usize = 8;

pub(crate) struct Merger {
    buffer: Arc<dyn Buffer>,
    reporting: Arc<dyn Reporting>,
    bucket: ReadOnlyBucket,
    rules: Arc<Rulebook>,
    fence: Arc<Fence>,
    scheduler: Arc<Scheduler>,
    damage: Arc<KnownDamage>,
    /// The most bytes of records in a wide object.
    max_bytes: u64,
    lease: Duration,
    passes: Semaphore,
    merges: Semaphore,
    marks: Mutex<BTreeMap<StoreName, timer::Mark>>,
    /// The stores that may have a merge to finish, which only the bucket shows.
    unfinished: Mutex<BTreeSet<StoreName>>,
    has_listed: OnceCell<()>,
}

impl Merger {
    pub fn new(
        parts: &Parts,
        options: &Options,
        rules: &Arc<Rulebook>,
        fence: &Arc<Fence>,
        scheduler: &Arc<Scheduler>,
        damage: &Arc<KnownDamage>,
    ) -> Self {
        Self {
            buffer: Arc::clone(&parts.buffer),
            reporting: Arc::clone(&parts.reporting),
            bucket: parts.read_only_bucket(),
            rules: Arc::clone(rules),
            fence: Arc::clone(fence),
            scheduler: Arc::clone(scheduler),
            damage: Arc::clone(damage),
            max_bytes: options.limits.batch_bytes,
            lease: options.lease,
            passes: Semaphore::new(PASSES_AT_ONCE),
            merges: Semaphore::new(MERGES_AT_ONCE),
            marks: Mutex::default(),
            unfinished: Mutex::default(),
            has_listed: OnceCell::new(),
        }
    }

    /// Merges what the store has now, after any merge of it that is under way.
    pub async fn merge(self: &Arc<Self>, store: StoreName) -> Result<Merged> {
        self.scheduler.check_not_stopping()?;
        let merger = Arc::clone(self);
        // As a task of its own, it gives the lock back even if this caller goes away.
        let merging = self.scheduler.spawn(async move {
            let mut report = Merged::default();
            while merger.try_merge(&store, None, &mut report).await?.is_none() {
                merger.scheduler.rest(LOCK_POLL).await?;
            }
            Ok(report)
        });
        merging.await
    }

    /// Gives the offset below which all is settled, or `None` if another holds the lock. The timer
    /// says where to `start`.
    async fn try_merge(
        &self,
        store: &StoreName,
        start: Option<(Generation, Offset)>,
        report: &mut Merged,
    ) -> Result<Option<Offset>> {
        if !self.reporting.takes_merges() {
            let message =
                "this reporting takes no merges; implement `takes_merges` and `after_merge`";
            return Err(Error::new(ErrorKind::Setup, message));
        }
        let _turn = self.passes.acquire().await;
        let Some(lease) = self
            .buffer
            .lock(Lock::Merge(store.clone()), self.lease)
            .await?
        else {
            return Ok(None);
        };
        // Boxed, so that thousands of stores that wait for their turn take little memory.
        let settled = Box::pin(self.merge_locked(store, start, report)).await;
        // If it cannot be given back, it runs out.
        self.buffer.unlock(lease).await.ok();
        settled.map(Some)
    }

    async fn merge_locked(
        &self,
        store: &StoreName,
        start: Option<(Generation, Offset)>,
        report: &mut Merged,
    ) -> Result<Offset> {
        for _ in 0..ATTEMPTS {
            self.scheduler.check_not_stopping()?;
            let state = self.buffer.live_state(store).await?;
            if state.first_offset == state.emptied {
                return Ok(state.emptied);
            }
            self.reporting.summary_of(&state).await?;
            let from = start.filter(|(generation, _)| *generation == state.generation);
            let mut pass = Pass {
                merger: self,
                state,
                is_asked_for: start.is_none(),
                report,
            };
            if let Some(settled) = pass
                .run(from.map_or(Offset::ZERO, |(_, from)| from))
                .await?
            {
                (self
                    .damage
                    .note(store, pass.state.generation, &pass.report.findings))
                .await;
                return Ok(settled);
            }
        }
        let message = format!("store {store} is changing faster than it can be merged; try again");
        Err(Error::new(ErrorKind::Unavailable, message))
    }
}

//! The reconciler holds reporting against the buffer, which is the authority. Reporting that is
//! behind is rebuilt from the bucket, and reporting that is ahead shows a stale backup of the buffer.

mod cursors;
mod dating;
mod rebuild;
mod recover;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    pin::pin,
    sync::Arc,
};

use bucketlog_buffer::{Buffer, StoreState};
use bucketlog_reporting::{Reporting, StoreSummary};
use bucketlog_types::{Clock, Error, ErrorKind, Offset, Result, StoreName};
use futures_util::{StreamExt, TryStreamExt, stream};
pub use recover::{OnLoss, RecoveredStore, Recovery};

use crate::{
    Finding, Parts,
    catalog::{is_ahead, is_behind},
    damage::KnownDamage,
    fence::Fence,
    read_only::ReadOnlyBucket,
    schedule::Scheduler,
    states::{PAGE, States},
};

const REBUILDS_AT_ONCE: usize = 16;

pub(crate) struct Reconciler {
    buffer: Arc<dyn Buffer>,
    reporting: Arc<dyn Reporting>,
    bucket: ReadOnlyBucket,
    clock: Arc<dyn Clock>,
    fence: Arc<Fence>,
    scheduler: Arc<Scheduler>,
    damage: Arc<KnownDamage>,
}

impl Reconciler {
    pub fn new(
        parts: &Parts,
        fence: &Arc<Fence>,
        scheduler: &Arc<Scheduler>,
        damage: &Arc<KnownDamage>,
    ) -> Self {
        Self {
            buffer: Arc::clone(&parts.buffer),
            reporting: Arc::clone(&parts.reporting),
            bucket: parts.read_only_bucket(),
            clock: Arc::clone(&parts.clock),
            fence: Arc::clone(fence),
            scheduler: Arc::clone(scheduler),
            damage: Arc::clone(damage),
        }
    }

    /// Gives the damaged objects that a rebuild met, if there was one.
    ///
    /// Other nodes may persist meanwhile. Held against a state that was read after it, reporting
    /// would seem behind by their batches, and against one read before it, ahead. So `is_behind` gets
    /// states from before the summaries, and `is_ahead` states from after them.
    pub async fn reconcile(&self) -> Result<Vec<Finding>> {
        let earlier = self.buffer.live_states(None, usize::MAX).await?;
        let mut behind = BTreeMap::from_iter(
            (earlier.into_iter().filter(|state| is_behind(None, state)))
                .map(|state| (state.name.clone(), state)),
        );
        let (mut after, mut trimmed) = (None, Vec::new());
        loop {
            let summaries = self.reporting.list_stores(after.as_ref(), PAGE).await?;
            self.refuse_stale_backup(after, &summaries).await?;
            for summary in &summaries {
                if let Entry::Occupied(state) = behind.entry(summary.name.clone())
                    && !is_behind(Some(summary), state.get())
                {
                    trimmed.extend(Some(state.remove()).filter(has_finished_trim));
                }
            }
            let Some(last) = summaries.last() else { break };
            after = Some(last.name.clone());
        }

        // Reporting that is a little older than the buffer may still list trimmed objects.
        for state in trimmed {
            (self
                .reporting
                .after_trim(&state.name, state.generation, state.first_offset))
            .await?;
        }
        let rebuilds =
            stream::iter(behind.into_values()).map(|state| self.rebuild_or_put_off(state));
        rebuilds.buffered(REBUILDS_AT_ONCE).try_concat().await
    }

    /// `summaries` are a page of the names after `after`.
    async fn refuse_stale_backup(
        &self,
        after: Option<StoreName>,
        summaries: &[StoreSummary],
    ) -> Result<()> {
        let mut later = pin!(self.buffer.states_after(after));
        for summary in summaries {
            let mut state = later.try_next().await?;
            while state
                .as_ref()
                .is_some_and(|state| state.name < summary.name)
            {
                state = later.try_next().await?;
            }
            if is_ahead(
                summary,
                state.filter(|state| state.name == summary.name).as_ref(),
            ) {
                let message = format!(
                    "the buffer knows less of store {} than the list of its objects does, so it is an older copy; \
                     put the latest back, or run `bucketlog recover` with a new directory",
                    summary.name
                );
                return Err(Error::new(ErrorKind::Setup, message));
            }
        }
        Ok(())
    }
}

fn has_finished_trim(state: &StoreState) -> bool {
    state.first_offset > Offset::ZERO && state.cleanup.is_none()
}

//! Flushing: seal the open batch, and see the sealed ones into the bucket.

use std::{collections::BTreeSet, pin::pin, sync::Arc, time::Duration};

use bucketlog_buffer::{Lock, StoreState};
use bucketlog_types::{ErrorKind, Offset, Result, StoreName};
use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use crate::{background::Job, engine::Engine, persist::Round};

const FLUSH_LOCK: Duration = Duration::from_secs(3);

/// A lock's holder may be another node, which wakes nobody here.
const LOCK_POLL: Duration = Duration::from_millis(25);

/// Enough for their seals to share syncs.
pub(crate) const STORES_AT_ONCE: usize = 32;

impl Engine {
    pub async fn flush(self: &Arc<Self>, store: &StoreName) -> Result<()> {
        let state = self.live_state(store).await?;
        if state.emptied == state.count {
            return Ok(());
        }
        self.ownership.check_not_lost()?;
        while !self.try_seal(store).await? {
            sleep(LOCK_POLL).await;
        }
        self.persist_up_to(&state, state.count).await
    }

    pub async fn flush_all(self: &Arc<Self>) -> Result<()> {
        let unclean = self
            .buffer
            .get_unclean()
            .await?
            .into_iter()
            .collect::<BTreeSet<_>>();
        let mut states = self.all_states().await?;
        states.retain(|state| state.emptied < state.count || unclean.contains(&state.name));
        let outcomes = stream::iter(states).map(|state| async move {
            match self.flush(&state.name).await {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
                _ => self.clean(&state.name).await,
            }
        });
        outcomes
            .buffer_unordered(STORES_AT_ONCE)
            .fold(Ok(()), async |first, outcome| first.and(outcome))
            .await
    }

    pub async fn persist_sealed(self: &Arc<Self>, store: &StoreName) -> Result<()> {
        let state = self.live_state(store).await?;
        let sealed = self.buffer.get_prepared(Some(store), usize::MAX).await?;
        self.persist_up_to(
            &state,
            sealed
                .last()
                .map_or(Offset::ZERO, |batch| batch.key.range.end),
        )
        .await
    }

    /// Seals the store's open batch, or gives `false` if another is doing so.
    pub async fn try_seal(&self, store: &StoreName) -> Result<bool> {
        let Some(lease) = self
            .buffer
            .lock(Lock::Flush(store.clone()), FLUSH_LOCK)
            .await?
        else {
            return Ok(false);
        };
        let sealed = self.buffer.prepare_to_persist(store).await;
        self.buffer.unlock(lease).await.ok();
        sealed.map(|_| true)
    }

    /// Returns once the records below `end`, which are sealed, have left the buffer, by whoever's work.
    async fn persist_up_to(self: &Arc<Self>, state: &StoreState, end: Offset) -> Result<()> {
        let mut last_round = Ok(Round::More);
        loop {
            let mut emptied = pin!(self.emptied.notified());
            if self.state_in(&state.name, state.generation).await?.emptied >= end {
                return Ok(());
            }
            if last_round? != Round::More {
                timeout(LOCK_POLL, &mut emptied).await.ok();
                last_round = Ok(Round::More);
                continue;
            }
            // As a task of its own, it gives its leases back even if this caller goes away.
            let (engine, store) = (Arc::clone(self), state.name.clone());
            last_round = self
                .tasks
                .run(async move { engine.persist_round(&store).await })
                .await;
            if last_round != Ok(Round::Busy) {
                self.jobs
                    .note_outcome(&Job::Persist(state.name.clone()), last_round.as_ref().err());
            }
        }
    }
}

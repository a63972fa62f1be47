//! Retention trims whole objects only, which needs no request unless there is one to trim. Each
//! store has a job of its own, so that one that is refused holds up no other.

use std::sync::Arc;

use bucketlog_buffer::StoreState;
use bucketlog_types::{ErrorKind, Offset, Result, StoreName};

use super::{Cleaner, age::Ages};
use crate::{
    schedule::{Job, contain_panic},
    states::States,
};

const FIND_EXPIRED: Job = Job::OfAll("find the old records");
const RETAIN: &str = "trim the old records";

impl Cleaner {
    /// Trims each store that has old objects, in the background.
    pub fn start_retention(self: &Arc<Self>) {
        if self.rules.shortest_retention().is_none() {
            return;
        }
        let cleaner = Arc::clone(self);
        self.scheduler.start(FIND_EXPIRED, async move || {
            for state in cleaner.buffer.live_states(None, usize::MAX).await? {
                // If this fails, so does the store's own job, which reports it.
                if contain_panic(cleaner.expired(&state)).await != Ok(None) {
                    cleaner.start_retaining(state.name);
                }
            }
            Ok(())
        });
    }

    pub(super) fn retry_retention(self: &Arc<Self>) {
        if self.scheduler.is_failing(&FIND_EXPIRED) {
            self.start_retention();
        }
        (self.scheduler.failing(RETAIN).into_iter()).for_each(|store| self.start_retaining(store));
    }

    fn start_retaining(self: &Arc<Self>, store: StoreName) {
        let (cleaner, job) = (Arc::clone(self), Job::OfStore(RETAIN, store.clone()));
        self.scheduler.start(job, async move || {
            let _slot = cleaner.scheduler.bucket_slot().await;
            match cleaner.retain(&store).await {
                Err(deleted) if deleted.kind() == ErrorKind::NotFound => Ok(()),
                outcome => outcome,
            }
        });
    }

    async fn retain(self: &Arc<Self>, store: &StoreName) -> Result<()> {
        let state = self.buffer.live_state(store).await?;
        let Some(old_end) = self.expired(&state).await? else {
            return Ok(());
        };
        let before = old_end.min(self.rules.table_end(&state).await?);
        if before > state.first_offset {
            self.allow_discard(store).await?;
            self.buffer.trim(store, state.generation, before).await?;
            self.start(store.clone());
        }
        Ok(())
    }

    /// Where the objects that are past the retention end, if there are any.
    async fn expired(&self, state: &StoreState) -> Result<Option<Offset>> {
        let retention = self.rules.retain(&state.name);
        let Some(age) = retention.filter(|_| state.first_offset < state.emptied) else {
            return Ok(None);
        };
        let ages = Ages::at(self.clock.now(), age);
        let before = self.end_of_old_objects(state, ages).await?;
        Ok((before > state.first_offset).then_some(before))
    }
}

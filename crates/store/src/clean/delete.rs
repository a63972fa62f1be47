//! Deleting: the generation ends in the buffer, and the cleanup brings the bucket up to that.

use std::sync::Arc;

use bucketlog_buffer::StoreState;
use bucketlog_types::{Generation, Result, StoreName};

use super::{Cleaner, bucket_is_behind};

/// When a deleted store's objects are removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Removal {
    BeforeTheAnswer,
    InTheBackground,
}

impl Cleaner {
    /// Deletes the generation that is live now, if that is the `expected` one. Tells whether it did.
    pub async fn delete(
        self: &Arc<Self>,
        store: &StoreName,
        expected: Option<Generation>,
        removal: Removal,
    ) -> Result<bool> {
        let Some(seen) = self.buffer.get_state(store).await? else {
            return Ok(false);
        };
        if let (Some(expected), false) = (expected, seen.deleted) {
            seen.check_generation(expected)?;
        }
        self.allow_discard(store).await?;
        let has_ended_it = self.end_generation(&seen).await?;
        self.persister.note_released();

        // A delete that ended nothing still answers only once the bucket has the earlier one.
        let in_the_bucket = match removal {
            Removal::BeforeTheAnswer => self.clean(store).await,
            Removal::InTheBackground => self.publish_and_start(store).await,
        };
        in_the_bucket.map_err(|cause| bucket_is_behind(cause, store, "deleted"))?;
        Ok(has_ended_it)
    }

    /// A push may have begun another generation since `seen`, and that one must stay.
    async fn end_generation(&self, seen: &StoreState) -> Result<bool> {
        if seen.deleted {
            return Ok(false);
        }
        match self.buffer.abilities().delete_generation {
            Some(ability) => {
                (ability.delete_generation(&seen.name, seen.generation, self.lease)).await
            }
            None => {
                // The check in `allow_discard` took a while, so the gap is at least made short.
                let latest = self.buffer.get_state(&seen.name).await?;
                let is_live = latest.is_some_and(|latest| latest.is_live(seen.generation));
                if is_live {
                    self.buffer.end_generation(&seen.name, self.lease).await?;
                }
                Ok(is_live)
            }
        }
    }

    async fn publish_and_start(self: &Arc<Self>, store: &StoreName) -> Result<()> {
        let state = self.buffer.get_state(store).await?;
        if let Some(state) = state.filter(|state| state.cleanup.is_some()) {
            self.fence.publish(&state).await?;
            self.start(store.clone());
        }
        Ok(())
    }
}

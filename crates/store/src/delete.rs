//! Deleting: the generation ends in the buffer, and the cleanup brings the bucket up to that.

use std::sync::Arc;

use bucketlog_types::{Result, StoreName};

use crate::{background::Job, cleanup::bucket_is_behind, engine::Engine};

impl Engine {
    pub async fn delete(
        self: &Arc<Self>,
        store: &StoreName,
        wait_for_objects: bool,
    ) -> Result<bool> {
        let Some(before) = self.buffer.get_state(store).await? else {
            return Ok(false);
        };
        self.ready_to_remove(store).await?;
        self.buffer
            .end_generation(store, self.options.lease)
            .await?;
        self.emptied.notify_waiters();

        let in_the_bucket = async {
            if wait_for_objects {
                return self.clean(store).await;
            }
            if let Some(state) = self
                .buffer
                .get_state(store)
                .await?
                .filter(|state| state.cleanup.is_some())
            {
                self.publish(&state).await?;
                self.start(Job::Clean(store.clone()));
            }
            Ok(())
        };
        in_the_bucket
            .await
            .map_err(|cause| bucket_is_behind(cause, store, "deleted"))?;
        Ok(!before.deleted)
    }
}

//! Cleaning up after a merge that a delete or a trim has met halfway.
//!
//! The catalog may not list all of its objects, and its wide one may land after the cleanup, from a
//! process that then dies. Its intent shows both.

use bucketlog_buffer::StoreState;
use bucketlog_types::{Result, StoreName, Timestamp};

use super::Cleaner;
use crate::fence::Published;

impl Cleaner {
    /// Gives `false` if the cleanup, which `began` at that time, must be done once more after a lease.
    pub(super) async fn clean_unfinished_merges(
        &self,
        state: &StoreState,
        published: &Published<'_>,
        began: Timestamp,
    ) -> Result<bool> {
        let (Some(cleanup), meta) = (state.cleanup, published.meta()) else {
            return Ok(true);
        };
        let intents = published.intents().await?;
        if !intents.is_empty() {
            published.remove_deleted().await?;
        }
        let landed_by = cleanup.due + self.lease;
        if began < landed_by && intents.iter().any(|wide| meta.is_garbage(wide)) {
            self.put_off.lock().insert(state.name.clone(), landed_by);
            return Ok(false);
        }
        published
            .remove_garbage_intents(|_| true)
            .await
            .map(|()| true)
    }

    /// Leaves those of the `due` stores out whose last sweep has to wait.
    pub(super) async fn not_put_off(&self, mut due: Vec<StoreName>) -> Result<Vec<StoreName>> {
        if !self.put_off.lock().is_empty() {
            let now = self.buffer.now().await?;
            let mut put_off = self.put_off.lock();
            put_off.retain(|_, until| now < *until);
            due.retain(|store| !put_off.contains_key(store));
        }
        Ok(due)
    }
}

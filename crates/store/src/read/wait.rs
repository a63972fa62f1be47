//! Waiting for a store that does not exist yet.

use std::time::Duration;

use bucketlog_types::{Result, StoreName};
use futures_util::FutureExt;
use tokio::time::sleep;

use super::Reader;

/// How often it looks if the buffer cannot wake it.
const POLL: Duration = Duration::from_millis(250);

impl Reader {
    /// Returns once the store exists, and tells whether it had to wait.
    pub(super) async fn wait_for_store(&self, store: &StoreName) -> Result<bool> {
        let mut has_waited = false;
        while (self.buffer.get_state(store).await?).is_none_or(|state| state.deleted) {
            let created = match self.buffer.abilities().wait_for_store {
                Some(ability) => ability.wait_for_store(store),
                None => sleep(POLL).map(Ok).boxed(),
            };
            self.scheduler.until_stopping(created).await?;
            has_waited = true;
        }
        Ok(has_waited)
    }
}

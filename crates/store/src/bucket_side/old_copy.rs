//! A restored backup of the buffer has the writer's id too, so the claim cannot tell it from the real
//! one. It shows by knowing less of a store than the bucket does.

use bucketlog_types::{Error, ErrorKind, FieldSet, ObjectKey, OffsetRange, Result, StoreName};
use tokio::time::timeout;

use super::{StoreMeta, ownership::QUICK_CHECK};
use crate::engine::Engine;

impl Engine {
    /// Comes before a delete or a trim. In an outage they go on unchecked.
    pub async fn ready_to_remove(&self, store: &StoreName) -> Result<()> {
        self.ready_to_write().await?;
        match timeout(QUICK_CHECK, self.check_is_latest_copy(store)).await {
            Ok(Err(refusal)) if refusal.kind() == ErrorKind::Setup => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Fails if the bucket is another's, or holds anything of `store` that this buffer has not made.
    ///
    /// Other workers may be persisting, so the buffer is asked after each listing.
    pub async fn check_is_latest_copy(&self, store: &StoreName) -> Result<()> {
        self.confirm_ownership().await?;
        let epoch = self.held_claim().await?.epoch;
        let published = StoreMeta::last_key(self.bucket(), store, epoch).await?;
        let Some(state) = self.buffer.get_state(store).await? else {
            return Ok(());
        };
        let own = StoreMeta::of(&state, FieldSet::new()).key(epoch);
        if let Some(later) = published.filter(|key| *key > own) {
            return Err(self.holds_other_records(&later).await);
        }

        let mut next = ObjectKey::new(
            store.clone(),
            state.generation,
            OffsetRange::starting_at(state.emptied, 1),
        );
        loop {
            let listed = self.bucket().list_all(&next.start_prefix()).await?;
            let keys = listed
                .iter()
                .filter_map(|object| object.key.parse::<ObjectKey>().ok());
            let found: Vec<_> = keys
                .filter(|key| key.generation == state.generation)
                .collect();
            let Some(first) = found.first() else {
                return Ok(());
            };

            let sealed = self.buffer.get_prepared(Some(store), usize::MAX).await?;
            let latest = self.buffer.get_state(store).await?;
            if latest.is_none_or(|latest| {
                !latest.is_live(state.generation) || latest.emptied > next.range.start
            }) {
                return Ok(());
            }
            if let Some(other) = found
                .iter()
                .find(|key| sealed.iter().all(|batch| batch.key != **key))
            {
                return Err(self.holds_other_records(other).await);
            }
            next.range = OffsetRange::starting_at(first.range.end, 1);
        }
    }

    pub async fn holds_other_records(&self, key: &(impl std::fmt::Display + Sync)) -> Error {
        // They may be those of a successor that has come since the last look, whom `recover` would oust.
        let confirmed = self.confirm_ownership().await;
        if let Some(taken_over) = confirmed.err().filter(|e| e.kind() == ErrorKind::Setup) {
            return taken_over;
        }
        let message = format!(
            "{}/{key} tells of other records than this buffer's, and is left as it is; if this directory or \
             database is an old copy, read out its buffer and run `bucketlog recover` with a new one",
            self.bucket().address()
        );
        Error::new(ErrorKind::Setup, message)
    }
}

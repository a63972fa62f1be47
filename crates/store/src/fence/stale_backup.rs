//! A restored backup of the buffer has the writer's id too, so the claim cannot tell it from the real
//! one. It shows by knowing less of a store than the bucket does.

use bucketlog_types::{Error, ErrorKind, ObjectKey, Offset, OffsetRange, Result, StoreName};

use super::Fence;
use crate::meta::StoreMeta;

impl Fence {
    /// Fails if the bucket is another's, or holds anything of `store` that this buffer has not made.
    pub(super) async fn refuse_stale_backup(&self, store: &StoreName) -> Result<()> {
        self.confirm().await?;
        self.refuse_unknown_records(store).await
    }

    /// Other workers may be persisting, so the buffer is asked after each listing.
    pub(super) async fn refuse_unknown_records(&self, store: &StoreName) -> Result<()> {
        let epoch = self.held_claim().await?.epoch;
        let published = StoreMeta::keys_of_epoch(&self.bucket, store, epoch).await?;
        let Some(state) = self.buffer.get_state(store).await? else {
            return Ok(());
        };
        let meta = StoreMeta::without_fields(&state);
        let (own, own_close) = (
            meta.key(epoch),
            meta.closed_at.map(|_| meta.closed_key(epoch)),
        );
        let is_later = |key: &&String| **key > own && Some(*key) != own_close.as_ref();
        if let Some(later) = published.iter().rfind(is_later) {
            return Err(self.holds_other_records(later).await);
        }
        // A generation is published before its first object is put.
        let of_generation = meta.generation_prefix(epoch);
        if state.emptied == Offset::ZERO
            && !published.iter().any(|key| key.starts_with(&of_generation))
        {
            return Ok(());
        }

        let mut next = ObjectKey::new(
            store.clone(),
            state.generation,
            OffsetRange::starting_at(state.emptied, 1),
        );
        loop {
            let listed = self.bucket.list_all(&next.start_prefix()).await?;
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
                return Err(self.holds_other_records(&other.to_string()).await);
            }
            next.range = OffsetRange::starting_at(first.range.end, 1);
        }
    }

    pub(super) async fn holds_other_records(&self, key: &str) -> Error {
        // They may be a successor's that has come since the last look, whom `recover` would oust.
        let advice = match self.confirm().await {
            // A buffer in the bucket has no old copies, so there even a look that fails is the better answer.
            Err(cause) if cause.kind() == ErrorKind::Setup || self.log.is_some() => return cause,
            // It stays a refusal, or a delete would take it for an outage and go on.
            Err(cause) => format!(
                "another writer may have taken the bucket over, or this buffer may be an old copy; \
                 try again to learn which, as asking the bucket failed: {cause}"
            ),
            Ok(_) => "if this directory or database is an old copy, read out its buffer and run \
                      `bucketlog recover` with a new one"
                .to_owned(),
        };
        let message = format!(
            "{}/{key} tells of other records than this buffer's, and is left as it is; {advice}",
            self.bucket.address()
        );
        Error::new(ErrorKind::Setup, message)
    }
}

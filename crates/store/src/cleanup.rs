//! Bringing the bucket up to a delete or a trim.
//!
//! The buffer changes first, and notes that the bucket is behind. The cleanup can then be repeated by
//! anyone until it is done. No object is removed before `_meta/` says why.

use bucketlog_buffer::StoreState;
use bucketlog_s3::MAX_DELETE_KEYS;
use bucketlog_types::{Error, FieldSet, ObjectKey, Offset, OffsetRange, Result, StoreName};

use crate::{
    bucket_side::StoreMeta,
    engine::{Engine, PAGE},
};

impl Engine {
    /// Does the store's pending cleanup, if it has one.
    pub async fn clean(&self, store: &StoreName) -> Result<()> {
        let began = self.buffer.now().await?;
        let Some(state) = self.buffer.get_state(store).await? else {
            return Ok(());
        };
        let Some(cleanup) = state.cleanup else {
            return Ok(());
        };

        let meta = self.publish(&state).await?;
        if cleanup.sweep_after.is_some() {
            // The listing also finds uploads that never reached the catalog.
            let listed = self
                .bucket()
                .list_all(&ObjectKey::store_prefix(store))
                .await?;
            let keys = listed.iter().filter_map(|object| object.key.parse().ok());
            self.delete_keys(&keys.filter(|key| meta.is_garbage(key)).collect::<Vec<_>>())
                .await?;
            if let Some(ended) = meta.last_deleted_generation() {
                self.reporting.after_delete(store, ended).await?;
            }
        }
        if state.first_offset > Offset::ZERO {
            self.remove_trimmed(&meta).await?;
        }
        self.buffer.note_cleaned(&state, began).await
    }

    /// Removes the objects wholly below the first offset of a published state.
    async fn remove_trimmed(&self, meta: &StoreMeta) -> Result<()> {
        let trimmed = OffsetRange::new(Offset::ZERO, meta.first_offset);
        loop {
            let page = self
                .reporting
                .get_objects(&meta.store, meta.generation, trimmed, PAGE)
                .await?;
            let keys: Vec<_> = page
                .into_iter()
                .map(|object| object.key)
                .filter(|key| meta.is_garbage(key))
                .collect();
            let Some(last) = keys.last() else { break };
            self.delete_keys(&keys).await?;
            self.reporting
                .after_trim(&meta.store, meta.generation, last.range.end)
                .await?;
        }
        meta.remove_earlier_points(self.bucket(), self.held_claim().await?.epoch)
            .await
    }

    /// Writes `state` to `_meta/`, and then makes sure that any later writer will see it.
    pub async fn publish(&self, state: &StoreState) -> Result<StoreMeta> {
        let mut fields = FieldSet::new();
        if state.first_offset > Offset::ZERO {
            let summary = self.reporting.get_store(&state.name).await?;
            fields = summary
                .filter(|summary| summary.generation == state.generation)
                .map_or(fields, |summary| summary.fields);
        }
        self.publish_with(state, fields).await
    }

    /// Like [`publish`](Self::publish), for fields that reporting does not have yet.
    pub async fn publish_with(&self, state: &StoreState, fields: FieldSet) -> Result<StoreMeta> {
        let meta = StoreMeta::of(state, fields);
        meta.put(self.bucket(), self.held_claim().await?.epoch)
            .await?;
        self.confirm_ownership().await?;
        Ok(meta)
    }

    /// Only for keys that a [published](Self::publish) state makes garbage.
    pub async fn delete_keys(&self, keys: &[ObjectKey]) -> Result<()> {
        for batch in keys.chunks(MAX_DELETE_KEYS) {
            self.bucket()
                .delete(&batch.iter().map(ToString::to_string).collect::<Vec<_>>())
                .await?;
        }
        Ok(())
    }
}

/// The error for a delete or trim that is in force, while its cleanup has failed.
pub(crate) fn bucket_is_behind(cause: Error, store: &StoreName, done: &str) -> Error {
    cause.context(format_args!(
        "store {store} is {done}, but not yet in the bucket (a later flush finishes that)"
    ))
}

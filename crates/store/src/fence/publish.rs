//! Writing a store's state to `_meta/`, which alone allows removing its objects.

use bucketlog_buffer::StoreState;
use bucketlog_types::{FieldSet, ObjectKey, Result};
use tokio::sync::OnceCell;

use super::Fence;
use crate::{
    catalog::Catalog,
    meta::{CursorsMeta, StoreMeta, format},
};

/// A state that is in `_meta/`, and that any later writer will see, because the claim was confirmed
/// after its put. So nobody will miss the objects that it makes garbage.
pub(crate) struct Published<'a> {
    pub(super) fence: &'a Fence,
    meta: StoreMeta,
    epoch: u64,
    meta_keys: OnceCell<Vec<String>>,
}

impl Fence {
    pub async fn publish(&self, state: &StoreState) -> Result<Published<'_>> {
        let fields = self.reporting.committed_fields(state).await?;
        self.publish_with(state, fields).await
    }

    /// Like [`publish`](Self::publish), for fields that reporting does not have yet.
    pub async fn publish_with(
        &self,
        state: &StoreState,
        fields: FieldSet,
    ) -> Result<Published<'_>> {
        let (meta, epoch) = (StoreMeta::of(state, fields), self.held_claim().await?.epoch);
        if meta.closed_at.is_some() {
            // A stale backup would close the store short of the records that the bucket has.
            self.refuse_stale_backup(&state.name).await?;
        }
        self.put_meta(&meta, epoch).await?;
        self.confirm().await?;
        Ok(Published {
            fence: self,
            meta,
            epoch,
            meta_keys: OnceCell::new(),
        })
    }

    /// Publishes a close with one put, if this process has just uploaded the store's last records, and tells
    /// whether it did. That upload has published the generation, and ruled out a stale backup.
    pub async fn publish_close_alone(&self, state: &StoreState) -> Result<bool> {
        let uploaded_to = self.uploaded_to.lock().get(&state.name).copied();
        if !state.is_complete() || uploaded_to != Some((state.generation, state.count)) {
            return Ok(false);
        }
        let meta = StoreMeta::without_fields(state);
        self.put_close(&meta, self.held_claim().await?.epoch)
            .await?;
        self.confirm().await?;
        // A closed store has no further upload.
        self.uploaded_to.lock().remove(&state.name);
        Ok(true)
    }

    async fn put_close(&self, meta: &StoreMeta, epoch: u64) -> Result<()> {
        self.mark_format().await?;
        let (key, bytes) = (meta.closed_key(epoch), meta.encode_closed(epoch)?);
        self.writable.put_new(&key, bytes).await.map(drop)
    }

    /// Comes before anything of version 2, so that no release that would drop it can recover.
    pub(super) async fn mark_format(&self) -> Result<()> {
        let put_mark = async || {
            let (key, bytes) = format::mark()?;
            self.writable.put_new(&key, bytes).await.map(drop)
        };
        self.format_marked.get_or_try_init(put_mark).await.map(drop)
    }

    pub(super) async fn put_meta(&self, meta: &StoreMeta, epoch: u64) -> Result<()> {
        // The close comes first, or a recovery that stopped between the two would reopen the store.
        if meta.closed_at.is_some() {
            self.put_close(meta, epoch).await?;
        }
        let (key, bytes) = (meta.key(epoch), meta.encode(epoch)?);
        self.writable.put_new(&key, bytes).await.map(drop)
    }
}

impl Published<'_> {
    pub fn meta(&self) -> &StoreMeta {
        &self.meta
    }

    /// Removes those of the store's `objects` that are deleted or wholly trimmed, and no others.
    pub async fn remove_garbage(&self, objects: &[ObjectKey]) -> Result<()> {
        self.remove(self.garbage(objects.iter().cloned()).collect())
            .await
    }

    /// Removes all that is left of the deleted generations but their tombstones, and of trimmed records.
    /// It goes by listings, which also find uploads that never reached the catalog.
    pub async fn remove_deleted(&self) -> Result<()> {
        let (bucket, store) = (&self.fence.bucket, &self.meta.store);
        if self.meta.deleted {
            // Without them, a later store of this name only repeats a check.
            self.fence.uploaded_to.lock().remove(store);
            self.fence.cursors_put.lock().remove(store);
        }
        let objects = bucket.list_all(&ObjectKey::store_prefix(store)).await?;
        let objects = objects.iter().filter_map(|object| object.key.parse().ok());
        // These hold the names of fields and cursors, which are the user's data too.
        let points = self.meta_keys().await?.iter().cloned();
        let points = points.filter(|key| {
            self.meta.has_deleted_point(key, self.epoch)
                || self.has_deleted_cursors(key)
                || self.has_deleted_times(key)
        });
        self.remove(self.garbage(objects).chain(points).collect())
            .await
    }

    /// Keeps the generation's `_meta/` objects from piling up. Tombstones stay.
    pub async fn remove_earlier_points(&self) -> Result<()> {
        let (own, prefix) = (
            self.meta.key(self.epoch),
            self.meta.generation_prefix(self.epoch),
        );
        let keys = self.meta_keys().await?.iter();
        let earlier = keys.filter(|key| key.starts_with(&prefix) && **key < own);
        self.remove(earlier.cloned().collect()).await
    }

    /// All that the store has under `_meta/`, from one listing that all removals share.
    pub(super) async fn meta_keys(&self) -> Result<&[String]> {
        let list = async || {
            let listed = self
                .fence
                .bucket
                .list_all(&StoreMeta::prefix(&self.meta.store))
                .await?;
            Ok(listed.into_iter().map(|object| object.key).collect())
        };
        self.meta_keys
            .get_or_try_init(list)
            .await
            .map(Vec::as_slice)
    }

    /// A later writer's are left alone: its generations may have the same numbers.
    fn has_deleted_cursors(&self, key: &str) -> bool {
        CursorsMeta::parse_key(&self.meta.store, key).is_some_and(|(epoch, generation)| {
            epoch <= self.epoch && Some(generation) <= self.meta.last_deleted_generation()
        })
    }

    fn garbage(&self, objects: impl Iterator<Item = ObjectKey>) -> impl Iterator<Item = String> {
        let is_garbage =
            |key: &ObjectKey| key.store == self.meta.store && self.meta.is_garbage(key);
        objects.filter(is_garbage).map(|key| key.to_string())
    }

    pub(super) async fn remove(&self, keys: Vec<String>) -> Result<()> {
        self.fence.remove_keys(&keys).await
    }
}

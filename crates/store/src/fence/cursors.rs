//! Putting a store's cursors in `_meta/`, in place of those before.

use bucketlog_buffer::{CursorSet, StoreState};
use bucketlog_s3::MAX_DELETE_KEYS;
use bucketlog_types::{Generation, Offset, Result, StoreName};

use super::Fence;
use crate::meta::CursorsMeta;

/// The last cursors that this process has put for a store, and where the store then stood.
pub(super) struct LastPut {
    key: String,
    generation: Generation,
    emptied: Offset,
}

impl Fence {
    /// Returns once any later writer will find `set`, or a later one.
    pub async fn publish_cursors(&self, state: &StoreState, set: &CursorSet) -> Result<()> {
        let (store, epoch) = (&state.name, self.held_claim().await?.epoch);
        let key = CursorsMeta::of(store, set).key(epoch);
        // It is taken out, so that after a failure the next call lists what that has left.
        let last = self.cursors_put.lock().remove(store).filter(|last| {
            last.generation == state.generation && last.emptied <= state.emptied && last.key < key
        });
        if last.is_none() {
            // A stale backup's offsets may mean other records than the bucket's.
            self.refuse_stale_backup(store).await?;
            if state.emptied == Offset::ZERO {
                // No upload has told the bucket of this generation yet.
                self.publish(state).await?;
            }
        }
        self.put_cursors(store, set, epoch).await?;
        self.confirm().await?;

        let earlier = match last {
            Some(last) => vec![last.key],
            None => self.cursors_before(store, &key).await?,
        };
        for keys in earlier.chunks(MAX_DELETE_KEYS) {
            self.writable.delete(keys).await?;
        }
        let put = LastPut {
            key,
            generation: state.generation,
            emptied: state.emptied,
        };
        self.cursors_put.lock().insert(store.clone(), put);
        Ok(())
    }

    pub(super) async fn put_cursors(
        &self,
        store: &StoreName,
        set: &CursorSet,
        epoch: u64,
    ) -> Result<()> {
        self.mark_format().await?;
        let meta = CursorsMeta::of(store, set);
        let (key, bytes) = (meta.key(epoch), meta.encode(epoch)?);
        self.writable.put_new(&key, bytes).await.map(drop)
    }

    async fn cursors_before(&self, store: &StoreName, own: &str) -> Result<Vec<String>> {
        let listed = self.bucket.list_all(&CursorsMeta::prefix(store)).await?;
        let keys = listed.into_iter().map(|object| object.key);
        let is_earlier =
            |key: &String| CursorsMeta::parse_key(store, key).is_some() && **key < *own;
        Ok(keys.filter(is_earlier).collect())
    }
}

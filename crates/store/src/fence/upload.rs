//! What must hold before an object is put, and before its batch may leave the buffer.

use std::sync::Arc;

use bucketlog_s3::Put;
use bucketlog_types::{Error, ObjectKey, Offset, Result};
use bytes::Bytes;

use super::Fence;
use crate::states::States;

/// Allows putting the objects of a store's sealed batches.
#[derive(Clone)]
pub(crate) struct UploadPermit(Arc<Fence>);

/// The bucket was still this writer's after the object was in it, so any later writer will find it.
pub(crate) struct Confirmed(ObjectKey);

impl Fence {
    /// `first` is the store's oldest sealed batch. Unless it follows on from this process's last
    /// upload, another node has put those between, or the buffer has gone back in time.
    pub async fn allow_upload(self: &Arc<Self>, first: &ObjectKey) -> Result<UploadPermit> {
        let (store, place) = (&first.store, (first.generation, first.range.start));
        if self.uploaded_to.lock().get(store) != Some(&place) {
            let is_first = first.range.start == Offset::ZERO;
            // `publish` confirms the claim too. Only a bucket that was never seen needs that before a put.
            if !(is_first && self.server_tested.initialized()) {
                self.confirm().await?;
            }
            self.refuse_unknown_records(store).await?;
            if is_first {
                // A takeover either lists this generation and goes past it, or `publish` sees that
                // takeover. Otherwise two writers could use one generation's keys.
                self.publish(&self.buffer.known_state(store).await?).await?;
            }
            self.uploaded_to.lock().insert(store.clone(), place);
        }
        (self.loss()).map_or_else(|| Ok(UploadPermit(Arc::clone(self))), Err)
    }
}

impl UploadPermit {
    pub async fn put(&self, key: &ObjectKey, object: Bytes) -> Result<Put> {
        self.0.writable.put_new(&key.to_string(), object).await
    }

    /// Comes once the object is known to be in the bucket.
    pub async fn confirm(&self, key: &ObjectKey) -> Result<Confirmed> {
        self.0.confirm().await.map(|_| Confirmed(key.clone()))
    }

    /// Spares the batch after this one the checks of [`Fence::allow_upload`].
    pub fn note_emptied(&self, Confirmed(key): Confirmed) {
        (self.0.uploaded_to.lock()).insert(key.store, (key.generation, key.range.end));
    }

    /// The error for a key that is taken by other records.
    pub async fn conflict(&self, key: &ObjectKey) -> Error {
        self.0.holds_other_records(&key.to_string()).await
    }
}

impl Confirmed {
    pub fn key(&self) -> &ObjectKey {
        &self.0
    }
}

//! That a store is closed, and all its records are in the bucket.
//!
//! A close may move no offset, and so give the store's point no new key. It is an object of its own,
//! `_meta/stores/NAME/EPOCH-GENERATION-closed`, which counts while a point of that epoch and generation
//! holds. It sorts after those points, so that none of them replaces it, and before their tombstone.

use bucketlog_types::{Generation, Offset, Result, StoreName};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{StoreMeta, envelope};
use crate::read_only::ReadOnlyBucket;

const CLOSED: &str = "closed";

#[derive(Serialize, Deserialize)]
struct Closed {
    store: StoreName,
    generation: Generation,
    count: Offset,
}

impl envelope::Content for Closed {
    const FORMAT: u64 = 2;
}

impl StoreMeta {
    pub fn closed_key(&self, epoch: u64) -> String {
        self.generation_prefix(epoch) + CLOSED
    }

    /// The generation that `key` closes, if it is of this kind.
    pub fn closed_by(key: &str) -> Option<Generation> {
        let (_, name) = key.strip_prefix(Self::PREFIX)?.split_once('/')?;
        let [_epoch, generation, CLOSED] = Vec::from_iter(name.split('-'))[..] else {
            return None;
        };
        generation.parse().ok().map(Generation::new)
    }

    pub fn encode_closed(&self, epoch: u64) -> Result<Bytes> {
        let closed = Closed {
            store: self.store.clone(),
            generation: self.generation,
            count: self.committed,
        };
        envelope::encode(&self.closed_key(epoch), &closed)
    }

    /// Like [`get`](Self::get), with the store's close if that is among the `listed` keys, which are
    /// in order. Gives `None` if either has gone since.
    pub async fn get_listed(
        bucket: &ReadOnlyBucket,
        key: &str,
        listed: &[String],
    ) -> Result<Option<Self>> {
        let Some(mut meta) = Self::get(bucket, key).await? else {
            return Ok(None);
        };
        let key = meta.closed_key(meta.epoch.unwrap_or_default());
        if meta.deleted || listed.binary_search(&key).is_err() {
            return Ok(Some(meta));
        }
        let Some(closed) = envelope::get::<Closed>(bucket, &key).await? else {
            return Ok(None);
        };
        if (&closed.store, closed.generation) != (&meta.store, meta.generation) {
            return Err(envelope::damaged(&key, "it was written under another key"));
        }
        meta.closed_at = Some(closed.count);
        Ok(Some(meta))
    }

    /// At least the records below this were committed. The point may be from before the close.
    pub fn known_committed(&self) -> Offset {
        self.committed.max(self.closed_at.unwrap_or_default())
    }
}

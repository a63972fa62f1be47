//! `_meta/stores/NAME/cursors/EPOCH-GENERATION-REVISION`: all of a store's cursors at one moment.
//!
//! The last one holds that has the epoch and the generation of the store's own `_meta/` object. So a
//! delete or a takeover makes all earlier ones void, also those that land after it.

use std::collections::BTreeMap;

use bucketlog_buffer::CursorSet;
use bucketlog_types::{CursorName, Generation, Offset, Result, StoreName};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    StoreMeta, envelope,
    store::{ATTEMPTS, changing_too_fast},
};
use crate::read_only::ReadOnlyBucket;

#[derive(Serialize, Deserialize)]
pub(crate) struct CursorsMeta {
    store: StoreName,
    generation: Generation,
    revision: u64,
    /// They may be past the records that the bucket has so far.
    offsets: BTreeMap<CursorName, Offset>,
}

impl envelope::Content for CursorsMeta {
    const FORMAT: u64 = Self::SINCE_FORMAT;
}

impl CursorsMeta {
    pub const SINCE_FORMAT: u64 = 2;

    pub fn of(store: &StoreName, set: &CursorSet) -> Self {
        Self {
            store: store.clone(),
            generation: set.generation,
            revision: set.revision,
            offsets: set.offsets.clone(),
        }
    }

    pub fn prefix(store: &StoreName) -> String {
        StoreMeta::prefix(store) + "cursors/"
    }

    pub fn key(&self, epoch: u64) -> String {
        let (prefix, generation, revision) =
            (Self::prefix(&self.store), self.generation, self.revision);
        format!("{prefix}{epoch:020}-{generation:020}-{revision:020}")
    }

    pub fn encode(&self, epoch: u64) -> Result<Bytes> {
        envelope::encode(&self.key(epoch), self)
    }

    /// The epoch and the generation in `key`, if it is one of this kind for `store`.
    pub fn parse_key(store: &StoreName, key: &str) -> Option<(u64, Generation)> {
        let parts = key.strip_prefix(&Self::prefix(store))?.split('-');
        let number = |part: &str| part.parse().ok().filter(|_| part.len() == 20);
        match parts.map(number).collect::<Option<Vec<u64>>>()?[..] {
            [epoch, generation, _] => Some((epoch, Generation::new(generation))),
            _ => None,
        }
    }

    /// The one that holds for the store that `meta` was read of, if there is one.
    pub async fn latest(bucket: &ReadOnlyBucket, meta: &StoreMeta) -> Result<Option<Self>> {
        let (store, Some(epoch)) = (&meta.store, meta.epoch) else {
            return Ok(None);
        };
        let holds = |key: &String| Self::parse_key(store, key) == Some((epoch, meta.generation));
        for _ in 0..ATTEMPTS {
            let listed = bucket.list_all(&Self::prefix(store)).await?;
            let Some(key) = listed.into_iter().map(|object| object.key).rfind(holds) else {
                return Ok(None);
            };
            match envelope::get::<Self>(bucket, &key).await? {
                Some(found) if found.key(epoch) == key => return Ok(Some(found)),
                Some(_) => return Err(envelope::damaged(&key, "it was written under another key")),
                None => {}
            }
        }
        Err(changing_too_fast(store))
    }

    /// The cursors, for a store of `count` records that is now in `generation`.
    ///
    /// One that was past `count` would skip the records that get those offsets next.
    pub fn within(mut self, generation: Generation, count: Offset) -> CursorSet {
        (self.offsets.values_mut()).for_each(|offset| *offset = count.min(*offset));
        let mut set = CursorSet::new(generation);
        (set.offsets, set.revision) = (self.offsets, self.revision);
        set
    }
}

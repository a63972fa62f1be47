//! The keys in the buffer's log. `docs/internals/storage-format.md` describes the same.
//!
//! | Key | Entries |
//! |---|---|
//! | `writer` | A put of the `Writer` |
//! | `store/NAME` | A put of the store's `Header`, in version 2 while it is closed |
//! | `batch/NAME/GENERATION/OFFSET` | An append for each push, one for the seal, and a delete that empties it |
//! | `producer/NAME/ID` | A put of its latest `ProducerMark`, in the same atomic write as the push |
//! | `cursors/NAME` | A put of the store's `Cursors`, and a put of none when the store is deleted |
//!
//! A key that is later than version 1 is never deleted. A delete has no value, and so no version: an
//! earlier release would call one that compaction has left alone damage, and not refuse it by name.

use bucketlog_seglog::Entry;
use bucketlog_types::{Generation, Offset, Result, StoreName, logged};

use super::value::LOG_NAME;
use crate::StoreState;

pub(super) const WRITER_KEY: &str = "writer";

pub(super) fn store_key(store: &StoreName) -> String {
    format!("store/{store}")
}

pub(super) fn batch_key(state: &StoreState, start: Offset) -> String {
    format!("batch/{}/{}/{start}", state.name, state.generation)
}

pub(super) fn producer_key(store: &StoreName, id: &str) -> String {
    format!("producer/{store}/{id}")
}

pub(super) fn cursors_key(store: &StoreName) -> String {
    format!("cursors/{store}")
}

/// An entry's key, taken apart.
pub(super) enum Key {
    Writer,
    Store(StoreName),
    Batch(StoreName, Generation, Offset),
    Producer(StoreName, String),
    Cursors(StoreName),
}

impl Key {
    pub fn of(entry: &Entry<'_>) -> Result<Self> {
        Self::parse(entry.key)
            .ok_or_else(|| logged::damaged(LOG_NAME, entry, "its key is not one of a buffer's"))
    }

    fn parse(key: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(key).ok()?.splitn(3, '/');
        Some(match (parts.next()?, parts.next(), parts.next()) {
            (WRITER_KEY, None, _) => Self::Writer,
            ("store", Some(name), None) => Self::Store(name.parse().ok()?),
            ("cursors", Some(name), None) => Self::Cursors(name.parse().ok()?),
            ("producer", Some(name), Some(id)) => Self::Producer(name.parse().ok()?, id.to_owned()),
            ("batch", Some(name), Some(place)) => {
                let (generation, start) = place.split_once('/')?;
                Self::Batch(
                    name.parse().ok()?,
                    Generation::new(generation.parse().ok()?),
                    Offset::new(start.parse().ok()?),
                )
            }
            _ => return None,
        })
    }
}

//! A bucket in memory.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fmt;
use std::ops::{Bound, Range};
use std::sync::Arc;

use async_trait::async_trait;
use bucketlog_types::Result;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::bucket::clamp;
use crate::{Bucket, Listed, Page, Put, key};

/// As many as S3 gives, so that tests meet pages where production does.
const PAGE_KEYS: usize = 1000;

/// A bucket for tests: deterministic, with no threads and no I/O. Clones share their contents.
///
/// Every one has the address `memory://bucket`.
#[derive(Clone, Default)]
pub struct MemoryBucket {
    objects: Arc<Mutex<BTreeMap<String, Bytes>>>,
}

impl MemoryBucket {
    /// Makes an empty bucket.
    pub fn new() -> Self {
        Self::default()
    }
}

impl fmt::Debug for MemoryBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.objects.lock().keys()).finish()
    }
}

#[async_trait]
impl Bucket for MemoryBucket {
    fn address(&self) -> String {
        "memory://bucket".to_owned()
    }

    async fn put_new(&self, key: &str, body: Bytes) -> Result<Put> {
        key::check(key)?;
        match self.objects.lock().entry(key.to_owned()) {
            Entry::Occupied(_) => Ok(Put::AlreadyExists),
            Entry::Vacant(entry) => {
                entry.insert(body);
                Ok(Put::Created)
            }
        }
    }

    async fn get(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        key::check(key)?;
        Ok(self.objects.lock().get(key).map(|body| {
            let range = clamp(range, body.len() as u64);
            body.slice(range.start as usize..range.end as usize)
        }))
    }

    async fn list(&self, prefix: &str, page: Option<String>) -> Result<Page> {
        // A page is named by its first key.
        let first = page.as_deref().unwrap_or(prefix);
        let objects = self.objects.lock();
        let mut matching = objects
            .range::<str, _>((Bound::Included(first), Bound::Unbounded))
            .take_while(|(key, _)| key.starts_with(prefix))
            .map(|(key, body)| Listed {
                key: key.clone(),
                size: body.len() as u64,
            });
        Ok(Page {
            objects: matching.by_ref().take(PAGE_KEYS).collect(),
            next: matching.next().map(|object| object.key),
        })
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        key::check_delete(keys)?;
        let mut objects = self.objects.lock();
        for key in keys {
            objects.remove(key);
        }
        Ok(())
    }
}

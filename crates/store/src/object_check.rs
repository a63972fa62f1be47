//! Downloading objects, and checking every byte of them.

use std::{sync::Arc, time::Duration};

use bucketlog_reporting::PersistedObject;
use bucketlog_types::{ErrorKind, ObjectKey, Result, blocking::compute, limits::MAX_RECORD_BYTES};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use crate::{Finding, ReadMemory, finding, object, read_only::ReadOnlyBucket};

const OBJECTS_AT_ONCE: usize = 8;

/// A verification waits mostly for the bucket, which it asks about six times in a row for each store.
pub(crate) const STORES_AT_ONCE: usize = 16;

/// One verification's share of the memory for reads, over all the stores that it checks at a time.
pub(crate) struct Allowance {
    memory: ReadMemory,
    mebibytes: Arc<Semaphore>,
}

impl Allowance {
    const MEBIBYTES: u32 = 128;

    pub fn of(memory: &ReadMemory) -> Self {
        Self {
            memory: memory.clone(),
            mebibytes: Arc::new(Semaphore::new(Self::MEBIBYTES as usize)),
        }
    }

    /// Reserves room for a shard of an index, which is about as large as the largest block.
    pub async fn reserve_for_index(&self) -> Result<impl Send + use<>> {
        self.reserve(0).await
    }

    /// Reserves `bytes`, and room for one more block. Nobody is waiting for a first record, so a
    /// verification waits for as long as it takes.
    pub async fn reserve(&self, bytes: u64) -> Result<impl Send + use<>> {
        let bytes = bytes + MAX_RECORD_BYTES as u64;
        let mebibytes = (bytes >> 20).min(Self::MEBIBYTES.into()) as u32;
        let share = (Arc::clone(&self.mebibytes).acquire_many_owned(mebibytes)).await;
        Ok((
            share,
            self.memory.account(Duration::MAX).reserve(bytes).await?,
        ))
    }
}

/// Downloads each object and checks every byte of it.
pub(crate) async fn check_objects(
    bucket: &ReadOnlyBucket,
    memory: &Allowance,
    objects: Vec<PersistedObject>,
) -> Result<Vec<(ObjectKey, Finding)>> {
    let check = |object: PersistedObject| async move {
        let key = object.key;
        let reservation = memory.reserve(object.stored_bytes).await?;
        let Some(bytes) = bucket.get(&key.to_string(), None).await? else {
            return Ok(vec![(key.clone(), finding::missing(&key))]);
        };
        let (size, owned_key) = (bytes.len() as u64, key.clone());
        let checked = compute(size, move || {
            let _reservation = reservation;
            object::check_whole(&owned_key, bytes).map(drop)
        });
        let cause = match checked.await {
            Ok(()) if size == object.stored_bytes => return Ok(Vec::new()),
            Ok(()) => object::damaged(
                &key,
                "it is whole, but not the one in the writer's list of objects; stop the writer and remove DIR/reporting to have that list rebuilt",
            ),
            Err(cause) if cause.kind() == ErrorKind::Unavailable => return Err(cause),
            Err(cause) => cause,
        };
        Ok(vec![(key.clone(), finding::damaged(&key, &cause))])
    };
    stream::iter(objects)
        .map(check)
        .buffered(OBJECTS_AT_ONCE)
        .try_concat()
        .await
}

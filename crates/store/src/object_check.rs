//! Downloading objects, and checking every byte of them.

use std::time::Duration;

use bucketlog_reporting::PersistedObject;
use bucketlog_types::{ErrorKind, ObjectKey, Result, blocking::compute, limits::MAX_RECORD_BYTES};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    Finding, ReadMemory, Verification, finding, memory_bound::MemoryBound, object,
    read_only::ReadOnlyBucket,
};

const OBJECTS_AT_ONCE: usize = 8;

/// A verification waits mostly for the bucket, which it asks about six times in a row for each store.
const STORES_AT_ONCE: usize = 16;

/// One verification's share of the memory for reads, over all the stores that it checks at a time.
pub(crate) struct CheckMemory {
    memory: ReadMemory,
    share: MemoryBound,
}

impl CheckMemory {
    const MEBIBYTES: u32 = 128;

    pub fn of(memory: &ReadMemory) -> Self {
        Self {
            memory: memory.clone(),
            share: MemoryBound::new(Self::MEBIBYTES),
        }
    }

    /// Reserves `bytes`, and room for one more block. Nobody is waiting for a first record, so a
    /// verification waits for as long as it takes.
    pub async fn reserve(&self, bytes: u64) -> Result<impl Send + use<>> {
        let bytes = bytes + MAX_RECORD_BYTES as u64;
        let share = self.share.reserve(bytes).await;
        Ok((
            share,
            self.memory.account(Duration::MAX).reserve(bytes).await?,
        ))
    }
}

/// Runs the verifications of single stores, several at a time, and adds them up in their order.
pub(crate) async fn verify_each(
    stores: impl Iterator<Item: Future<Output = Result<Verification>>>,
) -> Result<Verification> {
    let mut each = stream::iter(stores).buffered(STORES_AT_ONCE);
    let mut all = Verification::default();
    while let Some(of_store) = each.try_next().await? {
        all.add(of_store);
    }
    Ok(all)
}

/// Downloads each object and checks every byte of it.
pub(crate) async fn check_objects(
    bucket: &ReadOnlyBucket,
    memory: &CheckMemory,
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

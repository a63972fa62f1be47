//! One batch's way into the bucket, up to its commit.

use std::sync::Arc;

use bucketlog_buffer::{Contents, Prepared};
use bucketlog_reporting::{PersistedObject, Progress};
use bucketlog_s3::Put;
use bucketlog_types::{Error, ErrorKind, FieldSet, ObjectKey, Offset, Result, blocking::compute};

use super::Persister;
use crate::{
    fence::{Confirmed, UploadPermit},
    meta::StoreMeta,
    object::{self, Object},
    states::States,
};

/// What became of a batch's upload.
pub(super) enum Upload {
    /// Its object is in the bucket, and is to be committed with these fields.
    Stored(Confirmed, PersistedObject, FieldSet),
    /// An earlier attempt committed it, and did not get to empty it.
    CommittedBefore(Confirmed),
    /// Another worker has emptied it, or its store was deleted, before anything was put.
    BatchGone,
    /// A delete or a trim came during the put, and the object has been removed again.
    Overtaken,
}

impl Persister {
    pub(super) async fn upload(
        self: Arc<Self>,
        batch: Prepared,
        permit: UploadPermit,
    ) -> Result<Upload> {
        let key = &batch.key;
        let memory = self.memory.reserve(batch.plain_bytes).await;
        let Some(contents) = self.buffer.get_contents(key).await? else {
            return Ok(Upload::BatchGone);
        };
        let stored = match self.reporting.before_persist(key).await? {
            Progress::Pending { committed } => {
                let (object, fields) = self.build(&batch, contents, committed).await?;
                Some((self.put_if_free(key, object, &permit).await?, fields))
            }
            Progress::Committed => None,
            Progress::Ended => return self.check_has_ended(key).await.map(|()| Upload::BatchGone),
        };
        drop(memory);

        let confirmed = permit.confirm(key).await?;
        if self.remove_if_overtaken(key).await? {
            return Ok(Upload::Overtaken);
        }
        Ok(match stored {
            Some((object, fields)) => Upload::Stored(confirmed, object, fields),
            None => Upload::CommittedBefore(confirmed),
        })
    }

    async fn build(
        &self,
        batch: &Prepared,
        contents: Contents,
        committed: Offset,
    ) -> Result<(Object, FieldSet)> {
        let (key, codec) = (batch.key.clone(), self.rules.codec(&batch.key.store));
        let witnessed_at = self.steady.witness(&key).await?;
        let build = move || {
            Ok((
                object::build(&key, &contents, codec, committed, witnessed_at)?,
                contents.fields,
            ))
        };
        compute(batch.plain_bytes, build).await
    }

    /// If the key is taken, an earlier attempt got through, perhaps with another codec.
    async fn put_if_free(
        &self,
        key: &ObjectKey,
        object: Object,
        permit: &UploadPermit,
    ) -> Result<PersistedObject> {
        let size = object.bytes.len() as u64;
        if permit.put(key, object.bytes).await? == Put::Created {
            return Ok(object.times.for_object(key.clone(), size));
        }
        let Some(there) = self.bucket.get(&key.to_string(), None).await? else {
            let message = format!("{key} was removed during its upload");
            return Err(Error::new(ErrorKind::Unavailable, message));
        };
        let (size, owned_key) = (there.len() as u64, key.clone());
        match compute(size, move || object::check_whole(&owned_key, there)).await {
            Ok((index, times)) if index.trailer.digest == object.trailer.digest => {
                Ok(times.for_object(key.clone(), size))
            }
            Ok(_) => Err(permit.conflict(key).await),
            Err(cause) => {
                Err(cause
                    .context("the batch stays in the buffer until what has its key is moved away"))
            }
        }
    }

    /// Reporting's word alone never lets a batch go: the buffer is the authority on generations.
    async fn check_has_ended(&self, key: &ObjectKey) -> Result<()> {
        let state = self.buffer.get_state(&key.store).await?;
        if state.is_some_and(|state| state.is_live(key.generation)) {
            let message = format!(
                "the writer's list of objects has the store of {key} as deleted, but it exists; stop the writer and remove DIR/reporting to have that list rebuilt"
            );
            return Err(Error::new(ErrorKind::Setup, message));
        }
        Ok(())
    }

    /// The cleaner or a merge may have listed the store before this put landed, and would then never see it.
    async fn remove_if_overtaken(&self, key: &ObjectKey) -> Result<bool> {
        let state = self.buffer.known_state(&key.store).await?;
        let is_overtaken = StoreMeta::is_garbage_in(&state, key);
        if is_overtaken {
            let published = self.fence.publish(&state).await?;
            published.remove_garbage(std::slice::from_ref(key)).await?;
        } else if key.range.end <= state.emptied {
            // Another worker has persisted the batch, so this can fail no flush.
            self.fence.remove_if_covered(&state, key).await.ok();
        }
        Ok(is_overtaken)
    }
}

//! What a survey learns from inside the objects.

use bucketlog_reporting::{PersistedObject, StoreSummary};
use bucketlog_types::{Error, ErrorKind, Offset, Result, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{REQUESTS_AT_ONCE, Survey};
use crate::{Finding, finding, object::Index, read_only::ReadOnlyBucket};

impl Survey {
    /// Reads the index of each object after the first `skipped`, for its fields and its push time. An
    /// object that cannot tell is reported. It is dated like the next that can, or else `unknown`, so that a trim
    /// by age never takes it too soon.
    pub async fn read_indexes(
        &mut self,
        bucket: &ReadOnlyBucket,
        skipped: usize,
        unknown: Timestamp,
    ) -> Result<(StoreSummary, Vec<Finding>)> {
        let read = |object: PersistedObject| async move {
            let index = Index::fetch(bucket, &object.key, object.stored_bytes).await?;
            Ok::<_, Error>((
                index.trailer.newest_push,
                index.fetch_details(bucket).await?.fields,
            ))
        };
        let mut indexes = stream::iter(self.objects[skipped..].to_vec())
            .map(read)
            .buffered(REQUESTS_AT_ONCE)
            .zip(stream::iter(skipped..));
        let (mut fields, mut findings) = (self.meta.fields.clone(), Vec::new());
        let mut undated = skipped;
        while let Some((outcome, at)) = indexes.next().await {
            let key = &self.objects[at].key;
            match outcome {
                Ok((newest_push, own_fields)) => {
                    self.objects[undated..=at]
                        .iter_mut()
                        .for_each(|object| object.newest_push = newest_push);
                    undated = at + 1;
                    fields.merge(&own_fields);
                }
                Err(cause) if cause == crate::object::missing(key) => {
                    findings.push(finding::missing(key))
                }
                Err(cause) if cause.kind() == ErrorKind::Damaged => {
                    findings.push(finding::damaged(key, &cause))
                }
                Err(cause) => return Err(cause),
            }
        }
        self.objects[undated..]
            .iter_mut()
            .for_each(|object| object.newest_push = unknown);
        Ok((self.summary(fields), findings))
    }
}

/// The most records that any of `objects` knows to have been committed.
pub(super) async fn highest_committed(
    bucket: &ReadOnlyBucket,
    objects: Vec<PersistedObject>,
) -> Result<Offset> {
    let committed = stream::iter(objects).map(|object| async move {
        match Index::fetch(bucket, &object.key, object.stored_bytes).await {
            Ok(index) => Ok(index.trailer.committed),
            // It cannot show that the gap before it is harmless, so a person gets to look.
            Err(cause) if cause.kind() == ErrorKind::Damaged => Ok(object.key.range.start),
            Err(cause) => Err(cause),
        }
    });
    committed
        .buffer_unordered(REQUESTS_AT_ONCE)
        .try_fold(
            Offset::ZERO,
            |highest, one| async move { Ok(highest.max(one)) },
        )
        .await
}

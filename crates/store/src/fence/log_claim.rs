//! The claim of a writer whose buffer is in the bucket. It comes before that buffer, and so before any fence.

use std::sync::Arc;

use bucketlog_s3::{Bucket, Put};
use bucketlog_types::{Error, ErrorKind, Result, Timestamp, WriterId};

use super::{FIRST_EPOCH, claiming::holds_stores};
use crate::{
    meta::claim::{self, ClaimObject},
    read_only::ReadOnlyBucket,
};

/// Gives the epoch and the id of the bucket's writer, which must be of that kind. In a new bucket it
/// becomes `new_id`, unless another process is quicker.
pub(crate) async fn claim_for_log(
    writable: &Arc<dyn Bucket>,
    new_id: WriterId,
    now: Timestamp,
) -> Result<(u64, WriterId)> {
    let bucket = ReadOnlyBucket::new(Arc::clone(writable));
    let latest = claim::latest_epoch(&bucket).await?;
    if latest.is_none() && !holds_stores(&**writable).await? {
        let bytes = ClaimObject::new(new_id, now, true).encode(FIRST_EPOCH)?;
        if writable.put_new(&claim::key(FIRST_EPOCH), bytes).await? == Put::Created {
            return Ok((FIRST_EPOCH, new_id));
        }
    }
    let epoch = latest.unwrap_or(FIRST_EPOCH);
    let stored = ClaimObject::get(&bucket, epoch).await?;
    let id = stored.map_or(Ok(None), |stored| stored.log_writer())?;
    id.map(|id| (epoch, id)).ok_or_else(|| {
        let message = format!(
            "{} belongs to a writer with a directory or a database; flush and stop that, then move the \
             buffer into the bucket with `bucketlog recover --buffer bucket`",
            bucket.address()
        );
        Error::new(ErrorKind::Setup, message)
    })
}

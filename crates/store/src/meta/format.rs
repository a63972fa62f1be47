//! The mark that a bucket holds something which is later than format version 1.
//!
//! A release passes over keys that it does not know, so its recovery would drop what they hold. The
//! one object that every recovery reads, before it changes anything, is the highest claim. So the
//! mark stands where that would be, and has the later version. Writers that are running look only at
//! the epoch after their own, and readers at no claim, so both go on.

use bucketlog_types::{Error, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{claim, envelope};
use crate::read_only::ReadOnlyBucket;

/// The latest version that this release knows.
pub(crate) const LATEST: u64 = 2;

/// The mark of version N is in the place of this epoch plus N. Release 0.1 takes 32 bits for an epoch.
pub(super) const MARKS_FROM: u64 = 4_000_000_000;

#[derive(Serialize, Deserialize)]
struct Mark {}

impl envelope::Content for Mark {
    const FORMAT: u64 = LATEST;
}

/// The key and the bytes of the mark.
pub(crate) fn mark() -> Result<(String, Bytes)> {
    let key = claim::key(MARKS_FROM + LATEST);
    envelope::encode(&key, &Mark {}).map(|bytes| (key, bytes))
}

/// The latest version of anything in the bucket. One that this release does not know is refused.
pub(crate) async fn of_bucket(bucket: &ReadOnlyBucket) -> Result<u64> {
    let highest = claim::numbers(bucket).await?.into_iter().max();
    match highest.and_then(|number| number.checked_sub(MARKS_FROM)) {
        Some(version) if version > LATEST => Err(Error::unknown_format(bucket.address(), version)),
        version => Ok(version.unwrap_or(1)),
    }
}

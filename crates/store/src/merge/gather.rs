//! Downloading and checking the objects to merge.

use bucketlog_reporting::PersistedObject;
use bucketlog_types::{Error, ErrorKind, Result, blocking::compute};
use futures_util::{StreamExt, stream};

use crate::{
    object::{Index, Unpacked},
    read_only::ReadOnlyBucket,
};

/// Each gets an index, which for a tiny object is all of it.
const REQUESTS_AT_ONCE: usize = 32;

/// The first objects of a group.
pub(super) struct Gathered {
    pub contents: Unpacked,
    pub count: usize,
    /// Why the next object is not among them, if there is one.
    pub stop: Option<Stop>,
}

pub(super) enum Stop {
    /// It would make the wide object too large.
    NoRoom,
    /// It has half of the records that a wide object may have, however well they are compressed.
    NotSmall,
    Damaged(Error),
}

/// Takes at most `max_bytes` of records.
pub(super) async fn gather(
    bucket: &ReadOnlyBucket,
    group: &[PersistedObject],
    max_bytes: u64,
) -> Result<Gathered> {
    let index = |at: usize| Index::fetch(bucket, &group[at].key, group[at].stored_bytes);
    let mut indexes = stream::iter(0..group.len())
        .map(index)
        .buffered(REQUESTS_AT_ONCE);
    let (mut contents, mut count) = (Unpacked::default(), 0);
    let stop = loop {
        let unpacked = match indexes.next().await {
            None => break None,
            Some(Ok(index)) if index.plain_bytes() > max_bytes / 2 => break Some(Stop::NotSmall),
            Some(Ok(index)) if index.plain_bytes() > max_bytes - contents.plain_bytes() => {
                break Some(Stop::NoRoom);
            }
            Some(Ok(index)) => unpack(bucket, index, group[count].stored_bytes).await,
            Some(Err(cause)) => Err(cause),
        };
        match unpacked {
            Ok(unpacked) => contents.append(unpacked),
            Err(cause) if cause.kind() == ErrorKind::Damaged => break Some(Stop::Damaged(cause)),
            Err(cause) => return Err(cause),
        }
        count += 1;
    };
    Ok(Gathered {
        contents,
        count,
        stop,
    })
}

async fn unpack(bucket: &ReadOnlyBucket, index: Index, size: u64) -> Result<Unpacked> {
    let bytes = index.get(bucket, 0..size).await?;
    compute(index.plain_bytes(), move || Unpacked::of(&index.key, bytes)).await
}

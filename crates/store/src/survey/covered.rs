//! Objects that a merged one covers. They are there from its put until their removal, or because an
//! upload came late.

use std::cmp::Reverse;

use bucketlog_reporting::PersistedObject;
use bucketlog_types::{Error, ErrorKind, ObjectKey, OffsetRange, Result};
use futures_util::{StreamExt, stream};

use super::{REQUESTS_AT_ONCE, objects_among};
use crate::{
    object::{self, Index},
    read_only::ReadOnlyBucket,
};

/// Lists the keys that `wide` covers, and few others.
pub(crate) async fn list_covered(
    bucket: &ReadOnlyBucket,
    wide: &ObjectKey,
) -> Result<Vec<PersistedObject>> {
    let mut last = wide.clone();
    last.range = OffsetRange::starting_at((wide.range.end.get() - 1).into(), 1);
    let (first, last) = (wide.start_prefix(), last.start_prefix());
    let shared = first
        .chars()
        .zip(last.chars())
        .map_while(|(one, other)| (one == other).then_some(one));
    let listed = bucket.list_all(&String::from_iter(shared)).await?;
    Ok(objects_among(&listed)
        .filter(|object| wide.covers(&object.key))
        .collect())
}

/// Takes the covered ones out of a generation's `objects`, and leaves the rest in order.
pub(super) async fn take_covered(
    bucket: &ReadOnlyBucket,
    objects: &mut Vec<PersistedObject>,
    may_cover: impl Fn(&ObjectKey) -> bool,
) -> Result<Vec<PersistedObject>> {
    objects.sort_by_key(|object| (object.key.range.start, Reverse(object.key.range.end)));
    let (mut covered, mut is_checked) = (Vec::new(), false);
    for object in std::mem::take(objects) {
        match objects.last() {
            Some(wide) if wide.key.covers(&object.key) && may_cover(&wide.key) => {
                // Two copies of a buffer can upload other records under keys that look like this.
                if !(is_checked || is_merged(bucket, wide).await?) {
                    return Err(overlap(&wide.key, &object.key));
                }
                is_checked = true;
                covered.push(object);
            }
            _ => {
                is_checked = false;
                objects.push(object);
            }
        }
    }
    Ok(covered)
}

pub(super) fn overlap(one: &ObjectKey, other: &ObjectKey) -> Error {
    let message =
        format!("objects {one} and {other} overlap; move away the one that does not belong");
    Error::new(ErrorKind::Damaged, message)
}

/// Whether a merge made `wide`. One that has gone since it was listed is taken to be so: it has been
/// merged again, or trimmed, and whoever wants to read it looks again.
pub(crate) async fn is_merged(bucket: &ReadOnlyBucket, wide: &PersistedObject) -> Result<bool> {
    match Index::fetch(bucket, &wide.key, wide.stored_bytes).await {
        Ok(index) => Ok(index.is_merged()),
        Err(cause) if cause == object::missing(&wide.key) => Ok(!wide.is_lost()),
        Err(cause) => Err(cause),
    }
}

/// Files with keys that a merged object covers, by what they turned out to be.
#[derive(Default)]
pub(crate) struct Covered {
    /// Objects that were written under their keys.
    pub ours: Vec<PersistedObject>,
    pub strays: Vec<ObjectKey>,
}

/// Those that have gone meanwhile are neither.
pub(crate) async fn tell_from_strays(
    bucket: &ReadOnlyBucket,
    objects: Vec<PersistedObject>,
) -> Result<Covered> {
    let ask = |object: PersistedObject| async move {
        let index = Index::fetch(bucket, &object.key, object.stored_bytes).await;
        (object, index.map(drop))
    };
    let (mut answers, mut covered) = (
        stream::iter(objects).map(ask).buffered(REQUESTS_AT_ONCE),
        Covered::default(),
    );
    while let Some((object, index)) = answers.next().await {
        match index {
            Ok(()) => covered.ours.push(object),
            Err(cause) if cause == object::missing(&object.key) && !object.is_lost() => {}
            Err(cause) if cause.kind() == ErrorKind::Damaged => covered.strays.push(object.key),
            Err(cause) => return Err(cause),
        }
    }
    Ok(covered)
}

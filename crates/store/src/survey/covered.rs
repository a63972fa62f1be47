//! Objects that a merged one covers. They are there from its put until their removal, or because an
//! upload came late.

use std::cmp::Reverse;

use bucketlog_reporting::PersistedObject;
use bucketlog_types::{Error, ErrorKind, ObjectKey, OffsetRange, Result, blocking::compute};
use futures_util::{StreamExt, stream};

use super::{REQUESTS_AT_ONCE, objects_among};
use crate::{
    object::{self, Index, Unpacked},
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

/// The object of `catalog` that covers `key`.
pub(crate) fn cover_of<'a>(
    catalog: &'a [PersistedObject],
    key: &ObjectKey,
) -> Option<&'a PersistedObject> {
    let at = catalog.partition_point(|object| object.key.range.end <= key.range.start);
    catalog.get(at).filter(|wide| wide.key.covers(key))
}

/// Files with keys that a merged object covers, by what they turned out to be.
#[derive(Default)]
pub(crate) struct Covered {
    /// Objects whose records the merged one has too.
    pub copies: Vec<ObjectKey>,
    /// Objects under a merged one that is damaged or missing. They may be the only good copy.
    pub spares: Vec<ObjectKey>,
    pub strays: Vec<ObjectKey>,
}

/// Holds each of `objects` against the one of `catalog` that covers it. Those that have gone
/// meanwhile are left out.
pub(crate) async fn tell_from_strays(
    bucket: &ReadOnlyBucket,
    catalog: &[PersistedObject],
    mut objects: Vec<PersistedObject>,
) -> Result<Covered> {
    objects.sort_by(|one, other| one.key.cmp(&other.key));
    let wide_of = |object: &PersistedObject| cover_of(catalog, &object.key).map(|wide| &wide.key);
    let groups = Vec::from_iter(objects.chunk_by(|one, next| wide_of(one) == wide_of(next)));
    let mut covered = Covered::default();
    for group in groups {
        let expected = match wide_of(&group[0]) {
            Some(wide) => digests_within(bucket, wide, group).await?,
            None => None,
        };
        let index = |at: usize| Index::fetch(bucket, &group[at].key, group[at].stored_bytes);
        let indexes = stream::iter(0..group.len()).map(index);
        let mut indexes = indexes.buffered(REQUESTS_AT_ONCE).enumerate();
        while let Some((at, index)) = indexes.next().await {
            let object = &group[at];
            let kind = match (index, &expected) {
                (Ok(_), None) => &mut covered.spares,
                (Ok(index), Some(digests)) if index.trailer.digest == digests[at] => {
                    &mut covered.copies
                }
                // Another copy of the buffer has uploaded other records under this key.
                (Ok(_), Some(_)) => &mut covered.strays,
                (Err(cause), _) if cause == object::missing(&object.key) && !object.is_lost() => {
                    continue;
                }
                (Err(cause), _) if cause.kind() == ErrorKind::Damaged => &mut covered.strays,
                (Err(cause), _) => return Err(cause),
            };
            kind.push(object.key.clone());
        }
    }
    Ok(covered)
}

/// What `wide` has in the range of each of `objects`, or `None` if it is damaged or missing.
async fn digests_within(
    bucket: &ReadOnlyBucket,
    wide: &ObjectKey,
    objects: &[PersistedObject],
) -> Result<Option<Vec<u128>>> {
    let Some(bytes) = bucket.get(&wide.to_string(), None).await? else {
        return Ok(None);
    };
    let parts = Vec::from_iter(objects.iter().map(|object| object.key.range));
    let wide = wide.clone();
    // A few bytes may hold many records.
    compute(u64::MAX, move || match Unpacked::of(&wide, bytes) {
        Err(cause) if cause.kind() == ErrorKind::Damaged => Ok(None),
        unpacked => Ok(Some(unpacked?.digests_of(wide.range, &parts))),
    })
    .await
}

//! Brings a survey up to date with two listings, however many objects the store has.
//!
//! It follows new objects, trims and closes. Whatever else it meets, only a whole survey can explain.

use std::sync::Arc;

use bucketlog_types::{ErrorKind, ObjectKey, Result};

use super::Survey;
use crate::{
    meta::{StoreMeta, intent},
    read_only::ReadOnlyBucket,
};

/// A merge leaves no lasting mark in `_meta/`, so this many of the known objects are listed again to see
/// whether they are still there. With the new ones they fit one page.
const LISTED_AGAIN: usize = 500;

/// Gives `None` if a whole survey is needed. If `earlier` `is_recent` and `_meta/` has not changed, the
/// listing begins at the last known object.
pub(crate) async fn extend(
    bucket: &ReadOnlyBucket,
    earlier: &Arc<Survey>,
    is_recent: bool,
) -> Result<Option<Arc<Survey>>> {
    let store = &earlier.meta.store;
    let again = if is_recent { 1 } else { LISTED_AGAIN };
    let (settled, last) = (earlier.objects).split_at(earlier.objects.len().saturating_sub(again));
    // Objects are listed before `_meta/`, which then tells of any trim or delete that has removed some.
    let folder = ObjectKey::store_prefix(store);
    let listed = match last.first() {
        _ if earlier.meta.deleted => Vec::new(),
        Some(first) => (bucket.list_after(&folder, &first.key.start_prefix())).await?,
        None => bucket.list_all(&folder).await?,
    };
    let meta_keys = bucket.list_keys(&StoreMeta::prefix(store)).await?;
    let is_merging = |keys: &[String]| {
        keys.iter()
            .any(|key| intent::parse_key(store, key).is_some())
    };
    if is_merging(&earlier.meta_keys) && !is_merging(&meta_keys) {
        return Ok(None);
    }
    let Some(meta) = meta_among(bucket, earlier, &meta_keys).await? else {
        return Ok(None);
    };
    let is_unmoved = meta == earlier.meta;
    if meta.deleted {
        return Ok(is_unmoved.then(|| Arc::clone(earlier)));
    }

    if is_recent && !is_unmoved && !settled.is_empty() {
        return Box::pin(extend(bucket, earlier, false)).await;
    }

    let [settled, last] = [settled, last]
        .map(|known| &known[known.partition_point(|object| meta.is_garbage(&object.key))..]);
    let mut shortened = meta.clone();
    if let Some(first) = last.first() {
        // To the survey of the end, all that lies before this object is trimmed.
        shortened.first_offset = meta.first_offset.max(first.key.range.start);
    }
    let end = match Survey::take(bucket, shortened, listed, None).await {
        Err(cause) if cause.kind() == ErrorKind::Damaged => return Ok(None),
        end => end?,
    };
    let Some(new) = end.objects.strip_prefix(last) else {
        return Ok(None);
    };
    if new.iter().any(|object| object.is_lost()) {
        return Ok(None);
    }
    if new.is_empty() && meta_keys == earlier.meta_keys {
        return Ok(Some(Arc::clone(earlier)));
    }
    Ok(Some(Arc::new(Survey {
        meta,
        meta_keys,
        objects: [settled, &end.objects].concat(),
        ..end
    })))
}

/// The store as `keys` have it, unless it is no longer that of `earlier`.
async fn meta_among(
    bucket: &ReadOnlyBucket,
    earlier: &Survey,
    keys: &[String],
) -> Result<Option<StoreMeta>> {
    let counts = |key: &&String| StoreMeta::is_point_or_close(key);
    if (keys.iter().filter(counts)).eq(earlier.meta_keys.iter().filter(counts)) && !keys.is_empty()
    {
        return Ok(Some(earlier.meta.clone()));
    }
    let Some((_, key)) = StoreMeta::latest_keys(keys).pop_first() else {
        return Ok(None);
    };
    let identity = |meta: &StoreMeta| (meta.epoch, meta.generation, meta.created_at);
    let meta = StoreMeta::get_listed(bucket, &key, keys).await?;
    Ok(meta.filter(|meta| identity(meta) == identity(&earlier.meta)))
}

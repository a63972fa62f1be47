//! Reads all of an index, to find the files that are missing or damaged.

use bucketlog_buffer::{Buffer, StoreState};
use bucketlog_types::{Error, ErrorKind, Fault, Finding, Result, blocking::compute};

use super::{
    Chain, Head, Segment, SegmentId,
    file::{self, File},
    heads_prefix, segments_among, shards_prefix,
};
use crate::{
    meta::StoreMeta, object_check::CheckMemory, read_only::ReadOnlyBucket, states::States,
};

/// The first fault of `segment`, if it has one.
pub(crate) async fn check_segment(
    bucket: &ReadOnlyBucket,
    segment: &Segment,
) -> Result<Option<Finding>> {
    let (layout, range) = (segment.layout, segment.id.range);
    for shard in [None].into_iter().chain((0..layout.shards()).map(Some)) {
        let key = shard.map_or_else(|| segment.head_key(), |shard| segment.shard_key(shard));
        let checked = async {
            let pages = File::fetch_whole(bucket, key.clone()).await?;
            compute(pages.file().memory() as u64, move || match shard {
                None => Head::decode(&pages, layout.stretches, range).map(drop),
                Some(shard) => (0..layout.pages_of(shard).len() as u32)
                    .try_for_each(|page| pages.get(page).map(drop)),
            })
            .await
        };
        match checked.await {
            Err(cause) if cause.kind() == ErrorKind::Damaged => {
                return Ok(Some(finding(&key, &cause)));
            }
            outcome => outcome?,
        }
    }
    Ok(None)
}

/// What is wrong with the index of a store. `latest` gives the store as it is at that moment.
pub(crate) async fn verify<F: Future<Output = Result<Option<StoreMeta>>>>(
    bucket: &ReadOnlyBucket,
    memory: &CheckMemory,
    meta: &StoreMeta,
    latest: impl FnOnce() -> F,
) -> Result<Vec<Finding>> {
    let store = &meta.store;
    let mut faults = Vec::new();
    let mut shards = bucket.list_keys(&shards_prefix(store)).await?;
    let heads = bucket.list_keys(&heads_prefix(store)).await?;
    for link in Chain::of(&segments_among(store, &heads), meta).0 {
        // A shard is about as large as the largest block, for which every reservation has room.
        let _reservation = memory.reserve(0).await?;
        let fault = check_segment(bucket, &link.segment).await?;
        faults.extend(fault.map(|finding| (link.segment.id, finding)));
    }
    let id_of = |key: &String| SegmentId::of_file(key).map(|(id, _)| id);
    let lacks_its_head = |heads: &[String], id| !heads.iter().any(|key| id_of(key) == Some(id));
    shards.dedup_by_key(|key| id_of(key));
    shards.retain(|key| id_of(key).is_some_and(|id| lacks_its_head(&heads, id)));
    if faults.is_empty() && shards.is_empty() {
        return Ok(Vec::new());
    }

    // A join, a trim or a delete may have removed files meanwhile.
    let heads = bucket.list_keys(&heads_prefix(store)).await?;
    let Some(meta) = latest().await? else {
        return Ok(Vec::new());
    };
    let chain = Chain::of(&segments_among(store, &heads), &meta);
    faults.retain(|(id, _)| chain.has(*id));
    for (id, shard) in shards.iter().filter_map(|key| Some((id_of(key)?, key))) {
        let valid = id.valid_in(&meta);
        let is_needed = chain.first_gap(valid.start).start < valid.end;
        if is_needed && lacks_its_head(&heads, id) && bucket.get(shard, Some(0..1)).await?.is_some()
        {
            let key = format!("{}{id}-*", heads_prefix(store));
            faults.push((id, finding(&key, &file::missing(&key))));
        }
    }
    Ok(faults.into_iter().map(|(_, finding)| finding).collect())
}

/// Like [`verify`], for the writer, whose buffer has the store's latest state.
pub(crate) async fn verify_for_writer(
    bucket: &ReadOnlyBucket,
    buffer: &dyn Buffer,
    memory: &CheckMemory,
    state: &StoreState,
) -> Result<Vec<Finding>> {
    let latest = async || {
        let state = buffer.known_state(&state.name).await?;
        Ok(Some(StoreMeta::without_fields(&state)))
    };
    verify(bucket, memory, &StoreMeta::without_fields(state), latest).await
}

fn finding(key: &str, cause: &Error) -> Finding {
    let is_missing = *cause == file::missing(key);
    Finding::new(
        if is_missing {
            Fault::Missing
        } else {
            Fault::Damaged
        },
        key,
        cause,
    )
}

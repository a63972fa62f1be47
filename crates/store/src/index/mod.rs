//! The index's stored form, and the finder that searches ask. `docs/reference/search-index.md` tells users of it.
//!
//! An index is a chain of `segment`s, each of which maps keys to stretches of records. A segment has a
//! `head`, and shards of `postings`. Both are a `file` of pages. A `lookup` gives what is `ruled_out`.

mod bits;
mod check;
pub(crate) mod file;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;
mod head;
mod lookup;
mod postings;
mod ruled_out;
mod segment;

use std::{sync::Arc, time::Duration};

use bucketlog_query::index::Need;
use bucketlog_types::{ErrorKind, OffsetRange, StoreInfo, StoreName};
pub(crate) use check::{check_segment, verify, verify_for_writer};
use file::File;
use futures_util::{StreamExt, stream};
pub(crate) use head::{Head, MAX_STRETCHES, Summary};
use lookup::Lookup;
pub(crate) use postings::{Layout, Posting, posting};
use quick_cache::{Weighter, sync::Cache};
pub(crate) use ruled_out::RuledOut;
pub(crate) use segment::{Chain, Link, Segment, SegmentId, heads_prefix, shards_prefix};
use tokio::time::{Instant, timeout};

use crate::{MemoryAccount, meta::StoreMeta, read_only::ReadOnlyBucket};

/// How long a listing of a store's segments is gone by. An old one costs only speed.
const LISTING_LASTS: Duration = Duration::from_secs(10);

/// In an outage, a search of the buffer or an `info` waits no longer than this for that listing.
const LISTING_WAIT: Duration = Duration::from_secs(2);

const STORES_REMEMBERED: usize = 4096;
const CACHE_BYTES: u64 = 16 << 20;
const SEGMENTS_AT_ONCE: usize = 32;

/// What a lookup takes: its pages, and for each stretch a few flags and numbers.
const LOOKUP_BYTES: u64 = 128 << 10;
const LOOKUP_BYTES_PER_STRETCH: u64 = 32;

/// `None` stands for one that failed.
type Listing = Option<Arc<[Segment]>>;

/// Asks the indexes of stores. It keeps their listings, and their files' directories.
pub(crate) struct Finder {
    listings: Cache<StoreName, (Instant, Listing)>,
    files: Cache<String, Arc<File>, BySize>,
}

impl Default for Finder {
    fn default() -> Self {
        Self {
            listings: Cache::new(STORES_REMEMBERED),
            files: Cache::with_weighter(512, CACHE_BYTES, BySize),
        }
    }
}

impl Finder {
    /// The segments of any of the store's generations, or `None` if the bucket does not tell.
    pub async fn segments(
        &self,
        bucket: &ReadOnlyBucket,
        store: &StoreName,
    ) -> Option<Arc<[Segment]>> {
        if let Some(Some(segments)) = self.recent_listing(store) {
            return Some(segments);
        }
        let keys = bucket.list_keys(&heads_prefix(store)).await.ok()?;
        Some(self.note_listing(store, &keys))
    }

    /// Goes by `keys`, among which are all those of the store's heads.
    pub fn note_listing(&self, store: &StoreName, keys: &[String]) -> Arc<[Segment]> {
        let segments = Arc::from(segments_among(store, keys));
        self.listings
            .insert(store.clone(), (Instant::now(), Some(Arc::clone(&segments))));
        segments
    }

    /// Like [`segments`](Self::segments), for a call that must be answered in an outage of the bucket too.
    pub async fn segments_soon(
        &self,
        bucket: &ReadOnlyBucket,
        store: &StoreName,
    ) -> Option<Arc<[Segment]>> {
        if let Some(segments) = self.recent_listing(store) {
            return segments;
        }
        let segments = timeout(LISTING_WAIT, self.segments(bucket, store))
            .await
            .ok()
            .flatten();
        if segments.is_none() {
            self.listings.insert(store.clone(), (Instant::now(), None));
        }
        segments
    }

    fn recent_listing(&self, store: &StoreName) -> Option<Listing> {
        let (listed_at, segments) = self.listings.get(store)?;
        (listed_at.elapsed() < LISTING_LASTS).then_some(segments)
    }

    /// Comes after a change to the store's index.
    pub fn forget(&self, store: &StoreName) {
        self.listings.remove(store);
    }

    /// Fills in what `info` says of the index.
    pub async fn describe(&self, bucket: &ReadOnlyBucket, meta: &StoreMeta, info: &mut StoreInfo) {
        let segments = match info.objects {
            0 => Some(Arc::default()),
            _ => self.segments_soon(bucket, &meta.store).await,
        };
        let chain = segments.map(|segments| Chain::of(&segments, meta));
        info.indexed =
            (chain.as_ref()).map(|chain| chain.reach(meta.first_offset).get().min(info.persisted));
        info.index_bytes = chain.as_ref().map(Chain::bytes);
    }

    /// The records in `range` that lack what a match needs. All of `range` is persisted. Whatever fails
    /// only rules out less.
    pub async fn rule_out(
        &self,
        bucket: &ReadOnlyBucket,
        meta: &StoreMeta,
        range: OffsetRange,
        need: &Need,
        account: &MemoryAccount,
    ) -> RuledOut {
        let (ruled_out, met_damage) = self.look_up(bucket, meta, range, need, account).await;
        if !met_damage {
            return ruled_out;
        }
        // Another node may have joined the segments since they were listed, or mended them.
        self.forget(&meta.store);
        self.files.clear();
        self.look_up(bucket, meta, range, need, account).await.0
    }

    async fn look_up(
        &self,
        bucket: &ReadOnlyBucket,
        meta: &StoreMeta,
        range: OffsetRange,
        need: &Need,
        account: &MemoryAccount,
    ) -> (RuledOut, bool) {
        let segments = self.segments(bucket, &meta.store).await.unwrap_or_default();
        let Chain(mut links) = Chain::of(&segments, meta);
        links.retain(|link| link.range.overlaps(range));
        if links.is_empty() {
            return (RuledOut::default(), false);
        }
        let cost = |link: &Link| {
            LOOKUP_BYTES + LOOKUP_BYTES_PER_STRETCH * u64::from(link.segment.layout.stretches)
        };
        let Ok(_reservation) = account.reserve(links.iter().map(cost).sum()).await else {
            return (RuledOut::default(), false);
        };
        let look_up = |link: Link| async move {
            Lookup {
                finder: self,
                bucket,
                link: &link,
            }
            .rule_out(need)
            .await
        };
        let answers: Vec<_> = stream::iter(links)
            .map(look_up)
            .buffered(SEGMENTS_AT_ONCE)
            .collect()
            .await;
        let mut failures = answers.iter().filter_map(|answer| answer.as_ref().err());
        let met_damage = failures.any(|cause| cause.kind() == ErrorKind::Damaged);
        let spans = answers.into_iter().flatten().flatten();
        (
            RuledOut::new(spans.map(|span| span.intersect(range))),
            met_damage,
        )
    }
}

/// Whether objects of this size take more requests to scan than an index of them takes to ask.
pub(crate) fn is_worth_it(stored_bytes: u64, stretch_bytes: u64) -> bool {
    stored_bytes > stretch_bytes / 16
}

pub(crate) fn segments_among(store: &StoreName, keys: &[String]) -> Vec<Segment> {
    keys.iter()
        .filter_map(|key| Segment::parse(store, key))
        .collect()
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Arc<File>> for BySize {
    fn weight(&self, _: &String, file: &Arc<File>) -> u64 {
        file.memory() as u64
    }
}

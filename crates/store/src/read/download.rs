//! Turns objects into chunks in three stages, each ahead of the next: indexes, blocks, records.

use std::{ops::Range, sync::Arc};

use bucketlog_reporting::{PersistedObject, Reporting};
use bucketlog_types::{Generation, ObjectKey, OffsetRange, Result, blocking::compute};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use quick_cache::{Weighter, sync::Cache};

use super::{
    CHUNK_BYTES, Chunk,
    ahead::{Allowance, Stage},
};
use crate::{
    MemoryAccount, Reservation,
    object::{BlockPlace, Decompressor, Index},
    read_only::ReadOnlyBucket,
};

/// About how many bytes of blocks one request asks for. A read begins small, since its consumer may
/// want the first records soon, or may never come for more.
const FIRST_REQUEST_BYTES: u64 = 256 << 10;
const REQUEST_BYTES: u64 = 2 << 20;

/// The size of each of the two caches.
const CACHE_BYTES: u64 = 16 << 20;

/// Where a read reports the bytes that it fetches.
#[derive(Clone)]
pub(crate) struct Usage {
    pub reporting: Arc<dyn Reporting>,
    pub generation: Generation,
}

/// Reads objects. It keeps recent indexes, and the blocks at either end of each request, which are
/// the ones that the next page or the one before will ask for again.
#[derive(Clone)]
pub(crate) struct Downloader {
    bucket: ReadOnlyBucket,
    indexes: Arc<Cache<ObjectKey, Arc<Index>, BySize>>,
    blocks: Arc<Cache<(ObjectKey, usize), Bytes, BySize>>,
    indexes_ahead: Allowance,
    requests_ahead: Allowance,
    chunks_ahead: Allowance,
}

/// Consecutive blocks of one object.
struct Blocks {
    index: Arc<Index>,
    numbers: Range<usize>,
    /// The bytes of each, once they are fetched.
    bytes: Vec<Bytes>,
    /// The memory of the request that fetched them, which is freed only with the last of its blocks.
    reservation: Option<Arc<Reservation>>,
}

impl Downloader {
    pub fn new(bucket: ReadOnlyBucket) -> Self {
        // So few expected items keep each cache in one shard, which can then hold a large block.
        let indexes = Arc::new(Cache::with_weighter(32, CACHE_BYTES, BySize));
        Self {
            bucket,
            indexes,
            blocks: Arc::new(Cache::with_weighter(32, CACHE_BYTES, BySize)),
            indexes_ahead: Allowance::new(24, 256),
            requests_ahead: Allowance::new(24, 48),
            chunks_ahead: Allowance::new(6, 48),
        }
    }

    /// The records of `range` in `objects`, which follow one another and each overlap it.
    pub fn chunks(
        &self,
        objects: impl Stream<Item = Result<PersistedObject>> + Send + 'static,
        range: OffsetRange,
        usage: Option<Usage>,
        account: &MemoryAccount,
    ) -> BoxStream<'static, Result<Chunk>> {
        let fetcher = Arc::new(Fetcher {
            downloader: self.clone(),
            usage,
        });
        // An index is small, and mostly shared with the cache, so only `indexes_ahead` bounds these.
        let indexes = Stage::new(objects).ahead(&self.indexes_ahead, account, |_| 0, {
            let fetcher = Arc::clone(&fetcher);
            move |object, _| Arc::clone(&fetcher).index(object)
        });
        let mut requested = 0;
        let requests = indexes.flat_map(move |index| {
            let wanted = Blocks {
                numbers: index.blocks_in(range),
                index,
                bytes: Vec::new(),
                reservation: None,
            };
            wanted.split(|block| {
                let bytes = block.bytes.end - block.bytes.start;
                requested += bytes;
                (
                    bytes,
                    u64::clamp(requested / 2, FIRST_REQUEST_BYTES, REQUEST_BYTES),
                )
            })
        });
        let fetch = move |blocks, reservation| Arc::clone(&fetcher).fetch(blocks, reservation);
        let decode = move |blocks: Blocks, reservation| {
            compute(blocks.plain_bytes(), move || {
                Ok((blocks.decode()?, reservation))
            })
        };
        let decoded = requests
            .ahead(&self.requests_ahead, account, Blocks::stored_bytes, fetch)
            .flat_map(|blocks| blocks.split(|block| (block.plain_bytes, CHUNK_BYTES)))
            .ahead(&self.chunks_ahead, account, Blocks::plain_bytes, decode);
        let counts_chunks = account.covers_everything();
        let chunks = (decoded.into_stream()).map_ok(move |((mut lines, held), reservation)| {
            if counts_chunks {
                lines = reservation.attach(lines);
            }
            Chunk::cut(lines, held, range)
        });
        chunks.boxed()
    }
}

/// Makes the requests of one read.
struct Fetcher {
    downloader: Downloader,
    usage: Option<Usage>,
}

impl Fetcher {
    async fn index(self: Arc<Self>, object: PersistedObject) -> Result<Arc<Index>> {
        if let Some(index) = self.downloader.indexes.get(&object.key) {
            return Ok(index);
        }
        let index = Arc::new(
            Index::fetch(&self.downloader.bucket, &object.key, object.stored_bytes).await?,
        );
        self.report(&object.key, index.tail.len()).await;
        // Damage is not kept, so that an object which is put right reads again.
        let is_intact = |number: usize| {
            index
                .in_tail(index.blocks[number].bytes.clone())
                .is_none_or(|bytes| index.is_intact(number, &bytes))
        };
        if (0..index.blocks.len()).all(is_intact) {
            self.downloader
                .indexes
                .insert(object.key, Arc::clone(&index));
        }
        Ok(index)
    }

    /// Makes at most one request, for the blocks between those that are at hand.
    async fn fetch(
        self: Arc<Self>,
        mut blocks: Blocks,
        reservation: Reservation,
    ) -> Result<Blocks> {
        blocks.reservation = Some(Arc::new(reservation));
        let (index, cache) = (&blocks.index, &self.downloader.blocks);
        let at_hand = |number: usize| {
            index
                .in_tail(index.blocks[number].bytes.clone())
                .or_else(|| cache.get(&(index.key.clone(), number)))
        };
        let mut rest = blocks.numbers.clone();
        blocks.bytes = rest.clone().map_while(at_hand).collect();
        rest.start += blocks.bytes.len();
        let last: Vec<_> = rest.clone().rev().map_while(at_hand).collect();
        rest.end -= last.len();

        if let places @ [first, ..] = &index.blocks[rest.clone()] {
            let (start, end) = (first.bytes.start, index.blocks[rest.end - 1].bytes.end);
            let mut fetched = index.get(&self.downloader.bucket, start..end).await?;
            self.report(&index.key, fetched.len()).await;
            for (number, place) in rest.clone().zip(places) {
                let bytes = fetched.split_to((place.bytes.end - place.bytes.start) as usize);
                if (number == rest.start || number + 1 == rest.end)
                    && index.is_intact(number, &bytes)
                {
                    cache.insert((index.key.clone(), number), Bytes::copy_from_slice(&bytes));
                }
                blocks.bytes.push(bytes);
            }
        }
        blocks.bytes.extend(last.into_iter().rev());
        Ok(blocks)
    }

    async fn report(&self, key: &ObjectKey, bytes: usize) {
        if let Some(usage) = &self.usage
            && let Err(cause) = usage
                .reporting
                .after_download(&key.store, usage.generation, bytes as u64)
                .await
        {
            tracing::warn!(%cause, "cannot count a download");
        }
    }
}

impl Blocks {
    /// Cuts them into runs. `weigh` gives a block's size, and the total at which a run ends.
    fn split(self, mut weigh: impl FnMut(&BlockPlace) -> (u64, u64)) -> Vec<Self> {
        let (mut runs, mut bytes) = (Vec::new(), self.bytes.into_iter());
        let (mut start, mut total) = (self.numbers.start, 0);
        for number in self.numbers.clone() {
            let (size, limit) = weigh(&self.index.blocks[number]);
            total += size;
            if total >= limit || number + 1 == self.numbers.end {
                let numbers = start..number + 1;
                runs.push(Self {
                    index: Arc::clone(&self.index),
                    bytes: bytes.by_ref().take(numbers.len()).collect(),
                    numbers,
                    reservation: self.reservation.clone(),
                });
                (start, total) = (number + 1, 0);
            }
        }
        runs
    }

    fn stored_bytes(&self) -> u64 {
        self.index.blocks[self.numbers.clone()]
            .iter()
            .map(|place| place.bytes.end - place.bytes.start)
            .sum()
    }

    fn plain_bytes(&self) -> u64 {
        self.index.blocks[self.numbers.clone()]
            .iter()
            .map(|place| place.plain_bytes)
            .sum()
    }

    /// Gives their records, and the offsets of those.
    fn decode(self) -> Result<(Bytes, OffsetRange)> {
        let mut lines = Vec::with_capacity(self.plain_bytes() as usize);
        let mut decompressor = Decompressor::default();
        for (number, bytes) in self.numbers.clone().zip(self.bytes) {
            self.index
                .decode(number, bytes, &mut decompressor, &mut lines)?;
        }
        let places = &self.index.blocks;
        let held = OffsetRange::new(
            places[self.numbers.start].records.start,
            places[self.numbers.end - 1].records.end,
        );
        Ok((lines.into(), held))
    }
}

#[derive(Clone)]
struct BySize;

/// About what an item costs besides its content.
const ITEM_BYTES: usize = 256;

impl Weighter<ObjectKey, Arc<Index>> for BySize {
    fn weight(&self, _: &ObjectKey, index: &Arc<Index>) -> u64 {
        (ITEM_BYTES + index.tail.len() + size_of_val(&index.blocks[..])) as u64
    }
}

impl Weighter<(ObjectKey, usize), Bytes> for BySize {
    fn weight(&self, _: &(ObjectKey, usize), block: &Bytes) -> u64 {
        (ITEM_BYTES + block.len()) as u64
    }
}

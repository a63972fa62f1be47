//! Makes a segment from records.

use std::{ops::Range, sync::Arc};

use bucketlog_buffer::StoreState;
use bucketlog_query::{
    Chunk, ReadOptions, RecordStream,
    index::{Digest, KEY_BITS},
};
use bucketlog_reporting::PersistedObject;
use bucketlog_types::{Error, ErrorKind, ObjectKey, OffsetRange, Result, blocking};
use futures_util::{Stream, StreamExt, stream};
use xxhash_rust::xxh3::Xxh3;

use super::{
    step::Step,
    writer::Writer,
    zones::{self, MAX_KINDS, Part},
};
use crate::{
    catalog::Catalog,
    index::{Head, Layout, Segment, SegmentId, Summary, posting},
    states::PAGE,
    survey,
};

/// A new segment ends at one of these. Its keys wait in memory, in 4 bytes each.
const MAX_POSTINGS: usize = 16 << 20;
const MAX_STRETCHES: usize = 1024;

/// An index never takes more room than its objects. Of a stretch's share, the files' framing gets so
/// many bytes, the bounds a fifth of the rest, and the keys four fifths.
const FRAMING_BYTES: u64 = 128;

struct Stretch {
    range: OffsetRange,
    digest: Digest,
    /// The bytes that its bounds and keys may take.
    room: u64,
}

impl Step<'_> {
    /// Puts a segment for the first records of `range`, which are persisted. If the first object is
    /// damaged, the segment rules none of it out, and this gives its key.
    pub async fn build(
        &mut self,
        state: &StoreState,
        range: OffsetRange,
        threads: usize,
    ) -> Result<Option<ObjectKey>> {
        let (stretches, damaged) = self.digest(state, range, threads).await?;
        let stretches = Arc::new(stretches);
        let shared = Arc::clone(&stretches);
        let (head, digest) =
            blocking::run(move || Ok((head_of(&shared), hash_of(&shared)))).await?;
        let layout = Layout::new(head.summary.postings, head.stretches());
        let range = OffsetRange::new(range.start, head.borders[stretches.len()]);
        let segment = Segment {
            store: state.name.clone(),
            id: SegmentId {
                generation: state.generation,
                range,
                digest,
            },
            layout,
            has_gaps: stretches.iter().any(|stretch| stretch.digest.has_gap),
            bytes: 0,
        };
        let mut writer = Writer::begin(self, segment, threads).await?;
        for shard in 0..layout.shards() {
            let stretches = Arc::clone(&stretches);
            writer
                .put_shard(shard, move |pages| Ok(encode(&stretches, layout, pages)))
                .await?;
        }
        writer.finish(head).await.map(|()| damaged)
    }

    /// At least one stretch, from the start of `range` on.
    async fn digest(
        &self,
        state: &StoreState,
        range: OffsetRange,
        threads: usize,
    ) -> Result<(Vec<Stretch>, Option<ObjectKey>)> {
        let indexer = self.indexer;
        indexer.reporting.summary_of(state).await?;
        let objects = indexer
            .reporting
            .get_objects(self.store, state.generation, range, PAGE)
            .await?;
        let (Some(first), Some(last)) = (objects.first(), objects.last()) else {
            return Err(Error::new(ErrorKind::Conflict, "the records are gone"));
        };
        let read = ReadOptions::default()
            .generation(state.generation)
            .envelope(true);
        let read = read
            .offset(range.start)
            .before(range.end.min(last.key.range.end));
        let account = indexer.memory.account_for_reading_ahead();
        let records = indexer
            .reader
            .get_stream(state.name.clone(), read, account)
            .await?;
        let digest = |chunks: Result<(OffsetRange, Vec<Chunk>)>| async {
            let (range, chunks) = chunks?;
            let room = stored_share(&objects, range).saturating_sub(FRAMING_BYTES);
            blocking::run(move || {
                let mut digest = Digest::of(&chunks, keys_in(room / 5 * 4));
                digest.bounds.truncate(MAX_KINDS);
                Ok(Stretch {
                    range,
                    digest,
                    room,
                })
            })
            .await
        };
        let mut digests = in_stretches(records, indexer.stretch_bytes)
            .map(digest)
            .buffered(threads)
            .boxed();

        let (mut stretches, mut postings) = (Vec::new(), 0);
        while postings < MAX_POSTINGS && stretches.len() < MAX_STRETCHES {
            match digests.next().await {
                Some(Ok(stretch)) => {
                    postings += stretch.digest.keys.len();
                    stretches.push(stretch);
                }
                Some(Err(cause)) if cause.kind() != ErrorKind::Damaged => return Err(cause),
                None | Some(Err(_)) => break,
            }
        }
        let damaged = stretches.is_empty().then(|| first.key.clone());
        if damaged.is_some() {
            // The first object is damaged. Searches will meet that as they would with no index.
            let (range, digest) = (first.key.range.intersect(range), Digest::unknown());
            stretches.push(Stretch {
                range,
                digest,
                room: 0,
            });
        }
        Ok((stretches, damaged))
    }
}

/// Groups of chunks with about `bytes` of records. The chunks before a failure come before it.
fn in_stretches(
    records: RecordStream,
    bytes: u64,
) -> impl Stream<Item = Result<(OffsetRange, Vec<Chunk>)>> {
    let groups = stream::unfold(Some(records), move |records| async move {
        let (mut records, mut chunks, mut size) = (records?, Vec::new(), 0);
        let ending = loop {
            match records.next_chunk().await {
                Ok(Some(chunk)) => {
                    size += chunk.lines().len() as u64;
                    chunks.push(chunk);
                }
                ending => break Some(ending.err()),
            }
            if size >= bytes - bytes / 8 {
                break None;
            }
        };
        let ends = chunks.first().zip(chunks.last());
        let range =
            ends.map(|(first, last)| OffsetRange::new(first.range().start, last.range().end));
        let records = ending.is_none().then_some(records);
        let group = range.map(|range| Ok((range, chunks)));
        Some((
            stream::iter(group.into_iter().chain(ending.flatten().map(Err))),
            records,
        ))
    });
    groups.flatten()
}

/// The bytes of `objects` that fall to the records of `range`, going by their number.
fn stored_share(objects: &[PersistedObject], range: OffsetRange) -> u64 {
    let share = |object: &PersistedObject| {
        let part =
            object.key.range.intersect(range).count() as f64 / object.key.range.count() as f64;
        (part * object.stored_bytes as f64) as u64
    };
    survey::within(objects, range).iter().map(share).sum()
}

/// How many keys of one stretch fit in `bytes`. The more there are, the fewer bits each takes.
fn keys_in(bytes: u64) -> usize {
    let bits = KEY_BITS + 4 - (bytes / 4).clamp(1, 1 << 18).ilog2();
    (8 * bytes / u64::from(bits)).min(1 << 20) as usize
}

fn head_of(stretches: &[Stretch]) -> Head {
    let part = |Stretch { range, digest, .. }: &Stretch| {
        let head = Head {
            summary: Summary {
                postings: digest.keys.len() as u64,
                zone_ends: vec![1],
                kinds: digest.bounds.iter().map(|(kind, _)| *kind).collect(),
            },
            borders: vec![range.start, range.end],
            bounds: digest
                .bounds
                .iter()
                .map(|(_, bounds)| vec![*bounds])
                .collect(),
        };
        Part { head, kept: 0..1 }
    };
    let room: u64 = stretches.iter().map(|stretch| stretch.room).sum();
    zones::join(&Vec::from_iter(stretches.iter().map(part)), room / 5)
}

fn hash_of(stretches: &[Stretch]) -> u64 {
    let mut hash = Xxh3::new();
    for Stretch {
        range,
        digest,
        room,
    } in stretches
    {
        let keys = digest.keys.iter().fold(0_u64, |sum, key| {
            sum.wrapping_mul(0x100_0000_01b3) ^ u64::from(*key)
        });
        hash.update(
            [range.end.get(), *room, keys]
                .map(u64::to_le_bytes)
                .as_flattened(),
        );
    }
    hash.digest()
}

fn encode(stretches: &[Stretch], layout: Layout, pages: Range<u32>) -> Vec<Vec<u8>> {
    let first_key = layout.first_key(pages.start);
    let mut rests = Vec::from_iter(stretches.iter().map(|Stretch { digest, .. }| {
        &digest.keys[digest.keys.partition_point(|key| *key < first_key)..]
    }));
    let mut postings = Vec::new();
    let encode_page = |page| {
        postings.clear();
        let end = layout.first_key(page + 1);
        for (stretch, rest) in (0..).zip(&mut rests) {
            let keys;
            (keys, *rest) = rest.split_at(rest.iter().take_while(|key| **key < end).count());
            postings.extend(keys.iter().map(|key| posting(*key, stretch)));
        }
        layout.encode(page, &mut postings)
    };
    pages.map(encode_page).collect()
}

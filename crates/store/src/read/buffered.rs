//! Reads records that are still in the buffer.
//!
//! A buffer does not tell how large its next records are, so they cannot be reserved for beforehand.
//! Instead, few reads look at a time, and one that finds more than it may keep lets go of it, waits
//! for that much memory, and reads again.

use std::{collections::BTreeMap, sync::Arc};

use bucketlog_buffer::{Buffer, BufferedBlock};
use bucketlog_types::{
    Error, ErrorKind, Generation, Offset, OffsetRange, Result, StoreName, blocking::compute,
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{CHUNK_BYTES, Chunk, Selection, selection::Packed};
use crate::{
    MemoryAccount, Reservation,
    object::{Decompressor, PushTimes},
};

const LOOKS_AT_ONCE: usize = 16;

type Blocks = Arc<Vec<BufferedBlock>>;
type LookKey = (StoreName, Generation, Offset, Offset);
type Look = Shared<BoxFuture<'static, Result<Blocks>>>;

#[derive(Clone)]
pub(super) struct BufferReader {
    buffer: Arc<dyn Buffer>,
    turns: Arc<Semaphore>,
    /// A push wakes all its store's followers, who then share one look, and so one turn.
    looks: Arc<Mutex<BTreeMap<LookKey, Look>>>,
}

impl BufferReader {
    pub fn new(buffer: Arc<dyn Buffer>) -> Self {
        Self {
            buffer,
            turns: Arc::new(Semaphore::new(LOOKS_AT_ONCE)),
            looks: Arc::default(),
        }
    }

    /// The first records of `wanted`, or `None` if the buffer does not hold them.
    pub async fn chunk(
        &self,
        store: &StoreName,
        generation: Generation,
        wanted: OffsetRange,
        selection: &Arc<Selection>,
        account: &MemoryAccount,
    ) -> Result<Option<Chunk>> {
        let (blocks, reservation) = if account.covers_everything() {
            let (blocks, reservation) = self
                .reserved(store, generation, wanted, selection, account)
                .await?;
            (blocks, Some(reservation))
        } else {
            (self.read(store, generation, wanted).await?, None)
        };
        let selection = Arc::clone(selection);
        let chunk = compute(plain_bytes(&blocks), move || {
            decode(&blocks, wanted, &selection, reservation)
        });
        chunk.await.map_err(|cause| {
            cause.context(format_args!(
                "the buffer of store {store} is damaged near offset {}",
                wanted.start
            ))
        })
    }

    /// The first blocks of `wanted`, and the memory for them and their records.
    async fn reserved(
        &self,
        store: &StoreName,
        generation: Generation,
        mut wanted: OffsetRange,
        selection: &Selection,
        account: &MemoryAccount,
    ) -> Result<(Blocks, Reservation)> {
        let blocks = self.look(store, generation, wanted).await?;
        let bytes = memory_for(&blocks, selection);
        if let Some(reservation) = account.try_reserve(bytes) {
            return Ok((blocks, reservation));
        }
        // What is pushed during the wait is not reserved for.
        if let Some(last) = blocks.last() {
            wanted.end = wanted.end.min(last.range().end);
        }
        drop(blocks);
        let reservation = account.reserve(bytes).await?;
        Ok((self.read(store, generation, wanted).await?, reservation))
    }

    /// It runs as a task, so that a stream which is no longer polled keeps no turn.
    fn look(&self, store: &StoreName, generation: Generation, wanted: OffsetRange) -> Look {
        let key = (store.clone(), generation, wanted.start, wanted.end);
        let mut looks = self.looks.lock();
        let look = looks.entry(key.clone()).or_insert_with(|| {
            let reader = self.clone();
            let task = tokio::spawn(async move {
                let _turn = reader.turns.acquire().await;
                let read = reader.read(&key.0, generation, wanted);
                // A buffer that panics must not leave its look behind for later readers to join.
                let blocks = std::panic::AssertUnwindSafe(read).catch_unwind().await;
                reader.looks.lock().remove(&key);
                blocks.ok()
            });
            let outcome = task.map(|joined| {
                joined.ok().flatten().unwrap_or_else(|| {
                    let message = "a read of the buffer ended early; try again";
                    Err(Error::new(ErrorKind::Unavailable, message))
                })
            });
            outcome.boxed().shared()
        });
        look.clone()
    }

    async fn read(
        &self,
        store: &StoreName,
        generation: Generation,
        wanted: OffsetRange,
    ) -> Result<Blocks> {
        let blocks = self.buffer.read(store, generation, wanted, CHUNK_BYTES);
        blocks.await.map(Arc::new)
    }
}

/// The records of `wanted` in blocks that are at hand, or `None` if there is no memory for them now.
pub(super) async fn chunk_of(
    blocks: Vec<BufferedBlock>,
    wanted: OffsetRange,
    selection: &Arc<Selection>,
    account: &MemoryAccount,
) -> Result<Option<Chunk>> {
    let mut reservation = None;
    if account.covers_everything() {
        reservation = account.try_reserve(memory_for(&blocks, selection));
        if reservation.is_none() {
            return Ok(None);
        }
    }
    let (selection, bytes) = (Arc::clone(selection), plain_bytes(&blocks));
    compute(bytes, move || {
        decode(&blocks, wanted, &selection, reservation)
    })
    .await
}

/// What `blocks` and their chunk take together.
fn memory_for(blocks: &[BufferedBlock], selection: &Selection) -> u64 {
    let stored_bytes = blocks.iter().map(|found| found.block.bytes.len() as u64);
    let records = blocks.iter().map(|found| found.block.count).sum();
    stored_bytes.sum::<u64>() + selection.cost(records, plain_bytes(blocks))
}

fn plain_bytes(blocks: &[BufferedBlock]) -> u64 {
    blocks.iter().map(|found| found.block.plain_bytes).sum()
}

fn decode(
    blocks: &[BufferedBlock],
    wanted: OffsetRange,
    selection: &Selection,
    reservation: Option<Reservation>,
) -> Result<Option<Chunk>> {
    if blocks.is_empty() {
        return Ok(None);
    }
    let times = PushTimes::of_blocks(if selection.needs_times() { blocks } else { &[] });
    let packed = blocks.iter().map(|buffered| Packed {
        records: buffered.range(),
        block: &buffered.block,
    });
    // No index has checked the sizes that these blocks claim, so they are believed only so far.
    let likely_bytes = plain_bytes(blocks).min(2 * CHUNK_BYTES);
    let mut decompressor = Decompressor::default();
    let unpack = |block, lines: &mut Vec<u8>| decompressor.append(block, lines);
    let chunk = selection.chunk(packed.collect(), likely_bytes, &times, wanted, unpack)?;
    Ok(Some(match reservation {
        Some(mut reservation) => {
            reservation.shrink_to(if selection.is_plain() {
                plain_bytes(blocks)
            } else {
                chunk.bytes()
            });
            chunk.counted_by(reservation)
        }
        None => chunk,
    }))
}

#[cfg(test)]
mod tests {
    use bucketlog_buffer::{LocalBuffer, LocalOptions};
    use bucketlog_seglog::MemoryLog;
    use bucketlog_types::SystemClock;

    use super::*;

    #[tokio::test]
    async fn readers_at_one_offset_share_a_look_only_while_it_is_under_way() {
        let (log, clock) = (Arc::<MemoryLog>::default(), Arc::new(SystemClock));
        let buffer = LocalBuffer::on_log(log, clock, LocalOptions::default()).await;
        let (reader, store) = (
            BufferReader::new(Arc::new(buffer.unwrap())),
            "a".parse().unwrap(),
        );
        let look = |start| {
            reader.look(
                &store,
                Generation::FIRST,
                OffsetRange::new(Offset::new(start), Offset::MAX),
            )
        };

        let first = look(0);
        assert!(first.ptr_eq(&look(0)) && !first.ptr_eq(&look(1)));
        first.clone().await.unwrap();
        assert!(!first.ptr_eq(&look(0)));
    }
}

//! What a read gives.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bucketlog_buffer::StoreState;
use bucketlog_types::{Error, ErrorKind, Generation, Offset, OffsetRange, Result};
use bytes::Bytes;
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream, Fuse},
};
use serde::de::DeserializeOwned;

/// One or more consecutive records, as JSON Lines.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chunk {
    range: OffsetRange,
    lines: Bytes,
}

impl Chunk {
    /// The part of `lines`, which are the records of `held`, that is `wanted`.
    pub(super) fn cut(lines: Bytes, held: OffsetRange, wanted: OffsetRange) -> Self {
        let range = held.intersect(wanted);
        let skipped = (range.start - held.start)
            .checked_sub(1)
            .and_then(|n| memchr::memchr_iter(b'\n', &lines).nth(n as usize));
        let last = memchr::memrchr_iter(b'\n', &lines).nth((held.end - range.end) as usize);
        let [start, end] = [skipped, last].map(|newline| newline.map_or(0, |at| at + 1));
        Self {
            range,
            lines: lines.slice(start.min(end)..end),
        }
    }

    /// The offsets of its records.
    pub fn range(&self) -> OffsetRange {
        self.range
    }

    /// The records, each with its newline.
    pub fn lines(&self) -> &Bytes {
        &self.lines
    }

    /// Each record, without its newline, and its offset.
    pub fn records(&self) -> impl Iterator<Item = (Offset, &[u8])> {
        let mut start = 0;
        (0..)
            .zip(memchr::memchr_iter(b'\n', &self.lines))
            .map(move |(index, newline)| {
                (
                    self.range.start + index,
                    &self.lines[std::mem::replace(&mut start, newline + 1)..newline],
                )
            })
    }
}

/// The [`Chunk`]s of a range, in order and without gaps. After an error it ends.
///
/// Dropping it stops its downloads.
pub struct RecordStream {
    generation: Generation,
    store_count: u64,
    range: OffsetRange,
    chunks: Fuse<BoxStream<'static, Result<Chunk>>>,
}

impl RecordStream {
    pub(crate) fn new(
        state: &StoreState,
        range: OffsetRange,
        chunks: BoxStream<'static, Result<Chunk>>,
    ) -> Self {
        Self {
            generation: state.generation,
            store_count: state.count.get(),
            range,
            chunks: chunks.fuse(),
        }
    }

    /// The generation that its offsets belong to.
    pub fn generation(&self) -> Generation {
        self.generation
    }

    /// The store's count when the read began.
    pub fn store_count(&self) -> u64 {
        self.store_count
    }

    /// The offsets that it gives in all. When it follows without a limit, the end is [`Offset::MAX`].
    pub fn range(&self) -> OffsetRange {
        self.range
    }

    /// The next chunk, or `None` at the end. Dropping the future loses nothing.
    ///
    /// # Errors
    ///
    /// `NotFound` or `Trimmed` if a delete or a trim has overtaken the read, `Damaged` for records
    /// that are not as they were written, and `Unavailable` or `Setup` if the bucket or the buffer fails.
    pub async fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        self.try_next().await
    }

    /// Deserialises each record. One that is not a `T` is an error that names its offset, and the
    /// stream goes on after it.
    pub fn values<T: DeserializeOwned + Send + 'static>(
        self,
    ) -> impl Stream<Item = Result<T>> + Send + Unpin {
        let parse = |(offset, record): (Offset, &[u8])| {
            serde_json::from_slice(record).map_err(|cause| {
                Error::new(
                    ErrorKind::InvalidInput,
                    format!("the record at offset {offset}: {cause}"),
                )
            })
        };
        self.map_ok(move |chunk| stream::iter(chunk.records().map(parse).collect::<Vec<_>>()))
            .try_flatten()
    }

    /// All the records as JSON Lines, in memory.
    ///
    /// # Errors
    ///
    /// Those of [`next_chunk`](Self::next_chunk).
    pub async fn read_to_end(mut self) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        while let Some(chunk) = self.next_chunk().await? {
            lines.extend_from_slice(&chunk.lines);
        }
        Ok(lines)
    }
}

impl Stream for RecordStream {
    type Item = Result<Chunk>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.chunks.poll_next_unpin(context)
    }
}

impl fmt::Debug for RecordStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordStream")
            .field("generation", &self.generation)
            .field("range", &self.range)
            .finish()
    }
}

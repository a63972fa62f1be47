//! A read that has begun.

use std::{
    fmt,
    pin::{Pin, pin},
    task::{Context, Poll},
};

use bucketlog_types::{Error, Generation, Offset, OffsetRange, Result};
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream, Fuse},
};
use serde::de::DeserializeOwned;

use super::{Chunk, Record};

/// The records of a read. Waiting for the next can be cancelled, as by a timeout, and loses none.
///
/// As a [`Stream`] it gives [`Chunk`]s, and ends with its first error.
pub struct RecordStream {
    generation: Generation,
    range: OffsetRange,
    store_count: u64,
    chunks: Fuse<BoxStream<'static, Result<Chunk>>>,
    /// The rest of a chunk that is being taken record by record.
    begun: Option<Chunk>,
    position: Offset,
    /// It is given again and again, so that a failed read never looks complete.
    failure: Option<Error>,
}

impl RecordStream {
    pub(super) fn new(
        generation: Generation,
        range: OffsetRange,
        store_count: u64,
        position: Offset,
        chunks: BoxStream<'static, Result<Chunk>>,
    ) -> Self {
        Self {
            generation,
            range,
            store_count,
            chunks: chunks.fuse(),
            begun: None,
            position,
            failure: None,
        }
    }

    /// The generation that its offsets belong to.
    pub fn generation(&self) -> Generation {
        self.generation
    }

    /// The offsets that it reads or searches. A follower's may end at [`Offset::MAX`].
    pub fn range(&self) -> OffsetRange {
        self.range
    }

    /// The store's count when the read began.
    pub fn store_count(&self) -> u64 {
        self.store_count
    }

    /// The next records, or `None` when the read is complete.
    ///
    /// # Errors
    ///
    /// `Unavailable` after an outage longer than [`retry_for`](crate::Client::retry_for). `NotFound` or
    /// `Conflict` if the store was deleted or recovered, `Trimmed` if a trim has passed the read, and
    /// `Damaged`. Every later call gives the same error.
    pub async fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let chunk = self.take_chunk().await?;
        if let Some(chunk) = &chunk {
            self.position = chunk.next_offset();
        }
        Ok(chunk)
    }

    /// The next record, or `None` when the read is complete.
    ///
    /// # Errors
    ///
    /// Those of [`next_chunk`](Self::next_chunk).
    pub async fn next_record(&mut self) -> Result<Option<Record>> {
        while let Some(mut chunk) = self.take_chunk().await? {
            let record = chunk.take_first();
            match &record {
                Some(record) if !chunk.lines().is_empty() => {
                    self.position = record.offset + 1;
                    self.begun = Some(chunk);
                }
                _ => self.position = chunk.next_offset(),
            }
            if record.is_some() {
                return Ok(record);
            }
        }
        Ok(None)
    }

    /// The records as values. One that is no `T` is an error, after which the stream goes on.
    pub fn values<T: DeserializeOwned>(self) -> impl Stream<Item = Result<T>> + Send + Unpin {
        let next =
            async |mut read: Self| Ok(read.next_record().await?.map(|record| (record, read)));
        (stream::try_unfold(self, next).boxed()).map(|record: Result<Record>| record?.parse())
    }

    /// All the records as JSON Lines, in memory.
    ///
    /// # Errors
    ///
    /// Those of [`next_chunk`](Self::next_chunk).
    pub async fn read_to_end(mut self) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        while let Some(chunk) = self.next_chunk().await? {
            lines.extend_from_slice(chunk.lines());
        }
        Ok(lines)
    }

    /// In a read that goes forwards, the offset below which all is given or passed over.
    pub(crate) fn position(&self) -> Offset {
        self.position
    }

    async fn take_chunk(&mut self) -> Result<Option<Chunk>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if self.begun.is_some() {
            return Ok(self.begun.take());
        }
        let next = self.chunks.next().await.transpose();
        next.inspect_err(|failure| self.failure = Some(failure.clone()))
    }
}

impl Stream for RecordStream {
    type Item = Result<Chunk>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.failure.is_some() {
            return Poll::Ready(None);
        }
        // A new future each time will do, because dropping one loses nothing.
        pin!(self.next_chunk()).poll(context).map(Result::transpose)
    }
}

impl fmt::Debug for RecordStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordStream")
            .field("generation", &self.generation)
            .field("range", &self.range)
            .finish_non_exhaustive()
    }
}

//! What a read gives.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bucketlog_buffer::StoreState;
use bucketlog_types::{Error, ErrorKind, Generation, Offset, OffsetRange, Result};
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, Fuse},
};
use serde::de::DeserializeOwned;

use super::{
    Chunk, Envelope, Selection,
    options::Extent,
    search::{self, Chunks, Walk},
};

/// The [`Chunk`]s of a range, in order and without gaps. After an error it ends.
///
/// Dropping it stops its downloads.
pub struct RecordStream {
    generation: Generation,
    store_count: u64,
    range: OffsetRange,
    has_envelopes: bool,
    /// Until the first poll, [`Self::envelopes`] can still ask for push times.
    unstarted: Option<(Walk, Extent, Selection)>,
    chunks: Fuse<Chunks>,
}

impl RecordStream {
    pub(crate) fn new(
        state: &StoreState,
        extent: Extent,
        selection: Selection,
        walk: Walk,
    ) -> Self {
        Self {
            generation: state.generation,
            store_count: state.count.get(),
            range: extent.range,
            has_envelopes: selection.has_envelopes,
            unstarted: Some((walk, extent, selection)),
            chunks: stream::empty().boxed().fuse(),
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
    ///
    /// For a search, these are the offsets that it looks through, unless it reaches its limit first.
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
        self.parsed(|line| serde_json::from_slice(line))
    }

    /// Like [`values`](Self::values), with each record's offset and push time.
    ///
    /// Call it before taking any chunk, or else read with [`envelope`](crate::ReadOptions::envelope).
    /// Otherwise its one item is an error.
    pub fn envelopes<T: DeserializeOwned + Send + 'static>(
        mut self,
    ) -> impl Stream<Item = Result<Envelope<T>>> + Send + Unpin {
        if !self.has_envelopes && self.unstarted.is_none() {
            let message = "the stream has begun without push times; read with `envelope(true)`";
            let refusal = Err(Error::new(ErrorKind::InvalidInput, message));
            self.chunks = stream::iter([refusal]).boxed().fuse();
        }
        self.has_envelopes = true;
        self.parsed(Envelope::parse)
    }

    fn parsed<T: Send + 'static>(
        self,
        parse: fn(&[u8]) -> serde_json::Result<T>,
    ) -> impl Stream<Item = Result<T>> + Send + Unpin {
        let parse = move |(offset, line): (Offset, &[u8])| {
            parse(line).map_err(|cause| {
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
            lines.extend_from_slice(chunk.lines());
        }
        Ok(lines)
    }
}

impl Stream for RecordStream {
    type Item = Result<Chunk>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some((walk, extent, mut selection)) = self.unstarted.take() {
            selection.has_envelopes = self.has_envelopes;
            self.chunks = search::chunks(walk, extent, selection).fuse();
        }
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

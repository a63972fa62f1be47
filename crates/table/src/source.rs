//! Where a table gets its records.

use bucketlog::{
    BucketReader, Bytes, Generation, OffsetRange, ReadOptions, RecordStream, Result,
    SequentialStore, StoreInfo, StoreName, Stream, async_trait,
};
use futures_util::{StreamExt, TryStreamExt};

/// Pieces of whole lines, each a record in its [envelope](ReadOptions::envelope).
pub type EnvelopeStream = std::pin::Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>;

/// Stores that can be read: a [`SequentialStore`], a [`BucketReader`], or a client of a server.
///
/// Implement it under [`#[async_trait]`](bucketlog::async_trait). A method that a later release adds
/// will have a default.
///
/// # Errors
///
/// Those of [`SequentialStore::info`] and [`SequentialStore::get_stream`].
#[async_trait]
pub trait Source: Send + Sync {
    /// Describes the store as it is now.
    async fn describe(&self, store: &StoreName) -> Result<StoreInfo>;

    /// Reads all records in `range`, if the store is still in `generation`.
    async fn envelopes(
        &self,
        store: &StoreName,
        generation: Generation,
        range: OffsetRange,
    ) -> Result<EnvelopeStream>;
}

#[async_trait]
impl Source for SequentialStore {
    async fn describe(&self, store: &StoreName) -> Result<StoreInfo> {
        self.info(store).await
    }

    async fn envelopes(
        &self,
        store: &StoreName,
        generation: Generation,
        range: OffsetRange,
    ) -> Result<EnvelopeStream> {
        self.get_stream(store, options(generation, range))
            .await
            .map(lines)
    }
}

#[async_trait]
impl Source for BucketReader {
    async fn describe(&self, store: &StoreName) -> Result<StoreInfo> {
        self.info(store).await
    }

    async fn envelopes(
        &self,
        store: &StoreName,
        generation: Generation,
        range: OffsetRange,
    ) -> Result<EnvelopeStream> {
        self.get_stream(store, options(generation, range))
            .await
            .map(lines)
    }
}

fn options(generation: Generation, range: OffsetRange) -> ReadOptions {
    let options = ReadOptions::default().offset(range.start).before(range.end);
    options.generation(generation).envelope(true)
}

fn lines(records: RecordStream) -> EnvelopeStream {
    records.map_ok(|chunk| chunk.lines().clone()).boxed()
}

//! A read that has begun, or that waits for its store. Its reply begins either way, since clients
//! and proxies give up on a request that has no answer.

use std::sync::{Arc, OnceLock};

use bucketlog::{Chunk, ErrorKind, Generation, Offset, OffsetRange, Result};
use futures_util::{StreamExt, TryFutureExt, stream::BoxStream};

use super::Source;
use crate::request::ReadRequest;

pub(crate) struct Opened {
    /// It is set before the first chunk.
    pub generation: Arc<OnceLock<Generation>>,
    pub range: OffsetRange,
    /// The store's count when the read began.
    pub count: u64,
    pub chunks: BoxStream<'static, Result<Chunk>>,
}

impl Opened {
    pub async fn new(source: &Source, store: &str, request: &ReadRequest) -> Result<Self> {
        let mut at_once = request.clone();
        at_once.wait.take_if(|_| request.follows());
        match source.records(store, &at_once).await {
            Ok(records) => Ok(Self {
                generation: Arc::new(records.generation().into()),
                range: records.range(),
                count: records.store_count(),
                chunks: records.boxed(),
            }),
            Err(missing) if missing.kind() == ErrorKind::NotFound && request.waits() => Ok(
                Self::waiting(source.clone(), store.to_owned(), request.clone()),
            ),
            Err(refusal) => Err(refusal),
        }
    }

    fn waiting(source: Source, store: String, mut request: ReadRequest) -> Self {
        // Every record is new to this reader, also if the store is there at the next look.
        (request.last, request.last_before) = (None, None);
        let range = OffsetRange::new(request.offset.unwrap_or(0).into(), Offset::MAX);
        let generation = Arc::<OnceLock<_>>::default();
        let found = Arc::clone(&generation);
        let created = async move {
            let records = source.records(&store, &request).await?;
            found.set(records.generation()).ok();
            Ok(records)
        };
        Self {
            generation,
            range,
            count: 0,
            chunks: created.try_flatten_stream().boxed(),
        }
    }
}

//! A follower that outlives a restart of the database. It goes on from the offset that it reached, in
//! the same generation, so each record comes once.

use std::time::Duration;

use bucketlog::{
    Error, ErrorKind, Generation, OffsetRange, RecordStream, Result, SequentialStore, StoreName,
};
use bucketlog_server::wire::ReadRequest;
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::{OpenedRead, patience::Patience};

pub async fn follow(
    stores: &SequentialStore,
    store: &StoreName,
    request: ReadRequest,
    retry_for: Duration,
) -> Result<OpenedRead> {
    let records = stores
        .get_stream(store.as_str(), request.read_options()?)
        .await?;
    let (generation, range) = (records.generation(), records.range());
    let follower = Follower {
        stores: stores.clone(),
        store: store.clone(),
        request,
        generation,
        rest: range,
        records: Some(records),
        retry_for,
    };
    let chunks = stream::try_unfold(follower, async |mut follower| {
        Ok(follower.next_lines().await?.map(|lines| (lines, follower)))
    });
    Ok(OpenedRead {
        generation,
        range,
        chunks: chunks.boxed(),
    })
}

struct Follower {
    stores: SequentialStore,
    store: StoreName,
    request: ReadRequest,
    generation: Generation,
    /// The records that are still to be given.
    rest: OffsetRange,
    /// `None` after a failure.
    records: Option<RecordStream>,
    retry_for: Duration,
}

impl Follower {
    async fn next_lines(&mut self) -> Result<Option<Bytes>> {
        let mut patience = Patience::new(self.retry_for);
        loop {
            let cause = match self.attempt(&mut patience).await {
                Err(cause) if cause.kind() == ErrorKind::Unavailable => cause,
                outcome => return outcome,
            };
            if !patience.wait().await {
                let message = format!(
                    "{cause}; --retry-for has run out, and the next offset is {}",
                    self.rest.start
                );
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
        }
    }

    async fn attempt(&mut self, patience: &mut Patience) -> Result<Option<Bytes>> {
        let mut records = match self.records.take() {
            Some(records) => records,
            None => {
                let rest = self.request.narrowed_to(self.generation, self.rest);
                (self
                    .stores
                    .get_stream(self.store.as_str(), rest.read_options()?))
                .await?
            }
        };
        // The outage is over, although a quiet store gives no record to show it.
        if self.rest.start.get() >= records.store_count() {
            *patience = Patience::new(self.retry_for);
        }
        let chunk = records.next_chunk().await?;
        self.records = Some(records);
        Ok(chunk.map(|chunk| {
            self.rest.start = chunk.range().end;
            chunk.lines().clone()
        }))
    }
}

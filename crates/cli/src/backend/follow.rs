//! A follower that outlives a restart of the database. It goes on from the offset that it reached, in
//! the same generation, so each record comes once.

use std::time::Duration;

use bucketlog::{Error, ErrorKind, RecordStream, Result, SequentialStore, StoreName};
use bucketlog_server::wire::{ReadRequest, Remainder, ToReadOptions};
use futures_util::{StreamExt, stream};

use super::{OpenedRead, Patience, Piece};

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
        rest: Remainder::new(&request, generation, range, records.store_count()),
        records: Some(records),
        retry_for,
    };
    let pieces = stream::try_unfold(follower, async |mut follower| {
        Ok(follower.next_piece().await?.map(|piece| (piece, follower)))
    });
    Ok(OpenedRead {
        generation,
        range,
        pieces: pieces.boxed(),
    })
}

struct Follower {
    stores: SequentialStore,
    store: StoreName,
    rest: Remainder,
    /// `None` after a failure.
    records: Option<RecordStream>,
    retry_for: Duration,
}

impl Follower {
    async fn next_piece(&mut self) -> Result<Option<Piece>> {
        let mut patience = Patience::new(self.retry_for);
        loop {
            let cause = match self.attempt(&mut patience).await {
                Err(cause) if cause.kind() == ErrorKind::Unavailable => cause,
                outcome => return outcome,
            };
            if !patience.wait().await {
                let message = format!(
                    "{cause}; --retry-for has run out, and the next offset is {}",
                    self.rest.next
                );
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
        }
    }

    async fn attempt(&mut self, patience: &mut Patience) -> Result<Option<Piece>> {
        let mut records = match self.records.take() {
            Some(records) => records,
            None => {
                let options = self.rest.request.read_options()?;
                let records = self.stores.get_stream(self.store.as_str(), options).await?;
                self.rest.reopened_at(records.range().start);
                records
            }
        };
        // The outage is over, although a quiet store gives no record to show it.
        if self.rest.next.get() >= records.store_count() {
            *patience = Patience::new(self.retry_for);
        }
        let piece = records.next_chunk().await?.map(Piece::from);
        self.records = Some(records);
        if let Some(piece) = &piece {
            self.rest.pass(&piece.runs, piece.next);
        }
        Ok(piece)
    }
}

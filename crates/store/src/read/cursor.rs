//! Walks a range, and asks at each step where its next record is now.
//!
//! A record is committed to reporting before it leaves the buffer, so it is always in one of the two.

use std::sync::Arc;

use bucketlog_buffer::StoreState;
use bucketlog_reporting::PersistedObject;
use bucketlog_types::{Error, ErrorKind, Generation, OffsetRange, Result, StoreName};
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{
    Chunk, ReadOptions, Reader, RecordStream, check_not_trimmed, download::Usage, tail::Tail,
};
use crate::{MemoryAccount, states::States};

const OBJECTS_IN_A_PAGE: usize = 64;

impl Reader {
    pub async fn get_stream(
        self: &Arc<Self>,
        store: StoreName,
        options: ReadOptions,
        account: MemoryAccount,
    ) -> Result<RecordStream> {
        let state = self.buffer.live_state(&store).await?;
        let range = options.range_in(&state)?;
        let cursor = Cursor {
            reader: Arc::clone(self),
            store,
            generation: state.generation,
            rest: range,
            account,
            downloads: None,
            tail: Tail::default(),
        };
        let chunks = stream::try_unfold(cursor, async |mut cursor| {
            Ok(cursor.next().await?.map(|chunk| (chunk, cursor)))
        });
        Ok(RecordStream::new(&state, range, chunks.boxed()))
    }
}

struct Cursor {
    reader: Arc<Reader>,
    store: StoreName,
    generation: Generation,
    rest: OffsetRange,
    account: MemoryAccount,
    downloads: Option<BoxStream<'static, Result<Chunk>>>,
    tail: Tail,
}

impl Cursor {
    async fn next(&mut self) -> Result<Option<Chunk>> {
        while !self.rest.is_empty() {
            if let Some(chunk) = self.step().await? {
                self.rest.start = chunk.range().end;
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }

    /// Gives `None` when it has to look again.
    async fn step(&mut self) -> Result<Option<Chunk>> {
        if self.tail.is_caught_up() {
            let pushed = self.tail.next(self.generation, self.rest, &self.account);
            return self.reader.scheduler.until_stopping(pushed).await;
        }
        let downloaded = match &mut self.downloads {
            Some(downloads) => downloads.next().await,
            None => None,
        };
        // Asked after the download, since a delete or a trim is the better account of a missing object.
        let state = self
            .reader
            .buffer
            .state_in(&self.store, self.generation)
            .await?;
        check_not_trimmed(&self.store, self.rest.start, state.first_offset)?;
        if let Some(chunk) = downloaded {
            return chunk.map(Some);
        }
        if self.rest.start < state.count {
            self.tail = Tail::Behind;
        }
        self.downloads = (self.rest.start < state.emptied).then(|| self.start_downloads(&state));
        if self.downloads.is_some() {
            return Ok(None);
        }

        let buffer = &self.reader.buffer;
        if self.rest.start >= state.count {
            if self.tail.reach_end(&**buffer, &self.store) {
                return Ok(None);
            }
            let pushed = buffer.wait_for_push(&self.store, self.generation, self.rest.start);
            return self
                .reader
                .scheduler
                .until_stopping(pushed)
                .await
                .map(|()| None);
        }
        (self.reader.buffer_reader)
            .chunk(&self.store, self.generation, self.rest, &self.account)
            .await
    }

    fn start_downloads(&self, state: &StoreState) -> BoxStream<'static, Result<Chunk>> {
        let range = OffsetRange::new(self.rest.start, self.rest.end.min(state.emptied));
        let usage = Usage {
            reporting: Arc::clone(&self.reader.reporting),
            generation: self.generation,
        };
        self.reader.downloader.chunks(
            objects_in(usage.clone(), self.store.clone(), range),
            range,
            Some(usage),
            &self.account,
        )
    }
}

/// The objects that hold `range`, which must be all there.
fn objects_in(
    usage: Usage,
    store: StoreName,
    range: OffsetRange,
) -> impl Stream<Item = Result<PersistedObject>> {
    let pages = stream::try_unfold((usage, store, range), async |(usage, store, mut rest)| {
        if rest.is_empty() {
            return Ok(None);
        }
        let page = usage
            .reporting
            .get_objects(&store, usage.generation, rest, OBJECTS_IN_A_PAGE)
            .await?;
        match (page.first(), page.last()) {
            (Some(first), Some(last)) if first.key.range.start <= rest.start => {
                rest.start = last.key.range.end
            }
            _ => {
                let message = format!(
                    "reporting lists no object for offset {} of store {store}",
                    rest.start
                );
                return Err(Error::new(ErrorKind::Damaged, message));
            }
        }
        Ok(Some((stream::iter(page).map(Ok), (usage, store, rest))))
    });
    pages.try_flatten()
}

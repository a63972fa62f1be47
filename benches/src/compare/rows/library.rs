//! A store in this process, for the rows that must reach its bucket or time single calls.

use std::{ops::Range, path::Path, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use bucketlog::{
    Options, Parts, ReadOptions, Records, SequentialStore, SystemClock,
    bucket::{Bucket, DirectoryBucket, Page, Put},
    buffer::LocalBuffer,
    reporting::LocalReporting,
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Runtime;

use super::STORE;
use crate::bench::Bench;

/// A bulk push goes in pieces of this many records, two at a time, much as the command's does.
const PIECE: usize = 8000;

pub struct Library {
    pub store: SequentialStore,
    pub runtime: Runtime,
}

impl Library {
    /// Opens `dir`, with `delay` added to each request to its bucket.
    pub fn open(dir: &Path, options: Options, delay: Duration) -> Result<Self> {
        let inner = DirectoryBucket::new(dir.join("objects"));
        Self::open_on(dir, options, Arc::new(Delayed { inner, delay }))
    }

    pub fn open_on(dir: &Path, options: Options, bucket: Arc<dyn Bucket>) -> Result<Self> {
        let runtime = Runtime::new()?;
        let store = runtime.block_on(async {
            let clock = Arc::new(SystemClock);
            let buffer = LocalBuffer::open(dir, clock.clone()).await?;
            let reporting = LocalReporting::open(dir.join("reporting")).await?;
            let parts = Parts::new(Arc::new(buffer), Arc::new(reporting), bucket, clock);
            SequentialStore::new(parts, options).await
        })?;
        Ok(Self { store, runtime })
    }

    /// Checks and pushes about `bytes` of records, flushes, and gives their number.
    pub fn fill(&self, bench: &Bench, bytes: u64) -> Result<u64> {
        self.fill_by(bench, bytes, 2)
    }

    /// The same, with so many pushes under way.
    pub fn fill_by(&self, bench: &Bench, bytes: u64, at_once: usize) -> Result<u64> {
        let piece = Bytes::from(bench.data.lines(PIECE));
        let pieces = bytes.div_ceil(piece.len() as u64);
        let push = |_| async {
            let piece = piece.clone();
            let records = tokio::task::spawn_blocking(|| Records::parse(piece)).await??;
            self.store.push(STORE, records).await?;
            anyhow::Ok(())
        };
        self.runtime.block_on(async {
            stream::iter(0..pieces)
                .map(push)
                .buffered(at_once)
                .try_collect::<()>()
                .await?;
            self.store.flush(STORE).await?;
            Ok(pieces * PIECE as u64)
        })
    }

    /// Reads these offsets, and checks that all of them came.
    pub fn read(&self, offsets: Range<u64>) -> Result<()> {
        let wanted = offsets.end - offsets.start;
        self.runtime.block_on(async {
            let options = ReadOptions::default().offset(offsets.start).limit(wanted);
            let mut chunks = self.store.get_stream(STORE, options).await?;
            let mut found = 0;
            while let Some(chunk) = chunks.try_next().await? {
                found += chunk.range().count();
            }
            ensure!(found == wanted, "a read of {wanted} records gave {found}");
            Ok(())
        })
    }

    pub fn close(self) -> Result<()> {
        Ok(self.runtime.block_on(self.store.close())?)
    }
}

pub struct Delayed<B> {
    pub inner: B,
    pub delay: Duration,
}

impl<B> Delayed<B> {
    async fn late(&self) -> &B {
        // Even a sleep of no length waits for the timer's next tick.
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        &self.inner
    }
}

#[async_trait]
impl<B: Bucket> Bucket for Delayed<B> {
    fn address(&self) -> String {
        self.inner.address()
    }

    async fn put_new(&self, key: &str, body: Bytes) -> bucketlog::Result<Put> {
        self.late().await.put_new(key, body).await
    }

    async fn get(&self, key: &str, range: Option<Range<u64>>) -> bucketlog::Result<Option<Bytes>> {
        self.late().await.get(key, range).await
    }

    async fn list(&self, prefix: &str, page: Option<String>) -> bucketlog::Result<Page> {
        self.late().await.list(prefix, page).await
    }

    async fn delete(&self, keys: &[String]) -> bucketlog::Result<()> {
        self.late().await.delete(keys).await
    }
}

//! From the flags to the stores, wherever they are, so that flags and output are the same for all.

mod absent;
mod diskless;
mod follow;
mod open;
mod postgres;
mod remote;
mod serving;

use std::{sync::Arc, time::Duration};

use absent::Absent;
use bucketlog::{
    BucketReader, ChangeStores, Error, ErrorKind, ListOptions, MergedStream, ReadOptions,
    ReadStores, RecordStream, Result, SequentialStore, StoreName, StoreSet,
    query::{doubts, hints, index_hint},
};
use bucketlog_client::Client;
pub use diskless::BufferPlace;
use futures_util::{StreamExt, stream};
pub use open::{Access, open_bucket, open_to_serve, peek_at_the_copy, recover, with};
use tokio::time::timeout;

/// The library has its own, lower limits on the steps that take memory.
const STORES_AT_ONCE: usize = 8;

/// In an outage of the bucket, a command goes on after this long with the rules of its own file.
const COPY_WAIT: Duration = Duration::from_secs(2);

pub enum Backend {
    /// A directory or a database that this process has opened.
    Local(Arc<SequentialStore>),
    Server(Arc<Client>),
    Bucket(BucketReader),
    /// It must be opened anew to see the stores that others create.
    Absent(Absent),
}

impl Backend {
    pub fn reader(&self) -> &dyn ReadStores {
        match self {
            Self::Local(stores) => &**stores,
            Self::Server(client) => &**client,
            Self::Bucket(reader) => reader,
            Self::Absent(absent) => absent,
        }
    }

    /// The way to change `store`.
    pub fn writer(&self, store: &str) -> Result<Arc<dyn ChangeStores>> {
        match self {
            Self::Local(stores) => Ok(stores.clone()),
            Self::Server(client) => Ok(client.clone()),
            Self::Bucket(_) => Err(read_only()),
            Self::Absent(absent) => absent.not_found(store),
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent(_))
    }

    /// Begins a read, in which a follower waits out an outage of up to `retry_for`. A client does that by itself.
    pub async fn read(
        &self,
        store: &str,
        options: ReadOptions,
        retry_for: Duration,
    ) -> Result<RecordStream> {
        match self.without_retries().filter(|_| options.follow) {
            Some(stores) => follow::follow(stores, store, options, retry_for).await,
            None => self.reader().get_stream(store, options).await,
        }
    }

    /// The stores, if they give up at an outage.
    fn without_retries(&self) -> Option<Arc<dyn ReadStores>> {
        match self {
            Self::Local(stores) => Some(stores.clone()),
            Self::Bucket(reader) => Some(Arc::new(reader.clone())),
            Self::Server(_) | Self::Absent(_) => None,
        }
    }

    /// The same for several stores.
    pub async fn read_stores(
        &self,
        set: StoreSet,
        options: ReadOptions,
        retry_for: Duration,
    ) -> Result<MergedStream> {
        let records = self
            .reader()
            .read_stores(set.clone(), options.clone())
            .await?;
        let Some(stores) = self.without_retries().filter(|_| options.follow) else {
            return Ok(records);
        };
        Ok(records.resuming(retry_for, move |position| {
            let (stores, options) = (Arc::clone(&stores), options.clone());
            let set = set.clone().resume_at(position);
            async move { stores.read_stores(set, options).await }
        }))
    }

    /// Does `work` to `store`, or else to every store. Then one store's damage stops no other.
    pub async fn one_or_each<T>(
        &self,
        store: Option<StoreName>,
        work: impl AsyncFn(StoreName) -> Result<T>,
    ) -> Result<Vec<T>> {
        if let Some(store) = store {
            return Ok(vec![work(store).await?]);
        }
        let (mut all, mut failure) = (Vec::new(), None);
        let stores = (self
            .reader()
            .list_with(ListOptions::default().fields(false)))
        .await?;
        let each = stream::iter(stores).map(|store| work(store.name));
        let mut each = each.buffered(STORES_AT_ONCE);
        while let Some(outcome) = each.next().await {
            match outcome {
                Ok(done) => all.push(done),
                Err(deleted) if deleted.kind() == ErrorKind::NotFound => {}
                Err(cause) if cause.kind() == ErrorKind::Damaged => {
                    failure = failure.or(Some(cause))
                }
                Err(cause) => return Err(cause),
            }
        }
        failure.map_or(Ok(all), Err)
    }

    /// The hints for a search of `set` that has `found` so many records, and `took` so long.
    pub async fn hints(
        &self,
        set: &StoreSet,
        search: &ReadOptions,
        found: u64,
        took: Duration,
    ) -> Vec<String> {
        let mut all = match self {
            Self::Absent(absent) => return vec![absent.hint()],
            _ if found == 0 => hints(self.reader(), set, search).await,
            _ => doubts(self.reader(), set, search, Vec::new()).await,
        };
        all.extend(index_hint(self.reader(), set, search, took).await);
        all
    }

    /// Flushes one store, or all. Where no server runs, the rules' retention and merging then get their turn.
    pub async fn flush(&self, store: Option<&str>) -> Result<()> {
        if self.is_absent() && store.is_none() {
            return Ok(());
        }
        self.writer(store.unwrap_or_default())?.flush(store).await?;
        match self {
            Self::Local(stores) if !stores.settings().rules.is_empty() => {
                stores.apply_rules().await
            }
            _ => Ok(()),
        }
    }

    /// Gives local stores the rules of the bucket's copy, if the bucket answers. They drop nothing until it has.
    pub async fn read_the_rules(&self) {
        if let Self::Local(stores) = self {
            timeout(COPY_WAIT, stores.configuration()).await.ok();
        }
    }

    async fn close(&self) -> Result<()> {
        match self {
            Self::Local(stores) => stores.close().await,
            _ => Ok(()),
        }
    }
}

fn read_only() -> Error {
    let message =
        "--bucket-only changes nothing; leave it out, and work through the bucket's writer";
    Error::new(ErrorKind::InvalidInput, message)
}

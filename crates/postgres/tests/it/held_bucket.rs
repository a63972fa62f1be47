//! A bucket whose uploads wait until a test lets them go.

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use bucketlog_s3::{Bucket, Page, Put};
use bucketlog_types::Result;
use bytes::Bytes;
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::support::PATIENCE;

pub struct HeldBucket {
    inner: Arc<dyn Bucket>,
    uploads: watch::Sender<usize>,
    released: CancellationToken,
}

impl HeldBucket {
    pub fn around(inner: Arc<dyn Bucket>) -> Arc<Self> {
        Arc::new(Self {
            inner,
            uploads: watch::Sender::new(0),
            released: CancellationToken::new(),
        })
    }

    pub async fn wait_for_uploads(&self, count: usize) {
        let mut uploads = self.uploads.subscribe();
        let begun = timeout(PATIENCE, uploads.wait_for(|&begun| begun >= count)).await;
        begun.unwrap().unwrap();
    }

    pub fn release(&self) {
        self.released.cancel();
    }
}

#[async_trait]
impl Bucket for HeldBucket {
    fn address(&self) -> String {
        self.inner.address()
    }

    async fn put_new(&self, key: &str, body: Bytes) -> Result<Put> {
        // The bucket's own notes, such as its claim, begin so.
        if !key.starts_with('_') {
            self.uploads.send_modify(|begun| *begun += 1);
            self.released.cancelled().await;
        }
        self.inner.put_new(key, body).await
    }

    async fn get(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        self.inner.get(key, range).await
    }

    async fn list(&self, prefix: &str, page: Option<String>) -> Result<Page> {
        self.inner.list(prefix, page).await
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        self.inner.delete(keys).await
    }
}

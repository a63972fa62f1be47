//! The bucket alone.

use async_trait::async_trait;
use bucketlog::{
    BucketReader, Cursor, CursorName, Error, ErrorKind, Generation, ListOptions, Merged, Offset,
    Result, StoreInfo, StoreName, Verification,
};
use bucketlog_server::wire::{ReadRequest, ToReadOptions};

use super::{Backend, Cut, Expected, OpenedRead, Period, PushPiece, Receipt};

pub fn read_only() -> Error {
    let message = "--bucket-only serves only list, info, verify, table, listing cursors, and read without --follow; \
                   leave it out, and work through the bucket's writer";
    Error::new(ErrorKind::InvalidInput, message)
}

#[async_trait]
impl Backend for BucketReader {
    async fn push(&self, _: &StoreName, _: PushPiece, _: Expected) -> Result<Receipt> {
        Err(read_only())
    }

    async fn read(&self, store: &StoreName, request: ReadRequest) -> Result<OpenedRead> {
        Ok(self
            .get_stream(store.as_str(), request.read_options()?)
            .await?
            .into())
    }

    async fn flush(&self, _: Option<&StoreName>) -> Result<()> {
        Err(read_only())
    }

    async fn list(&self, prefix: &str, with_fields: bool) -> Result<Vec<StoreInfo>> {
        self.list_with(ListOptions::default().prefix(prefix).fields(with_fields))
            .await
    }

    async fn info(&self, store: &StoreName) -> Result<StoreInfo> {
        self.info(store.as_str()).await
    }

    async fn object_addresses(&self, store: &StoreName, period: Period) -> Result<Vec<String>> {
        self.object_addresses_between(store.as_str(), period.since, period.until)
            .await
    }

    async fn cursors(&self, store: &StoreName) -> Result<(Generation, Vec<Cursor>)> {
        let found = self.cursors(store.as_str()).await?;
        Ok((found.generation, found.cursors))
    }

    async fn set_cursor(
        &self,
        _: &StoreName,
        _: &CursorName,
        _: Offset,
        _: Expected,
    ) -> Result<Cursor> {
        Err(read_only())
    }

    async fn delete_cursor(&self, _: &StoreName, _: &CursorName) -> Result<bool> {
        Err(read_only())
    }

    async fn close_store(&self, _: &StoreName, _: Option<Generation>) -> Result<u64> {
        Err(read_only())
    }

    async fn delete(&self, _: &StoreName, _: Option<Generation>) -> Result<bool> {
        Err(read_only())
    }

    async fn trim(&self, _: &StoreName, _: Cut) -> Result<Offset> {
        Err(read_only())
    }

    async fn merge(&self, _: &StoreName) -> Result<Merged> {
        Err(read_only())
    }

    async fn verify(&self, store: Option<&StoreName>) -> Result<Verification> {
        self.verify(store.map(StoreName::as_str)).await
    }
}

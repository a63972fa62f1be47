//! The bucket alone.

use async_trait::async_trait;
use bucketlog::{
    BucketReader, Error, ErrorKind, Generation, Offset, Result, StoreInfo, StoreName, Verification,
};
use bucketlog_server::wire::ReadRequest;

use super::{Backend, Cut, Expected, OpenedRead, PushPiece, Receipt};

pub fn read_only() -> Error {
    let message = "--bucket-only serves only list, info, verify, and read without --follow; \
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

    async fn list(&self, with_fields: bool) -> Result<Vec<StoreInfo>> {
        let listed = self.list().await?;
        if !with_fields {
            return Ok(listed);
        }
        let mut described = Vec::new();
        for store in listed {
            match self.info(store.name.as_str()).await {
                Err(deleted_meanwhile) if deleted_meanwhile.kind() == ErrorKind::NotFound => {}
                info => described.push(info?),
            }
        }
        Ok(described)
    }

    async fn info(&self, store: &StoreName) -> Result<StoreInfo> {
        self.info(store.as_str()).await
    }

    async fn object_addresses(&self, store: &StoreName) -> Result<Vec<String>> {
        self.object_addresses(store.as_str()).await
    }

    async fn delete(&self, _: &StoreName, _: Option<Generation>) -> Result<bool> {
        Err(read_only())
    }

    async fn trim(&self, _: &StoreName, _: Cut) -> Result<Offset> {
        Err(read_only())
    }

    async fn verify(&self, store: Option<&StoreName>) -> Result<Verification> {
        self.verify(store.map(StoreName::as_str)).await
    }
}

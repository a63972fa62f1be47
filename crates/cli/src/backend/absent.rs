//! A directory or database that nothing has been pushed to. It has no stores, and stays as it is.

use async_trait::async_trait;
use bucketlog::{
    Cursor, CursorName, Error, ErrorKind, Generation, Merged, Offset, Result, StoreInfo, StoreName,
    Verification,
};
use bucketlog_server::wire::ReadRequest;

use super::{Backend, Cut, Expected, OpenedRead, Period, PushPiece, Receipt};

pub struct Absent {
    /// The directory or database.
    pub place: String,
}

impl Absent {
    fn not_found<T>(&self, store: &StoreName) -> Result<T> {
        let message = format!(
            "there is no store named {store}, as nothing has been pushed to {}; name another place \
             with --dir, --url or --postgres, or read from a bucket with --bucket-only",
            self.place
        );
        Err(Error::new(ErrorKind::NotFound, message))
    }
}

#[async_trait]
impl Backend for Absent {
    fn is_absent(&self) -> bool {
        true
    }

    async fn push(&self, store: &StoreName, _: PushPiece, _: Expected) -> Result<Receipt> {
        self.not_found(store)
    }

    async fn read(&self, store: &StoreName, _: ReadRequest) -> Result<OpenedRead> {
        self.not_found(store)
    }

    async fn flush(&self, store: Option<&StoreName>) -> Result<()> {
        store.map_or(Ok(()), |store| self.not_found(store))
    }

    async fn list(&self, _prefix: &str, _with_fields: bool) -> Result<Vec<StoreInfo>> {
        Ok(Vec::new())
    }

    async fn info(&self, store: &StoreName) -> Result<StoreInfo> {
        self.not_found(store)
    }

    async fn object_addresses(&self, store: &StoreName, _: Period) -> Result<Vec<String>> {
        self.not_found(store)
    }

    async fn cursors(&self, store: &StoreName) -> Result<(Generation, Vec<Cursor>)> {
        self.not_found(store)
    }

    async fn set_cursor(
        &self,
        store: &StoreName,
        _: &CursorName,
        _: Offset,
        _: Expected,
    ) -> Result<Cursor> {
        self.not_found(store)
    }

    async fn delete_cursor(&self, store: &StoreName, _: &CursorName) -> Result<bool> {
        self.not_found(store)
    }

    async fn close_store(&self, store: &StoreName, _: Option<Generation>) -> Result<u64> {
        self.not_found(store)
    }

    async fn delete(&self, _: &StoreName, _: Option<Generation>) -> Result<bool> {
        Ok(false)
    }

    async fn trim(&self, store: &StoreName, _: Cut) -> Result<Offset> {
        self.not_found(store)
    }

    async fn merge(&self, store: &StoreName) -> Result<Merged> {
        self.not_found(store)
    }

    async fn verify(&self, store: Option<&StoreName>) -> Result<Verification> {
        // A scheduled check of the wrong place must not pass for ever.
        let message = format!(
            "nothing has been pushed to {}, so there is nothing to verify; check its name",
            self.place
        );
        store.map_or(Err(Error::new(ErrorKind::NotFound, message)), |store| {
            self.not_found(store)
        })
    }
}

//! A directory that nothing has been pushed to. It has no stores, and stays as it is.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bucketlog::{Error, ErrorKind, Offset, Records, Result, StoreInfo, StoreName, Verification};

use super::{Backend, Cut, Expected, Reading, Receipt, Selection};

pub struct Absent {
    dir: PathBuf,
}

impl Absent {
    pub fn new(dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
        }
    }

    fn not_found<T>(&self, store: &StoreName) -> Result<T> {
        let message = format!(
            "there is no store named {store}, as nothing has been pushed to {}; name another \
             directory with --dir, or read from a bucket with --bucket-only",
            self.dir.display()
        );
        Err(Error::new(ErrorKind::NotFound, message))
    }
}

#[async_trait]
impl Backend for Absent {
    async fn push(&self, store: &StoreName, _: Records, _: Expected) -> Result<Receipt> {
        self.not_found(store)
    }

    async fn read(&self, store: &StoreName, _: Selection) -> Result<Reading> {
        self.not_found(store)
    }

    async fn flush(&self, store: Option<&StoreName>) -> Result<()> {
        store.map_or(Ok(()), |store| self.not_found(store))
    }

    async fn list(&self, _with_fields: bool) -> Result<Vec<StoreInfo>> {
        Ok(Vec::new())
    }

    async fn info(&self, store: &StoreName) -> Result<StoreInfo> {
        self.not_found(store)
    }

    async fn object_addresses(&self, store: &StoreName) -> Result<Vec<String>> {
        self.not_found(store)
    }

    async fn delete(&self, _: &StoreName) -> Result<bool> {
        Ok(false)
    }

    async fn trim(&self, store: &StoreName, _: Cut) -> Result<Offset> {
        self.not_found(store)
    }

    async fn verify(&self, store: Option<&StoreName>) -> Result<Verification> {
        store.map_or(Ok(Verification::default()), |store| self.not_found(store))
    }
}

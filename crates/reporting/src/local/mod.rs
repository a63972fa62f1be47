//! Reporting on one machine: a state machine on a transaction log.

mod catalog;
mod downloads;
mod options;

use std::{
    fmt,
    ops::Bound::{Excluded, Unbounded},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use async_trait::async_trait;
use bucketlog_seglog::{Compaction, NewEntry, StateMachine, TransactionLog};
use bucketlog_types::{
    Error, ErrorKind, FieldSet, Generation, ObjectKey, Offset, OffsetRange, Result, StoreName,
    WriterId, blocking, logged,
};
use catalog::{Catalog, Object, Update};
use downloads::Downloads;
pub use options::LocalOptions;
use parking_lot::Mutex;
use tokio::sync::RwLock;

use crate::{PersistedObject, Progress, Reporting, StoreSummary};

/// The log is compacted once this many of its entries are superseded.
const SUPERSEDED_LIMIT: u64 = 10_000;

/// A [`Reporting`] that is replayed from a [`TransactionLog`]. An object costs 32 bytes of memory.
pub struct LocalReporting {
    machine: StateMachine<Catalog>,
    downloads: Mutex<Downloads>,
    /// Appends share this. A put, which is made from the state and supersedes them, takes it alone.
    turn: RwLock<()>,
    superseded_at_compaction: AtomicU64,
}

impl LocalReporting {
    /// Opens or creates a catalog whose log is the directory `dir`.
    ///
    /// # Errors
    ///
    /// `Setup` if the directory is held, cannot be written or is from a later release, `Damaged` if its log is, and `Full`
    /// or `Unavailable` if the disk fails.
    pub async fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::on_log(
            logged::open(dir.as_ref().to_owned()).await?,
            LocalOptions::default(),
        )
        .await
    }

    /// Opens or creates a catalog on any log, which nothing else may write to.
    ///
    /// # Errors
    ///
    /// `Damaged` if the log holds anything but a catalog, and otherwise as [`open`](Self::open).
    pub async fn on_log(log: Arc<dyn TransactionLog>, options: LocalOptions) -> Result<Self> {
        let machine =
            blocking::run(|| Ok(StateMachine::open_with(log, Catalog::default(), options.0)?))
                .await?;
        let downloads = Mutex::new(Downloads::new(
            machine.read(|catalog| catalog.downloads.clone()),
        ));
        Ok(Self {
            machine,
            downloads,
            turn: RwLock::new(()),
            superseded_at_compaction: AtomicU64::new(0),
        })
    }

    async fn append(&self, update: Update) -> Result<()> {
        let _shared = self.turn.read().await;
        self.write(&[update]).await
    }

    /// Writes what `decide` makes of the state, with no other update under way.
    async fn put(&self, decide: impl FnOnce(&Catalog) -> Vec<Update>) -> Result<()> {
        let _alone = self.turn.write().await;
        // An update whose caller went away may still be on its way.
        self.write(&[]).await?;
        let updates = self.machine.read(decide);
        if updates.is_empty() {
            Ok(())
        } else {
            self.write(&updates).await
        }
    }

    async fn write(&self, updates: &[Update]) -> Result<()> {
        if !updates.iter().all(Update::is_in_order) {
            let message = "a store's objects must hold records, and follow one another";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let encode = |update: &Update| Ok((update.op_and_key(), logged::encode(update, 0)?));
        let encoded = updates.iter().map(encode).collect::<Result<Vec<_>>>()?;
        let entries: Vec<_> = (encoded.iter())
            .map(|((op, key), value)| NewEntry::new(*op, key.as_bytes(), value))
            .collect();
        let attempt = || async { self.machine.submit(&entries)?.await };
        if attempt().await.is_err() {
            // One failed write stops the log, whoever made it.
            self.on_log_blocking(|log| log.resume()).await?;
            attempt().await?;
        }
        Ok(())
    }

    async fn on_log_blocking(
        &self,
        work: impl FnOnce(&dyn TransactionLog) -> bucketlog_seglog::Result<()> + Send + 'static,
    ) -> Result<()> {
        let log = Arc::clone(self.machine.log());
        blocking::run(move || Ok(work(&*log)?)).await
    }

    async fn save_downloads(&self) -> Result<()> {
        let unsaved = self.downloads.lock().take_unsaved();
        if unsaved.is_empty() {
            Ok(())
        } else {
            self.write(&unsaved).await
        }
    }

    fn with_downloads(&self, summary: &StoreSummary) -> StoreSummary {
        let counted = self
            .downloads
            .lock()
            .total(&summary.name, summary.generation);
        StoreSummary {
            downloaded_bytes: if summary.deleted { 0 } else { counted },
            ..summary.clone()
        }
    }
}

#[async_trait]
impl Reporting for LocalReporting {
    async fn bind(&self, writer: WriterId) -> Result<WriterId> {
        let bound = || self.machine.read(|catalog| catalog.writer);
        if bound().is_none() {
            self.put(|catalog| {
                if catalog.writer.is_none() {
                    vec![Update::Writer(writer)]
                } else {
                    Vec::new()
                }
            })
            .await?;
        }
        Ok(bound().unwrap_or(writer))
    }

    // Nothing is written: the seal in the buffer is the durable record of what is to come.
    async fn before_persist(&self, batch: &ObjectKey) -> Result<Progress> {
        Ok(self
            .machine
            .read(|catalog| Progress::of(batch, catalog.summary(&batch.store))))
    }

    async fn after_persist(&self, object: &PersistedObject, fields: &FieldSet) -> Result<()> {
        let key = &object.key;
        if !self.before_persist(key).await?.is_next(key)? {
            return Ok(());
        }
        let new_fields =
            self.machine
                .read(|catalog| match catalog.store(&key.store, key.generation) {
                    Some(store) => fields.beyond(&store.summary.fields),
                    None => fields.clone(),
                });
        self.append(Update::Persisted {
            store: key.store.clone(),
            start: key.range.start,
            object: object.into(),
            new_fields,
        })
        .await
    }

    async fn get_store(&self, store: &StoreName) -> Result<Option<StoreSummary>> {
        Ok(self.machine.read(|catalog| {
            catalog
                .summary(store)
                .map(|summary| self.with_downloads(summary))
        }))
    }

    async fn list_stores(
        &self,
        after: Option<&StoreName>,
        limit: usize,
    ) -> Result<Vec<StoreSummary>> {
        Ok(self.machine.read(|catalog| {
            let stores = catalog
                .stores
                .range::<StoreName, _>((after.map_or(Unbounded, Excluded), Unbounded));
            stores
                .take(limit)
                .map(|(_, store)| self.with_downloads(&store.summary))
                .collect()
        }))
    }

    async fn get_objects(
        &self,
        store: &StoreName,
        generation: Generation,
        range: OffsetRange,
        limit: usize,
    ) -> Result<Vec<PersistedObject>> {
        Ok(self.machine.read(|catalog| {
            catalog
                .store(store, generation)
                .into_iter()
                .flat_map(|store| store.objects_in(range))
                .take(limit)
                .collect()
        }))
    }

    async fn after_download(
        &self,
        store: &StoreName,
        generation: Generation,
        bytes: u64,
    ) -> Result<()> {
        if self
            .machine
            .read(|catalog| catalog.store(store, generation).is_some())
        {
            self.downloads.lock().add(store, generation, bytes);
        }
        Ok(())
    }

    async fn after_trim(
        &self,
        store: &StoreName,
        generation: Generation,
        before: Offset,
    ) -> Result<()> {
        if !self.machine.read(|catalog| {
            catalog
                .store(store, generation)
                .is_some_and(|store| store.has_object_below(before))
        }) {
            return Ok(());
        }
        self.append(Update::Trimmed {
            store: store.clone(),
            generation,
            before,
        })
        .await
    }

    async fn after_delete(&self, store: &StoreName, generation: Generation) -> Result<()> {
        self.restore(&StoreSummary::deleted(store.clone(), generation), &[])
            .await
    }

    async fn restore(&self, summary: &StoreSummary, objects: &[PersistedObject]) -> Result<()> {
        let start = objects
            .first()
            .map_or(summary.persisted, |object| object.key.range.start);
        self.put(|catalog| {
            let whole =
                || Update::whole(summary, start, objects.iter().map(Object::from).collect());
            summary
                .is_ahead_of(catalog.summary(&summary.name))
                .then(whole)
                .into_iter()
                .collect()
        })
        .await
    }

    async fn reclaim(&self) -> Result<()> {
        self.save_downloads().await?;
        if self.machine.read(|catalog| {
            catalog
                .stores
                .values()
                .any(catalog::Store::is_worth_rewriting)
        }) {
            self.put(|catalog| {
                catalog
                    .stores
                    .values()
                    .filter(|store| store.is_worth_rewriting())
                    .map(catalog::Store::whole)
                    .collect()
            })
            .await?;
        }
        let superseded = self.machine.read(|catalog| catalog.superseded);
        if superseded.saturating_sub(self.superseded_at_compaction.load(Ordering::Relaxed))
            >= SUPERSEDED_LIMIT
        {
            self.on_log_blocking(|log| {
                log.compact(&Compaction::default().include_active(true))
                    .map(drop)
            })
            .await?;
            self.superseded_at_compaction
                .store(superseded, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        // Download counts never fail a read, not even one that ends on a full disk.
        self.save_downloads().await.ok();
        self.on_log_blocking(|log| log.close()).await
    }
}

impl fmt::Debug for LocalReporting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalReporting").finish_non_exhaustive()
    }
}

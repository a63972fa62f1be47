//! The fence: a bucket has one writer, whoever put the highest `_meta/writer/EPOCH`.
//!
//! A writer confirms its claim *after* a put and *before* it relies on that put. A takeover claims
//! *before* it lists. So either the takeover sees the put, or the old writer sees the takeover.
//!
//! No other part can put or remove an object, but for the bucket's own log. Each gets from here what its change needs:
//!
//! | To | It calls |
//! |---|---|
//! | Push, close, or move a cursor, in the buffer | [`Fence::allow_push`] |
//! | Delete or trim in the buffer | [`Fence::allow_discard`] |
//! | Delete an idle store in the buffer | [`Fence::allow_expiry`] |
//! | Put a batch's object, and commit it | [`Fence::allow_upload`] |
//! | Put a store's cursors | [`Fence::publish_cursors`] |
//! | Put a merge's wide object | [`Fence::announce_merge`] |
//! | Put the configuration, the clock's mark or a report of damage | [`Fence::put_config`] and its like |
//! | Put or remove files of an index | [`Fence::allow_indexing`] |
//! | Remove objects | [`Fence::publish`] |

mod claiming;
mod cursors;
mod index;
mod log_claim;
mod merge;
mod notes;
mod publish;
mod stale_backup;
mod times;
mod upload;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bucketlog_buffer::{Buffer, Claim, Tenure, Writer};
use bucketlog_reporting::Reporting;
use bucketlog_s3::Bucket;
use bucketlog_types::{Clock, Error, ErrorKind, Generation, Offset, Result, StoreName, WriterId};
pub(crate) use claiming::FIRST_EPOCH;
use futures_util::future::try_join3;
pub(crate) use index::IndexPermit;
pub(crate) use log_claim::claim_for_log;
pub(crate) use merge::{Found, ReadBack};
use parking_lot::Mutex;
pub(crate) use publish::Published;
use tokio::{
    sync::OnceCell,
    time::{Instant, timeout},
};
pub(crate) use upload::{Confirmed, UploadPermit};

use crate::{
    Parts,
    bucket_log::BucketLog,
    meta::claim::{self, ClaimObject},
    read_only::ReadOnlyBucket,
};

/// How long a change that needs no bucket waits to hear whether the bucket is still its own. In an
/// outage it then goes on.
const QUICK_CHECK: Duration = Duration::from_secs(2);

/// With its buffer in the bucket, a writer acknowledges a push only this long after it began a look that
/// found no recovery. A recovery that cannot stop the writer through its log waits for longer than this.
const LOOK_HOLDS_FOR: Duration = Duration::from_secs(7);

pub(crate) struct Fence {
    buffer: Arc<dyn Buffer>,
    reporting: Arc<dyn Reporting>,
    writable: Arc<dyn Bucket>,
    bucket: ReadOnlyBucket,
    /// A buffer in the bucket passes from process to process under one claim, so its log fences too.
    log: Option<Arc<BucketLog>>,
    clock: Arc<dyn Clock>,
    id: WriterId,
    /// The name under which the buffer remembers the bucket.
    bucket_name: String,
    claim: OnceLock<Claim>,
    lost: OnceLock<()>,
    /// When the last look began that found no recovery.
    looked_at: Mutex<Option<Instant>>,
    first_push: OnceCell<()>,
    server_tested: OnceCell<()>,
    /// For each store, where this process's last upload ended.
    uploaded_to: Mutex<BTreeMap<StoreName, (Generation, Offset)>>,
    format_marked: OnceCell<()>,
    cursors_put: Mutex<BTreeMap<StoreName, cursors::LastPut>>,
}

impl Fence {
    pub fn new(parts: &Parts, writer: Writer) -> Result<Self> {
        let fence = Self {
            buffer: Arc::clone(&parts.buffer),
            reporting: Arc::clone(&parts.reporting),
            writable: Arc::clone(&parts.bucket),
            bucket: ReadOnlyBucket::new(Arc::clone(&parts.bucket)),
            log: parts.bucket_log(),
            clock: Arc::clone(&parts.clock),
            id: writer.id,
            bucket_name: parts.bucket_name.clone(),
            claim: OnceLock::new(),
            lost: OnceLock::new(),
            looked_at: Mutex::default(),
            first_push: OnceCell::new(),
            server_tested: OnceCell::new(),
            uploaded_to: Mutex::default(),
            format_marked: OnceCell::new(),
            cursors_put: Mutex::default(),
        };
        writer.claim.map(|claim| fence.adopt(claim)).transpose()?;
        Ok(fence)
    }

    /// The first push ever claims the bucket, and a process's first asks whether the claim holds.
    pub async fn allow_push(&self) -> Result<()> {
        let first = async || {
            if self.known_claim().await?.is_none() {
                return self.claim_empty_bucket().await;
            }
            timeout(QUICK_CHECK, self.greet_bucket()).await.ok();
            Ok(())
        };
        if !self.first_push.initialized() {
            // Boxed, so that the future of every push need not have room for it.
            (self.first_push.get_or_try_init(|| Box::pin(first()))).await?;
        }
        self.loss().map_or(Ok(()), Err)
    }

    /// Refuses a stale backup, whose delete or trim would take records that it does not know of.
    /// In an outage it allows them unchecked.
    pub async fn allow_discard(&self, store: &StoreName) -> Result<()> {
        self.allow_push().await?;
        match timeout(QUICK_CHECK, self.refuse_stale_backup(store)).await {
            Ok(Err(refusal)) if refusal.kind() == ErrorKind::Setup => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Like [`allow_discard`](Self::allow_discard), but never unchecked: to a stale backup, even a
    /// busy store looks idle.
    pub async fn allow_expiry(&self, store: &StoreName) -> Result<()> {
        self.allow_push().await?;
        self.refuse_stale_backup(store).await
    }

    /// Why this writer changes nothing any more, if it has found the bucket taken over.
    pub fn loss(&self) -> Option<Error> {
        let of_claim = (self.lost.get()).map(|()| Claim::taken_over(&self.bucket_name));
        self.log.as_ref().and_then(|log| log.loss()).or(of_claim)
    }

    /// Gives `symptom` only if the bucket is still this writer's. Otherwise a successor caused it.
    pub async fn blame_takeover(&self, symptom: Error) -> Error {
        self.confirm().await.err().unwrap_or(symptom)
    }

    /// Asks, in one request, whether a recovery has claimed the bucket. If so there is a [`loss`](Self::loss).
    pub async fn look_for_recovery(&self) -> Result<()> {
        let began = Instant::now();
        let held = self.held_claim().await?;
        let successor = claim::key(held.epoch.saturating_add(1));
        match self.bucket.get(&successor, None).await? {
            Some(_) => self.note_lost(held).await,
            None => self.note_looked(began),
        }
        Ok(())
    }

    /// Comes between a push's write and its answer. It makes a request only if the buffer is in the bucket, and
    /// the regular look for a recovery is overdue.
    pub async fn allow_acknowledging(&self) -> Result<()> {
        let is_recent = |began: Instant| began.elapsed() < LOOK_HOLDS_FOR;
        if self.log.is_none() || self.looked_at.lock().is_some_and(is_recent) {
            return Ok(());
        }
        // Boxed, so that the future of every push need not have room for it.
        let looked = Box::pin(self.look_for_recovery()).await;
        looked
            .and_then(|()| self.loss().map_or(Ok(()), Err))
            .map_err(|cause| {
                let message = format!(
                    "the push is in the buffer, which a recovery may have given up: {cause}"
                );
                Error::new(ErrorKind::OutcomeUnknown, message)
            })
    }

    fn note_looked(&self, began: Instant) {
        let mut looked_at = self.looked_at.lock();
        *looked_at = looked_at.max(Some(began));
    }

    async fn note_lost(&self, held: &Claim) {
        self.lost.set(()).ok();
        let mut lost = held.clone();
        lost.lost = true;
        // The takeover is the answer all the same, and the next process asks the bucket again.
        if let Err(cause) = self.buffer.set_claim(&lost, &[]).await {
            tracing::warn!("cannot record that the bucket was taken over: {cause}");
        }
    }

    /// Whether this writer has ever claimed its bucket.
    pub async fn has_claimed(&self) -> Result<bool> {
        Ok(self.known_claim().await?.is_some())
    }

    /// Whether the bucket is one that another writer claimed and this one never has. What is
    /// missing from such a bucket is not lost.
    pub async fn is_foreign(&self) -> Result<bool> {
        let epoch = match self.known_claim().await? {
            Some(claim) => claim.epoch,
            None => match claim::latest_epoch(&self.bucket).await? {
                // It may be ours, from an attempt whose answer was lost.
                Some(FIRST_EPOCH) => FIRST_EPOCH,
                latest => return Ok(latest.is_some()),
            },
        };
        Ok(!self.get_claim(epoch).await?.is_of(self.id))
    }

    /// Fails unless the bucket is still this writer's, as of a moment after this call began.
    async fn confirm(&self) -> Result<ClaimObject> {
        let began = Instant::now();
        let held = self.held_claim().await?;
        let successor = claim::key(held.epoch.saturating_add(1));
        let confirm_log = async {
            match &self.log {
                Some(log) => log.confirm().await,
                None => Ok(()),
            }
        };
        let (stored, successor, ()) = try_join3(
            self.get_claim(held.epoch),
            self.bucket.get(&successor, None),
            confirm_log,
        )
        .await?;
        if successor.is_some() || !stored.is_of(self.id) {
            self.note_lost(held).await;
        } else {
            self.note_looked(began);
        }
        self.loss().map_or(Ok(stored), Err)
    }

    async fn held_claim(&self) -> Result<&Claim> {
        let message = "the buffer holds stores but has claimed no bucket; push through the store, not into its buffer";
        let claim =
            (self.known_claim().await?).ok_or_else(|| Error::new(ErrorKind::Setup, message))?;
        self.loss().map_or(Ok(claim), Err)
    }

    /// Another node may have claimed since this one opened.
    async fn known_claim(&self) -> Result<Option<&Claim>> {
        if let Some(claim) = self.claim.get() {
            return Ok(Some(claim));
        }
        let claim = self.buffer.get_writer().await?.claim;
        claim.map(|claim| self.adopt(claim)).transpose()
    }

    fn adopt(&self, claim: Claim) -> Result<&Claim> {
        if claim.bucket != self.bucket_name {
            let message = format!(
                "these stores keep their objects in {}, not in {}; name that bucket, or use another directory or database",
                claim.bucket, self.bucket_name
            );
            return Err(Error::new(ErrorKind::Setup, message));
        }
        if claim.lost {
            self.lost.set(()).ok();
        }
        Ok(self.claim.get_or_init(|| claim))
    }

    /// A claim that must be in the bucket.
    async fn get_claim(&self, epoch: u64) -> Result<ClaimObject> {
        ClaimObject::get(&self.bucket, epoch).await?.ok_or_else(|| {
            let message = format!(
                "{} no longer has {}, which marks it as this writer's; check that it is the same bucket, and that it is mounted",
                self.bucket.address(),
                claim::key(epoch)
            );
            Error::new(ErrorKind::Setup, message)
        })
    }
}

//! A bucket has one writer: whoever put the highest `_meta/writer/EPOCH`.
//!
//! A writer confirms its claim *after* a put and *before* it relies on that put. A takeover claims
//! *before* it lists. So either the takeover sees the put, or the old writer sees the takeover.

use std::{sync::OnceLock, time::Duration};

use bucketlog_buffer::{Claim, Writer};
use bucketlog_s3::{Bucket, Put};
use bucketlog_types::{Error, ErrorKind, ObjectKey, Result, Timestamp, WriterId};
use futures_util::future::try_join;
use serde::{Deserialize, Serialize};
use tokio::{sync::OnceCell, time::timeout};

use super::meta;
use crate::engine::Engine;

const PREFIX: &str = "_meta/writer/";
const FIRST_EPOCH: u64 = 1;

/// How long a change that needs no bucket waits to hear whether the bucket is still its own. In an
/// outage it then goes on.
pub(super) const QUICK_CHECK: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct ClaimObject {
    writer: String,
    claimed_at: Timestamp,
}

fn key(epoch: u64) -> String {
    format!("{PREFIX}{epoch:020}")
}

pub(crate) struct Ownership {
    id: WriterId,
    bucket_name: String,
    claim: OnceLock<Claim>,
    lost: OnceLock<()>,
    checked: OnceCell<()>,
}

impl Ownership {
    pub fn new(writer: Writer, bucket_name: String) -> Result<Self> {
        let ownership = Self {
            id: writer.id,
            bucket_name,
            claim: OnceLock::new(),
            lost: OnceLock::new(),
            checked: OnceCell::new(),
        };
        writer
            .claim
            .map(|claim| ownership.adopt(claim))
            .transpose()?;
        Ok(ownership)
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

    pub fn check_not_lost(&self) -> Result<()> {
        if self.lost.get().is_none() {
            return Ok(());
        }
        Err(Claim::taken_over(&self.bucket_name))
    }
}

impl Engine {
    /// Comes before each change that a caller asks for. The first ever claims the bucket.
    pub async fn ready_to_write(&self) -> Result<()> {
        self.tasks.check_not_stopping()?;
        let first_write = async || {
            if self.known_claim().await?.is_none() {
                return self.claim_empty_bucket().await;
            }
            timeout(QUICK_CHECK, self.confirm_ownership()).await.ok();
            Ok(())
        };
        if !self.ownership.checked.initialized() {
            // Boxed, so that the future of every push need not have room for it.
            self.ownership
                .checked
                .get_or_try_init(|| Box::pin(first_write()))
                .await?;
        }
        self.ownership.check_not_lost()
    }

    /// Fails unless the bucket is still this writer's, as of a moment after this call began.
    pub async fn confirm_ownership(&self) -> Result<()> {
        let claim = self.held_claim().await?;
        let successor = key(claim.epoch.saturating_add(1));
        let (is_ours, successor) = try_join(
            self.claim_is_ours(claim.epoch),
            self.bucket().get(&successor, None),
        )
        .await?;
        if successor.is_some() || !is_ours {
            self.ownership.lost.set(()).ok();
            let mut lost = claim.clone();
            lost.lost = true;
            self.buffer.set_claim(&lost, &[]).await?;
        }
        self.ownership.check_not_lost()
    }

    /// Fails unless this is the bucket that this writer claimed, whoever writes it now.
    pub async fn check_claim_is_there(&self) -> Result<()> {
        let epoch = self.known_claim().await?.ok_or_else(unclaimed)?.epoch;
        if self.claim_is_ours(epoch).await? {
            Ok(())
        } else {
            Err(has_another_writer(self.bucket()))
        }
    }

    pub async fn held_claim(&self) -> Result<&Claim> {
        let claim = self.known_claim().await?.ok_or_else(unclaimed)?;
        self.ownership.check_not_lost().map(|()| claim)
    }

    /// Fails if this buffer has no claim, and the bucket is another's.
    pub async fn check_bucket_is_not_anothers(&self) -> Result<()> {
        if self.known_claim().await?.is_some() {
            return Ok(());
        }
        match latest_epoch(self.bucket()).await? {
            // It may be ours, from an attempt whose answer was lost.
            Some(FIRST_EPOCH) if self.claim_is_ours(FIRST_EPOCH).await? => Ok(()),
            Some(_) => Err(has_another_writer(self.bucket())),
            None => Ok(()),
        }
    }

    /// Makes this the bucket's writer. The caller records the claim, with the stores that it finds.
    pub async fn take_over(&self) -> Result<Claim> {
        let Some(latest) = latest_epoch(self.bucket()).await? else {
            let message = format!(
                "{} has no {PREFIX}, so there is nothing to recover; check the bucket's address",
                self.bucket().address()
            );
            return Err(Error::new(ErrorKind::Setup, message));
        };
        // A claim of a later format is refused here, before anything is changed.
        meta::get::<ClaimObject>(self.bucket(), &key(latest)).await?;
        self.put_claim(latest + 1).await
    }

    /// Another node may have claimed since this one opened.
    async fn known_claim(&self) -> Result<Option<&Claim>> {
        match self.ownership.claim.get() {
            Some(claim) => Ok(Some(claim)),
            None => self
                .buffer
                .get_writer()
                .await?
                .claim
                .map(|claim| self.ownership.adopt(claim))
                .transpose(),
        }
    }

    async fn claim_empty_bucket(&self) -> Result<()> {
        let listed = self.bucket().list("", None).await?.objects;
        let holds_stores = listed
            .iter()
            .any(|object| object.key.parse::<ObjectKey>().is_ok());
        // The first epoch may be ours: an attempt whose answer was lost, or another node's.
        match latest_epoch(self.bucket()).await? {
            None if !holds_stores => {}
            Some(FIRST_EPOCH) => {}
            _ => return Err(has_another_writer(self.bucket())),
        }
        let claim = self.put_claim(FIRST_EPOCH).await?;
        self.buffer
            .set_claim(&claim, &[])
            .await
            .map_err(|cause| match cause.kind() {
                // Whatever became of the claim, the push that asked for it was not stored.
                ErrorKind::OutcomeUnknown => Error::new(
                    ErrorKind::Unavailable,
                    format!("cannot record the claim on the bucket: {cause}"),
                ),
                _ => cause,
            })
    }

    async fn put_claim(&self, epoch: u64) -> Result<Claim> {
        let object = ClaimObject {
            writer: self.ownership.id.to_string(),
            claimed_at: self.clock.now(),
        };
        if meta::put(self.bucket(), &key(epoch), &object).await? == Put::AlreadyExists
            && !self.claim_is_ours(epoch).await?
        {
            return Err(has_another_writer(self.bucket()));
        }
        Ok(Claim::new(&self.ownership.bucket_name, epoch))
    }

    async fn claim_is_ours(&self, epoch: u64) -> Result<bool> {
        let Some(object) = meta::get::<ClaimObject>(self.bucket(), &key(epoch)).await? else {
            let message = format!(
                "{} no longer holds this writer's claim, {}; check that it is the same bucket, and that it is mounted",
                self.bucket().address(),
                key(epoch)
            );
            return Err(Error::new(ErrorKind::Setup, message));
        };
        Ok(object.writer == self.ownership.id.to_string())
    }
}

async fn latest_epoch(bucket: &dyn Bucket) -> Result<Option<u64>> {
    let listed = bucket.list_all(PREFIX).await?;
    let epochs = listed
        .iter()
        .filter_map(|object| object.key.strip_prefix(PREFIX)?.parse::<u32>().ok());
    Ok(epochs.max().map(u64::from))
}

/// Whether any writer has ever written to the bucket.
pub(crate) async fn is_claimed(bucket: &dyn Bucket) -> Result<bool> {
    Ok(latest_epoch(bucket).await?.is_some())
}

/// For a directory with no stores, whose answers would be wrong for a bucket that has some.
pub(crate) async fn check_unclaimed(bucket: &dyn Bucket) -> Result<()> {
    if is_claimed(bucket).await? {
        Err(has_another_writer(bucket))
    } else {
        Ok(())
    }
}

fn has_another_writer(bucket: &dyn Bucket) -> Error {
    let message = format!(
        "{} belongs to another writer; use its directory or another prefix, read it with --bucket-only, \
         or take it over with `bucketlog recover`",
        bucket.address()
    );
    Error::new(ErrorKind::Setup, message)
}

fn unclaimed() -> Error {
    Error::new(
        ErrorKind::Setup,
        "the buffer holds stores but has claimed no bucket; push through the store, not into its buffer",
    )
}

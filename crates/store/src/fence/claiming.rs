//! Becoming the bucket's writer, and testing that its server can keep a second one out.

use std::time::Duration;

use bucketlog_buffer::{Claim, CursorSet, StoreState};
use bucketlog_s3::{Bucket, Put};
use bucketlog_types::{Error, ErrorKind, ObjectKey, Result, StoreName, WriterId};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use super::{Fence, LOOK_HOLDS_FOR};
use crate::meta::{
    StoreMeta,
    claim::{self, ClaimObject},
};

pub(crate) const FIRST_EPOCH: u64 = 1;
const METAS_AT_ONCE: usize = 16;

/// A claim that is in the bucket, and not yet in the buffer.
pub(crate) struct Takeover<'a> {
    fence: &'a Fence,
    claim: Claim,
}

impl Fence {
    /// Ousts the bucket's writer. If that has its buffer in the bucket, `empty_log` comes first,
    /// and tells whether it could stop the writer through its log.
    pub async fn take_over<F>(&self, empty_log: impl FnOnce(WriterId) -> F) -> Result<Takeover<'_>>
    where
        F: Future<Output = Result<bool>>,
    {
        let (latest, log_writer) = claim::to_recover(&self.bucket).await?;
        let may_acknowledge = match log_writer {
            Some(writer) => !empty_log(writer).await?,
            None => false,
        };
        // If another recovery has come between, its claim has this key, and its log stays unharmed.
        self.put_claim(latest + 1).await?;
        if may_acknowledge {
            // The second allows for two machines whose clocks run at different rates.
            sleep(LOOK_HOLDS_FOR + Duration::from_secs(1)).await;
        }
        let claim = Claim::new(&self.bucket_name, latest + 1);
        Ok(Takeover { fence: self, claim })
    }

    /// Confirms the claim, and warns once if the server overwrites. Records are already on that
    /// server, so refusing it would not make them safer.
    pub async fn greet_bucket(&self) -> Result<()> {
        let (stored, epoch) = (self.confirm().await?, self.held_claim().await?.epoch);
        let test = async || {
            if self.overwrites(&stored, epoch).await? {
                tracing::warn!(
                    "THIS BUCKET IS NOT SAFE: {}; keep every other writer off it, and move to another server",
                    self.ignores_condition()
                );
            }
            Ok::<_, Error>(())
        };
        self.server_tested.get_or_try_init(test).await.map(drop)
    }

    pub(super) async fn claim_empty_bucket(&self) -> Result<()> {
        let holds_stores = holds_stores(&*self.writable).await?;
        let began = Instant::now();
        let stored = match claim::latest_epoch(&self.bucket).await? {
            None if !holds_stores => self.put_claim(FIRST_EPOCH).await?,
            // It may be ours: an attempt whose answer was lost, or another node's. It is only read,
            // since on a server that overwrites, a put would make it ours.
            Some(FIRST_EPOCH) => self.get_own_claim(FIRST_EPOCH).await?,
            _ => return Err(claim::refusal(&self.bucket).await),
        };
        if self.overwrites(&stored, FIRST_EPOCH).await? {
            // A claim that stayed would turn the next writer away for the wrong reason. But stores
            // show that this buffer is a backup from before their first push, and `recover` needs it.
            if !holds_stores {
                self.writable.delete(&[claim::key(FIRST_EPOCH)]).await.ok();
            }
            let message = format!("{}; use a server that honours it", self.ignores_condition());
            return Err(Error::new(ErrorKind::Setup, message));
        }
        self.server_tested.set(()).ok();
        self.note_looked(began);
        let claim = Claim::new(&self.bucket_name, FIRST_EPOCH);
        (self.buffer.set_claim(&claim, &[]).await).map_err(|cause| match cause.kind() {
            // Whatever became of the claim, the push that asked for it was not stored.
            ErrorKind::OutcomeUnknown => Error::new(
                ErrorKind::Unavailable,
                format!("cannot record that the bucket belongs to this writer: {cause}"),
            ),
            _ => cause,
        })
    }

    /// Only for an epoch that a listing has shown to be free.
    async fn put_claim(&self, epoch: u64) -> Result<ClaimObject> {
        let new = ClaimObject::new(self.id, self.clock.now(), self.log.is_some());
        match (self
            .writable
            .put_new(&claim::key(epoch), new.encode(epoch)?))
        .await?
        {
            Put::Created => Ok(new),
            Put::AlreadyExists => self.get_own_claim(epoch).await,
        }
    }

    async fn get_own_claim(&self, epoch: u64) -> Result<ClaimObject> {
        match self.get_claim(epoch).await? {
            stored if stored.is_of(self.id) => Ok(stored),
            _ => Err(claim::refusal(&self.bucket).await),
        }
    }

    /// Puts this writer's claim again, byte for byte, which the server must refuse.
    async fn overwrites(&self, own: &ClaimObject, epoch: u64) -> Result<bool> {
        let (key, bytes) = (claim::key(epoch), own.encode(epoch)?);
        Ok(self.writable.put_new(&key, bytes).await? == Put::Created)
    }

    fn ignores_condition(&self) -> String {
        format!(
            "the server of {}, or a proxy before it, ignores the header If-None-Match or its like, so a \
             second writer would overwrite records",
            self.bucket.address()
        )
    }
}

/// Whether the first page of a listing shows a store's object.
pub(super) async fn holds_stores(bucket: &dyn Bucket) -> Result<bool> {
    let listed = bucket.list("", None).await?.objects;
    Ok((listed.iter()).any(|object| object.key.parse::<ObjectKey>().is_ok()))
}

impl Takeover<'_> {
    /// Puts the cursors of the new generations, which are void until those are published.
    pub async fn put_cursors(&self, sets: &[(StoreName, CursorSet)]) -> Result<()> {
        let puts =
            (sets.iter()).map(|(store, set)| self.fence.put_cursors(store, set, self.claim.epoch));
        let puts = stream::iter(Vec::from_iter(puts));
        puts.buffer_unordered(METAS_AT_ONCE).try_collect().await
    }

    /// Publishes the stores as the new writer goes on from them, and records the claim with them.
    pub async fn complete(self, metas: Vec<StoreMeta>, states: &[StoreState]) -> Result<()> {
        let (fence, epoch) = (self.fence, self.claim.epoch);
        let puts =
            stream::iter(metas).map(|meta| async move { fence.put_meta(&meta, epoch).await });
        (puts.buffer_unordered(METAS_AT_ONCE).try_collect::<()>()).await?;
        fence.buffer.set_claim(&self.claim, states).await?;
        fence.greet_bucket().await
    }
}

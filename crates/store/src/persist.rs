//! Persisting: a sealed batch becomes an object, and leaves the buffer.
//!
//! Every step can be repeated, by anyone, after a crash at any point. The batch is emptied only once
//! its object is in the bucket, the bucket is known to be still ours, and the commit is synced.

use std::sync::atomic::{AtomicBool, Ordering};

use bucketlog_buffer::{Contents, Lease, Lock, Prepared};
use bucketlog_reporting::{PersistedObject, Progress};
use bucketlog_s3::Put;
use bucketlog_types::{
    Error, ErrorKind, FieldSet, ObjectKey, Offset, Result, StoreName, blocking::compute,
};
use futures_util::{StreamExt, stream};
use tokio::sync::{Semaphore, oneshot};

use crate::{
    background::Job,
    bucket_side::StoreMeta,
    engine::Engine,
    object::{self, Index, Object},
};

const BATCHES_IN_A_ROUND: usize = 64;
const UPLOADS_FOR_A_STORE: usize = 4;

/// How a round of persisting ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Round {
    /// The store had no sealed batch.
    Done,
    /// Batches were persisted, and more may have been sealed meanwhile.
    More,
    /// Another worker holds the next batch.
    Busy,
}

/// Bounds the records that are being uploaded, over all stores.
pub(crate) struct UploadMemory(Semaphore);

impl UploadMemory {
    const MEBIBYTES: u32 = 96;

    /// A batch that is larger than the whole bound goes alone.
    async fn reserve(&self, bytes: u64) -> impl Sized {
        self.0
            .acquire_many(bytes.div_ceil(1 << 20).min(Self::MEBIBYTES.into()) as u32)
            .await
    }
}

impl Default for UploadMemory {
    fn default() -> Self {
        Self(Semaphore::new(Self::MEBIBYTES as usize))
    }
}

/// Puts the commits of concurrent uploads in order.
struct Turn {
    after: Option<oneshot::Receiver<()>>,
    next: oneshot::Sender<()>,
}

impl Turn {
    /// Gives `false` if the batch before this one was not committed.
    async fn wait(&mut self) -> bool {
        match self.after.take() {
            Some(before) => before.await.is_ok(),
            None => true,
        }
    }
}

impl Engine {
    /// Persists the store's oldest sealed batches. Several upload at once, and they commit in order.
    pub async fn persist_round(&self, store: &StoreName) -> Result<Round> {
        let batches = self
            .buffer
            .get_prepared(Some(store), BATCHES_IN_A_ROUND)
            .await?;
        let Some(first) = batches.first() else {
            return Ok(Round::Done);
        };
        self.clear_for_upload(&first.key).await?;
        let are_several = batches.len() > 1;

        let failed = &AtomicBool::new(false);
        let leased = stream::unfold(
            (batches.into_iter(), None),
            |(mut batches, after)| async move {
                let batch = batches.next().filter(|_| !failed.load(Ordering::Relaxed))?;
                let lease = self
                    .buffer
                    .lock(Lock::Persist(batch.key.clone()), self.options.lease)
                    .await
                    .transpose()?;
                let (next, after_this) = oneshot::channel();
                Some((
                    (batch, lease, Turn { after, next }),
                    (batches, Some(after_this)),
                ))
            },
        );
        let outcomes = leased.boxed().map(|(batch, lease, turn)| async move {
            self.persist_under(lease, &batch, turn)
                .await
                .inspect_err(|_| failed.store(true, Ordering::Relaxed))
        });
        // A store in trouble takes little of the memory that all share.
        let at_once = if self.jobs.is_failing(&Job::Persist(store.clone())) {
            1
        } else {
            UPLOADS_FOR_A_STORE
        };
        let round = outcomes
            .buffered(at_once)
            .fold(Ok(Round::Busy), |round, outcome| async {
                round.and(outcome.map(|()| Round::More))
            });
        let round = round.await;
        match &round {
            // The records are persisted whether or not this succeeds.
            Ok(Round::More) if are_several => drop(self.vouch_for_last_batches(store).await),
            Err(error) if error.kind() == ErrorKind::Full => self.buffer.release_reserve().await,
            _ => {}
        }
        round
    }

    async fn persist_under(
        &self,
        lease: Result<Lease>,
        batch: &Prepared,
        turn: Turn,
    ) -> Result<()> {
        let lease = lease?;
        let outcome = self.persist(batch, turn).await;
        // If it cannot be given back, it runs out.
        self.buffer.unlock(lease).await.ok();
        outcome
    }

    async fn persist(&self, batch: &Prepared, mut turn: Turn) -> Result<()> {
        let key = &batch.key;
        let memory = self.upload_memory.reserve(batch.plain_bytes).await;
        let Some(contents) = self.buffer.get_contents(key).await? else {
            return Ok(());
        };

        let uploaded = match self.reporting.before_persist(key).await? {
            Progress::Pending { committed } => Some(self.upload(key, contents, committed).await?),
            Progress::Committed => None,
            Progress::Ended => return self.check_has_ended(key).await,
        };
        drop(memory);

        self.confirm_ownership().await?;
        if self.remove_if_late(key).await? || !turn.wait().await {
            return Ok(());
        }
        if let Some((object, fields)) = uploaded {
            self.reporting.after_persist(&object, &fields).await?;
        }
        self.buffer.empty(key).await?;

        self.cleared_for_upload
            .lock()
            .insert(key.store.clone(), (key.generation, key.range.end));
        turn.next.send(()).ok();
        self.emptied.notify_waiters();
        Ok(())
    }

    async fn upload(
        &self,
        key: &ObjectKey,
        contents: Contents,
        committed: Offset,
    ) -> Result<(PersistedObject, FieldSet)> {
        let (owned_key, codec) = (key.clone(), self.options.codec);
        let plain_bytes = contents
            .blocks
            .iter()
            .map(|buffered| buffered.block.plain_bytes)
            .sum();
        let build = move || {
            Ok((
                object::build(&owned_key, &contents, codec, committed)?,
                contents.fields,
            ))
        };
        let (object, fields) = compute(plain_bytes, build).await?;
        Ok((self.put_if_free(key, object).await?, fields))
    }

    /// Reporting's word alone never lets a batch go: the buffer is the authority on generations.
    async fn check_has_ended(&self, key: &ObjectKey) -> Result<()> {
        if self
            .buffer
            .get_state(&key.store)
            .await?
            .is_some_and(|state| state.is_live(key.generation))
        {
            let message = format!(
                "reporting has closed the generation of {key}, which is live; have it rebuilt"
            );
            return Err(Error::new(ErrorKind::Setup, message));
        }
        Ok(())
    }

    /// If the key is taken, an earlier attempt got through, perhaps with another codec.
    async fn put_if_free(&self, key: &ObjectKey, object: Object) -> Result<PersistedObject> {
        let (text, size) = (key.to_string(), object.bytes.len() as u64);
        if self.bucket().put_new(&text, object.bytes).await? == Put::Created {
            return Ok(PersistedObject::new(
                key.clone(),
                size,
                object.trailer.newest_push,
            ));
        }
        let Some(there) = self.bucket().get(&text, None).await? else {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("{key} was removed during its upload"),
            ));
        };
        let (size, owned_key) = (there.len() as u64, key.clone());
        match compute(size, move || object::check_whole(&owned_key, there)).await {
            Ok(Index { trailer, .. }) if trailer.digest == object.trailer.digest => {
                Ok(PersistedObject::new(key.clone(), size, trailer.newest_push))
            }
            Ok(_) => Err(self.holds_other_records(key).await),
            Err(cause) => {
                Err(cause
                    .context("the batch stays in the buffer until what has its key is moved away"))
            }
        }
    }

    /// Removes an upload that a delete or a trim has overtaken, and tells whether it was one.
    async fn remove_if_late(&self, key: &ObjectKey) -> Result<bool> {
        let state = self.known_state(&key.store).await?;
        let is_late = StoreMeta::of(&state, FieldSet::new()).is_garbage(key);
        if is_late {
            self.publish(&state).await?;
            self.delete_keys(std::slice::from_ref(key)).await?;
        }
        Ok(is_late)
    }

    /// What must hold before this process puts an object that does not follow on from its own last.
    /// Another node may have put those between, or a database may have gone back in time.
    async fn clear_for_upload(&self, first: &ObjectKey) -> Result<()> {
        let place = (first.generation, first.range.start);
        if self.cleared_for_upload.lock().get(&first.store) == Some(&place) {
            return self.ownership.check_not_lost();
        }
        self.check_is_latest_copy(&first.store).await?;
        if first.range.start == Offset::ZERO {
            // A takeover then either sees this generation and goes past it, or is seen here.
            self.publish(&self.known_state(&first.store).await?).await?;
        }
        self.cleared_for_upload
            .lock()
            .insert(first.store.clone(), place);
        Ok(())
    }

    /// An object tells how many records were committed when it was written, so batches that uploaded
    /// together cannot vouch for one another. If no later object is about to, `_meta/` does.
    async fn vouch_for_last_batches(&self, store: &StoreName) -> Result<()> {
        if !self.buffer.get_prepared(Some(store), 1).await?.is_empty() {
            return Ok(());
        }
        let meta = self.publish(&self.known_state(store).await?).await?;
        meta.remove_earlier_points(self.bucket(), self.held_claim().await?.epoch)
            .await
    }
}

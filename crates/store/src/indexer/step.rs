//! One change to a store's index, under its lock.

use bucketlog_buffer::{Lease, Lock, StoreState};
use bucketlog_types::{ErrorKind, Indexed, ObjectKey, OffsetRange, Result, StoreName};
use tokio::time::Instant;

use super::{
    Indexer, LOCK_POLL,
    plan::{self, Goal, Work},
};
use crate::{
    index::{self, Chain, Link, SegmentId},
    meta::StoreMeta,
    states::States,
};

pub(super) enum Progress {
    /// With the damaged object that it could not index, if it has met one.
    Made(Option<ObjectKey>),
    /// A trim, a delete or another node has come between.
    Setback,
    /// It has met so many damaged segments, and removed them.
    Mended(u64),
    Done(Indexed),
}

/// The hold on a store's index.
pub(super) struct Step<'a> {
    pub indexer: &'a Indexer,
    pub store: &'a StoreName,
    /// `None` once it has passed to another.
    lease: Option<Lease>,
    locked_at: Instant,
}

impl Indexer {
    /// Gives `None` if another holds the lock.
    pub(super) async fn try_step(&self, store: &StoreName, goal: Goal) -> Result<Option<Progress>> {
        let _turn = self.turns.acquire().await;
        let Some(mut step) = Step::begin(self, store).await? else {
            return Ok(None);
        };
        // Boxed, so that thousands of stores that wait for their turn take little memory.
        let progress = self
            .scheduler
            .until_stopping(Box::pin(step.take(goal)))
            .await;
        step.end().await;
        progress.map(Some)
    }

    /// Removes the segments with a file that is missing or damaged, and shards without a head. It gives the
    /// number of those segments.
    pub(super) async fn mend(&self, state: &StoreState) -> Result<u64> {
        let check = index::verify_for_writer(&self.bucket, &*self.buffer, &self.checks, state);
        let findings = self.scheduler.until_stopping(check).await?;
        let damaged = Vec::from_iter(findings.iter().filter_map(|finding| id_of(&finding.key)));
        if !damaged.is_empty() {
            self.remove(&state.name, |key| {
                id_of(key).is_some_and(|id| damaged.contains(&id))
            })
            .await?;
        }
        Ok(damaged.len() as u64)
    }

    /// Waits for the lock, removes the files whose keys are `unwanted`, and tells whether there were any.
    pub(super) async fn remove(
        &self,
        store: &StoreName,
        unwanted: impl Fn(&str) -> bool,
    ) -> Result<bool> {
        let step = loop {
            match Step::begin(self, store).await? {
                Some(step) => break step,
                None => self.scheduler.rest(LOCK_POLL).await?,
            }
        };
        let removed = step.remove(unwanted).await;
        step.end().await;
        removed
    }
}

impl<'a> Step<'a> {
    async fn begin(indexer: &'a Indexer, store: &'a StoreName) -> Result<Option<Self>> {
        let locked_at = Instant::now();
        let lease = indexer
            .buffer
            .lock(Lock::Index(store.clone()), indexer.lease)
            .await?;
        Ok(lease.is_some().then_some(Self {
            indexer,
            store,
            lease,
            locked_at,
        }))
    }

    async fn end(self) {
        self.indexer.finder.forget(self.store);
        if let Some(lease) = self.lease {
            // If it cannot be given back, it runs out.
            self.indexer.buffer.unlock(lease).await.ok();
        }
    }

    /// Takes the lock anew if half of its lease is over, and tells whether it still has it.
    pub async fn keep_lock(&mut self) -> Result<bool> {
        let is_old = self.locked_at.elapsed() > self.indexer.lease / 2;
        if let Some(lease) = self.lease.take_if(|_| is_old) {
            self.indexer.buffer.unlock(lease).await?;
            if let Some(again) = Self::begin(self.indexer, self.store).await? {
                *self = again;
            }
        }
        Ok(self.lease.is_some())
    }

    /// Whether another may have taken the lock since it was last renewed.
    pub fn has_run_out(&self) -> bool {
        self.locked_at.elapsed() >= self.indexer.lease
    }

    async fn take(&mut self, goal: Goal) -> Result<Progress> {
        let heads = self.heads().await?;
        // A deleted store is swept too, since the step before may have put files after the delete's own sweep.
        let state = self.indexer.buffer.known_state(self.store).await?;
        let meta = StoreMeta::without_fields(&state);
        let chain = Chain::of(&index::segments_among(self.store, &heads), &meta);
        self.sweep(&heads, &chain, &meta).await?;
        if state.deleted {
            return Err(StoreState::not_found(self.store));
        }
        self.indexer.note_chain(&state, &chain);

        let kept = OffsetRange::new(state.first_offset, state.emptied);
        let written = match plan::next(&chain, kept, goal) {
            None => {
                let reach = chain.reach(state.first_offset).min(state.emptied);
                return Ok(Progress::Done(Indexed::new(reach, chain.bytes())));
            }
            Some(Work::Build(range)) => self.build(&state, range, goal.threads).await,
            Some(Work::Join(links)) => match self.join(&state, links, goal.threads).await {
                Err(cause) if cause.kind() == ErrorKind::Damaged => {
                    return self.remove_damaged(links).await.map(Progress::Mended);
                }
                written => written.map(|()| None),
            },
        };
        match written.as_ref().map_err(|cause| cause.kind()) {
            Err(ErrorKind::Trimmed | ErrorKind::NotFound | ErrorKind::Conflict) => {
                Ok(Progress::Setback)
            }
            _ => written.map(Progress::Made),
        }
    }

    /// Removes the segments among `heads` that are not in `chain`, and all intents, since whoever has left one no
    /// longer holds the lock.
    async fn sweep(&self, heads: &[String], chain: &Chain, meta: &StoreMeta) -> Result<()> {
        // If this step outlasts its lease, another puts segments that `heads` lacks. Those must stay.
        let ids = heads.iter().filter_map(|key| id_of(key));
        let known = Vec::from_iter(ids.filter(|id| id.generation <= meta.generation));
        let is_unused = |id: SegmentId| known.contains(&id) && !chain.has(id);
        let is_left_over = |key: &str| {
            id_of(key).is_some_and(|id| {
                is_unused(id) || known.contains(&id) && SegmentId::is_an_intent(key)
            })
        };
        if heads.iter().any(|key| is_left_over(key)) {
            let permit = self.indexer.fence.allow_indexing(self.store).await?;
            let is_unused = |key: &&String| id_of(key).is_some_and(is_unused);
            let mut rest = permit.retire(heads.iter().filter(is_unused)).await?;
            rest.extend(
                heads
                    .iter()
                    .filter(|key| SegmentId::is_an_intent(key))
                    .cloned(),
            );
            permit.remove(&rest, is_left_over).await?;
        }
        let intents = heads.iter().filter(|key| SegmentId::is_an_intent(key));
        let unfinished = Vec::from_iter(
            intents
                .filter_map(|key| id_of(key))
                .filter(|id| is_unused(*id)),
        );
        if !unfinished.is_empty() {
            // A head that was on its way meanwhile has no shards now.
            self.remove_segments(&unfinished).await?;
        }
        Ok(())
    }

    async fn remove_segments(&self, ids: &[SegmentId]) -> Result<bool> {
        self.remove(|key| id_of(key).is_some_and(|id| ids.contains(&id)))
            .await
    }

    async fn remove_damaged(&self, links: &[Link]) -> Result<u64> {
        let mut damaged = Vec::new();
        for Link { segment, .. } in links {
            if let Some(finding) = index::check_segment(&self.indexer.bucket, segment).await? {
                tracing::warn!(key = finding.key, "building a part of an index anew");
                damaged.push(segment.id);
            }
        }
        self.remove_segments(&damaged).await?;
        Ok(damaged.len() as u64)
    }

    async fn remove(&self, unwanted: impl Fn(&str) -> bool) -> Result<bool> {
        let permit = self.indexer.fence.allow_indexing(self.store).await?;
        permit.remove(&self.heads().await?, unwanted).await
    }

    async fn heads(&self) -> Result<Vec<String>> {
        self.indexer
            .bucket
            .list_keys(&index::heads_prefix(self.store))
            .await
    }
}

fn id_of(key: &str) -> Option<SegmentId> {
    SegmentId::of_file(key).map(|(id, _)| id)
}

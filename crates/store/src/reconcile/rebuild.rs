//! Rebuilding one store's reporting from the bucket.

use std::sync::Arc;

use bucketlog_buffer::StoreState;
use bucketlog_types::{ErrorKind, Result};

use super::Reconciler;
use crate::{
    Finding,
    catalog::is_behind,
    meta::{StoreMeta, claim::has_another_writer},
    schedule::Job,
    survey,
};

const REBUILD: &str = "rebuild the list of objects";

impl Reconciler {
    /// Tries again the rebuilds that were put off, in the background.
    pub fn start_due(self: &Arc<Self>) {
        for store in self.scheduler.failing(REBUILD) {
            let (reconciler, job) = (Arc::clone(self), Job::OfStore(REBUILD, store.clone()));
            self.scheduler.start(job, async move || {
                let state = reconciler.buffer.get_state(&store).await?;
                let summary = reconciler.reporting.get_store(&store).await?;
                match state.filter(|state| is_behind(summary.as_ref(), state)) {
                    Some(state) => reconciler.rebuild(&state).await.map(drop),
                    None => Ok(()),
                }
            });
        }
    }

    /// Objects that do not fit together stop their own store, and let the others open.
    pub(super) async fn rebuild_or_put_off(&self, state: StoreState) -> Result<Vec<Finding>> {
        match self.rebuild(&state).await {
            Err(cause) if cause.kind() == ErrorKind::Damaged => {
                tracing::warn!("{cause}");
                (self.scheduler).note_outcome(&Job::OfStore(REBUILD, state.name), Some(&cause));
                Ok(Vec::new())
            }
            outcome => outcome,
        }
    }

    async fn rebuild(&self, state: &StoreState) -> Result<Vec<Finding>> {
        let what = format!("cannot {REBUILD} of store {}", state.name);
        (self.restore_from_bucket(state).await).map_err(|cause| cause.context(what))
    }

    async fn restore_from_bucket(&self, state: &StoreState) -> Result<Vec<Finding>> {
        // In a bucket that is not mounted, or not ours, every object would look lost.
        if self.fence.is_foreign().await? {
            return Err(has_another_writer(&self.bucket));
        }
        let stored = StoreMeta::latest(&self.bucket, &state.name).await?;
        let stored = stored.filter(|meta| meta.generation == state.generation);
        let meta = StoreMeta::of(state, stored.map(|meta| meta.fields).unwrap_or_default());
        let mut survey = survey::of_committed(&self.bucket, meta, state.emptied).await?;
        let (summary, damage) = survey.read_indexes(&self.bucket, self.clock.now()).await?;
        for finding in &damage {
            tracing::warn!(%finding, "found damage while rebuilding the list of objects");
        }
        // `Cleaner::remove_trimmed` looks for its objects in the catalog, and the rebuilt one lacks
        // them, so they go first. A writer that has been replaced removes nothing, and still opens.
        if state.cleanup.is_some() && !survey.garbage.is_empty() {
            match self.fence.publish_with(state, summary.fields.clone()).await {
                Ok(published) => published.remove_garbage(&survey.garbage).await?,
                Err(_) if self.fence.loss().is_some() => {}
                Err(cause) => return Err(cause),
            }
        }
        self.reporting.restore(&summary, &survey.objects).await?;
        self.damage
            .note(&state.name, state.generation, &damage)
            .await;
        Ok(damage)
    }
}

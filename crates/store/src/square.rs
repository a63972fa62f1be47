//! Holding reporting against the buffer.
//!
//! The buffer is the authority. Opening squares reporting with it: reporting that is behind is
//! rebuilt from the bucket, and reporting that is ahead shows that the buffer is not the latest.

use bucketlog_buffer::StoreState;
use bucketlog_reporting::StoreSummary;
use bucketlog_types::{Error, ErrorKind, Offset, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    Finding,
    bucket_side::{StoreMeta, survey},
    engine::{Engine, PAGE},
};

const REBUILDS_AT_ONCE: usize = 4;

impl Engine {
    /// Gives the damage that a rebuild met, if there was one.
    ///
    /// Other nodes may be at work. Reporting moves before the buffer empties and after it seals, so
    /// it is held against states that were read before it, and then against ones read after it.
    pub async fn square(&self) -> Result<Vec<Finding>> {
        let earlier = self.all_states().await?;
        let summaries = self.all_summaries().await?;
        let later = self.all_states().await?;
        for summary in &summaries {
            let state = later
                .binary_search_by(|state| state.name.cmp(&summary.name))
                .ok()
                .map(|index| &later[index]);
            if state.is_none_or(|state| summary.is_ahead_of(Some(&reached(state, state.count)))) {
                let message = format!(
                    "the buffer knows less of store {} than reporting does, so it is an older copy; \
                     put the latest back, or run `bucketlog recover` with a new directory",
                    summary.name
                );
                return Err(Error::new(ErrorKind::Setup, message));
            }
        }

        let mut behind = Vec::new();
        for state in earlier {
            let index = summaries.binary_search_by(|summary| summary.name.cmp(&state.name));
            let summary = index.ok().map(|index| &summaries[index]);
            if state.emptied > Offset::ZERO && reached(&state, state.emptied).is_ahead_of(summary) {
                behind.push(state);
            } else if state.first_offset > Offset::ZERO && state.cleanup.is_none() {
                self.reporting
                    .after_trim(&state.name, state.generation, state.first_offset)
                    .await?;
            }
        }
        stream::iter(behind)
            .map(|state| self.rebuild(state))
            .buffered(REBUILDS_AT_ONCE)
            .try_concat()
            .await
    }

    async fn all_summaries(&self) -> Result<Vec<StoreSummary>> {
        let mut summaries: Vec<StoreSummary> = Vec::new();
        loop {
            let page = self
                .reporting
                .list_stores(summaries.last().map(|summary| &summary.name), PAGE)
                .await?;
            if page.is_empty() {
                return Ok(summaries);
            }
            summaries.extend(page);
        }
    }

    async fn rebuild(&self, state: StoreState) -> Result<Vec<Finding>> {
        let rebuilt = async {
            // In a bucket that is not mounted, or not ours, every object would look lost.
            self.check_claim_is_there().await?;
            let stored = StoreMeta::latest(self.bucket(), &state.name).await?;
            let fields = stored
                .filter(|meta| meta.generation == state.generation)
                .map(|meta| meta.fields);
            let meta = StoreMeta::of(&state, fields.unwrap_or_default());
            let mut survey = survey::of_committed(self.bucket(), meta, state.emptied).await?;
            let (summary, damage) = survey.read_indexes(self.bucket(), self.clock.now()).await?;
            damage.iter().for_each(
                |finding| tracing::warn!(%finding, "found damage while rebuilding reporting"),
            );
            // An unfinished trim looks for its objects in the catalog, which will lack them, so they
            // go first. A writer that has been replaced removes nothing, and still has to open.
            if state.cleanup.is_some() && !survey.garbage.is_empty() {
                match self.publish_with(&state, summary.fields.clone()).await {
                    Ok(_) => self.delete_keys(&survey.garbage).await?,
                    Err(_) if self.ownership.check_not_lost().is_err() => {}
                    Err(cause) => return Err(cause),
                }
            }
            self.reporting.restore(&summary, &survey.objects).await?;
            Ok(damage)
        };
        rebuilt.await.map_err(|cause: Error| {
            cause.context(format_args!(
                "cannot rebuild the reporting of store {}",
                state.name
            ))
        })
    }
}

/// The summary of a store whose records are committed up to `persisted`.
fn reached(state: &StoreState, persisted: Offset) -> StoreSummary {
    let mut summary = StoreSummary::new(state.name.clone(), state.generation);
    summary.deleted = state.deleted;
    summary.persisted = persisted;
    summary
}

//! Trimming: the first offset moves exactly, and the objects wholly below it go.

use std::{sync::Arc, time::Duration};

use bucketlog_buffer::StoreState;
use bucketlog_reporting::PersistedObject;
use bucketlog_types::{Error, ErrorKind, Offset, OffsetRange, Result, StoreName, Timestamp};

use crate::{
    background::Job,
    cleanup::bucket_is_behind,
    engine::{Engine, PAGE},
    object::Index,
};

impl Engine {
    pub async fn trim(self: &Arc<Self>, state: &StoreState, before: Offset) -> Result<Offset> {
        let store = &state.name;
        if before > state.count {
            let message = format!(
                "store {store} has {} records, so it cannot be trimmed before offset {before}",
                state.count
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        self.ready_to_remove(store).await?;
        // The bucket alone must account for every offset, so only what it has held can be trimmed.
        if before > state.emptied {
            self.flush(store).await?;
        }
        self.buffer.trim(store, state.generation, before).await?;
        self.clean(store)
            .await
            .map_err(|cause| bucket_is_behind(cause, store, "trimmed"))?;
        Ok(before.max(state.first_offset))
    }

    pub async fn trim_older_than(
        self: &Arc<Self>,
        store: &StoreName,
        age: Duration,
    ) -> Result<Offset> {
        let cutoff = self.clock.now().minus(age);
        self.flush(store).await?;
        let state = self.live_state(store).await?;
        let (mut before, partly_old) = self.end_of_old_objects(&state, cutoff).await?;
        if let Some(object) = partly_old.filter(|object| !object.is_lost()) {
            let details = async {
                let index = Index::fetch(self.bucket(), &object.key, object.stored_bytes).await?;
                index.fetch_details(self.bucket()).await
            };
            before = match details.await {
                Ok(details) => object.key.range.start + details.pushed_by(cutoff),
                Err(cause) if cause.kind() == ErrorKind::Damaged => {
                    // A delete, another trim or a later writer is the better account of it.
                    self.confirm_ownership().await?;
                    let latest = self.state_in(store, state.generation).await?;
                    if latest.first_offset < object.key.range.end {
                        return Err(cause);
                    }
                    latest.first_offset
                }
                Err(cause) => return Err(cause),
            };
        }
        self.trim(&state, before).await
    }

    /// Trims whole objects only, which needs no request unless there is one to trim.
    pub async fn retain(self: &Arc<Self>, age: Duration) -> Result<()> {
        let cutoff = self.clock.now().minus(age);
        for state in self
            .all_states()
            .await?
            .iter()
            .filter(|state| state.first_offset < state.emptied)
        {
            let (before, _) = self.end_of_old_objects(state, cutoff).await?;
            if before > state.first_offset {
                self.ready_to_remove(&state.name).await?;
                match self
                    .buffer
                    .trim(&state.name, state.generation, before)
                    .await
                {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => self.start(Job::Clean(state.name.clone())),
                }
            }
        }
        Ok(())
    }

    /// Where the run of objects that were wholly pushed by `cutoff` ends, and the object after it.
    async fn end_of_old_objects(
        &self,
        state: &StoreState,
        cutoff: Timestamp,
    ) -> Result<(Offset, Option<PersistedObject>)> {
        let mut rest = OffsetRange::new(state.first_offset, state.emptied);
        // Usually the first object already ends the run.
        let mut limit = 1;
        loop {
            let page = self
                .reporting
                .get_objects(&state.name, state.generation, rest, limit)
                .await?;
            if page.is_empty() {
                return Ok((rest.start, None));
            }
            for object in page {
                if object.newest_push > cutoff {
                    return Ok((rest.start, Some(object)));
                }
                rest.start = object.key.range.end;
            }
            limit = PAGE;
        }
    }
}

//! Trimming: the first offset moves exactly, and the objects wholly below it go.

use std::time::Duration;

use bucketlog_buffer::StoreState;
use bucketlog_reporting::PersistedObject;
use bucketlog_types::{Error, ErrorKind, Offset, OffsetRange, Result, Timestamp};

use super::{Cleaner, bucket_is_behind};
use crate::{
    object::Index,
    states::{PAGE, States},
};

impl Cleaner {
    /// Trims the generation that `state` is in, and no later one.
    pub async fn trim(&self, state: &StoreState, before: Offset) -> Result<Offset> {
        let store = &state.name;
        if before > state.count {
            let message = format!(
                "store {store} has {} records, so it cannot be trimmed before offset {before}",
                state.count
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        self.allow_discard(store).await?;
        // The bucket alone must account for every offset, so only what it has held can be trimmed.
        if before > state.emptied {
            self.persister.flush(state).await?;
        }
        self.buffer.trim(store, state.generation, before).await?;
        (self.clean(store).await).map_err(|cause| bucket_is_behind(cause, store, "trimmed"))?;
        Ok(before.max(state.first_offset))
    }

    pub async fn trim_older_than(&self, state: &StoreState, age: Duration) -> Result<Offset> {
        let cutoff = self.clock.now().minus(age);
        self.persister.flush(state).await?;
        let state = self.buffer.state_in(&state.name, state.generation).await?;
        let before = match self.end_of_old_objects(&state, cutoff).await? {
            (_, Some(partly_old)) if !partly_old.is_lost() => {
                self.end_of_old_records(&state, &partly_old, cutoff).await?
            }
            (before, _) => before,
        };
        self.trim(&state, before).await
    }

    async fn end_of_old_records(
        &self,
        state: &StoreState,
        object: &PersistedObject,
        cutoff: Timestamp,
    ) -> Result<Offset> {
        let details = async {
            let index = Index::fetch(&self.bucket, &object.key, object.stored_bytes).await?;
            index.fetch_details(&self.bucket).await
        };
        match details.await {
            Ok(details) => Ok(object.key.range.start + details.pushed_by(cutoff)),
            // A delete, another trim or a later writer may have removed the object meanwhile.
            Err(cause) if cause.kind() == ErrorKind::Damaged => {
                let latest = self.buffer.state_in(&state.name, state.generation).await?;
                if latest.first_offset < object.key.range.end {
                    return Err(self.fence.blame_takeover(cause).await);
                }
                Ok(latest.first_offset)
            }
            Err(cause) => Err(cause),
        }
    }

    /// Where the run of objects that were wholly pushed by `cutoff` ends, and the object after it.
    pub(super) async fn end_of_old_objects(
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

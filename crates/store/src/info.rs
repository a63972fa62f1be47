//! Describing stores.

use bucketlog_buffer::StoreState;
use bucketlog_reporting::{PersistedObject, StoreSummary};
use bucketlog_s3::Bucket;
use bucketlog_types::{FieldSet, Generation, Offset, OffsetRange, Result, StoreName, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::engine::{Engine, PAGE};

const STORES_AT_ONCE: usize = 8;

/// A store at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StoreInfo {
    /// Its name.
    pub name: StoreName,
    /// Rises whenever an offset could come to mean another record.
    pub generation: Generation,
    /// The records that were ever pushed, trimmed ones included, and so the offset of the next.
    pub count: u64,
    /// Where reading starts. The records below it are trimmed away.
    pub first_offset: Offset,
    /// How many of `count` have reached the bucket.
    pub persisted: u64,
    /// How many are only in the buffer.
    pub buffered: u64,
    /// The number of its objects.
    pub objects: u64,
    /// Their size.
    pub stored_bytes: u64,
    /// The bytes that reads through this writer have fetched from them.
    pub downloaded_bytes: u64,
    /// The records' top-level field names, in first-seen order.
    pub fields: Vec<String>,
    /// Whether there are more names than the [limit](crate::limits::MAX_FIELDS) lets it list.
    pub fields_cut: bool,
    /// When it was created.
    pub created_at: Timestamp,
    /// When it last got records, or else was created or recovered.
    pub pushed_at: Timestamp,
}

impl StoreInfo {
    pub(crate) fn new(
        state: StoreState,
        mut summary: StoreSummary,
        buffered_fields: &FieldSet,
    ) -> Self {
        summary.fields.merge(buffered_fields);
        let persisted = summary.persisted.min(state.count);
        Self {
            name: state.name,
            generation: state.generation,
            count: state.count.get(),
            first_offset: state.first_offset,
            persisted: persisted.get(),
            buffered: state.count - persisted,
            objects: summary.objects,
            stored_bytes: summary.stored_bytes,
            downloaded_bytes: summary.downloaded_bytes,
            fields: summary.fields.iter().map(str::to_owned).collect(),
            fields_cut: summary.fields.is_cut(),
            created_at: state.created_at,
            pushed_at: state.pushed_at,
        }
    }
}

impl Engine {
    pub async fn info(&self, state: StoreState) -> Result<StoreInfo> {
        // Records move from the buffer to reporting, so asking in that order misses none.
        let buffered = if state.emptied < state.count {
            self.buffer.get_fields(&state.name).await?
        } else {
            FieldSet::new()
        };
        let summary = self
            .reporting
            .get_store(&state.name)
            .await?
            .filter(|summary| summary.generation == state.generation);
        let summary =
            summary.unwrap_or_else(|| StoreSummary::new(state.name.clone(), state.generation));
        Ok(StoreInfo::new(state, summary, &buffered))
    }

    pub async fn list(&self, mut after: Option<StoreName>, limit: usize) -> Result<Vec<StoreInfo>> {
        let mut live = Vec::new();
        while live.len() < limit {
            let page = self.buffer.list_states(after.as_ref(), PAGE).await?;
            let Some(last) = page.last() else { break };
            after = Some(last.name.clone());
            live.extend(page.into_iter().filter(|state| !state.deleted));
        }
        live.truncate(limit);
        stream::iter(live)
            .map(|state| self.info(state))
            .buffered(STORES_AT_ONCE)
            .try_collect()
            .await
    }

    /// The catalog of the objects that hold the store's readable records.
    pub async fn all_objects(&self, state: &StoreState) -> Result<Vec<PersistedObject>> {
        let mut objects: Vec<PersistedObject> = Vec::new();
        loop {
            let rest = OffsetRange::new(
                objects
                    .last()
                    .map_or(state.first_offset, |last| last.key.range.end),
                Offset::MAX,
            );
            let page = self
                .reporting
                .get_objects(&state.name, state.generation, rest, PAGE)
                .await?;
            if page.is_empty() {
                return Ok(objects);
            }
            objects.extend(page);
        }
    }
}

pub(crate) fn addresses(bucket: &dyn Bucket, objects: &[PersistedObject]) -> Vec<String> {
    let bucket = bucket.address();
    objects
        .iter()
        .filter(|object| !object.is_lost())
        .map(|object| format!("{bucket}/{}", object.key))
        .collect()
}

//! What describes a store.

use bucketlog_buffer::{Inherited, StoreState};
use bucketlog_reporting::{PersistedObject, StoreSummary};
use bucketlog_types::{FieldSet, Generation, Offset, Result, StoreName, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{StoreRules, read_only::ReadOnlyBucket};

/// A store at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StoreInfo {
    /// Its name.
    pub name: StoreName,
    /// Rises whenever an offset could come to mean another record.
    pub generation: Generation,
    /// The earlier generations whose records it has kept through recoveries, oldest first.
    #[serde(default)]
    pub inherited: Vec<Inherited>,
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
    /// Whether it is [closed](crate::SequentialStore::close_store), so that `count` is final.
    #[serde(default)]
    pub closed: bool,
    /// What the [rules](crate::Rule) set for it. The bucket alone knows of none.
    #[serde(default)]
    pub rules: StoreRules,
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
            inherited: state.inherited,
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
            closed: state.closed,
            rules: StoreRules::default(),
        }
    }
}

/// Which stores to [list](crate::SequentialStore::list_with). By default all, with their fields.
#[derive(Debug, Clone)]
pub struct ListOptions {
    after: Option<String>,
    pub(crate) prefix: String,
    pub(crate) limit: usize,
    pub(crate) fields: bool,
}

impl Default for ListOptions {
    fn default() -> Self {
        Self {
            after: None,
            prefix: String::new(),
            limit: usize::MAX,
            fields: true,
        }
    }
}

impl ListOptions {
    /// Lists the stores whose names come after this one, in the order of their bytes.
    #[must_use]
    pub fn after(mut self, store: impl Into<String>) -> Self {
        self.after = Some(store.into());
        self
    }

    /// Lists only the stores whose names begin with this.
    #[must_use]
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Lists at most this many.
    #[must_use]
    pub fn limit(mut self, stores: usize) -> Self {
        self.limit = stores;
        self
    }

    /// Whether to fill in [`StoreInfo::fields`], which can be most of a list's size.
    #[must_use]
    pub fn fields(mut self, fields: bool) -> Self {
        self.fields = fields;
        self
    }

    pub(crate) fn first_after(&self) -> Result<Option<StoreName>> {
        self.after.as_deref().map(str::parse).transpose()
    }

    /// Every beginning of a name is itself a name.
    pub(crate) fn may_match(&self) -> bool {
        self.prefix.is_empty() || self.prefix.parse::<StoreName>().is_ok()
    }
}

pub(crate) fn addresses(bucket: &ReadOnlyBucket, objects: &[PersistedObject]) -> Vec<String> {
    let bucket = bucket.address();
    objects
        .iter()
        .filter(|object| !object.is_lost())
        .map(|object| format!("{bucket}/{}", object.key))
        .collect()
}

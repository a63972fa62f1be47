//! What describes a store.

use bucketlog_buffer::StoreState;
use bucketlog_reporting::{PersistedObject, StoreSummary};
use bucketlog_types::{FieldSet, Result, StoreInfo, StoreName};

use crate::read_only::ReadOnlyBucket;

pub(crate) fn describe(
    state: StoreState,
    mut summary: StoreSummary,
    buffered_fields: &FieldSet,
) -> StoreInfo {
    summary.fields.merge(buffered_fields);
    let persisted = summary.persisted.min(state.count);
    let mut info = StoreInfo::empty(state.name, state.generation, state.created_at);
    info.inherited = state.inherited;
    info.count = state.count.get();
    info.first_offset = state.first_offset;
    info.persisted = persisted.get();
    info.buffered = state.count - persisted;
    info.objects = summary.objects;
    info.stored_bytes = summary.stored_bytes;
    info.downloaded_bytes = summary.downloaded_bytes;
    info.fields = summary.fields.iter().map(str::to_owned).collect();
    info.fields_cut = summary.fields.is_cut();
    info.pushed_at = state.pushed_at;
    info.closed = state.closed;
    info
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

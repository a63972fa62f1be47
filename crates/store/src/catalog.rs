//! The questions about a store's objects that several parts ask of reporting.

use bucketlog_buffer::StoreState;
use bucketlog_reporting::{PersistedObject, Reporting, StoreSummary};
use bucketlog_types::{Error, ErrorKind, FieldSet, Offset, OffsetRange, Result, StoreName};

use crate::{states::PAGE, timeline::Period};

pub(crate) trait Catalog: Reporting {
    /// The summary of the generation that `state` is in. `state` must have been read before.
    async fn summary_of(&self, state: &StoreState) -> Result<StoreSummary> {
        let summary = self.get_store(&state.name).await?;
        if is_behind(summary.as_ref(), state) {
            return Err(not_rebuilt(&state.name));
        }
        Ok(in_generation(summary, state))
    }

    /// The fields of at least the records that had left the buffer in `state`.
    async fn committed_fields(&self, state: &StoreState) -> Result<FieldSet> {
        if state.emptied == Offset::ZERO {
            return Ok(FieldSet::new());
        }
        Ok(self.summary_of(state).await?.fields)
    }

    /// The offsets, among those that had left the buffer in `state`, whose objects may hold records of `period`.
    async fn spans_of(&self, state: &StoreState, period: Period) -> Result<Vec<OffsetRange>> {
        let persisted = OffsetRange::new(state.first_offset, state.emptied);
        if persisted.is_empty() {
            return Ok(Vec::new());
        }
        // A catalog that was lost would find nothing, and that must not pass for the answer.
        self.summary_of(state).await?;
        let found = self.find_by_time(&state.name, state.generation, period.since, period.end());
        let spans = found
            .await?
            .into_iter()
            .map(|span| span.intersect(persisted));
        Ok(spans.filter(|span| !span.is_empty()).collect())
    }

    /// The objects that overlap `range` and may hold records of `period`. No two overlap, whatever is merged meanwhile.
    async fn objects_of(
        &self,
        state: &StoreState,
        range: OffsetRange,
        period: Period,
    ) -> Result<Vec<PersistedObject>> {
        let mut objects = Vec::new();
        for span in self.spans_of(state, period).await? {
            self.add_objects(state, span.intersect(range), &mut objects)
                .await?;
        }
        Ok(objects)
    }

    /// All the objects that overlap `range`. They follow one another, whatever is merged meanwhile.
    async fn objects_in(
        &self,
        state: &StoreState,
        range: OffsetRange,
    ) -> Result<Vec<PersistedObject>> {
        let mut objects = Vec::new();
        self.add_objects(state, range, &mut objects).await?;
        Ok(objects)
    }

    /// Appends the objects that overlap `rest`, in place of any earlier ones that they cover.
    async fn add_objects(
        &self,
        state: &StoreState,
        mut rest: OffsetRange,
        objects: &mut Vec<PersistedObject>,
    ) -> Result<()> {
        while !rest.is_empty() {
            let page = self
                .get_objects(&state.name, state.generation, rest, PAGE)
                .await?;
            let (Some(first), Some(last)) = (page.first(), page.last()) else {
                break;
            };
            while objects
                .pop_if(|earlier| first.key.covers(&earlier.key))
                .is_some()
            {}
            rest.start = last.key.range.end;
            objects.extend(page);
        }
        Ok(())
    }
}

impl Catalog for dyn Reporting + '_ {}

/// The summary, or an empty one if it is of another generation than `state`.
pub(crate) fn in_generation(summary: Option<StoreSummary>, state: &StoreState) -> StoreSummary {
    let summary = summary.filter(|summary| summary.generation == state.generation);
    summary.unwrap_or_else(|| StoreSummary::new(state.name.clone(), state.generation))
}

/// Whether reporting lacks objects of a `state` that was read before it. A batch is committed before
/// it is emptied, so only reporting that was lost does.
pub(crate) fn is_behind(summary: Option<&StoreSummary>, state: &StoreState) -> bool {
    state.emptied > Offset::ZERO && reached(state, state.emptied).is_ahead_of(summary)
}

/// Whether reporting knows more than a `state` that was read after it. A batch is sealed before it
/// is committed, so only a stale backup of the buffer knows less.
pub(crate) fn is_ahead(summary: &StoreSummary, state: Option<&StoreState>) -> bool {
    state.is_none_or(|state| summary.is_ahead_of(Some(&reached(state, state.count))))
}

/// The summary of a store whose records are committed up to `persisted`.
fn reached(state: &StoreState, persisted: Offset) -> StoreSummary {
    let mut summary = StoreSummary::new(state.name.clone(), state.generation);
    summary.deleted = state.deleted;
    summary.persisted = persisted;
    summary
}

fn not_rebuilt(store: &StoreName) -> Error {
    let message = format!(
        "the list of the objects of store {store} is lost and cannot be rebuilt yet; an earlier warning says what to mend"
    );
    Error::new(ErrorKind::Damaged, message)
}

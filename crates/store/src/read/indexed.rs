//! Asks the store's index what a search need not read.

use bucketlog_buffer::StoreState;
use bucketlog_query::index::Need;
use bucketlog_types::OffsetRange;

use super::{Extent, Reader, Selection};
use crate::{
    MemoryAccount,
    index::{RuledOut, is_worth_it},
    meta::StoreMeta,
};

impl Reader {
    pub(super) async fn rule_out(
        &self,
        state: &StoreState,
        extent: &Extent,
        selection: &Selection,
        account: &MemoryAccount,
    ) -> RuledOut {
        let persisted = OffsetRange::new(state.first_offset, state.emptied);
        let (range, need) = (extent.range.intersect(persisted), selection.need());
        if range.is_empty() || need == Need::Nothing {
            return RuledOut::default();
        }
        let summary = self.reporting.get_store(&state.name).await.ok().flatten();
        let share = range.count() as f64 / persisted.count() as f64;
        let stored_bytes = share * summary.map_or(0.0, |summary| summary.stored_bytes as f64);
        if !is_worth_it(stored_bytes as u64, self.stretch_bytes) {
            return RuledOut::default();
        }
        let bucket = self.bucket.metered(selection.meter.as_ref());
        // A search from the end may find all that it wants in the buffer, also in an outage of the bucket.
        let begins_in_the_buffer = (selection.is_descending || extent.last.is_some())
            && extent.range.end > range.end
            && state.count > range.end;
        if begins_in_the_buffer
            && self
                .finder
                .segments_soon(&bucket, &state.name)
                .await
                .is_none()
        {
            return RuledOut::default();
        }
        let meta = StoreMeta::without_fields(state);
        self.finder
            .rule_out(&bucket, &meta, range, &need, account)
            .await
    }
}

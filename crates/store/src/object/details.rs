//! The part of an object's index that a read does not need: its fields, and when each record was pushed.

use bucketlog_buffer::Contents;
use bucketlog_types::{FieldSet, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Details {
    pub fields: FieldSet,
    /// Runs of records: how many, and their push time in milliseconds after that of the run before.
    push_times: Vec<(u64, i64)>,
}

impl Details {
    pub(super) fn of(contents: &Contents) -> Self {
        let mut before = 0;
        let runs = contents
            .blocks
            .chunk_by(|one, next| one.pushed_at == next.pushed_at)
            .map(|run| {
                let at = run[0].pushed_at.as_millis();
                let step = at
                    .wrapping_sub(std::mem::replace(&mut before, at))
                    .cast_signed();
                (run.iter().map(|buffered| buffered.block.count).sum(), step)
            });
        Self {
            fields: contents.fields.clone(),
            push_times: runs.collect(),
        }
    }

    /// How many records lie before the first that was pushed after `cutoff`.
    pub fn pushed_by(&self, cutoff: Timestamp) -> u64 {
        let mut at = 0_u64;
        let old = self.push_times.iter().take_while(|(_, step)| {
            at = at.wrapping_add_signed(*step);
            at <= cutoff.as_millis()
        });
        old.map(|(count, _)| *count).fold(0, u64::saturating_add)
    }
}
